"""The styles of a region file: what each kind of plate may say, and where that is printed."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

DASH, SEAL = "-", "@"
MARKS = ("_", DASH, SEAL)  # printed between characters, and never read; the first is a gap
LONGEST_TEXT = 12  # the reader has 16 columns
_MOST_LENGTHS = 100  # of one pattern's ranges together
_LARGEST_SIDE = 2000
Cell = tuple[float, float, float, float]  # x, y, width, height


@dataclass(frozen=True)
class Layout:
    """Where things are printed, in millimetres from the top left."""

    size: tuple[int, int]
    folding: str
    cells: tuple[Cell, ...]
    marks: tuple[tuple[str, Cell], ...]
    bands: tuple[tuple[float, float, str], ...]  # left, right and colour
    typefaces: tuple[str, ...]
    dot: tuple[float, float] | None
    emblem: tuple[float, float] | None

    @property
    def aspect(self) -> float:
        return self.size[0] / self.size[1]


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


def refuse_unknown_keys(entry: dict[str, Any], known: str) -> None:
    """A mistyped optional key would be passed over unseen."""
    if unknown := entry.keys() - {"name", *known.split()}:
        raise ValueError(f"{min(unknown)!r} is not a known key")


def parse_style(
    entry: dict[str, Any], sets: dict[str, str], layout: dict[str, Any]
) -> Iterator[Style]:
    """A style for each length that the entry's pattern allows."""
    refuse_unknown_keys(entry, "kind pattern layout colour share")
    refuse_unknown_keys(layout, "size folding flow rows bands dot emblem typefaces")
    if not (share := float(entry["share"])) > 0:
        raise ValueError("its share must be above 0")
    patterns = _expanded(entry["pattern"], sets)
    for places in patterns:
        pattern = tuple(place for place in places if place not in MARKS)
        if not 0 < len(pattern) <= LONGEST_TEXT:
            raise ValueError(f"a plate must have 1 to {LONGEST_TEXT} characters")
        placed = _layout(layout, places)
        yield Style(str(entry["kind"]), pattern, placed, entry["colour"], share / len(patterns))


def _expanded(pattern: str, sets: dict[str, str]) -> list[list[str]]:
    choices = []
    for word in pattern.split():
        name, _, count = word.partition("*")
        least, _, most = (count or "1").partition("-")
        if not (least.isdecimal() and (most or least).isdecimal()) or not (
            int(least) <= int(most or least) <= LONGEST_TEXT
        ):
            raise ValueError(f"{word!r} must repeat like digit*4 or digit*1-4")
        is_choice = name[:1] + name[-1:] == "[]"
        if name not in sets and not is_choice and len(name) != 1:
            raise ValueError(f"{name!r} is not a set: write C D for that text, or [CD] for either")
        if not (symbols := name[1:-1] if is_choice else sets.get(name, name)):
            raise ValueError(f"{word!r} allows no symbol")
        choices.append([[symbols] * n for n in range(int(least), int(most or least) + 1)])
    if math.prod(map(len, choices)) > _MOST_LENGTHS:
        raise ValueError(f"its ranges give over {_MOST_LENGTHS} patterns")
    return [[*itertools.chain(*parts)] for parts in itertools.product(*choices)]


def _layout(layout: dict[str, Any], places: list[str]) -> Layout:
    width, height = map(int, layout["size"])
    if "flow" in layout:
        cells = _flowed(layout["flow"], places)
    else:
        cells = [(x, row["y"], *row["cell"]) for row in layout["rows"] for x in row["x"]]
    if len(cells) != len(places):
        raise ValueError(f"it has {len(places)} places, and its layout {len(cells)} cells")
    for x, y, wide, tall in cells:
        if min(x, y) < 2 or min(wide, tall) < 4 or x + wide > width - 2 or y + tall > height - 2:
            raise ValueError(f"a cell at {x:g}, {y:g} does not fit a {width}×{height} mm plate")
    bands = tuple(
        (float(x["left"]), float(x["right"]), x["colour"]) for x in layout.get("bands", ())
    )
    if max(width, height) > _LARGEST_SIDE or not all(0 <= x < y <= width for x, y, _ in bands):
        raise ValueError(f"a plate may measure {_LARGEST_SIDE} mm, and its bands must lie on it")
    placed = [*zip(places, cells, strict=True)]
    return Layout(
        (width, height),
        layout["folding"],
        tuple(cell for place, cell in placed if place not in MARKS),
        tuple(pair for pair in placed if pair[0] in MARKS),
        bands,
        tuple(layout.get("typefaces", ())),
        _point(layout.get("dot")),
        _point(layout.get("emblem")),
    )


def _point(given: list[float] | None) -> tuple[float, float] | None:
    if given is None:
        return None
    x, y = map(float, given)
    return x, y


def _flowed(flow: dict[str, Any], places: list[str]) -> list[Cell]:
    """Cells in one row, centred between two margins, and narrowed if they would not fit."""
    (cell_width, height), space = flow["cell"], flow["space"]
    widths = [flow["marks"][place] if place in MARKS else cell_width for place in places]
    room, wanted = flow["right"] - flow["left"], sum(widths) + space * (len(widths) - 1)
    scale = min(1, room / wanted)
    lefts = itertools.accumulate(
        ((width + space) * scale for width in widths),
        initial=flow["left"] + (room - wanted * scale) / 2,
    )
    return [(x, flow["y"], width * scale, height) for x, width in zip(lefts, widths, strict=False)]
