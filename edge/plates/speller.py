"""Reading the text of a plate whose corners are known."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from bitlens.edge.engines import Engine
from bitlens.edge.geometry import box_quad, within
from bitlens.edge.plates.finder import Candidate
from bitlens.edge.plates.grammar import Grammar
from bitlens.edge.plates.region import Region
from bitlens.edge.plates.strip import cut_strip, denoised

SETTLED = 0.9  # a read this likely needs no second try
_SURE = 0.95
_HOPELESS, _UNLIKELY = 0.01, 0.1  # the second is for a place that the finder doubts
# Other cuts of the same plate. Their errors differ, so their mean is right more often than one.
_OTHER_VIEWS = (
    box_quad(-0.035, -0.06, 1.01, 1.06),
    box_quad(0.01, 0.06, 0.99, 0.94),
    box_quad(-0.02, -0.04, 1.035, 0.96),
    box_quad(-0.008, 0.04, 1.0, 1.04),
)


@dataclass(frozen=True)
class Spelling:
    text: str
    chance: float
    folding: str


class Speller:
    def __init__(self, engine: Engine, region: Region, height: int, width: int) -> None:
        self._engine, self._region, self._size = engine, region, (height, width)
        self._grammar = Grammar(region)

    def spell(self, image: np.ndarray, candidate: Candidate) -> Spelling | None:
        """The likeliest valid text. An unsure one in the dark is tried again with less noise."""
        best = self._spell_any_way(image, candidate.quad, candidate)
        if (best and best.chance > SETTLED) or not (calm := denoised(image, candidate.quad)):
            return best
        again = self._spell_any_way(*calm, candidate)
        return again if again and (best is None or again.chance > best.chance) else best

    def _spell_any_way(
        self, image: np.ndarray, quad: np.ndarray, candidate: Candidate
    ) -> Spelling | None:
        """Under each of the candidate's foldings, in order."""
        best = None
        for folding in candidate.foldings:
            spelling = self._spell_as(image, quad, folding, candidate.is_doubtful)
            if spelling and (best is None or spelling.chance > best.chance):
                best = spelling
            if best and best.chance > 0.5:
                break
        return best

    def logits(self, image: np.ndarray, quad: np.ndarray, folding: str) -> np.ndarray:
        """Steps × classes."""
        strip = cut_strip(image, quad, self._region.foldings[folding], *self._size)
        return self._engine.run(strip).reshape(-1, len(self._region.alphabet) + 1)

    def _spell_as(
        self, image: np.ndarray, quad: np.ndarray, folding: str, is_doubtful: bool
    ) -> Spelling | None:
        chances, views = Counter(self._chances(image, quad, folding)), 1
        for view in _OTHER_VIEWS:
            best = max(chances.values(), default=0) / views
            is_hopeless = best < _UNLIKELY if is_doubtful else best < _HOPELESS and views > 1
            if best > _SURE or is_hopeless:
                break
            chances.update(self._chances(image, within(quad, view), folding))
            views += 1
        if not chances:
            return None
        text, total = chances.most_common(1)[0]
        return Spelling(text, min(1.0, total / views), folding)

    def _chances(self, image: np.ndarray, quad: np.ndarray, folding: str) -> dict[str, float]:
        return self._grammar.decode(self.logits(image, quad, folding))
