"""The plate pipeline."""

import os
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from bitlens.edge.errors import ModelError
from bitlens.edge.geometry import Corners, as_corners, overlap
from bitlens.edge.pickling import Reopenable
from bitlens.edge.plates.contradictions import confidence_of
from bitlens.edge.plates.default.pipeline import FindAndSpell
from bitlens.edge.plates.region import Region
from bitlens.edge.plates.sighting import SAME_PLACE, Pipeline, Sighting
from bitlens.edge.runtime.model import DEFAULT, Model
from bitlens.edge.sources.drafts import load_pyramid
from bitlens.edge.sources.images import ImageLike, load_image, on_every_page
from bitlens.edge.suppression import grouped

TASK = "plates"


@dataclass(frozen=True)
class Plate:
    """One plate in a picture. A confidence of 0.9 or more says that all of it was seen."""

    text: str  # without a separator: 京QM86H8
    confidence: float  # an estimate of the chance that the whole text is right
    kind: str
    corners: Corners  # source pixels, clockwise from the top left
    page: int | None = None  # from 1, in a PDF or a file of several pictures

    @property
    def caption(self) -> str:
        return f"{self.text} {self.confidence:.2f} {self.kind}"


class PlateReader(Reopenable):
    """Finds and reads every licence plate in a picture. Safe to call from several threads.

    `model` is a shipped model's name or a model folder. `engine` is `onnx`, `tflite`, `bits` or
    `qdq`, and may name a provider: `qdq:tensorrt`. `threads` bounds the engine and also OpenCV,
    which has one setting for the whole process.
    """

    def __init__(
        self, model: str | os.PathLike[str] = DEFAULT, engine: str = "onnx", threads: int = 1
    ) -> None:
        self.model = Model(model, TASK)
        self.region = Region.of(self.model)
        self.pipeline = _open_pipeline(self.model, self.region, engine, threads)
        self.settings = self.pipeline.settings
        cv2.setNumThreads(threads)

    @on_every_page
    def read(self, image: ImageLike) -> list[Plate]:
        """The plates in a file, encoded bytes, or a BGR, BGRA or grey array; surest first."""
        if isinstance(self.pipeline, FindAndSpell):
            frame = load_pyramid(image)
            return self._plates(self.pipeline.read_frame(frame), frame.size[::-1])
        picture = load_image(image)
        return self._plates(self.pipeline.read(picture), picture.shape)

    def read_at(self, image: np.ndarray, places: list[np.ndarray]) -> list[Plate]:
        # The plates near these corners, with no scan. Only the default method can do that.
        if not isinstance(self.pipeline, FindAndSpell):
            return []
        return self._plates(self.pipeline.read_at(image, places), image.shape)

    def _plates(self, sightings: list[Sighting], shape: tuple[int, ...]) -> list[Plate]:
        return one_for_each_place(
            [
                Plate(
                    x.text,
                    round(confidence_of(x, self.region, *shape[:2]), 4),
                    self.region.kind_of(x.text, x.folding, x.colour, x.rivals),
                    as_corners(x.quad),
                )
                for x in sightings
            ]
        )


def _open_pipeline(model: Model, region: Region, engine: str, threads: int) -> Pipeline:
    """Only a method's users pay for its imports."""
    match model.metadata.method:
        case "classic":
            from bitlens.edge.plates.classic.pipeline import ClassicPipeline

            return ClassicPipeline.of(model, region)
        case "joint":
            from bitlens.edge.plates.joint.pipeline import JointPipeline

            return JointPipeline(model, region, engine, threads)
        case None:
            return FindAndSpell(model, region, engine, threads)
    raise ModelError(f"{model.folder}: this bitlens cannot run its method")


def one_for_each_place(plates: list[Plate]) -> list[Plate]:
    """The surest read at each place, surest first."""
    surest_first = sorted(plates, key=lambda plate: -plate.confidence)
    return [group[0] for group in grouped(surest_first, _at_the_same_place)]


def _at_the_same_place(best: Plate, others: list[Plate]) -> Iterator[bool]:
    return (overlap(np.array(best.corners), np.array(x.corners)) > SAME_PLACE for x in others)
