"""From the text detector's maps to rows of text. Points and directions are complex numbers."""

import cmath
import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from bitlens.edge.documents.text_maps import MAP_STEP

_FAINT, _CLEAR = -0.5, 0.2  # logits: a piece's edge, and what its peak must reach
_THICKNESS = 0.68  # of a line, that its Gaussians span above `_FAINT`
_LONG = 2.2  # heights; a shorter piece has no direction of its own
_WIDEST_GAP = 5.5  # heights, between the characters of a spaced-out label
_MOST_PIECES = 600


@dataclass(frozen=True)
class Piece:
    """Characters that the affinity map links."""

    centre: complex
    along: complex  # of length 1. It may point against the reading direction.
    length: float
    height: float

    def quad(self, padding: float) -> np.ndarray:
        """With this share of its height added on every side."""
        wide, tall = (side / 2 + padding * self.height for side in (self.length, self.height))
        corners = np.array(
            [-wide - 1j * tall, wide - 1j * tall, wide + 1j * tall, -wide + 1j * tall]
        )
        return (
            (self.centre + corners * self.along).astype(np.complex64).view(np.float32).reshape(4, 2)
        )


Row = list[Piece]


def reversed_row(row: Row) -> Row:
    return [replace(piece, along=-piece.along) for piece in row[::-1]]


def find_rows(maps: np.ndarray, span: float) -> list[Row]:
    """In source pixels, of which each input pixel spans `span`."""
    pieces = _pieces(maps, span * MAP_STEP)
    guides = [piece for piece in pieces if piece.length > _LONG * piece.height]
    if not guides:
        return [[piece] for piece in pieces]
    centres, lengths = np.array([x.centre for x in guides]), np.array([x.length for x in guides])
    doubled = np.array([guide.along for guide in guides]) ** 2  # the same either way round
    for index, piece in enumerate(pieces):
        # Its neighbours tell a short piece's direction, and steady a longer one's.
        nearness = (lengths / (np.abs(centres - piece.centre) + lengths)) ** 4 * lengths
        if piece.length < 2 * _LONG * piece.height:
            along = cmath.exp(0.5j * cmath.phase(nearness @ doubled))
            is_long = piece.length > _LONG * piece.height
            if not is_long or abs((along / piece.along).real) > 0.9:
                pieces[index] = replace(piece, along=along)
    return _chained(pieces)


def _pieces(maps: np.ndarray, span: float) -> list[Piece]:
    strongest = np.maximum(maps[:, :, 0], maps[:, :, 1])
    # At twice the size, the outline's steps are finer than a small character needs.
    solid = (cv2.resize(strongest, None, fx=2, fy=2) > _FAINT).view(np.uint8)
    outlines = cv2.findContours(solid, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    pieces = []
    for outline in sorted(outlines, key=cv2.contourArea, reverse=True)[:_MOST_PIECES]:
        x, y, wide, tall = (number // 2 for number in cv2.boundingRect(outline))
        if maps[y : y + tall + 1, x : x + wide + 1, 0].max() < _CLEAR:
            continue
        centre, (length, thickness), degrees = cv2.minAreaRect(outline)
        if length < thickness:
            length, thickness, degrees = thickness, length, degrees + 90
        height = (thickness + 0.5) / _THICKNESS
        length += height - thickness
        place, along = (complex(*centre) + 0.5 + 0.5j) / 2, cmath.exp(1j * math.radians(degrees))
        pieces.append(Piece(place * span, along, length * span / 2, height * span / 2))
    return pieces


def _chained(pieces: list[Piece]) -> list[Row]:
    """Each row grows from its longest piece, to the nearest neighbour at either end."""
    centres, alongs, lengths, heights = (
        np.array([getattr(piece, name) for piece in pieces])
        for name in ("centre", "along", "length", "height")
    )
    is_free, rows = np.ones(len(pieces), bool), []
    for first in np.argsort(-lengths).tolist():
        if not is_free[first]:
            continue
        row, is_free[first] = [pieces[first]], False
        for _ in range(2):
            while True:
                last = row[-1]
                steps, turns = (centres - last.centre) / last.along, (alongs / last.along).real
                gaps, taller = (
                    steps.real - (lengths + last.length) / 2,
                    np.maximum(heights, last.height),
                )
                fits = is_free & (steps.real > 0) & (gaps < _WIDEST_GAP * last.height)
                fits &= (np.abs(steps.imag) < 0.45 * taller) & (np.abs(turns) > 0.95)
                fits &= taller < 1.7 * np.minimum(heights, last.height)
                if not fits.any():
                    break
                is_free[nearest := int(np.where(fits, gaps, np.inf).argmin())] = False
                row.append(
                    replace(pieces[nearest], along=alongs[nearest] * np.sign(turns[nearest]))
                )
            row = reversed_row(row)
        rows.append(row)
    return rows
