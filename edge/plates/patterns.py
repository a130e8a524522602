"""The patterns of a region file, such as `[MH|DL] digit*2 _ letter*1-2 digit*4`."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

DASH, SEAL = "-", "@"
MARKS = ("_", DASH, SEAL)  # printed between characters; the first is a gap
NEXT_ROW = "/"
LONGEST_TEXT = 12  # the reader has 16 columns
_MOST_PATTERNS = 400  # that one pattern's ranges and choices stand for


def expanded(pattern: str, sets: dict[str, str], has_choices: bool) -> list[list[str]]:
    """Each run of places that a pattern stands for. A place is a mark, or the symbols it allows.

    Without `has_choices`, as in a model of format 1, a bar is a symbol like any other.
    """
    words = []
    for word in pattern.split():
        name, _, count = word.partition("*")
        least, _, most = (count or "1").partition("-")
        if not (least.isdecimal() and (most or least).isdecimal()) or not (
            int(least) <= int(most or least) <= LONGEST_TEXT
        ):
            raise ValueError(f"{word!r} must repeat like digit*4 or digit*1-4")
        runs, counts = _runs_of(name, sets, has_choices), range(int(least), int(most or least) + 1)
        if not all(run and all(run) for run in runs):
            raise ValueError(f"{word!r} allows no symbol")
        repeats = itertools.chain(*(itertools.product(runs, repeat=n) for n in counts))
        words.append(
            [[*itertools.chain(*x)] for x in itertools.islice(repeats, _MOST_PATTERNS + 1)]
        )
    if math.prod(map(len, words)) > _MOST_PATTERNS:
        raise ValueError(f"its ranges and choices give over {_MOST_PATTERNS} patterns")
    return [[*itertools.chain(*parts)] for parts in itertools.product(*words)]


def _runs_of(name: str, sets: dict[str, str], has_choices: bool) -> list[list[str]]:
    if name[:1] + name[-1:] != "[]":
        if name not in sets and len(name) != 1:
            raise ValueError(f"{name!r} is not a set: write C D for that text, or [CD] for either")
        return [[sets.get(name, name)]]
    if not (has_choices and "|" in name):
        return [[name[1:-1]]]
    # Texts that differ only in their last symbol are one run, which keeps the patterns few.
    endings: dict[str, str] = defaultdict(str)
    for text in name[1:-1].split("|"):
        if not text:
            return [[]]
        endings[text[:-1]] += text[-1]
    return [[*start, ending] for start, ending in endings.items()]


class PatternIndex:
    """Which of many patterns fit a text. A set of patterns is an integer, with a bit for each."""

    def __init__(self, patterns: Sequence[Sequence[str]]) -> None:
        self.everything = (1 << len(patterns)) - 1
        self.of_length = [0] * (LONGEST_TEXT + 1)
        by_set: list[dict[str, int]] = [defaultdict(int) for _ in self.of_length]
        for index, pattern in enumerate(patterns):
            self.of_length[len(pattern)] |= 1 << index
            for sets, symbols in zip(by_set, pattern, strict=False):
                sets[symbols] |= 1 << index
        # For each place and symbol, the patterns that allow it there.
        self.allowed: list[dict[str, int]] = [{} for _ in by_set]
        for allowed, sets in zip(self.allowed, by_set, strict=True):
            for symbols, members in sets.items():
                allowed |= {symbol: allowed.get(symbol, 0) | members for symbol in symbols}

    def begun_by(self, text: str) -> int:
        found = self.everything
        for allowed, symbol in zip(self.allowed, text, strict=False):
            found &= allowed.get(symbol, 0)
        return found

    def fitting(self, text: str) -> int:
        return (found := self.begun_by(text)) and found & self.of_length[len(text)]


def members_of(patterns: int) -> Iterator[int]:
    """Their places in the list that was indexed, from the first."""
    while patterns:
        yield (lowest := patterns & -patterns).bit_length() - 1
        patterns ^= lowest
