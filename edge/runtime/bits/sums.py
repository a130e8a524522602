"""The inner loops, which sum the windows of a few pixels for a block of output channels.

Sums stay narrow for as many steps as cannot overflow, so fewer bits mean more sums in a vector.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from llvmlite import ir

from bitlens.edge.runtime.bits.processors import Processor
from bitlens.edge.runtime.bits.records import Layer
from bitlens.edge.runtime.bits.vectors import F32, I8, I16, I32, I64, Code, Value, Variable, vector

LANE = 16  # bytes that a lookup picks from
_MOST_TILE_PIXELS = 8  # each needs a general register for its address


@dataclass(frozen=True)
class Method:
    """A way to sum. A tile of pixels by vectors of output channels stays in registers."""

    processor: Processor
    vectors: int

    is_narrow = False
    steps_at_once = 1
    registers_a_sum = 1

    @property
    def spare_registers(self) -> int:
        """Besides those of the sums and of one step's weights."""
        return 3

    @property
    def pixels(self) -> int:
        free = self.processor.registers - self.vectors - self.spare_registers
        return max(1, min(_MOST_TILE_PIXELS, free // (self.vectors * self.registers_a_sum)))

    @property
    def outputs(self) -> int:
        return self.vectors * self.processor.vector_bytes // 4

    def full(self, element: ir.Type, size: int) -> ir.Type:
        return vector(element, self.processor.vector_bytes // size)

    @property
    def sum_type(self) -> ir.Type:
        return self.full(I32, 4)

    def weights(self, code: Code, address: Value, step: Value) -> Iterator[list[Value]]:
        """The vectors for each of the steps that are taken at once."""
        size = self.processor.vector_bytes
        start = address + step * (self.vectors * size)
        yield [code.read(self.full(I8, 1), start + x * size) for x in range(self.vectors)]

    def levels(self, code: Code, address: Value, index: int) -> Value:
        """What a pixel's vector of this index is multiplied by."""
        raise NotImplementedError

    def added(self, code: Code, sums: Value, levels: Value, weights: Value) -> Value:
        raise NotImplementedError

    def widened(self, code: Code, sums: Value) -> list[Value]:
        return [sums]

    def results(self, code: Code, totals: list[list[Value]], window_sum: Value) -> list[Value]:
        return [total for (total,) in totals]


@dataclass(frozen=True)
class Lookup(Method):
    """For one or two planes of weight bits, which stay packed.

    Each four levels have become a table of the 16 sums that four bits can choose from them. One
    instruction then looks up 16 output channels in every 16 bytes of a vector.
    """

    planes: int

    is_narrow = True
    steps_at_once = 2  # a byte of weights holds both

    @property
    def spare_registers(self) -> int:
        return 2 * self.vectors + 1

    @property
    def outputs(self) -> int:
        return self.vectors // self.planes * LANE

    @property
    def sum_type(self) -> ir.Type:
        return self.full(I8, 1)

    def weights(self, code: Code, address: Value, step: Value) -> Iterator[list[Value]]:
        (both,) = super().weights(code, address, step >> 1)
        yield [x & 15 for x in both]
        yield [x >> 4 for x in both]

    def levels(self, code: Code, address: Value, index: int) -> Value:
        return code.read(self.sum_type, address)

    def added(self, code: Code, sums: Value, levels: Value, weights: Value) -> Value:
        return sums + code.intrinsic(self.processor.lookup, self.sum_type, levels, weights)

    def widened(self, code: Code, sums: Value) -> list[Value]:
        """Pairs of bytes as they are, and their high bytes, from which the low ones follow."""
        pairs = sums.as_bits_of(I16)
        return [pairs, pairs >> 8]

    def results(self, code: Code, totals: list[list[Value]], window_sum: Value) -> list[Value]:
        chosen = []
        for pairs, high in totals:
            low = pairs - (high << 8)
            while low.count > LANE // 2:
                half = low.count // 2
                low, high = low[:half] + low[half:], high[:half] + high[half:]
            chosen.append(low.shuffled(range(LANE), high).to(I32))
        if self.planes == 2:
            chosen = [low + high * 2 for low, high in zip(chosen[::2], chosen[1::2], strict=True)]
        # A weight is twice its index, less the largest index.
        return [x + x - window_sum * (2**self.planes - 1) for x in chosen]


@dataclass(frozen=True)
class Products(Method):
    """Each 32 bits of a sum take the products of 32 bits of input, which are `depth` levels."""

    is_depthwise: bool

    depth = 4
    level_bytes = 1

    @property
    def takes_signed_levels(self) -> bool:
        return not self.processor.byte_pairs

    def levels(self, code: Code, address: Value, index: int) -> Value:
        size = self.processor.vector_bytes
        if self.is_depthwise:
            return code.read(self.full(I8, 1), address + index * size)
        return code.read(I32, address).repeated(size // 4).as_bits_of(I8)


class Dots(Products):
    def added(self, code: Code, sums: Value, levels: Value, weights: Value) -> Value:
        if not self.takes_signed_levels:  # every version of LLVM takes these types
            levels, weights = levels.as_bits_of(I32), weights.as_bits_of(I32)
        return code.intrinsic(self.processor.dot, self.sum_type, sums, levels, weights)


class NarrowPairs(Products):
    is_narrow = True

    @property
    def sum_type(self) -> ir.Type:
        return self.full(I16, 2)

    def added(self, code: Code, sums: Value, levels: Value, weights: Value) -> Value:
        return sums + code.intrinsic(self.processor.byte_pairs, self.sum_type, levels, weights)

    def widened(self, code: Code, sums: Value) -> list[Value]:
        ones = code.constant(sums.type, 1)
        return [code.intrinsic(self.processor.word_pairs, self.full(I32, 4), sums, ones)]


class WidePairs(Products):
    """Where 16 bits hold one pair of products, but not many."""

    def added(self, code: Code, sums: Value, levels: Value, weights: Value) -> Value:
        pairs = code.intrinsic(self.processor.byte_pairs, self.full(I16, 2), levels, weights)
        ones = code.constant(pairs.type, 1)
        return sums + code.intrinsic(self.processor.word_pairs, self.sum_type, pairs, ones)


class Words(Products):
    """Where 16 bits do not hold even one pair of products."""

    depth = 2
    level_bytes = 2

    def weights(self, code: Code, address: Value, step: Value) -> Iterator[list[Value]]:
        size = self.processor.vector_bytes // 2
        start = address + step * (self.vectors * size)
        vectors = (code.read(vector(I8, size), start + x * size) for x in range(self.vectors))
        yield [x.to(I16, signed=True) for x in vectors]

    def added(self, code: Code, sums: Value, levels: Value, weights: Value) -> Value:
        words = levels.as_bits_of(I16)
        return sums + code.intrinsic(self.processor.word_pairs, self.sum_type, words, weights)


class NarrowProducts(Products):
    """With no instruction that adds neighbouring products, each has 16 bits of its own."""

    is_narrow = True
    registers_a_sum = 2

    @property
    def spare_registers(self) -> int:
        return 8

    @property
    def sum_type(self) -> ir.Type:
        return self.full(I16, 1)

    def added(self, code: Code, sums: Value, levels: Value, weights: Value) -> Value:
        return sums + levels.to(I16, signed=True) * weights.to(I16, signed=True)

    def widened(self, code: Code, sums: Value) -> list[Value]:
        halves = sums[: sums.count // 2], sums[sums.count // 2 :]
        if name := self.processor.neighbours:
            return [code.intrinsic(name, self.full(I32, 4), half) for half in halves]
        return [x[::2].to(I32, signed=True) + x[1::2].to(I32, signed=True) for x in halves]

    def results(self, code: Code, totals: list[list[Value]], window_sum: Value) -> list[Value]:
        pairs = (low.shuffled(range(2 * low.count), high) for low, high in totals)
        return [x[::2] + x[1::2] for x in pairs]


class Floats(Products):
    depth = 1

    @property
    def sum_type(self) -> ir.Type:
        return self.full(F32, 4)

    def added(self, code: Code, sums: Value, levels: Value, weights: Value) -> Value:
        factors = levels.as_bits_of(F32), weights.as_bits_of(F32)
        return code.intrinsic(f"llvm.fmuladd.v{sums.count}f32", sums.type, *factors, sums)


class Largest(Method):
    """Max pooling of levels, as a layer with no weights."""

    @property
    def outputs(self) -> int:
        return self.vectors * LANE

    @property
    def sum_type(self) -> ir.Type:
        return vector(I8, LANE)

    def levels(self, code: Code, address: Value, index: int) -> Value:
        return code.read(self.sum_type, address + index * LANE)

    def added(self, code: Code, sums: Value, levels: Value, weights: Value) -> Value:
        return sums.at_least(levels)

    def results(self, code: Code, totals: list[list[Value]], window_sum: Value) -> list[Value]:
        return [total.to(I32) for (total,) in totals]


def multiply(
    code: Code,
    method: Method,
    settings: Value,
    weights: Value,
    band: Value,
    offsets: Value,
    origins: Value,
    window_sums: Value,
    count: Value,
    target: Value,
) -> None:
    """Write `count` pixels' sums for one block of output channels."""
    layer, across = code.record(Layer, settings), range(method.vectors)

    def summed(pixels: list[Value], start: Value | None, stop: Value) -> list[list[list[Value]]]:
        tile = [[Variable(code, method.sum_type) for _ in across] for _ in pixels]
        for step in code.loop(stop, method.steps_at_once, start):
            for ahead, vectors in enumerate(method.weights(code, weights, step)):
                offset = code.read(I32, offsets + (step + ahead) * 4).to(I64)
                for pixel, sums in zip(pixels, tile, strict=True):
                    for index in across:
                        levels = method.levels(code, pixel + offset, index)
                        total = sums[index]
                        total.value = method.added(code, total.value, levels, vectors[index])
        return [[method.widened(code, x.value) for x in sums] for sums in tile]

    def summed_in_runs(pixels: list[Value]) -> list[list[list[Value]]]:
        kinds = [x.type for x in method.widened(code, code.constant(method.sum_type, 0))]
        totals = [[[Variable(code, kind) for kind in kinds] for _ in across] for _ in pixels]
        for start in code.loop(layer.steps, layer.run):
            parts = summed(pixels, start, (start + layer.run).at_most(layer.steps))
            for total, part in zip(_flat(totals), _flat(parts), strict=True):
                total.value += part
        return [[[x.value for x in parts] for parts in sums] for sums in totals]

    for first in code.loop(count, method.pixels):
        places = [first + x for x in range(method.pixels)]
        pixels = [band + code.read(I64, origins + place * 8) for place in places]
        tile = summed_in_runs(pixels) if method.is_narrow else summed(pixels, None, layer.steps)
        for place, totals in zip(places, tile, strict=True):
            address = target + place * (4 * method.outputs)
            for result in method.results(code, totals, code.read(I32, window_sums + place * 4)):
                code.write(result, address)
                address += 4 * result.count


def _flat(tile: list[list[list]]) -> list:
    return [part for sums in tile for parts in sums for part in parts]
