"""Character shapes for the renderer, from a glyph folder or from fonts."""

import itertools
import re
from functools import cache
from pathlib import Path
from random import Random

import click
import cv2
import numpy as np
from matplotlib import font_manager, ft2font
from PIL import Image, ImageDraw, ImageFont

from bitlens.edge.drawing import FONT_FILE
from bitlens.edge.errors import InputError
from bitlens.edge.files import list_files
from bitlens.edge.plates.region import Region
from bitlens.edge.sources.images import IMAGE_SUFFIXES, load_image

_MOST_FONTS = 24
_RESTYLINGS = 6  # of each glyph of a region's own fonts
_FONT_SHARE = 0.14  # of plates, when a glyph folder has the real shapes
_PLAIN_FAMILY = re.compile("sans|hei|gothic|arial|helvet|roboto|pingfang|verdana|tahoma", re.I)
_ODD_STYLE = re.compile("italic|oblique|thin|light|symbol|math", re.I)


@cache
def system_fonts() -> dict[str, frozenset[str]]:
    """Upright sans-serif font files with the characters that each has; the bundled one first."""
    fonts = {}
    for path in [str(FONT_FILE), *sorted(font_manager.findSystemFonts())]:
        try:
            face = ft2font.FT2Font(path)
        except (OSError, RuntimeError):
            continue
        name = f"{face.family_name} {face.style_name}"
        if _PLAIN_FAMILY.search(name) and not _ODD_STYLE.search(name):
            characters = frozenset(map(chr, face.get_charmap()))
            if characters >= set("AZ09"):
                fonts[path] = characters
    # Fonts with Chinese are few and matter most, and they are the largest.
    kept = sorted(fonts, key=lambda path: (path != str(FONT_FILE), -len(fonts[path])))
    return {path: fonts[path] for path in kept[:_MOST_FONTS]}


@cache
def _font(path: str, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(path, size)


def ink_of(text: str, font_path: str, size: int) -> np.ndarray:
    """The text's coverage, cropped to its ink."""
    font = _font(font_path, size)
    left, top, right, bottom = map(int, font.getbbox(text))
    picture = Image.new("L", (max(1, right - left), max(1, bottom - top)))
    ImageDraw.Draw(picture).text((-left, -top), text, 255, font)
    return np.array(picture.crop(picture.getbbox()))


class Glyphs:
    """Coverage masks for each symbol, in each typeface that has it.

    A glyph folder holds one dark-on-light picture for each cell-filling character, at any depth,
    named `A.png` or `TYPEFACE_A.png`. The region's own fonts count as such glyphs. Symbols that
    both lack come from the system's fonts.
    """

    def __init__(self, region: Region, folder: Path | None = None) -> None:
        alphabet, rng = region.alphabet, Random(0)
        self._drawn = _read_folder(folder, alphabet) if folder else {}
        for path, has in _named_fonts(region.fonts).items():
            for symbol, copy in itertools.product(sorted(has & set(alphabet)), range(_RESTYLINGS)):
                mask = _restyled(rng, _cell_of(symbol, path, region))
                self._drawn.setdefault(symbol, {})[f"{path} {copy}"] = mask
        self._printed = {
            symbol: [
                _cell_of(symbol, x, region) for x, has in system_fonts().items() if symbol in has
            ]
            for symbol in alphabet
        }
        if missing := [s for s in alphabet if not self._printed[s] and s not in self._drawn]:
            raise InputError(f"no installed font or glyph has {''.join(missing)}")
        self._sized: dict[tuple[int, int, int], np.ndarray] = {}

    def choose(self, rng: Random, shapes: str, typefaces: tuple[str, ...]) -> list[np.ndarray]:
        """A mask for each symbol: mostly of the given typefaces, sometimes of any or of a font."""
        font, lot = rng.randrange(1000), rng.random()
        masks = []
        for symbol in shapes:
            drawn, printed = self._drawn.get(symbol, {}), self._printed[symbol]
            fitting = [mask for typeface, mask in drawn.items() if typeface in typefaces]
            if printed and (lot < _FONT_SHARE or not drawn):
                masks.append(printed[font % len(printed)])
            else:
                masks.append(rng.choice(fitting if fitting and lot > 0.28 else [*drawn.values()]))
        return masks

    def sized(self, mask: np.ndarray, width: int, height: int) -> np.ndarray:
        """One of this object's masks at a cell's size."""
        key = (id(mask), width, height)
        if key not in self._sized:
            self._sized[key] = cv2.resize(mask, (width, height), interpolation=cv2.INTER_AREA)
        return self._sized[key]

    def __getstate__(self) -> dict[str, object]:
        return self.__dict__ | {"_sized": {}}  # ids mean nothing in another process


def _named_fonts(names: list[str]) -> dict[str, frozenset[str]]:
    installed = {Path(path).stem: path for path in font_manager.findSystemFonts()} if names else {}
    if missing := [name for name in names if name not in installed]:
        click.echo(f"the region's fonts are not all installed: {', '.join(missing)}", err=True)
    paths = [installed[name] for name in names if name in installed]
    return {path: frozenset(map(chr, ft2font.FT2Font(path).get_charmap())) for path in paths}


def _cell_of(symbol: str, font_path: str, region: Region) -> np.ndarray:
    ink = ink_of(symbol, font_path, 96)
    height, width = ink.shape
    if symbol in region.strokes:
        return np.pad(np.full((height, height // 8), 255, np.uint8), ((0, 0), (height // 5,) * 2))
    # A narrow or a small shape must not be stretched to fill its cell.
    tall, wide = ink_of("0", font_path, 96).shape
    sides = max(0, wide - width) * 2 // 5 if symbol in "1I" or width < 0.6 * wide else 0
    ends = (tall - height) // 2 if height < 0.5 * tall else 0
    return np.pad(ink, ((ends, ends), (sides, sides)))


def _restyled(rng: Random, mask: np.ndarray) -> np.ndarray:
    """A glyph as another plate maker might cut it: squarer, with another waist and weight."""
    width, height = 48, 80
    x, y = np.meshgrid(*(np.linspace(-1, 1, side, dtype=np.float32) for side in (width, height)))
    squareness, waist = rng.uniform(-0.03, 0.14), rng.gauss(0, 0.08)
    x, y = x * (1 - squareness * y**2 * (1 - x**2)), y * (1 - squareness * x**2 * (1 - y**2))
    y += waist * (1 - y**2)
    x += rng.gauss(0, 0.05) * (1 - x**2)
    mask = cv2.resize(mask, (width, height), interpolation=cv2.INTER_AREA)
    mask = cv2.remap(mask, (x + 1) * (width - 1) / 2, (y + 1) * (height - 1) / 2, cv2.INTER_LINEAR)
    solid = np.pad(mask > 127, 8).astype(np.uint8)
    inside, outside = (cv2.distanceTransform(x, cv2.DIST_L2, 5) for x in (solid, 1 - solid))
    # Across a stroke, the mean distance to its edge is a quarter of its width.
    growth = rng.uniform(0.105, 0.16) * height / 2 - 2 * (inside[solid > 0].mean() - 0.5)
    coverage = ((inside - outside + growth + 1) * 128).clip(0, 255).astype(np.uint8)
    margin = 8 - round(max(-3, min(growth, 6)))
    return coverage[margin:-margin, margin:-margin]


def _read_folder(folder: Path, alphabet: str) -> dict[str, dict[str, np.ndarray]]:
    drawn: dict[str, dict[str, np.ndarray]] = {}
    for path in list_files(folder, IMAGE_SUFFIXES):
        typeface, _, symbol = path.stem.rpartition("_")
        if len(symbol) == 1 and symbol in alphabet:
            grey = cv2.cvtColor(load_image(path), cv2.COLOR_BGR2GRAY)
            drawn.setdefault(symbol, {})[typeface] = cv2.bitwise_not(grey)
    if not drawn:
        raise InputError(f"{folder}: no glyphs: expected pictures named like A.png or 140_A.png")
    return drawn
