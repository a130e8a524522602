"""One record for each vehicle that a camera sees."""

import math
import os
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, field

import numpy as np

from bitlens.edge.errors import InputError, Report
from bitlens.edge.geometry import Corners, crop_around, quad_size
from bitlens.edge.parallel import interleaved
from bitlens.edge.plates.reader import Plate, PlateReader
from bitlens.edge.plates.sighting import SURE
from bitlens.edge.plates.tracking.lookout import Lookout
from bitlens.edge.plates.tracking.roster import Roster
from bitlens.edge.plates.tracking.vehicle import Vehicle
from bitlens.edge.plates.tracking.zone import Points, Zone
from bitlens.edge.runtime.model import DEFAULT
from bitlens.edge.sources.footage import Footage, Moving, footage_of
from bitlens.edge.sources.reading import Frame

GAP_SECONDS, SCANS_PER_SECOND = 8.0, 5.0
_CROP_MARGIN = 0.1  # of the plate's width
OnFrame = Callable[[Frame, list[Plate]], None]


@dataclass(frozen=True)
class Passage:
    """One vehicle's time before one camera."""

    source: str  # a path, or a camera's name without its password
    text: str  # agreed across frames
    confidence: float
    kind: str
    start: float  # seconds into a video, or Unix time for a live source
    end: float  # of a live passage, the last sight of it before it was reported
    direction: str  # approaching, receding, left, right or unknown
    is_live: bool
    corners: Corners  # of the plate, in `picture`
    picture: np.ndarray = field(repr=False, compare=False)  # the BGR frame that shows it best

    @property
    def crop(self) -> np.ndarray:
        """The plate, cut from `picture` with a small margin."""
        quad = np.array(self.corners, np.float32)
        return crop_around(self.picture, quad, _CROP_MARGIN * quad_size(quad)[0])[0].copy()


class PlateTracker:
    """Follows the plates in videos and cameras. Safe to call from several threads.

    `zone` is (x, y) points in fractions of the picture: two corners of a box, or a polygon.
    A plate that has been gone for over `gap_seconds` starts a new passage. `scans_per_second`
    says how often a moving picture is searched for new plates. `threads` is shared among the
    video files. `model` and `engine` are as for `PlateReader`.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = DEFAULT,
        engine: str = "onnx",
        threads: int = 1,
        *,
        zone: Points | None = None,
        min_confidence: float = SURE,
        gap_seconds: float = GAP_SECONDS,
        scans_per_second: float = SCANS_PER_SECOND,
    ) -> None:
        for is_good, rule in (
            (0 <= min_confidence <= 1, "the least confidence must be from 0 to 1"),
            (1 <= gap_seconds < math.inf, "the gap must be a number of seconds from 1 up"),
            (scans_per_second >= 1, "there must be at least 1 scan a second"),
            (isinstance(threads, int) and threads >= 1, "threads must be a whole number from 1 up"),
        ):
            if not is_good:
                raise InputError(rule)
        self.zone, self._threads = Zone(zone), threads
        self._least, self._gap, self._rate = min_confidence, gap_seconds, scans_per_second
        self.reader = PlateReader(model, engine)

    def watch(
        self,
        *sources: Moving,
        on_error: Report | None = None,
        on_frame: OnFrame | None = None,
        on_progress: Callable[[], object] | None = None,
    ) -> Generator[Passage, None, None]:
        """One passage for each vehicle in these videos, folders of videos, cameras and streams.

        A video's passage comes when the vehicle has left, and a live one as soon as it is sure.
        A source that fails raises its error, unless `on_error` takes it. `on_frame` is given
        every frame with the plates in view, and `on_progress` is called once for every frame.
        With several sources, those two are called from several threads.
        """

        def report(error: InputError) -> None:
            if on_error is None:
                raise error
            on_error(error)

        footage = footage_of(sources, report)
        files = sum(not x.is_live for x in footage)
        threads = len(footage) - files + min(files, self._threads)  # a camera keeps its own
        decoders = max(1, self._threads // max(1, files))
        streams = [self._passages(x, decoders, on_frame, on_progress) for x in footage]
        with closing(interleaved(streams, threads, [x.stop for x in footage])) as outcomes:
            for outcome in outcomes:
                if isinstance(outcome, InputError):
                    report(outcome)
                else:
                    yield outcome

    def _passages(
        self,
        footage: Footage,
        threads: int,
        on_frame: OnFrame | None,
        on_progress: Callable[[], object] | None,
    ) -> Generator[Passage | InputError, None, None]:
        roster = Roster(self._least, self._gap)
        lookout = Lookout(self.reader, roster, self.zone, self._rate, on_frame is not None)

        def is_wanted(now: float) -> bool:
            if on_progress:
                on_progress()
            return lookout.wants(now)

        failures = []
        try:
            with closing(footage.frames(is_wanted, threads)) as frames:
                for now, frame in frames:
                    lookout.look(frame.image, now)
                    if on_frame:
                        on_frame(frame, lookout.marks())
                    if footage.is_live:
                        yield from _described(roster.newly_sure(now), footage)
                    yield from _described(roster.departed(frame.image, now), footage)
        except InputError as error:
            failures.append(error)  # a truncated video's vehicles come first
        yield from _described(roster.rest(), footage)
        yield from failures


def _described(vehicles: list[Vehicle], footage: Footage) -> Iterator[Passage]:
    for vehicle in vehicles:
        yield Passage(
            footage.name,
            vehicle.text,
            round(vehicle.confidence, 4),
            vehicle.track.votes.kind,
            footage.public_time(vehicle.start),
            footage.public_time(vehicle.track.last_seen),
            vehicle.direction,
            footage.is_live,
            vehicle.track.plate.corners,
            vehicle.track.picture.copy(),
        )
