"""What a finder network's output means. Training and both learnt methods follow this.

Each cell of the map holds a plate logit, four corners as offsets from the cell's centre, a logit
for each of the region's foldings, and a logit for each of its colours and for "no colour".

Points here are complex numbers, x + iy. Turning and scaling is then one product, and on four
points plain Python is several times faster than NumPy.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from msgspec import Struct

from bitlens.edge.plates.region import Region
from bitlens.edge.runtime.metadata import Count, Positive
from bitlens.edge.scanning import Brightening, brightened

STRIDE = 16  # input pixels a cell
OFFSET_UNIT = 16.0  # input pixels for a corner output of 1
SCORE = 0
CORNERS = slice(1, 9)
LEAST_AREA = 30  # of a well-formed quad, in pixels
PLAUSIBLE = 4  # how far a folding's logit may lie behind the best


class MapSettings(Struct, frozen=True, kw_only=True):
    """What both methods keep in a model's metadata. The defaults are those of training."""

    alphabet: str
    stride: Count = STRIDE
    offset_unit: Positive = OFFSET_UNIT
    brightening: Brightening = brightened


def folding_channels(region: Region) -> slice:
    return slice(CORNERS.stop, CORNERS.stop + len(region.foldings))


def colour_channels(region: Region) -> slice:
    start = folding_channels(region).stop
    return slice(start, start + len(colour_classes(region)))


def colour_classes(region: Region) -> list[str | None]:
    """None is a plate in a grey picture."""
    return [*region.colours, None]


class Cell(NamedTuple):
    values: list[float]
    row: float
    column: float

    @property
    def chance(self) -> float:
        return (1 + math.tanh(self.values[SCORE] / 2)) / 2


@dataclass(frozen=True, eq=False)
class Candidate:
    points: list[complex]  # its corners
    score: float
    foldings: dict[str, float]  # the logits of the plausible ones, likeliest first
    colour: str | None

    @property
    def quad(self) -> np.ndarray:
        return as_quad(self.points)

    @property
    def is_well_formed(self) -> bool:
        quad = self.quad
        return cv2.isContourConvex(quad) and cv2.contourArea(quad, oriented=True) > LEAST_AREA


def as_quad(points: list[complex]) -> np.ndarray:
    return np.array(points, np.complex64).view(np.float32).reshape(4, 2)


def fired(cells: np.ndarray, least_logit: float, top: int = 0, left: int = 0) -> list[Cell]:
    """Surest first. `top` and `left` say where `cells` begins, if it is a part of the map."""
    found = []
    for place in (cells[:, :, SCORE] > least_logit).ravel().nonzero()[0].tolist():
        row, column = divmod(place, cells.shape[1])
        found.append(Cell(cells[row, column].tolist(), top + row, left + column))
    return sorted(found, key=lambda cell: -cell.values[SCORE])


def blended(cells: list[Cell]) -> Cell:
    """The mean of cells that report one plate, with the first one's score."""
    if len(cells) == 1:
        return cells[0]
    weights = [cell.chance**2 for cell in cells]
    total = np.dot(weights, [(*cell.values, cell.row, cell.column) for cell in cells])
    *values, row, column = (total / sum(weights)).tolist()
    values[SCORE] = cells[0].values[SCORE]
    return Cell(values, row, column)


class CellDecoder:
    def __init__(self, region: Region, settings: MapSettings) -> None:
        self._stride, self._unit = settings.stride, settings.offset_unit
        self._foldings, self._colours = list(region.foldings), colour_classes(region)
        self._folding_channels = folding_channels(region)
        self._colour_channels = colour_channels(region)

    def corners(self, cell: Cell) -> list[complex]:
        """Of the plate that a cell reports, in input pixels."""
        centre = complex(cell.column + 0.5, cell.row + 0.5) * self._stride
        offsets = cell.values[CORNERS]
        return [centre + x * self._unit for x in map(complex, offsets[::2], offsets[1::2])]

    def candidate(self, cell: Cell, points: list[complex]) -> Candidate:
        """`points` are the cell's corners, in whichever picture the caller wants them."""
        foldings = dict(zip(self._foldings, cell.values[self._folding_channels], strict=True))
        ranked = sorted(foldings, key=foldings.__getitem__, reverse=True)
        colours = cell.values[self._colour_channels]
        return Candidate(
            [*map(_snapped, points)],
            cell.chance,
            {x: foldings[x] for x in ranked if foldings[x] > foldings[ranked[0]] - PLAUSIBLE},
            self._colours[colours.index(max(colours))],
        )


def _snapped(point: complex) -> complex:
    """To a quarter of a pixel. Engines differ in a float's last digit, which would otherwise move
    the cut, tip some roundings and now and then change an unsure read."""
    return complex(round(4 * point.real), round(4 * point.imag)) / 4
