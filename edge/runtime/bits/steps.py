"""A plan's steps, each with the routines and the constants that compute it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bitlens.edge.runtime.bits import arranging, endings, sums
from bitlens.edge.runtime.bits.compiling import kernel_address, loop_address
from bitlens.edge.runtime.bits.layouts import CENTRE, Layout, lay_out
from bitlens.edge.runtime.bits.plan import Step, Table
from bitlens.edge.runtime.bits.processors import Processor
from bitlens.edge.runtime.bits.records import (
    MOST_OUTPUTS,
    MOST_PIXELS,
    SLACK,
    Call,
    Ending,
    Holder,
    Layer,
    Mixing,
)
from bitlens.edge.runtime.bits.vectors import F32, I8, I32
from bitlens.edge.runtime.operators.arithmetic import Add
from bitlens.edge.runtime.operators.convolutions import Conv, FloatConv, IntegerConv
from bitlens.edge.runtime.operators.node import Node, Shape, bounds_of
from bitlens.edge.runtime.operators.pooling import MaxPool
from bitlens.edge.runtime.operators.rescaling import IntegerProduct, IntegerSum

_BAND_BYTES = 160_000  # a part of a core's second cache
_CHUNK_PIXELS = 64
_LEAST_SHARED_MACS = 8_000_000  # from which waking a thread pays


class InNumpy:
    """A step that has no kernel. The others add theirs to it."""

    weight_bytes = 0

    def __init__(self, node: Node, source: Node) -> None:
        self.node = self.result = node
        self.source, self.inputs = source, node.inputs
        self._holder = Holder()

    def shape(self, shapes: Sequence[Shape]) -> Shape:
        return self.node.output_shape(*shapes)

    def calls(
        self, shapes: Sequence[Shape], places: Sequence[int], target: int, scratch: int, threads: int
    ) -> tuple[list[Call], int]:
        """Calls that may run side by side, and where their scratch space ends."""
        return [], scratch


class _LookingUp(InNumpy):
    def __init__(self, node: Table, source: Node, processor: Processor) -> None:
        super().__init__(node, source)
        self._routine, self._width = loop_address(processor, "look_up"), node.levels.shape[1]
        self._table = self._holder.address_of(node.levels.T)

    def calls(
        self, shapes: Sequence[Shape], places: Sequence[int], target: int, scratch: int, threads: int
    ) -> tuple[list[Call], int]:
        rows = _size(shapes[0]) // self._width
        return [Call(self._routine, self._table, places[0], 0, target, rows, self._width)], scratch


class _Mixing(InNumpy):
    def __init__(self, node: Node, source: Node, processor: Processor) -> None:
        super().__init__(node, source)
        self._routine = kernel_address(processor, endings.mix, isinstance(node, IntegerProduct))
        self._orders = [self._holder.address_of(_mixing(node, first)) for first in (0, 1)]

    def calls(
        self, shapes: Sequence[Shape], places: Sequence[int], target: int, scratch: int, threads: int
    ) -> tuple[list[Call], int]:
        first = int(_size(shapes[1]) > _size(shapes[0]))
        whole, row = shapes[first], shapes[1 - first]
        if row not in (whole, (1, 1, whole[2])):
            return [], scratch
        tensors = places[first], places[1 - first], target
        sides = _size(whole) // _size(row), _size(row)
        return [Call(self._routine, self._orders[first], *tensors, *sides)], scratch


class _Convolving(InNumpy):
    def __init__(self, step: Step, source: Node, channels: int, processor: Processor) -> None:
        node: Any = step[0]
        super().__init__(node, source)
        self.result = step[-1]
        self.inputs += tuple(x for x in step[-1].inputs if len(step) > 1 and x != node.name)
        layout, hold = lay_out(node, source, channels, processor), self._holder.address_of
        method, compiled = layout.method, partial(kernel_address, processor)
        is_lookup, is_pool = isinstance(method, sums.Lookup), isinstance(node, MaxPool)
        value_bytes = 1 if source.bits else 4
        outputs, rows, columns = (channels, *node.kernel) if is_pool else node.weights.shape[:3]
        dilation = getattr(node, "dilation", 1)
        arrange, growth = _arranging(layout, processor)
        kinds = I32 if source.bits else F32, I8 if node.bits else F32
        self._layer = Layer(
            arrange=arrange,
            sum_channels=is_lookup and compiled(arranging.sum_channels),
            unpack=layout.packed_bits and compiled(arranging.unpack_weights, layout.packed_bits),
            multiply=compiled(sums.multiply, method),
            finish=compiled(endings.finish, *kinds, len(step) > 1),
            pixel_bytes=channels * value_bytes,
            growth=growth,
            tap_gap=channels * dilation,
            fill=source.zero if source.bits and not is_pool else 0,
            kernel_rows=rows,
            kernel_columns=columns,
            dilation=dilation,
            row_stride=node.stride[0],
            column_stride=node.stride[1],
            top_margin=node.margins[0][0],
            left_margin=node.margins[1][0],
            steps=len(layout.taps),
            run=layout.run,
            taps=hold((layout.taps * (1, value_bytes)).astype(np.int32)),
            outputs=outputs,
            block_outputs=method.outputs,
            block_bytes=layout.weights[0].nbytes,
            block_starts=hold((layout.block_starts * value_bytes).astype(np.int32)),
            weights=hold(layout.weights),
            chunk_pixels=-(-_CHUNK_PIXELS // method.pixels) * method.pixels,
            tile_pixels=method.pixels,
            ending=hold(self._ending(step, outputs, layout)),
        )
        self._routine, self._settings = loop_address(processor, "convolve"), hold(self._layer)
        self._margins, self._window = sum(node.margins[1]), rows * columns
        self.weight_bytes = layout.weights.nbytes
        if not is_pool:  # only their shape is needed from here on
            self._window = node.weights[0].size
            self.node = replace(node, weights=np.broadcast_to(np.int8(0), node.weights.shape))
            self.result = self.node if len(step) == 1 else self.result

    def _ending(self, step: Step, outputs: int, layout: Layout) -> Ending:
        node, source = step[0], self.source
        biases, multipliers, offsets = np.zeros(outputs), np.ones(outputs), np.zeros(outputs)
        low, high = -node.zero, node.top - node.zero
        if isinstance(node, Conv) and source.bits and (zero := source.zero - layout.is_centred * CENTRE):
            biases -= zero * node.weights.sum((1, 2, 3))
        if isinstance(node, IntegerConv):
            biases, multipliers = biases + node.bias, node.multiplier
        elif isinstance(node, FloatConv):
            multipliers, offsets = node.multiplier / (source.top if source.bits else 1), node.bias
            low, high = bounds_of(node.signed) if node.bounded else (-np.inf, np.inf)  # type: ignore
        else:
            biases -= node.zero
        mixing = len(step) > 1 and _mixing(step[1], step[1].inputs.index(node.name))
        hold = self._holder.address_of
        arrays = biases.astype(np.int32), multipliers.astype("f4"), offsets.astype("f4")
        first, second, third = map(hold, arrays)
        sides = outputs, layout.method.outputs
        return Ending(*sides, first, second, third, low, high, node.zero, mixing and hold(mixing))

    def shape(self, shapes: Sequence[Shape]) -> Shape:
        shape = self.node.output_shape(shapes[0])
        if shapes[1:] not in ([], [shape]):
            raise ValueError(f"a sum of {shape} and {shapes[1]}")
        return shape

    def calls(
        self, shapes: Sequence[Shape], places: Sequence[int], target: int, scratch: int, threads: int
    ) -> tuple[list[Call], int]:
        layer, (height, width, _) = self._layer, shapes[0]
        rows, columns, outputs = self.shape(shapes)
        padded = width + self._margins
        # A step may read beyond the last pixel, where the weights are zero.
        line = _in_lines(padded * layer.pixel_bytes + 16 + layer.pixel_bytes * self._is_grouped)
        band_rows = min(rows, max(1, _BAND_BYTES // (line * layer.growth * layer.row_stride)))
        band_rows = -(-rows // -(-rows // band_rows))
        lines = (band_rows - 1) * layer.row_stride + (layer.kernel_rows - 1) * layer.dilation + 1
        sizes = (
            line + 3 * layer.tap_gap,
            lines * line * layer.growth,
            4 * lines * padded,
            4 * layer.steps,
            8 * MOST_PIXELS,
            4 * MOST_PIXELS,
            4 * MOST_PIXELS * MOST_OUTPUTS,
            8 * layer.block_bytes * bool(layer.unpack),
        )
        # Results that run over a pixel's end would spoil the next thread's.
        is_shared = rows * columns * outputs * self._window >= _LEAST_SHARED_MACS
        parts = min(threads, rows) if is_shared and outputs % sums.LANE == 0 else 1
        calls, tensors = [], (places[0], places[-1], target)
        for part in range(parts):
            regions = []
            for size in sizes:
                regions.append(scratch)
                scratch += _in_lines(size + SLACK)
            share = rows * part // parts, rows * (part + 1) // parts
            geometry = height, width, *share, columns, band_rows, padded, line
            calls.append(Call(self._routine, self._settings, *tensors, *geometry, *regions))
        return calls, scratch

    @property
    def _is_grouped(self) -> bool:
        return 1 < getattr(self.node, "groups", 1)


def prepared(step: Step, source: Node, channels: int, processor: Processor) -> InNumpy:
    """`source` and `channels` describe the step's first input."""
    node = step[0]
    if isinstance(node, Conv) or (isinstance(node, MaxPool) and node.bits):
        return _Convolving(step, source, channels, processor)
    if isinstance(node, Table):
        return _LookingUp(node, source, processor)
    if isinstance(node, Add | IntegerSum | IntegerProduct) and node.bits:
        return _Mixing(node, source, processor)
    return InNumpy(node, source)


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


def _mixing(node: Any, first: int) -> Mixing:
    """With this one of the node's inputs as the first."""
    zeros, factors, divisor = (node.zero,) * 2, (1, 1), 1
    if not isinstance(node, Add):
        zeros, factors, divisor = node.zeros, node.factors, node.divisor
    bounds = -node.zero, node.top - node.zero, node.zero
    second = 1 - first
    return Mixing(zeros[first], zeros[second], factors[first], factors[second], 1 / divisor, *bounds)


def _size(shape: Shape) -> int:
    return shape[0] * shape[1] * shape[2]


def _in_lines(byte_count: int) -> int:
    return -(-byte_count // 64) * 64
