"""What a region's styles say of a read: its layout, its kind, and whether it can be whole."""

import cv2
import numpy as np

from bitlens.edge.plates import finder_map
from bitlens.edge.plates.contradictions import text_edges
from bitlens.edge.plates.default import proportions
from bitlens.edge.plates.region import UNKNOWN_KIND, Region
from bitlens.edge.plates.sighting import Sighting
from bitlens.export.bundles.single import quads
from bitlens.export.bundles.single.plates.finder import quad_of
from bitlens.export.bundles.single.plates.grammar import Grammar
from bitlens.export.bundles.single.tracing import Tensor, branch, constant, joined, op

IMPOSSIBLE = -1e6  # as a logit


class Styles:
    def __init__(self, region: Region) -> None:
        self._region, self.grammar = region, Grammar(region)
        styles, foldings = region.styles, [*region.foldings]
        self.kinds = [*dict.fromkeys([UNKNOWN_KIND, *(style.kind for style in styles)])]
        self._colours = finder_map.colour_classes(region)
        self._foldings = np.array([foldings.index(style.layout.folding) for style in styles])
        self.aspects = np.array([style.layout.aspect for style in styles])
        self.have_folding = np.arange(len(foldings))[:, None] == self._foldings  # by folding
        rows = region.foldings.values()
        self.have_same_rows = np.array([[a == b for a in rows] for b in rows])

    def folding_logits(self, candidate: Tensor) -> Tensor:
        """Those of the plausible ones."""
        logits = candidate[finder_map.folding_channels(self._region)]
        return op.Where(logits > logits.reduced("Max") - finder_map.PLAUSIBLE, logits, IMPOSSIBLE)

    def colour_of(self, candidate: Tensor) -> Tensor:
        return candidate[finder_map.colour_channels(self._region)].argmax()

    def layout_of(self, fitting: Tensor, folding: Tensor) -> Tensor:
        """The first fitting style with these rows, or else the first of all."""
        return (fitting.to(np.float32) * constant(self.have_folding + 1.0)[folding]).argmax()

    def likely_foldings(self, candidate: Tensor, read_as: Tensor) -> tuple[Tensor, Tensor]:
        """The likeliest of those with these rows, and for each whether the plate may have it."""
        quad = quad_of(candidate)
        right = (quads.ACROSS @ quad) / self.aspects[:, None]
        turned = quads.DOWN @ quad @ quads.QUARTER_TURN
        turning, squeezing = quads.length(right - turned), quads.length(right + turned)
        distortions = op.Log((turning + squeezing) / op.Max(abs(turning - squeezing), 1e-6))
        least = (distortions + ~self.have_folding * 1e3).reduced("Min", 1)
        logits = self.folding_logits(candidate) - proportions.DISTORTION_COST * least
        logits = op.Where(constant(self.have_same_rows)[read_as], logits, 2 * IMPOSSIBLE)
        return logits.argmax(), logits > logits.reduced("Max") - proportions.CLEAR_LEAD

    def kind_of(self, fitting: Tensor, foldings: Tensor, colour: Tensor) -> Tensor:
        """A place in `kinds`, by the text; failing that, the folding; failing that, the colour."""
        styles = self._region.styles
        by_folding = fitting & foldings[self._foldings]
        by_colour = by_folding & op.Equal(colour, [self._colours.index(x.colour) for x in styles])
        tiers = joined(fitting, by_folding, by_colour).reshape(3, -1).to(np.float32)
        are_of_kind = np.array([[x.kind == kind for kind in self.kinds] for x in styles])
        kinds = op.Min(tiers @ constant(are_of_kind).to(np.float32), 1)
        is_clear = op.Equal(kinds.reduced("Sum", 1), 1).to(np.float32)
        return (is_clear * [4, 2, 1] @ kinds).argmax()

    def has_another_colours_length(self, text: Tensor, colour: Tensor) -> Tensor:
        known = (self._region.lengths_by_colour.get(x or "") for x in self._colours)
        lengths = range(self.grammar.longest + 1)
        table = np.array([[bool(x and length not in x) for length in lengths] for x in known])
        return constant(table)[colour][op.Min(text, 1).reduced("Sum")]

    def is_cut_off(self, quad: Tensor, size: Tensor, fitting: Tensor, folding: Tensor) -> Tensor:
        def any_outside(points: Tensor) -> Tensor:
            return ((points < 0) | (points > size)).any()

        def by_the_text() -> list[Tensor]:
            edges = (text_edges(x.layout, Sighting.corner_error) for x in self._region.styles)
            hulls = [cv2.convexHull(x)[:, 0] for x in edges]
            points = np.stack([np.resize(x, (max(map(len, hulls)), 2)) for x in hulls])
            outlines, which = np.unique(points, axis=0, return_inverse=True)
            style = constant(which.ravel().astype(np.int32))[self.layout_of(fitting, folding)]
            outline = constant(quads.with_ones(outlines))[style]
            return [any_outside(quads.projected(outline, quads.homography(quad)))]

        return branch(any_outside(quad), by_the_text, lambda: [False])[0]
