"""The loops around the vector kernels, on Numba. They are the same for every layer and size.

Their code is loaded again without Numba, so nothing here may allocate or raise an error. Even a
`range` with a step that is not a constant may raise one.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import carray, types
from numba.extending import intrinsic, register_jitable

from bitlens.edge.errors import EngineError
from bitlens.edge.runtime.bits.records import MOST_PIXELS, Call, Layer, record_type
from bitlens.edge.runtime.bits.vectors import ENTRY

_CALL, _LAYER = record_type(Call), record_type(Layer)
_CALL_BYTES = _CALL.itemsize
_ENDLESS = 2**40
_inlined = register_jitable(error_model="numpy", forceinline=True)


@intrinsic
def _pointer(_: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(types.voidptr))

    return types.voidptr(types.int64), emit


@intrinsic
def _run(_: Any, routine: Any, *arguments: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        given = [builder.extract_value(values[1], place) for place in range(len(arguments))]
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in given])
        builder.call(builder.inttoptr(values[0], kind.as_pointer()), given)
        return context.get_dummy_value()

    return types.void(types.int64, types.StarArgTuple(arguments)), emit


@intrinsic
def _copy(_: Any, target: Any, source: Any, count: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointers = (builder.inttoptr(x, context.get_value_type(types.voidptr)) for x in values[:2])
        numba.core.cgutils.raw_memcpy(builder, *pointers, values[2], 1)
        return context.get_dummy_value()

    return types.void(types.int64, types.int64, types.int64), emit


@_inlined
def _numbers(address: int, dtype: Any) -> Any:
    return carray(_pointer(address), _ENDLESS, dtype)


def walk(calls: int, end: int, arena: int) -> None:
    """Run the calls between two addresses."""
    for call in range(calls, end, _CALL_BYTES):
        _run(_numbers(call, _CALL)[0].routine, call, arena, arena)


def look_up(address: int, arena: int, _: int) -> None:
    """A `Table`, over rows that are as wide as it has channels."""
    call = _numbers(address, _CALL)[0]
    source = _numbers(arena + call.source, np.uint8)
    target, table = _numbers(arena + call.target, np.uint8), _numbers(call.settings, np.uint8)
    height, width = call.height, call.width
    if width == 1:
        for place in range(height):
            target[place] = table[source[place]]
        return
    for row in range(height):
        for channel in range(width):
            target[row * width + channel] = table[channel * 256 + source[row * width + channel]]


def convolve(address: int, arena: int, _: int) -> None:
    """A layer, in bands of rows whose rearranged input stays in the processor's cache."""
    call = _numbers(address, _CALL)[0]
    layer = _numbers(call.settings, _LAYER)[0]
    taps, offsets = _numbers(layer.taps, np.int32), _numbers(arena + call.offsets, np.int32)
    for step in range(layer.steps):
        offsets[step] = (taps[2 * step] * call.line_bytes + taps[2 * step + 1]) * layer.growth
    row = call.first_row
    while row < call.end_row:
        rows = min(call.band_rows, call.end_row - row)
        _arrange_band(call, layer, arena, row, rows)
        pixel, pixels = 0, rows * call.target_width
        while pixel < pixels:
            count = min(layer.chunk_pixels, pixels - pixel)
            _locate_windows(call, layer, arena, pixel, count)
            _sum_chunk(call, layer, arena, row * call.target_width + pixel, count)
            pixel += count
        row += rows


@_inlined
def _arrange_band(call: Any, layer: Any, arena: int, first: int, rows: int) -> None:
    """Pad each line of input, and put it in the form that `multiply` reads."""
    reach = (layer.kernel_rows - 1) * layer.dilation + 1
    start, filled = layer.left_margin * layer.pixel_bytes, call.width * layer.pixel_bytes
    for index in range((rows - 1) * layer.row_stride + reach):
        if index % layer.row_stride >= reach:
            continue
        arranged = arena + call.band + index * call.line_bytes * layer.growth
        line = arena + call.line if layer.arrange else arranged
        row = first * layer.row_stride + index - layer.top_margin
        if 0 <= row < call.height:
            _fill(line, start, layer.fill)
            _copy(line + start, arena + call.source + row * filled, filled)
            _fill(line + start + filled, call.line_bytes - start - filled, layer.fill)
        else:
            _fill(line, call.line_bytes, layer.fill)
        if layer.arrange:
            _run(layer.arrange, call.settings, line, call.line_bytes, arranged)
        if layer.sum_channels:
            sums = arena + call.channel_sums + 4 * index * call.padded_width
            _run(layer.sum_channels, line, call.padded_width, layer.pixel_bytes, sums)


@_inlined
def _fill(address: int, count: int, byte: int) -> None:
    target = _numbers(address, np.uint8)
    for place in range(count):
        target[place] = byte


@_inlined
def _locate_windows(call: Any, layer: Any, arena: int, first: int, count: int) -> None:
    """Where each pixel's window starts in the band, and the sum of the levels in it."""
    origins = _numbers(arena + call.origins, np.int64)
    totals = _numbers(arena + call.window_sums, np.int32)
    sums = _numbers(arena + call.channel_sums, np.int32)
    row, column = first // call.target_width, first % call.target_width
    for pixel in range(count):
        top, left = row * layer.row_stride, column * layer.column_stride
        origins[pixel] = (top * call.line_bytes + left * layer.pixel_bytes) * layer.growth
        if layer.sum_channels:
            total = 0
            for down in range(layer.kernel_rows):
                line = (top + down * layer.dilation) * call.padded_width + left
                for across in range(layer.kernel_columns):
                    total += sums[line + across * layer.dilation]
            totals[pixel] = total
        column += 1
        if column == call.target_width:
            row, column = row + 1, 0
    for pixel in range(count, min(count + layer.tile_pixels, MOST_PIXELS)):  # the last tile's rest
        origins[pixel] = origins[count - 1]


@_inlined
def _sum_chunk(call: Any, layer: Any, arena: int, first: int, count: int) -> None:
    starts, sums = _numbers(layer.block_starts, np.int32), arena + call.sums
    offsets, origins, totals = arena + call.offsets, arena + call.origins, arena + call.window_sums
    # The last block may run over into the next pixel's first channels, so it goes first.
    for block in range((layer.outputs - 1) // layer.block_outputs, -1, -1):
        weights = layer.weights + block * layer.block_bytes
        if layer.unpack:
            _run(layer.unpack, weights, layer.block_bytes, arena + call.unpacked)
            weights = arena + call.unpacked
        band = arena + call.band + starts[block] * layer.growth
        _run(layer.multiply, call.settings, weights, band, offsets, origins, totals, count, sums)
        target, other = arena + call.target, arena + call.other
        channel = block * layer.block_outputs
        _run(layer.finish, layer.ending, sums, channel, first, count, other, target)


def written(name: str) -> str:
    """The IR of one of the functions above."""
    if numba.config.DISABLE_JIT:
        raise EngineError("the bits engine must compile its loops: unset NUMBA_DISABLE_JIT")
    signature = types.void(types.int64, types.int64, types.int64)
    compiled = numba.cfunc(signature, error_model="numpy")(globals()[name])
    return compiled.inspect_llvm().replace(f"@{compiled.native_name}(", f"@{ENTRY}(")
