"""What a table's columns hold, and what they say of one row."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from bitlens.edge.formulas import without_guard
from bitlens.firmware_host.access.dates import split_period
from bitlens.firmware_host.access.entries import LISTS, Entry
from bitlens.firmware_host.access.importing.questions import Interview
from bitlens.firmware_host.access.importing.sheets import Row
from bitlens.firmware_host.access.importing.vocabulary import (
    BARRING,
    IGNORE,
    RESTRICTING,
    heading_meaning,
    meaning_of,
    sounds_limiting,
)
from bitlens.firmware_host.language.problems import Problem

REMOVE, VALID, NOTE_JOINT = "remove", "valid", "; "
_YES_AND_NO = {
    "enabled": {"yes": VALID, "no": REMOVE},
    "disabled": {"yes": REMOVE, "no": VALID},
    "banned": {"yes": "deny", "no": VALID},
    "visiting": {"yes": "visitor", "no": IGNORE},
}
_JUDGING = ("list", "status", "category", *_YES_AND_NO)
_FREE_TEXT = ("owner", "note", "detail")
_BLANK_IS_UNCLEAR = ("status", "enabled")
MEANINGS = (*Entry._fields, "detail", *_JUDGING[1:], IGNORE)
_VALUE_CHOICES = (*LISTS, REMOVE, IGNORE)
_BY_STRICTNESS = (IGNORE, "allow", "visitor", REMOVE, "deny")
_NO_PLATE = re.compile(r"-*|—+|/|无|暂无|n/a|none", re.IGNORECASE)


class Standing(NamedTuple):
    """What a row's list, status and yes-or-no cells come to."""

    list: str
    is_withdrawn: bool
    is_flagged: bool  # banned by a mark on what is otherwise a pass


def letter_of(index: int) -> str:
    return (letter_of(index // 26 - 1) if index >= 26 else "") + chr(ord("A") + index % 26)


def is_header(cells: list[str], interview: Interview) -> bool:
    return any(
        cell and (interview.told(f"column:{cell}") or heading_meaning(cell)) == "plate"
        for cell in cells
    )


class Columns:
    """A header. It asks about each column that it does not know, if any of `rows` fills it."""

    def __init__(self, headings: list[str], rows: Sequence[Row], interview: Interview) -> None:
        self._interview, self._width = interview, len(headings)
        self._headings = [" ".join(x.split()) or letter_of(i) for i, x in enumerate(headings)]
        self._places: dict[str, list[int]] = defaultdict(list)
        self._standings: dict[tuple[str, ...], Standing] = {}  # a long list has only a few
        self._remarks: list[int] = []  # the columns in which a limit may hide
        self.is_understood = True
        for place, heading in enumerate(self._headings):
            example = next((x[place] for _, x in rows if place < len(x) and x[place]), "")
            usual = heading_meaning(heading) if headings[place] else None
            if usual == "detail" and example.endswith("牌") and meaning_of("colours", example):
                usual = "kind"
            if example or usual:
                meaning = interview.ask(
                    f"column:{heading}", MEANINGS, "ask_column", usual, column=heading, text=example
                )
                self._places[meaning or IGNORE].append(place)
                self.is_understood &= meaning is not None
                is_left_out = meaning == IGNORE and not interview.told(f"column:{heading}")
                if meaning in _FREE_TEXT or is_left_out:
                    self._remarks.append(place)
        self._judging = [(x, place) for x in _JUDGING for place in self._places.get(x, ())]
        self.fields = frozenset(self._places) & frozenset(Entry._fields)
        self.details = tuple(self._headings[x] for x in self._places.get("detail", ()))
        repeated = {
            x
            for x, places in self._places.items()
            if len({headings[y] for y in places}) < len(places)
        }
        if "plate" in repeated and repeated - {"plate", IGNORE}:
            raise Problem("side_by_side")
        self.title = self._title()

    def _title(self) -> str:
        """A heading such as 黑名单车牌, which also says what list its plates are for."""
        headings = [self._headings[x] for x in self._places["plate"]]
        if len(headings) > 1 and any(map(BARRING.search, headings)):
            raise Problem("side_by_side")
        return next((x for x in headings if not heading_meaning(x) and sounds_limiting(x)), "")

    def is_blank_form(self, cells: list[str]) -> bool:
        """Whether the row has nothing but its number, or dashes."""
        return all(
            (x.isdigit() and place in self._places[IGNORE]) or _NO_PLATE.fullmatch(x)
            for place, x in enumerate(cells)
        )

    def padded(self, cells: list[str]) -> list[str]:
        return cells + [""] * (self._width - len(cells))

    def plates(self, cells: list[str]) -> list[str]:
        return [cells[x] for x in self._places["plate"] if not _NO_PLATE.fullmatch(cells[x])]

    def names_a_list(self, cells: list[str]) -> bool:
        return any(
            cells[place] and (meaning == "banned" or self._plain(meaning, cells[place]) in LISTS)
            for meaning, place in self._judging
        )

    def standing(self, row: Row, usual_list: str) -> Standing:
        cells = row[1]
        if RESTRICTING.search(" ".join([cells[x] for x in self._remarks])):
            return self._standing(row, usual_list)
        key = (usual_list, *[cells[place] for _, place in self._judging])
        if key not in self._standings:
            self._standings[key] = self._standing(row, usual_list)
        return self._standings[key]

    def _standing(self, row: Row, usual_list: str) -> Standing:
        number, cells = row
        said = {
            place: self._plain(meaning, cells[place]) or self._ask(number, place, cells[place])
            for meaning, place in self._judging
        }
        own = {said[place] for place in self._places["list"]}
        if own.isdisjoint(LISTS) and "deny" not in (usual_list, *said.values()):
            for place in self._remarks:
                words = RESTRICTING.findall(cell := cells[place])
                answers = [self._ask(number, place, word, cell) for word in words]
                said[place] = max(answers, key=_BY_STRICTNESS.index, default=IGNORE)
        listed = _strictest(said, usual_list)
        for _, place in self._judging:
            # On a deny list, "disabled" may be said of the car or of its ban.
            if listed == "deny" and _is_about_a_ban(said, place, own):
                said[place] = self._ask(number, place, cells[place], code="ask_ban_value")
            elif cells[place] and (told := self._told(place, cells[place])):
                said[place] = told
        listed = _strictest(said, usual_list)
        is_flagged = listed == "deny" and "deny" not in (usual_list, *own)
        return Standing(listed, REMOVE in said.values() and not is_flagged, is_flagged)

    def entry(self, cells: list[str], listed: str) -> Entry:
        """As it is typed, and without its plate. Raises Problem."""
        if any(cells[self._width :]):
            raise Problem("surplus_cells")
        start, end = split_period(self._one("end", cells))
        if start and self._one("start", cells):
            raise Problem("two_values", field="start")
        notes = self._texts("note", cells) + [
            f"{self._headings[x]}: {cells[x]}" for x in self._places["detail"] if cells[x]
        ]
        owner = " / ".join(self._texts("owner", cells))
        if "\n" in owner or "\r" in owner:
            owner = " ".join(owner.split())
        return Entry(
            "",
            listed,
            unicodedata.normalize("NFC", owner),
            start or self._one("start", cells),
            end,
            ", ".join(self._texts("hours", cells)),
            unicodedata.normalize("NFC", NOTE_JOINT.join(notes)),
            self._one("kind", cells),
        )

    def _texts(self, meaning: str, cells: list[str]) -> list[str]:
        if not (places := self._places[meaning]):
            return []
        texts = [without_guard(cells[x]) for x in places if cells[x]]
        return texts if len(texts) < 2 else [*dict.fromkeys(texts)]

    def _one(self, meaning: str, cells: list[str]) -> str:
        if len(texts := self._texts(meaning, cells)) > 1:
            raise Problem("two_values", field=meaning)
        return texts[0] if texts else ""

    def _plain(self, meaning: str, cell: str) -> str | None:
        """What the cell says, if that needs no asking."""
        if not cell:
            return None if meaning in _BLANK_IS_UNCLEAR else IGNORE
        if meaning in _YES_AND_NO and (mark := meaning_of("marks", cell)):
            return _YES_AND_NO[meaning][mark]
        said = meaning_of("values", cell)
        return None if said == IGNORE and meaning not in ("list", "category") else said

    def _told(self, place: int, value: str) -> str | None:
        is_told = self._interview.told(f"value:{self._headings[place]}:{value}")
        return is_told and self._ask(0, place, value)

    def _ask(self, row: int, place: int, value: str, cell: str = "", code: str = "") -> str:
        column, code = self._headings[place], code or ("ask_value" if value else "ask_blank")
        answer = self._interview.ask(
            f"value:{column}:{value}",
            _VALUE_CHOICES,
            code,
            row=row,
            column=column,
            text=cell or value,
        )
        return answer or IGNORE


def _strictest(said: dict[int, str], usual_list: str) -> str:
    return next((x for x in reversed(LISTS) if x in said.values()), usual_list)


def _is_about_a_ban(said: dict[int, str], place: int, own: set[str]) -> bool:
    is_flagged = "deny" in said.values() and "deny" not in own
    return said[place] in (VALID, REMOVE) and not is_flagged
