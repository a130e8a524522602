"""One way in for every source: files, folders, bytes, arrays, videos, cameras and streams."""

import logging
import os
import time
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeGuard

import cv2
import numpy as np

from bitlens.edge.errors import InputError, memory_for, one_line
from bitlens.edge.sources.cameras import camera_opener, open_capture, public_name
from bitlens.edge.sources.containers import is_whole
from bitlens.edge.sources.folders import PassedOver, medium_of
from bitlens.edge.sources.images import ImageLike, load_image, open_pages
from bitlens.edge.sources.live import LiveFeed
from bitlens.edge.sources.pages import Pages

_log = logging.getLogger(__name__)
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
    page: int | None = None  # from 1, in a PDF or a file of several pictures


def is_folder(source: Source) -> TypeGuard[str | os.PathLike[str]]:
    is_path = isinstance(source, str | os.PathLike)
    return is_path and not camera_opener(source) and os.path.isdir(str(source))


def expand(source: Source, passed_over: PassedOver) -> list[Source]:
    """The pictures and videos in a folder, at any depth. Anything else stands for itself."""
    if not is_folder(source):
        return [source]
    if files := passed_over.media_in(Path(source), "picture", "video"):
        return [*files]
    raise InputError(f"{os.fspath(source)}: the folder holds no pictures or videos")


def is_video(path: str | os.PathLike[str]) -> bool:
    return medium_of(path) == "video"


def frames(source: Source) -> Generator[Frame, None, None]:
    """Every page or frame of a file or folder, or a live source's newest frame again and again.

    A live source is a camera index, `/dev/video0`, `picamera` or `picamera:1`, or a stream URL.
    It must open at first; after that it is reopened whenever it fails or stalls.
    After a folder, a warning is logged with the count of files that were passed over.
    """
    for item in expand(source, passed_over := PassedOver()):
        if isinstance(item, str | int) and (opener := camera_opener(item)):
            with LiveFeed(public_name(item), opener) as feed:
                yield from (Frame(feed.name, *capture) for capture in feed)
        elif isinstance(item, str | os.PathLike) and is_video(item):
            yield from video_frames(os.fspath(item))
        elif not isinstance(item, int):
            yield from frames_of_still(item)
    passed_over.tell(log_warning)


def log_warning(message: str) -> None:
    """File names in it cannot drive a terminal."""
    _log.warning("%s", repr(message)[1:-1])


def frames_of_still(image: ImageLike) -> Iterator[Frame]:
    name = os.fspath(image) if isinstance(image, str | os.PathLike) else "image"
    with open_pages(image) as pages:
        yield from (page_frame(name, pages, index) for index in range(len(pages)))


def page_frame(name: str, pages: Pages, index: int) -> Frame:
    image = load_image(pages.picture(index))
    return Frame(name, index, image, time.monotonic(), is_still=True, page=pages.number(index))


def video_frames(
    path: str, is_wanted: Callable[[float], bool] | None = None, threads: int | None = None
) -> Iterator[Frame]:
    """`is_wanted` is asked of each position. The other frames are never turned into BGR."""
    try:
        if os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path)):
            raise InputError(f"{path}: a video must be a file, not a pipe or a device")
        whole = is_whole(path)
    except OSError as error:
        raise InputError(f"{path}: {one_line(error)}") from error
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
                with memory_for(path):
                    image = capture.retrieve()[1]
                if image is None:
                    break
                yield Frame(path, count, image, time.monotonic(), position=position, rate=rate)
            count += 1
        if count == 0:
            raise InputError(f"{path}: not a video in a known format, or damaged")
        # Some containers only estimate their length, so a small shortfall proves nothing.
        if whole is None and max(count + lost, position * rate) < 0.9 * promised - 5:
            raise InputError(f"{path}: truncated: it ends after {count} of {promised:.0f} frames")
        if whole is False:
            raise InputError(f"{path}: truncated: it breaks off after {count} frames")
        if lost:
            raise InputError(f"{path}: damaged: {lost} of its frames could not be decoded")
    finally:
        capture.release()


def _grab(capture: cv2.VideoCapture, frames_left: float) -> int | None:
    """Moves to the next good frame, and says how many it passed, or None at the end. To OpenCV, a
    damaged frame looks like the end."""
    tries = range(int(np.clip(frames_left, 1, _LONGEST_DAMAGE)))
    return next((failures for failures in tries if capture.grab()), None)
