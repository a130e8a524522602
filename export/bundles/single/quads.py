"""`edge.geometry`'s quads in ONNX. A quad is 4 × 2, and points are rows."""

import numpy as np

from bitlens.export.bundles.single.tracing import Tensor, joined, op

QUARTER_TURN = np.array([[0, 1], [-1, 0]])  # from right to down
ACROSS, DOWN = np.array([[-1, 1, 1, -1], [-1, -1, 1, 1]]) / 2  # the mean edges, from the corners
CENTRE = np.full(4, 0.25)
_EDGES = np.roll(np.eye(4), 1, 1) - np.eye(4)  # from each corner to the next
_LEAST_DEPTH = 1e-3


def length(vectors: Tensor) -> Tensor:
    return vectors.reduced("L2", -1)


def side_lengths(quad: Tensor) -> Tensor:
    """The top, the right, the bottom and the left."""
    return length(_EDGES @ quad)


def quad_size(quad: Tensor) -> Tensor:
    """The mean width and the mean height."""
    return side_lengths(quad) @ (np.tile(np.eye(2), (2, 1)) / 2)


def turns(quad: Tensor) -> Tensor:
    """For each corner, twice the area of the other three. All are positive in a convex quad."""
    before, after = (np.roll(_EDGES, -steps, 0) @ quad for steps in (1, 2))
    return (before @ QUARTER_TURN * after).reduced("Sum", 1, keep=True)


def homography(quad: Tensor) -> Tensor:
    """From (u, v, 1), in fractions of the quad, to the picture."""
    areas = turns(quad)
    weighted = joined(quad, np.ones((4, 1)), axis=1) * (areas / (areas[0] + 1e-9))
    return np.array([[-1, 1, 0, 0], [-1, 0, 0, 1], [1, 0, 0, 0]]) @ weighted


def with_ones(points: np.ndarray) -> np.ndarray:
    return np.concatenate([points, np.ones((*points.shape[:-1], 1))], -1).astype(np.float32)


def projected(points: Tensor | np.ndarray, matrix: Tensor) -> Tensor:
    """Points of the form (x, y, 1), through a homography."""
    # Two products are faster than a division that repeats each depth.
    depths = op.Max(points @ matrix.take([2, 2], 1), _LEAST_DEPTH)
    return points @ matrix.take(slice(2), 1) / depths


def within(quad: Tensor, fractions: np.ndarray) -> Tensor:
    return projected(with_ones(fractions), homography(quad))


def overlaps(first: Tensor, second: Tensor) -> Tensor:
    """`edge.geometry.overlap` of quads along any leading axes, which are broadcast."""
    (low, high), (start, end) = (
        [x.reduced(y, -2) for y in ("Min", "Max")] for x in (first, second)
    )
    shared = op.Relu(op.Min(high, end) - op.Max(low, start)).reduced("Prod", -1)
    areas = ((b - a).reduced("Prod", -1) for a, b in ((low, high), (start, end)))
    return shared / op.Max(op.Min(*areas), 1e-6)
