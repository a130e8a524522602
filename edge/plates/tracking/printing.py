"""Passages as lines of text, of JSON or of CSV."""

import csv
import io
import re
import sys
from collections.abc import Iterable
from datetime import datetime

import click

from bitlens.edge.cli.console import print_json, printable
from bitlens.edge.formulas import with_guard
from bitlens.edge.plates.tracking.passages import Passage

FIELDS = ("source", "text", "confidence", "kind", "start", "end", "direction")
_NUMBER = re.compile(r"\d+(E\d+)?")  # a spreadsheet would drop its zeros, or take it for a power


def print_as_text(passage: Passage, files: dict[str, str]) -> None:
    when = f"{passage.start:.1f} to {passage.end:.1f} s"
    if passage.is_live:
        when = f"{datetime.fromtimestamp(passage.start):%Y-%m-%d %H:%M:%S}"
    what = f"{passage.text} {passage.confidence:.2f} {passage.kind}, direction {passage.direction}"
    click.echo(printable(", ".join([f"{passage.source}, {when}: {what}", *files.values()])))


def print_as_json(passage: Passage, files: dict[str, str]) -> None:
    print_json({name: getattr(passage, name) for name in FIELDS} | files)


def print_csv_heading(files: Iterable[str]) -> None:
    """With a byte order mark, without which Excel takes UTF-8 for the local encoding."""
    _print_row([*FIELDS, *files], "utf-8-sig")


def print_as_csv(passage: Passage, files: dict[str, str]) -> None:
    cells = {name: getattr(passage, name) for name in FIELDS} | files
    if passage.is_live:
        for name in ("start", "end"):
            moment = datetime.fromtimestamp(getattr(passage, name)).astimezone()
            cells[name] = moment.isoformat(timespec="milliseconds")
    if _NUMBER.fullmatch(passage.text):
        cells["text"] = f"'{passage.text}"
    _print_row([with_guard(printable(cell)) for cell in cells.values()], "utf-8")


def _print_row(cells: list[str], encoding: str) -> None:
    csv.writer(line := io.StringIO(), quoting=csv.QUOTE_ALL).writerow(cells)
    sys.stdout.buffer.write(line.getvalue().encode(encoding, "backslashreplace"))
    sys.stdout.buffer.flush()
