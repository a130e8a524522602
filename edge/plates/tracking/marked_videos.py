"""A copy of each watched source, with its plates and its zone drawn in."""

import threading
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from bitlens.edge.cli.batch import PictureFolder, marks_of
from bitlens.edge.drawing import annotate
from bitlens.edge.errors import BitlensError
from bitlens.edge.plates.reader import Plate
from bitlens.edge.plates.tracking.zone import Zone
from bitlens.edge.sources.cameras import opencv_name
from bitlens.edge.sources.reading import Frame

_LIVE_RATE = 25
_ZONE_COLOUR = (0, 210, 255)


@dataclass
class _Video:
    writer: cv2.VideoWriter
    size: tuple[int, int]
    written_until: float  # by the clock of a live source


class MarkedVideos:
    def __init__(self, folder: Path, zone: Zone) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder, self._names, self._zone = folder, PictureFolder(folder, "watch"), zone
        self._videos: dict[str, _Video] = {}
        self._lock = threading.Lock()

    def add(self, frame: Frame, plates: list[Plate]) -> None:
        with self._lock:
            video = self._videos.get(frame.source) or self._open(frame)
        picture = annotate(frame.image, marks_of(frame.image, plates)) if plates else frame.image
        picture = cv2.resize(picture, video.size)  # a camera may come back at another size
        if not self._zone.is_everything:
            outline = (self._zone.points * (np.array(video.size) - 1)).astype(np.int32)
            cv2.polylines(picture, [outline], True, _ZONE_COLOUR, max(2, video.size[0] // 300))
        if frame.rate:
            video.writer.write(picture)
            return
        # A live source's frames come unevenly. An outage is cut down to a second.
        video.written_until = max(video.written_until, frame.arrived - 1)
        while video.written_until <= frame.arrived:
            video.writer.write(picture)
            video.written_until += 1 / _LIVE_RATE

    def close(self) -> None:
        for video in self._videos.values():
            video.writer.release()

    def _open(self, frame: Frame) -> _Video:
        stem = self._names.stem_of(frame.source)
        path, copies = self._folder / f"{stem}.watch.mp4", 1
        while not frame.rate and path.exists():  # an earlier recording cannot be made again
            copies += 1
            path = self._folder / f"{stem}.watch.{copies}.mp4"
        size = frame.image.shape[1], frame.image.shape[0]
        codec, rate = cv2.VideoWriter.fourcc(*"mp4v"), round(frame.rate, 2) or _LIVE_RATE
        writer = cv2.VideoWriter(opencv_name(str(path.absolute())), codec, rate, size)
        if not writer.isOpened():
            raise BitlensError(f"{path}: cannot write a video there")
        self._videos[frame.source] = _Video(writer, size, frame.arrived)
        return self._videos[frame.source]
