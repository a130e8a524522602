"""Puts the gate together, and looks after it while it runs."""

import os
import socket
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial

from bitlens.edge.errors import one_line
from bitlens.edge.plates.reader import PlateReader
from bitlens.firmware_host.access.lists import AccessLists
from bitlens.firmware_host.clock import Clock
from bitlens.firmware_host.config import Config, LaneConfig
from bitlens.firmware_host.database import StorageError
from bitlens.firmware_host.delivery.mqtt import MqttLink
from bitlens.firmware_host.delivery.outbox import Courier, WebhookSender
from bitlens.firmware_host.faults import Faults
from bitlens.firmware_host.lanes.lane import Lane, LaneParts
from bitlens.firmware_host.lanes.warm_up import WarmUp
from bitlens.firmware_host.lanes.watcher import Watcher
from bitlens.firmware_host.records.events import Decision
from bitlens.firmware_host.records.recorder import Recorder
from bitlens.firmware_host.records.store import Store
from bitlens.firmware_host.relays.gpio import GpioLine, Pin
from bitlens.firmware_host.relays.relay import Relay, claim, open_relays

_CHORE_SECONDS = 1.0


def notify_systemd(message: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link, suppress(OSError):
            link.setblocking(False)
            link.sendto(message.encode(), "\0" + address[1:] if address[0] == "@" else address)


class Gate:
    """Runs inside a `with` block. However that ends, the relays are left inactive."""

    def __init__(self, config: Config) -> None:
        self.config, self.faults = config, Faults()
        config.site.data.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.clock = Clock(config.site.timezone, config.site.data / "clock")
        self.store = Store(config.site.data)
        self.recorder = Recorder(config, self.store, self.clock, self.faults)
        self.lanes: dict[str, Lane] = {}
        self.watchers: dict[str, Watcher] = {}
        self._mqtt: MqttLink | None = None
        self._loops: dict[Pin, tuple[GpioLine, threading.Lock]] = {}
        self._threads: list[threading.Thread] = []
        self._stop = threading.Event()

    def __enter__(self) -> "Gate":
        config = self.config
        with ExitStack() as stack:
            stack.enter_context(claim(str(config.site.data.resolve())))
            # First of all, since a relay may still be on from a process that was killed.
            self.relays: dict[str, Relay] = stack.enter_context(
                open_relays(config.relays, self.faults)
            )
            self.reader = PlateReader(config.reader.model, config.reader.engine)
            self.lists = AccessLists(config.site.data, self.faults)
            stack.callback(self._finish)
            self.recorder.flush()
            self.lanes = {name: self._lane(name, lane) for name, lane in config.lanes.items()}
            for name, webhook in config.webhooks.items():
                self._deliver(f"webhook:{name}", WebhookSender(name, webhook))
            if config.mqtt:
                link = MqttLink(
                    config, config.mqtt, partial(self.open_lane, actor="mqtt"), self.faults
                )
                self._mqtt = stack.enter_context(link)
                self._deliver("mqtt", link.send)
            self._start("recorder", self.recorder.run)
            warm_up = WarmUp(self.reader.read)
            for name, lane in self.lanes.items():
                self.watchers[name] = stack.enter_context(
                    Watcher(name, lane.config, lane.see, self.faults, warm_up)
                )
            self._start("chores", self._do_chores)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        for relay in self.relays.values():  # at once, as a camera can take seconds to close
            relay.close()
        self._stop.set()
        self._stack.close()

    def is_working(self) -> bool:
        """Whether every thread is alive and no lane is stuck. A missing camera is only a fault."""
        lanes_are_sound = [watcher.check() for watcher in self.watchers.values()]
        return all(lanes_are_sound) and all(thread.is_alive() for thread in self._threads)

    def open_lane(self, name: str, actor: str) -> Decision:
        decision = self.lanes[name].open_by_hand(actor)
        self.recorder.note(actor, "open", f"{name}: {decision.decision}")
        return decision

    def occupancy(self) -> int | None:
        with suppress(StorageError):
            return self.store.occupancy()
        return None

    def _lane(self, name: str, config: LaneConfig) -> Lane:
        if config.loop:
            self._loops.setdefault(
                config.loop, (GpioLine(config.loop, is_output=False), threading.Lock())
            )
        parts = LaneParts(
            self.reader.read,
            self.reader.region,
            self.lists,
            self.clock,
            self.recorder.record,
            self.relays.get(config.relay or ""),
            partial(self._is_occupied, config.loop) if config.loop else None,
        )
        return Lane(name, config, parts, self.config.rear_direction(name))

    def _is_occupied(self, pin: Pin) -> bool:
        """A loop that cannot be read counts as clear."""
        line, lock = self._loops[pin]
        occupied, cause = False, None
        try:
            with lock:
                occupied = line.is_active()
        except OSError as error:
            cause = one_line(error)
        self.faults.set(f"loop:{pin.line}", cause)
        return occupied

    def _deliver(self, target: str, send: Callable[[str], None]) -> None:
        courier = Courier(target, send, self.store, self.faults)
        self.recorder.targets[target] = courier.wake
        self._start(target, courier.run)

    def _start(self, name: str, work: Callable[[threading.Event], None]) -> None:
        self._threads.append(
            threading.Thread(target=work, args=(self._stop,), name=name, daemon=True)
        )
        self._threads[-1].start()

    def _do_chores(self, stop: threading.Event) -> None:
        while not stop.is_set():
            self.clock.tick()
            doubt = "the time is in doubt: passes with dates or hours go to the guard"
            self.faults.set("clock", None if self.clock.is_plausible() else doubt)
            self.lists.refresh()
            for watcher in self.watchers.values():
                watcher.check()
            for pin in self._loops:
                self._is_occupied(pin)
            if self._mqtt:
                waiting = [name for name, lane in self.lanes.items() if lane.waiting()]
                self._mqtt.show_state(self.occupancy(), sorted(self.faults.current()), waiting)
            stop.wait(_CHORE_SECONDS)

    def _finish(self) -> None:
        self._stop.set()
        for thread in self._threads:
            thread.join(1.5)  # a courier may be waiting on a receiver that never answers
        self.recorder.close()
        self.lists.close()
        self.store.close()
        for line, _ in self._loops.values():
            line.close()
