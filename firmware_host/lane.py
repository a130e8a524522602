"""A lane's rules: which car is at the barrier, and whether to open for it."""

import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import cv2
import numpy as np

from bitlens.edge.plates.reader import Plate
from bitlens.firmware_host.access import Verdict, judge
from bitlens.firmware_host.clock import Clock
from bitlens.firmware_host.config import LaneConfig
from bitlens.firmware_host.events import FAILED, OPENED, PASSED, RECORDED, REFUSED, Decision, new_id
from bitlens.firmware_host.lists import AccessLists
from bitlens.firmware_host.motion import MotionDetector
from bitlens.firmware_host.relays import LateError, Relay, RelayError
from bitlens.firmware_host.tracking import PRESENT_SECONDS, Movement, Sighting, Track, Tracker

LATE_SECONDS = 1.0
_PATIENCE_SECONDS = 3.0  # before the guard is called to a car that cannot be judged
_START_SECONDS = 3.0  # plates seen this soon were there before the service
_REREAD_SECONDS = {"undecided": 0.2, "waiting": 1.0, "idle": 5.0}  # on a still scene
_SIDE_BY_SIDE = 0.9  # a plate this wide, against another, is not clearly behind it
_MOVED_UP = 0.8


@dataclass
class Visit:
    id: str = field(default_factory=new_id)
    was_standing: bool = False  # when the service started
    has_entered: bool = False  # the zone
    stopped_since: float | None = None
    ahead: "tuple[Track, Visit] | None" = None  # a car that was seen in front of this one
    last: Decision | None = None
    retry_at: float = 0.0

    @property
    def has_passed(self) -> bool:
        return self.last is not None and self.last.decision in PASSED


@dataclass(frozen=True)
class LaneParts:
    """What a lane works with."""

    read: Callable[[np.ndarray], list[Plate]]
    lists: AccessLists
    clock: Clock
    record: Callable[[Decision, np.ndarray | None], None]
    relay: Relay | None = None
    is_loop_occupied: Callable[[], bool] | None = None
    monotonic: Callable[[], float] = time.monotonic


class Lane:
    def __init__(self, name: str, config: LaneConfig, parts: LaneParts) -> None:
        self.name, self.config, self._parts = name, config, parts
        self.image: np.ndarray | None = None
        self.plates: list[Plate] = []
        self.frames = self.reads = 0
        self._motion, self._tracker = MotionDetector(config.zone), Tracker(config.rearm_seconds)
        self._zone = np.array(config.zone, np.float32)
        self._visits: dict[Track, Visit] = {}
        self._lock = threading.Lock()
        self._arrived, self._now, self._read_at = -math.inf, 0.0, -math.inf
        self._has_seen_motion = False

    def see(self, image: np.ndarray, arrived: float) -> None:
        """Take in one frame, which arrived at this monotonic time."""
        moved = self._motion.has_changed(image)
        gap = max(0.0, arrived - self._arrived)
        with self._lock:
            self._advance(image, arrived, gap, moved)
            wanted = (
                moved
                or gap > PRESENT_SECONDS
                or self._now - self._read_at >= self._reread_seconds()
            )
        plates = self._parts.read(image) if wanted else None
        with self._lock:
            if plates is None:
                self._tracker.hold(self._now)
            else:
                self.plates, self._read_at, self.reads = plates, self._now, self.reads + 1
                self._tracker.update([Sighting.of(plate, image) for plate in plates], self._now)
            self._follow_visits()
            if front := self._front():
                self._consider(front, self._visits[front])

    def waiting(self) -> Decision | None:
        """The decision that keeps a car standing here, for the guard."""
        with self._lock:
            front = self._front()
            visit = front and self._visits[front]
            return visit.last if visit and not visit.has_passed else None

    def open_by_hand(self, actor: str) -> Decision:
        """Pulse now. The car in front, if there is one, counts as admitted."""
        with self._lock:
            is_live = self._parts.monotonic() - self._arrived < PRESENT_SECONDS
            front = self._front() if is_live else None
            visit = self._visits[front] if front else Visit()
            outcome, reason, _ = self._pulse("manual", self._parts.monotonic())
            plate = (self._agreed(front) or front.latest.plate) if front else None
            if visit.has_passed:  # a second pulse is an event, but not a second passage
                visit, plate = Visit(), None
            return self._decide(visit, plate, outcome, reason, actor=actor, pictured=is_live)

    def _advance(self, image: np.ndarray, arrived: float, gap: float, moved: bool) -> None:
        if gap > PRESENT_SECONDS:  # the camera was away: keep the visits, but judge afresh
            for track in self._tracker.tracks:
                track.forget()
        self._has_seen_motion |= moved and self.frames > 0
        self.image, self._arrived, self.frames = image, arrived, self.frames + 1
        self._now += min(gap, 0.5)

    def _reread_seconds(self) -> float:
        front = self._front()
        if front is None or self._visits[front].has_passed:
            return _REREAD_SECONDS["idle"]
        return _REREAD_SECONDS["waiting" if self._visits[front].last else "undecided"]

    def _follow_visits(self) -> None:
        is_early = self._now < _START_SECONDS or not self._has_seen_motion
        self._visits = {
            track: self._visits.get(track) or Visit(was_standing=is_early)
            for track in self._tracker.tracks
        }
        for track in self._tracker.visible:
            visit = self._visits[track]
            visit.has_entered |= self._is_in_zone(track)
            visit.was_standing &= not track.has_approached
            if track.movement is not Movement.STOPPED:
                moving = track.movement is not Movement.UNKNOWN
                visit.stopped_since = None if moving else visit.stopped_since
            elif visit.stopped_since is None:
                visit.stopped_since = self._now
        contenders = self._contenders()
        for track in contenders[1:]:
            if contenders[0] in self._tracker.visible and track in self._tracker.visible:
                self._visits[track].ahead = contenders[0], self._visits[contenders[0]]

    def _is_in_zone(self, track: Track) -> bool:
        height, width = self.image.shape[:2] if self.image is not None else (1, 1)
        centre = (track.latest.x / width, track.latest.y / height)
        return cv2.pointPolygonTest(self._zone, centre, False) >= 0

    def _contenders(self) -> list[Track]:
        """Cars in the zone, and any that went beyond it without being let in; nearest first."""
        tracks = [
            track
            for track, visit in self._visits.items()
            if self._now - track.last_seen <= PRESENT_SECONDS
            and (
                self._is_in_zone(track)
                or (visit.has_entered and not visit.has_passed and track.has_approached)
            )
            and (track in self._tracker.visible or not visit.has_passed)
        ]
        return sorted(tracks, key=lambda track: -track.width)

    def _front(self) -> Track | None:
        return next(iter(self._contenders()), None)

    def _agreed(self, track: Track) -> Plate | None:
        config = self.config
        return track.agreed(config.agreeing_reads, config.min_confidence, config.min_plate_width)

    def _consider(self, track: Track, visit: Visit) -> None:
        if visit.has_passed or track not in self._tracker.visible:
            return
        if track.movement not in (Movement.APPROACHING, Movement.STOPPED):
            return
        plate, doubt = self._agreed(track), self._doubt(track, visit)
        if plate and not doubt:
            self._judge(visit, plate)
        elif visit.last is None and self.config.rule != "record":
            stopped_for = self._now - (visit.stopped_since or self._now)
            if stopped_for >= _PATIENCE_SECONDS:
                self._decide(visit, plate or track.latest.plate, REFUSED, doubt or "unsure_read")

    def _doubt(self, track: Track, visit: Visit) -> str | None:
        """Why this may not be the car at the barrier, whatever it reads as."""
        loop = self._parts.is_loop_occupied
        if not self._is_in_zone(track):
            return "outside_zone"
        if track.width < self.config.min_plate_width:
            return "too_small"
        if loop and not loop():
            return "loop_clear"
        if visit.was_standing and not loop:
            return "standing_at_start"
        return "not_in_front" if self._may_be_behind(track, visit) else None

    def _may_be_behind(self, track: Track, visit: Visit) -> bool:
        if self.config.rule == "record":
            return False
        for other in self._contenders()[1:]:
            is_level = (
                other.width > _SIDE_BY_SIDE * track.width and other.last_seen >= track.first_seen
            )
            if is_level and not self._visits[other].has_passed:
                return True
        if visit.ahead is None:
            return False
        # A stranger's plate can drop out of view while the car stays, so the next must move up.
        other, other_visit = visit.ahead
        gone = other_visit.has_passed or other.movement in (Movement.LEAVING, Movement.CROSSING)
        return not gone and track.width < _MOVED_UP * other.width

    def _judge(self, visit: Visit, plate: Plate) -> None:
        parts, rule = self._parts, self.config.rule
        if rule == "record":
            self._decide(visit, plate, RECORDED, "record_only")
            return
        verdict: Verdict = judge(parts.lists.entries_of(plate.text), rule, parts.clock.local_time())
        outcome, reason, commanded = REFUSED, verdict.reason, None
        if verdict.allowed:
            if self._now < visit.retry_at:
                return
            visit.retry_at = self._now + 0.5
            outcome, reason, commanded = self._pulse(verdict.reason, self._arrived)
        last = visit.last
        if last is None or (last.plate, last.decision, last.reason) != (
            plate.text,
            outcome,
            reason,
        ):
            latency = commanded and round((commanded - self._arrived) * 1000, 2)
            self._decide(visit, plate, outcome, reason, latency_ms=latency)

    def _pulse(self, reason: str, asked_at: float) -> tuple[str, str, float | None]:
        """The outcome, its reason, and when the command went out."""
        if self._parts.relay is None:
            return FAILED, "no_relay", None
        try:
            return OPENED, reason, self._parts.relay.pulse(asked_at + LATE_SECONDS)
        except RelayError as error:
            return FAILED, "late" if isinstance(error, LateError) else "relay_failed", None

    def _decide(
        self,
        visit: Visit,
        plate: Plate | None,
        outcome: str,
        reason: str,
        actor: str | None = None,
        latency_ms: float | None = None,
        pictured: bool = True,
    ) -> Decision:
        visit.last = Decision(
            visit.id,
            self._parts.clock.now(),
            self.name,
            self.config.direction,
            plate.text if plate else "",
            outcome,
            reason,
            confidence=plate.confidence if plate else None,
            kind=plate.kind if plate else None,
            actor=actor,
            latency_ms=latency_ms,
            clock_ok=self._parts.clock.is_plausible(),
        )
        self._parts.record(visit.last, self.image if pictured else None)
        return visit.last
