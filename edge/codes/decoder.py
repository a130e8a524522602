"""From an outlined code to its payload."""

from functools import cache

import cv2
import numpy as np

from bitlens.edge.codes.layout import (
    CORNER_CELLS,
    DENSITIES,
    FIELD_PIXELS,
    FIELD_START,
    UNITS,
    Density,
)
from bitlens.edge.codes.message import decode_block, parity_bytes
from bitlens.edge.geometry import Pyramid, box_quad, within

_LEAST_LIKENESS = 0.45  # of the corners to a density's word, from -1 to 1
_NEIGHBOURHOOD = 9  # columns of cells whose darkest and lightest set a threshold
_SHARPENINGS = (0.0, 0.8)
_FIELD = box_quad(*[FIELD_START / UNITS] * 2, *[1 - FIELD_START / UNITS] * 2)
Pose = tuple[int, bool]  # quarter turns, and whether it is mirrored
_POSES = [(turns, mirrored) for mirrored in (False, True) for turns in range(4)]


def decode(frame: Pyramid, quad: np.ndarray) -> tuple[bytes, np.ndarray] | None:
    """The payload, and the corners clockwise from the code's own top left."""
    cut = frame.cut(within(quad, _FIELD), FIELD_PIXELS, FIELD_PIXELS)
    field = cv2.cvtColor(cut, cv2.COLOR_BGR2GRAY)
    for density, pose in _likely_readings(field):
        cells = _upright(_cells(field, density), pose)
        for sharpening in _SHARPENINGS:
            sharp = cells + sharpening * (cells - cv2.blur(cells, (3, 3)))
            if (payload := _read(_darkness(sharp, density), density)) is not None:
                return payload, np.roll(quad, -pose[0], axis=0)
    return None


def _upright(cells: np.ndarray, pose: Pose) -> np.ndarray:
    turned = np.rot90(cells, pose[0])
    return np.ascontiguousarray(turned.T if pose[1] else turned)


def _cells(field: np.ndarray, density: Density) -> np.ndarray:
    """The grey level in the middle of each cell."""
    return cv2.resize(cv2.blur(field, (3, 3)), (density.grid,) * 2).astype(np.float32)


@cache
def _words() -> np.ndarray:
    """Each density's corners as each pose shows them: 1 for dark and -1 for light."""
    places = [_upright(np.arange(16).reshape(4, 4), pose).ravel().argsort() for pose in _POSES]
    return np.array([x.corner_bits.ravel()[each] for x in DENSITIES for each in places]) * 2.0 - 1


def _likely_readings(field: np.ndarray) -> list[tuple[Density, Pose]]:
    cells = _cells(field, DENSITIES[0])
    window = np.ones((7, 7), np.uint8)
    lightest, darkest = (x(cells, window)[CORNER_CELLS] for x in (cv2.dilate, cv2.erode))
    darkness = (lightest + darkest - 2 * cells[CORNER_CELLS]) / (lightest - darkest + 10)
    likeness = _words() @ np.tanh(3 * darkness.ravel()) / darkness.size
    return [
        (DENSITIES[index // len(_POSES)], _POSES[index % len(_POSES)])
        for index in np.argsort(-likeness)[:2].tolist()
        if likeness[index] > _LEAST_LIKENESS
    ]


def _darkness(cells: np.ndarray, density: Density) -> np.ndarray:
    """For each bit, how far it is on the dark side of its neighbours, in grey levels."""
    columns = cells.ravel()[density.cells].reshape(-1, density.rings)
    reach, window = _NEIGHBOURHOOD // 2, np.ones((_NEIGHBOURHOOD, 2 * density.rings), np.uint8)
    ring = np.vstack([columns[-reach:], columns, columns[:reach]])
    middle = (cv2.dilate(ring, window) + cv2.erode(ring, window)) / 2
    return (middle[reach:-reach] - columns).ravel()


def _read(darkness: np.ndarray, density: Density) -> bytes | None:
    block = np.packbits(darkness > 0).tobytes()
    if (payload := decode_block(block, density)) is not None:
        return payload
    doubtful = np.abs(darkness).reshape(-1, 8).min(axis=1).argsort()
    return decode_block(block, density, doubtful[: parity_bytes(density) * 2 // 3].tolist())
