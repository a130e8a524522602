"""From a picture to its digits as upright cells, with what the network makes of each."""

import cmath
import math
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import cv2
import numpy as np

from bitlens.edge.digits.cells import FEATURES, NOT_A_DIGIT, make_cell
from bitlens.edge.digits.finder import CloseLook, Finder
from bitlens.edge.digits.finder_map import USUAL_HEIGHT
from bitlens.edge.digits.ink import marks_in
from bitlens.edge.digits.rows import Place, in_numbers
from bitlens.edge.runtime.engines import Engine, softmax

_TRIED = 10  # digits on which each way up is tried
_UPRIGHT_ODDS = math.log(60)  # that a page lies about as the picture does, against each other way
_PLAINLY_UPRIGHT = -1.0  # a log of the chance that all of those are digits
_LEAST_CHANCE = 0.01
_BELIEVED = 0.3
# The finder's score from which a mark is kept though it looks like no digit: it may be a hand that
# the SVM has been taught.
_PLAIN_SCORE = 0.55
_DOUBTFUL_SCORE, _SURE_SCORE = 0.25, 0.55


def run_network(engine: Engine, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's features, and the softmax's chances of the ten digits and of anything else."""
    outputs = np.stack([engine.run(cell[:, :, None]).ravel() for cell in cells])
    return outputs[:, :FEATURES], softmax(outputs[:, FEATURES:])


@dataclass(frozen=True, eq=False)
class Found:
    cell: np.ndarray
    features: np.ndarray
    chance: float  # that it is a digit, whole, and the right way up
    ink: np.ndarray  # its points in the source, as complex numbers
    step: complex  # along its row, by its writing's height

    @cached_property
    def quad(self) -> np.ndarray:
        return box_around(self.ink, self.step / abs(self.step))


def box_around(points: np.ndarray, direction: complex) -> np.ndarray:
    """The quad that holds these complex points, with its top edge running this way."""
    points = points / direction
    left, right, top, bottom = (
        points.real.min(),
        points.real.max(),
        points.imag.min(),
        points.imag.max(),
    )
    corners = np.array([left, right, right, left]) + 1j * np.array([top, top, bottom, bottom])
    return (corners * direction).astype(complex).view(float).reshape(4, 2)


class PageReader:
    def __init__(self, finder: Engine, network: Engine) -> None:
        self._finder, self.network = Finder(finder), network

    def numbers(self, image: np.ndarray) -> list[list[Found]]:
        """In reading order."""
        found: list[Found] = []

        def is_read(points: np.ndarray) -> np.ndarray:
            return _are_inside(points, [x for x in found if x.chance > _BELIEVED]).any(axis=1)

        for look in self._finder.looks(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), is_read):
            found = _together(found, self._digits_in(look))
        if not found:
            return []
        direction = sum(x.step / abs(x.step) * x.chance for x in found) or 1
        places = [_place_of(x, direction / abs(direction)) for x in found]
        return [[found[index] for index in number] for number in in_numbers(places)]

    def samples(self, image: np.ndarray) -> list[np.ndarray]:
        """The cells of a picture that is upright and holds only digits, however odd they look."""
        for look in self._finder.looks(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), np.isnan):
            if marks := marks_in(look):
                return [np.rot90(make_cell(x.picture()), _upright(look.step)) for x in marks]
        return []

    def _digits_in(self, look: CloseLook) -> list[Found]:
        if not (marks := marks_in(look)):
            return []
        marks.sort(key=lambda mark: -mark.score)
        cells = np.stack([make_cell(mark.picture()) for mark in marks])
        turns, certainty = self._way_up(cells[:_TRIED], look.step)
        cells = np.ascontiguousarray(np.rot90(cells, turns, (1, 2)))
        features, chances = run_network(self.network, cells)
        step, found = look.step * 1j**turns * USUAL_HEIGHT, []
        for mark, cell, each, other in zip(
            marks, cells, features, chances[:, NOT_A_DIGIT].tolist(), strict=True
        ):
            if other < 0.5 or mark.score > _PLAIN_SCORE:
                trust = np.interp(mark.score, (_DOUBTFUL_SCORE, _SURE_SCORE), (0.3, 1))
                chance = float((1 - other) * certainty * trust)
                found.append(Found(cell, each, chance, look.in_source(mark.points), step))
        return found

    def _way_up(self, cells: np.ndarray, step: complex) -> tuple[int, float]:
        """The quarter turns to the left that make these cells digits, and how surely so."""
        nearest, scores = _upright(step), np.zeros(4)
        # The finder tells rows from columns, but not which end of a row is its start.
        priors = np.array([0, -2.0, 0, -2.0]) + _UPRIGHT_ODDS * (np.arange(4) == nearest)
        for turns in np.argsort(-priors).tolist():
            turned = np.ascontiguousarray(np.rot90(cells, turns, (1, 2)))
            chances = run_network(self.network, turned)[1][:, :NOT_A_DIGIT].max(axis=1)
            scores[turns] = np.log(chances + _LEAST_CHANCE).sum()
            if turns == nearest and scores[turns] > _PLAINLY_UPRIGHT:
                return turns, 1.0
        chances = softmax((scores + priors)[None])[0]
        return int(chances.argmax()), float(chances.max())


def _upright(step: complex) -> int:
    """The quarter turns to the left that bring a close look nearest to the way of its picture."""
    return round(-cmath.phase(step) / (math.pi / 2)) % 4


def _are_inside(points: np.ndarray, found: list[Found]) -> np.ndarray:
    """For each point and digit, whether it lies in the digit's box."""
    quads = np.reshape([x.quad for x in found], (-1, 4, 2))
    after = points[:, None] - quads.min(axis=1) @ (1, 1j)
    before = quads.max(axis=1) @ (1, 1j) - points[:, None]
    return np.minimum.reduce([after.real, after.imag, before.real, before.imag]) > 0


def _together(found: list[Found], new: list[Found]) -> list[Found]:
    """Two looks may see the same ink. A new reading wins only over far more doubtful ones."""
    if not (found and new):
        return found + new
    clashes = _are_inside(_middles(found), new) | _are_inside(_middles(new), found).T
    rivals = (clashes * np.array([x.chance + _BELIEVED for x in found])[:, None]).max(axis=0)
    wins = np.array([x.chance for x in new]) > rivals
    stays = ~clashes[:, wins].any(axis=1)
    return [*compress(found, stays), *compress(new, wins)]


def _middles(found: list[Found]) -> np.ndarray:
    return np.array([x.ink.mean() for x in found])


def _place_of(digit: Found, direction: complex) -> Place:
    points = digit.ink / direction
    return Place(points.mean(), points.real.min(), points.real.max(), abs(digit.step))
