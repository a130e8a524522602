"""Telling apart plates whose rows are alike, as a lorry's and a motorcycle's are."""

import math

from bitlens.edge.plates.finder_map import Candidate
from bitlens.edge.plates.region import Region

DISTORTION_COST = 16  # in logits; fitted on rendered plates, seen from usual angles
CLEAR_LEAD = 1.2


def likely_foldings(region: Region, candidate: Candidate, read_as: str) -> tuple[str, ...]:
    """Of the foldings with these rows, the one that the plate clearly has, or all that it may.

    A wide plate that is seen from aside has just the outline of a narrow one.
    """
    logits = {
        folding: logit
        for folding, logit in candidate.foldings.items()
        if region.foldings[folding] == region.foldings[read_as]
    }
    for folding in logits if len(logits) > 1 else ():
        styles = [x for x in region.styles if x.layout.folding == folding]
        distortion = min(_distortion(candidate.points, x.layout.aspect) for x in styles)
        logits[folding] -= DISTORTION_COST * distortion
    ranked = sorted(logits, key=lambda folding: -logits[folding])
    return tuple(x for x in ranked if logits[x] > logits[ranked[0]] - CLEAR_LEAD)


def _distortion(points: list[complex], aspect: float) -> float:
    """The log of how much a plate of this aspect must be foreshortened to have these corners."""
    right = (points[1] - points[0] + points[2] - points[3]) / aspect
    down = points[3] - points[0] + points[2] - points[1]
    turning, squeezing = abs(right - 1j * down), abs(right + 1j * down)
    return math.log((turning + squeezing) / max(abs(turning - squeezing), 1e-6))
