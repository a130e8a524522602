"""Putting upright digits in reading order, and telling which of them form a number."""

from dataclasses import dataclass
from itertools import pairwise
from statistics import median

import numpy as np

# In heights. A wider gap than a writer's usual one, by this much, begins another number.
_NUMBER_GAP, _WIDEST_USUAL_GAP = 0.7, 1.2
_ROW_REACH, _ROW_SLOPE = 0.62, 0.07


@dataclass(frozen=True)
class Place:
    """Where a digit lies along and across its row, with the height of its writing."""

    centre: complex
    left: float
    right: float
    height: float


def in_numbers(places: list[Place]) -> list[list[int]]:
    """The digits' indices: number after number from left to right, and row after row."""
    return [number for row in in_rows(places) for number in _parted(row, places)]


def in_rows(places: list[Place]) -> list[list[int]]:
    rows: list[list[int]] = []
    ends = np.zeros(len(places), complex)  # of each row so far, and level with its last few digits
    for index in sorted(range(len(places)), key=lambda x: places[x].centre.real):
        place = places[index]
        steps = place.centre - ends[: len(rows)]
        offsets = np.abs(steps.imag) - _ROW_SLOPE * np.minimum(steps.real, 5 * place.height)
        if rows and offsets[best := int(offsets.argmin())] < _ROW_REACH * place.height:
            rows[best].append(index)
            ends[best] = place.centre - 0.55j * steps[best].imag
        else:
            ends[len(rows)] = place.centre
            rows.append([index])
    return sorted(rows, key=lambda row: median(places[x].centre.imag for x in row))


def _parted(row: list[int], places: list[Place]) -> list[list[int]]:
    gaps = [(places[y].left - places[x].right) / places[y].height for x, y in pairwise(row)]
    usual = min(max(median(gaps or [0]), 0), _WIDEST_USUAL_GAP)
    numbers = [row[:1]]
    for index, gap in zip(row[1:], gaps, strict=True):
        if gap > 1.5 * usual + _NUMBER_GAP:
            numbers.append([])
        numbers[-1].append(index)
    return numbers
