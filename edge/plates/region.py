"""A region's plates as data: alphabet, patterns, layouts and colours. See docs/regions.md."""

import json
import math
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bitlens.edge.errors import InputError, ModelError, one_line
from bitlens.edge.plates.patterns import PatternIndex, members_of
from bitlens.edge.plates.styles import Layout, Style, parse_style, refuse_unknown_keys
from bitlens.edge.runtime.model import Model
from bitlens.edge.tables import decode_text

REGION_FILE = "region.json"
FORMAT = 2
GAP = " "  # a class of readers that take any text: a gap, a dash, a seal or the end of a row
UNKNOWN_KIND = "unknown"
_USUAL_LEAD = 0.4  # as a log of the foreshortening that is likelier than an unusual plate
_KEYS = (
    "format sets styles layouts foldings colours separators typed_as lookalikes fonts strokes "
    "alphabet groups"
)


class UnknownSymbolError(InputError):
    """A pattern has a symbol that the reader has no class for."""


@dataclass(frozen=True)
class Row:
    """A part of the plate, in fractions of its size, and its share of the unfolded strip."""

    box: tuple[float, float, float, float]
    share: float


class Region:
    """A parsed region file. A faulty one raises ValueError, which names the part at fault."""

    def __init__(self, content: bytes) -> None:
        self.content = content
        with blaming("the file"):
            self._read(json.loads(content))
        self._index = PatternIndex([style.pattern for style in self.styles])
        # Whether its patterns are a prior, and not a fence.
        self.is_open = not all(style.is_usual for style in self.styles)
        self.classes = self.alphabet + GAP * self.is_open
        self.countries = [*dict.fromkeys(x for style in self.styles for x in style.countries)]
        self.lengths_by_colour = {
            colour: {len(x.pattern) for x in self.styles if x.colour == colour}
            for colour in (() if self.is_open else self.colours)
        }
        self.kinds = self._kinds_among(self.styles)

    @classmethod
    def of(cls, model: Model) -> "Region":
        content = model.read(REGION_FILE)
        try:
            return cls(content)
        except ValueError as error:
            raise ModelError(f"{model.folder / REGION_FILE}: damaged: {error}") from error

    @classmethod
    def from_file(cls, path: Path) -> "Region":
        content = json.dumps(description_in(path), ensure_ascii=False, indent=1).encode()
        try:
            return cls(content)
        except ValueError as error:
            raise InputError(f"{path}: {one_line(error)}") from error

    def shapes_of(self, text: str) -> str:
        return "".join(self.lookalikes.get(symbol, symbol) for symbol in text)

    def as_compared(self, text: str) -> str:
        """With several countries' patterns, lookalikes cannot be told apart and count as one."""
        return self.shapes_of(text) if len(self.countries) > 1 else text

    def normalise(self, text: str) -> str:
        """Plate text as people type it (`京a·１2345`), in the form that reads have."""
        text = unicodedata.normalize("NFKC", text).upper().translate(self._typing)
        return "".join(filter(str.isprintable, text))

    def parse(self, typed: str) -> str:
        """A typed plate, normalised. Raises ValueError if it is not one."""
        if not (text := self.normalise(typed)):
            raise ValueError("the plate's text is missing")
        if not self._index.fitting(text):
            # A few provinces' GB18030 bytes are also valid UTF-8, for letters in this range.
            is_chinese = max(self.alphabet) >= "\u4e00"
            garbled = is_chinese and any("\xa0" < c < "\u0800" and c != "·" for c in typed)
            hint = ": if it looks right in the file, save the file as UTF-8" if garbled else ""
            raise ValueError(f"{typed[:40]!r} fits no plate pattern{hint}")
        return text

    def styles_of(self, text: str) -> list[Style]:
        return [self.styles[index] for index in members_of(self._index.fitting(text))]

    def is_usual(self, text: str) -> bool:
        """Whether it fits a pattern, and is not merely a text that may be personalised."""
        return any(self.styles[x].is_usual for x in members_of(self._index.fitting(text)))

    def styles_begun_by(self, text: str) -> list[Style]:
        """The longer plates that would read as this text if their end were hidden."""
        longer = self._index.begun_by(text) & ~self._index.fitting(text)
        return [self.styles[index] for index in members_of(longer)]

    def could_be_longer(self, text: str) -> bool:
        return self._index.begun_by(text) != self._index.fitting(text)

    def kinds_of(self, text: str) -> list[str]:
        return self._kinds_among(self.styles_of(text))

    def _kinds_among(self, styles: Iterable[Style]) -> list[str]:
        named = [*(style.kind for style in styles), *(self.colours if self.is_open else ())]
        return [kind for kind in dict.fromkeys(named) if kind != UNKNOWN_KIND]

    def layout_of(self, text: str, folding: str) -> Layout:
        """The usual layout of a valid text, with these rows if it can have them."""
        layouts = [style.layout for style in self.styles_of(text)]
        return next((x for x in layouts if x.folding == folding), layouts[0])

    def metres_wide(self, text: str, kind: str, aspect: float) -> float:
        """The true width of a valid plate, of this kind if its text can be.

        Where a text fits the plates of many countries, the `aspect` that was seen chooses.
        """
        styles = self.styles_of(text)
        if self.is_open:
            styles.sort(
                key=lambda x: abs(math.log(x.layout.aspect / aspect)) - _USUAL_LEAD * x.is_usual
            )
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
            if self.is_open:
                kinds.discard(UNKNOWN_KIND)
            if len(kinds) == 1:
                return kinds.pop()
        has_no_kind = self.is_open and all(style.kind == UNKNOWN_KIND for style in by_text)
        return colour if colour and has_no_kind else UNKNOWN_KIND

    def _read(self, description: dict[str, Any]) -> None:
        _check_format(description)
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
            with blaming(f"folding {name}"):
                self.foldings[name] = _rows(rows)
        styles: list[Style] = []
        # Lookalikes print as one shape, so they share a class and the grammar tells them apart.
        self.alphabet: str = description.get("alphabet", "")
        shapes: dict[str, None] = {}
        for number, entry in enumerate(description["styles"], 1):
            with blaming(f"style {number}"):
                styles += (parsed := [*parse_style(entry, description, UNKNOWN_KIND)])
                symbols = "".join(dict.fromkeys(place for x in parsed for place in x.pattern))
                self._check(parsed[0], symbols)
                shapes |= dict.fromkeys(self.shapes_of(symbols))
        if not styles:
            raise ValueError("there are no styles")
        self.styles, self.alphabet = tuple(styles), self.alphabet or "".join(shapes)

    def _check(self, style: Style, symbols: str) -> None:
        for name, known in ((style.colour, self.colours), (style.layout.folding, self.foldings)):
            if name not in known:
                raise KeyError(name)
        for symbol in dict.fromkeys(symbols):
            if self.normalise(symbol) != symbol:
                raise ValueError(f"{symbol!r} is a symbol that a typed plate would lose or change")
            if self.alphabet and self.shapes_of(symbol) not in self.alphabet:
                raise UnknownSymbolError(f"the model cannot read {symbol!r}: train one that can")


def description_in(path: Path) -> dict[str, Any]:
    """A user's region file, in today's format. In format 1, a bar between choices was a mistake
    that passed as a symbol, so only the models that were trained with it keep that meaning."""
    try:
        description = json.loads(decode_text(path.read_bytes()))
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"{path}: {one_line(error)}") from error
    with blaming(str(path)):
        _check_format(description)
    return description | {"format": FORMAT}


def _check_format(description: dict[str, Any]) -> None:
    if (given := description["format"]) not in range(1, FORMAT + 1):
        raise ValueError(f"format {given!r}, but this bitlens reads up to {FORMAT}")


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
def blaming(part: str) -> Iterator[None]:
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
