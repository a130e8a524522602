"""Pieces of a frame, cut out for zxing-cpp to read."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from bitlens.edge.codes.finder import Patch
from bitlens.edge.geometry import Pyramid, box_quad, warp_matrix

_BLOCK = 8  # zxing-cpp thresholds by blocks. Keeping to them gives the bits that it would get.
_NEARLY_LEVEL = math.radians(2)
_ENOUGH_PIXELS = 12_000  # to tell the direction of bars


@dataclass(frozen=True, eq=False)
class View:
    image: np.ndarray
    corner: complex  # its top left, in the frame
    step: complex  # one pixel to the right, in the frame

    def in_frame(self, points: np.ndarray) -> np.ndarray:
        moved = self.corner + self.step * (points @ (1, 1j))
        return np.column_stack([moved.real, moved.imag]).astype(np.float32)


def level_view(grey: Pyramid, patch: Patch, scale: float, margin: float) -> View:
    """The box around a patch, with a margin of this many of the frame's pixels."""
    level, level_scale = grey.level(scale)
    low = (patch.centres.min(axis=0) - margin) * level_scale
    left, top = (low.clip(0, np.array(level.shape[::-1]) - 1) // _BLOCK * _BLOCK).astype(int)
    high = (patch.centres.max(axis=0) + margin) * level_scale
    right, bottom = (np.ceil(high / _BLOCK) * _BLOCK).astype(int)
    image, zoom = level[top:bottom, left:right], scale / level_scale
    if zoom != 1:
        image = cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)
    return View(image, complex(left, top) / level_scale, 1 / scale)


def upright_view(grey: Pyramid, patch: Patch, scale: float, margin: float) -> View:
    """The same, turned so that its bars are upright or level. zxing-cpp scans only those ways."""
    angle = _across_bars(level_view(grey, patch, min(1, scale), patch.cell / 4).image)
    if abs(math.remainder(angle, math.pi / 2)) < _NEARLY_LEVEL:
        return level_view(grey, patch, scale, margin)
    heading = complex(math.cos(angle), math.sin(angle))
    turned = patch.centres @ (1, 1j) / heading
    corner = complex(turned.real.min() - margin, turned.imag.min() - margin) * heading
    extents = np.ptp(turned.real), np.ptp(turned.imag)
    width, height = (math.ceil((extent + 2 * margin) * scale) for extent in extents)
    view = View(np.empty((height, width), np.uint8), corner, heading / scale)
    level, level_scale = grey.level(scale)
    whole = box_quad(0, 0, width, height)
    matrix = warp_matrix(view.in_frame(whole) * np.float32(level_scale), whole)
    cv2.warpAffine(level, matrix[:2], (width, height), view.image, borderMode=cv2.BORDER_REPLICATE)
    return view


def _across_bars(image: np.ndarray) -> float:
    """The direction in which a picture changes most, from the structure tensor of its middle."""
    spare = max(0, 1 - math.sqrt(_ENOUGH_PIXELS / image.size)) / 4
    top, left = (int(side * spare) for side in image.shape)
    middle = image[top : len(image) - top, left : image.shape[1] - left]
    x, y = (cv2.Scharr(middle, cv2.CV_32F, *order).ravel() for order in ((1, 0), (0, 1)))
    return math.atan2(2 * x @ y, x @ x - y @ y) / 2
