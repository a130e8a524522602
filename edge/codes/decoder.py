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

LEAST_LIKENESS = 0.45  # of the corners to a density's word, from -1 to 1
NEIGHBOURHOOD = 9  # columns of cells whose darkest and lightest set a threshold
CORNER_WINDOW, MOST_READINGS = 7, 2  # the same for a corner's cells; the words that are tried
FAINT, STEEPNESS = 10, 3  # grey levels of contrast that count for little; a corner cell's gain
SHARPENINGS = (0.0, 0.8)
FIELD = box_quad(*[FIELD_START / UNITS] * 2, *[1 - FIELD_START / UNITS] * 2)
Pose = tuple[int, bool]  # quarter turns, and whether it is mirrored
POSES = [(turns, mirrored) for mirrored in (False, True) for turns in range(4)]


def decode(frame: Pyramid, quad: np.ndarray) -> tuple[bytes, np.ndarray] | None:
    """The payload, and the corners clockwise from the code's own top left."""
    cut = frame.cut(within(quad, FIELD), FIELD_PIXELS, FIELD_PIXELS)
    field = cv2.cvtColor(cut, cv2.COLOR_BGR2GRAY)
    for density, pose in _likely_readings(field):
        cells = upright(_cells(field, density), pose)
        for sharpening in SHARPENINGS:
            sharp = cells + sharpening * (cells - cv2.blur(cells, (3, 3)))
            if (payload := read_cells(_darkness(sharp, density), density)) is not None:
                return payload, np.roll(quad, -pose[0], axis=0)
    return None


def upright(cells: np.ndarray, pose: Pose) -> np.ndarray:
    turned = np.rot90(cells, pose[0])
    return np.ascontiguousarray(turned.T if pose[1] else turned)


def _cells(field: np.ndarray, density: Density) -> np.ndarray:
    """The grey level in the middle of each cell."""
    return cv2.resize(cv2.blur(field, (3, 3)), (density.grid,) * 2).astype(np.float32)


@cache
def corner_words() -> np.ndarray:
    """Each density's corners as each pose shows them: 1 for dark and -1 for light."""
    places = [upright(np.arange(16).reshape(4, 4), pose).ravel().argsort() for pose in POSES]
    return np.array([x.corner_bits.ravel()[each] for x in DENSITIES for each in places]) * 2.0 - 1


def _likely_readings(field: np.ndarray) -> list[tuple[Density, Pose]]:
    cells = _cells(field, DENSITIES[0])
    window = np.ones((CORNER_WINDOW,) * 2, np.uint8)
    lightest, darkest = (x(cells, window)[CORNER_CELLS] for x in (cv2.dilate, cv2.erode))
    darkness = (lightest + darkest - 2 * cells[CORNER_CELLS]) / (lightest - darkest + FAINT)
    likeness = corner_words() @ np.tanh(STEEPNESS * darkness.ravel()) / darkness.size
    return [
        (DENSITIES[index // len(POSES)], POSES[index % len(POSES)])
        for index in np.argsort(-likeness)[:MOST_READINGS].tolist()
        if likeness[index] > LEAST_LIKENESS
    ]


def _darkness(cells: np.ndarray, density: Density) -> np.ndarray:
    """For each bit, how far it is on the dark side of its neighbours, in grey levels."""
    columns = cells.ravel()[density.cells].reshape(-1, density.rings)
    reach, window = NEIGHBOURHOOD // 2, np.ones((NEIGHBOURHOOD, 2 * density.rings), np.uint8)
    ring = np.vstack([columns[-reach:], columns, columns[:reach]])
    middle = (cv2.dilate(ring, window) + cv2.erode(ring, window)) / 2
    return (middle[reach:-reach] - columns).ravel()


def doubtful_bytes(density: Density) -> int:
    return parity_bytes(density) * 2 // 3


def read_cells(darkness: np.ndarray, density: Density) -> bytes | None:
    """The payload. At a second try, the bytes with the faintest cells count as erased."""
    block = np.packbits(darkness > 0).tobytes()
    if (payload := decode_block(block, density)) is not None:
        return payload
    doubtful = np.abs(darkness).reshape(-1, 8).min(axis=1).argsort()
    return decode_block(block, density, doubtful[: doubtful_bytes(density)].tolist())
