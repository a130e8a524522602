"""Other views of a document whose words could not be read as it lay."""

import math
from collections.abc import Iterator

import cv2
import numpy as np

from bitlens.edge.geometry import Pyramid, box_quad, image_quad, quad_size, warp_matrix

_PIXELS = 500_000
_PAPER = (900, 600)  # near enough to the shape of every kind
_STRETCHES = (1.7, 1 / 1.7, 1.0)  # edges tell the shear, but not how far a side is foreshortened
_LEAST_ANGLE = 35  # degrees between a page's two directions


def view_of(image: np.ndarray, outline: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The paper from straight above, and the matrix that turns its directions back."""
    width, height = quad_size(outline)
    size = _PAPER if width > height else _PAPER[::-1]
    a, b, c, d = outline
    back = np.column_stack([b - a + c - d, d - a + c - b]) / (width + height)
    level, scale = Pyramid(image).level(math.sqrt(math.prod(size) / (width * height + 1)))
    matrix = warp_matrix(outline * np.float32(scale), box_quad(0, 0, *size))
    view = cv2.warpPerspective(level, matrix, size, None, cv2.INTER_CUBIC, cv2.BORDER_REPLICATE)
    return view, back


def untilted_views(area: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Rules, edges and Chinese strokes run two ways. Each view puts those at right angles,
    and comes with the matrix that turns its directions back into the area's."""
    area = Pyramid(area).level(math.sqrt(_PIXELS / math.prod(area.shape[:2])))[0]
    level = np.linalg.inv(directions(area))
    for stretch in _STRETCHES:
        matrix = np.diag([1, stretch]) @ level
        corners = image_quad(area) @ matrix.T
        scale = min(3, math.sqrt(2 * _PIXELS / np.ptp(corners, axis=0).prod()))
        size = np.ceil(np.ptp(corners, axis=0) * scale).astype(int).tolist()
        affine = np.column_stack([matrix, -corners.min(axis=0)]) * scale
        view = cv2.warpAffine(area, affine, size, None, cv2.INTER_CUBIC, borderValue=cv2.mean(area))
        yield view, np.linalg.inv(matrix)


def directions(area: np.ndarray, weights: np.ndarray | float = 1) -> np.ndarray:
    """As columns: the commonest direction of edges, and the commonest well clockwise of it."""
    grey = cv2.GaussianBlur(cv2.cvtColor(area, cv2.COLOR_BGR2GRAY).astype(np.float32), (0, 0), 0.8)
    slopes = cv2.Scharr(grey, -1, 1, 0), cv2.Scharr(grey, -1, 0, 1)
    strengths, degrees = cv2.cartToPolar(*slopes, angleInDegrees=True)
    votes = np.bincount(
        (degrees.ravel() + 90.5).astype(int) % 180, (strengths**2 * weights).ravel(), 180
    )
    votes = np.convolve(np.pad(votes, 3, "wrap"), (1, 2, 3, 4, 3, 2, 1), "valid")
    first = int(np.argmax(votes))
    apart = _LEAST_ANGLE + int(np.roll(votes, -first)[_LEAST_ANGLE:-_LEAST_ANGLE].argmax())
    angles = np.radians([first, first + apart])
    return np.array([np.cos(angles), np.sin(angles)])
