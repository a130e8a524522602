"""Other ways in which the same digit might have been written, to learn from few samples."""

import math
from functools import cache
from random import Random

import cv2
import numpy as np

from bitlens.edge.digits.cells import SIDE

_FIELD_SIDE = 256
_AXIS = np.arange(SIDE, dtype=np.float32) - (SIDE - 1) / 2
_GRID = np.dstack(np.meshgrid(_AXIS, _AXIS))
_RAMP = np.arange(256, dtype=np.float32)


@cache
def _elastic_field(grain: int) -> np.ndarray:
    """Smooth random displacements (Simard et al., 2003), with a deviation of one pixel."""
    noise = np.random.default_rng(0).standard_normal((_FIELD_SIDE, _FIELD_SIDE, 2), np.float32)
    field = cv2.GaussianBlur(noise, (0, 0), grain)
    return field / field.std()


def distort(rng: Random, cell: np.ndarray) -> np.ndarray:
    """A cell turned, slanted, stretched and bent, and often with another pen."""
    strength = rng.uniform(0.3, 1.2)
    turn, slant, wide, tall = (rng.gauss(0, x * strength) for x in (0.16, 0.16, 0.14, 0.08))
    cos, sin = math.cos(turn), math.sin(turn)
    matrix = np.array(
        [
            [cos * math.exp(wide), slant - sin, (SIDE - 1) / 2 + rng.gauss(0, 0.8)],
            [sin, cos * math.exp(tall), (SIDE - 1) / 2 + rng.gauss(0, 0.8)],
        ]
    )
    top, left = (rng.randrange(_FIELD_SIDE - SIDE) for _ in range(2))
    bend = _elastic_field(rng.choice((3, 4, 6)))[top : top + SIDE, left : left + SIDE]
    places = cv2.scaleAdd(bend, 1.2 * strength, cv2.transform(_GRID, matrix))
    cell = cv2.remap(cell, places, None, cv2.INTER_LINEAR)
    if rng.random() < 0.5:
        cell = cv2.GaussianBlur(cell, (3, 3), 0.7)
        edge = rng.uniform(0.2, 0.62) * cell.max()
        curve = (_RAMP - edge) * 128 / max(edge, 1) * rng.uniform(1, 2) + 128
        cell = cv2.LUT(cell, curve.clip(0, 255).astype(np.uint8))
    return cell
