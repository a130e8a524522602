"""One vehicle's visit to a lane, as a state machine."""

import math
from dataclasses import dataclass, field
from enum import Enum, auto

from bitlens.edge.plates.tracking.tracker import BREAK_SECONDS, Track
from bitlens.firmware_host.lanes.scene import Look
from bitlens.firmware_host.records.events import Decision, new_id


class State(Enum):
    ARRIVING = auto()  # nothing is decided
    HELD = auto()  # it was refused, or its pulse failed: the guard is called
    CLEARED = auto()  # it was let in, or went by without needing a pulse
    STALLED = auto()  # it was cleared, and yet stands at the arm: the guard is called


class Step(Enum):
    HOLD = auto()
    CLEAR = auto()
    STALL = auto()


# Nothing leads back from being cleared, so the camera gives a visit one pulse at most.
_NEXT = {
    (State.ARRIVING, Step.HOLD): State.HELD,
    (State.ARRIVING, Step.CLEAR): State.CLEARED,
    (State.HELD, Step.HOLD): State.HELD,
    (State.HELD, Step.CLEAR): State.CLEARED,
    (State.CLEARED, Step.CLEAR): State.CLEARED,  # the guard opened again
    (State.CLEARED, Step.STALL): State.STALLED,
    (State.STALLED, Step.CLEAR): State.CLEARED,
}


@dataclass(eq=False)
class Visit:
    seen_at: float  # when the vehicle was last known to be there
    tracks: list[Track] = field(default_factory=list)  # its plates: none, one or several
    id: str = field(default_factory=new_id)
    state: State = State.ARRIVING
    changed_at: float = -math.inf  # when it took its last step
    last: Decision | None = None

    # What the camera knows of it.
    look: Look | None = None
    rest_look: Look | None = None  # the one that has held longest
    rest_seconds: float = 0.0
    is_plate_visible: bool = False
    is_look_matched: bool = False
    is_look_of_body: bool = False  # and not of the plate's surroundings
    still_since: float = math.inf  # by its looks, one after another
    was_standing: bool = False  # when the service started
    may_be_backing: bool = False  # it could have driven up without its plate being seen
    has_entered: bool = False  # the lane
    nearest: float = 0.0  # its plate's greatest width since its last step
    has_withdrawn: bool = False  # since it was cleared
    has_passed: bool = False  # it was cleared, and went out of sight by the picture's edge

    @property
    def lead(self) -> Track | None:
        """The plate that tells where the vehicle is: the lowest of those that still show."""
        latest = max((track.last_seen for track in self.tracks), default=0)
        shown = [track for track in self.tracks if latest - track.last_seen < BREAK_SECONDS]
        return max(shown, key=lambda track: track.course.place.y, default=None)

    @property
    def is_cleared(self) -> bool:
        return self.state in (State.CLEARED, State.STALLED)

    @property
    def needs_guard(self) -> bool:
        return self.state in (State.HELD, State.STALLED)

    @property
    def faces_away(self) -> bool:
        return bool(self.lead and self.lead.course.faces_away)

    @property
    def is_leaving(self) -> bool:
        """Whether it has come through from the arm's other side."""
        return self.faces_away and not self.may_be_backing

    def is_present(self, now: float) -> bool:
        return now - self.seen_at <= BREAK_SECONDS

    def standing_seconds(self, now: float) -> float:
        """Reads of a half-hidden plate jump about, so its look may know better."""
        is_read = self.lead and not self.is_look_of_body
        resting_since = self.lead.course.resting_since if self.lead and is_read else now
        return now - min(self.still_since, resting_since)

    def take(self, step: Step, now: float) -> None:
        self.state, self.changed_at, self.nearest = _NEXT[self.state, step], now, 0.0
