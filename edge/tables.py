"""CSV files as people and spreadsheets save them."""

import csv
import io
from collections.abc import Callable, Iterator

from bitlens.edge.errors import InputError

SURPLUS = "\0"  # the column of whatever a row holds beyond the header's end
_DELIMITERS = ",;\t"


def decode_text(content: bytes) -> str:
    # Encodings are tried in this order. Statistical detectors take a short UTF-8 list of plates
    # for GB18030.
    from bs4 import UnicodeDammit

    return UnicodeDammit(content, user_encodings=["utf-8", "gb18030"]).unicode_markup or ""


def read_table(
    content: bytes, name: str, required: set[str], column_of: Callable[[str], str] = str.lower
) -> Iterator[tuple[int, dict[str, str]]]:
    """The line number and named cells of each row that is not blank.

    The header is the first row that has the required columns, so titles above it are passed over.
    `column_of` turns a heading into a column's name.
    """
    text = decode_text(content)
    for delimiter in _DELIMITERS:
        rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
        header = None
        try:
            for row in rows:
                cells = [cell.strip() for cell in row]
                if header is None:
                    columns = [*map(column_of, cells)]
                    header = columns if required <= set(columns) else None
                    if header and (twice := {x for x in header if x and header.count(x) > 1}):
                        raise csv.Error(f"two columns both mean {min(twice)!r}: remove one")
                elif any(cells) and [*map(column_of, cells)] != header:
                    named = dict(zip(header, cells, strict=False))
                    surplus = "".join(cells[len(header) :])
                    yield rows.line_num, named | ({SURPLUS: surplus} if surplus else {})
        except csv.Error as error:
            raise InputError(f"{name}, line {rows.line_num}: {error}") from error
        if header:
            return
    raise InputError(f"{name}: no header row with the columns: {', '.join(sorted(required))}")
