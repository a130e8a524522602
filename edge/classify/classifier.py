"""Running a model that `bitlens train classify` made."""

import os
from dataclasses import dataclass

import cv2
import numpy as np
from msgspec import Struct

from bitlens.edge.errors import ModelError
from bitlens.edge.geometry import Pyramid, resample
from bitlens.edge.pickling import Reopenable
from bitlens.edge.runtime.engines import softmax
from bitlens.edge.runtime.model import DEFAULT, Model
from bitlens.edge.sources.images import ImageLike, load_image, on_every_page

TASK, NETWORK = "classify", "classifier"
MOST_LABELS = 5


class ClassifierSettings(Struct, frozen=True):
    classes: list[str]


@dataclass(frozen=True)
class Label:
    """One of your classes, with the chance that the picture belongs to it."""

    label: str
    confidence: float
    page: int | None = None  # from 1, in a PDF or a file of several pictures

    @property
    def caption(self) -> str:
        return f"{self.label} {self.confidence:.2f}"


def as_square(image: np.ndarray, side: int) -> np.ndarray:
    """The whole picture, stretched, so that nothing at its edges is lost."""
    level = Pyramid(image).level(2 * side / min(image.shape[:2]))[0]
    return resample(level, side, side, exact=True)


class ImageClassifier(Reopenable):
    """Safe to call from several threads. The keywords are those of `PlateReader`."""

    def __init__(
        self, model: str | os.PathLike[str] = DEFAULT, engine: str = "onnx", threads: int = 1
    ) -> None:
        if model == DEFAULT:
            raise ModelError("name a model for your classes: bitlens train classify makes one")
        self.model = Model(model, TASK)
        self.settings = self.model.settings(ClassifierSettings)
        self.classes = self.settings.classes
        self._side = self.model.network(NETWORK).input.height
        self._engine = self.model.engine(NETWORK, engine, threads)
        cv2.setNumThreads(threads)

    @on_every_page
    def read(self, image: ImageLike) -> list[Label]:
        """The five likeliest classes of a file, encoded bytes or an array; best first."""
        chances = softmax(self._engine.run(as_square(load_image(image), self._side)).ravel())
        best = np.argsort(-chances, kind="stable")[:MOST_LABELS]
        return [Label(self.classes[index], round(float(chances[index]), 4)) for index in best]
