"""A large JPEG, decoded at a fraction of its size until more is needed."""

import math

import numpy as np

from bitlens.edge.geometry import Pyramid
from bitlens.edge.sources.decoding import Jpeg
from bitlens.edge.sources.images import ImageLike, open_picture

# From these many pixels on, a JPEG is first decoded at a half, a quarter and an eighth.
_HALVED_FROM = (800_000, 6_000_000, 34_000_000)
# Bytes a pixel. Unpacking a denser file costs so much that halving saves under a quarter, which
# is not worth the risk of having to decode it twice.
_DENSEST_HALVED = 0.125


class Draft(Pyramid):
    def __init__(self, jpeg: Jpeg) -> None:
        area = math.prod(jpeg.size)
        depth = sum(area >= pixels for pixels in _HALVED_FROM)
        if depth == 1 and len(jpeg.content) > _DENSEST_HALVED * area:
            depth = 0
        self._jpeg, self.size = jpeg, jpeg.size
        self._start_from(jpeg.decode(depth), depth)

    def sharpen(self, scale: float) -> bool:
        depth = self.depth_for(scale)
        if is_finer := depth < self.depth:
            self._start_from(self._jpeg.decode(depth), depth)
        return is_finer


def load_pyramid(image: ImageLike) -> Pyramid:
    """As `load_image`, but a JPEG starts as a `Draft`."""
    picture = open_picture(image)
    return Pyramid(picture) if isinstance(picture, np.ndarray) else Draft(picture)
