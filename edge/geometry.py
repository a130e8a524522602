"""Quadrilaterals and resampling.

A quad is a 4×2 float32 array, clockwise from the top left. Coordinates measure from the image's
edge, so the first pixel's centre is (0.5, 0.5) and scaling an image just scales its quads.
"""

import math

import cv2
import numpy as np


def box_quad(left: float, top: float, right: float, bottom: float) -> np.ndarray:
    return np.array([[left, top], [right, top], [right, bottom], [left, bottom]], np.float32)


UNIT_SQUARE = box_quad(0, 0, 1, 1)
LEAST_CROP_WIDTH, CROP_ASPECTS = 30, (1.3, 6)
CUT_DETAIL = 0.7  # the least pixels of a pyramid's level for each one of a cut, along a side
OVERSAMPLED = 1.5  # a quad that is this many times as wide as its cut is cut at twice the size


def image_quad(image: np.ndarray) -> np.ndarray:
    return box_quad(0, 0, image.shape[1], image.shape[0])


def could_be_crop(image: np.ndarray) -> bool:
    """Whether a picture has the shape of a plate that was cut out of another."""
    height, width = image.shape[:2]
    return width >= LEAST_CROP_WIDTH and CROP_ASPECTS[0] < width / height < CROP_ASPECTS[1]


def quad_size(quad: np.ndarray) -> tuple[float, float]:
    """The mean width and mean height."""
    a, b, c, d = quad.tolist()
    return (math.dist(a, b) + math.dist(d, c)) / 2, (math.dist(a, d) + math.dist(b, c)) / 2


def within(quad: np.ndarray, fractions: np.ndarray) -> np.ndarray:
    """Points given in fractions of a quad's own width and height, in the quad's coordinates."""
    matrix = cv2.getPerspectiveTransform(UNIT_SQUARE, quad)
    return cv2.perspectiveTransform(fractions[None], matrix)[0]


def overlap(first: np.ndarray, second: np.ndarray) -> float:
    """The share of the smaller quad's bounding box that lies inside the other's."""
    area, spans = [1.0, 1.0], 1.0
    for a, b in zip(first.T.tolist(), second.T.tolist(), strict=True):
        spans *= max(0.0, min(max(a), max(b)) - max(min(a), min(b)))
        area = [area[0] * (max(a) - min(a)), area[1] * (max(b) - min(b))]
    return spans / max(min(area), 1e-6)


def crop_around(
    image: np.ndarray, quad: np.ndarray, margin: float | np.ndarray = 0
) -> tuple[np.ndarray, np.ndarray]:
    """A view of the box around a quad, as far as it lies in the image, and the quad in that view.

    `margin` is in pixels: one number, or one for x and one for y.
    """
    left, top = np.maximum(quad.min(axis=0) - margin, 0).astype(int).tolist()
    right, bottom = np.ceil(np.maximum(quad.max(axis=0) + margin, 0)).astype(int).tolist()
    return image[top:bottom, left:right], quad - np.array([left, top], np.float32)


def resample(image: np.ndarray, width: int, height: int, *, exact: bool = False) -> np.ndarray:
    """Resize without aliasing: linearly to twice the size, then by averaging pairs.

    `INTER_AREA` alone gives much the same picture, but is five times slower at odd ratios.
    An `exact` result is the same on ARM and x86, and takes about four times as long.
    """
    linear = cv2.INTER_LINEAR_EXACT if exact else cv2.INTER_LINEAR
    if image.shape[1] < 1.5 * width:
        return cv2.resize(image, (width, height), interpolation=linear)
    doubled = cv2.resize(image, (2 * width, 2 * height), interpolation=linear)
    return cv2.resize(doubled, (width, height), interpolation=cv2.INTER_AREA)


def halve(image: np.ndarray) -> np.ndarray:
    """Average each 2×2 block, which OpenCV does as fast as memory allows. An odd edge is lost."""
    height, width = max(1, image.shape[0] // 2), max(1, image.shape[1] // 2)
    even = image[: 2 * height, : 2 * width]
    return cv2.resize(even, (width, height), interpolation=cv2.INTER_AREA)


class Pyramid:
    """An image and its halvings, each made when it is first needed."""

    def __init__(self, image: np.ndarray) -> None:
        self.size = image.shape[1], image.shape[0]
        self._start_from(image, 0)

    def _start_from(self, image: np.ndarray, depth: int) -> None:
        # The finest level that is at hand. Only a draft's is less than the whole size.
        self.image, self.depth, self.scale, self._levels = image, depth, 0.5**depth, [image]

    @staticmethod
    def depth_for(scale: float) -> int:
        return max(0, int(-math.log2(scale) + 1e-6))

    def sharpen(self, scale: float) -> bool:
        """Bring a level of at least this scale to hand. Returns whether there was one to bring."""
        return False

    def level(self, scale: float) -> tuple[np.ndarray, float]:
        """The smallest halving at hand that is no smaller than this scale, and its own scale."""
        halvings = max(0, self.depth_for(scale) - self.depth)
        while len(self._levels) <= halvings:
            self._levels.append(halve(self._levels[-1]))
        return self._levels[halvings], self.scale * 0.5**halvings

    def cut(self, quad: np.ndarray, width: int, height: int) -> np.ndarray:
        """A quad of any size as an upright rectangle, from a level that will not alias much."""
        level, scale = self.level(
            CUT_DETAIL * math.sqrt(width * height / (math.prod(quad_size(quad)) + 1))
        )
        matrix = warp_matrix(quad * np.float32(scale), box_quad(0, 0, width, height))
        return cv2.warpPerspective(level, matrix, (width, height), borderMode=cv2.BORDER_REPLICATE)


def warp_matrix(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The homography between two quads as OpenCV's warps want it, from pixel centres."""
    return cv2.getPerspectiveTransform(source - np.float32(0.5), target - np.float32(0.5))


def rectify(image: np.ndarray, quad: np.ndarray, width: int, height: int) -> np.ndarray:
    """Cut a quad out as an upright rectangle. The cost does not depend on the image's size."""
    oversampling = 2 if quad_size(quad)[0] > OVERSAMPLED * width else 1
    size = (width * oversampling, height * oversampling)
    matrix = warp_matrix(quad, box_quad(0, 0, *size))
    cut = cv2.warpPerspective(
        image, matrix, size, flags=cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
    )
    if oversampling == 1:
        return cut
    return cv2.resize(cut, (width, height), interpolation=cv2.INTER_AREA)


def bounding_box(quad: np.ndarray) -> np.ndarray:
    """Left, top, right and bottom."""
    return np.concatenate([quad.min(axis=0), quad.max(axis=0)])


def box_overlaps(box: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Intersection over union of one bounding box with each of many."""
    spans = np.minimum(box[2:], boxes[:, 2:]) - np.maximum(box[:2], boxes[:, :2])
    (wide, tall), (widths, heights) = spans.clip(0).T, (boxes[:, 2:] - boxes[:, :2]).T
    return wide * tall / ((box[2:] - box[:2]).prod() + widths * heights - wide * tall)


Corners = tuple[tuple[float, float], ...]


def as_corners(quad: np.ndarray) -> Corners:
    """A quad as results give it."""
    return tuple((round(x, 1), round(y, 1)) for x, y in quad.tolist())
