"""What the detector's output means. Training and the runtime both follow this.

It is an SSD (Liu et al., 2016): one row for each anchor of each cell of each map, holding a logit
and nine numbers for a quadrilateral. A code looks the same from all four sides, so it has no first
corner, and corner offsets would jump at some angle. With the corners as complex numbers, the nine
are made from their Fourier coefficients, in ways that do not depend on which corner comes first.
"""

import math
from functools import lru_cache

import numpy as np

SMALLEST_CODE, LARGEST_CODE = 26, 210  # the sides that it learns, in input pixels
CHANNELS = 10
SCORE, SHAPE = 0, slice(1, CHANNELS)

# Each map's stride, least and greatest anchor size, and anchor count.
Maps = tuple[tuple[int, int, int, int], ...]
SHALLOW_MAPS: Maps = ((8, 21, 91, 4), (16, 91, 161, 6), (32, 161, 231, 6))
DEEP_MAPS: Maps = (*SHALLOW_MAPS, (64, 231, 301, 4))
MAPS = {"shallow": SHALLOW_MAPS, "deep": DEEP_MAPS}
CENTRE_UNIT, SKEW_UNIT = 0.25, 0.25  # these make a unit of each number about equally large
MOST_GROWTH = 4  # the log of a code's radius over its anchor's size


@lru_cache(maxsize=8)
def anchor_boxes(maps: Maps, width: int, height: int) -> np.ndarray:
    """Centre x, centre y, width and height, for each row of the output."""
    boxes = []
    for stride, least, greatest, count in maps:
        sizes = [(least, least), (math.sqrt(least * greatest),) * 2]
        for root in (2**0.5, 2**-0.5, 3**0.5, 3**-0.5)[: count - 2]:
            sizes.append((least * root, least / root))
        cells = np.dstack(np.meshgrid(*(np.arange(0.5, x / stride) for x in (width, height))))
        centres = (cells * stride).reshape(-1, 2).repeat(count, 0)
        boxes.append(np.hstack([centres, np.tile(sizes, (len(centres) // count, 1))]))
    return np.vstack(boxes).astype(np.float32)


def encode_quad(quad: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """A clockwise quad's nine numbers, relative to each of some anchors."""
    centre, radius, keystone, stretch = np.fft.fft(quad @ (1, 1j)) / 4
    heading, sizes = radius / abs(radius), np.sqrt(anchors[:, 2] * anchors[:, 3])
    offsets = ((centre.real, centre.imag) - anchors[:, :2]) / sizes[:, None] / CENTRE_UNIT
    skews = np.array([keystone / heading**2, stretch * heading]) / abs(radius) / SKEW_UNIT
    shared = np.array([heading**4, *skews]).view(float)
    return np.column_stack([offsets, np.log(abs(radius) / sizes), np.tile(shared, (len(sizes), 1))])


def decode_quad(numbers: list[float], anchor: list[float]) -> np.ndarray:
    """Clockwise corners, from any one of them."""
    size = math.sqrt(anchor[2] * anchor[3])
    centre = complex(*anchor[:2]) + complex(*numbers[:2]) * size * CENTRE_UNIT
    radius = size * math.exp(min(numbers[2], MOST_GROWTH))
    turn, keystone, stretch = map(complex, numbers[3::2], numbers[4::2])
    heading = (turn / abs(turn)) ** 0.25 if turn else 1
    keystone, stretch = keystone * heading**2 * SKEW_UNIT, stretch / heading * SKEW_UNIT
    points = [
        centre + radius * (heading * step + keystone * step**2 + stretch * step**3)
        for step in (1, 1j, -1, -1j)
    ]
    return np.array(points, np.complex64).view(np.float32).reshape(4, 2)
