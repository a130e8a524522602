"""Comparing small pictures of a lane, held as logarithms so that light adds to them."""

import cv2
import numpy as np

from bitlens.edge.geometry import resample

COLUMNS = 128
CHANGE, EDGE = 0.15, 0.3  # differences of logarithms
_LOGARITHM = np.log(np.arange(256, dtype=np.float32) + 12)  # the offset quietens dark noise
_SQUARE = np.ones((3, 3), np.uint8)
_MOST_CORNERS, _LEAST_CORNERS = 60, 4
_LEAST_KNOCK, _GREATEST_KNOCK = 0.5, 20  # pixels


def thumbnail(image: np.ndarray) -> np.ndarray:
    rows = max(1, round(image.shape[0] * COLUMNS / image.shape[1]))
    return cv2.LUT(resample(image, COLUMNS, rows), _LOGARITHM)


def largest(channels: np.ndarray) -> np.ndarray:
    blue, green, red = cv2.split(channels)
    return cv2.max(cv2.max(blue, green), red)


def exposed_as(view: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Without the camera's own change of exposure.

    That is measured at the frame's border, as a vehicle can fill most of the rest.
    """
    sides = (np.s_[0, ::2], np.s_[:, 0], np.s_[:, -1])
    shifts = np.sort(np.concatenate([view[x] - other[x] for x in sides]).ravel())
    return view - shifts[len(shifts) // 2]


def differ(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return largest(cv2.absdiff(first, second)) > CHANGE


def edge_strength(picture: np.ndarray, window: np.ndarray = _SQUARE) -> np.ndarray:
    return largest(cv2.morphologyEx(picture, cv2.MORPH_GRADIENT, window))


def displacement(old: np.ndarray, new: np.ndarray) -> np.ndarray | None:
    """The shift and turn that most of the old picture's corners have made, if they have moved."""
    before, after = (
        cv2.convertScaleAbs(largest(x), alpha=80, beta=-80 * float(_LOGARITHM[0]))
        for x in (old, exposed_as(new, old))
    )
    corners = cv2.goodFeaturesToTrack(before, _MOST_CORNERS, 0.01, 4)
    if corners is None or len(corners) < _LEAST_CORNERS:
        return None
    moved = cv2.calcOpticalFlowPyrLK(before, after, corners, corners.copy(), winSize=(15, 15))[0]
    matrix = cv2.estimateAffinePartial2D(corners, moved, ransacReprojThreshold=0.7)[0]
    if matrix is None:
        return None
    height, width = before.shape
    frame = np.array([[(0, 0), (width, 0), (0, height), (width, height)]], np.float32)
    farthest = np.abs(cv2.transform(frame, matrix) - frame).max()
    return matrix if _LEAST_KNOCK < farthest < _GREATEST_KNOCK else None


def displaced(picture: np.ndarray, matrix: np.ndarray, rest: np.ndarray) -> np.ndarray:
    """The picture moved by `matrix`, with `rest` wherever it does not reach."""
    size = picture.shape[1::-1]
    return cv2.warpAffine(picture, matrix, size, rest.copy(), borderMode=cv2.BORDER_TRANSPARENT)
