"""The scan and the close look.

A candidate is one vector, laid out as a cell of the finder's map. Its first value is its score as a
chance, or below 0 where there is none, and its corners are in the picture's pixels.
"""

import math

import numpy as np

from bitlens.edge import scanning
from bitlens.edge.geometry import UNIT_SQUARE
from bitlens.edge.plates import finder_map
from bitlens.edge.plates.default import close_view, finder
from bitlens.edge.plates.default.settings import Settings
from bitlens.edge.plates.finder_map import CORNERS, SCORE
from bitlens.export.bundles.single import pictures, quads
from bitlens.export.bundles.single.quads import ACROSS, CENTRE, DOWN, QUARTER_TURN
from bitlens.export.bundles.single.tracing import Tensor, branch, joined, network, op, repeat
from bitlens.export.graph import Graph

_MOST_LEVELS = 12


def quad_of(candidate: Tensor) -> Tensor:
    return candidate[CORNERS].reshape(4, 2)


def is_well_formed(quad: Tensor) -> Tensor:
    areas = quads.turns(quad)
    return (areas.reduced("Min") > 0) & (areas.reduced("Sum") > 4 * finder_map.LEAST_AREA)


def _relative(vectors: Tensor, unit: Tensor) -> Tensor:
    """Vectors divided by another, as complex numbers are."""
    axes = joined(unit, unit @ QUARTER_TURN).reshape(2, 2).transpose(1, 0)
    return vectors @ (axes / (unit @ unit + 1e-9))


def _is_steep(quad: Tensor) -> Tensor:
    down, ends = _relative(DOWN @ quad, ACROSS @ quad), quads.side_lengths(quad)[[1, 3]]
    tapers = ends.reduced("Max") > close_view.TAPER * ends.reduced("Min")
    height = down[1]
    return tapers | (abs(down[0]) > close_view.LEAN * height) | (height > close_view.TOO_TALL)


class Finder:
    def __init__(self, graph: Graph, settings: Settings) -> None:
        self._graph, self._settings = pictures.for_rgb(graph), settings
        self.channels = graph.tensor_shapes()[graph.output][2]
        self.nothing = -np.eye(self.channels, dtype=np.float32)[SCORE]

    def scan(self, picture: Tensor) -> Tensor:
        """Every cell that fired, as a candidate, with `nothing` after them."""
        settings, scan, size = self._settings, self._settings.scan, pictures.size_of(picture)
        last_scale = settings.last_scan_plate / (size * [1, finder.LONGEST_PLATE]).reduced("Min")
        side = op.Sqrt(size.reduced("Prod"))
        scale = op.Clip(math.sqrt(scan.pixels) / side, scan.smallest_scale, scan.largest_scale)
        scale = op.Min(scale, math.sqrt(scanning.MOST_PIXELS) / side)

        def one_level(_: Tensor, scale: Tensor, level: Tensor, found: Tensor) -> list[Tensor]:
            shown = pictures.padded(
                pictures.brightened(level, settings.brightening), settings.stride
            )
            cells = network(self._graph, shown)[0]
            places = op.NonZero(cells.take(SCORE, 2) > settings.least_logit).transpose(1, 0)
            (reports,) = branch(
                op.Size(places) > 0,
                lambda: [
                    joined(self._reports(cells, places, size / pictures.size_of(level)), found)
                ],
                lambda: [found],
            )
            goes_on, smaller = scale > last_scale, scale / scan.step
            (rest,) = branch(
                goes_on, lambda: [pictures.shrunk(level, size * smaller)], lambda: [level]
            )
            return [goes_on, smaller, rest, reports]

        first = pictures.resized(picture, size * scale)
        return repeat(_MOST_LEVELS, one_level, scale, first, self.nothing[None])[2]

    def _reports(self, cells: Tensor, places: Tensor, span: Tensor) -> Tensor:
        values, settings = op.GatherND(cells, places), self._settings
        centres = (places.take([1, 0], 1).to(np.float32) + 0.5) * settings.stride
        offsets = values.take(CORNERS, 1).reshape(-1, 4, 2) * settings.offset_unit
        corners = (offsets + centres.reshape(-1, 1, 2)) * span
        scores, rest = values.take([SCORE], 1), values.take(slice(CORNERS.stop, None), 1)
        return joined(op.Sigmoid(scores), _snapped(corners).reshape(-1, 8), rest, axis=1)

    def are_of_the_same_plate(self, best: Tensor, reports: Tensor) -> Tensor:
        quad, others = quad_of(best), reports.take(CORNERS, 1).reshape(-1, 4, 2)
        span = ACROSS @ quad
        apart = abs(_relative(CENTRE @ (others - quad), span))
        ratio = quads.length(ACROSS @ others) / (quads.length(span) + 1e-9)
        least, most = finder.SAME_SIZE
        return (apart < finder.NEAR).all(1) & (ratio > least) & (ratio < most)

    def look_closely(self, picture: Tensor, rough: Tensor) -> Tensor:
        settings = self._settings

        def again(_: Tensor, last: Tensor, was_steep: Tensor) -> list[Tensor]:
            quad = quad_of(last)
            is_large = quads.length(ACROSS @ quad) >= finder.LEAST_SHARE * settings.close_look_plate
            (seen,) = branch(is_large, lambda: [self._look(picture, quad)], lambda: [self.nothing])
            is_doubted, new = seen[SCORE] < settings.doubtful_score, quad_of(seen)
            steep = _is_steep(new)
            allowed = op.Where(steep, settings.settled_steep_move, settings.settled_move)
            has_moved = quads.length(new - quad).reduced("Max") >= allowed * quads.length(
                ACROSS @ new
            )
            return [has_moved & ~is_doubted, op.Where(is_doubted & was_steep, last, seen), steep]

        return repeat(finder.MOST_LOOKS, again, rough, False)[0]

    def _look(self, picture: Tensor, quad: Tensor) -> Tensor:
        settings = self._settings
        height, width = settings.close_look_size
        to_frame, step = self._view(quad)
        corners = quads.projected(quads.with_ones(UNIT_SQUARE), to_frame)
        box = corners.reduced("Min", 0), corners.reduced("Max", 0)
        planes, to_planes = pictures.surroundings(picture, *box, pictures.halvings_for(1 / step))
        grid = pictures.pixel_grid(height, width)
        view = pictures.sampled(planes, grid, to_frame @ to_planes, height, "zeros")
        shown = pictures.as_picture(view, pictures.gain_for(view, settings.brightening))
        # The plate should be in the middle half. Cells further out may belong to its neighbours.
        rows, columns = height // settings.stride, width // settings.stride
        middle = np.mgrid[rows // 4 : rows // 4 * 3, columns // 4 : columns // 4 * 3].reshape(2, -1)
        cells = network(self._graph, shown).reshape(-1, self.channels)[
            middle[0] * columns + middle[1]
        ]
        chances = op.Sigmoid(cells.take(SCORE, 1))
        best = chances.reduced("Max", keep=True)
        weights = op.Where(chances > best / 2, chances * chances, 0)
        weights /= weights.reduced("Sum") + 1e-30
        values, centre = weights @ cells, weights @ ((middle[::-1].T + 0.5) * settings.stride)
        fractions = (quad_of(values) * settings.offset_unit + centre) / [width, height]
        seen = _snapped(quads.projected(joined(fractions, np.ones((4, 1)), axis=1), to_frame))
        is_there = (best > 1 / (1 + math.exp(-settings.least_logit))) & is_well_formed(seen)
        return op.Where(
            is_there, joined(best, seen.reshape(8), values[CORNERS.stop :]), self.nothing
        )

    def _view(self, quad: Tensor) -> tuple[Tensor, Tensor]:
        """The homography from fractions of the close view, and the pixels that one of its spans."""
        (height, width), plate = self._settings.close_look_size, self._settings.close_look_plate
        across = ACROSS @ quad
        wide = quads.length(across)
        shorter = quads.side_lengths(quad)[[1, 3]].reduced("Min")
        tall = op.Clip(shorter / wide, close_view.FLATTEST, close_view.TALLEST)
        axes = joined(across, across @ QUARTER_TURN * tall).reshape(2, 2)
        upright = (UNIT_SQUARE - 0.5) @ axes + CENTRE @ quad
        shown = op.Where(_is_steep(quad) & is_well_formed(quad), quad, upright)
        # From the view's fractions to the plate's, about their common centre.
        x, y = width / plate, height / plate
        fixed = np.array([[x, 0, 0], [0, 0, 0], [(1 - x) / 2, 0.5, 1]])
        to_plate = fixed + np.array([[0, 0, 0], [0, y, 0], [0, -y / 2, 0]]) / tall
        return to_plate @ quads.homography(shown), wide / plate


def _snapped(points: Tensor) -> Tensor:
    return op.Round(points * 4) / 4
