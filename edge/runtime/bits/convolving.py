"""A convolution or a pooling, with its routines, its constants and its scratch space."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bitlens.edge.runtime.bits import arranging, endings, sums
from bitlens.edge.runtime.bits.compiling import kernel_address, loop_address
from bitlens.edge.runtime.bits.layouts import CENTRE, Layout, lay_out
from bitlens.edge.runtime.bits.plan import Step
from bitlens.edge.runtime.bits.processors import Processor
from bitlens.edge.runtime.bits.records import MOST_OUTPUTS, MOST_PIXELS, SLACK, Call, Ending, Layer
from bitlens.edge.runtime.bits.steps import Prepared, Site, mixing_of
from bitlens.edge.runtime.bits.vectors import F32, I8, I32
from bitlens.edge.runtime.operators.convolutions import Conv, FloatConv
from bitlens.edge.runtime.operators.node import Node, Shape, bounds_of

_BAND_BYTES = 160_000  # a part of a core's second cache
_CHUNK_PIXELS = 64
_ENDLESS = 2**40
_LEAST_SHARED_MACS = 30_000_000  # from which starting a thread pays


class Convolving(Prepared):
    def __init__(self, step: Step, source: Node, channels: int, processor: Processor) -> None:
        node: Any = step[0]
        layout, is_conv = lay_out(node, source, channels, processor), isinstance(node, Conv)
        # The layout has the weights, so the node keeps only their shape.
        hollow = replace(node, weights=np.broadcast_to(0, node.weights.shape)) if is_conv else node
        super().__init__(hollow, source)
        if len(step) > 1:
            self.result = step[1]
            self.inputs += tuple(name for name in step[1].inputs if name != node.name)
        method, compiled = layout.method, partial(kernel_address, processor)
        outputs, rows, columns = node.weights.shape[:3] if is_conv else (channels, *node.kernel)
        dilation, value_bytes = node.dilation if is_conv else 1, 1 if source.bits else 4
        arrange, growth = _arranging(layout, processor)
        # A depthwise step spans 2 or 4 columns, so at an even stride none starts on an odd one.
        skips = getattr(method, "is_depthwise", False) and growth > 1 and node.stride[1] % 2 == 0
        kinds = F32 if isinstance(method, sums.Floats) else I32, I8 if node.bits else F32
        self._layer = Layer(
            arrange=arrange,
            sum_channels=isinstance(method, sums.Lookup) and compiled(arranging.sum_channels),
            unpack=layout.packed_bits and compiled(arranging.unpack_weights, layout.packed_bits),
            multiply=compiled(sums.multiply, method),
            finish=compiled(endings.finish, *kinds, len(step) > 1),
            pixel_bytes=channels * value_bytes,
            growth=growth,
            stretch=channels if skips else _ENDLESS,
            stretch_period=2 * channels if skips else _ENDLESS,
            fill=source.zero if source.bits and is_conv else 0,
            kernel_rows=rows,
            kernel_columns=columns,
            dilation=dilation,
            row_stride=node.stride[0],
            column_stride=node.stride[1],
            top_margin=node.margins[0][0],
            left_margin=node.margins[1][0],
            steps=len(layout.taps),
            run=layout.run,
            taps=self._hold((layout.taps * (1, value_bytes)).astype(np.int32)),
            outputs=outputs,
            block_outputs=method.outputs,
            block_bytes=layout.weights[0].nbytes,
            block_starts=self._hold((layout.block_starts * value_bytes).astype(np.int32)),
            weights=self._hold(layout.weights),
            chunk_pixels=_rounded_up(_CHUNK_PIXELS, method.pixels),
            tile_pixels=method.pixels,
            ending=self._hold(self._ending(step, outputs, layout)),
        )
        self._routine, self._settings = loop_address(processor, "convolve"), self._hold(self._layer)
        self._margins, self.weight_bytes = sum(node.margins[1]), layout.weights.nbytes

    def _ending(self, step: Step, outputs: int, layout: Layout) -> Ending:
        node, source = step[0], self.source
        biases, multipliers, offsets = np.zeros(outputs), np.ones(outputs), np.zeros(outputs)
        low, high = float(-node.zero), float(node.top - node.zero)
        if isinstance(node, Conv):
            multipliers = node.multiplier
            # The kernels sum levels as they stand, and not from their zero.
            if source.bits and (zero := source.zero - CENTRE * layout.is_centred):
                biases -= zero * node.weights.sum((1, 2, 3))
            if isinstance(node, FloatConv):
                multipliers, offsets = multipliers / (source.top if source.bits else 1), node.bias
                low, high = bounds_of(node.signed) if node.bounded else (-np.inf, np.inf)
            else:
                biases += node.bias
        else:
            biases -= node.zero
        mixing = len(step) > 1 and self._hold(mixing_of(step[1], step[1].inputs.index(node.name)))
        return Ending(
            outputs,
            layout.method.outputs,
            self._hold(biases.astype(np.int32)),
            self._hold(multipliers.astype(np.float32)),
            self._hold(offsets.astype(np.float32)),
            low,
            high,
            node.zero,
            mixing,
        )

    def shape(self, shapes: Sequence[Shape]) -> Shape:
        shape = self.node.output_shape(shapes[0])
        if shapes[1:] not in ([], [shape]):
            raise ValueError(f"it would add {shape} to {shapes[1]}")
        return shape

    def calls(self, site: Site) -> tuple[list[Call], int]:
        layer, (height, width, _) = self._layer, site.shapes[0]
        rows, columns, outputs = self.shape(site.shapes)
        padded = width + self._margins
        # A step may read beyond the last pixel, where its weights are zero.
        line = _rounded_up((padded + 1) * layer.pixel_bytes + sums.LANE, 64)
        bands = -(-rows // max(1, _BAND_BYTES // (line * layer.growth * layer.row_stride)))
        band_rows = -(-rows // bands)
        lines = (band_rows - 1) * layer.row_stride + (layer.kernel_rows - 1) * layer.dilation + 1
        sizes = {
            "line": line + 3 * layer.pixel_bytes * layer.dilation,
            "band": lines * line * layer.growth,
            "channel_sums": 4 * lines * padded,
            "offsets": 4 * layer.steps,
            "origins": 8 * MOST_PIXELS,
            "window_sums": 4 * MOST_PIXELS,
            "sums": 4 * MOST_PIXELS * MOST_OUTPUTS,
            "unpacked": 8 * layer.block_bytes if layer.unpack else 0,
        }
        is_long = rows * columns * self.node.macs_for_each_cell() >= _LEAST_SHARED_MACS
        # Results that run over a pixel's end would spoil the next thread's.
        parts = min(site.threads, rows) if is_long and outputs % sums.LANE == 0 else 1
        calls, end, tensors = [], site.scratch, (site.sources[0], site.sources[-1], site.target)
        for part in range(parts):
            places = {}
            for name, size in sizes.items():
                places[name], end = end, end + _rounded_up(size + SLACK, 64)
            share = rows * part // parts, rows * (part + 1) // parts
            geometry = height, width, *share, columns, band_rows, padded, line
            calls.append(Call(self._routine, self._settings, *tensors, *geometry, **places))
        return calls, end


def _arranging(layout: Layout, processor: Processor) -> tuple[int, int]:
    """The routine that prepares a line for the method, and how many times as long it makes it."""
    method = layout.method
    if isinstance(method, sums.Lookup):
        return kernel_address(processor, arranging.as_tables, processor), 4
    if not isinstance(method, sums.Products):
        return 0, 1
    form = method.level_bytes, layout.is_centred, method.depth if method.is_depthwise else 1
    if form == (1, False, 1):
        return 0, 1
    return kernel_address(processor, arranging.as_operands, processor, *form), form[0] * form[2]


def _rounded_up(count: int, unit: int) -> int:
    return -(-count // unit) * unit
