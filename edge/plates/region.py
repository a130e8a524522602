"""A region's plates as data: alphabet, patterns, layouts and colours. See docs/models.md."""

import json
import unicodedata
from dataclasses import dataclass
from typing import Any

from bitlens.edge.errors import ModelError, one_line
from bitlens.edge.model import Model

REGION_FILE = "region.json"
FORMAT = 1
UNKNOWN_KIND = "unknown"


@dataclass(frozen=True)
class Row:
    """A part of the plate, in fractions of its size, and its share of the unfolded strip."""

    box: tuple[float, float, float, float]
    share: float


@dataclass(frozen=True)
class Layout:
    """Where things are printed, in millimetres from the top left."""

    size: tuple[int, int]
    folding: str
    cells: tuple[tuple[int, int, int, int], ...]  # x, y, width, height
    typefaces: tuple[str, ...]
    dot: tuple[int, int] | None
    emblem: tuple[int, int] | None


@dataclass(frozen=True)
class Style:
    """One way that a kind of plate is written and painted."""

    kind: str
    pattern: tuple[str, ...]  # the symbols that each place allows
    layout: Layout
    colour: str
    share: float  # of rendered plates

    def matches(self, text: str) -> bool:
        return len(text) == len(self.pattern) and all(map(str.__contains__, self.pattern, text))


class Region:
    """The parsed region file of a plate model."""

    def __init__(self, content: bytes) -> None:
        self.content, description = content, json.loads(content)
        if description["format"] != FORMAT:
            raise ValueError(f"format {description['format']}, but this bitlens reads {FORMAT}")
        self._description = description
        self.lookalikes: dict[str, str] = description["lookalikes"]
        self.colours: dict[str, dict[str, Any]] = description["colours"]
        self.foldings = {
            name: tuple(Row(tuple(row["box"]), row["share"]) for row in rows)
            for name, rows in description["foldings"].items()
        }
        self.styles = tuple(self._style(style) for style in description["styles"])
        symbols = "".join(place for style in self.styles for place in style.pattern)
        # Lookalikes print as one shape, so they share a class and the grammar tells them apart.
        self.alphabet = "".join(dict.fromkeys(self.shapes_of(symbols)))

    @classmethod
    def of(cls, model: Model) -> "Region":
        content = model.read(REGION_FILE)
        try:
            return cls(content)
        except (KeyError, ValueError, TypeError) as error:
            raise ModelError(f"{model.folder / REGION_FILE}: damaged: {one_line(error)}") from error

    def shapes_of(self, text: str) -> str:
        return "".join(self.lookalikes.get(symbol, symbol) for symbol in text)

    def normalise(self, text: str) -> str:
        """Plate text as people type it (`京a·１2345`), in the form that reads have."""
        text = unicodedata.normalize("NFKC", text).upper()
        separators = self._description["separators"]
        return "".join(c for c in text if c.isprintable() and c not in separators)

    def parse(self, typed: str) -> str:
        """A typed plate, normalised. Raises ValueError if it is not one."""
        if not (text := self.normalise(typed)):
            raise ValueError("the plate's text is missing")
        if not self.styles_of(text):
            # A few provinces' GB18030 bytes are also valid UTF-8, for letters in this range.
            garbled = any("\xa0" < c < "\u0800" and c != "·" for c in typed)
            hint = ": if it looks right in the file, save the file as UTF-8" if garbled else ""
            raise ValueError(f"{typed[:40]!r} fits no plate pattern{hint}")
        return text

    def styles_of(self, text: str) -> list[Style]:
        return [style for style in self.styles if style.matches(text)]

    def kind_of(self, text: str, folding: str, colour: str | None) -> str:
        """The kind that the text implies; failing that, the folding; failing that, the colour."""
        by_text = self.styles_of(text)
        by_folding = [style for style in by_text if style.layout.folding == folding]
        by_colour = [style for style in by_folding if style.colour == colour]
        for styles in (by_text, by_folding, by_colour):
            kinds = {style.kind for style in styles}
            if len(kinds) == 1:
                return kinds.pop()
        return UNKNOWN_KIND

    def _style(self, style: dict[str, Any]) -> Style:
        pattern: list[str] = []
        for word in style["pattern"].split():
            name, _, count = word.partition("*")
            pattern += [self._description["sets"].get(name, name)] * int(count or 1)
        layout = self._description["layouts"][style["layout"]]
        cells = tuple((x, row["y"], *row["cell"]) for row in layout["rows"] for x in row["x"])
        if len(cells) != len(pattern):
            raise ValueError(f"{style['pattern']!r} does not fill the {style['layout']} layout")
        return Style(
            style["kind"],
            tuple(pattern),
            Layout(
                tuple(layout["size"]),
                layout["folding"],
                cells,
                tuple(layout.get("typefaces", ())),
                layout.get("dot"),
                layout.get("emblem"),
            ),
            style["colour"],
            style["share"],
        )
