"""A video or a camera, for a reader that needs only some of its frames."""

import os
import time
from collections import Counter
from collections.abc import Callable, Generator, Iterable
from pathlib import Path

from bitlens.edge.errors import InputError, Report
from bitlens.edge.sources.cameras import camera_opener, public_name
from bitlens.edge.sources.folders import PassedOver, medium_of
from bitlens.edge.sources.live import LiveFeed
from bitlens.edge.sources.reading import Frame, is_folder, log_warning, video_frames

Moving = str | os.PathLike[str] | int


class Footage:
    """Its times are seconds into a file, or else by `time.monotonic()`."""

    def __init__(self, source: Moving) -> None:
        opener = camera_opener(source)
        self.name, self.is_live = public_name(source), opener is not None
        self._path, self._is_stopped = str(source), False
        self._feed = LiveFeed(self.name, opener) if opener else None

    def frames(
        self, is_wanted: Callable[[float], bool], threads: int
    ) -> Generator[tuple[float, Frame], None, None]:
        """The frames at the times that are wanted, each with its time."""
        if self._feed is None:
            for frame in video_frames(self._path, is_wanted, threads):
                if self._is_stopped:
                    return
                yield frame.position, frame
            return
        with self._feed as feed:
            now = 0.0
            for index, image, arrived in () if self._is_stopped else feed:
                if is_wanted(now := max(now, arrived)):
                    yield now, Frame(self.name, index, image, arrived)

    def public_time(self, moment: float) -> float:
        """Seconds into a file, or Unix time."""
        return round(moment + (time.time() - time.monotonic() if self.is_live else 0), 3)

    def stop(self) -> None:
        """Ends `frames`, from any thread."""
        self._is_stopped = True
        if self._feed:
            self._feed.close()


def footage_of(sources: Iterable[Moving], report: Report) -> list[Footage]:
    """Each source once, the live ones first. A folder stands for its videos."""
    found: dict[str, Footage] = {}
    passed_over = PassedOver()
    for source in sources:
        try:
            found |= {str(x): Footage(x) for x in _expanded(source, passed_over)}
        except InputError as error:
            report(error)
    passed_over.tell(log_warning)
    names = Counter[str]()
    for footage in found.values():  # a recorder's channels may differ only in the hidden query
        names[footage.name] += 1
        footage.name += f"#{names[footage.name]}" if names[footage.name] > 1 else ""
    return sorted(found.values(), key=lambda footage: not footage.is_live)


def _expanded(source: Moving, passed_over: PassedOver) -> list[Moving]:
    if not isinstance(source, str | os.PathLike | int):
        raise InputError(f"expected a video, a folder or a camera, not {type(source).__name__}")
    if is_folder(source):
        if videos := passed_over.media_in(Path(source), "video"):
            return [*videos]
        raise InputError(f"{source}: the folder holds no videos")
    if not camera_opener(source) and medium_of(str(source)) == "picture":
        raise InputError(f"{source}: a picture, not a video: read it with bitlens plates")
    return [source]
