"""Tables for people to open in a spreadsheet, in which text stays text."""

import csv
import io
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Literal

import xlsxwriter

from bitlens.edge.formulas import with_guard
from bitlens.firmware_host.language.problems import Problem

Format = Literal["csv", "xlsx"]
Rows = Iterable[Sequence[str | int]]
_COLUMN_WIDTH, _MOST_ROWS = 20, 1_000_000  # a sheet holds little more


def write_table(headings: Sequence[str], rows: Rows, file_format: Format) -> bytes:
    return {"csv": _csv, "xlsx": _workbook}[file_format](headings, rows)


def _csv(headings: Sequence[str], rows: Rows) -> bytes:
    """With a byte order mark, without which Excel takes UTF-8 for the local encoding."""
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_ALL)
    writer.writerow(headings)
    writer.writerows([with_guard(str(cell)) for cell in row] for row in rows)
    return text.getvalue().encode("utf-8-sig")


def _workbook(headings: Sequence[str], rows: Rows) -> bytes:
    """Its columns are formatted as text, so that a flat typed as 3-1 does not become a date."""
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"constant_memory": True}) as workbook:
        sheet, general = workbook.add_worksheet(), workbook.add_format({"num_format": "0"})
        as_text = workbook.add_format({"num_format": "@"})
        sheet.set_column(0, len(headings) - 1, _COLUMN_WIDTH, as_text)
        sheet.freeze_panes(1, 0)
        for y, row in enumerate(chain([headings], rows)):
            if y > _MOST_ROWS:
                raise Problem("too_many_to_export", rows=f"{_MOST_ROWS:,}")
            for x, cell in enumerate(row):
                if isinstance(cell, int):
                    sheet.write_number(y, x, cell, general)
                elif cell:  # an import takes one apostrophe off
                    sheet.write_string(y, x, with_guard(cell) if cell[0] == "'" else cell)
    return content.getvalue()
