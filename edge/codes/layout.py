"""Where a picture code's marks lie. docs/picture-code-format.md is the specification.

A code is a square of 60 units, stretched to its picture's shape. From the outside in, its border
has one light unit, one dark unit that is the closed line, and four units of cells.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

UNITS, BORDER_UNITS = 60, 6
FIELD_START = 2  # the cells are the rim of a square grid, the field, which starts here
FIELD_UNITS = UNITS - 2 * FIELD_START
FIELD_PIXELS = 168  # a size at which every density's cells are whole pixels
# The corners' own cells are always the coarsest. These are their rows and columns in that grid.
CORNER_CELLS = np.ix_([0, 1, 26, 27], [0, 1, 26, 27])


@dataclass(frozen=True)
class Density:
    name: str
    rings: int  # of cells
    capacity: int  # payload bytes
    word: int  # the corners' 16 bits; any two differ in 8, however turned or mirrored

    @property
    def grid(self) -> int:
        return 14 * self.rings

    @property
    def byte_count(self) -> int:
        return 6 * self.rings**2

    @property
    def corner_bits(self) -> np.ndarray:
        return np.unpackbits(np.array([self.word], ">u2").view(np.uint8)).reshape(4, 4)

    @cached_property
    def cells(self) -> np.ndarray:
        """Each bit's index in the flattened grid: clockwise, and from the outside in."""
        indices, rings = np.arange(self.grid**2).reshape(self.grid, -1), self.rings
        return np.concatenate(
            [np.rot90(indices, i)[:rings, rings:-rings].T for i in range(4)], None
        )


DENSITIES = (
    Density("coarse", 2, 8, 0x05FA),
    Density("fine", 3, 28, 0x1D47),
    Density("finest", 4, 56, 0x3939),
)


def dark_marks(block: bytes, density: Density) -> np.ndarray:
    """The whole code at three pixels a unit: 1 where it is dark."""
    cells = np.zeros(density.grid**2, np.uint8)
    cells[density.cells] = np.unpackbits(np.frombuffer(block, np.uint8))
    corners = np.zeros((DENSITIES[0].grid,) * 2, np.uint8)
    corners[CORNER_CELLS] = density.corner_bits
    field = _enlarged(cells.reshape(density.grid, -1)) | _enlarged(corners)
    unit = FIELD_PIXELS // FIELD_UNITS
    return np.pad(np.pad(field, unit, constant_values=1), unit)


def _enlarged(cells: np.ndarray) -> np.ndarray:
    factor = FIELD_PIXELS // len(cells)
    return cells.repeat(factor, 0).repeat(factor, 1)
