"""A real lane, reader, list and relay, fed with staged frames on a virtual clock."""

import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, Protocol
from zoneinfo import ZoneInfo

import numpy as np

from bitlens import Plate
from bitlens.edge.plates.region import Region
from bitlens.firmware_host.access.entries import Entry
from bitlens.firmware_host.access.lists import AccessLists
from bitlens.firmware_host.clock import Clock
from bitlens.firmware_host.config import check_config
from bitlens.firmware_host.faults import Faults
from bitlens.firmware_host.lanes.lane import Lane, LaneParts
from bitlens.firmware_host.records.events import OPENED, Decision
from bitlens.firmware_host.relays.relay import Relay
from bitlens.firmware_host.relays.simulated import SimulatedDriver
from bitlens.firmware_host.setup.generated_footage import Car, Pose, Road, ahead, drive

FPS = 15


class Reader(Protocol):
    region: Region

    def read(self, image: np.ndarray) -> list[Plate]: ...


def neighbours(reader: Reader, text: str) -> list[str]:
    """Every valid plate that differs from this one in one character."""
    changed = {
        text[:place] + symbol + text[place + 1 :]
        for style in reader.region.styles
        for place, symbols in enumerate(style.pattern[: len(text)])
        for symbol in symbols
    }
    return sorted(other for other in changed - {text} if reader.region.styles_of(other))


class SimulatedLane:
    def __init__(
        self,
        folder: Path,
        reader: Reader,
        loop: Callable[[], bool] | None = None,
        size: tuple[int, int] = (960, 540),
        **settings: Any,
    ) -> None:
        self.decisions: list[Decision] = []
        self.snapshots: dict[str, np.ndarray | None] = {}  # by decision
        self.road, self.lists = Road(*size), AccessLists(folder, Faults())
        self.driver = SimulatedDriver("barrier")
        self.relay = Relay("barrier", self.driver, 0.7, Faults(quiet=True))
        self.now = time.monotonic() + 1e6  # ahead of the relay's clock, so that nothing is late
        clock = Clock(ZoneInfo("UTC"), folder / "clock", is_synchronised=lambda: True)
        parts = LaneParts(
            reader.read, reader.region, self.lists, clock, self._record,
            self.relay, loop, lambda: self.now,
        )  # fmt: skip
        sections = {
            "site": {"id": "simulated", "timezone": "UTC"},
            "relays": {"barrier": {"type": "simulated"}},
            "lanes": {
                "entry": {"source": "0", "direction": "entry", "relay": "barrier"} | settings
            },
        }
        config = check_config(sections, folder / "gate.toml")
        self.lane = Lane("entry", config.lanes["entry"], parts, config.rear_direction("entry"))

    def _record(self, decision: Decision, snapshot: np.ndarray | None) -> None:
        self.decisions.append(decision)
        self.snapshots[decision.id] = snapshot

    @property
    def opened(self) -> list[str]:
        return [x.plate for x in self.decisions if x.decision == OPENED]

    def allow_only(self, plates: Iterable[str]) -> None:
        self.lists.merge([Entry(plate) for plate in plates], replace=True)

    def show(self, picture: np.ndarray, fps: float = FPS) -> None:
        self.now += 1 / fps
        self.lane.see(picture, self.now)

    def film(self, shoot: Callable[[], np.ndarray], fps: float) -> None:
        """Like `show`, but a frame that the lane would skip is never drawn."""
        if self.lane.skips(self.now + 1 / fps):
            self.now += 1 / fps
        else:
            self.show(shoot(), fps)

    def hold(self, seconds: float, *cars: tuple[Car, Pose]) -> None:
        for _ in range(round(seconds * FPS)):
            self.show(self.road.frame(cars))

    def pause(self, seconds: float) -> None:
        """An empty road, at the slowest frame rate that counts in full."""
        picture = self.road.frame()
        for _ in range(round(seconds * 2)):
            self.show(picture, fps=2)

    def move(
        self,
        car: Car,
        start: float,
        end: float,
        seconds: float,
        sideways: float = 0,
        others: Sequence[tuple[Car, Pose]] = (),
    ) -> None:
        for metres in drive(start, end, seconds, FPS):
            self.show(self.road.frame([(car, ahead(metres, sideways)), *others]))

    def cross(self, car: Car, metres: float, seconds: float) -> None:
        for sideways in np.linspace(-2.2, 2.2, round(seconds * FPS)).tolist():
            self.show(self.road.frame([(car, ahead(metres, sideways))]))
