"""The scan and the close look. A guess is one row: a logit, and then a quad's eight numbers."""

import math

import numpy as np

from bitlens.edge import scanning
from bitlens.edge.codes import anchors, detector
from bitlens.edge.codes.detector import CodeSettings
from bitlens.edge.geometry import box_quad
from bitlens.export.bundles.single import pictures, quads
from bitlens.export.bundles.single.tracing import (
    Tensor,
    branch,
    constant,
    joined,
    network,
    op,
    repeat,
)
from bitlens.export.graph import Graph

TAKEN = -1e6  # as a logit
_MOST_LEVELS = 12


def quads_of(guesses: Tensor) -> Tensor:
    return guesses.take(slice(1, None), 1).reshape(-1, 4, 2)


def corner_distances(others: Tensor, quad: Tensor) -> Tensor:
    """From each corner of each quad to each corner of this one."""
    return quads.length(others.reshape(-1, 4, 1, 2) - quad)


def _turned(vectors: Tensor, angles: Tensor) -> Tensor:
    return vectors * op.Cos(angles) + vectors @ quads.QUARTER_TURN * op.Sin(angles)


def _decoded(numbers: Tensor, centres: Tensor, sizes: Tensor) -> Tensor:
    """`anchors.decode_quad`, for many."""
    numbers, sizes = numbers.reshape(0, 1, -1), sizes.reshape(-1, 1, 1)
    offset, growth, real, imaginary, keystone, stretch = (
        numbers.take(x, 2) for x in ([0, 1], [2], [3], [4], [5, 6], [7, 8])
    )
    turn = op.Atan(imaginary / (real + 1e-20)) + (real < 0).to(np.float32) * math.pi
    angles = turn / 4 + np.arange(4)[:, None] * math.pi / 2
    shape = _turned(constant([1.0, 0.0]), angles) + anchors.SKEW_UNIT * (
        _turned(keystone, angles * 2) + _turned(stretch, 0 - angles)
    )
    reach = op.Exp(op.Min(growth, anchors.MOST_GROWTH)) * shape + offset * anchors.CENTRE_UNIT
    return centres.reshape(-1, 1, 2) + sizes * reach


def _box_overlaps(quad: Tensor, others: Tensor) -> Tensor:
    (low, high), (start, end) = ([x.reduced(y, -2) for y in ("Min", "Max")] for x in (quad, others))
    shared = op.Relu(op.Min(high, end) - op.Max(low, start)).reduced("Prod", -1)
    return shared / ((high - low).reduced("Prod") + (end - start).reduced("Prod", -1) - shared)


class Detector:
    def __init__(self, graph: Graph, settings: CodeSettings) -> None:
        self._graph, self._settings = pictures.for_rgb(graph), settings
        self._maps = anchors.MAPS[settings.maps]

    def scan(self, picture: Tensor) -> Tensor:
        """The guesses at every scale. Some may be below the least logit."""
        settings, scan, size = self._settings, self._settings.scan, pictures.size_of(picture)
        last_scale, side = (
            settings.largest_code / size.reduced("Max"),
            op.Sqrt(size.reduced("Prod")),
        )
        scale = op.Clip(math.sqrt(scan.pixels) / side, scan.smallest_scale, scan.largest_scale)
        scale = op.Min(scale, math.sqrt(scanning.MOST_PIXELS) / side)

        def one_level(_: Tensor, scale: Tensor, level: Tensor, found: Tensor) -> list[Tensor]:
            span = joined([1], op.Tile(size / pictures.size_of(level), [4]))
            found = joined(found, self._guesses(level, settings.least_logit) * span)
            goes_on, smaller = scale > last_scale, scale / scan.step
            (rest,) = branch(
                goes_on, lambda: [pictures.shrunk(level, size * smaller)], lambda: [level]
            )
            return [goes_on, smaller, rest, found]

        first = pictures.shrunk(picture, size * scale)
        return repeat(_MOST_LEVELS, one_level, scale, first, np.zeros((0, 9), np.float32))[2]

    def best_place(self, logits: Tensor, guesses: Tensor) -> tuple[Tensor, Tensor]:
        """The likeliest quad, blended with its duplicates, and the logits without all those."""
        best = quads_of(guesses)[place := logits.argmax()]
        are_same = _box_overlaps(best, quads_of(guesses)) > self._settings.same_place
        count = op.Min(op.Shape(logits), detector.MOST_BLENDED)
        chosen, order = op.Where(are_same, logits, TAKEN).top(count)
        group, weights = quads_of(guesses)[order], (chosen > TAKEN).to(np.float32)
        starts = (0 - corner_distances(group, best).take(0, 2)).argmax(1)
        steps = op.Mod(starts.reshape(-1, 1) + np.arange(4), 4)
        aligned = op.GatherND(group, steps.reshape(-1, 4, 1), batch_dims=1).reshape(-1, 8)
        blend = weights @ aligned / op.Max(weights.reduced("Sum"), 1)
        left = op.ScatterElements(op.Where(are_same, TAKEN, logits), place.reshape(1), [TAKEN])
        return blend.reshape(4, 2), left

    def look_closely(
        self, planes: Tensor, to_planes: Tensor, quad: Tensor, logit: Tensor
    ) -> list[Tensor]:
        """A better quad and logit."""
        side, margin = self._settings.close_look_side, self._settings.close_look_margin
        around = quads.within(quad, box_quad(-margin, -margin, 1 + margin, 1 + margin))
        to_frame, grid = quads.homography(around), pictures.pixel_grid(side, side)
        view = pictures.sampled(planes, grid, to_frame @ to_planes, side, "border")
        least = detector.LEAST_CLOSE_LOGIT
        guesses = self._guesses(pictures.as_picture(view), least) / [1, *[side] * 8]
        fractions, logits = quads_of(guesses), guesses.take(0, 1)
        is_central = (abs(quads.CENTRE @ fractions - 0.5) < detector.OFF_CENTRE).all(1)
        is_large = (quads.quad_size(fractions) > detector.LEAST_SIDE).all(1)
        logits = op.Where(is_central & is_large & (logits > least), logits, TAKEN)
        best = op.Max(logits.reduced("Max"), least)
        points = joined(self.best_place(logits, guesses)[0], np.ones((4, 1)), axis=1)
        seen = op.Where(best > least, quads.projected(points, to_frame), quad)
        return [seen, logit + detector.CLOSE_WEIGHT * (best - logit)]

    def _guesses(self, picture: Tensor, least_logit: float) -> Tensor:
        """Those above a logit, or else the best one."""
        bright = pictures.brightened(picture, self._settings.brightening)
        shown = pictures.padded(bright, self._maps[-1][0])
        rows = network(self._graph, shown).reshape(-1, anchors.CHANNELS)
        logits = rows.take(anchors.SCORE, 1)
        fired = (logits > least_logit).to(np.float32).reduced("Sum", keep=True)
        logits, places = logits.top(op.Clip(fired, 1, detector.MOST_ANCHORS).to(np.int64))
        corners = _decoded(rows[places].take(anchors.SHAPE, 1), *self._anchors(shown, places))
        return joined(logits.reshape(-1, 1), corners.reshape(-1, 8), axis=1)

    def _anchors(self, shown: Tensor, places: Tensor) -> tuple[Tensor, Tensor]:
        """The centres and sizes of these rows of `anchors.anchor_boxes`."""
        strides, counts = np.array(self._maps).T[[0, 3]]
        shape = op.Shape(shown)
        columns = shape[2] / strides
        lengths = (columns * (shape[1] / strides) * counts).to(np.float32)
        starts = (lengths @ np.triu(np.ones((len(strides),) * 2), 1)).to(np.int64)
        maps = (places.reshape(-1, 1) >= starts).to(np.float32).reduced("Sum", 1).to(np.int64) - 1
        within, count, across = places - starts[maps], constant(counts)[maps], columns[maps]
        cells = joined(op.Mod(within / count, across), within / count / across).reshape(2, -1)
        centres = (cells.to(np.float32) + 0.5) * constant(strides * 1.0)[maps]
        boxes = np.vstack([anchors.anchor_boxes((x,), x[0], x[0]) for x in self._maps])
        kinds = constant(counts.cumsum() - counts)[maps] + op.Mod(within, count)
        return centres.transpose(1, 0), constant(np.sqrt(boxes[:, 2:].prod(axis=1)))[kinds]
