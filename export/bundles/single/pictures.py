"""Shrinking, cutting and brightening in ONNX.

A picture is 1 × height × width × 3 uint8 in RGB order, and planes are 1 × channels × height × width
float. Only the part that is needed is ever turned into floats.
"""

import math
from dataclasses import replace

import numpy as np

from bitlens.edge.scanning import Brightening
from bitlens.export.bundles.single.quads import projected
from bitlens.export.bundles.single.tracing import Shapes, Tensor, branch, joined, op
from bitlens.export.graph import INPUT, Conv, Graph

ANY_PICTURE: Shapes = {INPUT: ("height", "width", 3)}
TO_PLANES, TO_PICTURE = (0, 3, 1, 2), (0, 2, 3, 1)
LUMA = np.array([0.299, 0.587, 0.114])


def for_rgb(graph: Graph) -> Graph:
    """A network that was trained on BGR. Turning its first weights round costs nothing to run."""
    nodes = (
        replace(x, weights=x.weights[..., ::-1]) if isinstance(x, Conv) and INPUT in x.inputs else x
        for x in graph.nodes
    )
    return replace(graph, nodes=tuple(nodes))


def size_of(picture: Tensor) -> Tensor:
    """Width and height, as floats."""
    return op.Shape(picture)[[2, 1]].to(np.float32)


def resized(picture: Tensor, size: Tensor) -> Tensor:
    """Linearly, to the nearest whole width and height."""
    sides = op.Max(op.Round(size), 1).to(np.int64)[[1, 0]]
    return op.Resize(picture, None, None, joined([1], sides, [3]), mode="linear")


def shrunk(picture: Tensor, size: Tensor) -> Tensor:
    """As `edge.geometry.resample`: by way of twice the size, if it has far to go."""
    is_far = (size * 3 < size_of(picture)).all()
    (result,) = branch(
        is_far,
        lambda: [resized(resized(picture, op.Round(size) * 2), size)],
        lambda: [resized(picture, size)],
    )
    return result


def padded(picture: Tensor, stride: int) -> Tensor:
    """Black below and to the right, up to a multiple of a network's stride."""
    missing = op.Mod(0 - op.Shape(picture), [1, stride, stride, 1])
    return op.Pad(picture, joined([0, 0, 0, 0], missing))


def halvings_for(scale: Tensor) -> Tensor:
    """The factor of `Pyramid.level`: the power of two that shrinks to no less than this scale."""
    depth = op.Floor(op.Relu(op.Log(scale) * (-1 / math.log(2)) + 1e-5))
    return op.Pow(2.0, depth)


def surroundings(
    picture: Tensor, low: Tensor, high: Tensor, factor: Tensor
) -> tuple[Tensor, Tensor]:
    """The box between two points, as planes that are `factor` times smaller.

    With them comes the matrix from the picture's (x, y, 1) to the coordinates of `sampled`.
    """
    size = size_of(picture)
    last = op.Max(op.Floor(size / factor), 1)
    first = op.Min(op.Relu(op.Floor(low / factor) - 1), last - 1)
    cells = op.Max(op.Min(op.Ceil(high / factor) + 1, last) - first, 1)
    start, end = first * factor, op.Min((first + cells) * factor, size)
    part = op.Slice(picture, start.to(np.int64), end.to(np.int64), [2, 1])
    (level,) = branch(factor > 1, lambda: [shrunk(part, cells)], lambda: [part])
    gain = 2 / (end - start)
    rows = joined(np.eye(2) * gain, (-1 - start * gain).reshape(1, 2))
    return level.transpose(*TO_PLANES).to(np.float32), joined(rows, [[0], [0], [1]], axis=1)


def pixel_grid(height: int, width: int) -> Tensor:
    """Each pixel's centre as (x, y, 1), in fractions of the sides. It is computed at loading."""
    across, down = (op.Range(0.5, float(side), 1.0) / side for side in (width, height))
    grid = across.reshape(1, -1, 1) * [1, 0, 0] + down.reshape(-1, 1, 1) * [0, 1, 0] + [0, 0, 1]
    return grid.reshape(-1, 3)


def sampled(planes: Tensor, grid: Tensor, matrix: Tensor, height: int, outside: str) -> Tensor:
    """What lies at a grid's points. `outside` is `zeros` or `border`."""
    points = projected(grid, matrix).reshape(1, height, -1, 2)
    return op.GridSample(planes, points, padding_mode=outside)


def averaged(planes: Tensor, times: int) -> Tensor:
    """This many times smaller."""
    window = {"kernel_shape": [times] * 2, "strides": [times] * 2}
    return op.AveragePool(planes, **window) if times > 1 else planes


def grey(planes: Tensor, weights: np.ndarray | Tensor = LUMA) -> Tensor:
    rows = weights @ planes.reshape(3, -1)
    return op.Reshape(rows, joined([1, 1], op.Shape(planes)[2:]))


def brightest_mean(planes: Tensor) -> Tensor:
    return op.GlobalAveragePool(planes).reduced("Max")


def gain_for(planes: Tensor, settings: Brightening) -> Tensor:
    """1 for a picture that is not dark."""
    gain = op.Sqrt(settings.dark_mean / op.Max(brightest_mean(planes), 1))
    return op.Clip(gain, 1, settings.most_gain)


def as_picture(planes: Tensor, gain: Tensor | float = 1.0) -> Tensor:
    return op.QuantizeLinear(planes, 1 / gain).transpose(*TO_PICTURE)


def brightened(picture: Tensor, settings: Brightening) -> Tensor:
    sample = op.Slice(picture, [0, 0], [2**31, 2**31], [1, 2], [4, 2])
    gain = gain_for(sample.transpose(*TO_PLANES).to(np.float32), settings)
    (result,) = branch(
        gain > 1, lambda: [op.QuantizeLinear(picture.to(np.float32), 1 / gain)], lambda: [picture]
    )
    return result
