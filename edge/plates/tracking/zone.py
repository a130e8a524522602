"""The part of the picture in which plates count."""

from collections.abc import Sequence

import cv2
import numpy as np

from bitlens.edge.errors import InputError
from bitlens.edge.geometry import UNIT_SQUARE, box_quad
from bitlens.edge.plates.reader import Plate

Points = Sequence[Sequence[float]]


class Zone:
    """A polygon in fractions of the picture. Two points are opposite corners of a box."""

    def __init__(self, points: Points | None) -> None:
        try:
            given = UNIT_SQUARE if points is None else np.array(points, np.float32)
        except (TypeError, ValueError):
            given = np.empty(0)
        if given.ndim != 2 or given.shape[1] != 2 or not ((given >= 0) & (given <= 1)).all():
            raise InputError("a zone is x, y points, in fractions of the picture from 0 to 1")
        self.points = box_quad(*given.ravel().tolist()) if len(given) == 2 else given
        if len(given) < 2 or cv2.contourArea(self.points) < 1e-6:
            raise InputError("the zone has no area: give a box's two corners, or points in order")
        self.is_everything = points is None

    def holds(self, plate: Plate, image: np.ndarray) -> bool:
        """Whether the plate's centre is in it."""
        if self.is_everything:
            return True
        centre = np.mean(plate.corners, axis=0) / image.shape[1::-1]
        return cv2.pointPolygonTest(self.points, centre.tolist(), False) >= 0
