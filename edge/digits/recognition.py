"""What the network makes of a close look's marks: which way is up, and which are whole digits."""

import math
from dataclasses import dataclass

import numpy as np

from bitlens.edge.digits.cells import FEATURES, make_cell
from bitlens.edge.digits.finder_map import USUAL_HEIGHT
from bitlens.edge.digits.ink import Mark
from bitlens.edge.runtime.engines import Engine, softmax

# As logs of odds: that a page lies about as its picture does, that the finder took its rows for
# columns, and the lead that needs no more digits to be tried.
_UPRIGHT, _SIDEWAYS, _CLEAR_LEAD = math.log(60), -2.0, 9.0
_LEAST_CHANCE = 0.02
_AT_A_TIME, _MOST_TRIED = 4, 100
# The finder's scores. From the last, a mark is kept though it looks like no digit: it may be a hand
# that the SVM has been taught.
_DOUBTFUL, _TRUSTED, _PLAIN = 0.3, 0.45, 0.55
# Two marks are as likely one digit as not if they do not touch and the weaker has this score.
_EVEN_SCORE, _BY_SCORE, _TOUCHING = 0.35, 6.0, 2.5
_LEAST_SIZE, _NEAR, _IN_LINE = 0.3 * USUAL_HEIGHT, 0.7 * USUAL_HEIGHT, 0.4 * USUAL_HEIGHT


def run_network(engine: Engine, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's features, and the softmax's chances of the ten digits and of anything else."""
    outputs = np.stack([engine.run(cell[:, :, None]).ravel() for cell in cells])
    return outputs[:, :FEATURES], softmax(outputs[:, FEATURES:])


@dataclass(frozen=True, eq=False)
class Glyph:
    mark: Mark
    features: np.ndarray
    is_digit: float  # by the network
    is_clear: float  # its chance for the likeliest digit

    @property
    def chance(self) -> float:
        return self.is_digit * min(1, 0.2 + 0.8 * self.mark.score / _TRUSTED)


class _Judge:
    """Runs the network on marks, once for each way up."""

    def __init__(self, network: Engine) -> None:
        self._network = network
        self._cells: dict[Mark, np.ndarray] = {}
        self._glyphs: dict[tuple[Mark, int], Glyph] = {}

    def __call__(self, mark: Mark, turns: int) -> Glyph:
        if mark not in self._cells:
            self._cells[mark] = make_cell(mark.picture())
        if (mark, turns) not in self._glyphs:
            cell = np.ascontiguousarray(np.rot90(self._cells[mark], turns))
            (features,), (chances,) = run_network(self._network, cell[None])
            *digits, other = chances.tolist()
            self._glyphs[mark, turns] = Glyph(mark, features, 1 - other, max(digits))
        return self._glyphs[mark, turns]


def recognise(network: Engine, marks: list[Mark], upright: int) -> tuple[list[Glyph], int, float]:
    """The digits, the quarter turns to the left that they needed, and how sure those are.

    `upright` is the turns that would leave them as they stand in the picture.
    """
    if not (plain := whole_marks(marks)):
        return [], upright, 1.0
    judge = _Judge(network)
    turns, certainty = _way_up(judge, plain, upright)
    glyphs = [judge(mark, turns) for mark in _mended(judge, marks, turns) if _is_large(mark)]
    middles = np.array(
        [x.mark.middle for x in glyphs if x.mark.score > _DOUBTFUL and x.is_digit > 0.5]
    )

    def is_kept(glyph: Glyph) -> bool:
        steps = (middles - glyph.mark.middle) / 1j**turns
        are_beside = (abs(steps.real) < 2.5 * _NEAR) & (abs(steps.imag) < _IN_LINE)
        is_in_a_row = (are_beside & (steps != 0)).any()
        if glyph.mark.score < _DOUBTFUL:
            is_tall = glyph.mark.size[1 - turns % 2] > _NEAR * 0.8
            return bool(is_in_a_row and is_tall and glyph.is_digit > 0.8)
        return glyph.is_digit > 0.5 or glyph.mark.score > (_DOUBTFUL if is_in_a_row else _PLAIN)

    return [*filter(is_kept, glyphs)], turns, certainty


def whole_marks(marks: list[Mark]) -> list[Mark]:
    """Those that the finder does not doubt."""
    return [mark for mark in marks if mark.score > _DOUBTFUL and _is_large(mark)]


def _is_large(mark: Mark) -> bool:
    return max(mark.size) >= _LEAST_SIZE


def _way_up(judge: _Judge, marks: list[Mark], upright: int) -> tuple[int, float]:
    """The finder tells rows from columns, but not which end of a row is its start."""
    scores = np.array([0, _SIDEWAYS, 0, _SIDEWAYS]) + _UPRIGHT * (np.arange(4) == upright)
    tried = sorted(marks, key=lambda mark: mark.middle.real)[:_MOST_TRIED]

    def score_of(some: list[Mark], turns: int) -> float:
        return sum(math.log(judge(x, turns).is_clear + _LEAST_CHANCE) for x in some)

    if score_of(tried, upright) > -1:  # no other way could be better
        return upright, 1.0
    for start in range(0, len(tried), _AT_A_TIME):
        if len(rivals := np.flatnonzero(scores > scores.max() - _CLEAR_LEAD)) == 1:
            break
        gains = np.full(4, -np.inf)
        gains[rivals] = [score_of(tried[start : start + _AT_A_TIME], x) for x in rivals.tolist()]
        scores += gains
    chances = softmax(scores[None])[0]
    return int(chances.argmax()), float(chances.max())


def _mended(judge: _Judge, marks: list[Mark], turns: int) -> list[Mark]:
    """The finder may see two centres in one wide or broken digit."""
    whole: list[Mark] = []
    middles = np.zeros(len(marks), complex)
    for mark in sorted(marks, key=lambda mark: -mark.score):
        distances = abs(middles[: len(whole)] - mark.middle)
        near = [*np.flatnonzero(distances < _NEAR).tolist()]
        unions = [(_are_one(judge, whole[x], mark, turns), x) for x in near]
        odds, best = max(unions, default=(0, 0))
        if odds > 0:
            whole[best] |= mark
            middles[best] = whole[best].middle
        else:
            middles[len(whole)] = mark.middle
            whole.append(mark)
    return whole


def _are_one(judge: _Judge, first: Mark, second: Mark, turns: int) -> float:
    """As a log of odds. The finder is the less sure of the second."""
    if not (touch := first.touches(second)) and second.score > _PLAIN:
        return -math.inf
    whole, *parts = (judge(x, turns) for x in (first | second, first, second))
    as_one = (whole.is_digit + _LEAST_CHANCE) * (whole.is_clear + _LEAST_CHANCE)
    as_two = math.prod(x.is_clear + _LEAST_CHANCE for x in parts)
    return math.log(as_one / as_two) + _TOUCHING * touch + _BY_SCORE * (_EVEN_SCORE - second.score)
