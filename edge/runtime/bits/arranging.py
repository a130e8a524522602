"""Kernels that put a line of input, or a block of weights, in the form that a method reads."""

from bitlens.edge.runtime.bits.processors import Processor
from bitlens.edge.runtime.bits.records import Layer
from bitlens.edge.runtime.bits.sums import LANE
from bitlens.edge.runtime.bits.vectors import I8, I16, I32, Code, Value, Variable, vector

_NOTHING = -128  # a place for which every processor's lookup gives 0


def as_tables(
    code: Code, processor: Processor, _: Value, line: Value, count: Value, target: Value
) -> None:
    """For each four levels, the 16 sums that four bits can choose from them."""
    size = processor.vector_bytes
    kind, lanes = vector(I8, size), size // LANE
    for place in code.loop(count, LANE):
        levels = code.read(vector(I8, LANE), line + place).repeated(lanes)
        for first in range(0, 4, lanes):
            tables = code.constant(kind, 0)
            for bit in range(4):
                places = [
                    4 * group + bit if choice >> bit & 1 else _NOTHING
                    for group in range(first, first + lanes)
                    for choice in range(LANE)
                ]
                tables += code.intrinsic(
                    processor.lookup, kind, levels, code.constant(kind, places)
                )
            code.write(tables, target + place * 4 + first * LANE)


def as_operands(
    code: Code,
    processor: Processor,
    level_bytes: int,
    is_centred: bool,
    taps: int,
    settings: Value,
    line: Value,
    count: Value,
    target: Value,
) -> None:
    """Each level in `level_bytes` bytes, less 128 if centred, beside its next taps' levels."""
    layer, size = code.record(Layer, settings), processor.vector_bytes
    gap = layer.pixel_bytes * layer.dilation
    for start in code.loop(count, layer.stretch_period):
        for place in code.loop((start + layer.stretch).at_most(count), size, start):
            parts = [code.read(vector(I8, size), line + place + gap * tap) for tap in range(taps)]
            parts = [(x + -128 * is_centred).to(I16 if level_bytes == 2 else I8) for x in parts]
            while len(parts) > 1:
                parts = [*map(_interleaved, parts[::2], parts[1::2])]
            code.write(parts[0], target + place * (taps * level_bytes))


def _interleaved(first: Value, second: Value) -> Value:
    """As elements of twice the width."""
    if first.element == I8:  # for which the compiler's own shuffles are slow
        return first.to(I16) + (second.to(I16) << 8)
    order = [place + side for place in range(first.count) for side in (0, first.count)]
    return first.shuffled(order, second).as_bits_of(I32)


def sum_channels(code: Code, line: Value, pixels: Value, channels: Value, target: Value) -> None:
    """Of each pixel, in 32 bits."""
    kind = vector(I16, LANE)
    # Whole lanes run over into the next pixel, so the first one leaves out what is too much.
    rest = ((channels - 1) & (LANE - 1)) + 1
    places = code.constant(vector(I8, LANE), [*range(LANE)])
    mask = ((places - rest.to(I8)) >> 7) * -1
    for pixel in code.loop(pixels):
        start, total = line + pixel * channels, Variable(code, kind)
        total.value = (code.read(mask.type, start) & mask).to(I16)
        with code.if_then(code.icmp_signed("<", rest.ir, channels.ir)):
            for place in code.loop(channels, LANE, rest):
                total.value += code.read(mask.type, start + place).to(I16)
        whole = code.intrinsic(f"llvm.vector.reduce.add.v{LANE}i16", I16, total.value)
        code.write(whole.to(I32), target + pixel * 4)


def unpack_weights(code: Code, bits: int, packed: Value, count: Value, target: Value) -> None:
    """Each 64 bytes hold several times 64 weights' indices, from the lowest bits up."""
    top = 2**bits - 1
    for place in code.loop(count, 64):
        fields = code.read(vector(I8, 64), packed + place)
        for index in range(8 // bits):
            indices = fields >> index * bits & top
            code.write(indices + indices - top, target + place * (8 // bits) + 64 * index)
