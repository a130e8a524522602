"""Finding writing: a scan of the shrunken picture, then a close look, level and at one size."""

import cmath
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np

from bitlens.edge.digits import finder_map
from bitlens.edge.digits.finder_map import LARGEST, SMALLEST, USUAL_HEIGHT, Centres
from bitlens.edge.geometry import Pyramid, resample
from bitlens.edge.runtime.engines import Engine

FINER = 2  # a close look keeps its picture at this multiple of what the network sees
_SCAN_PIXELS, _MOST_PIXELS = 130_000, 2_400_000
_SCAN_STEP, _SCAN_MARGIN = 3, 16
_MOST_SIZES, _MOST_LOOKS = 5, 3  # of writing in one picture, and at each of them
_SAME_SIZE = math.log(1.7)
_MARGIN, _LEAST_MARGIN = 2.0 + 1.6j, 1.0  # around the centres, in heights
_SETTLED_SIZE, _SETTLED_TURN = math.log(1.3), math.radians(12)
_FAINTEST_LOGIT = -1.9  # the classifier has the last word
_NEIGHBOUR, _MOST_SLANT = 2.2, math.radians(40)  # in heights; against the finder's own direction
_CROP_ASPECTS, _CROP_SCORE = (0.25, 1.4), 0.62
_FAINT_REACH = 3.5  # heights
_FEW = 3  # digits that are too few to show a slope
_LEAST_WEIGHT = 0.4  # the best score among centres that are worth a close look


@dataclass(frozen=True, eq=False)
class CloseLook:
    """Points are complex numbers, in pixels of the network's input."""

    picture: np.ndarray  # grey, and `FINER`
    shown: np.ndarray  # the network's input
    cells: np.ndarray
    centres: Centres
    origin: complex  # in the source
    step: complex  # one pixel to the right, in the source

    def in_source(self, points: np.ndarray) -> np.ndarray:
        return self.origin + points * self.step


class Finder:
    def __init__(self, engine: Engine, benefit: float = 0) -> None:
        """`benefit` is added to the network's logits."""
        self._engine, self._benefit = engine, benefit

    def looks(
        self, grey: np.ndarray, is_read: Callable[[np.ndarray], np.ndarray]
    ) -> Iterator[CloseLook]:
        """One for each size of writing. `is_read` tells the points that need no further look."""
        frame, scale = Pyramid(grey), min(1, math.sqrt(_SCAN_PIXELS / grey.size))
        rough = self._scan(frame, scale)
        if rough.scores.max(initial=0) < 0.7 and scale < 0.6:  # perhaps the writing is small
            rough += self._centres(frame, min(1, 2.2 * scale))
        for _ in range(_MOST_SIZES):
            if (rough := rough[~is_read(rough.points)]).scores.max(initial=0) < _LEAST_WEIGHT:
                return
            is_chosen = _of_the_main_size(rough)
            if look := self._settled_look(frame, _with_faint_neighbours(rough[is_chosen])):
                yield look
            rough = rough[~is_chosen]

    def look_at_crop(self, grey: np.ndarray) -> CloseLook | None:
        """For a small picture that may be one digit alone, which gives the finder no context.

        All of its ink is taken to be that digit's.
        """
        height, width = grey.shape
        if not (
            SMALLEST <= height < 3 * LARGEST
            and _CROP_ASPECTS[0] < width / height < _CROP_ASPECTS[1]
        ):
            return None
        middle = complex(width, height) / 2
        rough = Centres(*(np.array([x]) for x in (middle, 0.7 * height, 1 + 0j, _CROP_SCORE)))
        look = self._look(Pyramid(grey), rough)
        centre, cells = rough.moved(-look.origin / look.step, 1 / look.step), look.cells.copy()
        finder_map.point_at(cells, centre.points[0], np.abs(look.shown.astype(int) - 128))
        return replace(look, cells=cells, centres=centre)

    def _cells(self, shown: np.ndarray) -> np.ndarray:
        cells = self._engine.run(shown[:, :, None])
        return finder_map.favoured(cells, self._benefit) if self._benefit else cells

    def _scan(self, frame: Pyramid, scale: float) -> Centres:
        found = self._centres(frame, scale)
        while min(frame.size) * scale > 1.2 * LARGEST:
            found += self._centres(frame, scale := scale / _SCAN_STEP)
        return found

    def _centres(self, frame: Pyramid, scale: float) -> Centres:
        size = [max(1, round(side * scale)) for side in frame.size]
        level = resample(frame.level(scale)[0], *size)
        rim = _SCAN_MARGIN * (min(size) < 3 * LARGEST)
        level = cv2.copyMakeBorder(level, *[rim] * 4, cv2.BORDER_CONSTANT, value=_shade_of(level))  # type: ignore[call-overload]
        least = _FAINTEST_LOGIT + self._benefit / 2
        found = finder_map.centres_in(self._cells(finder_map.as_input(level)), least)
        return found[found.heights > 0.7 * SMALLEST].moved(-complex(rim, rim) / scale, 1 / scale)

    def _settled_look(self, frame: Pyramid, rough: Centres) -> CloseLook | None:
        """It looks again while the writing is of another size or slope, or reaches the edge."""
        for _ in range(_MOST_LOOKS):
            look = self._look(frame, rough)
            if not len(seen := look.centres[look.centres.scores > _LEAST_WEIGHT]):
                return None
            seen = seen[_of_the_main_size(seen)]
            rough = seen.moved(look.origin, look.step)
            change = _step_for(rough) / look.step
            if (
                abs(math.log(abs(change))) < _SETTLED_SIZE
                and abs(cmath.phase(change**2)) < 2 * _SETTLED_TURN
                and not _reaches_the_edge(look, seen)
            ):
                break
        return look

    def _look(self, frame: Pyramid, rough: Centres) -> CloseLook:
        step = _step_for(rough)
        points = rough.points / step
        start = complex(points.real.min(), points.imag.min()) - _MARGIN * USUAL_HEIGHT
        size = complex(points.real.max(), points.imag.max()) + _MARGIN * USUAL_HEIGHT - start
        shrinking = max(1, math.sqrt(size.real * size.imag / _MOST_PIXELS))
        origin, step, size = start * step, step * shrinking, size / shrinking
        multiple = finder_map.SIDE_MULTIPLE
        width, height = (math.ceil(side / multiple) * multiple for side in (size.real, size.imag))
        picture = _cut(frame, origin, step / FINER, (FINER * width, FINER * height))
        small = cv2.resize(picture, (width, height), interpolation=cv2.INTER_AREA)
        cells = self._cells(shown := finder_map.as_input(small))
        return CloseLook(
            picture, shown, cells, finder_map.centres_in(cells, _FAINTEST_LOGIT), origin, step
        )


def _of_the_main_size(centres: Centres) -> np.ndarray:
    sizes, weights = np.log(centres.heights), centres.scores**4 * np.sqrt(centres.heights)
    tried = sizes[:: len(sizes) // 64 + 1]
    main = tried[((np.abs(tried[:, None] - sizes) < _SAME_SIZE / 2) @ weights).argmax()]
    return np.abs(sizes - main) < _SAME_SIZE


def _with_faint_neighbours(centres: Centres) -> Centres:
    """Without the faint ones that lie far from the rest. A row of 1s is often faint."""
    points = centres.points[centres.scores >= min(_LEAST_WEIGHT, centres.scores.max())]
    reach, x, y = _FAINT_REACH * centres.heights, centres.points.real, centres.points.imag
    beyond = (
        points.real.min() - x,
        x - points.real.max(),
        points.imag.min() - y,
        y - points.imag.max(),
    )
    return centres[np.maximum.reduce(beyond) < reach]


def _step_for(centres: Centres) -> complex:
    """What one pixel of a close look at this writing spans. It points rather right than left."""
    weights = centres.scores**4
    turn = cmath.phase(centres.axes @ weights) / 2
    # Slanted writing misleads the finder, and the way from each digit to the next does not.
    sure = centres[centres.scores > _LEAST_WEIGHT][:200]
    steps = (sure.points[:, None] - sure.points) * cmath.exp(-1j * turn)
    are_next = (np.abs(np.angle(steps + 1e-6j)) < _MOST_SLANT) & (
        np.abs(steps) < _NEIGHBOUR * sure.heights
    )
    if are_next.sum() >= _FEW:
        turn += cmath.phase(steps[are_next].sum())
    square = round(turn / (math.pi / 2)) * math.pi / 2
    if abs(turn - square) < (0.5 if len(centres) < _FEW else 0.03):
        turn = square
    return cmath.rect(
        math.exp(np.log(centres.heights) @ weights / weights.sum()) / USUAL_HEIGHT, turn
    )


def _reaches_the_edge(look: CloseLook, seen: Centres) -> bool:
    (height, width), points = look.shown.shape, seen.points
    rooms = points.real, width - points.real, points.imag, height - points.imag
    return bool(np.min(rooms, initial=np.inf) < _LEAST_MARGIN * USUAL_HEIGHT)


def _cut(frame: Pyramid, origin: complex, step: complex, size: tuple[int, int]) -> np.ndarray:
    level, scale = frame.level(min(1, 0.8 / abs(step)))
    # OpenCV measures from pixel centres.
    origin, step = (origin + step * (0.5 + 0.5j)) * scale - (0.5 + 0.5j), step * scale
    matrix = np.array([[step.real, -step.imag, origin.real], [step.imag, step.real, origin.imag]])
    flags = cv2.WARP_INVERSE_MAP | (cv2.INTER_CUBIC if abs(step) < 0.6 else cv2.INTER_LINEAR)
    return cv2.warpAffine(level, matrix, size, flags=flags, borderValue=_shade_of(level))


def _shade_of(level: np.ndarray) -> float:
    """What lies beyond the picture, so that a tight crop has a margin: its commonest shade."""
    some = np.sort(level[:: len(level) // 24 + 1, :: level.shape[1] // 24 + 1], axis=None)
    return float(some[len(some) // 2])
