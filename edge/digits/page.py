"""From a picture of handwriting to marks that may be digits, in reading order."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from bitlens.edge.digits.cells import make_cell
from bitlens.edge.digits.ink import find_ink
from bitlens.edge.geometry import box_quad, resample

_MOST_PIXELS = 1_000_000
_SMALLEST_DIGIT = 10  # pixels high, at that size
_MOST_PIECES = 2000  # more than this is a texture, not handwriting
_LEAST_HEIGHT = 0.5  # of a digit, against the tall ones. Less is a piece of one, or dirt.
_MOST_TILT = math.radians(20)


@dataclass(frozen=True)
class Mark:
    pieces: tuple[int, ...]  # connected components
    left: int
    top: int
    right: int
    bottom: int

    @property
    def width(self) -> int:
        return self.right - self.left

    @property
    def height(self) -> int:
        return self.bottom - self.top

    @property
    def centre(self) -> complex:
        return complex(self.left + self.right, self.top + self.bottom) / 2

    def __or__(self, other: "Mark") -> "Mark":
        starts = min(self.left, other.left), min(self.top, other.top)
        return Mark(
            self.pieces + other.pieces,
            *starts,
            max(self.right, other.right),
            max(self.bottom, other.bottom),
        )

    def shared_width(self, other: "Mark") -> int:
        """Negative where there is a gap between them."""
        return min(self.right, other.right) - max(self.left, other.left)


class Page:
    """`rows` run from top to bottom, and the marks in each from left to right."""

    def __init__(self, image: np.ndarray) -> None:
        grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
        scale = min(1, math.sqrt(_MOST_PIXELS / grey.size))
        size = [max(1, round(side * scale)) for side in grey.shape[::-1]]
        self._ratio = np.divide(grey.shape[::-1], size)
        self.rows: list[list[Mark]] = []
        if (ink := find_ink(resample(grey, *size))) is None:
            return
        strong = cv2.threshold(ink, 0, 1, cv2.THRESH_OTSU)[0]
        self._ink, solid = ink, (ink > 0.7 * strong).view(np.uint8)
        # Measuring the pieces is slow for each pixel, so the blank margins are left out.
        left, top, width, height = cv2.boundingRect(solid)
        if width == 0:
            return
        written, self._labels = (
            np.s_[top : top + height, left : left + width],
            np.zeros(ink.shape, np.int32),
        )
        count, self._labels[written], stats, _ = cv2.connectedComponentsWithStats(solid[written])
        stats[:, :2] += (left, top)
        if 1 < count < _MOST_PIECES:
            pieces = [
                Mark((i,), x, y, x + w, y + h) for i, (x, y, w, h, _) in enumerate(stats.tolist())
            ]
            self.rows = _in_rows(self._whole_marks(pieces[1:], stats[1:, cv2.CC_STAT_AREA]))

    def cell(self, mark: Mark, tilt: float = 0) -> np.ndarray:
        """The mark alone, turned back by `tilt` radians."""
        area = np.s_[max(0, mark.top - 1) : mark.bottom + 1, max(0, mark.left - 1) : mark.right + 1]
        own = np.isin(self._labels[area], mark.pieces).view(np.uint8)
        ink = self._ink[area] * cv2.dilate(own, np.ones((3, 3), np.uint8))
        ink = cv2.threshold(ink, ink.max() // 6, 0, cv2.THRESH_TOZERO)[1]
        if tilt:
            ink = np.pad(ink, max(ink.shape) // 4)
            matrix = cv2.getRotationMatrix2D(
                (ink.shape[1] / 2, len(ink) / 2), math.degrees(tilt), 1
            )
            ink = cv2.warpAffine(ink, matrix, ink.shape[::-1])
        return make_cell(ink)

    def quad(self, mark: Mark) -> np.ndarray:
        """In the source's pixels."""
        return box_quad(mark.left, mark.top, mark.right, mark.bottom) * self._ratio

    def _whole_marks(self, pieces: list[Mark], areas: np.ndarray) -> list[Mark]:
        """Pieces joined into digits: a pen skips, and the bar of a 5 often stands apart."""
        heights = np.array([max(x.height, x.width // 3) for x in pieces])
        order = np.argsort(heights)
        tall = heights[order][np.searchsorted(areas[order].cumsum(), 0.7 * areas.sum())]
        marks: list[Mark] = []
        for index in np.argsort(-areas, kind="stable"):
            piece = pieces[index]
            if areas[index] < 0.002 * tall**2:
                break
            fits = [(_affinity(piece, mark, tall), i) for i, mark in enumerate(marks)]
            affinity, best = max(fits, default=(0, 0))
            if affinity > 0:
                marks[best] |= piece
            else:
                marks.append(piece)
        least = max(
            _LEAST_HEIGHT * max(tall, np.median([x.height for x in marks] or 0)), _SMALLEST_DIGIT
        )
        return [mark for mark in marks if mark.height >= least]


def _affinity(piece: Mark, mark: Mark, tall: float) -> float:
    """Above 0 if the piece belongs to the mark, and greater the more surely."""
    union, shared = piece | mark, piece.shared_width(mark)
    apart = union.height - piece.height - mark.height
    # If a lone digit is broken in two, `tall` is only the height of its larger half.
    are_halves = apart < 0.1 * tall and max(piece.height, mark.height) >= tall
    tallest = 1.45 * max(tall, mark.height) + tall * (are_halves and union.width < union.height)
    if apart > 0.25 * tall or union.height > tallest:
        return 0
    if min(piece.height, mark.height) < 0.62 * union.height:
        return shared / tall + 0.2
    return shared / min(piece.width, mark.width) - 0.6 if union.width < 1.1 * union.height else 0


def _in_rows(marks: list[Mark]) -> list[list[Mark]]:
    rows: list[list[Mark]] = []
    for mark in sorted(marks, key=lambda mark: mark.centre.real):

        def offset(row: list[Mark], mark: Mark = mark) -> float:
            step = mark.centre - row[-1].centre
            return abs(step.imag) - 0.1 * step.real - 0.4 * (mark.height + row[-1].height)

        if rows and offset(row := min(rows, key=offset)) < 0:
            row.append(mark)
        else:
            rows.append([mark])
    return sorted(rows, key=lambda row: sum(mark.centre.imag for mark in row) / len(row))


def tilt_of(row: list[Mark]) -> float:
    """How far a row is turned clockwise, in radians. Too few digits do not tell."""
    if len(row) < 3:
        return 0.0
    span = row[-1].centre - row[0].centre
    tilt = math.atan2(span.imag, span.real)
    return tilt if 0.06 < abs(tilt) < _MOST_TILT else 0.0
