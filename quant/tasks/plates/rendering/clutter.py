"""Things that are not plates, though they may look it: lettering, signs, clocks and grilles."""

import string
from random import Random

import cv2
import numpy as np

from bitlens.edge.geometry import box_quad, within
from bitlens.edge.plates.region import Region
from bitlens.quant.synthesis.backdrops import random_colour
from bitlens.quant.synthesis.characters import COMMON_CHINESE
from bitlens.quant.synthesis.pasting import paste
from bitlens.quant.tasks.plates.rendering.glyphs import ink_of, system_fonts

_LINE_COUNT = 1200
_DARKEST_SIGN = 115


def _random_line(rng: Random, chinese: bool) -> str:
    def some(symbols: str, least: int, most: int) -> str:
        return "".join(rng.choices(symbols, k=rng.randint(least, most)))

    lines = [
        some(string.digits, 4, 11),
        some(string.ascii_uppercase, 3, 9),
        some(string.ascii_letters + " ", 5, 14).strip() + "a",
        f"20{some(string.digits, 2, 2)}-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}",
        ":".join(f"{rng.randrange(60):02}" for _ in range(3)),
        f"{some(string.ascii_uppercase, 1, 3)} {some(string.digits, 2, 4)}",
    ]
    if chinese:
        lines += [some(COMMON_CHINESE, 2, 8) for _ in range(4)]
        lines += [some(COMMON_CHINESE, 2, 4) + some(string.digits, 2, 8) for _ in range(2)]
    return rng.choice(lines)


def _looks_like_a_plate(text: str, region: Region) -> bool:
    """To a finder, which cannot read. It would learn to pass real plates by."""
    text, alphabet = text.replace(" ", ""), set(region.alphabet)
    is_plain = all(symbol.isascii() for symbol in region.styles[0].pattern[0])
    lengths = {len(style.pattern) for style in region.styles}
    return is_plain and len(text) in lengths and alphabet >= set(text)


def _stacked(*lines: np.ndarray) -> np.ndarray:
    return np.vstack([np.pad(cv2.resize(line, (120, 22)), 4) for line in lines])


class Clutter:
    """Generated look-alikes, and pieces of the user's own plate-free pictures."""

    def __init__(self, region: Region, negatives: list[np.ndarray]) -> None:
        self._negatives = negatives
        rng, fonts = Random(0), system_fonts()
        chinese = [path for path, has in fonts.items() if has >= set(COMMON_CHINESE)]
        paths = rng.choices([*fonts, *chinese * 3], k=_LINE_COUNT)
        texts = [_random_line(rng, path in chinese) for path in paths]
        lines = [(ink_of(text, path, 32), text) for text, path in zip(texts, paths, strict=True)]
        self._capitals = [(ink, text) for ink, text in lines if text == text.upper()]
        signs = [pair for pair in lines if not _looks_like_a_plate(pair[1], region)]
        self._lines = [ink for ink, _ in signs]
        lengths = [len(style.pattern) for style in region.styles]
        usual = range(min(lengths) - 1, max(lengths) + 2)
        self._unlike_plates = [ink for ink, text in signs if len(text) not in usual]

    def piece(self, rng: Random, is_plain_at_a_glance: bool = False) -> np.ndarray:
        """A small BGR picture, roughly of a plate's shape.

        If it must be plain at a glance that it is no plate, its line is shorter or longer than one.
        """
        if rng.random() < 0.52:
            return self.wordless(rng)
        ink = rng.choice((is_plain_at_a_glance and self._unlike_plates) or self._lines)
        if rng.random() < 0.25:
            ink = _stacked(ink, rng.choice(self._lines))
        # White on black is left out. Too like an embassy's plate to tell at a glance, it would
        # teach the finder to pass those by, and the reader rejects it anyway.
        while max(ground := random_colour(rng)) < _DARKEST_SIGN:
            pass
        return self._sign(rng, ink, ground)

    def neighbour(self, rng: Random) -> np.ndarray:
        """What may hang against a plate. A foreign plate there must not pass for its second row."""
        if rng.random() < 0.4:
            return self.piece(rng)
        ink = rng.choice(self._capitals)[0]
        if rng.random() < 0.3:
            ink = _stacked(ink, rng.choice(self._capitals)[0])
        return self._sign(rng, ink, rng.choice(((25, 25, 25), (235, 235, 235), (20, 180, 235))))

    def lettering(self, rng: Random) -> tuple[np.ndarray, str]:
        """A sign with one line of capitals, digits or Chinese, and what it says."""
        ink, text = rng.choice(self._capitals)
        return self._sign(rng, ink, random_colour(rng)), text

    def stamp(self, rng: Random, image: np.ndarray, quad: np.ndarray) -> None:
        """Print a line over a plate's top or bottom edge, in place, as a camera prints the time."""
        ink, tall, left = rng.choice(self._lines), rng.uniform(0.3, 0.6), rng.uniform(-0.6, 0.5)
        reach = rng.uniform(0.1, 0.3)
        top = 1 - reach if rng.random() < 0.6 else reach - tall
        right = left + tall * ink.shape[1] / ink.shape[0] * 0.3
        stamp = cv2.merge([np.full_like(ink, rng.choice((255, 255, 0)))] * 3 + [ink])
        paste(image, stamp, within(quad, box_quad(left, top, right, top + tall)))

    def wordless(self, rng: Random) -> np.ndarray:
        if self._negatives and rng.random() < 0.77:
            picture = rng.choice(self._negatives)
            height = min(picture.shape[0], rng.randint(36, 120))
            width = min(picture.shape[1], height * 4)
            top = rng.randint(0, picture.shape[0] - height)
            left = rng.randint(0, picture.shape[1] - width)
            return picture[top : top + height, left : left + width]
        return self._grille(rng)

    def _sign(self, rng: Random, ink: np.ndarray, ground: tuple[int, int, int]) -> np.ndarray:
        margin = rng.randint(2, 12)
        ink = cv2.copyMakeBorder(ink, margin, margin, margin, margin, cv2.BORDER_CONSTANT)
        if rng.random() < 0.3:
            cv2.rectangle(ink, (1, 1), (ink.shape[1] - 2, ink.shape[0] - 2), 255, 1)
        colour = np.full(3, 20 if sum(ground) > 330 else 240)
        shades = np.linspace(ground, colour, 256).astype(np.uint8)
        return cv2.applyColorMap(ink, shades[:, None])

    def _grille(self, rng: Random) -> np.ndarray:
        picture = np.full((40, 128, 3), random_colour(rng), np.uint8)
        colour, thickness, slant = random_colour(rng), rng.randint(1, 7), rng.randint(-6, 6)
        for x in range(rng.randint(0, 9), 128, thickness + rng.randint(3, 16)):
            cv2.line(picture, (x, 5), (x + slant, 35), colour, thickness, cv2.LINE_AA)
        return picture
