"""Draws plates of every style in a region, with the wear and fittings that real ones have."""

from dataclasses import replace
from random import Random

import cv2
import numpy as np

from bitlens.edge.geometry import box_quad, within
from bitlens.edge.plates.region import Region
from bitlens.edge.plates.styles import DASH, Cell, Layout, Style
from bitlens.quant.synthesis.camera import add_noise, log_uniform, noise_like
from bitlens.quant.tasks.plates.rendering.fittings import Pen, add_badges, add_fittings
from bitlens.quant.tasks.plates.rendering.glyphs import Glyphs
from bitlens.quant.tasks.plates.rendering.paints import bgr, check_paints

_RAMP = np.arange(256, dtype=np.float32)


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
        check_paints(region)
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

    def draw(
        self, rng: Random, style: Style, text: str, layout: Layout | None = None
    ) -> np.ndarray:
        """The plate, upright, in BGR. A space leaves its cell empty.

        A caller that must know where the characters are passes a `layout` from `as_pressed`.
        """
        paints = self.region.colours[style.colour]
        layout = layout or self.as_pressed(rng, style)
        ink = self._ink(rng, layout, text)
        plate = self._ground(rng, style, ink.shape)
        if rng.random() < 0.4:  # embossed characters cast a shadow or catch the light
            edge = np.roll(ink, (rng.randint(-1, 1), rng.randint(-1, 1)), (0, 1))
            plate = cv2.addWeighted(plate, 1, cv2.merge([edge] * 3), rng.uniform(-0.3, 0.2), 0)
        colour = bgr(paints["ink"]) + rng.uniform(-35, 35)
        painted = _paint(plate, ink, colour)
        for symbol, cell in zip(text, layout.cells, strict=True):
            if accent := paints.get("accents", {}).get(symbol):
                x, y, width, height = self._pixels(*cell)
                area = np.s_[y - 1 : y + height + 1, x - 1 : x + width + 1]
                painted[area] = _paint(plate[area], ink[area], bgr(accent))
        add_badges(rng, Pen(painted, self._scale), layout)
        add_fittings(rng, Pen(painted, self._scale), layout)
        if rng.random() < 0.4:
            painted = add_noise(rng, painted, rng.uniform(3, 20), rng.choice((1.5, 4, 10)))
        return painted

    def _pixels(self, *millimetres: float) -> list[int]:
        return [round(length * self._scale) for length in millimetres]

    def as_pressed(self, rng: Random, style: Style) -> Layout:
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
            Pen(ink, self._scale).spot(*layout.dot, rng.uniform(3.5, 5.5), (255,))
        for left, top, wide, tall in (cell for mark, cell in layout.marks if mark == DASH):
            Pen(ink, self._scale).box(left, top + 0.45 * tall, wide, 0.13 * tall, (255,))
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
        stops = np.array([[bgr(stop)] for stop in paints["ground"]])
        tint = np.array([log_uniform(rng, 0.8, 1.25) for _ in range(3)])
        if "glint" in paints and rng.random() < 0.5:  # what reflective sheeting adds under light
            stops = stops + bgr(paints["glint"]) * rng.random()
        stops = (stops * tint**0.7 + rng.uniform(-5, 25)).clip(0, 255).astype(np.uint8)
        ground = cv2.resize(stops, (1, shape[0]), interpolation=cv2.INTER_LINEAR)
        ground = cv2.resize(ground, shape[::-1], interpolation=cv2.INTER_NEAREST)
        if left := paints.get("left_third"):
            corner = (round(shape[1] * 0.28), shape[0])
            cv2.rectangle(ground, (0, 0), corner, (bgr(left) * tint).tolist(), -1)
        return ground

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
