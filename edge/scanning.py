"""The shrunken frames that a detector scans."""

import math
from collections.abc import Iterator
from typing import Annotated

import cv2
import numpy as np
from msgspec import Meta, Struct

from bitlens.edge.geometry import Pyramid
from bitlens.edge.runtime.metadata import Count, Positive

_MOST_PIXELS = 520_000  # a 4K frame at the smallest scale


class Brightening(Struct, frozen=True):
    """Lifts a night picture, whose detail would fall between two activation levels."""

    dark_mean: Positive = 60
    most_gain: Positive = 4

    def __call__(self, picture: np.ndarray) -> np.ndarray:
        mean = max(cv2.mean(picture[::4])[:3])
        if mean >= self.dark_mean:
            return picture
        gain = min(self.most_gain, math.sqrt(self.dark_mean / max(mean, 1)))
        return cv2.convertScaleAbs(picture, alpha=gain)


brightened = Brightening()  # as in training


class Scan(Struct, frozen=True):
    pixels: Count  # at which a frame is scanned first, if that is between these two scales
    largest_scale: Positive
    smallest_scale: Positive = 0.25  # so that small things are still found in a large frame
    step: Annotated[float, Meta(gt=1)] = 4  # a detector spans a factor of about 8 in size

    def levels(self, frame: Pyramid, last_scale: float) -> Iterator[tuple[np.ndarray, float]]:
        """The frame at ever smaller sizes, until `last_scale` is reached.

        Each comes with the source pixels that one of its pixels spans.
        """
        area = math.prod(frame.size)
        scale = min(max(math.sqrt(self.pixels / area), self.smallest_scale), self.largest_scale)
        scale = min(scale, math.sqrt(_MOST_PIXELS / area))
        while True:
            frame.sharpen(scale)
            level, level_scale = frame.level(scale)
            if (factor := scale / level_scale) < 1 and min(level.shape[:2]) > 1:
                level = cv2.resize(level, None, fx=factor, fy=factor)
            yield level, 1 / scale
            if scale <= last_scale:
                return
            scale /= self.step


def padded(level: np.ndarray, stride: int) -> np.ndarray:
    """Black below and to the right, up to a multiple of a network's stride."""
    below, right = (-side % stride for side in level.shape[:2])
    return cv2.copyMakeBorder(level, 0, below, 0, right, cv2.BORDER_CONSTANT)
