"""Digits, letters and scribbles as clouds of points, which any pen can trace at any size.

Points are complex numbers, x + iy. A digit runs from y = 0 to y = 1.
"""

import string
from functools import cache
from random import Random

import cv2
import numpy as np
from matplotlib import ft2font
from PIL import Image, ImageDraw, ImageFont

from bitlens.quant.synthesis.characters import COMMON_CHINESE
from bitlens.quant.synthesis.strokes import FORMS, lines_of
from bitlens.quant.synthesis.typefaces import latin_fonts

_SIDE = 84  # of a picture that is thinned
_CAPITAL = 44  # its height there, in a font
_STEP = 1 / 70  # between points along a stroke
_BATCH = 256
# Hands that MNIST's writers seldom had: European, Chinese, and hurried.
_HANDS = {
    "0": ("50 00~ 08~ 88~ 80~ 30", "40 00~ 08~ 88~ 81~ 51"),
    "1": ("04 60 68", "03 50 48", "04 50 58|08 88", "05 60 58", "22 50 48"),
    "2": ("02 00~ 80~ 85~ 28~ 08~ 05~ 46~ 88", "01 80~ 08 88", "00 70 08 88"),
    "3": ("00 70 24 83~ 88~ 08", "11 80~ 83~ 24 84~ 87~ 08"),
    "4": ("20 05 85|52 58", "50 05 85|53 48", "10 04~ 85~ 83|70 58", "40 06 85|63 68"),
    "5": ("20 13 83~ 88~ 08|21 80", "10 04 83~ 87~ 08|20 90"),
    "6": ("60 04~ 08~ 88~ 84~ 15", "50 05~ 08~ 78~ 74~ 26"),
    "7": ("00 80 38|24 84", "00 80 38|14 84", "02 00 80 48|24 84", "00 80 68", "01 80 74~ 48"),
    "8": ("71 40~ 00~ 03~ 85~ 88~ 08~ 05~ 80", "70 00~ 03~ 86~ 68~ 08~ 06~ 81"),
    "9": ("81 80~ 00~ 04~ 64~ 81 68", "81 70~ 00~ 04~ 74~ 80 88~ 08~ 07", "80 00~ 03~ 63~ 80 48"),
}


def _deletions(second_half: bool) -> np.ndarray:
    """For each ring of eight neighbours, whether thinning keeps the pixel (Zhang and Suen)."""
    ring = (np.arange(256)[:, None] >> np.arange(8) & 1).astype(bool)
    north, east, south, west = np.roll(ring[:, ::2], 2 * second_half, axis=1).T
    is_edge = (~ring & np.roll(ring, -1, axis=1)).sum(axis=1) == 1
    is_spare = is_edge & (ring.sum(axis=1) >= 2) & (ring.sum(axis=1) <= 6)
    return (~(is_spare & ~(east & south & (north | west)))).astype(np.uint8)


def _thinned(solid: np.ndarray) -> np.ndarray:
    ring = np.array([[128, 1, 2], [64, 0, 4], [32, 16, 8]], np.float32)
    for table in [_deletions(False), _deletions(True)] * 8:
        solid = solid & cv2.LUT(cv2.filter2D(solid, -1, ring), table)
    return solid


def _points(picture: np.ndarray) -> np.ndarray:
    rows, columns = picture.nonzero()
    return (columns + 1j * rows).astype(np.complex64)


def _upright(points: np.ndarray) -> np.ndarray:
    top, bottom = points.imag.min(), points.imag.max()
    return (points - 1j * top) / max(bottom - top, 0.6 * np.ptp(points.real), 1)


class Shapes:
    """`cells` are real digits, as MNIST gives them."""

    def __init__(self, cells: np.ndarray, labels: np.ndarray) -> None:
        self._cells, self._labels = cells, labels
        self._centre_lines: dict[int, list[np.ndarray]] = {}

    def digit(self, rng: Random, is_solid: bool = False) -> tuple[np.ndarray, int]:
        """A solid one has the width of its own pen."""
        index, lot = rng.randrange(len(self._cells)), rng.random()
        label = int(self._labels[index])
        if is_solid:
            points = _points(self._solid(index))
        elif lot < 0.3:
            forms = rng.choice((_HANDS, _HANDS, FORMS))[str(label)]
            return by_hand(rng, rng.choice(forms)), label
        else:
            points = self._centre_line(index)
        return _upright(points if len(points) else np.zeros(1, np.complex64)), label

    def _solid(self, index: int) -> np.ndarray:
        cell = cv2.resize(self._cells[index], (_SIDE, _SIDE), interpolation=cv2.INTER_CUBIC)
        return (cell > cell.max() * 0.45).view(np.uint8)

    def _centre_line(self, index: int) -> np.ndarray:
        batch, place = divmod(index, _BATCH)
        if batch not in self._centre_lines:
            indices = range(len(self._cells))[batch * _BATCH :][:_BATCH]
            thin = _thinned(np.vstack([self._solid(x) for x in indices]))
            self._centre_lines[batch] = [*map(_points, np.vsplit(thin, len(indices)))]
        return self._centre_lines[batch][place]


@cache
def _traced(form: str, variant: int) -> np.ndarray:
    rng, parts = Random(variant), []
    width, radius = rng.uniform(0.4, 0.8), (rng.uniform(0.45, 0.7), rng.uniform(0.25, 0.55))
    for line in lines_of(form, radius, rng.uniform(0.38, 0.58)):
        points = line @ (width, 1j) + complex(rng.gauss(0, 0.025), rng.gauss(0, 0.025))
        along = np.hstack([0, np.abs(np.diff(points)).cumsum()])
        parts.append(np.interp(np.arange(0, along[-1] + _STEP, _STEP), along, points))
    return np.hstack(parts).astype(np.complex64)


def by_hand(rng: Random, form: str) -> np.ndarray:
    points = _traced(form, rng.randrange(24))
    wave = complex(rng.gauss(0, 0.035), rng.gauss(0, 0.03))
    phase = points.real * rng.uniform(-6, 6) + points.imag * rng.uniform(-7, 7) + rng.uniform(0, 7)
    return points + wave * np.sin(phase)


@cache
def fonts_with(symbol: str) -> list[str]:
    return [
        x
        for x in latin_fonts()
        if symbol.isascii() or ft2font.FT2Font(x).get_char_index(ord(symbol))
    ]


@cache
def _font(path: str) -> ImageFont.FreeTypeFont:
    _, top, _, bottom = ImageFont.truetype(path, 100).getbbox("H")
    return ImageFont.truetype(path, round(100 * _CAPITAL / max(bottom - top, 40)))


@cache
def printed(symbol: str, path: str, is_solid: bool) -> np.ndarray:
    picture = Image.new("L", (_SIDE + 8, _SIDE + 8))
    ImageDraw.Draw(picture).text((12, 18 + _CAPITAL), symbol, 255, _font(path), anchor="ls")
    solid = (np.array(picture) > 110).view(np.uint8)
    points = _points(solid if is_solid else _thinned(solid))
    return (points - 18j) / _CAPITAL if len(points) else np.zeros(1, np.complex64)


def word(rng: Random, is_solid: bool) -> list[np.ndarray]:
    """Letters or Chinese characters, some of which plainly are no digits."""
    if (lot := rng.random()) < 0.18 and (fonts := fonts_with(COMMON_CHINESE[0])):
        font = rng.choice(fonts)
        return [
            0.8 * printed(x, font, is_solid) + 0.15j
            for x in rng.choices(COMMON_CHINESE[:200], k=rng.randint(1, 4))
        ]
    is_in_capitals = lot > 0.65
    symbols = string.ascii_uppercase if is_in_capitals else string.ascii_lowercase + "aeiont"
    text = rng.choices(symbols, k=rng.randint(0, 6))
    text.insert(
        rng.randint(0, len(text)),
        rng.choice("ACEFHKMNPRUVWXY" if is_in_capitals else "adefhkmnprtuvwx"),
    )
    if is_in_capitals and not is_solid and rng.random() < 0.6:
        return [by_hand(rng, rng.choice(FORMS[x])) for x in text]
    font = rng.choice(latin_fonts())
    text[0] = text[0].upper() if rng.random() < 0.4 else text[0]
    return [printed(x, font, is_solid) for x in text]


def stray_mark(rng: Random) -> np.ndarray:
    """A sign of arithmetic, a point, a tick, or a scribble."""
    if rng.random() < 0.3:
        along = np.arange(0, rng.uniform(2, 6), _STEP)
        loops = np.exp(1j * along * rng.uniform(2.5, 6)) * (
            0.3 + 0.15 * np.sin(along * rng.uniform(1, 4))
        )
        return (0.5j + loops + along * rng.uniform(0.15, 0.5)).astype(np.complex64)
    forms = "04 84", "14 64", "14 64", "04 84|42 46", "03 83|05 85", "48 48", "47 38", "43 43|47 47"
    return by_hand(rng, rng.choice((*forms, "05 37 92", "12 76|72 16", "04 94|72 94 76")))


def bent(rng: Random, points: np.ndarray, label: int | None, tails: float) -> np.ndarray:
    """With a writer's habits. `tails` is the chance of a long tail, or of a small 0."""
    x, y = points.real, points.imag
    if label in (4, 7, 9) and rng.random() < tails:
        y = y + (y - 0.55).clip(0) * rng.uniform(0.3, 1.6)
    elif label == 6 and rng.random() < tails / 2:
        y = y + (y - 0.45).clip(None, 0) * rng.uniform(0.3, 1.1)
    elif label == 0 and rng.random() < tails:
        size = rng.uniform(0.5, 0.85)
        x, y = x * size**0.6, y * size + (1 - size) * rng.uniform(0.3, 1)
    return x + rng.gauss(0, 0.12) * (y - 0.5) ** 2 + 1j * y
