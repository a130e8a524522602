"""Clips of the demo's cars."""

from collections.abc import Iterator

import numpy as np

from bitlens.firmware_host.demo import demo_car
from bitlens.firmware_host.staging import Road, ahead, drive

# Legs of (start, end, seconds), in metres before the arm.
ARRIVAL = ((8, 0.3, 1.5), (0.3, 0.3, 0.5))
PASSAGE = (*ARRIVAL, (0.3, -2.6, 0.8))
STANDING = ((0.3, 0.3, 2),)


def clip(
    name: str,
    legs: tuple[tuple[float, float, float], ...],
    size: tuple[int, int] = (960, 540),
    empty_seconds: float = 0,
    fps: int = 25,
) -> Iterator[np.ndarray]:
    road, car = Road(*size), demo_car(name)
    for start, end, seconds in legs:
        for metres in drive(start, end, seconds, fps):
            yield road.frame([(car, ahead(metres))])
    for _ in range(round(empty_seconds * fps)):
        yield road.frame()
