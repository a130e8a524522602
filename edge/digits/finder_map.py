"""What the digit finder is shown, and what its output means. Training follows this too.

Each cell of the map holds a logit for lying at a digit's centre, the offset to the centre of its
digit, the height and direction of the writing, and a logit for a digit's ink in each quarter.
"""

from dataclasses import dataclass

import cv2
import numpy as np

STRIDE, SIDE_MULTIPLE = 4, 8
CENTRE, OFFSET, HEIGHT, AXIS, INK = 0, slice(1, 3), 3, slice(4, 6), slice(6, 10)
OFFSET_UNIT = 8.0  # input pixels for an output of 1
USUAL_HEIGHT = 24.0  # of writing in a close look. The height's output is a log of a ratio to it.
SMALLEST, LARGEST = 7, 46  # the heights that the finder learns
_LEAST_LOGIT, _MOST_CELLS = -0.8, 12_000
_PEAK = 2.0  # how far a centre's logit may lie under its neighbours'
_SAME_DIGIT = 0.4  # the side of the squares, in heights, whose overlap shows one centre found twice
_SHADE_SIDE, _SPREAD_SIDE = (25, 25), (41, 41)


def evened(grey: np.ndarray) -> np.ndarray:
    """With the same contrast everywhere, so that pencil in a shadow shows as a marker does."""
    detail = cv2.subtract(grey, cv2.blur(grey, _SHADE_SIDE), dtype=cv2.CV_16S)
    spread = cv2.blur(cv2.convertScaleAbs(detail, alpha=3), _SPREAD_SIDE)
    spread = cv2.add(spread, 9, dtype=cv2.CV_16S)
    return cv2.add(cv2.divide(detail, spread, scale=56), 128, dtype=cv2.CV_8U)


def as_input(grey: np.ndarray) -> np.ndarray:
    below, right = (-side % SIDE_MULTIPLE for side in grey.shape)
    return cv2.copyMakeBorder(evened(grey), 0, below, 0, right, cv2.BORDER_CONSTANT, value=128)


@dataclass(frozen=True, eq=False)
class Centres:
    """Of digits. Points and directions are complex numbers, x + iy."""

    points: np.ndarray
    heights: np.ndarray
    axes: np.ndarray  # at twice the angle of their rows, since those may run either way
    scores: np.ndarray

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, chosen: np.ndarray | slice) -> "Centres":
        return Centres(*(each[chosen] for each in vars(self).values()))

    def __add__(self, other: "Centres") -> "Centres":
        return Centres(*map(np.hstack, zip(vars(self).values(), vars(other).values(), strict=True)))

    def moved(self, origin: complex, step: complex) -> "Centres":
        """In the picture where this one's corner and its pixels are so."""
        axes = self.axes * (step / abs(step)) ** 2
        return Centres(origin + self.points * step, self.heights * abs(step), axes, self.scores)


def votes_of(cells: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Where these cells say that the centres of their digits lie."""
    x, y = cells[rows, columns, OFFSET].T * OFFSET_UNIT
    return (columns + 0.5) * STRIDE + x + 1j * ((rows + 0.5) * STRIDE + y)


def favoured(cells: np.ndarray, benefit: float) -> np.ndarray:
    cells = cells.copy()
    cells[:, :, CENTRE] += benefit
    cells[:, :, INK] += benefit
    return cells


def point_at(cells: np.ndarray, centre: complex, contrast: np.ndarray) -> None:
    """Make a map say that all ink is one digit's. `contrast` is of each input pixel."""
    rows, columns = np.indices(cells.shape[:2])
    offsets = (centre - (columns + 1j * rows + (0.5 + 0.5j)) * STRIDE) / OFFSET_UNIT
    cells[:, :, OFFSET] = np.dstack([offsets.real, offsets.imag])
    strongest = contrast.reshape(len(cells), STRIDE, -1, STRIDE).max(axis=(1, 3))
    cells[:, :, INK] = np.where(strongest > 0.6 * strongest.max(), 1, -0.5)[:, :, None]


def centres_in(cells: np.ndarray, least_logit: float = _LEAST_LOGIT) -> Centres:
    logits = np.ascontiguousarray(cells[:, :, CENTRE])
    is_peak = (logits > least_logit) & (
        logits > cv2.dilate(logits, np.ones((3, 3), np.uint8)) - _PEAK
    )
    rows, columns = is_peak.nonzero()
    if len(rows) > _MOST_CELLS:  # a texture, whose suppression would take minutes
        best = np.argsort(-cells[rows, columns, CENTRE])[:_MOST_CELLS]
        rows, columns = rows[best], columns[best]
    points, values = votes_of(cells, rows, columns), cells[rows, columns]
    heights = USUAL_HEIGHT * np.exp(values[:, HEIGHT].clip(-2, 1))
    scores, sides = 1 / (1 + np.exp(-values[:, CENTRE])), _SAME_DIGIT * heights
    squares = np.stack([points.real - sides / 2, points.imag - sides / 2, sides, sides], 1)
    kept = np.array(cv2.dnn.NMSBoxes(squares.tolist(), scores.tolist(), 0, 0.25), int)
    return Centres(points, heights, values[:, AXIS] @ np.array([1, 1j]), scores)[kept]


def ink_logits(cells: np.ndarray) -> np.ndarray:
    """At half of the input's size."""
    rows, columns = cells.shape[:2]
    quarters = cells[:, :, INK].reshape(rows, columns, 2, 2)
    return quarters.transpose(0, 2, 1, 3).reshape(2 * rows, 2 * columns)
