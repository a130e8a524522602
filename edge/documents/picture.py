"""Which kinds of document a picture looks like, and where."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from bitlens.edge.documents.settings import CELL, DocumentSettings
from bitlens.edge.geometry import Pyramid, resample
from bitlens.edge.runtime.engines import softmax
from bitlens.edge.runtime.model import Model

_MOST_CELLS_A_SIDE = 12
_TELLING_CELLS = 2  # the smallest document covers about this many
_LEAST_CELL_CHANCE = 0.3
_MARGIN = 0.5  # cells
_PAGE_SIDE = 128  # pixels, at which a page's blank margins are sought
_DARKEST_PAPER, _PAPER_NOISE = 200, 12  # grey levels
_MOST_USED, _BLANK_KEPT = 0.5, 0.1  # shares of the page's area, and of the used part's size
_Box = tuple[int, int, int, int]  # left, top, right and bottom


@dataclass(frozen=True, eq=False)
class Suggestion:
    score: float
    area: np.ndarray  # the part of the picture that shows it
    origin: tuple[int, int]  # of that part, as x and y
    shares: np.ndarray  # how much of each cell of the whole picture it covers


class PictureScorer:
    def __init__(self, model: Model, settings: DocumentSettings, engine: str, threads: int) -> None:
        self._engine = model.engine("picture", engine, threads)
        self._settings, pages = settings, settings.pages
        self.kinds = [*dict.fromkeys(pages)]
        # The first class is for anything else.
        self._kind_of = np.array([[page == kind for kind in self.kinds] for page in [None, *pages]])

    def suggestions(self, image: np.ndarray) -> dict[str, Suggestion]:
        """A card on a scanned page is too small to be sure of, so it gets a closer look."""
        found = self._seen_in(image)
        if box := _used_part(image):
            left, top, right, bottom = box
            for kind, seen in self._seen_in(image[top:bottom, left:right]).items():
                found[kind] = _on_the_page(seen, box, image)
        return found

    def _seen_in(self, image: np.ndarray) -> dict[str, Suggestion]:
        settings, cell = self._settings, self._settings.cell
        scale = math.sqrt(settings.cells / (image.shape[0] * image.shape[1]))
        cells = [
            min(max(2, round(side * scale)), _MOST_CELLS_A_SIDE) for side in image.shape[1::-1]
        ]
        small = resample(Pyramid(image).level(2 * scale * cell)[0], *(cell * x for x in cells))
        chances = softmax(self._engine.run(settings.brightening(small))) @ self._kind_of
        scores = np.sort(chances.reshape(-1, len(self.kinds)), axis=0)[-_TELLING_CELLS:].mean(
            axis=0
        )
        return {
            kind: Suggestion(
                float(scores[index]), *_area(image, chances[:, :, index]), _shares(chances, index)
            )
            for index, kind in enumerate(self.kinds)
            if scores[index] >= settings.least_score
        }


def _used_part(image: np.ndarray) -> _Box | None:
    """Around all that is not blank paper, where most of the picture is."""
    step = max(1, min(image.shape[:2]) // (4 * _PAGE_SIDE))
    small = resample(np.ascontiguousarray(image[::step, ::step]), _PAGE_SIDE, _PAGE_SIDE)
    small = cv2.medianBlur(small, 3)  # dust
    paper = np.median(small[::4, ::4], axis=(0, 1))
    if paper.min() < _DARKEST_PAPER:
        return None
    used = (np.abs(small - paper) > _PAPER_NOISE).any(axis=2)
    # A scanner often leaves a shadow along the page's edge.
    x, y, wide, tall = cv2.boundingRect(np.pad(used[2:-2, 2:-2], 2).view(np.uint8))
    if not 0 < wide * tall <= _MOST_USED * used.size:
        return None
    spare = _BLANK_KEPT * np.array([wide, tall]) + 1
    edges = np.add([(x, y), (x + wide, y + tall)], [-spare, spare]).clip(0, _PAGE_SIDE)
    (left, top), (right, bottom) = (edges / _PAGE_SIDE * image.shape[1::-1]).astype(int).tolist()
    return (left, top, right, bottom) if min(right - left, bottom - top) >= CELL else None


def _on_the_page(seen: Suggestion, box: _Box, page: np.ndarray) -> Suggestion:
    cells = np.reshape(box, (2, 2)) * _PAGE_SIDE / page.shape[1::-1]
    (left, top), (right, bottom) = cells.round().astype(int).tolist()
    shares = np.zeros((_PAGE_SIDE, _PAGE_SIDE), np.float32)
    shares[top:bottom, left:right] = cv2.resize(seen.shares, (right - left, bottom - top))
    return replace(seen, origin=(seen.origin[0] + box[0], seen.origin[1] + box[1]), shares=shares)


def _shares(chances: np.ndarray, kind: int) -> np.ndarray:
    """A cell that is torn between this kind and another is still covered."""
    own, any_kind = chances[:, :, kind], chances.sum(axis=2)
    return np.where(own >= _LEAST_CELL_CHANCE * any_kind, any_kind, own)


def _area(image: np.ndarray, chances: np.ndarray) -> tuple[np.ndarray, tuple[int, int]]:
    shown = chances >= _LEAST_CELL_CHANCE * chances.max()
    x, y, wide, tall = cv2.boundingRect(shown.view(np.uint8))
    edges = np.array([[y - _MARGIN, x - _MARGIN], [y + tall + _MARGIN, x + wide + _MARGIN]])
    starts, ends = (edges * image.shape[:2] / chances.shape).clip(0)
    (top, left), (bottom, right) = starts.astype(int).tolist(), np.ceil(ends).astype(int).tolist()
    return image[top:bottom, left:right], (left, top)
