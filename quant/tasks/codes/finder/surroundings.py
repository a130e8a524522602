"""What is not a code, and most like one: text, screens, stripes, grids and rough surfaces."""

import string
from functools import cache
from pathlib import Path
from random import Random

import cv2
import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from bitlens.edge.geometry import resample
from bitlens.quant.synthesis.backdrops import photo_piece
from bitlens.quant.synthesis.camera import add_noise, log_uniform, noise_like

_EM, _PAGE, _PAGES = 20, 1400, 48
_FONTS = Path(matplotlib.get_data_path(), "fonts", "ttf")
_FACES = ("DejaVuSans", "DejaVuSerif", "DejaVuSansMono", "DejaVuSans-Bold", "STIXGeneral", "cmss10")
_LETTERS = (string.ascii_lowercase * 3 + "etaoinl" * 6, string.digits, string.ascii_uppercase)


def surroundings(rng: Random, photos: list[np.ndarray], side: int) -> np.ndarray:
    """A grey square. `photos` are grey too."""
    scene = _surface(rng, photos, side)
    for _ in range(rng.choice((0, 0, 1, 2, 3))):
        left, top = (rng.randrange(-side // 4, side - 12) for _ in range(2))
        width, height = (round(log_uniform(rng, 12, side)) for _ in range(2))
        area = np.s_[max(0, top) : max(0, top + height), max(0, left) : max(0, left + width)]
        scene[area] = _surface(rng, photos, side)[area]
    return scene


def shaded(rng: Random, picture: np.ndarray, least_contrast: float) -> np.ndarray:
    """Black and white as two other greys, which may change places."""
    contrast = min(255, rng.choice((rng.uniform(120, 300), log_uniform(rng, least_contrast, 255))))
    dark = rng.uniform(0, 255 - contrast)
    if rng.random() < 0.22:
        dark, contrast = dark + contrast, -contrast
    return cv2.convertScaleAbs(picture, alpha=contrast / 255, beta=dark)


def text(rng: Random, width: int, height: int, em: float) -> np.ndarray:
    page = _page(rng.randrange(_PAGES))
    wide, tall = (max(1, min(_PAGE, round(x * _EM / em))) for x in (width, height))
    left, top = rng.randint(0, _PAGE - wide), rng.randint(0, _PAGE - tall)
    return resample(page[top : top + tall, left : left + wide], width, height)


def _surface(rng: Random, photos: list[np.ndarray], side: int) -> np.ndarray:
    lot = rng.random()
    if lot < 0.4 and photos:
        piece = photo_piece(rng, rng.choice(photos), side, side, 0.12)
        gain = rng.choice((1, 1, 1.6, 2.5))
        return cv2.addWeighted(piece, gain, piece, 0, (1 - gain) * cv2.mean(piece)[0])
    if lot < 0.45:
        return np.full((side, side), rng.choice((255, rng.randrange(256))), np.uint8)
    if lot < 0.78:
        picture = text(rng, side, side, log_uniform(rng, 3, rng.choice((12, 26))))
    else:
        picture = (_pattern if lot < 0.87 else _roughness if lot < 0.95 else _boxes)(rng, side)
    if rng.random() < 0.6:  # or a margin alone would pass for a code's quiet zone
        start, end = ((rng.randrange(side), rng.randrange(side)) for _ in range(2))
        picture = cv2.rectangle(picture.copy(), start, end, 255, round(log_uniform(rng, 5, 60)))
    if rng.random() < 0.35:
        turn = rng.choice((rng.gauss(0, 4), rng.uniform(0, 360), 90))
        matrix = cv2.getRotationMatrix2D((side / 2, side / 2), turn, 1)
        picture = cv2.warpAffine(picture, matrix, (side, side), borderMode=cv2.BORDER_REFLECT)
    return shaded(rng, picture, 25)


def _pattern(rng: Random, side: int) -> np.ndarray:
    """A fence, blinds, tiles, windows or a chessboard."""

    def stripes() -> np.ndarray:
        places = np.linspace(0, 1, 2 * side) ** rng.choice((1, rng.uniform(0.8, 1.3)))
        return places * side / log_uniform(rng, 2, 30) % 1 < rng.uniform(0.15, 0.85)

    across, down = stripes()[None], stripes()[:, None]
    marks = rng.choice((across | (down & False), across & down, across | down, across ^ down))
    return resample(marks.view(np.uint8) * np.uint8(255), side, side)


def _roughness(rng: Random, side: int) -> np.ndarray:
    """Gravel, leaves, grass, fur or ripples."""
    stretch = rng.choice((1, 1, log_uniform(rng, 1, 8)))
    blank = np.full((round(side / stretch), side), 128, np.uint8)
    noise = noise_like(rng, blank, rng.choice((0.7, 0.7, 1.5, 1.5, 4)))
    noise = add_noise(rng, noise, rng.uniform(0, 35), rng.choice((1.5, 4, 10)))
    gain, noise = log_uniform(rng, 0.4, 2.5), cv2.resize(noise, (side, side))
    return cv2.addWeighted(noise, gain, noise, 0, rng.uniform(60, 200) - 128 * gain)


def _boxes(rng: Random, side: int) -> np.ndarray:
    """Frames, buttons and icons."""
    picture = np.full((side, side), 255, np.uint8)
    for _ in range(rng.randint(4, 40)):
        x, y = rng.randrange(side), rng.randrange(side)
        width, height = (round(log_uniform(rng, 3, side / 2)) for _ in range(2))
        grey, line = rng.choice((0, rng.randrange(256))), rng.choice((-1, 1, 1, 2, 3))
        if rng.random() < 0.8:
            cv2.rectangle(picture, (x, y), (x + width, y + height), grey, line)
        else:
            cv2.circle(picture, (x, y), width // 3, grey, line, cv2.LINE_AA)
    return picture


@cache
def _page(index: int) -> np.ndarray:
    """Lines of Latin letters or of made-up Chinese characters. Some pages are ruled as tables."""
    rng, page = Random(index), np.full((_PAGE + 2 * _EM, _PAGE + 2 * _EM), 255, np.uint8)
    if index % 2:
        glyphs, spaces = [_character(rng, 1 + index // 2 % 5) for _ in range(150)], 0.04
    else:
        font = ImageFont.truetype(_FONTS / f"{_FACES[index // 2 % len(_FACES)]}.ttf", _EM)
        glyphs, spaces = [_letter(font, x) for x in rng.choices(_LETTERS, (4, 1, 1))[0]], 0.16
    for top in range(0, _PAGE, round(_EM * rng.uniform(1.1, 2))):
        left, end = 0, _PAGE if index % 3 or rng.random() < 0.6 else rng.randrange(_PAGE)
        while left < end:
            glyph = rng.choice(glyphs)
            page[top : top + len(glyph), left : left + glyph.shape[1]] = glyph
            left += glyph.shape[1] + (rng.random() < spaces) * _EM // 2
        if index % 5 == 0:
            page[top] = page[:, rng.randrange(0, _PAGE, 125)] = 0
    return page


def _letter(font: ImageFont.FreeTypeFont, letter: str) -> np.ndarray:
    picture = Image.new("L", (round(font.getlength(letter)), _EM + 2), 255)
    ImageDraw.Draw(picture).text((0, _EM * 0.85), letter, 0, font, anchor="ls")
    return np.array(picture)


def _character(rng: Random, weight: int) -> np.ndarray:
    """Strokes and boxes in a square, so that no Chinese typeface need be installed."""
    glyph = np.full((3 * _EM, 3 * _EM), 255, np.uint8)
    for _ in range(rng.randint(4, 11)):
        (left, right), (top, bottom) = (sorted(rng.sample(range(4, 58, 7), 2)) for _ in range(2))
        if rng.random() < 0.15:
            cv2.rectangle(glyph, (left, top), (right, bottom), 0, weight + 1)
            continue
        level, upright = ((left // 2, top), (right, top)), ((right, top // 2), (right, bottom))
        slanted = rng.choice((((left, top), (right, bottom)), ((right, top), (left, bottom))))
        cv2.line(glyph, *rng.choice((level, level, upright, slanted)), 0, weight + 1)
    return cv2.resize(glyph, (_EM, _EM), interpolation=cv2.INTER_AREA)
