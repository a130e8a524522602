"""Which tracks are one vehicle, and when each vehicle is reported."""

from collections import deque
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

import numpy as np

from bitlens.edge.geometry import overlap
from bitlens.edge.plates.reader import Plate
from bitlens.edge.plates.sighting import SAME_PLACE, SURE
from bitlens.edge.plates.tracking.tracker import Track, Tracker
from bitlens.edge.plates.tracking.vehicle import UNKNOWN_DIRECTION, Vehicle
from bitlens.edge.plates.tracking.votes import Quorum

_ABSENT_SECONDS = 0.5
_DIRECTION_SECONDS = 0.4  # the longest that a sure passage waits to show which way it goes
_LONE_READ_SECONDS = 1.0  # a frozen picture never gives a second read to agree with
_MOST_REMEMBERED = 100


class _Stay(NamedTuple):
    """A vehicle without its picture."""

    text: str
    standing: tuple[bool, float]
    start: float
    end: float

    @classmethod
    def of(cls, vehicle: Vehicle) -> "_Stay":
        return cls(vehicle.text, _standing(vehicle), vehicle.start, vehicle.track.last_seen)


class Roster:
    """The vehicles before one camera."""

    def __init__(self, min_confidence: float, gap_seconds: float) -> None:
        self._least, self._gap = min_confidence, gap_seconds
        self._tracker = Tracker(gap_seconds, Quorum())
        self._vehicles: dict[Track, Vehicle] = {}
        self._gone: deque[_Stay] = deque(maxlen=_MOST_REMEMBERED)
        self._returned: list[Vehicle] = []  # the earlier passages of those that are back
        self.in_view: list[Vehicle] = []

    def see(
        self, plates: Sequence[Plate], image: np.ndarray, now: float, unread: Sequence[Vehicle] = ()
    ) -> None:
        """Take in a frame's reads. The `unread` were not looked for, and are still in view."""
        # A recorder that pauses, or a camera that was away, gives no frame without the vehicle.
        self._returned += self._end([x for x in self._overdue(now) if _is_elsewhere(x, plates)])
        for vehicle in self._vehicles.values():
            if vehicle.is_settled and _has_given_way(vehicle, plates, now):
                vehicle.track.is_interrupted = True
        self._tracker.update(plates, image, now)
        for track in self._tracker.visible:
            self._vehicles.setdefault(track, Vehicle(track)).note(image)
        self._join_namesakes()
        tracks = dict.fromkeys([*self._tracker.visible, *(x.track for x in unread)])
        self._tracker.visible = [track for track in tracks if track in self._vehicles]
        self.in_view = [self._vehicles[track] for track in self._tracker.visible]

    def hold(self, now: float) -> None:
        """Take in a frame in which nothing moved."""
        self._tracker.hold(now)

    def newly_sure(self, now: float) -> list[Vehicle]:
        """Those in view that can be reported without waiting for them to leave."""

        def is_ready(vehicle: Vehicle) -> bool:
            wait = _DIRECTION_SECONDS if vehicle.is_settled else _LONE_READ_SECONDS
            return vehicle.confidence >= SURE and (
                now - vehicle.start >= wait
                or (vehicle.is_settled and vehicle.direction != UNKNOWN_DIRECTION)
            )

        return self._reported([x for x in self.in_view if _is_news(x) and is_ready(x)])

    def departed(self, image: np.ndarray, now: float) -> list[Vehicle]:
        """Those that have been gone for too long, and are still to be reported."""
        returned, self._returned = self._returned, []
        return returned + self._end([x for x in self._overdue(now) if not x.still_stands_in(image)])

    def rest(self) -> list[Vehicle]:
        """Those that are still to be reported when the video ends."""
        return self._end([*self._vehicles.values()])

    def _overdue(self, now: float) -> list[Vehicle]:
        return [x for x in self._vehicles.values() if now - x.track.last_seen > self._gap]

    def _end(self, vehicles: list[Vehicle]) -> list[Vehicle]:
        reported = self._reported([*filter(_is_news, vehicles)])
        self._gone += map(_Stay.of, vehicles)
        self._forget(vehicles)
        return reported

    def _reported(self, vehicles: list[Vehicle]) -> list[Vehicle]:
        good = [x for x in vehicles if x.confidence >= self._least and not self._is_misread(x)]
        for vehicle in good:
            vehicle.reported_as = vehicle.text
        return sorted(good, key=lambda vehicle: vehicle.start)

    def _is_misread(self, vehicle: Vehicle) -> bool:
        """Whether it is a few stray reads of a plate that was read better at about that time."""
        own = _Stay.of(vehicle)
        return not vehicle.is_settled and any(
            other.standing > own.standing
            and max(other.start - own.end, own.start - other.end) <= self._gap
            and _differences(other.text, own.text) <= 2
            for other in (*self._gone, *map(_Stay.of, self._vehicles.values()))
        )

    def _join_namesakes(self) -> None:
        """A track may come round to another's text, and a wet road may mirror a plate."""
        if len({x.text for x in self._vehicles.values()}) == len(self._vehicles):
            return
        kept: list[Vehicle] = []
        for vehicle in sorted(self._vehicles.values(), key=_standing, reverse=True):
            if same := next((x for x in kept if _is_same_plate(x, vehicle)), None):
                same.absorb(vehicle)
                if vehicle.track in self._tracker.visible:
                    self._tracker.visible.append(same.track)
                self._forget([vehicle])
            else:
                kept.append(vehicle)

    def _forget(self, vehicles: list[Vehicle]) -> None:
        self._tracker.forget([vehicle.track for vehicle in vehicles])
        for vehicle in vehicles:
            del self._vehicles[vehicle.track]
        self.in_view = [x for x in self.in_view if x not in vehicles]


def _standing(vehicle: Vehicle) -> tuple[bool, float]:
    return vehicle.is_settled, vehicle.confidence


def _is_news(vehicle: Vehicle) -> bool:
    """A nearer view may overrule a text that has been reported."""
    was = vehicle.reported_as
    return was is None or (vehicle.is_settled and was != vehicle.text)


def _is_same_plate(first: Vehicle, second: Vehicle) -> bool:
    """Plates of different kinds may share a number."""
    one, other = first.track.votes, second.track.votes
    are_kinds_sure = one.is_kind_sure and other.is_kind_sure
    return one.text == other.text and (one.kind == other.kind or not are_kinds_sure)


def _is_elsewhere(vehicle: Vehicle, plates: Sequence[Plate]) -> bool:
    """Whether its plate is among these, but not where it was last seen."""
    was = np.array(vehicle.track.latest.plate.corners)
    shares = [overlap(was, np.array(x.corners)) for x in plates if x.text == vehicle.text]
    return bool(shares) and max(shares) <= SAME_PLACE


def _has_given_way(vehicle: Vehicle, plates: Sequence[Plate], now: float) -> bool:
    """Whether a plate in its place would be the next car's, and not a misread of its own."""
    if any(plate.text == vehicle.text for plate in plates):
        return False
    return now - vehicle.track.last_seen > _ABSENT_SECONDS or any(
        plate.confidence >= SURE and _differences(plate.text, vehicle.text) > 1 for plate in plates
    )


def _differences(first: str, second: str) -> int:
    shared = sum(block.size for block in SequenceMatcher(None, first, second).get_matching_blocks())
    return max(len(first), len(second)) - shared
