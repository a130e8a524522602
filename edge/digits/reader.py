"""The digit pipeline."""

import itertools
import math
import os
from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np
from msgspec import Struct

from bitlens.edge.digits.page import PageReader, box_around
from bitlens.edge.digits.taught import Hands, TaughtNetwork
from bitlens.edge.geometry import Corners, as_corners
from bitlens.edge.learn import SVC
from bitlens.edge.learn.svc import tally
from bitlens.edge.pickling import Reopenable
from bitlens.edge.runtime.engines import engine_format
from bitlens.edge.runtime.model import DEFAULT, Model
from bitlens.edge.sources.images import ImageLike, load_image, on_every_page

TASK = "digits"
NETWORK, FINDER, SVM_FILE = "features", "finder", "svm.npz"


class DigitSettings(Struct, frozen=True):
    classes: list[int]
    sharpness: float = 5.0  # turns an SVM's margin into odds; fitted on held-out digits
    hands: Hands = Hands()


@dataclass(frozen=True)
class Digit:
    """One handwritten digit in a picture."""

    text: str
    confidence: float  # an estimate of the chance that it is right
    corners: Corners  # source pixels, clockwise from the top left of the upright digit
    number: int = 0  # from 0 on each page; the digits of one number share it
    page: int | None = None  # from 1, in a PDF or a file of several pictures

    @property
    def caption(self) -> str:
        return f"{self.text} {self.confidence:.2f}"


@dataclass(frozen=True)
class Number:
    """The digits that stand together in a row."""

    text: str
    confidence: float  # that all of them are right
    corners: Corners
    page: int | None = None

    @property
    def caption(self) -> str:
        return f"{self.text} {self.confidence:.2f}"


def numbers_in(digits: Iterable[Digit]) -> list[Number]:
    """What `DigitReader.read` gave, as whole numbers."""
    numbers = []
    for (page, _), group in itertools.groupby(digits, lambda x: (x.page, x.number)):
        parts = [*group]
        points = np.array([x.corners for x in parts]) @ (1, 1j)
        along = (points[:, 1] - points[:, 0]).sum()
        corners = as_corners(box_around(points.ravel(), along / abs(along)))
        confidence = round(math.prod(x.confidence for x in parts), 4)
        numbers.append(Number("".join(x.text for x in parts), confidence, corners, page))
    return numbers


def open_pages(model: Model, engine: str = "onnx", threads: int = 1) -> PageReader:
    network = model.engine(NETWORK, engine, threads)
    if (hands := model.settings(DigitSettings).hands).features:
        network = TaughtNetwork(network, hands)
    if FINDER in model.metadata.networks:
        return PageReader(model.engine(FINDER, engine, threads), network)
    # A model from before there was a finder has the shipped one, which is not exported for GPUs.
    engine = "onnx" if engine_format(engine) == "qdq" else engine
    return PageReader(Model(DEFAULT, TASK).engine(FINDER, engine, threads), network)


class DigitReader(Reopenable):
    """Finds and reads handwritten digits. Safe to call from several threads.

    The keywords are those of `PlateReader`.
    """

    def __init__(
        self, model: str | os.PathLike[str] = DEFAULT, engine: str = "onnx", threads: int = 1
    ) -> None:
        self.model = Model(model, TASK)
        self.settings = self.model.settings(DigitSettings)
        self._pages = open_pages(self.model, engine, threads)
        self.engine = self._pages.network
        self.svm = SVC.of(self.model, "svm")
        cv2.setNumThreads(threads)

    @on_every_page
    def read(self, image: ImageLike) -> list[Digit]:
        """The digits in a file, encoded bytes or an array: from left to right, row after row."""
        numbers = self._pages.numbers(load_image(image))
        if not (found := [(x, index) for index, number in enumerate(numbers) for x in number]):
            return []
        answers = zip(found, *self.classify(np.stack([x.features for x, _ in found])), strict=True)
        return [
            Digit(str(digit), round(float(chance) * x.chance, 4), as_corners(x.quad), number)
            for (x, number), digit, chance in answers
        ]

    def classify(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The SVM's digit for each row of features, and its chance."""
        odds_against = tally(
            self.svm.duels(features),
            len(self.svm.classes_),
            lambda x: np.exp(-self.settings.sharpness * x),
        )
        return self.svm.classes_[odds_against.argmin(axis=1)], 1 / (1 + odds_against.min(axis=1))
