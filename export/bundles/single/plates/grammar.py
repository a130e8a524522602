"""A region's patterns as tables, and the search for the texts that they allow.

A text is a row of places in `symbols`, padded with 0.
"""

import numpy as np

from bitlens.edge.plates import grammar
from bitlens.edge.plates.region import Region
from bitlens.export.bundles.single.tracing import Tensor, constant, joined, op, repeat

KEPT = 4  # texts of each search
_BEAM_WIDTH = 4
_FAINTEST = 1e-12  # a chance whose logarithm is still of use


class Grammar:
    def __init__(self, region: Region) -> None:
        patterns = [style.pattern for style in region.styles]
        sets = [*dict.fromkeys(["\0", *(place for pattern in patterns for place in pattern)])]
        self.symbols = "".join(dict.fromkeys("".join(sets)))
        self.longest, self._classes = max(map(len, patterns)), len(region.alphabet) + 1
        # Each style's sets, with one more place than any text has.
        self._styles = np.zeros((len(patterns), self.longest + 1), np.uint16)
        for row, pattern in zip(self._styles, patterns, strict=True):
            row[: len(pattern)] = [*map(sets.index, pattern)]
        self._holds = np.array([[symbol in each for symbol in self.symbols] for each in sets])
        # What each set makes of each of the reader's classes.
        self._spelt = np.zeros((len(sets), self._classes), np.uint16)
        for row, symbols in zip(self._spelt[1:], sets[1:], strict=True):
            for shape in (shapes := region.shapes_of(symbols)):
                symbol = shape if shape in symbols else symbols[shapes.index(shape)]
                row[region.alphabet.index(shape) + 1] = self.symbols.index(symbol)

    def styles_of(self, text: Tensor) -> tuple[Tensor, Tensor]:
        """For each style, whether it fits this text, and whether it fits one that this begins."""
        sets = constant(self._styles[:, :-1]).to(np.int64)
        fits = constant(self._holds.ravel())[sets * len(self.symbols) + text]
        whole = fits.all(1)
        return whole, (fits | op.Equal(text, 0)).all(1) & ~whole

    def search(self, chances: Tensor, steps: int) -> tuple[Tensor, Tensor]:
        """The likeliest valid texts and their probabilities, from steps × classes chances.

        This is `edge.plates.grammar`'s prefix search, taken a character at a time and not a step
        at a time, which needs a quarter of the rounds. Each prefix has the chance that it is
        complete at each step, by ending there in its last symbol, or in blanks after it.
        """
        styles = constant(self._styles.T).to(np.int64)
        spelt, order = constant(self._spelt).to(np.int64), op.Range(0, steps, 1)
        by_class = chances.transpose(1, 0)
        logs = op.Log(by_class + _FAINTEST)
        until = op.CumSum(logs, 1)
        before = until - logs
        never = op.Where(order.reshape(-1, 1) > order, -1e4, 0.0)
        later = op.Equal(order.reshape(-1, 1) + 1, order).to(np.float32)  # moves rows on by a step
        # From step s to step t, with nothing but blanks.
        blanks = op.Exp(until[grammar.BLANK] - before[grammar.BLANK].reshape(-1, 1) + never)
        after_blanks = later @ blanks @ later
        to_the_end = (later @ blanks).take(steps - 1, 1) + np.eye(steps)[-1]
        allowed = (spelt > 0).to(np.float32)[styles]
        ends_here = op.Equal(styles, 0).to(np.float32)[1:]

        def longer(
            place: Tensor,
            free: Tensor,
            touching: Tensor,
            last: Tensor,
            fitting: Tensor,
            shapes: Tensor,
            found: Tensor,
        ) -> list[Tensor]:
            # A symbol may start after a blank, or straight after another symbol.
            is_other = 1 - op.Equal(last.reshape(-1, 1), np.arange(self._classes)).to(np.float32)
            scores = free @ chances + touching @ chances * is_other
            valid = scores * op.Min(fitting @ allowed[place], 1)
            best, chosen = valid.reshape(-1).top([_BEAM_WIDTH])
            parents, last = chosen / self._classes, op.Mod(chosen, self._classes)
            starts = free[parents] + touching[parents] * is_other.reshape(-1, 1)[chosen]
            runs = op.Exp(until[last].reshape(0, 1, -1) - before[last].reshape(0, -1, 1) + never)
            ends = (starts.reshape(0, 1, -1) @ runs).reshape(0, -1)
            fitting = fitting[parents] * allowed[place].take(last, 1).transpose(1, 0)
            at_place = op.Equal(place, np.arange(self.longest)).to(np.float32)
            shapes = shapes[parents] + last.to(np.float32).reshape(-1, 1) * at_place
            complete = fitting * ends_here[place]
            chance = ends @ to_the_end.reshape(-1, 1) * complete.reduced("Max", 1, keep=True)
            style = op.ArgMax(complete, axis=1).to(np.float32)
            found = joined(found, joined(chance, style, shapes, axis=1))
            state = ends @ after_blanks, ends @ later, last, fitting, shapes, found
            return [best[0] > grammar.LEAST_CHANCE, *state]

        start = joined([1], op.Exp(until[grammar.BLANK][: steps - 1])).reshape(1, -1)
        zeros = [np.zeros((1, x), np.float32) for x in (steps, self.longest, self.longest + 2)]
        everything = np.ones((1, len(self._styles)), np.float32)
        first = start, zeros[0], [0], everything, zeros[1], zeros[2]
        found = repeat(self.longest, longer, *first)[-1]
        likeliest, places = found.take(0, 1).top([KEPT])
        rows = found[places].to(np.int64)
        sets = styles[: self.longest].transpose(1, 0)[rows.take(1, 1)]
        texts = spelt.reshape(-1)[sets * self._classes + rows.take(slice(2, None), 1)]
        return texts, likeliest
