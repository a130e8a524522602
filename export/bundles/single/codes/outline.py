"""Fitting a code's exact outline."""

import numpy as np

from bitlens.edge.codes.layout import UNITS
from bitlens.edge.codes.outline import ALONG, BANDS, NEARNESS, PROFILE, REACH, SHIFTS, ZOOM
from bitlens.export.bundles.single import pictures, quads
from bitlens.export.bundles.single.tracing import Tensor, constant, joined, op

_ROWS, _COLUMNS = len(SHIFTS) + len(PROFILE), UNITS * ZOOM
# From (along a side, inwards from it, 1) to fractions of the code, for each side.
_SIDES = np.array(
    [
        [[1, 0, 0], [0, 1, 0], [0, 0, 1]],
        [[0, 1, 0], [-1, 0, 0], [1, 0, 1]],
        [[-1, 0, 0], [0, -1, 0], [1, 1, 1]],
        [[0, -1, 0], [1, 0, 0], [0, 1, 1]],
    ]
)


def fit_outline(grey: Tensor, to_planes: Tensor, quad: Tensor) -> Tensor:
    to_frame = quads.homography(quad)
    to_side = np.array([[1, 0, 0], [0, _ROWS / _COLUMNS, 0], [0, -REACH / UNITS, 1]])
    grid = (pictures.pixel_grid(_ROWS, _COLUMNS) @ (to_side @ _SIDES)).reshape(-1, 3)
    strips = pictures.sampled(grey, grid, to_frame @ to_planes, 4 * _ROWS, "border")
    bands = strips.reshape(4, _ROWS, BANDS, -1).reduced("Mean", 3)
    profiles = sum(x * np.eye(len(SHIFTS), _ROWS, row) for row, x in enumerate(PROFILE.ravel()))
    edges = op.Sqrt(op.Relu(constant(profiles) @ bands)).reshape(4, -1)
    best = (edges @ _lines() * NEARNESS.ravel()).argmax(1)
    moves = constant(SHIFTS / _COLUMNS)
    corners = _crossings(moves[best / len(SHIFTS)], moves[op.Mod(best, len(SHIFTS))])
    return quads.projected(corners, to_frame)


def _lines() -> Tensor:
    """Each pixel's weight in each line. It is computed at loading, being 1.4 MB."""
    shifts = op.Range(0.0, float(len(SHIFTS)), 1.0)
    rows = shifts.reshape(-1, 1, 1) * (1 - ALONG) + shifts.reshape(-1, 1) * ALONG
    weights = op.Relu(1 - abs(rows.reshape(-1, 1, BANDS) - shifts.reshape(-1, 1)))
    return weights.reshape(0, -1).transpose(1, 0)


def _crossings(starts: Tensor, ends: Tensor) -> Tensor:
    earlier = np.roll(np.arange(4), 1)
    slopes = ends - starts
    along = (ends[earlier] - slopes[earlier] * starts) / (1 + slopes * slopes[earlier])
    points = joined(along, starts + slopes * along, np.ones(4)).reshape(3, 1, 4)
    return (points.transpose(2, 1, 0) @ _SIDES).reshape(4, 3)
