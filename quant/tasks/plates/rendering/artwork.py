"""Small print and pictures, for plates and for the signs that are not plates."""

import string
from functools import cache
from random import Random

import cv2
import numpy as np

from bitlens.quant.synthesis.backdrops import filled
from bitlens.quant.synthesis.typefaces import SYMBOL_FONT, latin_fonts
from bitlens.quant.tasks.plates.rendering.glyphs import ink_of

Colour = tuple[float, ...]
_SYMBOLS = "★☆✦✪✯❖❀❁✿❂☀☘☂♠♣♥♦♞♜♛♚⚓⚜⚑⚘☎☗✈❦❧●◆■▲♿☯⚒⚔❄✠✚☻"
_WORDS = """state island garden golden north south new land river lake valley city county motor auto
service sales rental taxi police fire rescue school bus stop exit parking open closed sale hotel
cafe street road avenue west east way only slow speed limit delivery express transport plumbing
building market fresh food bank office center station airport welcome danger private entry
caution turbo sport hybrid diesel name date total number address phone page"""


def word(rng: Random) -> str:
    if rng.random() < 0.5:
        return rng.choice(_WORDS.split())
    sounds = ("bcdfghklmnprstvwz", "aeiou", ("", "", "", "n", "r", "s", "l", "t"))
    return "".join(rng.choice(each) for _ in range(rng.randint(2, 3)) for each in sounds)


def phrase(rng: Random) -> str:
    """A name, a slogan, an address on the web or a telephone number."""
    if (lot := rng.random()) < 0.06:
        return f"www.{word(rng)}.{rng.choice(('com', 'de', 'org'))}"
    if lot < 0.16:
        groups = ("".join(rng.choices(string.digits, k=k)) for k in (3, 3, 4))
        return rng.choice(" -.").join(groups)
    words = " ".join(word(rng) for _ in range(rng.choice((1, 1, 1, 2, 2, 3))))
    return rng.choice((words.upper(), words.upper(), words.title()))


@cache
def phrases() -> list[tuple[np.ndarray, str]]:
    rng = Random(0)
    texts = [phrase(rng) for _ in range(1500)]
    return [(ink_of(text, rng.choice(latin_fonts()), 32), text) for text in texts]


@cache
def stubs() -> list[np.ndarray]:
    """A country's code, a month or a year."""
    rng = Random(0)
    symbols = (string.ascii_uppercase, string.ascii_uppercase, string.digits)
    texts = ["".join(rng.choices(rng.choice(symbols), k=rng.randint(1, 3))) for _ in range(200)]
    return [ink_of(text, rng.choice(latin_fonts()), 24) for text in texts]


@cache
def emblems() -> list[np.ndarray]:
    """Symbols, shields, and ragged outlines like a tree's or a map's."""
    rng, found = Random(0), [ink_of(symbol, SYMBOL_FONT, 48) for symbol in _SYMBOLS]
    for index in range(3 * len(_SYMBOLS)):
        mask = np.zeros((48, 48), np.uint8)
        if index % 3:
            turns = np.sort([rng.uniform(0, 2 * np.pi) for _ in range(rng.randint(6, 30))])
            reaches = np.array([rng.uniform(10, 24) for _ in turns])
            outline = 24 + np.stack([np.cos(turns), np.sin(turns)], 1) * reaches[:, None]
        else:
            outline = np.array([(0, 0), (47, 0), (47, 26), (38, 40), (24, 47), (9, 40), (0, 26)])
        found.append(cv2.fillPoly(mask, [outline.astype(np.int32)], 255, cv2.LINE_AA))
    return found


def stamp(
    image: np.ndarray, mask: np.ndarray, box: Colour, colour: Colour, opacity: float = 1
) -> None:
    """Paint through a mask that is stretched over a box (x, y, width, height), in place."""
    x, y, wide, tall = (round(side) for side in box)
    left, top = max(x, 0), max(y, 0)
    area = image[top : max(y + tall, 0), left : max(x + wide, 0)]
    if area.size == 0:
        return
    if mask.shape != (tall, wide):
        mask = cv2.resize(mask, (wide, tall), interpolation=cv2.INTER_AREA)
    alpha = mask[top - y :, left - x :][: len(area), : area.shape[1]] * np.float32(opacity / 255)
    area[:] = cv2.blendLinear(filled(*area.shape[1::-1], colour), area, alpha, 1 - alpha)


def print_line(
    rng: Random, image: np.ndarray, top: float, tall: float, widest: float, colour: Colour
) -> None:
    """A phrase in the middle of a strip of the picture."""
    ink = rng.choice(phrases())[0]
    wide = min(widest, tall * ink.shape[1] / len(ink) * rng.uniform(0.9, 1.6))
    stamp(image, ink, ((image.shape[1] - wide) / 2, top, wide, tall), colour)
