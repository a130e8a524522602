"""Keeping a spreadsheet from running a cell's text."""

import re

_FORMULA = re.compile(r"'*\s*[=+\-@\t\r]")


def with_guard(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) else text


def without_guard(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
