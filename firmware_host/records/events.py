"""What the gate records."""

import uuid
from dataclasses import asdict, dataclass, field
from typing import Any

from bitlens.firmware_host.clock import Clock

OPENED, REFUSED, FAILED, RECORDED = DECISIONS = ("opened", "refused", "failed", "recorded")
PASSED = (OPENED, RECORDED)
READ_LATE = "read_late"  # a reason, which gives an event its plate and leaves its decision alone
CORRECT_READ = "correct_read"  # an action, whose detail starts with the event's id and a colon


def new_id() -> str:
    return uuid.uuid4().hex


@dataclass(frozen=True)
class Decision:
    """One judgement of a visit. A visit is one event, which shows its latest decision."""

    visit: str
    time: float
    lane: str
    direction: str
    plate: str  # empty if the guard opened with no plate in view
    decision: str
    reason: str
    confidence: float | None = None
    kind: str | None = None
    actor: str | None = None  # who opened by hand
    latency_ms: float | None = None  # from the frame's arrival to the relay command
    clock_ok: bool = True
    id: str = field(default_factory=new_id)

    def message(self, site: str, clock: Clock) -> dict[str, Any]:
        """As webhooks and MQTT carry it."""
        return {"site": site} | asdict(self) | {"time": clock.iso(self.time)}


@dataclass(frozen=True)
class Action:
    """Something that a person did."""

    time: float
    actor: str
    action: str
    detail: str
