"""One way in for every source: files, folders, bytes, arrays, videos, cameras and streams."""

import os
import time
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from bitlens.edge.errors import InputError
from bitlens.edge.files import list_files
from bitlens.edge.sources.cameras import camera_opener, open_capture, public_name
from bitlens.edge.sources.images import IMAGE_SUFFIXES, ImageLike, load_image
from bitlens.edge.sources.live import LiveFeed

VIDEO_SUFFIXES = frozenset(
    ".avi .mp4 .m4v .mov .mkv .webm .flv .wmv .mpg .mpeg .ts .3gp .h264 .h265 .hevc .mjpeg "
    ".264 .265 .mjpg .dav .asf .mts .m2ts .3g2 .ogv .vob .mxf".split()
)
_LONGEST_DAMAGE = 10_000  # frames, which bounds the tries at the end of a truncated file
Source = ImageLike | int


@dataclass(frozen=True, eq=False)
class Frame:
    """One picture from a source."""

    source: str  # a path, or a camera's name without its password
    index: int  # from 0 within its source; a live source skips the frames that came too soon
    image: np.ndarray  # BGR
    arrived: float  # by time.monotonic()
    is_still: bool = False
    position: float = 0.0  # seconds into a video file
    rate: float = 0.0  # a video file's frames a second


def expand(source: Source) -> list[Source]:
    """The pictures and videos in a folder, at any depth. Anything else stands for itself."""
    if (
        not isinstance(source, str | os.PathLike)
        or camera_opener(source)
        or not os.path.isdir(source)
    ):
        return [source]
    if files := list_files(Path(source), IMAGE_SUFFIXES | VIDEO_SUFFIXES):
        return [*files]
    raise InputError(f"{os.fspath(source)}: the folder holds no pictures or videos")


def is_video(path: str | os.PathLike[str]) -> bool:
    return os.path.splitext(path)[1].lower() in VIDEO_SUFFIXES


def frames(source: Source) -> Generator[Frame, None, None]:
    """Every frame of a file or folder, or the newest frame of a live source, again and again.

    A live source is a camera index, `/dev/video0`, `picamera` or `picamera:1`, or a stream URL.
    It must open at first; after that it is reopened whenever it fails or stalls.
    """
    for item in expand(source):
        if isinstance(item, str | int) and (opener := camera_opener(item)):
            with LiveFeed(public_name(item), opener) as feed:
                yield from (Frame(feed.name, *capture) for capture in feed)
        elif isinstance(item, str | os.PathLike) and is_video(item):
            yield from video_frames(os.fspath(item))
        elif not isinstance(item, int):
            name = os.fspath(item) if isinstance(item, str | os.PathLike) else "image"
            yield Frame(name, 0, load_image(item), time.monotonic(), is_still=True)


def video_frames(
    path: str, is_wanted: Callable[[float], bool] | None = None, threads: int | None = None
) -> Iterator[Frame]:
    """`is_wanted` is asked of each position. The other frames are never turned into BGR."""
    if not os.path.isfile(path):
        raise InputError(f"{path}: no such file or directory")
    if os.path.getsize(path) == 0:
        raise InputError(f"{path}: the file is empty")
    # FFmpeg would take a relative name with a colon for a URL.
    capture = open_capture(os.path.abspath(path), threads)
    try:
        capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)  # which some OpenCV releases leave off
        count, position, rate = 0, 0.0, capture.get(cv2.CAP_PROP_FPS) or 25.0
        stamp, lost, promised = 0.0, 0, capture.get(cv2.CAP_PROP_FRAME_COUNT)
        while (skipped := _grab(capture, promised - count - lost)) is not None:
            lost += skipped
            # A bare H.264 stream has no timestamps, and those of joined recordings start again.
            last, stamp = stamp, capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
            position += stamp - last if stamp > last else min(count, 1) / rate
            if is_wanted is None or is_wanted(position):
                if (image := capture.retrieve()[1]) is None:
                    break
                yield Frame(path, count, image, time.monotonic(), position=position, rate=rate)
            count += 1
        if count == 0:
            raise InputError(f"{path}: not a video in a known format, or damaged")
        # Some containers only estimate their length, so a small shortfall proves nothing.
        if max(count + lost, position * rate) < 0.9 * promised - 5:
            raise InputError(f"{path}: truncated: it ends after {count} of {promised:.0f} frames")
        if lost:
            raise InputError(f"{path}: damaged: {lost} of its frames could not be decoded")
    finally:
        capture.release()


def _grab(capture: cv2.VideoCapture, frames_left: float) -> int | None:
    """Moves to the next good frame, and says how many it passed, or None at the end. To OpenCV, a
    damaged frame looks like the end."""
    tries = range(int(np.clip(frames_left, 1, _LONGEST_DAMAGE)))
    return next((failures for failures in tries if capture.grab()), None)
