"""What a rendered plate has besides its text."""

import itertools
import string
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

import cv2
import numpy as np

from bitlens.edge.plates.styles import SEAL, Layout
from bitlens.quant.synthesis.backdrops import random_colour
from bitlens.quant.tasks.plates.rendering.paints import bgr

Colour = Sequence[float]


@dataclass(frozen=True)
class Pen:
    """Draws in millimetres. A thickness is in pixels, and -1 fills."""

    plate: np.ndarray
    scale: float

    def spot(self, x: float, y: float, radius: float, colour: Colour, thickness: int = -1) -> None:
        *centre, reach = self._pixels(x, y, radius)
        cv2.circle(self.plate, centre, reach, colour, thickness, cv2.LINE_AA)

    def box(self, x: float, y: float, wide: float, tall: float, colour: Colour) -> None:
        cv2.rectangle(self.plate, self._pixels(x, y, wide, tall), colour, -1)

    def write(self, text: str, x: float, y: float, size: float, colour: Colour) -> None:
        start, scale = self._pixels(x, y), size * self.scale / 48
        cv2.putText(
            self.plate, text, start, cv2.FONT_HERSHEY_SIMPLEX, scale, colour, 1, cv2.LINE_AA
        )

    def _pixels(self, *millimetres: float) -> list[int]:
        return [round(length * self.scale) for length in millimetres]


def add_badges(rng: Random, pen: Pen, layout: Layout) -> None:
    """What is printed beside the text: an emblem, seals, and bands with a country's letters."""
    height = layout.size[1]
    for _ in range(3 if layout.emblem else 0):
        x, y = (at + rng.uniform(-6, 6) for at in layout.emblem or ())
        colour = (rng.randint(40, 220), rng.randint(100, 230), rng.randint(30, 200))
        pen.spot(x, y, rng.uniform(6, 13), colour)
    for x, y, wide, tall in (cell for mark, cell in layout.marks if mark == SEAL):
        for level in rng.choice(((0.5,), (0.38, 0.6), (0.2, 0.76), (0.2, 0.76), ())):
            for size in (rng.uniform(0.4, 0.55), rng.uniform(0.1, 0.35)):
                pen.spot(x + wide / 2, y + level * tall, size * wide, random_colour(rng))
    for left, right, paint in layout.bands:
        ground = (bgr(paint) * rng.uniform(0.6, 1.5) + rng.uniform(0, 40)).tolist()
        wide, shade = right - left, rng.randint(90, 230)
        pen.box(left, 0, wide, height, ground)
        pen.spot(left + wide / 2, 0.3 * height, 0.3 * wide, (60, shade, shade), 1)
        letters = "".join(rng.choices(string.ascii_uppercase, k=rng.randint(1, 2)))
        pen.write(
            letters, left + wide * (0.5 - 0.22 * len(letters)), 0.87 * height, wide, (235,) * 3
        )


def add_fittings(rng: Random, pen: Pen, layout: Layout) -> None:
    (width, height), plate = layout.size, pen.plate
    if rng.random() < 0.3:  # a holder that hides the rim
        thickness = max(1, round(pen.scale * rng.uniform(4, 0.16 * min(height, 140))))
        cv2.rectangle(plate, (0, 0), plate.shape[1::-1], (rng.randint(0, 230),) * 3, thickness)
    if rng.random() < 0.12:  # a lamp or a bumper that overhangs the top
        depth = layout.cells[0][1] + rng.uniform(-12, 12)
        pen.box(0, 0, width, depth, (rng.randint(0, 200),) * 3)
    # Bolts often touch a character, and make an E of an F or a 0 of a U.
    shade, inset = (rng.randint(20, 255),) * 3, rng.uniform(0.17, 0.29) * width
    radius, rim = rng.uniform(0.03, 0.095) * min(height, 140), rng.choice((13, 13, 13, 19))
    chance = rng.choice((0.8, 0.8, 0.8, 0))
    for x, y in itertools.product((inset, width - inset), (rim, height - rim)):
        if rng.random() < chance:
            pen.spot(x + rng.uniform(-6, 6), y, radius, shade)
    for _ in range(rng.randint(1, 6) if rng.random() < 0.12 else 0):  # mud and chipped paint
        pen.spot(
            rng.uniform(0, width), rng.uniform(0, height), rng.uniform(2, 7), random_colour(rng)
        )
