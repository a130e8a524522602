"""The network's input, a cell: one digit in light ink on black, placed as MNIST places it."""

import cv2
import numpy as np

SIDE, DIGIT_SIDE = 28, 20
# The network gives these features, then a logit for each digit and one for anything else.
FEATURES, NOT_A_DIGIT = 64, 10
_THINNEST_STROKE = 0.085  # of a digit's height. A ballpoint's line would vanish in 20 pixels.


def make_cell(ink: np.ndarray) -> np.ndarray:
    """Fit uint8 ink into 20 pixels, with its centre of mass in the middle of the cell."""
    left, top, width, height = cv2.boundingRect(ink)
    if width == 0:
        return np.zeros((SIDE, SIDE), np.uint8)
    ink = _thickened(ink[top : top + height, left : left + width])
    scale = DIGIT_SIDE / max(ink.shape)
    size = [max(1, round(side * scale)) for side in ink.shape[::-1]]
    ink = cv2.resize(ink, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR)
    ink = cv2.convertScaleAbs(ink, alpha=255 / max(1, ink.max()))
    moments = cv2.moments(ink)
    x, y = (round(SIDE / 2 - moments[axis] / max(moments["m00"], 1)) for axis in ("m10", "m01"))
    return cv2.warpAffine(ink, np.array([[1.0, 0, x], [0, 1, y]]), (SIDE, SIDE))


def _thickened(ink: np.ndarray) -> np.ndarray:
    solid = (ink > ink.max() // 2).view(np.uint8)
    outlines = cv2.findContours(solid, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
    stroke = 2 * int(solid.sum()) / sum(map(len, outlines))
    reach = round((_THINNEST_STROKE * max(ink.shape) - stroke) / 2)
    if reach < 1:
        return ink
    pen = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * reach + 1,) * 2)
    return cv2.dilate(np.pad(ink, reach), pen)
