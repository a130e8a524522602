"""Other views of a document whose words could not be read as it lay."""

import math
from collections.abc import Iterator

import cv2
import numpy as np

from bitlens.edge.geometry import Pyramid, image_quad

_PIXELS = 500_000
_STRETCHES = (1.7, 1 / 1.7, 1.0)  # edges tell the shear, but not how far a side is foreshortened
_LEAST_ANGLE = 35  # degrees between a page's two directions


def untilted_views(area: np.ndarray) -> Iterator[np.ndarray]:
    """Rules, edges and Chinese strokes run two ways. Each view puts those at right angles."""
    area = Pyramid(area).level(math.sqrt(_PIXELS / math.prod(area.shape[:2])))[0]
    level = np.linalg.inv(_directions(area))
    for stretch in _STRETCHES:
        matrix = np.diag([1, stretch]) @ level
        corners = image_quad(area) @ matrix.T
        scale = min(3, math.sqrt(2 * _PIXELS / np.ptp(corners, axis=0).prod()))
        size = np.ceil(np.ptp(corners, axis=0) * scale).astype(int).tolist()
        affine = np.column_stack([matrix, -corners.min(axis=0)]) * scale
        yield cv2.warpAffine(area, affine, size, None, cv2.INTER_CUBIC, borderValue=cv2.mean(area))


def _directions(area: np.ndarray) -> np.ndarray:
    """As columns: the commonest direction of edges, and the commonest well clockwise of it."""
    grey = cv2.GaussianBlur(cv2.cvtColor(area, cv2.COLOR_BGR2GRAY).astype(np.float32), (0, 0), 0.8)
    slopes = cv2.Scharr(grey, -1, 1, 0), cv2.Scharr(grey, -1, 0, 1)
    strengths, degrees = cv2.cartToPolar(*slopes, angleInDegrees=True)
    votes = np.bincount((degrees.ravel() + 90.5).astype(int) % 180, strengths.ravel() ** 2, 180)
    votes = np.convolve(np.pad(votes, 3, "wrap"), (1, 2, 3, 4, 3, 2, 1), "valid")
    first = int(np.argmax(votes))
    apart = _LEAST_ANGLE + int(np.roll(votes, -first)[_LEAST_ANGLE:-_LEAST_ANGLE].argmax())
    angles = np.radians([first, first + apart])
    return np.array([np.cos(angles), np.sin(angles)])
