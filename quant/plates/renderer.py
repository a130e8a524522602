"""Draws plates of every style in a region, with the wear and fittings that real ones have."""

import itertools
import string
from dataclasses import replace
from functools import cache
from random import Random

import cv2
import numpy as np
from PIL import ImageColor

from bitlens.edge.errors import InputError, one_line
from bitlens.edge.geometry import box_quad, within
from bitlens.edge.plates.region import Region
from bitlens.edge.plates.styles import DASH, SEAL, Cell, Layout, Style
from bitlens.quant.backdrops import random_colour
from bitlens.quant.camera import add_noise, log_uniform, noise_like
from bitlens.quant.plates.glyphs import Glyphs

_RAMP = np.arange(256, dtype=np.float32)


@cache
def _bgr(colour: str) -> np.ndarray:
    return np.array(ImageColor.getrgb(colour)[2::-1], np.float32)


def _check_paints(region: Region) -> None:
    try:
        for paints in region.colours.values():
            extras = [paints[name] for name in ("glint", "left_third") if name in paints]
            accents = paints.get("accents", {}).values()
            for paint in (paints["ink"], paints["ground"][0], *paints["ground"], *extras, *accents):
                _bgr(paint)
        for style in region.styles:
            for *_, paint in style.layout.bands:
                _bgr(paint)
    except (LookupError, ValueError, TypeError, AttributeError) as error:
        raise InputError(
            f'the region file: each colour needs an "ink" such as "#141414", and a "ground" that '
            f"is a list of them: {one_line(error)}"
        ) from error


def _paint(image: np.ndarray, mask: np.ndarray, colour: np.ndarray) -> np.ndarray:
    alpha = mask.astype(np.float32) * np.float32(1 / 255)
    flat = cv2.rectangle(np.empty_like(image), (0, 0), image.shape[1::-1], colour.tolist(), -1)
    return cv2.blendLinear(flat, image, alpha, 1 - alpha)


class PlateRenderer:
    """Makes up plate texts and draws them, at `scale` pixels a millimetre.

    `irregular_share` of them have their characters closer or smaller than the standard says.
    """

    def __init__(
        self, region: Region, glyphs: Glyphs, scale: float = 0.5, irregular_share: float = 0.25
    ) -> None:
        self._irregular_share = irregular_share
        _check_paints(region)
        self.region, self._glyphs, self._scale = region, glyphs, scale
        self._shares = [style.share for style in region.styles]

    def random_style(self, rng: Random) -> Style:
        return rng.choices(self.region.styles, self._shares)[0]

    def random_text(self, rng: Random, style: Style) -> str:
        """A valid text. Digits are commoner than letters, and runs such as 888 are common."""
        repeat_chance = rng.choice((0, 0, 0, 0.2, 0.2, 0.8))
        text = ""
        for place in style.pattern:
            if text and text[-1] in place and rng.random() < repeat_chance:
                text += text[-1]
            else:
                digits = [symbol for symbol in place if symbol.isdigit()]
                symbol = rng.choice(digits if digits and rng.random() < 0.45 else place)
                # A letter that looks like a digit is seldom issued, and should lose to Q or D.
                is_rare = symbol in self.region.lookalikes and rng.random() < 0.7
                text += rng.choice(place) if is_rare else symbol
        return text

    def draw(self, rng: Random, style: Style, text: str) -> np.ndarray:
        """The plate, upright, in BGR. A space leaves its cell empty."""
        paints = self.region.colours[style.colour]
        layout = self._as_pressed(rng, style)
        ink = self._ink(rng, layout, text)
        plate = self._ground(rng, style, ink.shape)
        if rng.random() < 0.4:  # embossed characters cast a shadow or catch the light
            edge = np.roll(ink, (rng.randint(-1, 1), rng.randint(-1, 1)), (0, 1))
            plate = cv2.addWeighted(plate, 1, cv2.merge([edge] * 3), rng.uniform(-0.3, 0.2), 0)
        colour = _bgr(paints["ink"]) + rng.uniform(-35, 35)
        painted = _paint(plate, ink, colour)
        for symbol, cell in zip(text, layout.cells, strict=True):
            if accent := paints.get("accents", {}).get(symbol):
                x, y, width, height = self._pixels(*cell)
                area = np.s_[y - 1 : y + height + 1, x - 1 : x + width + 1]
                painted[area] = _paint(plate[area], ink[area], _bgr(accent))
        self._add_badges(rng, painted, layout)
        self._add_fittings(rng, painted, layout)
        if rng.random() < 0.4:
            painted = add_noise(rng, painted, rng.uniform(3, 20), rng.choice((1.5, 4, 10)))
        return painted

    def _pixels(self, *millimetres: float) -> list[int]:
        return [round(length * self._scale) for length in millimetres]

    def _as_pressed(self, rng: Random, style: Style) -> Layout:
        """Not every plate keeps to the standard, and the reader must read, not count places."""
        layout = style.layout
        if layout.emblem or rng.random() >= self._irregular_share:
            return layout
        start, end = layout.cells[0][0], layout.cells[-1][0] + layout.cells[-1][2]
        pitch, slim, squat = rng.uniform(0.88, 1), rng.uniform(0.88, 1), rng.uniform(0.9, 1)
        shift = (1 - pitch) * rng.uniform(start, end)

        def moved(x: float, y: float, wide: float, tall: float) -> Cell:
            return x * pitch + shift, y + tall * (1 - squat) / 2, wide * pitch * slim, tall * squat

        return replace(
            layout,
            cells=tuple(moved(*cell) for cell in layout.cells),
            marks=tuple((mark, moved(*cell)) for mark, cell in layout.marks),
            dot=layout.dot and (layout.dot[0] * pitch + shift, layout.dot[1]),
        )

    def _ink(self, rng: Random, layout: Layout, text: str) -> np.ndarray:
        width, height = self._pixels(*layout.size)
        ink: np.ndarray = np.zeros((height, width), np.uint8)
        cells = [cell for cell, symbol in zip(layout.cells, text, strict=True) if symbol != " "]
        shapes = self.region.shapes_of(text.replace(" ", ""))
        for mask, cell in zip(
            self._glyphs.choose(rng, shapes, layout.typefaces), cells, strict=True
        ):
            x, y, cell_width, cell_height = self._pixels(*cell)
            x = max(0, x + rng.choice((-1, 0, 0, 0, 0, 1)))
            area = ink[y : y + cell_height, x : x + max(1, cell_width + rng.choice((-1, 0, 0, 1)))]
            area[:] = self._glyphs.sized(mask, *area.shape[::-1])
        if layout.dot and rng.random() < 0.9:
            cv2.circle(ink, self._pixels(*layout.dot), *self._pixels(5), 255, -1, cv2.LINE_AA)
        for x, y, wide, tall in (cell for mark, cell in layout.marks if mark == DASH):
            cv2.rectangle(ink, self._pixels(x, y + 0.45 * tall, wide, 0.13 * tall), 255, -1)
        if rng.random() < 0.8:
            inset, thickness = self._pixels(rng.uniform(1, 6), rng.uniform(2.5, 4.5))
            far_corner = (width - 1 - inset, height - 1 - inset)
            cv2.rectangle(ink, (inset, inset), far_corner, rng.randint(120, 255), max(1, thickness))
        if rng.random() < 0.6:  # bolder or thinner strokes
            curve = (_RAMP - rng.uniform(75, 150)) * rng.uniform(1.3, 2.2) + 128
            ink = cv2.LUT(cv2.GaussianBlur(ink, (3, 3), 0.65), curve.clip(0, 255).astype(np.uint8))
        if rng.random() < 0.25:  # worn paint
            wear = noise_like(rng, ink, rng.choice((1.5, 4)))
            ink = cv2.multiply(ink, cv2.convertScaleAbs(wear, alpha=1.7, beta=20), scale=1 / 255)
        return ink

    def _ground(self, rng: Random, style: Style, shape: tuple[int, ...]) -> np.ndarray:
        paints = self.region.colours[style.colour]
        stops = np.array([[_bgr(stop)] for stop in paints["ground"]])
        tint = np.array([log_uniform(rng, 0.8, 1.25) for _ in range(3)])
        if "glint" in paints and rng.random() < 0.5:  # what reflective sheeting adds under light
            stops = stops + _bgr(paints["glint"]) * rng.random()
        stops = (stops * tint**0.7 + rng.uniform(-5, 25)).clip(0, 255).astype(np.uint8)
        ground = cv2.resize(stops, (1, shape[0]), interpolation=cv2.INTER_LINEAR)
        ground = cv2.resize(ground, shape[::-1], interpolation=cv2.INTER_NEAREST)
        if left := paints.get("left_third"):
            corner = (round(shape[1] * 0.28), shape[0])
            cv2.rectangle(ground, (0, 0), corner, (_bgr(left) * tint).tolist(), -1)
        return ground

    def _add_badges(self, rng: Random, plate: np.ndarray, layout: Layout) -> None:
        """What is printed beside the text: an emblem, seals, and bands with a country's letters."""
        height = layout.size[1]
        for _ in range(3 if layout.emblem else 0):
            x, y = (at + rng.uniform(-6, 6) for at in layout.emblem or ())
            colour = (rng.randint(40, 220), rng.randint(100, 230), rng.randint(30, 200))
            self._spot(plate, x, y, rng.uniform(6, 13), colour)
        for x, y, wide, tall in (cell for mark, cell in layout.marks if mark == SEAL):
            for level in rng.choice(((0.5,), (0.38, 0.6), (0.2, 0.76), (0.2, 0.76), ())):
                for size in (rng.uniform(0.4, 0.55), rng.uniform(0.1, 0.35)):
                    colour = random_colour(rng)
                    self._spot(plate, x + wide / 2, y + level * tall, size * wide, colour)
        for left, right, paint in layout.bands:
            ground = (_bgr(paint) * rng.uniform(0.6, 1.5) + rng.uniform(0, 40)).tolist()
            cv2.rectangle(plate, self._pixels(left, 0, right - left, height), ground, -1)
            wide, shade = right - left, rng.randint(90, 230)
            ring = self._pixels(left + wide / 2, 0.3 * height), *self._pixels(0.3 * wide)
            cv2.circle(plate, *ring, (60, shade, shade), 1, cv2.LINE_AA)
            letters = "".join(rng.choices(string.ascii_uppercase, k=rng.randint(1, 2)))
            start = self._pixels(left + wide * (0.5 - 0.22 * len(letters)), 0.87 * height)
            size = wide * self._scale / 48
            cv2.putText(plate, letters, start, 0, size, (235, 235, 235), 1, cv2.LINE_AA)

    def _spot(
        self, plate: np.ndarray, x: float, y: float, radius: float, colour: tuple[int, ...]
    ) -> None:
        cv2.circle(plate, self._pixels(x, y), *self._pixels(radius), colour, -1, cv2.LINE_AA)

    def _add_fittings(self, rng: Random, plate: np.ndarray, layout: Layout) -> None:
        width, height = layout.size
        if rng.random() < 0.3:  # a holder that hides the rim
            thickness = max(1, *self._pixels(rng.uniform(4, 0.16 * min(height, 140))))
            cv2.rectangle(plate, (0, 0), plate.shape[1::-1], (rng.randint(0, 230),) * 3, thickness)
        if rng.random() < 0.12:  # a lamp or a bumper that overhangs the top
            corner = self._pixels(width, layout.cells[0][1] + rng.uniform(-14, 10))
            cv2.rectangle(plate, (0, 0), corner, (rng.randint(0, 200),) * 3, -1)
        # Bolts often touch a character, and make an E of an F or a 0 of a U.
        shade, inset = (rng.randint(20, 255),) * 3, rng.uniform(0.17, 0.29) * width
        radius, rim = rng.uniform(0.03, 0.095) * min(height, 140), rng.choice((13, 13, 13, 19))
        chance = rng.choice((0.8, 0.8, 0.8, 0))
        for x, y in itertools.product((inset, width - inset), (rim, height - rim)):
            if rng.random() < chance:
                self._spot(plate, x + rng.uniform(-6, 6), y, radius, shade)
        for _ in range(rng.randint(1, 6) if rng.random() < 0.12 else 0):  # mud and chipped paint
            x, y = rng.uniform(0, width), rng.uniform(0, height)
            self._spot(plate, x, y, rng.uniform(2, 7), random_colour(rng))

    def usual_quad(self, width: float) -> np.ndarray:
        """A plate of the region's first style, around (0, 0)."""
        height = width / self.region.styles[0].layout.aspect
        return box_quad(-width / 2, -height / 2, width / 2, height / 2)

    def covering_quad(self, quad: np.ndarray, layout: Layout) -> np.ndarray:
        """Where a plate of this layout would hang in place of a usual one, hiding all of it."""
        widening = min(1.0, layout.aspect / self.region.styles[0].layout.aspect)
        return within(reshaped(quad, widening), box_quad(-0.02, -0.04, 1.02, 1.04))


def reshaped(quad: np.ndarray, widening: float) -> np.ndarray:
    """The least quad around this one that is `widening` times as wide for its height."""
    sides, ends = max(0, widening - 1) / 2, max(0, 1 / widening - 1) / 2
    return within(quad, box_quad(-sides, -ends, 1 + sides, 1 + ends))
