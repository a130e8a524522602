"""Judging each mark by its neighbours. An S may look like a 5, but its word is no number."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from statistics import fmean, median

import numpy as np

from bitlens.edge.digits.finder_map import USUAL_HEIGHT
from bitlens.edge.digits.ink import Mark
from bitlens.edge.digits.rows import Place, in_rows

# The finder's scores. From the last, a mark is kept though it looks like no digit.
_FAINT, DOUBTFUL, _TRUSTED, _TRUSTED_ALONE, PLAIN = 0.08, 0.3, 0.48, 0.62, 0.55
TALL = 0.56 * USUAL_HEIGHT
_SPACE, _BESIDE, _LARGEST = 0.5 * USUAL_HEIGHT, 1.3 * USUAL_HEIGHT, 1.65 * USUAL_HEIGHT
_WORD, _NUMBER = 0.4, 0.52  # by a run's mean of the finder's score times the network's chance
_UNSURE = 0.7
_SHORT = 4  # characters that may be a name, such as Bob, with no plain letter among them
_THIN, _SLASH_SLANT = 0.18 * USUAL_HEIGHT, 0.24


@dataclass(frozen=True, eq=False)
class Glyph:
    mark: Mark
    features: np.ndarray
    is_digit: float
    is_clear: float  # the network's chance for the likeliest digit


@dataclass(frozen=True, eq=False)
class _Upright:
    glyph: Glyph
    place: Place
    height: float
    slant: float  # to the right, as a share of its height
    is_stroke: bool

    @classmethod
    def of(cls, glyph: Glyph, turns: int) -> "_Upright":
        middle, height = glyph.mark.middle / 1j**turns, glyph.mark.size[1 - turns % 2]
        points = glyph.mark.points / 1j**turns - middle
        x, y = points.real, points.imag
        slant = float(x @ y / (y @ y + 1e-6))
        is_stroke = np.abs(x - slant * y).max() < _THIN and height > TALL
        place = Place(middle, middle.real + x.min(), middle.real + x.max(), USUAL_HEIGHT)
        return cls(glyph, place, height, -slant, bool(is_stroke))


def in_context(glyphs: list[Glyph], turns: int) -> Iterator[Glyph]:
    """Those that are worth reporting, each with the chance that it is a digit."""
    shapes = [_Upright.of(glyph, turns) for glyph in glyphs]
    rows = [[shapes[x] for x in row] for row in in_rows([x.place for x in shapes])]
    has_numbers = sum(x.mark.score > PLAIN and x.is_digit > 0.9 for x in glyphs) >= 3
    has_words = sum(len(run) > 1 and _likeness(run) < _WORD for x in rows for run in _runs(x)) > 1
    for row in rows:
        digits = [x for x in row if x.glyph.mark.score > DOUBTFUL and x.glyph.is_digit > 0.5]
        usual_height = median([x.height for x in digits if not x.is_stroke] or [np.inf])
        usual_slant = median([x.slant for x in digits if not x.is_stroke] or [0])
        for run in _runs(row):
            likeness = _likeness(run) if len(run) > 1 else 1
            is_word = likeness < _WORD and any(x.glyph.is_digit < 0.5 for x in run)
            for shape in run:
                glyph, score = shape.glyph, shape.glyph.mark.score
                is_in_a_row = any(x is not shape and _gap(x, shape) < _BESIDE for x in digits)
                is_one = shape.is_stroke and has_numbers and not has_words
                if is_word and not (score > _TRUSTED_ALONE and glyph.is_digit > 0.9):
                    continue
                if not _is_worth_reporting(shape, is_in_a_row or (is_one and score > _FAINT)):
                    continue
                trust = min(1, 0.2 + 0.8 * score / (_TRUSTED if is_in_a_row else _TRUSTED_ALONE))
                is_slash = shape.slant > usual_slant + _SLASH_SLANT and shape.height >= usual_height
                if (
                    likeness < _NUMBER
                    or (has_words and len(run) <= _SHORT)
                    or (shape.is_stroke and is_slash)
                ):
                    trust *= _UNSURE
                yield replace(glyph, is_digit=glyph.is_digit * trust)


def _is_worth_reporting(shape: _Upright, has_company: bool) -> bool:
    glyph, score = shape.glyph, shape.glyph.mark.score
    if score < DOUBTFUL:
        return has_company and shape.height > TALL and glyph.is_digit > 0.8
    if glyph.is_digit < 0.5:
        return score > (DOUBTFUL if has_company else PLAIN) and max(glyph.mark.size) < _LARGEST
    return True


def _gap(first: _Upright, second: _Upright) -> float:
    return max(first.place.left - second.place.right, second.place.left - first.place.right)


def _runs(row: list[_Upright]) -> list[list[_Upright]]:
    """Words and numbers."""
    runs = [row[:1]]
    for shape in row[1:]:
        if _gap(runs[-1][-1], shape) > _SPACE:
            runs.append([])
        runs[-1].append(shape)
    return runs


def _likeness(run: list[_Upright]) -> float:
    """To a number. Bare strokes tell nothing, and the finder doubts them everywhere."""
    return fmean([x.glyph.mark.score * x.glyph.is_digit for x in run if not x.is_stroke] or [1])
