"""CTC decoding that only spells what a region's patterns allow."""

from collections import defaultdict

import numpy as np

from bitlens.edge.plates.region import Region
from bitlens.edge.runtime.engines import softmax

BLANK = 0  # symbol i of the alphabet is class i + 1
# A reader's last class, after the region's symbols: part of the text is out of sight. No pattern
# allows it, so whatever chance it gets is lost to every text.
HIDDEN = "?"
_BEAM_WIDTH = 8
LEAST_CHANCE = 2e-3  # of a symbol or a prefix; less cannot change a result that is reported


class Grammar:
    """A prefix beam search (Hannun et al., 2014) over the patterns of a region."""

    def __init__(self, region: Region) -> None:
        self._region = region
        self._patterns = list(dict.fromkeys(style.pattern for style in region.styles))
        # For each place and shape, one bit for every pattern that allows it there.
        longest = max(map(len, self._patterns))
        self._allowed: list[dict[str, int]] = [{} for _ in range(longest + 1)]
        for index, pattern in enumerate(self._patterns):
            for allowed, symbols in zip(self._allowed, pattern, strict=False):
                for shape in region.shapes_of(symbols):
                    allowed[shape] = allowed.get(shape, 0) | 1 << index

    def decode(self, logits: np.ndarray) -> dict[str, float]:
        """The likely valid texts with their probabilities, from steps × classes logits."""
        return self.search(softmax(logits))

    def search(self, chances: np.ndarray) -> dict[str, float]:
        """The same, from each step's probabilities.

        Probabilities are not renormalised: what the network gives to invalid texts is lost,
        which is how lettering that is not a plate gets a low score.
        """
        # Each prefix maps to its chance of ending in a blank, and of ending in its last symbol.
        beams = {"": [1.0, 0.0]}
        fitting = {"": (1 << len(self._patterns)) - 1}
        for blank_chance, options in self._steps(chances):
            if not options:
                for ends in beams.values():
                    ends[:] = (ends[0] + ends[1]) * blank_chance, 0.0
                continue
            grown = {x: [(ends[0] + ends[1]) * blank_chance, 0.0] for x, ends in beams.items()}
            for prefix, (after_blank, after_symbol) in beams.items():
                either, allowed = after_blank + after_symbol, self._allowed[len(prefix)]
                for shape, chance in options:
                    if either * chance < LEAST_CHANCE:
                        continue
                    if repeats := prefix[-1:] == shape:
                        grown[prefix][1] += after_symbol * chance
                    if patterns := fitting[prefix] & allowed.get(shape, 0):
                        fitting[longer := prefix + shape] = patterns
                        ends = grown.setdefault(longer, [0.0, 0.0])
                        ends[1] += (after_blank if repeats else either) * chance
            kept = [(x, ends) for x, ends in grown.items() if ends[0] + ends[1] > LEAST_CHANCE]
            if len(kept) > _BEAM_WIDTH:
                kept = sorted(kept, key=lambda beam: -sum(beam[1]))[:_BEAM_WIDTH]
            if not (beams := dict(kept)):
                break
        return {
            text: sum(ends)
            for shapes, ends in beams.items()
            if (text := self._spell(shapes, fitting[shapes]))
        }

    def _steps(self, chances: np.ndarray) -> list[tuple[float, list[tuple[str, float]]]]:
        flat, classes, alphabet = chances.ravel(), chances.shape[1], self._region.alphabet
        likely = (flat > LEAST_CHANCE).nonzero()[0]
        is_muddled = len(likely) > 3 * len(chances)
        if is_muddled and chances.max(axis=1).prod() < LEAST_CHANCE / 4:
            return [(0.0, [])]  # even the best path is noise, and noise is slow to search
        options: dict[int, list[tuple[str, float]]] = defaultdict(list)
        for place, chance in zip(likely.tolist(), flat[likely].tolist(), strict=True):
            step, symbol = divmod(place, classes)
            if BLANK < symbol <= len(alphabet):
                options[step].append((alphabet[symbol - 1], chance))
        blanks = chances[:, BLANK].tolist()
        steps, blank_run = list[tuple[float, list[tuple[str, float]]]](), 1.0
        for step, blank_chance in enumerate(blanks):
            if step in options:
                steps.append((blank_chance, options[step]))
                continue
            blank_run *= blank_chance  # a run of blanks is one step
            if step + 1 in options or step + 1 == len(blanks):
                steps.append((blank_run, []))
                blank_run = 1.0
        return steps

    def _spell(self, shapes: str, fitting: int) -> str | None:
        """The text that the first complete pattern makes of these shapes."""
        for index, pattern in enumerate(self._patterns):
            if fitting >> index & 1 and len(pattern) == len(shapes):
                return "".join(
                    shape if shape in place else place[self._region.shapes_of(place).index(shape)]
                    for shape, place in zip(shapes, pattern, strict=True)
                )
        return None
