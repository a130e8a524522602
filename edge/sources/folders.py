"""Which of a folder's files are pictures and videos. The content decides, before the name."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from bitlens.edge.files import walk
from bitlens.edge.sources.containers import lacks_pictures
from bitlens.edge.sources.images import PAGE_SUFFIXES
from bitlens.edge.sources.signatures import HEADER_BYTES, picture_format, starts_a_video

VIDEO_SUFFIXES = frozenset(
    ".avi .mp4 .m4v .mov .mkv .webm .flv .wmv .mpg .mpeg .ts .3gp .h264 .h265 .hevc .mjpeg "
    ".264 .265 .mjpg .dav .asf .mts .m2ts .3g2 .ogv .vob .mxf".split()
)
_MOTION_JPEG_BYTES = 1 << 23
_NAMES_SHOWN = 3
Medium = Literal["picture", "video", "unreadable", "other"]


def medium_of(path: str | os.PathLike[str]) -> Medium:
    """The name counts where the content tells nothing, so that a damaged file is reported."""
    suffix = os.path.splitext(path)[1].lower()
    try:
        if not os.path.isfile(path):
            os.stat(path)
            return "unreadable" if os.path.isdir(path) else "other"  # a pipe cannot be peeked at
        with open(path, "rb") as file:
            file_format = picture_format(header := file.read(HEADER_BYTES))
            if file_format == "JPEG" and suffix not in PAGE_SUFFIXES:
                return (
                    "video" if _is_motion_jpeg(file.read(_MOTION_JPEG_BYTES), suffix) else "picture"
                )
            if not file_format and lacks_pictures(file):
                return "other"
    except OSError:
        return "unreadable"
    if file_format:
        return "picture"
    if starts_a_video(header) or suffix in VIDEO_SUFFIXES:
        return "video"
    return "picture" if suffix in PAGE_SUFFIXES else "other"


def _is_motion_jpeg(content: bytes, suffix: str) -> bool:
    """One JPEG after another. A phone's photo has no more than a preview and a gain map or two."""
    return suffix in (".mjpeg", ".mjpg") or content.count(b"\xff\xd9\xff\xd8\xff") > 3


class PassedOver:
    """Lists folders, and keeps count of what it leaves out."""

    def __init__(self) -> None:
        self._others: list[Path] = []
        self._hidden = 0

    def media_in(self, folder: Path, *wanted: Medium) -> list[Path]:
        """What cannot be read is listed too, so that it fails in its turn."""
        listing, found = walk(folder), list[Path]()
        for path in listing.files:
            (found if medium_of(path) in (*wanted, "unreadable") else self._others).append(path)
        self._hidden += listing.hidden
        return sorted([*found, *listing.unreadable])

    def tell(self, say: Callable[[str], object]) -> None:
        names = ", ".join([*map(str, self._others[:_NAMES_SHOWN]), "..."][: len(self._others)])
        others = f"{_counted(len(self._others), 'file')} of another kind ({names})"
        hidden = _counted(self._hidden, "hidden item")
        if parts := [others] * bool(self._others) + [hidden] * bool(self._hidden):
            say(f"passed over {' and '.join(parts)}")


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
