"""Opening USB cameras, network streams and Raspberry Pi cameras."""

import os
import re
from collections.abc import Callable
from functools import partial
from typing import Protocol

import cv2
import numpy as np

from bitlens.edge.errors import InputError

TIMEOUT_SECONDS = 5
_STREAM = re.compile(r"(rtsps?|rtmps?|https?)://", re.I)
_PI_CAMERA = re.compile(r"picamera(?::([0-9]+))?")
_USB_CAMERA = re.compile(r"[0-9]{1,2}|/dev/video[0-9]+|/dev/v4l/.+")


class Camera(Protocol):
    def read(self) -> np.ndarray | None:
        """The next BGR frame, or None if the camera has failed."""

    def close(self) -> None: ...


def camera_opener(source: object) -> Callable[[], Camera] | None:
    """What opens this source, if it names a camera or a stream."""
    name = str(source) if isinstance(source, str | int) else ""
    if isinstance(source, int) or (_USB_CAMERA.fullmatch(name) and not _is_on_disk(name)):
        return partial(_OpenCvCamera, name if name.startswith("/") else int(name))
    if match := _PI_CAMERA.fullmatch(name):
        return partial(_PiCamera, int(match[1] or 0))
    return partial(_OpenCvCamera, name) if _STREAM.match(name) else None


def _is_on_disk(name: str) -> bool:
    return os.path.isdir(name) or os.path.isfile(name)


def public_name(source: object) -> str:
    """A source's name without what may be secret in a URL: its user, password and query."""
    name = str(source)
    if "://" not in name:
        return name
    # People paste passwords unescaped, so everything up to the last @ goes.
    name = re.sub(r"://.*@", "://", name, flags=re.S).partition("?")[0]
    return re.sub(r"(?i)(pass(?:word|wd)?|pwd|token)=[^&_/]*", r"\1=***", name)


def open_capture(source: str | int) -> cv2.VideoCapture:
    """OpenCV's capture, with time-outs, and without logs that would print a stream's password."""
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    if "OPENCV_LOG_LEVEL" not in os.environ:
        getattr(cv2.utils, "logging", cv2).setLogLevel(0)  # it moved in OpenCV 4.13
    if isinstance(source, int) or source.startswith("/dev/"):
        return cv2.VideoCapture(source)
    options = {
        cv2.CAP_PROP_OPEN_TIMEOUT_MSEC: TIMEOUT_SECONDS * 1000,
        cv2.CAP_PROP_READ_TIMEOUT_MSEC: TIMEOUT_SECONDS * 1000,
        cv2.CAP_PROP_N_THREADS: max(1, cv2.getNumThreads()),
    }
    return cv2.VideoCapture(source, cv2.CAP_FFMPEG, [x for pair in options.items() for x in pair])


class _OpenCvCamera:
    def __init__(self, source: str | int) -> None:
        self._capture = open_capture(source)
        if not self._capture.isOpened():
            is_stream = _STREAM.match(str(source))
            raise InputError(
                "cannot open the stream: check the address, the password and the network"
                if is_stream
                else "no such camera, or it is in use"
            )

    def read(self) -> np.ndarray | None:
        return self._capture.read()[1]

    def close(self) -> None:
        self._capture.release()


class _PiCamera:
    def __init__(self, number: int) -> None:
        try:
            from picamera2 import Picamera2
        except ImportError as error:
            raise InputError(
                "Picamera2 is not installed: apt install python3-picamera2, "
                "and make the environment with --system-site-packages"
            ) from error
        self._camera = Picamera2(number)
        try:
            stream = {"size": (1280, 720), "format": "RGB888"}  # which gives BGR bytes
            self._camera.configure(self._camera.create_video_configuration(main=stream))
            self._camera.start()
        except BaseException:
            self._camera.close()
            raise

    def read(self) -> np.ndarray | None:
        return self._camera.wait(self._camera.capture_array(wait=False), TIMEOUT_SECONDS)

    def close(self) -> None:
        self._camera.close()
