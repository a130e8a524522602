"""From a picture to its plates."""

import numpy as np

from bitlens.edge import geometry
from bitlens.edge.plates import finder_map
from bitlens.edge.plates.contradictions import CONTRADICTED
from bitlens.edge.plates.default import finder, pipeline
from bitlens.edge.plates.default.settings import Settings
from bitlens.edge.plates.finder_map import SCORE
from bitlens.edge.plates.region import Region
from bitlens.edge.plates.sighting import SAME_PLACE, SURE
from bitlens.edge.runtime.model import Model
from bitlens.export.bundles.single import pictures, quads
from bitlens.export.bundles.single.plates.finder import Finder, is_well_formed, quad_of
from bitlens.export.bundles.single.plates.speller import Speller
from bitlens.export.bundles.single.plates.styles import Styles
from bitlens.export.bundles.single.texts import code_points
from bitlens.export.bundles.single.tracing import (
    Tensor,
    branch,
    constant,
    joined,
    op,
    repeat,
    traced,
)
from bitlens.export.folder import read_graphs

# A plate that has been read is one row of floats. The first row is a blank, so that none is empty.
_CHANCE, _CONFIDENCE, _KIND, _QUAD, _TEXT = 0, 1, 2, slice(3, 11), slice(11, None)


def write_plates(model: Model) -> bytes:
    reading = _Reading(model)
    shapes = {
        "text": ("plates", reading.styles.grammar.longest),
        "confidence": ("plates",),
        "corners": ("plates", 4, 2),
        "kind": ("plates", code_points(reading.styles.kinds).shape[1]),
    }
    return traced(reading.read, pictures.ANY_PICTURE | shapes)


class _Reading:
    def __init__(self, model: Model) -> None:
        graphs, self._region = read_graphs(model), Region.of(model)
        self._settings, self.styles = model.settings(Settings), Styles(self._region)
        self._finder = Finder(graphs["finder"], self._settings)
        self._speller = Speller(graphs["reader"], self._region, self._settings, self.styles)

    def read(self, image: Tensor) -> dict[str, Tensor]:
        picture = op.Unsqueeze(image, [0])
        size, reports = pictures.size_of(picture), self._finder.scan(picture)
        aspect, (flattest, tallest) = size[0] / size[1], geometry.CROP_ASPECTS[::-1]
        could_be_crop = (
            (size[0] >= geometry.LEAST_CROP_WIDTH) & (aspect > tallest) & (aspect < flattest)
        )

        def next_place(
            _: Tensor, scores: Tensor, long_shots: Tensor, plates: Tensor
        ) -> list[Tensor]:
            is_rough = self._has_more(scores, long_shots, plates)

            def examined() -> list[Tensor]:
                rough = reports[(best := scores.argmax())]
                is_same = self._finder.are_of_the_same_plate(rough, reports)
                left = op.ScatterElements(op.Where(is_same, -1, scores), best.reshape(1), [-1.0])
                return [left, *self._examine(picture, rough, plates)]

            def whole() -> list[object]:
                return [scores, self._whole_picture(size), True, False]

            scores, candidate, is_worth_reading, was_long_shot = branch(is_rough, examined, whole)
            is_further = is_rough & (op.Shape(plates)[0] > 1)
            (plates,) = branch(
                is_worth_reading,
                lambda: [self._with_read(picture, candidate, is_further, plates)],
                lambda: [plates],
            )
            long_shots -= was_long_shot.to(np.int64)
            wants_whole = could_be_crop & (plates.take(_CHANCE, 1).reduced("Max") < SURE)
            goes_on = is_rough & (self._has_more(scores, long_shots, plates) | wants_whole)
            return [goes_on, scores, long_shots, plates]

        scores = reports.take(SCORE, 1)
        blank = np.zeros((1, _TEXT.start + self.styles.grammar.longest), np.float32)
        first, starts = (scores, pipeline.LONG_SHOTS, blank), could_be_crop | (op.Size(scores) > 1)
        return self._results(repeat(finder.MOST_CANDIDATES, next_place, *first, starts=starts)[2])

    def _has_more(self, scores: Tensor, long_shots: Tensor, plates: Tensor) -> Tensor:
        least = op.Where(op.Equal(op.Shape(plates)[0], 2), pipeline.LEAST_FURTHER_SCORE, 0.0)
        return (long_shots > 0) & (scores.reduced("Max") >= least)

    def _examine(self, picture: Tensor, rough: Tensor, plates: Tensor) -> list[Tensor]:
        """What a close look makes of a place, whether to read it, and if it was a long shot."""
        doubtful, has_plates = self._settings.doubtful_score, op.Shape(plates)[0] > 1

        def looked_at() -> list[Tensor]:
            seen, is_doubted = self._finder.look_closely(picture, rough), rough[SCORE] < doubtful
            is_first_choice = ~(has_plates | is_doubted) & is_well_formed(quad_of(rough))
            # Where the two looks disagree, let it be read.
            unscored = rough * (1 + self._finder.nothing)
            candidate = op.Where((seen[SCORE] < 0) & is_first_choice, unscored, seen)
            score, least = (
                candidate[SCORE],
                op.Where(has_plates, pipeline.LEAST_FURTHER_SCORE, 0.0),
            )
            is_worth_reading = (score >= least) & ~_is_read(candidate, plates)
            return [candidate, is_worth_reading, is_doubted & (score < doubtful)]

        return branch(_is_read(rough, plates), lambda: [rough, False, False], looked_at)

    def _whole_picture(self, size: Tensor) -> Tensor:
        """As a candidate with no colour. The foldings with the nearest proportions come first."""
        distances = abs(op.Log(self.styles.aspects * (size[1] / size[0])))
        logits = (distances + ~self.styles.have_folding * 1e3).reduced("Min", 1) * -0.01
        colours = [x is None for x in finder_map.colour_classes(self._region)]
        return joined([0], (geometry.UNIT_SQUARE * size).reshape(8), logits, colours)

    def _with_read(
        self, picture: Tensor, candidate: Tensor, is_further: Tensor, plates: Tensor
    ) -> Tensor:
        settings, styles = self._settings, self.styles
        is_doubted = candidate[SCORE] < settings.doubtful_score
        text, chance, read_as = self._speller.spell(picture, candidate, is_doubted | is_further)

        def with_one_more() -> list[Tensor]:
            quad, colour = quad_of(candidate), styles.colour_of(candidate)
            fitting = styles.grammar.styles_of(text)[0]
            folding, foldings = styles.likely_foldings(candidate, read_as)
            is_cut_off = styles.is_cut_off(quad, pictures.size_of(picture), fitting, folding)
            is_contradicted = styles.has_another_colours_length(text, colour) | is_cut_off
            confidence = op.Where(is_contradicted, op.Min(chance, CONTRADICTED), chance)
            parts = chance, confidence, styles.kind_of(fitting, foldings, colour), quad, text
            return [
                joined(plates, joined(*(x.to(np.float32).reshape(1, -1) for x in parts), axis=1))
            ]

        least = op.Where(is_doubted, settings.least_doubtful_confidence, settings.least_confidence)
        return branch(chance >= least, with_one_more, lambda: [plates])[0]

    def _results(self, plates: Tensor) -> dict[str, Tensor]:
        """The surest read at each place, surest first."""
        confidences, order = plates.take(_CONFIDENCE, 1).top(op.Shape(plates)[[0]])
        plates = plates[order]
        corners = plates.take(_QUAD, 1).reshape(-1, 4, 2)
        shares = quads.overlaps(corners.reshape(-1, 1, 4, 2), corners)
        is_kept = (op.Trilu(shares, 1).reduced("Max", 0) <= SAME_PLACE) & (confidences > 0)
        symbols = code_points([self.styles.grammar.symbols])[0]
        results = {
            "text": constant(symbols)[plates.take(_TEXT, 1).to(np.int64)],
            "confidence": confidences,
            "corners": corners,
            "kind": constant(code_points(self.styles.kinds))[plates.take(_KIND, 1).to(np.int64)],
        }
        return {name: op.Compress(rows, is_kept, axis=0) for name, rows in results.items()}


def _is_read(candidate: Tensor, plates: Tensor) -> Tensor:
    shares = quads.overlaps(plates.take(_QUAD, 1).reshape(-1, 4, 2), quad_of(candidate))
    return ((shares > SAME_PLACE) & (plates.take(_CHANCE, 1) > SURE)).any()
