"""Whole-plate accuracy on labelled pictures."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from bitlens.edge.geometry import overlap
from bitlens.edge.plates.labels import Label, LabelledImage
from bitlens.edge.plates.reader import Plate, one_for_each_place
from bitlens.edge.plates.sighting import SAME_PLACE


@dataclass(frozen=True)
class Failure:
    image: LabelledImage
    label: Label
    read: str | None  # what was read in the plate's place


@dataclass
class Score:
    """A labelled plate is right if its whole text is returned, with one read for each place.

    Reads elsewhere do not count against it, since pictures may hold unlabelled plates.
    """

    plates: int = 0
    failures: list[Failure] = field(default_factory=list)
    # The confidence of each read of a labelled plate, and whether it was right.
    reads: list[tuple[float, bool]] = field(default_factory=list)

    def add(self, image: LabelledImage, reads: Sequence[Plate]) -> list[Failure]:
        """Count one picture, and return its failures."""
        unused, missed = one_for_each_place(list(reads)), []
        for label in image.labels:
            if match := next((read for read in unused if read.text == label.text), None):
                unused.remove(match)
                self.reads.append((match.confidence, True))
            else:
                missed.append(label)
        wrong = [_read_at(label, unused) for label in missed]
        failures = [
            Failure(image, x, y.text if y else None) for x, y in zip(missed, wrong, strict=True)
        ]
        self.reads += [(read.confidence, False) for read in wrong if read]
        self.plates += len(image.labels)
        self.failures += failures
        return failures

    @property
    def right(self) -> int:
        return self.plates - len(self.failures)

    @property
    def misread(self) -> int:
        return sum(failure.read is not None for failure in self.failures)

    @property
    def accuracy(self) -> float:
        return self.right / self.plates


def _read_at(label: Label, reads: list[Plate]) -> Plate | None:
    for read in reads:
        if label.corners is None or overlap(label.corners, np.array(read.corners)) > SAME_PLACE:
            return read
    return None
