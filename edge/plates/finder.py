"""Finding plates: a scan of the shrunken frame, then a close look at each candidate.

One network does both. Seen again level and at a fixed size, a candidate gets corners that are
precise however small it was in the scan, and a score that weeds out most false ones.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from bitlens.edge.engines import Engine
from bitlens.edge.geometry import box_quad, halve, overlap, quad_size, rectify
from bitlens.edge.plates import finder_map
from bitlens.edge.plates.finder_map import CLOSE_LOOK_PLATE, CORNERS, OFFSET_UNIT, SCORE, STRIDE
from bitlens.edge.plates.region import Region

_SCAN_PIXELS = 64_000  # what a frame is shrunk to, within the next three limits
_LARGEST_SCALE = 0.5
_SMALLEST_SCALE = 0.25  # a 60 px plate is then 15 px wide
_MOST_SCAN_PIXELS = 520_000  # a 4K frame at that scale
_LEVEL_STEP = 4  # between scans; the network spans a factor of 8 in plate width
_LEAST_LOGIT = -1.4
_MOST_CANDIDATES = 100
_VIEW_WIDTH, _VIEW_HEIGHT = 128, 64
_MOST_LOOKS = 3
_DARK_MEAN = 60


@dataclass(frozen=True, eq=False)
class Candidate:
    quad: np.ndarray
    score: float
    foldings: list[str]  # the plausible ones, likeliest first
    colour: str | None

    @property
    def is_doubtful(self) -> bool:
        return self.score < 0.5


class Finder:
    def __init__(self, engine: Engine, region: Region) -> None:
        self._engine = engine
        self._foldings, self._colours = list(region.foldings), finder_map.colour_classes(region)
        self._folding_channels = finder_map.folding_channels(region)
        self._colour_channels = finder_map.colour_channels(region)

    def scan(self, image: np.ndarray) -> Iterator[Candidate]:
        """Rough places that may be plates, likeliest first. Stopping early saves work."""
        found = []
        for level in _levels(image):
            cells = self._engine.run(_padded(level))
            ratio = np.array(image.shape[1::-1]) / level.shape[1::-1]
            rows, columns = np.nonzero(cells[:, :, SCORE] > _LEAST_LOGIT)
            logits = cells[rows, columns, SCORE].tolist()
            places = zip(logits, rows.tolist(), columns.tolist(), strict=True)
            found += [(*place, cells, ratio) for place in places]
        quads: list[np.ndarray] = []
        for logit, row, column, cells, ratio in sorted(found, key=lambda entry: -entry[0]):
            quad = (_corners(cells[row, column], column, row) * ratio).astype(np.float32)
            if not any(_same_plate(quad, other) for other in quads):
                yield Candidate(quad, _chance(logit), self._foldings, None)
                quads.append(quad)
            if len(quads) == _MOST_CANDIDATES:
                return

    def look_closely(self, image: np.ndarray, quad: np.ndarray) -> Candidate | None:
        """The plate at or near `quad`, or None. It looks again while the answer keeps moving."""
        candidate = None
        for _ in range(_MOST_LOOKS):
            candidate = self._look(image, quad)
            if candidate is None or candidate.is_doubtful:
                break
            moved = np.abs(candidate.quad - quad).max()
            quad = candidate.quad
            if moved < 0.15 * quad_size(quad)[0]:
                break
        return candidate

    def _look(self, image: np.ndarray, quad: np.ndarray) -> Candidate | None:
        across = (quad[1] - quad[0] + quad[2] - quad[3]) / (2 * CLOSE_LOOK_PLATE)
        if math.hypot(*across) < 0.1:
            return None
        axes = np.array([across, (-across[1], across[0])])
        origin = (
            quad.mean(axis=0) - np.array([_VIEW_WIDTH / 2, _VIEW_HEIGHT / 2], np.float32) @ axes
        )
        window = box_quad(0, 0, _VIEW_WIDTH, _VIEW_HEIGHT) @ axes + origin
        view = rectify(image, window, _VIEW_WIDTH, _VIEW_HEIGHT, cv2.BORDER_CONSTANT)
        # The plate should be in the middle. Cells further out may belong to its neighbours.
        cells = self._engine.run(_brightened(view))[1:3, 2:6]
        best = float(cells[:, :, SCORE].max())
        if best < _LEAST_LOGIT:
            return None
        weights = 1 / (1 + np.exp(-cells[:, :, SCORE].clip(-30, 30)))
        weights = np.square(weights * (weights > 0.5 * weights.max()))
        weights /= weights.sum()
        cell = weights.ravel() @ cells.reshape(weights.size, -1)
        column, row = weights.sum(axis=0) @ (2, 3, 4, 5), weights.sum(axis=1) @ (1, 2)
        found = (_corners(cell, column, row) @ axes + origin).astype(np.float32)
        if not cv2.isContourConvex(found) or cv2.contourArea(found, oriented=True) < 30:
            return None
        folding_logits = cell[self._folding_channels]
        return Candidate(
            found,
            _chance(best),
            [
                self._foldings[index]
                for index in np.argsort(-folding_logits)
                if folding_logits[index] > folding_logits.max() - 4
            ],
            self._colours[int(cell[self._colour_channels].argmax())],
        )


def _chance(logit: float) -> float:
    return 1 / (1 + math.exp(-logit))


def _corners(cell: np.ndarray, column: float, row: float) -> np.ndarray:
    centre = ((column + 0.5) * STRIDE, (row + 0.5) * STRIDE)
    return cell[CORNERS].reshape(4, 2) * OFFSET_UNIT + centre


def _same_plate(first: np.ndarray, second: np.ndarray) -> bool:
    # A box of another size is kept: it may be the whole of a plate where this is a part.
    return (
        overlap(first, second) > 0.5
        and 0.6 < quad_size(first)[0] / max(quad_size(second)[0], 1e-3) < 1.67
    )


def _levels(image: np.ndarray) -> Iterator[np.ndarray]:
    """The frame at ever smaller sizes, until a plate that fills it is small enough to find."""
    height, width = image.shape[:2]
    scale = min(max(math.sqrt(_SCAN_PIXELS / (height * width)), _SMALLEST_SCALE), _LARGEST_SCALE)
    scale = min(scale, math.sqrt(_MOST_SCAN_PIXELS / (height * width)))
    level = _brightened(_shrunk(image, scale))
    yield level
    while min(level.shape[1], 5 * level.shape[0]) > 0.85 * finder_map.LARGEST_PLATE:
        level = _shrunk(level, 1 / _LEVEL_STEP)
        yield level


def _shrunk(image: np.ndarray, scale: float) -> np.ndarray:
    size = [max(1, int(side * scale)) for side in image.shape[1::-1]]
    while image.shape[1] >= 2 * size[0] and image.shape[0] >= 2 * size[1]:
        image = halve(image)
    return cv2.resize(image, size, interpolation=cv2.INTER_LINEAR)


def _padded(level: np.ndarray) -> np.ndarray:
    below, right = (-side % STRIDE for side in level.shape[:2])
    return cv2.copyMakeBorder(level, 0, below, 0, right, cv2.BORDER_CONSTANT)


def _brightened(picture: np.ndarray) -> np.ndarray:
    """Lifts a night picture, whose detail would fall between two activation levels."""
    mean = max(cv2.mean(picture[::4])[:3])
    if mean >= _DARK_MEAN:
        return picture
    return cv2.convertScaleAbs(picture, alpha=min(4.0, math.sqrt(_DARK_MEAN / max(mean, 1))))
