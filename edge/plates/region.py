"""A region's plates as data: alphabet, patterns, layouts and colours. See docs/regions.md."""

import json
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bitlens.edge.errors import InputError, ModelError, one_line
from bitlens.edge.plates.styles import Layout, Style, parse_style, refuse_unknown_keys
from bitlens.edge.runtime.model import Model
from bitlens.edge.tables import decode_text

REGION_FILE = "region.json"
FORMAT = 1
UNKNOWN_KIND = "unknown"
_KEYS = "format sets styles layouts foldings colours separators typed_as lookalikes fonts strokes"


@dataclass(frozen=True)
class Row:
    """A part of the plate, in fractions of its size, and its share of the unfolded strip."""

    box: tuple[float, float, float, float]
    share: float


class Region:
    """A parsed region file. A faulty one raises ValueError, which names the part at fault."""

    def __init__(self, content: bytes) -> None:
        self.content = content
        with _blaming("the file"):
            self._read(json.loads(content))
        symbols = "".join(place for style in self.styles for place in style.pattern)
        # Lookalikes print as one shape, so they share a class and the grammar tells them apart.
        self.alphabet = "".join(dict.fromkeys(self.shapes_of(symbols)))
        self.lengths_by_colour = {
            colour: {len(x.pattern) for x in self.styles if x.colour == colour}
            for colour in self.colours
        }

    @classmethod
    def of(cls, model: Model) -> "Region":
        content = model.read(REGION_FILE)
        try:
            return cls(content)
        except ValueError as error:
            raise ModelError(f"{model.folder / REGION_FILE}: damaged: {error}") from error

    @classmethod
    def from_file(cls, path: Path) -> "Region":
        try:
            return cls(decode_text(path.read_bytes()).encode())
        except (OSError, ValueError) as error:
            raise InputError(f"{path}: {one_line(error)}") from error

    def shapes_of(self, text: str) -> str:
        return "".join(self.lookalikes.get(symbol, symbol) for symbol in text)

    def normalise(self, text: str) -> str:
        """Plate text as people type it (`京a·１2345`), in the form that reads have."""
        text = unicodedata.normalize("NFKC", text).upper().translate(self._typing)
        return "".join(filter(str.isprintable, text))

    def parse(self, typed: str) -> str:
        """A typed plate, normalised. Raises ValueError if it is not one."""
        if not (text := self.normalise(typed)):
            raise ValueError("the plate's text is missing")
        if not any(style.matches(text) for style in self.styles):
            # A few provinces' GB18030 bytes are also valid UTF-8, for letters in this range.
            is_chinese = max(self.alphabet) >= "\u4e00"
            garbled = is_chinese and any("\xa0" < c < "\u0800" and c != "·" for c in typed)
            hint = ": if it looks right in the file, save the file as UTF-8" if garbled else ""
            raise ValueError(f"{typed[:40]!r} fits no plate pattern{hint}")
        return text

    def styles_of(self, text: str) -> list[Style]:
        return [style for style in self.styles if style.matches(text)]

    def styles_begun_by(self, text: str) -> list[Style]:
        """The longer plates that would read as this text if their end were hidden."""
        return [
            style
            for style in self.styles
            if len(style.pattern) > len(text) and all(map(str.__contains__, style.pattern, text))
        ]

    def layout_of(self, text: str, folding: str) -> Layout:
        """The usual layout of a valid text, with these rows if it can have them."""
        layouts = [style.layout for style in self.styles_of(text)]
        return next((x for x in layouts if x.folding == folding), layouts[0])

    def metres_wide(self, text: str, kind: str) -> float:
        """The true width of a valid plate, of this kind if its text can be."""
        styles = self.styles_of(text)
        return next((x for x in styles if x.kind == kind), styles[0]).layout.size[0] / 1000

    def kind_of(
        self, text: str, folding: str, colour: str | None, rivals: tuple[str, ...] = ()
    ) -> str:
        """The kind that the text implies; failing that, the folding; failing that, the colour.

        `rivals` are other foldings that the plate may have.
        """
        by_text = self.styles_of(text)
        by_folding = [style for style in by_text if style.layout.folding in (folding, *rivals)]
        by_colour = [style for style in by_folding if style.colour == colour]
        for styles in (by_text, by_folding, by_colour):
            kinds = {style.kind for style in styles}
            if len(kinds) == 1:
                return kinds.pop()
        return UNKNOWN_KIND

    def _read(self, description: dict[str, Any]) -> None:
        if description["format"] != FORMAT:
            raise ValueError(f"format {description['format']!r}, but this bitlens reads {FORMAT}")
        refuse_unknown_keys(description, _KEYS)
        self.lookalikes: dict[str, str] = dict(description.get("lookalikes", {}))
        if any(len(symbol) != 1 for pair in self.lookalikes.items() for symbol in pair):
            raise ValueError("each lookalike must be one symbol for another")
        self.fonts: list[str] = description.get("fonts", [])
        if not isinstance(self.fonts, list):
            raise ValueError("fonts must be a list of names")
        self.strokes: str = "".join(description.get("strokes", ""))
        self.colours: dict[str, dict[str, Any]] = dict(description["colours"])
        self._typing = str.maketrans(
            description.get("typed_as", {}) | dict.fromkeys(description["separators"])
        )
        self.foldings = {}
        for name, rows in description["foldings"].items():
            with _blaming(f"folding {name}"):
                self.foldings[name] = _rows(rows)
        styles: list[Style] = []
        for number, entry in enumerate(description["styles"], 1):
            with _blaming(f"style {number}"):
                layout = description["layouts"][entry["layout"]]
                styles += parse_style(entry, description["sets"], layout)
                self._check(styles[-1])
        if not styles:
            raise ValueError("there are no styles")
        self.styles = tuple(styles)

    def _check(self, style: Style) -> None:
        for name, known in ((style.colour, self.colours), (style.layout.folding, self.foldings)):
            if name not in known:
                raise KeyError(name)
        for symbols in style.pattern:
            if self.normalise(symbols) != symbols:
                raise ValueError(f"{symbols!r} has symbols that a typed plate would lose or change")


def _rows(rows: list[dict[str, Any]]) -> tuple[Row, ...]:
    found = []
    for row in rows:
        left, top, right, bottom = map(float, row["box"])
        if not (-1 < left < right < 2 and -1 < top < bottom < 2 and row["share"] >= 0.05):
            raise ValueError("a row needs a share, and a box in fractions of the plate")
        found.append(Row((left, top, right, bottom), row["share"]))
    if abs(sum(row.share for row in found) - 1) > 1e-3:
        raise ValueError("the rows' shares must add up to 1")
    return tuple(found)


@contextmanager
def _blaming(part: str) -> Iterator[None]:
    """The innermost part is the one that is named."""
    try:
        yield
    except InputError:
        raise
    except KeyError as error:
        raise InputError(f"{part}: {error} is missing") from error
    except ValueError as error:
        raise InputError(f"{part}: {one_line(error)}") from error
    except (TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise InputError(f"{part}: a value is of the wrong kind: {one_line(error)}") from error
