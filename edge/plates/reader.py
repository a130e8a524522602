"""The plate pipeline."""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING

import cv2
import numpy as np

from bitlens.edge.geometry import Corners, Pyramid, as_corners, could_be_crop, image_quad, overlap
from bitlens.edge.images import ImageLike, load_image
from bitlens.edge.model import DEFAULT, Model
from bitlens.edge.plates.finder import Candidate, Finder
from bitlens.edge.plates.region import Region
from bitlens.edge.plates.speller import Speller

if TYPE_CHECKING:
    from bitlens.edge.classic.pipeline import ClassicPipeline

TASK = "plates"
SAME_PLACE = 0.5  # the overlap at which two reads are of one plate
_LEAST_CONFIDENCE = 0.2
_LEAST_CONFIDENCE_UNSEEN = 0.5  # where the finder doubts that it is a plate at all
_SETTLED = 0.9
_LONG_SHOTS = 3
_LEAST_FURTHER_SCORE = 0.42  # of a place in the scan, once a plate has been found


@dataclass(frozen=True)
class Plate:
    text: str  # without a separator: 京QM86H8
    confidence: float  # an estimate of the chance that the whole text is right
    kind: str
    corners: Corners  # source pixels, clockwise from the top left

    @property
    def caption(self) -> str:
        return f"{self.text} {self.confidence:.2f} {self.kind}"


class PlateReader:
    """Finds and reads every licence plate in a picture. Safe to call from several threads.

    `model` is a shipped model's name or a model folder. `engine` is `onnx`, `tflite`, or
    `onnx:PROVIDER` such as `onnx:cuda`. `threads` bounds the engine and also OpenCV, which has one
    setting for the whole process.
    """

    def __init__(
        self, model: str | os.PathLike[str] = DEFAULT, engine: str = "onnx", threads: int = 1
    ) -> None:
        self.model = Model(model, TASK)
        self.region = Region.of(self.model)
        self.classic: ClassicPipeline | None = None
        if self.model.metadata.get("method") == "classic":
            from bitlens.edge.classic import pipeline  # only its users pay for the import

            self.classic = pipeline.ClassicPipeline.of(self.model, self.region)
        else:
            size = self.model.input_size("reader")
            self._finder = Finder(self.model.engine("finder", engine, threads), self.region)
            self._speller = Speller(
                self.model.engine("reader", engine, threads), self.region, *size
            )
        cv2.setNumThreads(threads)

    def read(self, image: ImageLike) -> list[Plate]:
        """The plates in a file, encoded bytes, or a BGR, BGRA or grey array; surest first."""
        pixels = load_image(image)
        if self.classic is None:
            return one_for_each_place(self._read_by_networks(pixels))
        return one_for_each_place(
            [
                self._plate(
                    x.text,
                    x.confidence,
                    x.segmentation.layout.folding,
                    x.colour,
                    x.segmentation.corners(),
                )
                for x in self.classic.read(pixels)
            ]
        )

    def _read_by_networks(self, pixels: np.ndarray) -> list[Plate]:
        plates: list[Plate] = []
        frame, long_shots = Pyramid(pixels), _LONG_SHOTS
        for rough in self._finder.scan(frame):
            # Doubtful places are mostly false, so only a few may come to nothing.
            if long_shots == 0 or (plates and rough.score < _LEAST_FURTHER_SCORE):
                break
            if any(x.confidence > _SETTLED and _covers(x, rough.quad) for x in plates):
                continue
            candidate = self._finder.look_closely(frame, rough)
            if candidate and not (candidate.is_doubtful and plates):
                plates += self._read_candidate(pixels, candidate)
            if rough.is_doubtful and (candidate is None or candidate.is_doubtful):
                long_shots -= 1
        if could_be_crop(pixels) and all(plate.confidence < _SETTLED for plate in plates):
            corners = [complex(x, y) for x, y in image_quad(pixels).tolist()]
            whole = Candidate(corners, 0.0, list(self.region.foldings), None)
            plates += self._read_candidate(pixels, whole)
        return plates

    def _read_candidate(self, pixels: np.ndarray, candidate: Candidate) -> list[Plate]:
        spelling = self._speller.spell(pixels, candidate)
        least = _LEAST_CONFIDENCE_UNSEEN if candidate.is_doubtful else _LEAST_CONFIDENCE
        if spelling is None or spelling.chance < least:
            return []
        return [
            self._plate(
                spelling.text, spelling.chance, spelling.folding, candidate.colour, candidate.quad
            )
        ]

    def _plate(
        self, text: str, chance: float, folding: str, colour: str | None, quad: np.ndarray
    ) -> Plate:
        kind = self.region.kind_of(text, folding, colour)
        return Plate(text, round(chance, 4), kind, as_corners(quad))


def one_for_each_place(plates: list[Plate]) -> list[Plate]:
    """The surest read at each place, surest first."""
    kept: list[Plate] = []
    for plate in sorted(plates, key=lambda plate: -plate.confidence):
        if not any(_covers(other, np.array(plate.corners)) for other in kept):
            kept.append(plate)
    return kept


def _covers(plate: Plate, quad: np.ndarray) -> bool:
    return overlap(np.array(plate.corners), quad) > SAME_PLACE
