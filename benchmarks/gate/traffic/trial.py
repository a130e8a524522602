"""A lane put to work on a street, and held to its promises by the street's own truth."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from random import Random

from benchmarks.gate.simulated_lane import SimulatedLane
from benchmarks.gate.traffic.nuisances import pedestrian
from benchmarks.gate.traffic.street import FPS, Shot, Street, Vehicle
from benchmarks.gate.traffic.vehicles import Body
from bitlens.edge.geometry import quad_size
from bitlens.firmware_host.lanes.lane import PATIENCE_SECONDS
from bitlens.firmware_host.records.events import OPENED, Decision

WRONG_OPENING, SILENT_WAIT, WRONG_CAR, UNRECORDED = BREACHES = (
    "wrong_openings", "silent_waits", "events_of_the_wrong_car", "unrecorded_passages",
)  # fmt: skip
_GRACE_SECONDS = 0.7  # a still scene is not read in every frame
_AT_THE_ARM = 2.5  # metres
_READABLE_FRAMES = 5
_NOBODY = "京A00000"  # keeps the list from being empty


@dataclass
class _Account:
    """What has been done for one vehicle."""

    listed: list[str]  # the entries that it brought with it
    was_listed: bool  # when it came
    decisions: list[Decision] = field(default_factory=list)
    readable_frames: int = 0  # since the camera last came back
    has_shown_a_plate: bool = False
    pulsed_at: float | None = None
    was_helped: bool = False  # before any pulse of its own
    was_let_in: bool = False
    left_at: float | None = None


class Trial:
    def __init__(self, site: SimulatedLane, rng: Random) -> None:
        self.site, self.street, self._rng = site, Street(site.road, rng), rng
        self.tally: Counter[str] = Counter()
        self.breaches: list[tuple[str, str]] = []  # which promise, and what happened
        self.decisions: list[Decision] = []  # for the caller to take
        self._accounts: dict[Vehicle, _Account] = {}
        self._owners: dict[str, Vehicle] = {}  # by event
        self._blind_until = self._clear_since = 0.0
        self._came_unseen: set[Vehicle] = set()  # in view while the camera was away
        self._reported: set[tuple[str, Vehicle | None]] = set()
        self.wait(4)

    def arrive(self, body: Body, manner: str, listed: Sequence[str]) -> None:
        vehicle = self.street.add(body, manner)
        self._accounts[vehicle] = _Account([*listed], bool({*listed} & {*vehicle.texts}))
        self.tally.update(["visits", f"visits: {manner}", f"visits: {len(body.plates)} plates"])
        self._update_list()

    def send_pedestrian(self) -> None:
        nearest = min([x.stop for x in self.street.vehicles], default=2)
        metres, pause = self._rng.uniform(-0.9, nearest - 0.2), self._rng.choice((0, 0, 2))
        self.street.painters.append(pedestrian(self._rng, FPS, metres, pause))
        self.tally["pedestrians"] += 1

    def drop_camera(self, seconds: float) -> None:
        self._blind_until = self.street.now + seconds
        self.tally["camera_gaps"] += 1

    def standing(self, seconds: float) -> Vehicle | None:
        """The vehicle that has stood at the arm for this long."""
        front = self.street.front
        is_first = front and front is self.street.vehicles[0] and front.metres <= _AT_THE_ARM
        return front if front and is_first and self.street.now - front.moved_at >= seconds else None

    def help(self, how: str) -> None:
        """What the guard does for a standing vehicle: `open`, `allow` or `key`."""
        vehicle, alert = self.standing(0), self.site.lane.waiting()
        assert vehicle
        account = self._accounts[vehicle]
        account.was_helped |= account.pulsed_at is None
        self.tally[f"guard: {how}"] += 1
        if how == "allow":
            account.listed += vehicle.texts[:1] if alert else []
            self._update_list()
        elif how == "open":
            self.site.lane.open_by_hand("guard")
            self._take_decisions()
        else:
            self.street.pulse()

    def wait(self, seconds: float) -> None:
        street = self.street
        for _ in range(round(seconds * FPS)):
            street.step()
            if street.now < self._blind_until:
                self.site.now += 1 / FPS
                self._clear_since = street.now
                self._came_unseen.update(street.vehicles)
                for account in self._accounts.values():  # the gap may have swallowed its passage
                    account.readable_frames = 0
            else:
                self.site.film(street.shoot, FPS)
                self._note_readable()
            self._take_decisions()
            self._check_waiting()
            self._close_accounts()

    def _update_list(self) -> None:
        self._allowed = {x for account in self._accounts.values() for x in account.listed}
        self.site.lists.refresh()
        self.site.allow_only([_NOBODY, *self._allowed])

    def _breach(self, promise: str, vehicle: Vehicle | None, what: object) -> None:
        if (promise, vehicle) not in self._reported:
            self._reported.add((promise, vehicle))
            who = vehicle and f"{vehicle.texts} {vehicle.manner} at {vehicle.metres:.1f} m"
            self.breaches.append((promise, f"{self.street.now:.1f} s: {who}: {what}"))

    def _note_readable(self) -> None:
        least = self.site.lane.config.min_plate_width
        for vehicle in {x for x, _, quad in self.street.plates if quad_size(quad)[0] >= least}:
            self._accounts[vehicle].readable_frames += 1
            self._accounts[vehicle].has_shown_a_plate = True

    def _take_decisions(self) -> None:
        for decision in self.site.decisions:
            snapshot = self.site.snapshots.pop(decision.id)
            owner = self._owner_of(decision, snapshot if isinstance(snapshot, Shot) else None)
            if owner and owner in self._accounts:
                self._accounts[owner].decisions.append(decision)
            if decision.decision == OPENED:
                self._check_pulse(decision, owner)
        self.decisions += self.site.decisions
        self.site.decisions.clear()

    def _owner_of(self, decision: Decision, snapshot: Shot | None) -> Vehicle | None:
        """The plate, the snapshot and the event's earlier decisions must agree on one vehicle."""
        shown, what = snapshot.vehicles if snapshot is not None else [], _brief(decision)
        owner = next((x for x in self._accounts if decision.plate in x.texts), None)
        if owner is None and decision.plate:
            self.tally["decisions_with_a_misread"] += 1
            owner = max(shown, key=lambda x: _likeness(x, decision.plate), default=None)
        elif owner is None:
            owner = (
                self._owners.get(decision.visit) if snapshot is None else next(iter(shown), None)
            )
        if owner is None:
            if decision.actor is None:
                self._breach(WRONG_CAR, None, f"{what} with no vehicle there")
        elif snapshot is not None and owner not in shown:
            self._breach(WRONG_CAR, owner, f"{what} with another's snapshot")
        elif self._owners.setdefault(decision.visit, owner) is not owner:
            self._breach(WRONG_CAR, owner, f"{what} in another's event")
        elif owner.manner == "crosses":
            self._breach(WRONG_CAR, owner, f"{what} though it only went by")
        elif decision.reason == "unsure_direction" and owner in self._came_unseen:
            self.tally["unsure_of_direction_after_a_gap"] += 1
        elif (decision.direction == "exit") != (owner.manner == "drives_away"):
            self._breach(WRONG_CAR, owner, f"{what} as an {decision.direction}")
        return owner

    def _check_pulse(self, decision: Decision, owner: Vehicle | None) -> None:
        street, what = self.street, _brief(decision)
        first = street.vehicles[0] if street.vehicles else None
        street.pulse()
        if decision.actor:
            if owner not in (None, first):
                self._breach(WRONG_CAR, owner, f"{what} for another vehicle")
            owner = first
        elif owner is None or owner not in (first, street.front) or not owner.wants_in:
            self._breach(WRONG_OPENING, owner, f"{what} though it is not in front")
        elif not self._allowed & {*owner.texts}:
            self._breach(WRONG_OPENING, owner, f"{what} though it may not pass")
        if owner in self._accounts:
            account = self._accounts[owner]
            asks_twice = owner.manner in ("backs_out_and_returns", "backs_off")
            if account.was_let_in and not (decision.actor or asks_twice):
                self._breach(WRONG_OPENING, owner, f"{what} for the second time")
            account.pulsed_at = street.now
            account.was_let_in |= decision.actor is None

    def _check_waiting(self) -> None:
        patience, now = PATIENCE_SECONDS + _GRACE_SECONDS, self.street.now
        vehicle = self.standing(patience)
        if vehicle is None or self.street.is_open or now - self._clear_since < patience:
            return
        pulsed_at = self._accounts[vehicle].pulsed_at
        if pulsed_at and now - pulsed_at < self.site.lane.config.open_seconds + _GRACE_SECONDS:
            return
        if (alert := self.site.lane.waiting()) is None:
            self._breach(SILENT_WAIT, vehicle, "no alert")
        elif self._owners.get(alert.visit) is not vehicle:
            self._breach(SILENT_WAIT, vehicle, f"the alert is another's: {_brief(alert)}")

    def _close_accounts(self) -> None:
        now, memory = self.street.now, self.site.lane.config.rearm_seconds + 2
        for vehicle, account in [*self._accounts.items()]:
            if vehicle not in self.street.vehicles:
                account.left_at = account.left_at or now
                if now - account.left_at > memory:
                    self._close(vehicle, self._accounts.pop(vehicle))
                    self._owners = {k: x for k, x in self._owners.items() if x is not vehicle}
                    self._came_unseen.discard(vehicle)
                    self._reported -= {(promise, vehicle) for promise in BREACHES}

    def _close(self, vehicle: Vehicle, account: _Account) -> None:
        has_passed = vehicle.is_through or vehicle.manner == "drives_away"
        if has_passed and account.readable_frames >= _READABLE_FRAMES:
            self.tally["passages_with_a_whole_plate"] += 1
            if not any(decision.plate for decision in account.decisions):
                self._breach(UNRECORDED, vehicle, [*map(_brief, account.decisions)])
        has_asked = account.was_let_in or account.was_helped
        if account.was_listed and account.has_shown_a_plate and has_asked:
            self.tally["listed_cars"] += 1
            self.tally["let_in_unaided"] += not account.was_helped
            if account.was_helped:
                reasons = [x.reason for x in account.decisions if x.decision != OPENED]
                self.tally[f"helped: {reasons[-1] if reasons else 'unnoticed'}"] += 1


def _likeness(vehicle: Vehicle, text: str) -> float:
    return max((SequenceMatcher(None, x, text).ratio() for x in vehicle.texts), default=0)


def _brief(decision: Decision) -> str:
    return f"{decision.plate or 'no plate'} {decision.decision} ({decision.reason})"
