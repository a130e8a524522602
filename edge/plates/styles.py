"""The styles of a region file: what each kind of plate may say, and where that is printed."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from bitlens.edge.plates.patterns import LONGEST_TEXT, MARKS, NEXT_ROW, expanded

USUAL_PRIOR = 0.5
_LARGEST_SIDE = 2000
Cell = tuple[float, float, float, float]  # x, y, width, height


class Band(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float
    colour: str


@dataclass(frozen=True)
class Layout:
    """Where things are printed, in millimetres from the top left."""

    size: tuple[int, int]
    folding: str
    cells: tuple[Cell, ...]
    marks: tuple[tuple[str, Cell], ...]
    bands: tuple[Band, ...]
    typefaces: tuple[str, ...]
    dot: tuple[float, float] | None
    emblem: tuple[float, float] | None
    gaps: tuple[int, ...]  # the characters that follow a mark or begin a further row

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
    prior: float  # what a text of this style counts for, against its rivals
    countries: tuple[str, ...]  # none for a style that any country may have

    @property
    def is_usual(self) -> bool:
        """As against a personalised text, which only has to be made of the right symbols."""
        return self.prior >= USUAL_PRIOR

    def matches(self, text: str) -> bool:
        return len(text) == len(self.pattern) and all(map(str.__contains__, self.pattern, text))


def refuse_unknown_keys(entry: dict[str, Any], known: str) -> None:
    """A mistyped optional key would be passed over unseen."""
    if unknown := entry.keys() - {"name", *known.split()}:
        raise ValueError(f"{min(unknown)!r} is not a known key")


def parse_style(entry: dict[str, Any], region: dict[str, Any], kind: str) -> Iterator[Style]:
    """A style for each length and choice that the entry's patterns allow.

    `kind` is for an entry that names none.
    """
    refuse_unknown_keys(entry, "kind pattern layout colour share prior countries")
    layout = region["layouts"][entry.get("layout") or next(iter(region["layouts"]), "a layout")]
    refuse_unknown_keys(layout, "size folding flow rows bands dot emblem typefaces")
    if not (share := float(entry.get("share", 1))) > 0:
        raise ValueError("its share must be above 0")
    if not 0 < (prior := float(entry.get("prior", 1))) <= 1:
        raise ValueError("its prior must be above 0, and at most 1")
    kind = str(entry.get("kind", kind))
    colour = entry.get("colour") or next(iter(region["colours"]), "a colour")
    countries = tuple(entry.get("countries", "").lower().split())
    written = [entry["pattern"]] if isinstance(entry["pattern"], str) else entry["pattern"]
    if not written:
        raise ValueError("it has no pattern")
    breaks = (NEXT_ROW,) if isinstance(layout.get("flow"), list) else ()
    for each in written:
        patterns = expanded(each, region["sets"], has_choices=region["format"] > 1)
        for places in patterns:
            pattern = tuple(place for place in places if place not in (*MARKS, *breaks))
            if not 0 < len(pattern) <= LONGEST_TEXT:
                raise ValueError(f"a plate must have 1 to {LONGEST_TEXT} characters")
            its_share = share / len(written) / len(patterns)
            yield Style(kind, pattern, _layout(layout, places), colour, its_share, prior, countries)


def _layout(layout: dict[str, Any], places: list[str]) -> Layout:
    (width, height), flow = map(int, layout["size"]), layout.get("flow")
    if isinstance(flow, list):
        rows = [[*row] for is_row, row in itertools.groupby(places, NEXT_ROW.__ne__) if is_row]
        if len(rows) != len(flow):
            raise ValueError(f"its layout has {len(flow)} rows: put a {NEXT_ROW} between each two")
        cells = [cell for pair in zip(flow, rows, strict=True) for cell in _flowed(*pair)]
        places = [*itertools.chain(*rows)]
    elif flow:
        cells = _flowed(flow, places)
    else:
        cells = [(x, row["y"], *row["cell"]) for row in layout["rows"] for x in row["x"]]
    if len(cells) != len(places):
        raise ValueError(f"it has {len(places)} places, and its layout {len(cells)} cells")
    for x, y, wide, tall in cells:
        if min(x, y) < 2 or min(wide, tall) < 4 or x + wide > width - 2 or y + tall > height - 2:
            raise ValueError(f"a cell at {x:g}, {y:g} does not fit a {width}×{height} mm plate")
    bands = tuple(_band(entry, width, height) for entry in layout.get("bands", ()))
    if max(width, height) > _LARGEST_SIDE:
        raise ValueError(f"a plate may measure {_LARGEST_SIDE} mm")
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
        gaps_of(placed),
    )


def gaps_of(placed: list[tuple[str, Cell]]) -> tuple[int, ...]:
    """From the marks and characters of a plate, in reading order."""
    characters = [(index, cell) for index, (x, cell) in enumerate(placed) if x not in MARKS]
    return tuple(
        count
        for count, ((before, left), (index, cell)) in enumerate(itertools.pairwise(characters), 1)
        if index > before + 1 or cell[0] <= left[0] or cell[1] > left[1] + left[3] / 2
    )


def _band(entry: dict[str, Any], width: int, height: int) -> Band:
    """It reaches to each edge of the plate for which it names no side."""
    refuse_unknown_keys(entry, " ".join(Band._fields))
    edges = {"left": 0, "top": 0, "right": width, "bottom": height}
    left, top, right, bottom = (float(entry.get(side, edge)) for side, edge in edges.items())
    if not (0 <= left < right <= width and 0 <= top < bottom <= height):
        raise ValueError("a plate's bands must lie on it")
    return Band(left, top, right, bottom, entry["colour"])


def _point(given: list[float] | None) -> tuple[float, float] | None:
    if given is None:
        return None
    x, y = map(float, given)
    return x, y


def _flowed(flow: dict[str, Any], places: list[str]) -> list[Cell]:
    (cell_width, height), space = flow["cell"], flow["space"]
    widths = [flow["marks"][place] if place in MARKS else cell_width for place in places]
    return in_a_row(widths, space, flow["left"], flow["right"], flow["y"], height)


def in_a_row(
    widths: list[float], space: float, left: float, right: float, top: float, height: float
) -> list[Cell]:
    """Cells that are centred between two margins, and narrowed if they would not fit."""
    room, wanted = right - left, sum(widths) + space * (len(widths) - 1)
    scale = min(1, room / wanted)
    lefts = itertools.accumulate(
        ((width + space) * scale for width in widths), initial=left + (room - wanted * scale) / 2
    )
    return [(x, top, width * scale, height) for x, width in zip(lefts, widths, strict=False)]
