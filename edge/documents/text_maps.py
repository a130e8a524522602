"""What the text detector's output means. Training and the runtime both follow this.

It is CRAFT (Baek et al., 2019): one map with a Gaussian on each character, and one with a Gaussian
between neighbours. Each output cell holds 2 × 2 pixels of both, so no layer works at their size.
"""

import numpy as np

STRIDE = 16  # the input's sides are multiples of this
MAP_STEP = 2  # input pixels for each pixel of the maps
CHANNELS = 8
SPREAD = 0.25  # a Gaussian's deviation, as a share of its character's side


def unpack_maps(cells: np.ndarray) -> np.ndarray:
    """Height × width × 2: characters and affinities."""
    rows, columns = cells.shape[:2]
    return cells.reshape(rows, columns, 2, 2, 2).swapaxes(1, 2).reshape(2 * rows, 2 * columns, 2)


def pack_maps(maps: np.ndarray) -> np.ndarray:
    rows, columns = maps.shape[0] // 2, maps.shape[1] // 2
    return maps.reshape(rows, 2, columns, 2, 2).swapaxes(1, 2).reshape(rows, columns, CHANNELS)
