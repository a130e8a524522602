"""Reads a file whole: its entries, its bad rows, and what must be asked before importing it."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby, pairwise, zip_longest
from typing import Any, NamedTuple

from bitlens.edge.plates.region import UNKNOWN_KIND, Region
from bitlens.firmware_host.access.entries import LIMITS, Entry, parse_plate
from bitlens.firmware_host.access.importing.columns import NOTE_JOINT, Columns, is_header
from bitlens.firmware_host.access.importing.date_order import EntriesOf, date_order
from bitlens.firmware_host.access.importing.questions import Interview
from bitlens.firmware_host.access.importing.sheets import (
    Row,
    Sheet,
    formatting_notices,
    is_workbook,
    markings_of,
    read_sheets,
)
from bitlens.firmware_host.access.importing.titles import (
    SKIP,
    Title,
    TitleReader,
    file_stem,
    is_remark,
    is_total,
)
from bitlens.firmware_host.access.importing.vocabulary import (
    BARRING,
    IGNORE,
    heading_meaning,
    meaning_of,
    title_meaning,
)
from bitlens.firmware_host.language.problems import Problem

_MOST_TITLE_ROWS = 100
_LIKE_A_PLATE = re.compile(r"[A-Z]\W?[A-Z]*\d[A-Z\d]{3}")
_MARKING_QUESTIONS = {
    "struck out": "ask_struck",
    "hidden": "ask_hidden_rows",
    "commented": "ask_comments",
}


class Listed(NamedTuple):
    """One plate of one row."""

    sheet: str
    row: int
    entry: Entry
    fields: frozenset[str]  # those that the file has a column for
    details: tuple[str, ...] = ()  # the headings of other columns that went into the note
    is_withdrawn: bool = False  # the row says that this entry no longer holds

    @property
    def remark(self) -> str:
        """What the file's own note says, without the details that follow it."""
        if "note" not in self.fields:
            return ""
        parts = self.entry.note.split(NOTE_JOINT)
        return NOTE_JOINT.join(x for x in parts if x.partition(": ")[0] not in self.details)


class BadRow(NamedTuple):
    sheet: str
    row: int
    problem: Problem

    def __str__(self) -> str:
        return f"{self.sheet}{', ' if self.sheet else ''}row {self.row}: {self.problem}"

    def described(self) -> dict[str, Any]:
        return self.problem.described() | {"sheet": self.sheet, "row": self.row}


@dataclass
class Listing:
    interview: Interview
    listed: list[Listed] = field(default_factory=list)
    bad_rows: list[BadRow] = field(default_factory=list)
    notices: list[Problem] = field(default_factory=list)


def read_listing(
    content: bytes,
    region: Region,
    *,
    name: str = "",
    chosen_list: str | None = None,
    answers: Sequence[str] = (),
    entries_of: EntriesOf = lambda plate: (),
) -> Listing:
    """Raises Problem if the file is no list at all. `chosen_list` is for rows that name none."""
    listing = Listing(Interview(answers))
    reader = _Reader(listing, region, file_stem(name), chosen_list)
    sheets = read_sheets(content, reader.is_header, region.alphabet)
    if not is_workbook(content) and not any(map(reader.has_header, sheets)):
        sheets = read_sheets(content, reader.holds_a_plate, region.alphabet)
    if not sheets:
        raise Problem("no_header")
    for marking in markings_of(content):
        listing.interview.ask(f"rows:{marking}", [IGNORE], _MARKING_QUESTIONS[marking])
    listing.notices += formatting_notices(content)
    for sheet in sheets:
        reader.read(sheet, is_alone=len(sheets) == 1)
    typed = ((x.row, x.entry) for x in listing.listed)
    _check_entries(listing, region, date_order(typed, listing.interview, entries_of))
    return listing


class _Reader:
    """Walks the sheets, and leaves each entry as it was typed but for its plate."""

    def __init__(self, listing: Listing, region: Region, name: str, chosen: str | None) -> None:
        self._listing, self._interview, self._region = listing, listing.interview, region
        self._titles = TitleReader(listing.interview, chosen)
        self._file = Title("file", name) if name else None

    def is_header(self, cells: list[str]) -> bool:
        return is_header(cells, self._interview)

    def has_header(self, sheet: Sheet) -> bool:
        return any(self.is_header(cells) for _, cells in sheet.rows[:_MOST_TITLE_ROWS])

    def holds_a_plate(self, cells: list[str]) -> bool:
        return any(self._region.styles_of(self._region.normalise(cell)) for cell in cells if cell)

    def read(self, sheet: Sheet, is_alone: bool) -> None:
        name = Title("sheet", sheet.name)
        if self._interview.told(name.key) == SKIP:
            self._titles.ask(name)
            return
        if not (starts := self._header_places(sheet)):
            if is_alone:
                raise Problem("no_header")
            if self._may_speak_of_cars(sheet):
                self._interview.ask(name.key, [SKIP], "ask_other_sheet", text=sheet.name)
            else:
                self._listing.notices.append(Problem("notice_other_sheet", text=sheet.name))
            return
        if sheet.is_hidden:
            self._titles.ask(name, "ask_hidden_sheet")
        # A spreadsheet names a lone sheet after its file, which is asked about anyway.
        is_files_name = is_alone and self._file and self._file.text.startswith(sheet.name)
        names = [name] if sheet.name and not is_files_name else []
        above = [_title_of(row, is_on_top=True) for row in sheet.rows[: starts[0]]]
        self._read_sections(sheet, names, [*above, *self._lines(sheet, starts)])

    def _may_speak_of_cars(self, sheet: Sheet) -> bool:
        """Whether a sheet without a header holds anything like a plate, or a word for a ban."""
        return any(
            _LIKE_A_PLATE.search(text := " ".join(cells))
            or BARRING.search(text)
            or self.holds_a_plate(cells)
            for _, cells in [(0, [sheet.name]), *sheet.rows]
        )

    def _header_places(self, sheet: Sheet) -> list[int]:
        """Files that were joined have several. With no known heading, it is above the plates."""
        top = [cells for _, cells in sheet.rows[:_MOST_TITLE_ROWS]]
        first = next((i for i, cells in enumerate(top) if self.is_header(cells)), None)
        if first is None:
            first_plate = next((i for i, cells in enumerate(top) if self.holds_a_plate(cells)), 0)
            return [first_plate - 1] if first_plate else []
        plate_headings = [cell for cell in top[first] if self.is_header([cell])]
        return [first] + [
            place
            for place, (_, cells) in enumerate(sheet.rows[first + 1 :], first + 1)
            # Most rows have digits, and are spared the slower look.
            if (plate_headings[0] in cells or not re.search(r"\d\d", "".join(cells)))
            and self.is_header(cells)
            and not self.holds_a_plate([x for x in cells if not heading_meaning(x)])
        ]

    def _lines(self, sheet: Sheet, starts: list[int]) -> Iterator["Title | _Record"]:
        for start, end in pairwise([*starts, len(sheet.rows)]):
            (header_row, headings), *rows = sheet.rows[start:end]
            if rows and all(heading_meaning(cell) for cell in rows[0][1] if cell):
                under = zip_longest(headings, rows[0][1], fillvalue="")
                if sum(map(bool, rows[0][1])) > 1:  # a second row of headings
                    headings, rows = [lower or upper for upper, lower in under], rows[1:]
            columns = Columns(headings, rows, self._interview)
            if "plate" not in columns.fields:
                if columns.is_understood:
                    raise Problem("no_header")
                continue
            if columns.title:
                yield Title("title", columns.title, header_row)
            for number, cells in rows:
                if line := self._line(columns, (number, columns.padded(cells))):
                    yield line

    def _line(self, columns: Columns, row: Row) -> "Title | _Record | None":
        """None for a total, or for a form's row that has only its number."""
        typed = columns.plates(row[1])
        try:
            if typed:
                return _Record(columns, row, [x for cell in typed for x in self._plates(cell)])
            problem = None
        except Problem as error:
            problem = error
        filled, title = [cell for cell in row[1] if cell], _title_of(row)
        if columns.is_blank_form(row[1]) or is_total(filled):
            return None
        if is_remark(filled, is_under_plates=bool(typed)):
            return title
        if problem:
            return _Record(columns, row, [], problem)
        self._interview.ask("rows:no plate", [SKIP], "ask_no_plate", row=row[0], text=title.text)
        return None

    def _plates(self, cell: str) -> list[str]:
        try:
            return [parse_plate(self._region, cell)]
        except Problem:
            for joints in (r"\s*[、,，;；/|\r\n]+\s*", r"\s+"):
                with suppress(Problem):
                    if parts := [x for x in re.split(joints, cell) if x]:
                        return [parse_plate(self._region, part) for part in parts]
            raise

    def _read_sections(
        self, sheet: Sheet, names: list[Title], lines: list["Title | _Record"]
    ) -> None:
        """A title speaks of the rows below it, as far as the next. A footer speaks of them all."""
        sections: list[tuple[list[Title], list[_Record]]] = []
        titles: list[Title] = []
        for _, run in groupby(lines, type):
            group = [*run]
            if records := [x for x in group if isinstance(x, _Record)]:
                sections.append((titles, records))
            titles = [x for x in group if isinstance(x, Title)]
        for footer in titles:
            if self._titles.meaning(footer) != IGNORE:
                self._titles.ask(footer, "ask_footer")
        was_named = False
        for above, records in sections:
            is_named = any(self._titles.meaning(x) != IGNORE for x in above)
            if was_named and not is_named:
                self._titles.ask(above[0])
            was_named = is_named
            self._read_records(sheet, [*above[::-1], *titles, *names], records)

    def _read_records(self, sheet: Sheet, titles: list[Title], records: list["_Record"]) -> None:
        needs_one = not all(x.columns.names_a_list(x.row[1]) for x in records)
        has_ends = not needs_one or all("end" in x.columns.fields for x in records)
        if not needs_one:
            titles = [x for x in titles if x.topic != "sheet" or title_meaning(x.text)]
        usual = self._titles.usual_list(titles, self._file if needs_one else None, has_ends)
        if usual == SKIP:
            return
        for record in records:
            try:
                self._listing.listed += self._listed(sheet.name, record, usual)
            except Problem as problem:
                self._listing.bad_rows.append(BadRow(sheet.name, record.row[0], problem))

    def _listed(self, sheet: str, record: "_Record", usual_list: str) -> list[Listed]:
        columns, (number, cells), plates, problem = record
        if problem:
            raise problem
        listed, is_withdrawn, is_flagged = columns.standing(record.row, usual_list)
        entry, fields = columns.entry(cells, listed), columns.fields
        if is_flagged or is_withdrawn:  # its dates and hours are those of the pass that it had
            entry = Entry("", listed, entry.owner, note=entry.note)
            fields |= set(LIMITS)
        elif entry.start and "start" not in fields:
            fields |= {"start"}
        # One colour beside several plates is taken to be the first one's.
        kinds = [entry.kind and self._kind(plates[0], entry.kind)]
        return [
            Listed(
                sheet, number, Entry(x, *entry[1:-1], kind), fields, columns.details, is_withdrawn
            )
            for x, kind in zip_longest(plates, kinds, fillvalue="")
        ]

    def _kind(self, plate: str, typed: str) -> str:
        """A colour as the kind of plate that has it. What is neither is left to be refused."""
        colour = meaning_of("colours", typed) or typed.lower()
        styles = self._region.styles_of(plate)
        if any(style.kind == colour for style in styles):
            return colour
        kinds = (x.kind for x in styles if colour in (x.colour, *x.colour.split("_")))
        return next(kinds, typed).replace(UNKNOWN_KIND, "")


class _Record(NamedTuple):
    columns: Columns
    row: Row
    plates: list[str]
    problem: Problem | None = None


def _title_of(row: Row, is_on_top: bool = False) -> Title:
    return Title("title", " ".join(filter(None, row[1])), row[0], is_on_top)


def _check_entries(listing: Listing, region: Region, order: str | None) -> None:
    sound = []
    for listed in listing.listed:
        try:
            entry = listed.entry if listed.is_withdrawn else listed.entry.tidied(region, order)
            sound.append(listed._replace(entry=entry))
        except Problem as problem:
            is_asked = problem.code == "unclear_date" and listing.interview.unanswered
            if not is_asked:
                listing.bad_rows.append(BadRow(listed.sheet, listed.row, problem))
    listing.listed = sound
