"""Reading the text of a candidate, from several cuts if the first leaves a doubt."""

from dataclasses import dataclass

import numpy as np

from bitlens.edge.geometry import OVERSAMPLED, UNIT_SQUARE
from bitlens.edge.plates import finder_map
from bitlens.edge.plates.contradictions import CONTRADICTED
from bitlens.edge.plates.default import speller, strip
from bitlens.edge.plates.default.settings import Settings
from bitlens.edge.plates.region import Region
from bitlens.edge.plates.sighting import SURE
from bitlens.export.bundles.single import pictures, quads
from bitlens.export.bundles.single.plates.finder import quad_of
from bitlens.export.bundles.single.plates.grammar import Grammar
from bitlens.export.bundles.single.plates.styles import IMPOSSIBLE, Styles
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

_WIDEST_PLATE = 384  # a plate of twice this width is halved before it is cut
_BLUR_REACH = 4


@dataclass(frozen=True)
class _Area:
    """A plate's surroundings in grey."""

    planes: Tensor
    to_planes: Tensor  # from fractions of the plate
    width: Tensor  # the plate's, in pixels of the planes


class Speller:
    def __init__(self, graph: Graph, region: Region, settings: Settings, styles: Styles) -> None:
        self._graph, self._region, self._settings, self._styles = graph, region, settings, styles
        self._grammar: Grammar = styles.grammar
        self._height, self._width, _ = graph.input_shape
        self._classes = len(settings.alphabet) + 1
        self._steps = int(np.prod(graph.tensor_shapes()[graph.output])) // self._classes

    def spell(self, picture: Tensor, candidate: Tensor, is_doubtful: Tensor) -> list[Tensor]:
        """The likeliest text, its chance and its folding."""
        quad, styles = quad_of(candidate), self._styles
        area = self._area(picture, quad)

        def next_folding(
            _: Tensor, logits: Tensor, text: Tensor, chance: Tensor, folding: Tensor
        ) -> list[Tensor]:
            tried = logits.argmax()
            new_text, new_chance = self._spell_as(area, tried, is_doubtful)
            left = op.Where(constant(styles.have_same_rows)[tried], IMPOSSIBLE, logits)
            is_better, best = new_chance > chance, op.Max(chance, new_chance)
            goes_on = (best <= speller.LIKELY_FOLDING) & (left.reduced("Max") > IMPOSSIBLE)
            text, folding = op.Where(is_better, new_text, text), op.Where(is_better, tried, folding)
            return [goes_on, left, text, best, folding]

        first = styles.folding_logits(candidate), np.zeros(self._grammar.longest, np.int64), 0.0, 0
        _, text, chance, folding = repeat(len(self._region.foldings), next_folding, *first)
        (checked,) = branch(
            chance >= SURE,
            lambda: [self._despite_covers(area, candidate, text, chance, folding)],
            lambda: [chance],
        )
        return [text, checked, folding]

    def _area(self, picture: Tensor, quad: Tensor) -> _Area:
        width = quads.quad_size(quad)[0]
        boxes = np.array([row.box for rows in self._region.foldings.values() for row in rows])
        margin = width * max(strip.MARGIN, np.abs(boxes - 0.5).max() - 0.45)
        box = quad.reduced("Min", 0) - margin, quad.reduced("Max", 0) + margin
        factor = pictures.halvings_for(_WIDEST_PLATE / width)
        planes, to_planes = pictures.surroundings(picture, *box, factor)
        mean = pictures.brightest_mean(planes)

        def denoised() -> list[Tensor]:
            coarser = pictures.halvings_for(strip.DENOISED_WIDTH / width)
            level, to_level = pictures.surroundings(picture, *box, coarser)
            gain = op.Min(strip.LIFTED_MEAN / op.Max(mean, 1), strip.MOST_GAIN)
            smooth = op.Min(pictures.grey(level, strip.QUIET_GREY[0, ::-1] * gain), 255)
            deviation = width / coarser * (strip.BLUR / strip.DENOISED_WIDTH)
            squares = np.arange(-_BLUR_REACH, _BLUR_REACH + 1) ** 2
            bell = op.Softmax(-squares / 2 / (deviation * deviation))
            smooth = op.Pad(smooth, [0, 0, _BLUR_REACH, _BLUR_REACH] * 2, mode="edge")
            for shape in ((1, 1, 1, -1), (1, 1, -1, 1)):
                smooth = op.Conv(smooth, bell.reshape(*shape))
            return [smooth, to_level, width / coarser]

        planes, to_planes, width = branch(
            mean < self._settings.brightening.dark_mean,
            denoised,
            lambda: [pictures.grey(planes), to_planes, width / factor],
        )
        return _Area(planes, quads.homography(quad) @ to_planes, width)

    def _spell_as(self, area: _Area, folding: Tensor, is_doubtful: Tensor) -> list[Tensor]:
        views = _matrices(UNIT_SQUARE, *speller.OTHER_VIEWS)

        def next_view(
            index: Tensor, texts: Tensor, chances: Tensor, wholes: Tensor, *_: Tensor
        ) -> list[Tensor]:
            seen, whole = self._read(area, constant(views)[index], folding)
            new_texts, new_chances = self._grammar.search(seen, self._steps)
            texts, chances = joined(texts, new_texts), joined(chances, new_chances)
            wholes, count = joined(wholes, whole.reshape(1)), index.to(np.float32) + 1
            are_same = op.Equal(texts.reshape(0, 1, -1), texts).to(np.float32).reduced("Min", 2)
            totals = are_same @ chances
            best = totals.reduced("Max") / count
            mean_whole = op.Pow(wholes.reduced("Prod"), 1 / count)
            hopeless = op.Where(is_doubtful, speller.UNLIKELY, op.Min(count - 1, speller.HOPELESS))
            # Our cuts differ a little from the runtime's, so one alone must leave no doubt.
            enough = op.Where(count > 1, speller.SETTLED, speller.BEYOND_DOUBT)
            is_settled = (best > enough) & (best * mean_whole > speller.SETTLED_AND_WHOLE)
            goes_on = (best >= hopeless) & ~is_settled
            return [goes_on, texts, chances, wholes, texts[totals.argmax()], best, mean_whole]

        none, longest = np.zeros(0, np.float32), self._grammar.longest
        first = np.zeros((0, longest), np.int64), none, none, np.zeros(longest, np.int64), 0.0, 0.0
        *_, wholes, text, best, mean_whole = repeat(len(views), next_view, *first)
        could_be_longer = self._grammar.styles_of(text)[1].any()
        return [
            text,
            op.Min(best, 1) * op.Where(could_be_longer, wholes.reduced("Min"), mean_whole),
        ]

    def _despite_covers(
        self, area: _Area, candidate: Tensor, text: Tensor, chance: Tensor, folding: Tensor
    ) -> Tensor:
        """A sure read's chance, after wider cuts on each side where a part may be hidden."""
        quad, (fitting, longer) = quad_of(candidate), self._grammar.styles_of(text)
        size, layout = quads.quad_size(quad), self._styles.layout_of(fitting, folding)
        is_flat = size[0] > size[1] * constant(self._styles.aspects)[layout]
        has_room = quads.within(quad, speller.FURTHER_UP).take(1, 1).reduced("Min") >= 0
        is_grey = op.Equal(
            self._styles.colour_of(candidate), len(finder_map.colour_classes(self._region)) - 1
        )
        wanted = is_grey & longer.any(), (chance < speller.BEYOND_DOUBT) & is_flat & has_room
        views = _matrices(speller.FURTHER_RIGHT, speller.FURTHER_UP)

        def next_view(index: Tensor, least: Tensor) -> list[Tensor]:
            view = constant(views)[op.Where(wanted[0], index, 1)]
            least = op.Min(least, self._read(area, view, folding)[1])
            return [wanted[0] & wanted[1], least]

        (least,) = repeat(len(views), next_view, chance, starts=wanted[0] | wanted[1])
        return op.Max(least, CONTRADICTED)

    def _read(self, area: _Area, view: Tensor, folding: Tensor) -> tuple[Tensor, Tensor]:
        """Each step's chances of what is in sight, and the chance that nothing else is hidden."""

        def cut(times: int) -> list[Tensor]:
            grid, matrix = self._grids(times)[folding], view @ area.to_planes
            planes = pictures.sampled(area.planes, grid, matrix, times * self._height, "border")
            return [pictures.averaged(planes, times)]

        # The pixels of the plate that one of the strip spans, in each folding's last row.
        spans = [(x.box[2] - x.box[0]) / x.share for *_, x in self._region.foldings.values()]
        is_wide = area.width * constant(spans)[folding] > OVERSAMPLED * self._width
        (planes,), contrast = (
            branch(is_wide, lambda: cut(2), lambda: cut(1)),
            self._settings.contrast,
        )
        centred = planes - planes.reduced("Mean")
        deviation = centred.reduced("L2") / (self._height * self._width) ** 0.5
        even = centred * (contrast.deviation / op.Max(deviation, contrast.least_deviation))
        shown = pictures.as_picture(even + contrast.mean)
        chances = op.Softmax(network(self._graph, shown).reshape(-1, self._classes))
        visible = chances.take(slice(len(self._region.alphabet) + 1), 1)
        in_sight = visible.reduced("Sum", 1, keep=True) + 1e-12
        return visible / in_sight, op.Min(in_sight.reduced("Prod"), 1)

    def _grids(self, times: int) -> Tensor:
        """For each folding, where each pixel of an enlarged strip lies on the plate."""
        foldings, width, height = self._region.foldings.values(), self._width, self._height
        columns = []  # each one's u, and the v of its top and of its bottom
        for rows in foldings:
            for row, wide in zip(rows, strip.row_widths(rows, width), strict=True):
                left, top, right, bottom = row.box
                across = left + (np.arange(wide * times) + 0.5) / (wide * times) * (right - left)
                columns += [(u, top, bottom) for u in across]
        ends = constant(np.reshape(columns, (len(foldings), 1, -1, 3)))
        down = op.Range(0.5, float(height * times), 1.0).reshape(-1, 1, 1) / (height * times)
        tops = ends @ np.diag([1, 1, 0]) + [0, 0, 1]
        return (tops + ends @ np.outer([0, -1, 1], [0, 1, 0]) * down).reshape(len(foldings), -1, 3)


def _matrices(*boxes: np.ndarray) -> np.ndarray:
    """From fractions of each box to fractions of the plate."""
    return np.array([[[*(b - a), 0], [*(d - a), 0], [*a, 1]] for a, b, _, d in boxes], np.float32)
