"""The small picture in which the finder sees a candidate again. Points are x + iy."""

from dataclasses import dataclass

import cv2
import numpy as np

from bitlens.edge.geometry import Pyramid, box_quad
from bitlens.edge.plates.default.settings import Settings
from bitlens.edge.plates.finder_map import as_quad

# The heights at which a plate is shown, for a width of 1. The second is a motorcycle's.
FLATTEST, TALLEST = 16 / 72, 46 / 72
# A plate is steep if one edge is this much longer than its opposite, or its ends lean this far.
TAPER, LEAN = 1.25, 0.55
TOO_TALL = 1.15 * TALLEST
_FROM_CENTRES = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])


def across(points: list[complex]) -> complex:
    """From a plate's left edge to its right."""
    return (points[1] - points[0] + points[2] - points[3]) / 2


def is_steep(points: list[complex]) -> bool:
    """Whether turning and scaling alone would leave the plate far from a rectangle."""
    left, right = points[3] - points[0], points[2] - points[1]
    down = (left + right) / 2 / (across(points) or 1)
    shorter, longer = sorted((abs(left), abs(right)))
    is_too_tall = down.imag > TOO_TALL
    return longer > TAPER * shorter or abs(down.real) > LEAN * down.imag or is_too_tall


@dataclass(frozen=True, eq=False)
class View:
    to_frame: np.ndarray  # a homography
    scale: float  # about how many of its pixels one of the frame's gives
    size: tuple[int, int]  # width and height

    @classmethod
    def of(cls, points: list[complex], undo_perspective: bool, settings: Settings) -> "View":
        """With the plate level and in the middle. Its proportions are kept as far as they fit,
        because they help to tell its kind."""
        (height, width), plate = settings.close_look_size, settings.close_look_plate
        step = across(points) / plate  # one pixel of the view, in the frame
        if not undo_perspective:
            origin = sum(points) / 4 - step * complex(width, height) / 2
            rows = [step.real, -step.imag, origin.real], [step.imag, step.real, origin.imag]
            return cls(np.array([*rows, (0, 0, 1)]), 1 / abs(step), (width, height))
        ends = abs(points[3] - points[0]), abs(points[2] - points[1])
        tall = min(max(min(ends) / abs(step), FLATTEST * plate), TALLEST * plate)
        left, top = (width - plate) / 2, (height - tall) / 2
        upright = box_quad(left, top, width - left, height - top)
        to_frame = cv2.getPerspectiveTransform(upright, as_quad(points))
        return cls(to_frame, 1 / abs(step), (width, height))

    def cut(self, frame: Pyramid) -> np.ndarray:
        """What lies outside the frame is black."""
        image, scale = frame.level(self.scale)
        # OpenCV measures from pixel centres.
        to_level = np.array([[scale, 0, -0.5], [0, scale, -0.5], [0, 0, 1]])
        matrix = to_level @ self.to_frame @ _FROM_CENTRES
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        if self.to_frame[2, 0] == self.to_frame[2, 1] == 0:
            return cv2.warpAffine(image, matrix[:2], self.size, flags=flags)
        return cv2.warpPerspective(image, matrix, self.size, flags=flags)

    def in_frame(self, points: list[complex]) -> list[complex]:
        (a, b, c), (d, e, f), (g, h, i) = self.to_frame.tolist()
        return [
            complex(a * p.real + b * p.imag + c, d * p.real + e * p.imag + f)
            / max(g * p.real + h * p.imag + i, 1e-3)
            for p in points
        ]
