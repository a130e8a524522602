"""From an outline to its cells. A reading is one row: a count of cells, the corners, the cells."""

import numpy as np

from bitlens.edge.codes import decoder
from bitlens.edge.codes.decoder import POSES, SHARPENINGS
from bitlens.edge.codes.layout import CORNER_CELLS, DENSITIES, FIELD_PIXELS
from bitlens.export.bundles.single import pictures, quads
from bitlens.export.bundles.single.tracing import Tensor, constant, joined, op, repeat

MOST_CELLS = max(len(x.cells) for x in DENSITIES)
COUNT, CORNERS, CELLS = 0, slice(1, 9), slice(9, 9 + MOST_CELLS)


def with_readings(readings: Tensor, grey: Tensor, to_planes: Tensor, quad: Tensor) -> Tensor:
    """These, and one more for each likely density and pose at each sharpening."""
    matrix = quads.homography(quads.within(quad, decoder.FIELD)) @ to_planes
    grid = pictures.pixel_grid(FIELD_PIXELS, FIELD_PIXELS)
    field = _blurred(pictures.sampled(grey, grid, matrix, FIELD_PIXELS, "border"))
    likeness, words = _likeness(field).top([decoder.MOST_READINGS])
    likely = (likeness > decoder.LEAST_LIKENESS).to(np.float32).reduced("Sum").to(np.int64)

    def one_more(index: Tensor, readings: Tensor) -> list[Tensor]:
        return [index + 1 < likely, joined(readings, _read_as(words[index], field, quad))]

    return repeat(decoder.MOST_READINGS, one_more, readings, starts=likely > 0)[0]


def _blurred(planes: Tensor) -> Tensor:
    return op.AveragePool(op.Pad(planes, [0, 0, 1, 1] * 2, mode="reflect"), kernel_shape=[3, 3])


def _cells(field: Tensor, grid: Tensor) -> Tensor:
    return op.Resize(field, None, None, joined([1, 1], grid, grid), mode="linear")


def _likeness(field: Tensor) -> Tensor:
    grid, side = DENSITIES[0].grid, decoder.CORNER_WINDOW
    cells = _cells(field, constant([grid]))
    window = {"kernel_shape": [side] * 2, "pads": [side // 2] * 4}
    places = np.ravel_multi_index(CORNER_CELLS, (grid, grid)).ravel()
    lightest, darkest, own = (
        x.reshape(-1)[places]
        for x in (op.MaxPool(cells, **window), 0 - op.MaxPool(0 - cells, **window), cells)
    )
    darkness = (lightest + darkest - 2 * own) / (lightest - darkest + decoder.FAINT)
    return decoder.corner_words() / len(places) @ op.Tanh(decoder.STEEPNESS * darkness)


def _steps() -> np.ndarray:
    """For each word, the index of the upright grid's first cell, and its steps down and across."""
    grids = [np.arange(x.grid**2).reshape(x.grid, -1) for x in DENSITIES]
    upright = [decoder.upright(grid, pose) for grid in grids for pose in POSES]
    return np.array([[x[0, 0], x[1, 0] - x[0, 0], x[0, 1] - x[0, 0]] for x in upright])


def _read_as(word: Tensor, field: Tensor, quad: Tensor) -> Tensor:
    density, steps = word / len(POSES), constant(_steps())[word]
    grid, rings, count = (
        constant([[x] for x in column])[density]
        for column in zip(*((x.grid, x.rings, len(x.cells)) for x in DENSITIES), strict=True)
    )
    orders = np.array([np.resize(x.cells, MOST_CELLS) for x in DENSITIES], np.int32)
    order = op.Slice(constant(orders)[density], [0], count).to(np.int64)
    places = steps[0] + order / grid * steps[1] + op.Mod(order, grid) * steps[2]
    cells = _cells(field, grid)
    sharp = cells + np.reshape(SHARPENINGS, (-1, 1, 1)) * (cells - _blurred(cells))
    bits = sharp.reshape(len(SHARPENINGS), -1).take(places, 1)
    darkness = _darkness(op.Reshape(bits, joined([1, len(SHARPENINGS), -1], rings)))
    turns = np.array([np.roll(np.arange(4), -x) for x, _ in POSES])
    corners = quad[constant(turns)[op.Mod(word, len(POSES))]].reshape(8)
    head = op.Expand(joined(count.to(np.float32), corners), [len(SHARPENINGS), 1])
    return op.Pad(joined(head, darkness, axis=1), joined([0, 0, 0], MOST_CELLS - count))


def _darkness(columns: Tensor) -> Tensor:
    """`columns` is 1 × sharpenings × columns × rings."""
    reach = decoder.NEIGHBOURHOOD // 2
    ring = joined(
        columns.take(slice(-reach, None), 2), columns, columns.take(slice(reach), 2), axis=2
    )
    lightest, darkest = (
        op.MaxPool(x.reduced("Max", 3, keep=True), kernel_shape=[decoder.NEIGHBOURHOOD, 1])
        for x in (ring, 0 - ring)
    )
    return ((lightest - darkest) / 2 - columns).reshape(len(SHARPENINGS), -1)
