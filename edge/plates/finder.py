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
from bitlens.edge.geometry import box_quad, overlap, quad_size, rectify, resample
from bitlens.edge.plates import finder_map
from bitlens.edge.plates.finder_map import CLOSE_LOOK_PLATE, CORNERS, OFFSET_UNIT, SCORE, STRIDE
from bitlens.edge.plates.region import Region

_SCAN_PIXELS = 64_000  # what a frame is shrunk to, within the next three limits
_LARGEST_SCALE = 0.5
_SMALLEST_SCALE = 0.25  # a 60 px plate is then 15 px wide
_MOST_SCAN_PIXELS = 520_000  # a 4K frame at that scale
_LEVEL_STEP = 4  # between scans; the network spans a factor of 8 in plate width
_CANDIDATE_LOGIT = -1.4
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

    def scan(self, image: np.ndarray) -> list[np.ndarray]:
        """Rough quads that may be plates, likeliest first."""
        found = []
        for level in _levels(image):
            cells = self._engine.run(_padded(level))
            ratio = np.array(image.shape[1::-1], np.float32) / level.shape[1::-1]
            for row, column in zip(*np.nonzero(cells[:, :, SCORE] > _CANDIDATE_LOGIT), strict=True):
                cell = cells[row, column]
                quad = _corners(cell, column, row) * ratio
                found.append((cell[SCORE], quad.astype(np.float32)))
        quads: list[np.ndarray] = []
        for _, quad in sorted(found, key=lambda entry: -entry[0])[: 4 * _MOST_CANDIDATES]:
            if not any(_same_plate(quad, other) for other in quads):
                quads.append(quad)
        return quads[:_MOST_CANDIDATES]

    def look_closely(self, image: np.ndarray, quad: np.ndarray) -> Candidate | None:
        """The plate at or near `quad`, or None. It looks again while the answer keeps moving."""
        candidate = None
        for _ in range(_MOST_LOOKS):
            candidate = self._look(image, quad)
            if candidate is None:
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
        if best < _CANDIDATE_LOGIT:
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
            1 / (1 + math.exp(-best)),
            [
                self._foldings[index]
                for index in np.argsort(-folding_logits)
                if folding_logits[index] > folding_logits.max() - 4
            ],
            self._colours[int(cell[self._colour_channels].argmax())],
        )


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
    level = _brightened(resample(image, math.ceil(width * scale), math.ceil(height * scale)))
    yield level
    while min(level.shape[1], 5 * level.shape[0]) > 0.85 * finder_map.LARGEST_PLATE:
        level = resample(level, *(math.ceil(side / _LEVEL_STEP) for side in level.shape[1::-1]))
        yield level


def _padded(level: np.ndarray) -> np.ndarray:
    below, right = (-side % STRIDE for side in level.shape[:2])
    return cv2.copyMakeBorder(level, 0, below, 0, right, cv2.BORDER_CONSTANT)


def _brightened(picture: np.ndarray) -> np.ndarray:
    """Lifts a night picture, whose detail would fall between two activation levels."""
    mean = max(cv2.mean(picture[::4])[:3])
    if mean >= _DARK_MEAN:
        return picture
    return cv2.convertScaleAbs(picture, alpha=min(4.0, math.sqrt(_DARK_MEAN / max(mean, 1))))
