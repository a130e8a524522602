"""Reading printed text at any rotation: CRAFT finds the rows, and a CRNN spells them."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import reduce

import cv2
import numpy as np

from bitlens.edge.documents.lexicon import Lexicon
from bitlens.edge.documents.line_input import BLANK, LINE_HEIGHT, even_contrast
from bitlens.edge.documents.settings import DocumentSettings
from bitlens.edge.documents.text_maps import STRIDE, unpack_maps
from bitlens.edge.documents.text_rows import Row, find_rows, reversed_row
from bitlens.edge.geometry import Pyramid, quad_size, resample
from bitlens.edge.runtime.engines import softmax
from bitlens.edge.runtime.model import Model
from bitlens.edge.scanning import padded

_PADDING = 0.1  # of a line's height
_WIDTH_STEP, _WIDEST = 32, 2048  # few widths, since LiteRT prepares itself for each
_SURE, _LEGIBLE = 0.8, 0.4  # a line's mean chance for a character
_LONGEST_SIDE, _MOST_ENLARGEMENT = 2400, 4


@dataclass(frozen=True, eq=False)
class TextLine:
    text: str
    confidence: float
    row: Row

    @property
    def middle(self) -> complex:
        return (self.row[0].centre + self.row[-1].centre) / 2

    @property
    def heading(self) -> complex:
        """The way that it runs, times its Chinese characters. Digits also read upside down."""
        weight = sum(not x.isascii() for x in self.text) + len(self.text) / 20
        return self.row[0].along * weight * self.confidence**4


class TextReader:
    """Where characters are in doubt, it prefers one of `words` to a slightly likelier jumble."""

    def __init__(self, model: Model, engine: str, threads: int, words: Iterable[str] = ()) -> None:
        self._detector, self._reader = (
            model.engine(x, engine, threads) for x in ("detector", "reader")
        )
        self._alphabet = model.settings(DocumentSettings).alphabet
        self._lexicon = Lexicon(words, self._alphabet)

    def lines(self, image: np.ndarray, pixels: int) -> Iterator[TextLine]:
        """Short lines first, each read only when it is asked for. They are sought at `pixels`."""
        needed = _MOST_ENLARGEMENT * math.sqrt(pixels / math.prod(image.shape[:2]))
        image = Pyramid(image).level(needed)[0]  # a phone's photo has far more than its text needs
        # The darkest channel, since pale blue labels and red seals are nearly white in grey.
        frame, known = Pyramid(reduce(cv2.min, cv2.split(image))), list[TextLine]()
        for row in sorted(self._rows(frame, pixels), key=_turn_in_queue):
            # A row does not show which way up it is, but the nearest that was read surely does.
            guide = min(known, key=lambda x: abs(x.row[0].centre - row[0].centre), default=None)
            if (row[0].along / (guide.row[0].along if guide else 1)).real < 0:
                row = reversed_row(row)
            cut = np.hstack([_cut(frame, piece.quad(_PADDING)) for piece in row])
            line = TextLine(*self.spell(cut), row)
            if line.confidence < _SURE or (not known and line.text.isascii()):
                other = TextLine(*self.spell(cv2.flip(cut, -1)), reversed_row(row))
                line = max(line, other, key=lambda x: x.confidence + 0.1 * (not x.text.isascii()))
            if line.confidence >= _SURE and not line.text.isascii() and len(line.text) > 1:
                known.append(line)
            if line.confidence >= _LEGIBLE:
                yield line

    def spell(self, line: np.ndarray) -> tuple[str, float]:
        """The text of one level, grey line, and its characters' mean chance."""
        width = min(max(1, round(line.shape[1] * LINE_HEIGHT / len(line))), _WIDEST)
        line = even_contrast(resample(line, width, LINE_HEIGHT))
        paper, spare = int(np.median(line[::4, ::4])), -(width + 8) % _WIDTH_STEP
        line = np.pad(line, ((0, 0), (4, 4 + spare)), constant_values=paper)
        logits = self._reader.run(line[:, :, None])[0]
        best = logits.argmax(axis=1)
        starts = np.flatnonzero((best != BLANK) & (np.diff(best, prepend=BLANK) != 0))
        if not len(starts):
            return "", 0.0
        chances = softmax(logits[starts])
        # Where a character begins is in doubt more often than which it is.
        sure = chances.max(axis=1) / (1 - chances[:, BLANK])
        symbols, sure = self._lexicon.prefer(chances[:, 1:], sure)
        return "".join(self._alphabet[x] for x in symbols).strip(), float(sure.mean())

    def _rows(self, frame: Pyramid, pixels: int) -> list[Row]:
        sides = frame.image.shape
        scale = min(
            math.sqrt(pixels / math.prod(sides)), _LONGEST_SIDE / max(sides), _MOST_ENLARGEMENT
        )
        small = resample(
            frame.level(2 * scale)[0], *(max(1, round(x * scale)) for x in sides[::-1])
        )
        cells = self._detector.run(padded(even_contrast(small), STRIDE)[:, :, None])
        return find_rows(unpack_maps(cells), 1 / scale)


def in_reading_order(lines: list[TextLine]) -> list[TextLine]:
    heading = sum(x.row[0].along * len(x.text) for x in lines) or 1
    return sorted(lines, key=lambda line: (line.row[0].centre / heading).imag)


def _turn_in_queue(row: Row) -> float:
    """Short rows are the cheapest, but a lone character is no keyword."""
    length = sum(piece.length / piece.height for piece in row)
    return length if length > 1.8 else math.inf


def _cut(frame: Pyramid, quad: np.ndarray) -> np.ndarray:
    width, height = quad_size(quad)
    return frame.cut(quad, min(max(1, round(width * LINE_HEIGHT / height)), _WIDEST), LINE_HEIGHT)
