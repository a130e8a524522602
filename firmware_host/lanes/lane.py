"""A lane's decisions: whom to open for, when to call the guard, and what to record."""

import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bitlens.edge.plates.reader import Plate
from bitlens.edge.plates.region import Region
from bitlens.edge.plates.tracking.course import Movement
from bitlens.edge.plates.tracking.motion import MotionDetector
from bitlens.edge.plates.tracking.tracker import BREAK_SECONDS, Track
from bitlens.firmware_host.access.entries import Verdict, judge
from bitlens.firmware_host.access.lists import AccessLists
from bitlens.firmware_host.clock import Clock
from bitlens.firmware_host.config import LaneConfig
from bitlens.firmware_host.lanes.traffic import OUTAGE_SECONDS, Traffic
from bitlens.firmware_host.lanes.visit import State, Step, Visit
from bitlens.firmware_host.records.events import (
    FAILED,
    OPENED,
    PASSED,
    READ_LATE,
    RECORDED,
    REFUSED,
    Decision,
)
from bitlens.firmware_host.relays.relay import LateError, Relay, RelayError

LATE_SECONDS = 1.0
PATIENCE_SECONDS = 3.0  # before the guard is called to a vehicle that cannot be judged
# Between the frames that are looked at while no plate is being judged.
_EMPTY_GLANCE_SECONDS, _FOLLOWING_GLANCE_SECONDS = 0.15, 0.25
_ALMOST_NEAR = 0.9  # of the least plate width
_RETRY_SECONDS = 0.5  # between pulses that fail
_BESIDE_ALERT_SECONDS = 30.0  # it may only have parked there
_JUST_SEEN_SECONDS = 0.5


@dataclass(frozen=True)
class LaneParts:
    """What a lane works with."""

    read: Callable[[np.ndarray], list[Plate]]
    region: Region
    lists: AccessLists
    clock: Clock
    record: Callable[[Decision, np.ndarray | None], None]
    relay: Relay | None = None
    is_loop_occupied: Callable[[], bool] | None = None
    monotonic: Callable[[], float] = time.monotonic


class _Outcome(NamedTuple):
    decision: str
    reason: str
    latency_ms: float | None = None
    actor: str | None = None


class Lane:
    def __init__(
        self, name: str, config: LaneConfig, parts: LaneParts, rear_direction: str
    ) -> None:
        self.name, self.config, self._parts = name, config, parts
        self._rear_direction = rear_direction
        self.image: np.ndarray | None = None
        self.plates: list[Plate] = []
        self.frames = self.reads = 0
        self._motion, self._traffic = MotionDetector(config.zone), Traffic(config, parts.region)
        self._lock = threading.Lock()
        self._glance_seconds = 0.0
        self._arrived = self._pulsed_at = self._next_read = -math.inf
        self._at_arm: Visit | None = None  # the vehicle that the guard sees and opens for
        self._on_loop: Visit | None = None  # one that only the loop knows of
        self._is_loop_occupied = False
        self._attended_at = 0.0  # when a vehicle last had a pulse or the guard's attention

    def skips(self, arrived: float) -> bool:
        """Whether a frame that arrives at this time comes too soon to be worth a look."""
        return 0 <= arrived - self._arrived < self._glance_seconds

    def see(self, image: np.ndarray, arrived: float) -> None:
        """Take in one frame, which arrived at this monotonic time."""
        traffic, gap = self._traffic, max(0.0, arrived - self._arrived)
        if self.skips(arrived):
            self.frames += 1
            return
        is_due = gap > BREAK_SECONDS or traffic.now >= self._next_read
        plates = self._parts.read(image) if self._motion.has_changed(image) or is_due else None
        with self._lock:
            self.image, self._arrived, self.frames = image, arrived, self.frames + 1
            ended = traffic.update(image, plates, gap)
            self._watch_loop()
            if self.config.rule != "record":
                self._control_barrier()
            for visit in (*traffic.visits, *ended):
                self._record_passage(visit, has_ended=visit in ended)
                self._learn_kinds(visit)
            if plates is not None:
                self.plates, self.reads = plates, self.reads + 1
                self._next_read = traffic.now + self._still_seconds()
            self._glance_seconds = self._moving_seconds()

    def waiting(self) -> Decision | None:
        """Why a vehicle is standing here, for the guard."""
        with self._lock:
            visit = self._at_arm if self._blind_seconds() < OUTAGE_SECONDS else None
            if not (visit and visit.needs_guard and visit.last):
                return None
            if visit.state is State.STALLED:  # its event stands: the arm may yet be up
                reason = "facing_away" if visit.faces_away else "still_waiting"
                return replace(visit.last, decision=REFUSED, reason=reason)
            return visit.last

    def open_by_hand(self, actor: str) -> Decision:
        """Pulse now. The vehicle at the arm, if there is no doubt which it is, counts as let in."""
        with self._lock:
            visit = self._opened_for() or Visit(self._traffic.now)
            outcome = self._pulse("manual", self._parts.monotonic())
            if outcome.decision == FAILED and visit.is_cleared:  # its earlier opening stands
                visit = Visit(self._traffic.now)
            return self._decide(visit, outcome._replace(actor=actor, latency_ms=None))

    def _blind_seconds(self) -> float:
        return self._parts.monotonic() - self._arrived

    def _opened_for(self) -> Visit | None:
        visit, traffic = self._at_arm, self._traffic
        if visit is None or self._blind_seconds() > OUTAGE_SECONDS:
            return None
        if visit.tracks and traffic.now - visit.seen_at > _JUST_SEEN_SECONDS:
            return None
        front = traffic.front()
        if visit.needs_guard:
            return visit if front in (visit, None) else None
        if self._blind_seconds() > BREAK_SECONDS:
            return None
        # One that is far off, or is driving through already, is not the one that the guard means.
        is_arriving = visit.lead and traffic.ground.is_near(visit.lead) and not visit.is_cleared
        is_standing = visit.standing_seconds(traffic.now) > _JUST_SEEN_SECONDS
        return visit if is_standing or is_arriving or visit is self._on_loop else None

    def _moving_seconds(self) -> float:
        """How long a moving scene may go unread."""
        present = [x for x in self._traffic.visits if x.is_present(self._traffic.now)]
        for visit in present:
            lead, least = visit.lead, _ALMOST_NEAR * self.config.min_plate_width
            is_in_reach = lead and visit.is_plate_visible and lead.course.place.width >= least
            if lead and is_in_reach and not (visit.last and lead.votes.is_settled):
                return 0.0
        return _FOLLOWING_GLANCE_SECONDS if present else _EMPTY_GLANCE_SECONDS

    def _still_seconds(self) -> float:
        """How long a still scene may go unread."""
        visits, at_arm = self._traffic.visits, self._at_arm
        if at_arm and at_arm.tracks and not (at_arm.last and at_arm.last.plate):
            return 0.2
        if not all(visit.is_plate_visible for visit in visits):  # a plate may show again
            return 0.5
        return 1.0 if visits else 5.0

    def _watch_loop(self) -> None:
        loop, now = self._parts.is_loop_occupied, self._traffic.now
        self._is_loop_occupied = bool(loop and loop())
        if self._is_loop_occupied and self._traffic.front() is None:
            self._on_loop = self._on_loop or Visit(now)
        else:
            self._on_loop = None

    def _control_barrier(self) -> None:
        traffic, now = self._traffic, self._traffic.now
        front = traffic.front()
        self._at_arm = visit = front or self._on_loop
        if visit:
            standing = visit.standing_seconds(now) if front else now - visit.seen_at
            self._attend_to(visit, standing >= PATIENCE_SECONDS)
        if visit and visit.state is not State.ARRIVING:
            self._attended_at = now
        elif overlooked := self._overlooked(front):
            self._at_arm = overlooked

    def _attend_to(self, visit: Visit, has_waited: bool) -> None:
        """One step of the state machine, for the vehicle in front."""
        now = self._traffic.now
        if visit.is_cleared:
            has_lapsed = self._arrived - self._pulsed_at >= self.config.open_seconds
            if visit.state is State.CLEARED and has_waited and has_lapsed:
                visit.take(Step.STALL, now)
        elif doubt := self._doubt(visit):
            if visit.state is State.ARRIVING and has_waited:
                self._decide(visit, _Outcome(REFUSED, doubt))
        else:
            self._judge(visit)

    def _overlooked(self, front: Visit | None) -> Visit | None:
        """Call the guard to a plate that waits with nothing in front of it to explain why."""
        traffic, now = self._traffic, self._traffic.now
        for visit in traffic.visits:
            lead, ground = visit.lead, traffic.ground
            if visit is front or visit.is_cleared or not (lead and visit.is_present(now)):
                continue
            if not (ground.is_near(lead) and ground.is_in_zone(lead)):
                continue
            is_beside = ground.is_beside_lane(lead)
            waited = min(visit.standing_seconds(now), now - self._attended_at)
            # Whatever is in front has the first claim on the guard, if it comes to a stop.
            if waited < PATIENCE_SECONDS * (2 if front else 1):
                continue
            if visit.state is State.ARRIVING:
                reason = "beside_lane" if is_beside else "not_in_front"
                self._decide(visit, _Outcome(REFUSED, reason))
            if not is_beside or now - visit.changed_at < _BESIDE_ALERT_SECONDS:
                return visit
        return None

    def _doubt(self, visit: Visit) -> str | None:
        """Why the lists cannot decide for the vehicle in front, whatever they say."""
        lead, ground = visit.lead, self._traffic.ground
        has_loop = self._parts.is_loop_occupied is not None
        if lead is None:
            return "no_plate"
        is_calling = lead.course.movement in (Movement.APPROACHING, Movement.STOPPED)
        is_read = visit.is_plate_visible and any(self._agreed(visit))
        doubts = {
            "outside_zone": not any(map(ground.is_in_zone, visit.tracks)),
            "too_small": not ground.is_near(lead),
            "facing_away": visit.faces_away,
            "loop_clear": has_loop and not self._is_loop_occupied,
            "standing_at_start": visit.was_standing and not has_loop,
            "not_in_front": self._traffic.is_abreast(visit),
            "unsure_read": not (is_read and is_calling),
        }
        return next((reason for reason, holds in doubts.items() if holds), None)

    def _agreed(self, visit: Visit) -> list[Track]:
        return [x for x in visit.tracks if x.votes.agreed and x.last_seen == self._traffic.now]

    def _judge(self, visit: Visit) -> None:
        track, verdict = self._verdict(visit, self._agreed(visit))
        outcome, last = _Outcome(REFUSED, verdict.reason), visit.last
        if verdict.allowed:
            has_failed = last and last.decision == FAILED
            if has_failed and self._traffic.now - visit.changed_at < _RETRY_SECONDS:
                return
            outcome = self._pulse(verdict.reason, self._arrived)
        is_news = not last or (last.decision, last.reason) != outcome[:2]
        if is_news or (last and last.plate not in [x.votes.text for x in visit.tracks]):
            self._decide(visit, outcome, track)
        elif outcome.decision == FAILED:
            visit.take(Step.HOLD, self._traffic.now)

    def _verdict(self, visit: Visit, readable: list[Track]) -> tuple[Track, Verdict]:
        """A ban on anything that the vehicle was surely read as wins. Then any pass will do."""
        lists, rule, now = self._parts.lists, self.config.rule, self._parts.clock.local_time()

        def verdict_on(track: Track, text: str) -> tuple[Track, Verdict]:
            return track, judge(lists.entries_of(text), rule, now, track.votes.kind)

        sure = [verdict_on(x, text) for x in visit.tracks for text in x.votes.sure_texts]
        verdicts = [verdict_on(track, track.votes.text) for track in readable]
        bans = [x for x in sure if x[1].reason == "denied"]
        return (bans or [x for x in verdicts if x[1].allowed] or verdicts)[0]

    def _record_passage(self, visit: Visit, has_ended: bool) -> None:
        """Record a vehicle that goes by without the barrier's having been asked."""
        lead, ground, now = visit.lead, self._traffic.ground, self._traffic.now
        last = visit.last
        if lead and lead.votes.is_settled and visit.is_cleared and last and not last.plate:
            self._decide(visit, _Outcome(RECORDED, READ_LATE, actor=last.actor), lead, False)
        if lead is None or visit.is_cleared or visit.was_standing or lead.is_interrupted:
            return
        course, is_read = lead.course, lead.votes.is_settled
        if self.config.rule == "record":
            is_moving = course.movement not in (Movement.UNKNOWN, Movement.CROSSING)
            is_on_loop = self._is_loop_occupied or not self._parts.is_loop_occupied
            if is_read and is_moving and is_on_loop and ground.is_in_zone(lead):
                self._decide(visit, _Outcome(RECORDED, "record_only"))
                return
        has_gone = has_ended or (not visit.is_present(now) and ground.is_at_edge(lead))
        was_near = course.peak_width >= self.config.min_plate_width
        if not (visit.has_entered and was_near and lead.votes.count > 1):
            return
        if visit.faces_away and (has_gone or (is_read and course.has_retreated)):
            if visit.is_leaving:
                self._decide(visit, _Outcome(RECORDED, "rear_plate"))
            elif visit.last is None:
                self._decide(visit, _Outcome(REFUSED, "unsure_direction"), is_step=False)
        elif has_gone and visit.last is None and course.is_coming:
            self._decide(visit, self._unasked_outcome(visit, lead), is_step=False)

    def _unasked_outcome(self, visit: Visit, lead: Track) -> _Outcome:
        if self.config.rule == "record":
            return _Outcome(RECORDED, "record_only" if lead.votes.is_settled else "unsure_read")
        if lead.votes.text not in lead.votes.sure_texts:
            return _Outcome(REFUSED, "unsure_read")
        _, verdict = self._verdict(visit, [lead])
        if verdict.allowed:
            return _Outcome(RECORDED, "passed_unopened")
        return _Outcome(REFUSED, verdict.reason)

    def _learn_kinds(self, visit: Visit) -> None:
        if visit.is_plate_visible and visit.last and visit.last.reason in ("listed", "visitor"):
            for track in self._agreed(visit):
                if track.votes.is_kind_sure:
                    self._parts.lists.learn_kind(track.votes.text, track.votes.kind)

    def _pulse(self, reason: str, asked_at: float) -> _Outcome:
        if self._parts.relay is None:
            return _Outcome(FAILED, "no_relay")
        try:
            commanded = self._parts.relay.pulse(asked_at + LATE_SECONDS)
        except RelayError as error:
            return _Outcome(FAILED, "late" if isinstance(error, LateError) else "relay_failed")
        self._pulsed_at = asked_at
        return _Outcome(OPENED, reason, round((commanded - asked_at) * 1000, 2))

    def _decide(
        self, visit: Visit, outcome: _Outcome, track: Track | None = None, is_step: bool = True
    ) -> Decision:
        """The plate and the snapshot come from one track, so they cannot be of two vehicles."""
        track = track or max(visit.tracks, key=lambda x: x.plate.confidence, default=None)
        plate = track.plate if track else None
        is_live = self._blind_seconds() <= BREAK_SECONDS
        visit.last = Decision(
            visit.id,
            self._parts.clock.now(),
            self.name,
            self._rear_direction if visit.is_leaving else self.config.direction,
            plate.text if plate else "",
            confidence=plate.confidence if plate else None,
            kind=plate.kind if plate else None,
            clock_ok=self._parts.clock.is_plausible(),
            **outcome._asdict(),
        )
        if is_step:
            visit.take(Step.CLEAR if outcome.decision in PASSED else Step.HOLD, self._traffic.now)
        self._parts.record(visit.last, track.picture if track else self.image if is_live else None)
        return visit.last
