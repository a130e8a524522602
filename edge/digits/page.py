"""From a picture to its digits as upright cells, with what the network makes of each."""

import cmath
import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, compress

import cv2
import numpy as np

from bitlens.edge.digits.cells import make_cell
from bitlens.edge.digits.finder import CloseLook, Finder
from bitlens.edge.digits.finder_map import USUAL_HEIGHT
from bitlens.edge.digits.ink import marks_in
from bitlens.edge.digits.recognition import recognise, whole_marks
from bitlens.edge.digits.rows import Place, in_numbers
from bitlens.edge.geometry import resample
from bitlens.edge.runtime.engines import Engine

_BELIEVED, _SETTLED = 0.3, 0.8
_BENEFIT = 2.5  # of the doubt, as a logit
_BARE_SIDE, _MARKED, _MOST_MARKED = 96, 25, 0.12  # pixels, grey levels, and a share of the picture
_SLIVER = 0.25  # of the writing's height


@dataclass(frozen=True, eq=False)
class Found:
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
        self._finder, self._eager_finder = Finder(finder), Finder(finder, _BENEFIT)
        self.network = network

    def numbers(self, image: np.ndarray) -> list[list[Found]]:
        """In reading order."""
        grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
        found = self._found_by(self._finder, grey)
        is_unsettled = len(found) < 3 and all(x.chance < _SETTLED for x in found)
        if is_unsettled and (whole := self._finder.look_at_crop(grey)):
            alone = [x for x in self._digits_in(whole, grey) if x.chance > _SETTLED]
            found, is_unsettled = alone or found, not alone
        # The finder takes a lone 1 for a post or a crack. On an empty page it is hardly that.
        if is_unsettled and _is_bare(grey):
            seen = [x for x in self._found_by(self._eager_finder, grey) if x.chance > _SETTLED]
            found = _together([replace(x, chance=x.chance * _SETTLED) for x in seen], found)
        if not found:
            return []
        direction = sum(x.step / abs(x.step) * x.chance for x in found) or 1
        places = [_place_of(x, direction / abs(direction)) for x in found]
        return [[found[index] for index in number] for number in in_numbers(places)]

    def samples(self, image: np.ndarray) -> list[np.ndarray]:
        """The cells of a picture that is upright and holds only digits, however odd they look."""
        grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
        looks = (x.looks(grey, np.isnan) for x in (self._finder, self._eager_finder))
        for look in chain(*looks, map(self._finder.look_at_crop, [grey])):
            if look and (marks := whole_marks(marks_in(look))):
                return [np.rot90(make_cell(x.picture()), _upright(look.step)) for x in marks]
        return []

    def _found_by(self, finder: Finder, grey: np.ndarray) -> list[Found]:
        found: list[Found] = []

        def is_read(points: np.ndarray) -> np.ndarray:
            return _are_inside(points, [x for x in found if x.chance > _BELIEVED]).max(
                axis=1, initial=False
            )

        for look in finder.looks(grey, is_read):
            found = _together(found, self._digits_in(look, grey))
        return found

    def _digits_in(self, look: CloseLook, grey: np.ndarray) -> list[Found]:
        glyphs, turns, certainty = recognise(self.network, marks_in(look), _upright(look.step))
        step = look.step * 1j**turns * USUAL_HEIGHT
        found = (
            Found(x.features, x.is_digit * certainty, look.in_source(x.mark.points), step)
            for x in glyphs
        )
        return [x for x in found if not _is_sliver(x, *grey.shape)]


def _is_bare(grey: np.ndarray) -> bool:
    """But for a few marks."""
    small = resample(grey, *(min(side, _BARE_SIDE) for side in grey.shape[::-1]))
    return bool(0 < (cv2.absdiff(small, cv2.medianBlur(small, 31)) > _MARKED).mean() < _MOST_MARKED)


def _is_sliver(found: Found, height: int, width: int) -> bool:
    """Whether it lies along the picture's edge, as the desk does that shows beside a page."""
    (left, top), (right, bottom) = found.quad.min(axis=0), found.quad.max(axis=0)
    thin, roomy = _SLIVER * abs(found.step), 1.5 * abs(found.step)
    return (width > roomy and min(right, width - left) < thin) or (
        height > roomy and min(bottom, height - top) < thin
    )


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
