"""What each way of reading plates reports to `PlateReader`."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

SAME_PLACE = 0.5  # the overlap at which two reads are of one plate
SURE = 0.9  # a read this likely is of a whole plate, and right about 99 times in 100


@dataclass(frozen=True, eq=False)
class Sighting:
    text: str
    confidence: float
    folding: str
    colour: str | None
    quad: np.ndarray
    rivals: tuple[str, ...] = ()  # other foldings that it may have
    corner_error: float = 0.4  # how far its corners may be out sideways, in characters' widths


class Pipeline(Protocol):
    @property
    def settings(self) -> object:
        """What it takes from the model's metadata."""

    def read(self, image: np.ndarray) -> list[Sighting]:
        """From a BGR picture. Several sightings may share a place."""
