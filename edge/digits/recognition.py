"""What the network makes of a close look's marks: which way is up, and which are whole digits."""

import math
from dataclasses import replace

import numpy as np

from bitlens.edge.digits.cells import FEATURES, make_cell
from bitlens.edge.digits.context import DOUBTFUL, PLAIN, TALL, Glyph, in_context
from bitlens.edge.digits.finder_map import USUAL_HEIGHT
from bitlens.edge.digits.ink import Mark
from bitlens.edge.runtime.engines import Engine, softmax

# As logs of odds: that a page lies about as its picture does, that the finder took its rows for
# columns, and the lead that needs no more digits to be tried.
_UPRIGHT, _SIDEWAYS, _CLEAR_LEAD = math.log(60), -2.0, 9.0
_LEAST_CHANCE, _ALL_DIGITS = 0.02, 0.85
_AT_A_TIME, _MOST_TRIED = 4, 100
# Two marks are as likely one digit as not if they do not touch and the weaker has this score.
_EVEN_SCORE, _BY_SCORE, _TOUCHING = 0.35, 6.0, 2.5
_WIDE, _CUTS = 0.9, (0.35, 0.43, 0.5, 0.57, 0.65)
_UNCLEAR, _PARTED = 0.7, 0.85  # the last is the trust in each part
_LEAST_SIZE, _NEAR = 0.3 * USUAL_HEIGHT, 0.7 * USUAL_HEIGHT


def run_network(engine: Engine, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's features, and the softmax's chances of the ten digits and of anything else."""
    outputs = np.stack([engine.run(cell[:, :, None]).ravel() for cell in cells])
    return outputs[:, :FEATURES], softmax(outputs[:, FEATURES:])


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
    whole = filter(_is_large, _mended(judge, marks, turns))
    glyphs = [glyph for mark in whole for glyph in _parted(judge, mark, turns)]
    return [*in_context(glyphs, turns)], turns, certainty


def whole_marks(marks: list[Mark]) -> list[Mark]:
    """Those that the finder does not doubt."""
    return [mark for mark in marks if mark.score > DOUBTFUL and _is_large(mark)]


def _is_large(mark: Mark) -> bool:
    return max(mark.size) >= _LEAST_SIZE


def _way_up(judge: _Judge, marks: list[Mark], upright: int) -> tuple[int, float]:
    """The finder tells rows from columns, but not which end of a row is its start."""
    scores = np.array([0, _SIDEWAYS, 0, _SIDEWAYS]) + _UPRIGHT * (np.arange(4) == upright)
    likely = [mark for mark in marks if mark.score > PLAIN] or marks
    tried = sorted(likely, key=lambda mark: mark.middle.real)[:_MOST_TRIED]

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
    best, certainty = int(chances.argmax()), float(chances.max())
    # Many letters are digits when they are upside down, but never all of a page's.
    if best == (upright + 2) % 4:
        sample = marks[:: len(marks) // _MOST_TRIED + 1]
        if np.mean([judge(x, best).is_clear for x in sample]) < _ALL_DIGITS:
            return upright, _ALL_DIGITS
    return best, certainty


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


def _parted(judge: _Judge, mark: Mark, turns: int) -> list[Glyph]:
    """The finder may see one centre in two digits. They are parted between strokes, or else cut."""
    whole = judge(mark, turns)
    if whole.is_digit > _UNCLEAR or mark.score < DOUBTFUL:
        return [whole]
    along = (mark.points / 1j**turns).real
    centres = np.bincount(mark.strokes, along) / np.bincount(mark.strokes).clip(1)
    sides = [centres[mark.strokes] <= x for x in np.unique(centres[mark.strokes])[:-1]]
    if whole.is_digit < DOUBTFUL and np.ptp(along) > _WIDE * mark.size[1 - turns % 2]:
        sides += [along < along.min() + share * np.ptp(along) for share in _CUTS]
    best, least = [whole], max(_UNCLEAR, 1.5 * whole.is_clear)
    for is_left in sides:
        parts = mark.part(is_left), mark.part(~is_left)
        if all(len(x.rows) and x.size[1 - turns % 2] > TALL for x in parts):
            pair = [judge(x, turns) for x in parts]
            if (chance := pair[0].is_clear * pair[1].is_clear) > least:
                best, least = [replace(x, is_digit=x.is_digit * _PARTED) for x in pair], chance
    return best


def _are_one(judge: _Judge, first: Mark, second: Mark, turns: int) -> float:
    """As a log of odds. The finder is the less sure of the second."""
    if not (touch := first.touches(second)) and second.score > PLAIN:
        return -math.inf
    whole, *parts = (judge(x, turns) for x in (first | second, first, second))
    as_one = (whole.is_digit + _LEAST_CHANCE) * (whole.is_clear + _LEAST_CHANCE)
    as_two = math.prod(x.is_clear + _LEAST_CHANCE for x in parts)
    return math.log(as_one / as_two) + _TOUCHING * touch + _BY_SCORE * (_EVEN_SCORE - second.score)
