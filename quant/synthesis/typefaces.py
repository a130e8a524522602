"""Printing a line of text, with the place of every character in it."""

import os
import string
from dataclasses import dataclass
from functools import cache
from random import Random

import matplotlib
import numpy as np
from matplotlib import font_manager, ft2font
from PIL import Image, ImageDraw, ImageFont

from bitlens.edge.errors import InputError

SYMBOL_FONT = os.path.join(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")
EM = 40  # a Chinese character's side in a printed line, in pixels
_SAMPLE = "国图酬鼎"  # characters that fill their square, to find where a typeface puts it

# Debian's file names, each with its face in the file and how often it is used. Song and Hei faces
# are most of what is printed.
TRAINING = {
    "NotoSerifCJK-ExtraLight.ttc": (2, 4), "NotoSerifCJK-Light.ttc": (2, 4),
    "NotoSerifCJK-Regular.ttc": (2, 5), "NotoSerifCJK-SemiBold.ttc": (2, 3),
    "NotoSerifCJK-Bold.ttc": (2, 3), "gbsn00lp.ttf": (0, 12), "uming.ttc": (0, 5),
    "BabelStoneHan.ttf": (0, 7), "HanaMinA.ttf": (0, 2), "NotoSansCJK-Light.ttc": (2, 4),
    "NotoSansCJK-Regular.ttc": (2, 7), "NotoSansCJK-Medium.ttc": (2, 4),
    "NotoSansCJK-Bold.ttc": (2, 5), "wqy-zenhei.ttc": (0, 9), "gkai00mp.ttf": (0, 7),
    "ukai.ttc": (0, 2), "TW-Kai-98_1.ttf": (0, 4), "cwfs.ttf": (0, 9), "unifont.otf": (0, 2),
}  # fmt: skip
# Kept out of training, so that generated test pictures show typefaces that no network has seen.
UNSEEN = {
    "wqy-microhei.ttc": (0, 2),
    "TW-Sung-98_1.ttf": (0, 2),
    "LXGWWenKai-Regular.ttf": (0, 1),
    "LXGWWenKai-Bold.ttf": (0, 1),
}
_LATIN = {
    "LiberationSerif-Regular.ttf": (0, 6), "LiberationSerif-Bold.ttf": (0, 2),
    "LiberationSerif-Italic.ttf": (0, 1), "LiberationSans-Regular.ttf": (0, 5),
    "LiberationSans-Bold.ttf": (0, 2), "LiberationSansNarrow-Regular.ttf": (0, 1),
    "Carlito-Regular.ttf": (0, 3), "Carlito-Bold.ttf": (0, 1), "DejaVuSans.ttf": (0, 1),
    "DejaVuSansMono.ttf": (0, 1), "OCRB.otf": (0, 1),
}  # fmt: skip


@cache
def _installed() -> dict[str, str]:
    return {os.path.basename(path): path for path in font_manager.findSystemFonts()}


@cache
def latin_fonts() -> list[str]:
    """Of any look: a slogan may be in a script or a serif face."""
    found = [SYMBOL_FONT]
    for path in sorted(font_manager.findSystemFonts()):
        try:
            has = ft2font.FT2Font(path).get_charmap()
        except (OSError, RuntimeError):
            continue
        if all(ord(symbol) in has for symbol in string.ascii_letters + string.digits):
            found.append(path)
    return found


class Face:
    """One typeface. Its glyphs are drawn when they are first needed."""

    def __init__(self, name: str, index: int) -> None:
        path = _installed()[name]
        self._font = ImageFont.truetype(path, EM, index, layout_engine=ImageFont.Layout.BASIC)
        self._has = frozenset(ft2font.FT2Font(path).get_charmap())
        self._baseline = 0.84 * EM
        if ord(_SAMPLE[0]) in self._has:
            _, top, _, bottom = self._font.getbbox(_SAMPLE, anchor="ls")
            self._baseline = (EM - top - bottom) / 2
        self._glyphs: dict[str, np.ndarray | None] = {}

    def glyph(self, character: str) -> np.ndarray | None:
        """Coverage, one em high and as wide as the advance. None if the typeface lacks it."""
        if character not in self._glyphs:
            self._glyphs[character] = self._draw(character)
        return self._glyphs[character]

    def _draw(self, character: str) -> np.ndarray | None:
        if ord(character) not in self._has:
            return None
        picture = Image.new("L", (max(1, round(self._font.getlength(character))), EM))
        ImageDraw.Draw(picture).text((0, self._baseline), character, 255, self._font, anchor="ls")
        return np.array(picture) if picture.getbbox() or character.isspace() else None


_face = cache(Face)


@dataclass(frozen=True, eq=False)
class Printed:
    ink: np.ndarray  # coverage, EM pixels high
    spans: np.ndarray  # each character's left and right edge


@dataclass(frozen=True)
class Typeface:
    """A Chinese face and the ones that stand in for it, as a word processor pairs them."""

    latin: Face
    chinese: tuple[Face, ...]

    def print(self, text: str, gap: int = 0) -> Printed:
        """`gap` is the space between Chinese characters; narrow ones get a third of it."""
        glyphs = [self._glyph(character) for character in text]
        widths = np.array([glyph.shape[1] for glyph in glyphs])
        advances = widths + np.where(widths < EM, gap // 3, gap)
        lefts = advances.cumsum() - advances
        ink = np.zeros((EM, lefts[-1] + widths[-1]), np.uint8)
        for glyph, left in zip(glyphs, lefts.tolist(), strict=True):
            ink[:, left : left + glyph.shape[1]] = glyph
        return Printed(ink, np.stack([lefts, lefts + widths], 1).astype(np.float32))

    def _glyph(self, character: str) -> np.ndarray:
        for face in (self.latin, *self.chinese) if character.isascii() else self.chinese:
            if (glyph := face.glyph(character)) is not None:
                return glyph
        raise InputError(f"no installed typeface has {character}: install fonts-noto-cjk")


class Typefaces:
    """Those of a list of Chinese typefaces that are installed."""

    def __init__(self, wanted: dict[str, tuple[int, int]] = TRAINING) -> None:
        self._chinese, self._latin = (
            {name: entry for name, entry in table.items() if name in _installed()}
            for table in (wanted, _LATIN)
        )
        self.missing = sorted(wanted.keys() - self._chinese.keys())
        if not self._chinese:
            raise InputError(
                f"none of these typefaces is installed: {', '.join(wanted)}: "
                f"docs/documents.md lists their packages"
            )
        self._spares = [name for name in TRAINING if name in _installed()][:8]

    def choose(self, rng: Random) -> Typeface:
        chinese = _choose(rng, self._chinese)
        latin = _choose(rng, self._latin) if self._latin and rng.random() < 0.5 else chinese
        spares = (_face(name, TRAINING[name][0]) for name in self._spares)
        return Typeface(latin, (chinese, *spares))


def _choose(rng: Random, table: dict[str, tuple[int, int]]) -> Face:
    (name,) = rng.choices([*table], [share for _, share in table.values()])
    return _face(name, table[name][0])
