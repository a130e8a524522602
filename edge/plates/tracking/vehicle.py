"""What a track adds up to: how sure its text is, when it was there, and which way it went."""

import math
import statistics
from dataclasses import dataclass, field

import cv2
import numpy as np

from bitlens.edge.geometry import rectify
from bitlens.edge.plates.tracking.course import Movement
from bitlens.edge.plates.tracking.glimpse import Glimpse
from bitlens.edge.plates.tracking.tracker import Track

UNKNOWN_DIRECTION = "unknown"
_BEST_READS, _MOST_TEXTS = 3, 50
_SHARPNESS = 4  # a read's weight is this power of its confidence, so distant guesses count little
_WELL_PLACED = 0.5  # below this confidence, a plate may be cut off and its width wrong
_LEAST_GROWTH, _LEAST_TRAVEL = 0.05, 0.5  # the log of a ratio, and plate widths
_UNSMOOTHED_MARGIN = 3
_CROSSING = 20  # plate widths of sideways travel for each unit of growth
_SAME_LOOK = 0.8  # a correlation


@dataclass
class _Evidence:
    weight: float = 0.0
    best: list[float] = field(default_factory=list)


class Vehicle:
    def __init__(self, track: Track) -> None:
        self.track, self.start = track, track.first_seen
        self.reported_as: str | None = None
        self.close_looks = 0  # made between scans
        self._evidence: dict[str, _Evidence] = {}
        self._first: list[Glimpse] = []
        self._last: list[Glimpse] = []
        self._counted, self._seen_at = 0, track.last_seen
        self._speed = np.zeros(2)  # pixels a second
        self._seen = track.latest
        self._look = np.empty(0)

    @property
    def text(self) -> str:
        return self.track.votes.text

    @property
    def is_settled(self) -> bool:
        return self.track.votes.is_settled

    @property
    def confidence(self) -> float:
        """The mean of the text's best reads. Frames share their errors, so many are no surer than
        a few. Until the frames agree, other texts take their share of it."""
        if not (own := self._evidence.get(self.text)):
            return 0.0
        total = own.weight if self.is_settled else sum(x.weight for x in self._evidence.values())
        return statistics.fmean(own.best) * own.weight / max(total, 1e-12)

    @property
    def direction(self) -> str:
        if not self._first:
            return UNKNOWN_DIRECTION
        ends, margin = (self._first, self._last), 1
        if self._first == self._last:  # too few glimpses to smooth, so only a plain change counts
            ends, margin = (self._first[:1], self._last[-1:]), _UNSMOOTHED_MARGIN
        (start, was), (end, now) = (
            np.median([(x.x, x.width) for x in each], axis=0) for each in ends
        )
        growth, travel = math.log(now / was), 2 * (end - start) / (now + was)
        if abs(travel) > max(margin * _LEAST_TRAVEL, _CROSSING * abs(growth)):
            return "right" if travel > 0 else "left"
        if abs(growth) > margin * _LEAST_GROWTH:
            return "approaching" if growth > 0 else "receding"
        return UNKNOWN_DIRECTION

    def note(self, image: np.ndarray) -> None:
        """Take in the glimpse that its track was just given."""
        track, glimpse = self.track, self.track.latest
        if (elapsed := track.last_seen - self._seen_at) > 0:
            self._speed = np.array([glimpse.x - self._seen.x, glimpse.y - self._seen.y]) / elapsed
        self._seen, self._seen_at = glimpse, track.last_seen
        self._look = self._patch_of(image)
        if glimpse.plate.confidence >= _WELL_PLACED:
            self._first, self._last = [*self._first, glimpse][:3], [*self._last, glimpse][-3:]
        if track.votes.count > self._counted:
            self._counted = track.votes.count
            self._weigh(glimpse.plate.text, glimpse.plate.confidence)

    def expected_at(self, now: float) -> np.ndarray:
        """Its plate's corners, if it has kept its speed."""
        return np.array(self._seen.plate.corners) + self._speed * (now - self.track.last_seen)

    def still_stands_in(self, image: np.ndarray) -> bool:
        """Whether it is parked, and its plate looks as it did although it cannot be read now."""
        if self.track.course.movement is not Movement.STOPPED:
            return False
        likeness = cv2.matchTemplate(self._patch_of(image), self._look, cv2.TM_CCOEFF_NORMED)
        return likeness.item() > _SAME_LOOK

    def absorb(self, other: "Vehicle") -> None:
        """Another track turned out to be of this vehicle."""
        if other.start < self.start:
            self.start, self._first = other.start, other._first or self._first
        self.track.last_seen = max(self.track.last_seen, other.track.last_seen)
        self.reported_as = self.reported_as or other.reported_as

    def _patch_of(self, image: np.ndarray) -> np.ndarray:
        quad = np.array(self._seen.plate.corners, np.float32)
        return cv2.cvtColor(rectify(image, quad, 48, 12), cv2.COLOR_BGR2GRAY)

    def _weigh(self, text: str, confidence: float) -> None:
        if text not in self._evidence and len(self._evidence) >= _MOST_TEXTS:
            others = self._evidence.keys() - {self.text}
            del self._evidence[min(others, key=lambda x: (self._evidence[x].weight, x))]
        evidence = self._evidence.setdefault(text, _Evidence())
        evidence.weight += confidence**_SHARPNESS
        evidence.best = sorted([*evidence.best, confidence])[-_BEST_READS:]
