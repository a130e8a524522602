"""The digit pipeline."""

import os
from dataclasses import dataclass, replace
from itertools import pairwise

import cv2
import numpy as np
from msgspec import Struct

from bitlens.edge.digits.cells import FEATURES, NOT_A_DIGIT
from bitlens.edge.digits.page import Mark, Page, tilt_of
from bitlens.edge.geometry import Corners, as_corners
from bitlens.edge.learn import SVC
from bitlens.edge.learn.svc import tally
from bitlens.edge.pickling import Reopenable
from bitlens.edge.runtime.engines import Engine, softmax
from bitlens.edge.runtime.model import DEFAULT, Model
from bitlens.edge.sources.images import ImageLike, load_image, on_every_page

TASK = "digits"
NETWORK, FINDER, SVM_FILE = "features", "finder", "svm.npz"
_CUTS = (0.5, 0.42, 0.58, 0.34, 0.66, 0.25, 0.75)  # where to try parting digits that touch
_MOST_TOUCHING = 4


class DigitSettings(Struct, frozen=True):
    classes: list[int]
    sharpness: float = 5.0  # turns an SVM's margin into odds; fitted on held-out digits


@dataclass(frozen=True)
class Digit:
    """One handwritten digit in a picture."""

    text: str
    confidence: float  # an estimate of the chance that it is right
    corners: Corners  # source pixels, clockwise from the top left
    page: int | None = None  # from 1, in a PDF or a file of several pictures

    @property
    def caption(self) -> str:
        return f"{self.text} {self.confidence:.2f}"


def run_network(engine: Engine, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's features, and the softmax's chances of the ten digits and of anything else."""
    outputs = np.stack([engine.run(cell[:, :, None]).ravel() for cell in cells])
    return outputs[:, :FEATURES], softmax(outputs[:, FEATURES:])


class DigitReader(Reopenable):
    """Reads one handwritten digit or a row of them. Safe to call from several threads.

    The keywords are those of `PlateReader`.
    """

    def __init__(
        self, model: str | os.PathLike[str] = DEFAULT, engine: str = "onnx", threads: int = 1
    ) -> None:
        self.model = Model(model, TASK)
        self.settings = self.model.settings(DigitSettings)
        self.engine = self.model.engine(NETWORK, engine, threads)
        self.svm = SVC.of(self.model, "svm")
        cv2.setNumThreads(threads)

    @on_every_page
    def read(self, image: ImageLike) -> list[Digit]:
        """The digits in a file, encoded bytes or an array: from left to right, row after row."""
        page = Page(load_image(image))
        found = [
            entry
            for row in page.rows
            for mark in row
            for entry in self._digits(page, mark, tilt_of(row))
        ]
        if not found:
            return []
        marks, features, _ = zip(*found, strict=True)
        answers = zip(marks, *self.classify(np.stack(features)), strict=True)
        return [
            Digit(str(digit), round(float(chance), 4), as_corners(page.quad(mark)))
            for mark, digit, chance in answers
        ]

    def classify(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The SVM's digit for each row of features, and its chance."""
        odds_against = tally(
            self.svm.duels(features),
            len(self.svm.classes_),
            lambda x: np.exp(-self.settings.sharpness * x),
        )
        return self.svm.classes_[odds_against.argmin(axis=1)], 1 / (1 + odds_against.min(axis=1))

    def _look(self, page: Page, mark: Mark, tilt: float) -> tuple[Mark, np.ndarray, np.ndarray]:
        features, chances = run_network(self.engine, page.cell(mark, tilt)[None])
        return mark, features[0], chances[0]

    def _digits(
        self, page: Page, mark: Mark, tilt: float
    ) -> list[tuple[Mark, np.ndarray, np.ndarray]]:
        """The mark as one digit, as several that touch, or as none."""
        whole = self._look(page, mark, tilt)
        if whole[2][NOT_A_DIGIT] < 0.5 and mark.width < 1.6 * mark.height:
            return [whole]
        options = [[whole]] if whole[2][NOT_A_DIGIT] < 0.9 else []
        for cuts in _partings(mark):
            parts = [replace(mark, left=left, right=right) for left, right in pairwise(cuts)]
            options.append([self._look(page, part, tilt) for part in parts])

        def surety(option: list[tuple[Mark, np.ndarray, np.ndarray]]) -> float:
            return float(np.prod([chances[:NOT_A_DIGIT].max() for _, _, chances in option]))

        best = max(options, key=surety, default=[])
        return best if len(best) == 1 or surety(best) > 0.6 else []


def _partings(mark: Mark) -> list[list[int]]:
    """Ways to cut a wide mark: each is the edges of its parts."""
    shape = mark.width / mark.height
    shares = [[0, cut, 1] for cut in _CUTS if 0.7 < shape < 2.3]
    for count in range(3, _MOST_TOUCHING + 1):
        if 0.5 < shape / count < 1:
            shares.append(np.linspace(0, 1, count + 1).tolist())
    return [[mark.left + round(share * mark.width) for share in each] for each in shares]
