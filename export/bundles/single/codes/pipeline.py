"""From a picture to readings of its codes' borders.

The file cannot know which reading passes its checksum. So where `CodeScanner` would try another
outline after a failure, the file gives each outline, until two in a row agree.
"""

import numpy as np

from bitlens.edge.codes import detector, scanner
from bitlens.edge.codes.layout import FIELD_PIXELS, FIELD_UNITS, UNITS
from bitlens.edge.geometry import CUT_DETAIL, UNIT_SQUARE, box_quad
from bitlens.edge.runtime.model import Model
from bitlens.export.bundles.single import pictures, quads
from bitlens.export.bundles.single.codes import decoder
from bitlens.export.bundles.single.codes.detector import Detector, corner_distances
from bitlens.export.bundles.single.codes.outline import fit_outline
from bitlens.export.bundles.single.tracing import Tensor, branch, op, repeat, traced
from bitlens.export.folder import read_graphs

_LEAST_SIDE = CUT_DETAIL * FIELD_PIXELS * UNITS / FIELD_UNITS  # a code is not halved below this
_SURROUNDINGS = box_quad(-0.35, -0.35, 1.35, 1.35)  # room for the close looks and their moves
_SAME_OUTLINE = 0.25 / UNITS  # of a side


def write_codes(model: Model) -> bytes:
    settings = model.settings(detector.CodeSettings)
    finder = Detector(read_graphs(model)[detector.NETWORK], settings)

    def read(image: Tensor) -> dict[str, Tensor]:
        picture = op.Unsqueeze(image, [0])
        guesses = finder.scan(picture)

        def has_more(logits: Tensor) -> Tensor:
            return logits.reduced("Max") > settings.least_logit

        def next_place(_: Tensor, logits: Tensor, readings: Tensor) -> list[Tensor]:
            quad, left = finder.best_place(logits, guesses)
            more = _with_place(readings, finder, picture, quad, logits.reduced("Max"))
            return [has_more(left), left, more]

        logits, none = guesses.take(0, 1), np.zeros((0, decoder.CELLS.stop), np.float32)
        _, rows = repeat(detector.MOST_PLACES, next_place, logits, none, starts=has_more(logits))
        # A code's own file has no margin by which to know it.
        whole = UNIT_SQUARE * pictures.size_of(picture)
        planes, to_planes, _ = _area(picture, whole)
        rows = decoder.with_readings(rows, pictures.grey(planes), to_planes, whole)
        return {
            "corners": rows.take(decoder.CORNERS, 1).reshape(-1, 4, 2),
            "count": rows.take(decoder.COUNT, 1).to(np.int32),
            "cells": rows.take(decoder.CELLS, 1),
        }

    shapes = {
        "corners": ("readings", 4, 2),
        "count": ("readings",),
        "cells": ("readings", decoder.MOST_CELLS),
    }
    return traced(read, pictures.ANY_PICTURE | shapes)


def _area(picture: Tensor, quad: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """A code's surroundings, the matrix to them, and its side in their pixels."""
    side = op.Sqrt(quads.quad_size(quad).reduced("Prod") + 1)
    factor, around = pictures.halvings_for(_LEAST_SIDE / side), quads.within(quad, _SURROUNDINGS)
    box = around.reduced("Min", 0), around.reduced("Max", 0)
    return *pictures.surroundings(picture, *box, factor), side / factor


def _with_place(
    readings: Tensor, finder: Detector, picture: Tensor, rough: Tensor, logit: Tensor
) -> Tensor:
    planes, to_planes, side = _area(picture, rough)
    grey, allowed = pictures.grey(planes), quads.quad_size(rough).reduced("Min") * _SAME_OUTLINE
    can_halve = (side >= _LEAST_SIDE) & (op.Shape(planes)[2:] > 1).all()
    (coarse,) = branch(can_halve, lambda: [pictures.averaged(planes, 2)], lambda: [planes])

    def next_outline(
        index: Tensor, place: Tensor, logit: Tensor, last: Tensor, readings: Tensor
    ) -> list[Tensor]:
        looks, is_first = op.Mod(index, 2) > 0, index < 1
        place, logit = branch(
            looks,
            lambda: finder.look_closely(coarse, to_planes, place, logit),
            lambda: [place, logit],
        )

        def fitted() -> list[Tensor]:
            quad = fit_outline(grey, to_planes, op.Where(looks, place, last))
            moved = corner_distances(quad, last).reduced("Min", 2).reduced("Max")
            is_new = is_first | (moved > allowed)
            (more,) = branch(
                is_new,
                lambda: [decoder.with_readings(readings, grey, to_planes, quad)],
                lambda: [readings],
            )
            return [is_first | (is_new & (logit >= 0)), quad, more]

        goes_on, quad, more = branch(
            logit >= scanner.HOPELESS, fitted, lambda: [False, last, readings]
        )
        return [goes_on, place, logit, quad, more]

    return repeat(1 + 2 * scanner.MOST_LOOKS, next_outline, rough, logit, rough, readings)[3]
