import itertools
import queue
import re
import sys
import threading
import time
import types

import cv2
import numpy as np
import pytest

from benchmarks.gate.loopback import wait_for
from benchmarks.gate.rtsp_camera import PASSWORD, RtspCamera, encode
from bitlens import PlateReader
from bitlens.edge.errors import InputError
from bitlens.edge.sources import frames
from bitlens.edge.sources.cameras import Backlog, CameraSettings, camera_opener, public_name
from bitlens.edge.sources.images import save_image
from bitlens.edge.sources.live import LiveFeed
from helpers import bitlens, require_programs, scene, texts, write_video


def flat(shade):
    return np.full((48, 64, 3), shade, np.uint8)


class ScriptedCamera:
    """Gives what the test puts in its queue, and hangs while that is empty."""

    delay = 0.0

    def __init__(self, *items):
        self.items, self.reads, self.closed = queue.Queue(), 0, False
        for item in items:
            self.items.put(item)

    def read(self):
        self.reads += 1
        return self.items.get()

    def close(self):
        self.closed = True


def test_a_video_file_gives_every_frame_in_order(tmp_path):
    path = write_video(tmp_path / "入口 1.AVI", [flat(8 * i) for i in range(30)])
    assert [(x.index, round(x.image.mean() / 8)) for x in frames(path)] == [
        (i, i) for i in range(30)
    ]


def test_a_video_is_read_on_past_damaged_frames_and_then_says_so(tmp_path):
    path = write_video(tmp_path / "clip.avi", [flat(8 * i) for i in range(30)])
    content = bytearray(path.read_bytes())
    starts = [found.start() for found in re.finditer(b"\xff\xd8\xff", content)]
    for start in starts[5:8]:
        end = content.index(b"\xff\xd9", start)
        content[start:end] = bytes(end - start)
    path.write_bytes(content)
    levels = []
    with pytest.raises(InputError, match="damaged: 3 of its frames"):
        levels.extend(round(x.image.mean() / 8) for x in frames(path))
    assert levels == [*range(5), *range(8, 30)]


def test_a_folder_gives_the_files_of_recorders(tmp_path):
    names = ["a.264", "b.MTS", "c.dav", "d.mjpg"]
    for name in names:
        write_video(tmp_path / "clip.avi", [flat(0)]).rename(tmp_path / name)
    assert [x.source for x in frames(tmp_path)] == [str(tmp_path / x) for x in names]


def test_a_truncated_video_gives_its_frames_and_then_says_so(tmp_path):
    path = write_video(tmp_path / "clip.avi", [scene("京A12345")] * 40)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    stream = frames(path)
    assert len(list(itertools.islice(stream, 15))) == 15
    with pytest.raises(InputError, match=r"clip\.avi: truncated"):
        list(stream)


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "no such file"), (b"", "empty"), (b"words" * 99, "not a video")],
    ids=["missing", "empty", "text"],
)
def test_a_bad_video_is_named(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "clip.mp4").write_bytes(content)
    with pytest.raises(InputError, match=rf"clip\.mp4: .*{cause}"):
        list(frames(tmp_path / "clip.mp4"))


def test_a_folder_gives_its_pictures_and_passes_over_stray_files(tmp_path):
    save_image(tmp_path / "b" / "2.png", flat(2))
    save_image(tmp_path / "a.png", flat(1))
    for stray in (".DS_Store", "._a.png", "Thumbs.db", "labels.csv"):
        (tmp_path / stray).write_text("stray")
    assert [frame.image.mean() for frame in frames(tmp_path)] == [1, 2]


def test_a_slow_reader_gets_the_newest_frame():
    camera = ScriptedCamera(*map(flat, range(50)))
    with LiveFeed("camera", lambda: camera) as feed:
        wait_for(lambda: camera.reads == 51)
        index, image, _ = next(iter(feed))
        camera.items.put(None)
    assert (index, image.mean()) == (49, 49)
    assert camera.closed


def test_a_dropped_camera_is_reopened_with_growing_pauses(caplog):
    attempts, last = itertools.count(), ScriptedCamera(flat(2))

    def opener():
        attempt = next(attempts)
        if attempt in (1, 2):
            raise OSError("unplugged")
        return last if attempt else ScriptedCamera(flat(1), None)

    with LiveFeed("camera", opener) as feed:
        assert any(image.mean() == 2 for _, image, _ in feed)
        assert [record.args[2] for record in caplog.records] == [0.25, 0.5, 1]
        last.items.put(None)


def test_a_camera_that_hangs_is_replaced():
    hung, fresh = ScriptedCamera(flat(1)), ScriptedCamera(flat(2))
    with LiveFeed("camera", iter([hung, fresh]).__next__, stall_seconds=0.5) as feed:
        assert [image.mean() for _, image, _ in itertools.islice(feed, 2)] == [1, 2]
        hung.items.put(flat(3))
        wait_for(lambda: hung.closed)
        fresh.items.put(None)


def test_a_camera_that_never_answers_is_an_error():
    with (
        LiveFeed("door", ScriptedCamera, stall_seconds=0.2) as feed,
        pytest.raises(InputError, match="door: no picture"),
    ):
        next(iter(feed))


def test_a_camera_index_opens_that_usb_camera(tmp_path, monkeypatch):
    video, real = write_video(tmp_path / "usb.avi", [flat(80)] * 3), cv2.VideoCapture
    monkeypatch.setattr(
        cv2, "VideoCapture", lambda index: real(str(video)) if index == 2 else real()
    )
    for source in (2, "2"):
        assert next(frames(source)).image.mean() == pytest.approx(80, abs=2)
    with pytest.raises(InputError, match="3: no such camera"):
        next(frames("3"))


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (None, {"FRAME_WIDTH": 1280, "FRAME_HEIGHT": 720}),
        (
            CameraSettings((1920, 1080), 1000),
            {"FRAME_WIDTH": 1920, "FRAME_HEIGHT": 1080, "AUTO_EXPOSURE": 1, "EXPOSURE": 10},
        ),
    ],
)
def test_a_usb_camera_is_asked_for_720p_or_for_its_settings(monkeypatch, settings, expected):
    asked = {}
    capture = types.SimpleNamespace(isOpened=lambda: True, set=asked.setdefault)
    monkeypatch.setattr(cv2, "VideoCapture", lambda index: capture)
    camera_opener("0", settings)()
    assert asked.pop(cv2.CAP_PROP_FOURCC) == cv2.VideoWriter.fourcc(*"MJPG")
    assert asked == {getattr(cv2, f"CAP_PROP_{name}"): x for name, x in expected.items()}


@pytest.fixture
def picamera(monkeypatch):
    class Picamera2:
        log, shade = [], 7

        def __init__(self, number):
            self.log.append(number)

        def create_video_configuration(self, main):
            return main

        def configure(self, configuration):
            self.log.append(configuration)

        def set_controls(self, controls):
            self.log.append(controls)

        def start(self):
            self.log.append("start")

        def capture_array(self, wait):
            return flat(self.shade)

        def wait(self, job, timeout):
            time.sleep(0.01)
            return job

        def close(self):
            self.log.append("close")

    monkeypatch.setitem(sys.modules, "picamera2", types.SimpleNamespace(Picamera2=Picamera2))
    return Picamera2


def test_picamera2_is_asked_for_720p_bgr_and_a_quick_shutter_and_is_closed(picamera):
    stream = frames("picamera:1")
    assert next(stream).image.mean() == 7
    stream.close()
    mode = {"size": (1280, 720), "format": "RGB888"}
    assert picamera.log == [1, mode, {"ExposureTime": 2000}, "start", "close"]


@pytest.mark.parametrize(("shutter", "times"), [(250, [4000, 2000, 1000, 2000, 4000]), (0, [])])
def test_a_pi_cameras_shutter_gets_quicker_in_sunshine_but_never_slower_than_it_is_set(
    picamera, monkeypatch, shutter, times
):
    clock = types.SimpleNamespace(monotonic=itertools.count().__next__)
    monkeypatch.setattr("bitlens.edge.sources.cameras.time", clock)
    camera = camera_opener("picamera", CameraSettings(shutter=shutter))()
    for shade in (250, 250, 120, 20, 20, 20):
        picamera.shade = shade
        camera.read()
    assert [x["ExposureTime"] for x in picamera.log[2:] if x != "start"] == times


@pytest.mark.parametrize(
    "url",
    [
        "rtsp://admin:se/cr@et@camera/1",
        "http://camera/v.cgi?pwd=Ab@secret",
        "rtsp://camera/user=a_password=A_secret@secret",
        "http://camera/1?user=a&password=secret",
        "rtsp://camera/user=a&password=secret&channel=1",
    ],
)
def test_passwords_are_left_out_of_names(url):
    assert "camera/" in public_name(url)
    assert "cr" not in public_name(url)


def test_an_rtsp_camera_is_read_and_comes_back_after_an_outage(tmp_path, capfd, caplog):
    require_programs("mediamtx", "ffmpeg")
    video, reader = encode(tmp_path / "lane.mp4", [scene("京A12345")] * 25), PlateReader()

    def is_read(stream):  # pictures are garbled until the first key frame
        return any(
            texts(reader.read(x.image)) == ["京A12345"] for x in itertools.islice(stream, 99)
        )

    with RtspCamera(tmp_path, video) as camera:
        stream = frames(camera.url)
        first = next(stream)
        assert is_read(stream)
        camera.stop()
        wait_for(lambda: "reconnecting" in caplog.text)
        restarted = time.monotonic()
        camera.start()
        assert is_read(frame for frame in stream if frame.arrived > restarted)
        stream.close()
        refused = bitlens("plates", camera.url.replace("admin", "guest"), "--json")
    assert first.source not in [thread.name for thread in threading.enumerate()]
    assert refused.returncode == 1
    assert "the camera refused the login" in refused.stdout
    assert (
        PASSWORD
        not in first.source + caplog.text + refused.stdout + refused.stderr + capfd.readouterr().err
    )


def test_a_backlog_shows_in_timestamps_but_drift_and_jumps_do_not():
    backlog = Backlog()
    assert max(backlog.measure(i / 25, 100 + i / 25 * 1.001) for i in range(25_000)) < 0.01
    assert backlog.measure(1000, 100 + 1001 + 2) == pytest.approx(2, abs=0.01)
    assert backlog.measure(0, 1108) == 0
