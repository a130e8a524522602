"""Fitting a code's exact outline to the edge between its light ring and its closed line."""

from functools import cache

import cv2
import numpy as np

from bitlens.edge.codes.layout import UNITS
from bitlens.edge.geometry import Pyramid, box_quad, within

ZOOM = 3  # pixels a unit
REACH = 5  # units that a side may move
BANDS = 12  # pieces of a side that are judged apart, so that a covered one does no harm
_MARGIN = REACH + 2
_SIDE = (UNITS + 2 * _MARGIN) * ZOOM
SHIFTS = np.arange(-REACH * ZOOM, REACH * ZOOM + 1)
ALONG = (np.arange(BANDS) + 0.5) / BANDS
# From outside in: the light ring, the dark line, and cells, which are lighter than the line.
PROFILE = np.repeat(np.array([1, -1.4, 0.2, 0.2], np.float32) / ZOOM, ZOOM)[:, None]
# Of two lines that fit alike, the one whose ends move less wins.
NEARNESS = 1 - 0.15 * (SHIFTS[:, None] ** 2 + SHIFTS**2) / SHIFTS[0] ** 2 / 2


@cache
def _lines() -> np.ndarray:
    """For each pair of shifts of a side's two ends, the weight of each pixel of its strip."""
    shifts = np.arange(len(SHIFTS))
    rows = shifts[:, None, None] * (1 - ALONG) + shifts[:, None] * ALONG
    weights = np.maximum(0, 1 - np.abs(rows.reshape(-1, 1, BANDS) - shifts[:, None]))
    return weights.reshape(len(weights), -1).astype(np.float32)


def fit_outline(frame: Pyramid, quad: np.ndarray) -> np.ndarray:
    """The corners of the code that lies within a twelfth of its side of this quad."""
    margin = _MARGIN / UNITS
    around = within(quad, box_quad(-margin, -margin, 1 + margin, 1 + margin))
    grey = cv2.cvtColor(frame.cut(around, _SIDE, _SIDE), cv2.COLOR_BGR2GRAY)
    start = (_MARGIN - REACH) * ZOOM
    rows = slice(start, start + len(SHIFTS) + len(PROFILE))
    columns = slice(_MARGIN * ZOOM, -_MARGIN * ZOOM)
    strips = np.hstack([np.rot90(grey, turn)[rows, columns] for turn in range(4)])
    bands = cv2.resize(strips, (4 * BANDS, len(strips)), interpolation=cv2.INTER_AREA)
    edges = cv2.filter2D(bands, cv2.CV_32F, PROFILE, anchor=(0, 0))[: len(SHIFTS)]
    # The root lets a line that is faint all along beat one that is strong in part.
    edges = np.sqrt(np.maximum(edges, 0)).reshape(-1, 4, BANDS).swapaxes(1, 2).reshape(-1, 4)
    fits = (_lines() @ edges).reshape(len(SHIFTS), len(SHIFTS), 4)
    fits *= NEARNESS[:, :, None]
    best = np.unravel_index(fits.reshape(-1, 4).argmax(axis=0), fits.shape[:2])
    starts, ends = (SHIFTS[each] / (ZOOM * UNITS) for each in best)
    return within(quad, _crossings(starts.tolist(), ends.tolist()))


def _crossings(starts: list[float], ends: list[float]) -> np.ndarray:
    """A unit square's corners, after both ends of each side have moved inwards."""
    corners = []
    for side in range(4):
        slope, earlier_slope = ends[side] - starts[side], starts[side - 1] - ends[side - 1]
        along = (ends[side - 1] + earlier_slope * starts[side]) / (1 - slope * earlier_slope)
        point = (complex(along, starts[side] + slope * along) - 0.5 - 0.5j) * 1j**side
        corners.append((point.real + 0.5, point.imag + 0.5))
    return np.array(corners, np.float32)
