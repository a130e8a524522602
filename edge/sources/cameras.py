"""Opening USB cameras, network streams and Raspberry Pi cameras."""

import math
import os
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import cv2
import numpy as np

from bitlens.edge.errors import InputError
from bitlens.edge.sources.images import load_image
from bitlens.edge.sources.logins import TIMEOUT_SECONDS, Login

_LONGEST_BACKLOG, _CATCH_UP_SECONDS = 0.8, 2.0  # then reconnecting is the quicker way back
_LONGEST_STEP = 4.0
_CLOCK_DRIFT = 0.002  # how much slower than ours a cheap camera's clock may run
_SNAPSHOT_SECONDS = 0.1
_TOO_BRIGHT, _TOO_DARK, _SHORTEST_EXPOSURE = 170, 80, 50  # mean levels, and microseconds
_V4L2_MANUAL_EXPOSURE, _V4L2_EXPOSURE_UNITS = 1, 10_000  # the second, in a second
_STREAM = re.compile(r"(rtsps?|rtmps?|https?)://", re.I)
_PI_CAMERA = re.compile(r"picamera(?::([0-9]+))?")
_USB_CAMERA = re.compile(r"[0-9]{1,2}|/dev/video[0-9]+|/dev/v4l/.+")


@dataclass(frozen=True)
class CameraSettings:
    """For USB and Pi cameras. A network camera keeps its own."""

    size: tuple[int, int] = (1280, 720)
    # 500 is 1/500 s, and 0 is automatic. The default is 500 on a Pi, and automatic on USB, where
    # a fixed shutter also fixes the gain.
    shutter: int | None = None


class Camera(Protocol):
    delay: float  # seconds that the last frame is known to have spent in buffers

    def read(self) -> np.ndarray | None:
        """The next BGR frame, or None if the camera has failed."""

    def close(self) -> None: ...


def camera_opener(
    source: object, settings: CameraSettings | None = None
) -> Callable[[], Camera] | None:
    """What opens this source, if it names a camera or a stream."""
    name, settings = (
        str(source) if isinstance(source, str | int) else "",
        settings or CameraSettings(),
    )
    if isinstance(source, int) or (_USB_CAMERA.fullmatch(name) and not _is_on_disk(name)):
        return partial(_open_usb_camera, name if name.startswith("/") else int(name), settings)
    if match := _PI_CAMERA.fullmatch(name):
        return partial(_PiCamera, int(match[1] or 0), settings)
    return partial(_open_stream, Login.of(name)) if _STREAM.match(name) else None


def _open_usb_camera(source: str | int, settings: CameraSettings) -> Camera:
    capture = open_capture(source)
    if not capture.isOpened():
        raise InputError("no such camera, or it is in use")
    # A camera takes the nearest mode that it has. USB 2 carries 720p at full rate only as JPEG.
    capture.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG"))
    capture.set(cv2.CAP_PROP_FRAME_WIDTH, settings.size[0])
    capture.set(cv2.CAP_PROP_FRAME_HEIGHT, settings.size[1])
    if settings.shutter and not (
        capture.set(cv2.CAP_PROP_AUTO_EXPOSURE, _V4L2_MANUAL_EXPOSURE)
        and capture.set(cv2.CAP_PROP_EXPOSURE, round(_V4L2_EXPOSURE_UNITS / settings.shutter))
    ):
        capture.release()
        raise InputError("the camera's shutter cannot be set: leave that setting out")
    return _OpenCvCamera(capture)


def _open_stream(login: Login) -> Camera:
    scheme = login.url.partition(":")[0].lower()
    reply = None if scheme.startswith("rtmp") else login.ask()
    if reply and reply.picture is not None:
        return _SnapshotCamera(login, reply.picture)
    if not (capture := open_capture(login.escaped_url)).isOpened():
        answer = f" (the camera answered {reply.status})" if reply and reply.status >= 400 else ""
        raise InputError(f"cannot open the stream{answer}: check the address")
    # Only RTSP's timestamps can be trusted: FFmpeg makes up those of an MJPEG stream.
    return _OpenCvCamera(capture, Backlog() if scheme.startswith("rtsp") else None)


def _is_on_disk(name: str) -> bool:
    return os.path.isdir(name) or os.path.isfile(name)


def public_name(source: object) -> str:
    """A source's name without what may be secret in a URL: its user, password and query."""
    name = str(source)
    if "://" not in name:
        return name
    # People paste passwords unescaped, so nothing says where one ends: cut generously.
    name = re.sub(r"(?is)(pass(?:word|wd)?|pwd|token)=.*", "", name)
    if re.match(r"\w+://[^/@[]*:[^/@]*[^\d/@][^@]*$", name):  # the cut fell inside user:password
        return name.partition("://")[0] + "://"
    return re.sub(r"(?s)://.*@", "://", name).partition("?")[0].rstrip("&_")


def open_capture(source: str | int, threads: int | None = None) -> cv2.VideoCapture:
    """OpenCV's capture, with time-outs, and without logs that would print a stream's password."""
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    if "OPENCV_LOG_LEVEL" not in os.environ:
        getattr(cv2.utils, "logging", cv2).setLogLevel(0)  # it moved in OpenCV 4.13
    if isinstance(source, int) or source.startswith("/dev/"):
        return cv2.VideoCapture(source)
    options = {
        cv2.CAP_PROP_OPEN_TIMEOUT_MSEC: TIMEOUT_SECONDS * 1000,
        cv2.CAP_PROP_READ_TIMEOUT_MSEC: TIMEOUT_SECONDS * 1000,
        cv2.CAP_PROP_N_THREADS: threads or max(1, cv2.getNumThreads()),
    }
    flat = [x for pair in options.items() for x in pair]
    return cv2.VideoCapture(opencv_name(source), cv2.CAP_FFMPEG, flat)


def opencv_name(name: str) -> Any:
    """OpenCV crashes on a name that is not UTF-8, such as one unzipped from GBK, unless it is
    given as bytes. Its older releases take only text."""
    return os.fsencode(name) if re.search("[\udc80-\udcff]", name) else name


class Backlog:
    """How much later than its promptest frame a stream's frames arrive, by their timestamps."""

    def __init__(self) -> None:
        self._least_offset, self._position = math.inf, -math.inf

    def measure(self, position: float, now: float) -> float:
        step, self._position = position - self._position, position
        if not 0 < step < _LONGEST_STEP:  # the timestamps are missing, or they jumped
            self._least_offset, step = math.inf, 0
        self._least_offset = min(self._least_offset + _CLOCK_DRIFT * step, now - position)
        return now - position - self._least_offset


class _OpenCvCamera:
    def __init__(self, capture: cv2.VideoCapture, backlog: Backlog | None = None) -> None:
        self.delay, self._capture, self._backlog = 0.0, capture, backlog
        self._prompt_at = time.monotonic()

    def read(self) -> np.ndarray | None:
        image = self._capture.read()[1]
        if self._backlog and image is not None:
            position = self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
            self.delay = self._backlog.measure(position, now := time.monotonic())
            if self.delay < _LONGEST_BACKLOG:
                self._prompt_at = now
            elif now - self._prompt_at > _CATCH_UP_SECONDS:
                raise InputError(f"the stream is {self.delay:.1f} seconds behind")
        return image

    def close(self) -> None:
        self._capture.release()


class _SnapshotCamera:
    """An address that gives one picture for each request."""

    delay = 0.0

    def __init__(self, login: Login, first: bytes) -> None:
        self._login, self._asked_at = login, time.monotonic()
        self._waiting: bytes | None = first

    def read(self) -> np.ndarray | None:
        picture, self._waiting = self._waiting, None
        if picture is None:
            time.sleep(max(0, self._asked_at + _SNAPSHOT_SECONDS - time.monotonic()))
            self._asked_at = time.monotonic()
            picture = self._login.ask().picture
        return load_image(picture) if picture else None

    def close(self) -> None:
        """It holds no connection."""


class _PiCamera:
    delay = 0.0

    def __init__(self, number: int, settings: CameraSettings) -> None:
        try:
            from picamera2 import Picamera2
        except ImportError as error:
            raise InputError(
                "Picamera2 is not installed: apt install python3-picamera2, "
                "and make the environment with --system-site-packages"
            ) from error
        shutter = 500 if settings.shutter is None else settings.shutter
        self._exposure = self._longest = round(1e6 / shutter) if shutter else 0  # microseconds
        self._camera, self._exposed_at = Picamera2(number), time.monotonic()
        try:
            stream = {"size": settings.size, "format": "RGB888"}  # which gives BGR bytes
            self._camera.configure(self._camera.create_video_configuration(main=stream))
            if self._exposure:  # the gain stays automatic
                self._camera.set_controls({"ExposureTime": self._exposure})
            self._camera.start()
        except BaseException:
            self._camera.close()
            raise

    def read(self) -> np.ndarray | None:
        image = self._camera.wait(self._camera.capture_array(wait=False), TIMEOUT_SECONDS)
        if self._longest and time.monotonic() - self._exposed_at >= 1:
            self._follow_light(image[::16, ::16].mean())
        return image

    def _follow_light(self, level: float) -> None:
        """The gain cannot go below 1, so in sunshine the shutter must be quicker still."""
        factor = 0.5 if level > _TOO_BRIGHT else 2 if level < _TOO_DARK else 1
        exposure = min(self._longest, max(_SHORTEST_EXPOSURE, round(self._exposure * factor)))
        if exposure != self._exposure:
            self._camera.set_controls({"ExposureTime": exposure})
        self._exposure, self._exposed_at = exposure, time.monotonic()

    def close(self) -> None:
        self._camera.close()
