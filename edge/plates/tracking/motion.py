"""Telling a still scene from one worth reading, for a few hundredths of a millisecond."""

import cv2
import numpy as np

from bitlens.edge.geometry import resample

_THUMBNAIL = (64, 36)
_MARGIN = 0.15  # around the zone, so that a car is tracked before it gets there
_LEAST_CHANGE, _LEAST_CHANGED_VALUES = 12, 9


class MotionDetector:
    def __init__(self, zone: list[tuple[float, float]]) -> None:
        self._low = (np.min(zone, axis=0) - _MARGIN).clip(0, 1)
        self._high = (np.max(zone, axis=0) + _MARGIN).clip(0, 1)
        self._reference: np.ndarray | None = None

    def has_changed(self, image: np.ndarray) -> bool:
        """Whether the zone differs from when it last changed, so that a slow creep adds up."""
        (left, top), (right, bottom) = (
            (corner * image.shape[1::-1]).astype(int) for corner in (self._low, self._high)
        )
        thumbnail = resample(image[top : bottom + 1, left : right + 1], *_THUMBNAIL)
        changed = self._reference is None or (
            np.count_nonzero(cv2.absdiff(thumbnail, self._reference) > _LEAST_CHANGE)
            >= _LEAST_CHANGED_VALUES
        )
        if changed:
            self._reference = thumbnail
        return bool(changed)
