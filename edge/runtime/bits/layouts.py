"""Choosing a layer's method by its widths and the processor, and laying its weights out for it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from bitlens.edge.runtime.bits import sums
from bitlens.edge.runtime.bits.plan import weight_indices
from bitlens.edge.runtime.bits.processors import Processor
from bitlens.edge.runtime.bits.records import MOST_OUTPUTS
from bitlens.edge.runtime.bits.sums import LANE, Method
from bitlens.edge.runtime.operators.convolutions import Conv
from bitlens.edge.runtime.operators.node import Node
from bitlens.edge.runtime.operators.pooling import MaxPool

CENTRE = 128  # what is taken from 8-bit levels for a method that wants them signed
_WIDEST_LOOKUP = 4  # bits of a level. Wider ones fill a byte in too few steps.
_SHORTEST_NARROW_RUN = 3
Chosen = TypeVar("Chosen", bound=Method)


@dataclass(frozen=True)
class Layout:
    method: Method
    weights: np.ndarray  # each block's, in the order in which they are read
    taps: np.ndarray  # each step's row and place in a line, which counts values
    block_starts: np.ndarray  # each block's first input channel
    run: int
    is_centred: bool = False
    packed_bits: int = 0  # if the weights must be unpacked for the method


def lay_out(node: Conv | MaxPool, source: Node, channels: int, processor: Processor) -> Layout:
    if isinstance(node, MaxPool):
        method = _fitting(lambda vectors: sums.Largest(processor, vectors), channels)
        taps = _taps(node.kernel[0], np.arange(node.kernel[1]) * channels, 1)
        starts = np.arange(0, channels, method.outputs)
        return Layout(method, np.zeros((len(starts), 0), np.uint8), taps, starts, len(taps))
    bits, planes = source.bits or 32, node.weight_bits or 32
    # A plane's sum must fit 16 bits.
    is_short = node.weights[0].size * source.top < 2**16
    fits_tables = bits <= _WIDEST_LOOKUP and channels % 4 == 0 and node.groups == 1 and is_short
    if processor.lookup and planes <= 2 and fits_tables:
        return _for_lookup(node, source, processor, planes)
    return _for_products(node, source, channels, processor)


def _fitting(make: Callable[[int], Chosen], outputs: int, unit: int = 1) -> Chosen:
    """The tile with the least work: its sums, and the loads that they share."""

    def work(method: Method) -> float:
        blocks = -(-outputs // method.outputs)
        return blocks * (method.vectors * (1 + 1 / method.pixels) + 0.6)

    methods = map(make, range(unit, 5, unit))
    return min(
        (x for x in methods if x.outputs % LANE == 0 and x.outputs <= MOST_OUTPUTS), key=work
    )


def _taps(rows: int, places: np.ndarray, dilation: int) -> np.ndarray:
    return np.stack([np.arange(rows).repeat(len(places)) * dilation, np.tile(places, rows)], 1)


def _padded(array: np.ndarray, axis: int, unit: int) -> np.ndarray:
    if not (missing := -array.shape[axis] % unit):
        return array
    shape = [missing if x == axis else side for x, side in enumerate(array.shape)]
    return np.concatenate([array, np.zeros(shape, array.dtype)], axis)


def _in_steps(
    weights: np.ndarray, channels: int, dilation: int, depth: int
) -> tuple[np.ndarray, np.ndarray]:
    """Outputs × steps × depth, and the taps. A step may span the pixels of a kernel's row."""
    outputs, rows, columns, span = weights.shape
    if dilation == 1 and span == channels:
        weights, columns = weights.reshape(outputs, rows, 1, -1), 1
    weights = _padded(weights, 3, depth)
    places = np.arange(columns)[:, None] * channels * dilation + range(0, weights.shape[3], depth)
    return weights.reshape(outputs, -1, depth), _taps(rows, places.ravel(), dilation)


def _for_lookup(node: Conv, source: Node, processor: Processor, planes: int) -> Layout:
    outputs, lanes = len(node.weights), processor.vector_bytes // LANE
    method = _fitting(lambda vectors: sums.Lookup(processor, vectors, planes), outputs, planes)
    indices = weight_indices(node.weights, planes)
    indices, taps = _in_steps(indices, indices.shape[3], node.dilation, 4 * lanes)
    # Four weights' bits, each in a byte of its own, are gathered by one multiplication.
    words = np.ascontiguousarray(_padded(_padded(indices, 1, 2), 0, method.outputs)).view("<u4")
    nibbles = np.stack(
        [((words >> x & 0x01010101) * 0x01020408 >> 24).astype(np.uint8) for x in range(planes)]
    )
    both = nibbles[:, :, ::2] | nibbles[:, :, 1::2] << 4
    # A lane's even bytes are its first eight outputs, and its odd bytes the others.
    both = both.reshape(planes, -1, method.outputs // LANE, 2, LANE // 2, both.shape[2], lanes)
    weights = both.transpose(1, 5, 2, 0, 6, 4, 3).reshape(both.shape[1], -1)
    run = 255 // (4 * source.top) // 2 * 2
    return Layout(method, weights, _padded(taps, 0, 2), np.zeros(len(weights)), run)


def _for_products(node: Conv, source: Node, channels: int, processor: Processor) -> Layout:
    weights, outputs = node.weights, len(node.weights)
    is_depthwise = node.groups == outputs == channels > 1
    is_centred = source.bits == 8 and not processor.byte_pairs
    kind, run = _kind_of_products(node, source, processor, is_centred)
    method = _fitting(lambda vectors: kind(processor, vectors, is_depthwise), outputs)
    starts = np.arange(0, outputs, method.outputs)
    if is_depthwise:
        weights = _padded(weights[..., 0], 2, kind.depth)
        places = np.arange(0, weights.shape[2], kind.depth) * channels * node.dilation
        taps = _taps(weights.shape[1], places, node.dilation)
    else:
        weights, starts = _ungrouped(weights, node.groups, method.outputs)
        weights, taps = _in_steps(weights, channels, node.dilation, kind.depth)
    # Zeros, which pad a window, are no levels of a narrow weight.
    packed_bits = node.weight_bits if node.weight_bits in (1, 2) and weights.all() else 0
    weights = _padded(weights, 0, method.outputs).reshape(
        len(starts), method.outputs, len(taps), -1
    )
    weights = weights.transpose(0, 2, 1, 3).reshape(len(starts), -1)
    if kind is sums.Floats:
        weights, packed_bits = weights.astype(np.float32), 0
    elif packed_bits:
        fields = _padded(weight_indices(weights, packed_bits), 1, 512 // packed_bits)
        fields = fields.reshape(len(starts), -1, 8 // packed_bits, 64)
        shifts = np.arange(0, 8, packed_bits, dtype=np.uint8)[:, None]
        weights = (fields << shifts).sum(2, np.uint8).reshape(len(starts), -1)
    return Layout(method, weights, taps, starts, run or len(taps), is_centred, packed_bits or 0)


def _kind_of_products(
    node: Conv, source: Node, processor: Processor, is_centred: bool
) -> tuple[type[sums.Products], int]:
    """And the count of steps that its narrow sums can take, if it has such."""
    if not source.bits or not node.weight_bits:
        return sums.Floats, 0
    if processor.dot:
        return sums.Dots, 0
    largest = max(int(node.weights.max()), -int(node.weights.min()), 1)
    products = (2**15 - 1) // (largest * (CENTRE if is_centred else source.top))
    if not processor.byte_pairs:
        return sums.NarrowProducts, products
    if products // 2 >= _SHORTEST_NARROW_RUN:
        return sums.NarrowPairs, products // 2
    return sums.WidePairs if products >= 2 else sums.Words, 0


def _ungrouped(weights: np.ndarray, groups: int, block: int) -> tuple[np.ndarray, np.ndarray]:
    """Weights over all the input channels that a block of outputs reads, and the first of those."""
    outputs, inputs = len(weights), weights.shape[3]
    firsts = np.arange(outputs) // (outputs // groups) * inputs
    starts = firsts[::block]
    if groups == 1:
        return weights, starts
    places = (firsts - starts.repeat(block)[:outputs])[:, None, None, None] + np.arange(inputs)
    wide = np.zeros((*weights.shape[:3], places.max() + 1), weights.dtype)
    np.put_along_axis(wide, places, weights, 3)
    return wide, starts
