"""Which kinds of document a picture looks like, and where."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from bitlens.edge.documents.settings import DocumentSettings
from bitlens.edge.geometry import Pyramid, resample
from bitlens.edge.runtime.engines import softmax
from bitlens.edge.runtime.model import Model

_MOST_CELLS_A_SIDE = 12
_TELLING_CELLS = 2  # the smallest document covers about this many
_LEAST_CELL_CHANCE = 0.3
_MARGIN = 0.5  # cells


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
