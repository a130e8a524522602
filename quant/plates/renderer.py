"""Draws plates of every style in a region, with the wear and fittings that real ones have."""

from functools import cache
from random import Random

import cv2
import numpy as np
from PIL import ImageColor

from bitlens.edge.geometry import box_quad, within
from bitlens.edge.plates.region import Layout, Region, Style
from bitlens.quant.camera import add_noise, log_uniform, noise_like
from bitlens.quant.plates.glyphs import Glyphs

_RAMP = np.arange(256, dtype=np.float32)


@cache
def _bgr(colour: str) -> np.ndarray:
    return np.array(ImageColor.getrgb(colour)[2::-1], np.float32)


def _paint(image: np.ndarray, mask: np.ndarray, colour: np.ndarray) -> np.ndarray:
    alpha = mask.astype(np.float32) * np.float32(1 / 255)
    flat = cv2.rectangle(np.empty_like(image), (0, 0), image.shape[1::-1], colour.tolist(), -1)
    return cv2.blendLinear(flat, image, alpha, 1 - alpha)


class PlateRenderer:
    """Makes up plate texts and draws them, at `scale` pixels a millimetre.

    `irregular_share` of the plain ones have their characters closer than the standard says.
    """

    def __init__(
        self, region: Region, glyphs: Glyphs, scale: float = 0.5, irregular_share: float = 0.25
    ) -> None:
        self._irregular_share = irregular_share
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
        ink = self._ink(rng, style, text)
        plate = self._ground(rng, style, ink.shape)
        if rng.random() < 0.4:  # embossed characters cast a shadow or catch the light
            edge = np.roll(ink, (rng.randint(-1, 1), rng.randint(-1, 1)), (0, 1))
            plate = cv2.addWeighted(plate, 1, cv2.merge([edge] * 3), rng.uniform(-0.3, 0.2), 0)
        colour = _bgr(paints["ink"]) + rng.uniform(-35, 35)
        painted = _paint(plate, ink, colour)
        for symbol, cell in zip(text, style.layout.cells, strict=True):
            if accent := paints.get("accents", {}).get(symbol):
                x, y, width, height = self._pixels(*cell)
                area = np.s_[y - 1 : y + height + 1, x - 1 : x + width + 1]
                painted[area] = _paint(plate[area], ink[area], _bgr(accent))
        self._add_fittings(rng, painted, style.layout)
        if rng.random() < 0.4:
            painted = add_noise(rng, painted, rng.uniform(3, 20), rng.choice((1.5, 4, 10)))
        return painted

    def _pixels(self, *millimetres: float) -> tuple[int, ...]:
        return tuple(round(length * self._scale) for length in millimetres)

    def _ink(self, rng: Random, style: Style, text: str) -> np.ndarray:
        layout = style.layout
        width, height = self._pixels(*layout.size)
        ink: np.ndarray = np.zeros((height, width), np.uint8)
        cells: list[tuple[float, ...]]
        cells = [cell for cell, symbol in zip(layout.cells, text, strict=True) if symbol != " "]
        shapes = self.region.shapes_of(text.replace(" ", ""))
        # Not every plate keeps to the standard, and the reader must read, not count places.
        is_plain = not layout.emblem and "accents" not in self.region.colours[style.colour]
        pitch = rng.uniform(0.88, 1) if is_plain and rng.random() < self._irregular_share else 1
        shift = rng.random() * (1 - pitch) * layout.size[0]
        cells = [(x * pitch + shift, y, wide * pitch, tall) for x, y, wide, tall in cells]
        for mask, cell in zip(
            self._glyphs.choose(rng, shapes, layout.typefaces), cells, strict=True
        ):
            x, y, cell_width, cell_height = self._pixels(*cell)
            x += rng.choice((-1, 0, 0, 0, 0, 1))
            cell_width += rng.choice((-1, 0, 0, 1))
            ink[y : y + cell_height, x : x + cell_width] = self._glyphs.sized(
                mask, cell_width, cell_height
            )
        if layout.dot and rng.random() < 0.9:
            cv2.circle(
                ink,
                self._pixels(layout.dot[0] * pitch + shift, layout.dot[1]),
                self._pixels(5)[0],
                255,
                -1,
                cv2.LINE_AA,
            )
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

    def _add_fittings(self, rng: Random, plate: np.ndarray, layout: Layout) -> None:
        width, height = layout.size
        if layout.emblem:
            for _ in range(3):
                centre = self._pixels(*(at + rng.uniform(-6, 6) for at in layout.emblem))
                colour = (rng.randint(40, 220), rng.randint(100, 230), rng.randint(30, 200))
                cv2.circle(
                    plate, centre, self._pixels(rng.uniform(6, 13))[0], colour, -1, cv2.LINE_AA
                )
        if rng.random() < 0.3:  # a holder that hides the rim
            thickness = max(1, *self._pixels(rng.uniform(4, 22)))
            cv2.rectangle(plate, (0, 0), plate.shape[1::-1], (rng.randint(0, 230),) * 3, thickness)
        if rng.random() < 0.12:  # a lamp or a bumper that overhangs the top
            corner = self._pixels(width, layout.cells[0][1] + rng.uniform(-14, 10))
            cv2.rectangle(plate, (0, 0), corner, (rng.randint(0, 200),) * 3, -1)
        shade, inset = rng.randint(20, 255), rng.uniform(0.2, 0.27) * width
        (radius,) = self._pixels(rng.uniform(4, 11))
        for x in (inset, width - inset):
            for y in (13, height - 13):
                if rng.random() < 0.8:
                    centre = self._pixels(x + rng.uniform(-6, 6), y)
                    cv2.circle(plate, centre, radius, (shade,) * 3, -1, cv2.LINE_AA)


def covering_quad(quad: np.ndarray, layout: Layout) -> np.ndarray:
    """Where a plate of this layout would hang in place of a one-row plate, hiding all of it."""
    extra = max(0.0, layout.size[1] / layout.size[0] * 3.14 - 1) / 2
    return within(quad, box_quad(-0.02, -0.04 - extra, 1.02, 1.04 + extra))
