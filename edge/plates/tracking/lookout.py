"""How much of each frame is read: all of it, only the plates that are in doubt, or nothing."""

import math
from dataclasses import replace

import numpy as np

from bitlens.edge.plates.reader import Plate, PlateReader
from bitlens.edge.plates.sighting import SURE
from bitlens.edge.plates.tracking.motion import MotionDetector
from bitlens.edge.plates.tracking.roster import Roster
from bitlens.edge.plates.tracking.vehicle import Vehicle
from bitlens.edge.plates.tracking.zone import Zone

_STILL_SCAN_SECONDS = 2.0  # a still picture is read this often, in case a change was too faint
_FIRST_LOOKS, _MOST_LOOKS = 5, 30  # at a plate in doubt: whatever it reads as, and if it is sure
_EARLY = 0.9  # of the time between scans, so that a frame's jitter does not cost a whole frame


class Lookout:
    """With `follows_all`, every plate is placed in every frame, as a marked video needs."""

    def __init__(
        self, reader: PlateReader, roster: Roster, zone: Zone, rate: float, follows_all: bool
    ) -> None:
        self._reader, self._roster, self._zone = reader, roster, zone
        self._interval, self._follows_all = _EARLY / rate, follows_all
        self._motion = MotionDetector(zone.points.tolist())
        self._checked_at = self._scanned_at = -math.inf
        self._has_moved = False  # since the last scan

    def wants(self, now: float) -> bool:
        return self._follows_all or self._is_due(now) or bool(self._followed())

    def look(self, image: np.ndarray, now: float) -> None:
        followed = self._followed()
        has_changed = self._motion.has_changed(image)
        self._has_moved |= has_changed
        if self._is_due(now):
            self._checked_at = now
            if self._has_moved or now - self._scanned_at >= _STILL_SCAN_SECONDS:
                return self._scan(image, now)
            if not followed:
                return self._roster.hold(now)
        if self._follows_all and has_changed:
            followed = self._roster.in_view
        if followed:
            self._follow(followed, image, now)
        return None

    def marks(self) -> list[Plate]:
        """The plates in view, each with the text that its frames agree on."""
        return [
            replace(
                x.track.latest.plate, text=x.text, confidence=x.confidence, kind=x.track.votes.kind
            )
            for x in self._roster.in_view
        ]

    def _is_due(self, now: float) -> bool:
        return now - self._checked_at >= self._interval

    def _followed(self) -> list[Vehicle]:
        """A fast car has few frames, so each is used until its reads agree."""
        return [
            x
            for x in self._roster.in_view
            if not x.is_settled
            and x.close_looks
            < (_MOST_LOOKS if x.track.latest.plate.confidence >= SURE else _FIRST_LOOKS)
        ]

    def _scan(self, image: np.ndarray, now: float) -> None:
        self._scanned_at, self._has_moved = now, False
        self._roster.see(self._in_zone(self._reader.read(image), image), image, now)

    def _follow(self, vehicles: list[Vehicle], image: np.ndarray, now: float) -> None:
        for vehicle in vehicles:
            vehicle.close_looks += 1
        plates = self._reader.read_at(image, [x.expected_at(now) for x in vehicles])
        if len(plates) < len(vehicles):  # one has moved too far, or has gone
            return self._scan(image, now)
        unread = [x for x in self._roster.in_view if x not in vehicles]
        return self._roster.see(self._in_zone(plates, image), image, now, unread)

    def _in_zone(self, plates: list[Plate], image: np.ndarray) -> list[Plate]:
        return [plate for plate in plates if self._zone.holds(plate, image)]
