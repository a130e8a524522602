"""Whole alphabets as plate makers cut them: from fonts, from a glyph folder, or invented."""

import unicodedata
from random import Random

import cv2
import numpy as np

from bitlens.edge.plates.region import Region
from bitlens.quant.synthesis.strokes import ACCENTS, FORMS, lines_of
from bitlens.quant.tasks.plates.rendering.glyphs import Glyphs, cell_of, named_fonts, restyled

_COUNT = 500
_WIDTH, _HEIGHT, _FINER = 40, 72, 3


class Die:
    """One alphabet. Each character is cut when it is first needed."""

    def __init__(self, seed: int, dies: "Dies") -> None:
        self._seed, self._dies, rng = seed, dies, Random(seed)
        self._font = rng.choice([*dies.fonts]) if dies.fonts and rng.random() < 0.5 else None
        self._is_from_folder = rng.random() < 0.06
        self._has_bare_strokes = rng.random() < 0.25
        self._stroke = rng.uniform(0.09, 0.18) * _HEIGHT
        self._squareness = rng.choice((0, 0.5, 1))
        across = rng.choice((0.5, 0.5, rng.uniform(0.2, 0.5)))
        self._radius = across, across * rng.uniform(0.45, 0.9 if across == 0.5 else 0.6)
        self._waist = rng.uniform(0.44, 0.52)
        self._masks: dict[str, np.ndarray] = {}

    def __getitem__(self, symbol: str) -> np.ndarray:
        """Coverage that fills the character's cell."""
        if symbol not in self._masks:
            mask = self._cut(symbol)
            self._masks[symbol] = cv2.resize(mask, (_WIDTH, _HEIGHT), interpolation=cv2.INTER_AREA)
        return self._masks[symbol]

    def _cut(self, symbol: str) -> np.ndarray:
        rng, dies = Random(f"{self._seed}{symbol}"), self._dies
        base, *accents = unicodedata.normalize("NFD", symbol)
        if base in FORMS and len(accents) == 1 and accents[0] in ACCENTS:
            return self._accented(rng, self[base], ACCENTS[accents[0]])
        if self._has_bare_strokes and symbol in "1I":
            return self._drawn(FORMS["I"][0], _HEIGHT)
        if self._is_from_folder and (found := dies.glyphs.from_folder(symbol)):
            return found[self._seed % len(found)]
        if self._font and symbol in dies.fonts[self._font]:
            return restyled(Random(self._seed), cell_of(symbol, self._font, dies.region))
        if symbol in FORMS:
            return self._drawn(rng.choice(FORMS[symbol]), _HEIGHT)
        return dies.glyphs.choose(rng, dies.region.shapes_of(symbol), ())[0]

    def _accented(self, rng: Random, letter: np.ndarray, accent: str) -> np.ndarray:
        """The letter gives way, so that both fit its cell."""
        tall = round(_HEIGHT * rng.uniform(0.12, 0.2))
        gap = round(_HEIGHT * rng.uniform(0.02, 0.07))
        above = self._drawn(accent, tall, pen=0.55 if "~" in accent else 0.8)
        above = cv2.resize(above, (_WIDTH, tall), interpolation=cv2.INTER_AREA)
        below = cv2.resize(letter, (_WIDTH, _HEIGHT - tall - gap), interpolation=cv2.INTER_AREA)
        return np.vstack([above, np.zeros((gap, _WIDTH), np.uint8), below])

    def _drawn(self, form: str, height: int, pen: float = 1) -> np.ndarray:
        stroke = min(self._stroke * pen, 0.8 * height) * _FINER
        size = np.array([_WIDTH, height]) * _FINER
        mask = np.zeros(size[::-1], np.uint8)
        lines = [
            x * (size - stroke) + stroke / 2 for x in lines_of(form, self._radius, self._waist)
        ]
        # A square pen gives flat ends and sharp corners.
        square = max(1, round(stroke * 0.75 * self._squareness))
        thickness = max(1, round(stroke - square))
        cv2.polylines(mask, [x.round().astype(np.int32) for x in lines], False, 255, thickness)
        return cv2.dilate(mask, np.ones((square, square), np.uint8))


class Dies:
    def __init__(self, region: Region, glyphs: Glyphs) -> None:
        self.region, self.glyphs, self.fonts = region, glyphs, named_fonts(region.fonts)
        self._dies = [Die(seed, self) for seed in range(_COUNT)]

    def masks(self, rng: Random, text: str) -> list[np.ndarray]:
        """Mostly from one die, since a 0 is told from a D by its neighbours."""
        die, is_mixed = rng.choice(self._dies), rng.random() < 0.1
        return [(rng.choice(self._dies) if is_mixed else die)[symbol] for symbol in text]
