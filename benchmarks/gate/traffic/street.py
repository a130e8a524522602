"""Vehicles, their drivers and the arm, one frame at a time. It knows nothing of the lane."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from random import Random

import numpy as np

from benchmarks.gate.traffic.nuisances import Painter, draw_arm
from benchmarks.gate.traffic.vehicles import Body
from bitlens.edge.geometry import crop_around
from bitlens.firmware_host.setup.generated_footage import Pose, Road, ahead

FPS = 10
# These need an empty lane to start in.
LONE_MANNERS = ("turns_in", "backs_out_and_returns", "drives_away", "crosses")
MANNERS = ("straight", "tailgates", "dawdles", "backs_off", "gives_up", *LONE_MANNERS)
_START, _GONE = 9.0, -2.6  # metres before the arm
_ARM_TRAVEL_SECONDS, _ARM_OPEN_SECONDS = 1.0, 6.0


@dataclass(eq=False)
class Vehicle:
    body: Body
    manner: str
    stop: float  # where its driver stops, in metres before the arm
    gap: float  # from the front of the vehicle ahead
    speed: float
    sideways: float
    metres: float = _START
    moved_at: float = 0.0
    is_through: bool = False  # it has set off under the arm

    @property
    def texts(self) -> list[str]:
        return [text for text, _ in self.body.plates]

    @property
    def pose(self) -> Pose:
        return ahead(self.metres, self.sideways)

    @property
    def wants_in(self) -> bool:
        return self.manner not in ("drives_away", "crosses")


WholePlate = tuple[Vehicle, str, np.ndarray]  # one that nothing hides, with its corners


class Shot(np.ndarray):
    """A frame that carries its own truth."""

    vehicles: list[Vehicle]  # nearest first
    plates: list[WholePlate]


class Street:
    def __init__(self, road: Road, rng: Random) -> None:
        self._road, self._rng = road, rng
        self.now = 0.0
        self.vehicles: list[Vehicle] = []  # nearest first
        self.painters: list[Iterator[Painter]] = []
        self._drivers: dict[Vehicle, Iterator[None]] = {}
        self._raised, self._lowers_at = 0.0, -math.inf
        self._pulsed_at = -math.inf
        self.plates: list[WholePlate] = []
        self._paints: list[Painter] = []
        self._state: object = None
        self._picture: np.ndarray | None = None  # drawn when it is first asked for

    @property
    def front(self) -> Vehicle | None:
        """The first that has yet to get past the arm."""
        return next((x for x in self.vehicles if x.wants_in and not x.is_through), None)

    @property
    def is_open(self) -> bool:
        return self.now < self._lowers_at

    def has_room_for(self, manner: str) -> bool:
        last = self.vehicles[-1] if self.vehicles else None
        if last is None or manner in LONE_MANNERS:
            return last is None
        return last.manner in ("straight", "tailgates", "dawdles") and last.metres < _START - 4.6

    def add(self, body: Body, manner: str) -> Vehicle:
        uniform = self._rng.uniform
        gap = uniform(3.6, 4.6) if manner == "tailgates" else uniform(4.4, 6)
        stop = uniform(-1.4, -1.1) if self._rng.random() < 0.05 else uniform(-0.3, 1.3)
        vehicle = Vehicle(body, manner, stop, gap, uniform(1.5, 4), uniform(-0.55, 0.55))
        self.vehicles.append(vehicle)
        self._drivers[vehicle] = self._drive(vehicle)
        return vehicle

    def pulse(self) -> None:
        self._pulsed_at, self._lowers_at = self.now, self.now + _ARM_OPEN_SECONDS

    def step(self) -> None:
        self.now += 1 / FPS
        for vehicle, driver in [*self._drivers.items()]:
            before = vehicle.pose
            if next(driver, "done") == "done":
                del self._drivers[vehicle]
                self.vehicles.remove(vehicle)
            if vehicle.pose != before:
                vehicle.moved_at = self.now
        is_held_up = self.is_open or any(x.is_through or not x.wants_in for x in self.vehicles)
        travel = (1 if is_held_up else -1) / FPS / _ARM_TRAVEL_SECONDS
        self._raised = min(1, max(0, self._raised + travel))
        painters = [(x, paint) for x in self.painters if (paint := next(x, None))]
        self.painters, self._paints = [x for x, _ in painters], [x for _, x in painters]
        state = [(x, x.pose) for x in self.vehicles], self._raised, self._paints
        if state != self._state:
            self._state, self._picture, self.plates = state, None, self._whole_plates()

    def shoot(self) -> Shot:
        if self._picture is None:
            cars = [(x.body.car, x.pose) for x in self.vehicles]
            self._picture = self._with_foreground(self._road.still(cars))
        shot = self._road.with_noise(self._picture).view(Shot)
        shot.vehicles, shot.plates = [*self.vehicles], self.plates
        return shot

    def _drive(self, vehicle: Vehicle) -> Iterator[None]:
        manner, rng = vehicle.manner, self._rng
        if manner == "drives_away":
            vehicle.metres = _GONE
            yield from self._go(vehicle, _START + 3)
            return
        if manner in ("crosses", "turns_in"):
            middle, way = vehicle.sideways, rng.choice((-1, 1))
            vehicle.metres = max(0, vehicle.stop)
            for side in np.linspace(3.2, -3.2 if manner == "crosses" else 0, rng.randint(18, 40)):
                vehicle.sideways = middle + way * side
                yield
            if manner == "crosses":
                return
            vehicle.stop = vehicle.metres + 0.4
        if manner in ("backs_out_and_returns", "backs_off", "gives_up"):
            yield from self._go(vehicle, vehicle.stop, is_queueing=True)
            yield from self._wait(rng.uniform(0.3, 4.5))
            vehicle.stop = min(vehicle.stop + 1.5, 2.4) if manner == "backs_off" else vehicle.stop
            yield from self._go(vehicle, vehicle.stop if manner == "backs_off" else _START)
            if manner == "gives_up":
                return
        if manner == "dawdles":
            yield from self._go(vehicle, vehicle.stop, is_queueing=True)
            yield from self._wait(rng.uniform(7, 13))
        while not self._may_go(vehicle):
            self._advance(vehicle, self._behind_leader(vehicle, vehicle.stop))
            yield
        vehicle.is_through = True
        set_off_at = self.now
        while vehicle.metres > _GONE:
            self._advance(vehicle, self._behind_leader(vehicle, _GONE - 1))
            yield
        if self._pulsed_at <= set_off_at:  # the barrier's own loop brings the arm down
            self._lowers_at = self.now

    def _may_go(self, vehicle: Vehicle) -> bool:
        if vehicle is not self.front or self._raised < 1:
            return False
        if self.vehicles[0] is not vehicle:
            return vehicle.manner == "tailgates"
        return self.is_open and vehicle.metres < 3

    def _behind_leader(self, vehicle: Vehicle, target: float) -> float:
        place = self.vehicles.index(vehicle)
        if place == 0:
            return target
        return min(vehicle.metres, max(target, self.vehicles[place - 1].metres + vehicle.gap))

    def _go(self, vehicle: Vehicle, target: float, is_queueing: bool = False) -> Iterator[None]:
        while vehicle.metres != target:
            self._advance(vehicle, self._behind_leader(vehicle, target) if is_queueing else target)
            yield

    def _advance(self, vehicle: Vehicle, target: float) -> None:
        """At its own speed, braking at 2 m/s²."""
        distance = abs(target - vehicle.metres)
        stride = min(vehicle.speed, math.sqrt(4 * distance)) / FPS
        step = math.copysign(stride, target - vehicle.metres)
        vehicle.metres = target if stride >= distance else vehicle.metres + step

    def _wait(self, seconds: float) -> Iterator[None]:
        for _ in range(round(seconds * FPS)):
            yield

    def _with_foreground(self, picture: np.ndarray) -> np.ndarray:
        draw_arm(picture, self._raised)
        for paint in self._paints:
            paint(picture)
        return picture

    def _whole_plates(self) -> list[WholePlate]:
        (height, width), plates = self._road.empty.shape[:2], []
        for place, vehicle in enumerate(self.vehicles):
            scale, shift = vehicle.body.car.placement(vehicle.pose, width)
            for text, corners in vehicle.body.plates:
                quad = corners * scale + shift
                is_inside = quad.min() >= 0 and (quad.max(axis=0) <= (width, height)).all()
                if is_inside and not any(_covers(x, quad, width) for x in self.vehicles[:place]):
                    plates.append((vehicle, text, quad))
        if not plates:
            return []
        foreground = self._with_foreground(np.zeros_like(self._road.empty))
        return [x for x in plates if not crop_around(foreground, x[2], 0)[0].any()]


def _covers(vehicle: Vehicle, points: np.ndarray, frame_width: int) -> bool:
    scale, shift = vehicle.body.car.placement(vehicle.pose, frame_width)
    picture = vehicle.body.car.picture
    return any(
        0 <= x < picture.shape[1] and 0 <= y < len(picture) and picture[y, x, 3]
        for x, y in ((points - shift) / scale).astype(int).tolist()
    )
