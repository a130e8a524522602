"""CTC decoding that only spells what a region's patterns allow, and favours the usual ones."""

import itertools
from collections import defaultdict

import numpy as np

from bitlens.edge.plates.patterns import PatternIndex, members_of
from bitlens.edge.plates.region import GAP, Region
from bitlens.edge.plates.styles import Style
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
        self._styles = by_prior(region)
        shapes = {x: region.shapes_of(x) for x in {x for y in self._styles for x in y.pattern}}
        self._index = PatternIndex([[shapes[x] for x in y.pattern] for y in self._styles])

    def decode(self, logits: np.ndarray) -> dict[str, float]:
        """The likely valid texts with their probabilities, from steps × classes logits."""
        return self.search(softmax(logits))

    def search(self, chances: np.ndarray) -> dict[str, float]:
        """The same, from each step's probabilities.

        Probabilities are not renormalised: what the network gives to invalid texts is lost,
        which is how lettering that is not a plate gets a low score. What it gives to valid ones is
        shared among them again by their priors.
        """
        if self._region.is_open:  # a gap parts two symbols as a blank does
            chances = chances.copy()
            chances[:, BLANK] += chances[:, len(self._region.classes)]
        # Each prefix maps to its chance of ending in a blank, and of ending in its last symbol.
        beams = {"": [1.0, 0.0]}
        fitting = {"": self._index.everything}
        for blank_chance, options in self._steps(chances):
            if not options:
                for ends in beams.values():
                    ends[:] = (ends[0] + ends[1]) * blank_chance, 0.0
                continue
            grown = {x: [(ends[0] + ends[1]) * blank_chance, 0.0] for x, ends in beams.items()}
            for prefix, (after_blank, after_symbol) in beams.items():
                either, allowed = after_blank + after_symbol, self._index.allowed[len(prefix)]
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
        found, total = {}, 0.0
        for shapes, ends in beams.items():
            if complete := fitting[shapes] & self._index.of_length[len(shapes)]:
                style = self._styles[next(members_of(complete))]
                found[self._spell(shapes, style)] = sum(ends) * style.prior
                total += sum(ends)
        scale = total / (sum(found.values()) or 1)
        return {text: chance * scale for text, chance in found.items()}

    def spaced(self, text: str, views: list[np.ndarray]) -> str:
        """The text with its gaps, by the first of these steps' chances that show its length."""
        gap, symbols = len(self._region.classes), iter(text)
        for chances in views:
            path = [x for x, _ in itertools.groupby(chances.argmax(axis=1).tolist()) if x != BLANK]
            if len(path) - path.count(gap) == len(text):
                return GAP.join("".join(GAP if x == gap else next(symbols) for x in path).split())
        return text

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

    def _spell(self, shapes: str, style: Style) -> str:
        return "".join(
            shape if shape in place else place[self._region.shapes_of(place).index(shape)]
            for shape, place in zip(shapes, style.pattern, strict=True)
        )


def by_prior(region: Region) -> list[Style]:
    """The first of these that fits some shapes gives their text, and its prior."""
    return sorted(region.styles, key=lambda style: -style.prior)
