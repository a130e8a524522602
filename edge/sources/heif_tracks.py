"""A HEIF sequence that is stored as a track of video, of which libheif gives only the cover."""

import io
from collections.abc import Iterator
from contextlib import contextmanager

import cv2
import numpy as np

from bitlens.edge.errors import InputError
from bitlens.edge.sources.containers import boxes
from bitlens.edge.sources.decoding import decoding
from bitlens.edge.sources.pages import Pages, TooManyPagesError
from bitlens.edge.sources.pixels import check_size


def has_track(file: io.BufferedReader) -> bool:
    found = any(kind == b"moov" for kind, _, _ in boxes(file))
    file.seek(0)
    return found


class _TrackPages(Pages):
    def __init__(self, capture: cv2.VideoCapture, name: str, limit: int) -> None:
        self.name, self._capture, self._next = name, capture, 0
        count, width, height = (
            int(capture.get(x))
            for x in (cv2.CAP_PROP_FRAME_COUNT, cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT)
        )
        if count < 1:
            raise InputError(f"{name}: damaged or truncated HEIF sequence")
        if count > limit:
            raise TooManyPagesError(name, limit)
        check_size(width, height, name)
        self.sizes, self.is_numbered = [(width, height)] * count, count > 1

    def picture(self, index: int) -> np.ndarray:
        if index != self._next:
            self._capture.set(cv2.CAP_PROP_POS_FRAMES, index)
        self._next = index + 1
        with decoding(self.name_of(index)):
            if (image := self._capture.read()[1]) is None:
                raise ValueError("the frame cannot be decoded")
        return image


@contextmanager
def pages_of_track(file: io.BufferedReader, name: str, limit: int) -> Iterator[Pages]:
    if not hasattr(cv2, "IStreamReader"):
        raise InputError(f"{name}: a HEIF sequence needs OpenCV 4.11 or later")
    track = io.BytesIO(file.read())
    for kind, start, _ in boxes(file):
        if kind == b"meta":  # the cover, which FFmpeg might give in the track's place
            track.getbuffer()[start + 4 : start + 8] = b"free"
    capture = cv2.VideoCapture(track, cv2.CAP_FFMPEG, [])  # type: ignore[call-overload,unused-ignore]
    try:
        yield _TrackPages(capture, name, limit)
    finally:
        capture.release()
