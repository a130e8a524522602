"""The shrunken frames that a detector scans."""

import math
from collections.abc import Iterator

import cv2
import numpy as np

from bitlens.edge.geometry import Pyramid

_SMALLEST_SCALE = 0.25  # so that small things are still found in a large frame
_MOST_PIXELS = 520_000  # a 4K frame at that scale
_LEVEL_STEP = 4  # between scans; a detector spans a factor of about 8 in size
DARK_MEAN = 60


def scan_levels(
    frame: Pyramid, pixels: int, largest_scale: float, last_scale: float
) -> Iterator[tuple[np.ndarray, float]]:
    """The frame at about `pixels`, then at ever smaller sizes until `last_scale` is reached.

    Each comes with the source pixels that one of its pixels spans.
    """
    area = frame.image.shape[0] * frame.image.shape[1]
    scale = min(max(math.sqrt(pixels / area), _SMALLEST_SCALE), largest_scale)
    scale = min(scale, math.sqrt(_MOST_PIXELS / area))
    while True:
        level, level_scale = frame.level(scale)
        if (factor := scale / level_scale) < 1 and min(level.shape[:2]) > 1:
            level = cv2.resize(level, None, fx=factor, fy=factor, interpolation=cv2.INTER_LINEAR)
        yield brightened(level), 1 / scale
        if scale <= last_scale:
            return
        scale /= _LEVEL_STEP


def padded(level: np.ndarray, stride: int) -> np.ndarray:
    """Black below and to the right, up to a multiple of a network's stride."""
    below, right = (-side % stride for side in level.shape[:2])
    return cv2.copyMakeBorder(level, 0, below, 0, right, cv2.BORDER_CONSTANT)


def brightened(picture: np.ndarray) -> np.ndarray:
    """Lifts a night picture, whose detail would fall between two activation levels."""
    mean = max(cv2.mean(picture[::4])[:3])
    if mean >= DARK_MEAN:
        return picture
    return cv2.convertScaleAbs(picture, alpha=min(4.0, math.sqrt(DARK_MEAN / max(mean, 1))))
