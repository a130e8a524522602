"""Reading the text of a plate whose corners are known."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from bitlens.edge.geometry import box_quad, quad_size, within
from bitlens.edge.plates.contradictions import CONTRADICTED
from bitlens.edge.plates.default.settings import Settings
from bitlens.edge.plates.default.strip import cut_strip, denoised
from bitlens.edge.plates.finder_map import Candidate
from bitlens.edge.plates.grammar import Grammar
from bitlens.edge.plates.region import Region
from bitlens.edge.plates.sighting import SURE
from bitlens.edge.runtime.engines import Engine, softmax
from bitlens.edge.runtime.metadata import InputSize

SETTLED, SETTLED_AND_WHOLE = 0.95, 0.93  # a read this likely needs no other view
HOPELESS, UNLIKELY = 0.01, 0.1  # the second is for a place that the finder doubts
# Other cuts of the same plate. Their errors differ, so their mean is right more often than one.
OTHER_VIEWS = (
    box_quad(-0.035, -0.06, 1.01, 1.06),
    box_quad(0.01, 0.06, 0.99, 0.94),
    box_quad(-0.02, -0.04, 1.035, 0.96),
    box_quad(-0.008, 0.04, 1.0, 1.04),
)
# Beyond the corners, where a cover that the finder stopped at comes into view.
FURTHER_RIGHT, FURTHER_UP = box_quad(0, 0, 1.05, 1), box_quad(0, -0.3, 1, 1)
BEYOND_DOUBT = 0.98
LIKELY_FOLDING = 0.5  # a read this likely needs no other folding


@dataclass(frozen=True)
class Spelling:
    text: str
    chance: float
    folding: str


class Speller:
    def __init__(self, engine: Engine, region: Region, settings: Settings, size: InputSize) -> None:
        self._engine, self._region, self._settings, self._size = engine, region, settings, size
        self._grammar = Grammar(region)

    def spell(
        self,
        image: np.ndarray,
        candidate: Candidate,
        is_further: bool = False,
        at_a_glance: bool = False,
    ) -> Spelling | None:
        """The likeliest valid text, under each of the candidate's foldings in turn.

        A place beside a plate that has been found `is_further`. Most of those are signs.
        `at_a_glance` tries no other cuts.
        """
        quad, settings = candidate.quad, self._settings
        is_doubtful = is_further or candidate.score < settings.doubtful_score
        image, quad = denoised(image, quad, settings.brightening.dark_mean) or (image, quad)
        views = () if at_a_glance else OTHER_VIEWS
        best, tried = None, []
        for folding in candidate.foldings:
            if (rows := self._region.foldings[folding]) in tried:
                continue
            tried.append(rows)
            spelling = self._spell_as(image, quad, folding, is_doubtful, views)
            if spelling and (best is None or spelling.chance > best.chance):
                best = spelling
            if best and best.chance > LIKELY_FOLDING:
                break
        if best is None or best.chance < SURE:
            return best
        wider = self._views_of_covers(best, quad, candidate.colour)
        wholes = [self._read(image, view, best.folding)[1] for view in wider]
        return replace(best, chance=max(CONTRADICTED, min([best.chance, *wholes])))

    def _views_of_covers(
        self, read: Spelling, quad: np.ndarray, colour: str | None
    ) -> Iterator[np.ndarray]:
        """Wider cuts, on each side where a part of the plate may be hidden."""
        if colour is None and self._region.styles_begun_by(read.text):
            yield within(quad, FURTHER_RIGHT)
        if read.chance < BEYOND_DOUBT:
            (width, height), above = quad_size(quad), within(quad, FURTHER_UP)
            is_flat = width > height * self._region.layout_of(read.text, read.folding).aspect
            if is_flat and above[:, 1].min() >= 0:  # without its top, a 0 is a U
                yield above

    def logits(self, image: np.ndarray, quad: np.ndarray, folding: str) -> np.ndarray:
        """Steps × classes."""
        rows, size = self._region.foldings[folding], self._size
        strip = cut_strip(image, quad, rows, size.height, size.width, self._settings.contrast)
        return self._engine.run(strip).reshape(-1, len(self._settings.alphabet) + 1)

    def _spell_as(
        self,
        image: np.ndarray,
        quad: np.ndarray,
        folding: str,
        is_doubtful: bool,
        views: Iterable[np.ndarray],
    ) -> Spelling | None:
        spellings, whole = self._read(image, quad, folding)
        chances, wholes = Counter(spellings), [whole]
        for view in views:
            best = max(chances.values(), default=0) / len(wholes)
            is_hopeless = best < UNLIKELY if is_doubtful else best < HOPELESS and wholes[1:]
            if is_hopeless or (best > SETTLED and best * _mean(wholes) > SETTLED_AND_WHOLE):
                break
            spellings, whole = self._read(image, within(quad, view), folding)
            chances.update(spellings)
            wholes.append(whole)
        if not chances:
            return None
        text, total = chances.most_common(1)[0]
        could_be_longer = len(wholes) > 1 and self._region.styles_begun_by(text)
        whole = min(wholes) if could_be_longer else _mean(wholes)
        return Spelling(text, min(1.0, total / len(wholes)) * whole, folding)

    def _read(
        self, image: np.ndarray, quad: np.ndarray, folding: str
    ) -> tuple[dict[str, float], float]:
        """The chances of what is in sight, and the chance that nothing else is hidden."""
        chances = softmax(self.logits(image, quad, folding))[:, : len(self._region.alphabet) + 1]
        in_sight = chances.sum(axis=1, keepdims=True) + 1e-12
        return self._grammar.search(chances / in_sight), min(1.0, in_sight.prod().item())


def _mean(chances: list[float]) -> float:
    """Geometric, because one view that shows a cover outweighs another that leaves it out."""
    return math.prod(chances) ** (1 / len(chances))
