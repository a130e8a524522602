"""What Python tells the compiled code. Each field takes 8 bytes of memory."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple, get_type_hints

import numpy as np

SLACK = 256  # bytes after every buffer, over which a vector may run
MOST_PIXELS, MOST_OUTPUTS = 128, 64  # of a chunk of sums


class Layer(NamedTuple):
    """A convolution or a pooling, whatever the picture's size."""

    # The addresses of its routines. The first three are 0 where they are not needed.
    arrange: int
    sum_channels: int
    unpack: int
    multiply: int
    finish: int

    pixel_bytes: int  # of the input
    growth: int  # how many times as long `arrange` makes a line
    stretch: int  # bytes of a line that are read, in each period
    stretch_period: int
    fill: int  # the byte that pads the input
    kernel_rows: int
    kernel_columns: int
    dilation: int
    row_stride: int
    column_stride: int
    top_margin: int
    left_margin: int

    steps: int  # that cover a window
    run: int  # of steps after which narrow sums must be widened
    taps: int  # the address of each step's row and byte in the window

    outputs: int
    block_outputs: int  # channels that are summed at once
    block_bytes: int  # of their weights
    block_starts: int  # the address of each block's first byte in a pixel
    weights: int
    chunk_pixels: int  # that are summed before the next block's turn
    tile_pixels: int  # that are summed at once
    ending: int  # the address of an `Ending`


class Ending(NamedTuple):
    """How sums become results: `clip((sum + bias) * multiplier + offset, low, high)`."""

    outputs: int
    block_outputs: int
    biases: int
    multipliers: int
    offsets: int
    low: float
    high: float
    zero: int
    mixing: int  # the address of a `Mixing`, for a residual sum


class Mixing(NamedTuple):
    """The sum or the product of two tensors of levels, as a `Rescaling` has it."""

    first_zero: float
    second_zero: float
    first_factor: float
    second_factor: float
    scale: float
    low: float
    high: float
    zero: int


class Call(NamedTuple):
    """A step at one size. Tensors and scratch space are given as places in the arena."""

    routine: int
    settings: int  # an address
    source: int
    other: int
    target: int
    height: int
    width: int
    first_row: int = 0
    end_row: int = 0
    target_width: int = 0
    band_rows: int = 0
    padded_width: int = 0
    line_bytes: int = 0
    line: int = 0
    band: int = 0
    channel_sums: int = 0
    offsets: int = 0
    origins: int = 0
    window_sums: int = 0
    sums: int = 0
    unpacked: int = 0


@cache
def record_type(kind: type) -> np.dtype:
    hints = get_type_hints(kind)
    formats = ["f4" if hint is float else "i8" for hint in hints.values()]
    offsets = range(0, 8 * len(hints), 8)
    return np.dtype(
        {"names": [*hints], "formats": formats, "offsets": [*offsets], "itemsize": offsets.stop}
    )


def stored(records: Sequence[Any]) -> np.ndarray:
    return np.array([*map(tuple, records)], record_type(records[0].__class__))


def aligned(byte_count: int) -> np.ndarray:
    """Zeros that start on a cache line, with slack after them."""
    memory = np.zeros(byte_count + SLACK + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :][:byte_count]


class Holder:
    """Keeps arrays alive while compiled code knows their addresses."""

    def __init__(self) -> None:
        self._arrays: list[np.ndarray] = []

    def address_of(self, content: Any) -> int:
        """Of a copy of an array, or of a record."""
        array = stored([content]) if isinstance(content, tuple) else content
        self._arrays.append(aligned(array.nbytes))
        self._arrays[-1].view(array.dtype).reshape(array.shape)[...] = array
        return self._arrays[-1].ctypes.data
