"""`gate check`: tries every camera at once, and the relays, and says what it found."""

import statistics
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np

from bitlens.edge.errors import one_line
from bitlens.edge.geometry import quad_size
from bitlens.edge.plates.reader import Plate, PlateReader
from bitlens.edge.sources.images import save_image
from bitlens.firmware_host.config import Config, LaneConfig
from bitlens.firmware_host.faults import Faults
from bitlens.firmware_host.lanes.lane import LATE_SECONDS
from bitlens.firmware_host.lanes.warm_up import WarmUp
from bitlens.firmware_host.lanes.watcher import Watcher, draw_lane
from bitlens.firmware_host.relays.gpio import GpioLine
from bitlens.firmware_host.relays.relay import RelayError, open_relays

Finding = tuple[bool, str]  # whether all is well, and what to say
_OPENING_SECONDS = 8


class _Survey:
    """Reads every frame, as a busy lane would."""

    def __init__(self, reader: PlateReader) -> None:
        self._reader = reader
        self.lags: list[float] = []
        self.arrivals: list[float] = []
        self.widths: list[float] = []
        self.best: tuple[np.ndarray, list[Plate]] | None = None  # the frame with the widest plate

    def see(self, image: np.ndarray, arrived: float) -> None:
        plates = self._reader.read(image)
        self.lags.append(time.monotonic() - arrived)
        self.arrivals.append(arrived)
        widths = [quad_size(np.array(plate.corners))[0] for plate in plates]
        if max(widths, default=0) >= max(self.widths, default=0):
            self.best = image, plates
        self.widths += widths


def check_relays(config: Config, pulse: tuple[str, ...]) -> Iterator[Finding]:
    """Each relay is told to be inactive. Only those named in `pulse` are pulsed."""
    faults = Faults(quiet=True)
    with open_relays(config.relays, faults) as relays:
        for name, relay in relays.items():
            kind, seconds = config.relays[name].type, config.relays[name].pulse_seconds
            if not relay.is_healthy:
                yield False, f"relay {name}: {faults.current().get(f'relay:{name}')}"
            elif name not in pulse:
                yield True, f"relay {name}: {kind}, ready; not pulsed (--pulse {name} would)"
            else:
                try:
                    relay.pulse(time.monotonic() + LATE_SECONDS)
                    time.sleep(seconds)
                    yield True, f"relay {name}: pulsed for {seconds:g} s"
                except RelayError as error:
                    yield False, str(error)
    for name, lane in config.lanes.items():
        if lane.loop:
            try:
                with closing(GpioLine(lane.loop, is_output=False)) as loop:
                    yield True, f"loop of {name}: {'occupied' if loop.is_active() else 'clear'}"
            except OSError as error:
                yield False, f"loop of {name}: {one_line(error)}"


def check_cameras(config: Config, seconds: float, pictures: Path) -> Iterator[Finding]:
    reader, faults = PlateReader(config.reader.model, config.reader.engine), Faults(quiet=True)
    surveys = {name: _Survey(reader) for name in config.lanes}
    warm_up = WarmUp(reader.read)
    with ExitStack() as stack:
        watchers = [
            stack.enter_context(Watcher(name, config.lanes[name], survey.see, faults, warm_up))
            for name, survey in surveys.items()
        ]
        deadline = time.monotonic() + _OPENING_SECONDS
        while time.monotonic() < deadline and not all(x.lags for x in surveys.values()):
            time.sleep(0.05)
            if any(watcher.is_warming_up for watcher in watchers):
                deadline = time.monotonic() + _OPENING_SECONDS
        time.sleep(seconds)
        for watcher in watchers:
            watcher.check()
    for name, survey in surveys.items():
        lane, fault = config.lanes[name], faults.current().get(f"camera:{name}")
        if survey.best is None or (fault and not lane.is_video):
            yield False, f"lane {name}: {fault or 'no pictures'}"
        if survey.best is not None:
            yield from ((ok, f"lane {name}: {text}") for ok, text in _findings(survey, lane))
            save_image(
                path := pictures / f"{name}.jpg", draw_lane(survey.best[0], lane, survey.best[1])
            )
            yield True, f"lane {name}: its zone is drawn in {path}"


def _findings(survey: _Survey, lane: LaneConfig) -> Iterator[Finding]:
    height, width = survey.best[0].shape[:2] if survey.best else (0, 0)
    rate = (len(survey.arrivals) - 1) / max(survey.arrivals[-1] - survey.arrivals[0], 1e-3)
    typical, worst = statistics.median(survey.lags), max(survey.lags)
    keeps_up = max(typical, survey.lags[-1]) < LATE_SECONDS
    text = f"{width}×{height} at {rate:.0f} FPS; "
    text += f"lag {typical * 1e3:.0f} ms, at worst {worst * 1e3:.0f} ms"
    yield keeps_up, text + ("" if keeps_up else ": too late to open; lower the resolution or rate")
    if not survey.widths:
        yield True, "no plate seen: stand a car at the barrier to check its width"
    else:
        widest, needed = max(survey.widths), lane.min_plate_width
        advice = "" if widest >= needed else ": zoom in, or move the camera nearer"
        yield not advice, f"plates up to {widest:.0f} px wide; opening needs {needed}{advice}"
