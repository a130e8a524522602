import csv
import io
import json
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing

import cv2
import numpy as np
import pytest

from benchmarks.gate.rtsp_camera import PASSWORD, RtspCamera, encode
from bitlens import BitlensError, Passage, PlateTracker
from bitlens.edge.plates.tracking.printing import print_as_csv
from bitlens.edge.sources import frames
from bitlens.edge.sources.footage import footage_of
from helpers import EXAMPLE, ROOT, add_car, bitlens, require_programs, street, texts, write_video

A, NEXT_IN_FLEET, B = "京A12345", "京A12346", "沪C37N90"
FPS = 10


def picture(*cars):
    frame = street(480, 270)
    for text, x, y, width in cars:
        add_car(frame, text, (x, y), width)
    return frame


def drive(text, seconds=1.5, x=(240, 240), y=(120, 160), width=(90, 140)):
    steps = np.linspace(*zip(x, y, width, strict=True), round(seconds * FPS))
    return [picture((text, *step)) for step in steps.tolist()]


def still(seconds, *cars):
    return [picture(*cars)] * round(seconds * FPS)


@pytest.fixture
def watch(tmp_path):
    def passages(pictures, **options):
        video = write_video(tmp_path / "clip.avi", pictures, FPS)
        return list(PlateTracker(**options).watch(video))

    return passages


@pytest.fixture(scope="module")
def two_cars(tmp_path_factory):
    path = tmp_path_factory.mktemp("videos") / "=入口.avi"
    return write_video(path, still(1) + drive(A) + still(1) + drive(B), FPS)


def test_a_passage_has_its_times_and_its_nearest_picture(two_cars, reader):
    first, second = PlateTracker().watch(two_cars)
    assert (first.text, first.kind, first.direction) == (A, "blue", "approaching")
    assert (first.source, second.text) == (str(two_cars), B) and first.confidence >= 0.9
    assert [first.start, first.end, second.start] == pytest.approx([1, 2.4, 3.5], abs=0.21)
    assert first.picture.shape == (270, 480, 3) and first.crop.shape[1] > 150
    assert texts(reader.read(first.picture)) == texts(reader.read(first.crop)) == [A]


@pytest.mark.parametrize(
    ("way", "direction"),
    [
        ({"width": (140, 90)}, "receding"),
        ({"x": (80, 400), "width": (110, 110)}, "right"),
        ({"x": (400, 80), "width": (110, 110)}, "left"),
        ({"y": (140, 140), "width": (110, 110)}, "unknown"),
    ],
)
def test_directions(watch, way, direction):
    assert [x.direction for x in watch(drive(A, **way))] == [direction]


@pytest.mark.parametrize(("away", "gap", "count"), [(4, 8, 1), (10, 8, 2), (4, 2, 2)])
def test_a_car_that_returns_soon_is_the_same_passage(watch, away, gap, count):
    assert texts(watch(drive(A) + still(away) + drive(A), gap_seconds=gap)) == [A] * count


def test_a_parked_car_is_one_passage_and_its_still_frames_are_not_read(tmp_path, monkeypatch):
    video = write_video(tmp_path / "a.avi", drive(A) + still(30, (A, 240, 160, 140)), FPS)
    tracker, reads = PlateTracker(), []
    read = tracker.reader.read
    monkeypatch.setattr(tracker.reader, "read", lambda x: reads.append(1) or read(x))
    (passage,) = tracker.watch(video)
    assert passage.end > 31 and len(reads) < 30


def test_a_parked_car_that_cannot_be_read_for_a_while_has_not_left(tmp_path, monkeypatch):
    parked = picture((A, 240, 160, 140))
    video = write_video(
        tmp_path / "a.avi", [parked] * 40 + [parked // 3] * 120 + [parked] * 30, FPS
    )
    tracker = PlateTracker()
    read = tracker.reader.read
    monkeypatch.setattr(tracker.reader, "read", lambda x: read(x) if x.mean() > 60 else [])
    assert texts(tracker.watch(video)) == [A]


@pytest.mark.parametrize(("second", "pause"), [(NEXT_IN_FLEET, 1), ("京A12975", 0)])
def test_like_plates_that_stop_at_one_spot_are_two_cars(watch, second, pause):
    def waiting(text):
        return drive(text, 2, y=(140, 143), width=(120, 121))

    assert texts(watch(waiting(A) + still(pause) + waiting(second))) == [A, second]


def test_stray_misreads_and_a_mirrored_plate_add_no_passage(watch):
    stray = still(1) + still(0.2, (NEXT_IN_FLEET, 100, 60, 110)) + still(1)
    assert texts(watch(drive(A) + stray)) == [A]
    assert texts(
        watch([picture((A, 200 + x, 60, 110), (A, 200 + x, 200, 110)) for x in range(20)])
    ) == [A]


def test_a_zone_and_a_least_confidence(watch):
    both = [picture((A, 100 + x, 70, 100), (B, 360 - x, 200, 100)) for x in range(15)]
    assert sorted(texts(watch(both))) == [A, B]
    assert texts(watch(both, zone=[(0.5, 1), (1, 0.5)])) == [B]
    assert texts(watch(both, zone=[(0, 0), (1, 0), (0, 1)])) == [A]
    assert watch(both, min_confidence=1) == []


@pytest.mark.parametrize("model", ["tiny", "joint", "classic"])
def test_other_models(two_cars, model):
    assert texts(PlateTracker(model, min_confidence=0.5).watch(two_cars)) == [A, B]


@pytest.mark.parametrize(
    "options",
    [
        {"zone": [(0, 0), (640, 480)]},
        {"zone": [(0, 0), (0, 1)]},
        {"zone": "left"},
        {"min_confidence": 90},
        {"gap_seconds": float("nan")},
        {"scans_per_second": 0},
    ],
    ids=str,
)
def test_bad_options_are_refused(options):
    with pytest.raises(BitlensError):
        PlateTracker(**options)


def test_a_truncated_video_gives_its_cars_and_then_says_so(tmp_path):
    video = write_video(tmp_path / "a.avi", drive(A) + drive(B, 3), FPS)
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 4])
    passages = PlateTracker().watch(video)
    assert next(passages).text == A
    with pytest.raises(BitlensError, match="truncated"):
        next(passages)


def test_joined_recordings_keep_one_clock(tmp_path):
    require_programs("ffmpeg")
    part = encode(tmp_path / "part.ts", drive(A) + still(10), fps=FPS).read_bytes()
    (tmp_path / "joined.ts").write_bytes(part * 2)
    starts = [x.start for x in PlateTracker().watch(tmp_path / "joined.ts")]
    assert starts == pytest.approx([0, 11.5], abs=0.3)


@pytest.mark.parametrize(("width", "direction"), [(140, "approaching"), (96, "unknown")])
def test_three_frames_show_a_plain_direction(tmp_path, width, direction):
    video = write_video(tmp_path / "a.avi", drive(A, 0.3, width=(90, width)), 1)
    assert [x.direction for x in PlateTracker().watch(video)] == [direction]


@pytest.mark.parametrize(("has_stayed", "starts"), [(False, [0, 601.5]), (True, [0])])
def test_a_pause_in_a_recording_ends_a_passage_unless_the_car_stayed(tmp_path, has_stayed, starts):
    require_programs("ffmpeg")
    whole = write_video(tmp_path / "a.avi", drive(A) + drive(A)[:: -1 if has_stayed else 1], FPS)
    pause = ["-vf", "setpts='PTS+gte(N,15)*600/TB'", "-vsync", "vfr", "-q:v", "2", "-c:v", "mjpeg"]
    subprocess.run(["ffmpeg", "-v", "error", "-i", whole, *pause, tmp_path / "a.mkv"], check=True)
    passages = PlateTracker().watch(tmp_path / "a.mkv")
    assert [x.start for x in passages] == pytest.approx(starts, abs=0.3)


def test_names_that_are_not_utf8(two_cars, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "utf-8:strict")
    (folder := tmp_path / os.fsdecode("入口".encode("gbk"))).mkdir()
    (folder / "a.avi").symlink_to(two_cars)
    done = bitlens("watch", folder, "--crops", folder, "--draw", folder)
    assert done.returncode == 0 and A in done.stdout and B in done.stdout
    assert len([*frames(folder / "a.watch.mp4")]) == 50


def test_leaving_early_ends_the_threads(two_cars, tmp_path):
    copies = [tmp_path / f"{x}.avi" for x in range(6)]
    for copy in copies:
        copy.symlink_to(two_cars)
    before = set(threading.enumerate())
    with closing(PlateTracker(threads=2).watch(*copies)) as passages:
        assert next(passages).text == A
        workers = set(threading.enumerate()) - before
    for worker in workers:
        worker.join(10)
    assert workers and not any(worker.is_alive() for worker in workers)


def test_channels_that_differ_in_their_hidden_query_have_their_own_names():
    urls = [f"rtsp://admin:secret@127.0.0.1/live?channel={x}" for x in (1, 2, 1)]
    names = [x.name for x in footage_of(urls, pytest.fail)]
    assert names == ["rtsp://127.0.0.1/live", "rtsp://127.0.0.1/live#2"]


def test_the_command_goes_on_past_bad_sources_and_saves_what_it_is_asked_to(
    two_cars, tmp_path, reader
):
    saving = [f"--{x}={tmp_path}" for x in ("crops", "pictures", "draw")]
    done = bitlens("watch", "gone.mp4", EXAMPLE, two_cars.parent, "--json", "--threads=2", *saving)
    records = [*map(json.loads, done.stdout.splitlines())]
    assert [(x["source"], x["text"]) for x in records] == [(str(two_cars), x) for x in (A, B)]
    assert [*records[0]][2:] == "confidence kind start end direction crop picture".split()
    assert [texts(reader.read(x["crop"])) for x in records] == [[A], [B]]
    assert done.returncode == 1 and "gone.mp4: no such" in done.stderr
    assert "a picture, not a video" in done.stderr
    marked = [x.image for x in frames(next(tmp_path.glob("*.watch.mp4")))]
    is_marked = [cv2.inRange(x, (0, 200, 0), (120, 255, 120)).sum() > 255 * 200 for x in marked]
    assert len(marked) == 50 and all(is_marked[12:25]) and not any(is_marked[26:35])


def test_csv_stays_text_in_a_spreadsheet(two_cars, capsysbinary):
    done = bitlens("watch", two_cars.name, "--csv", cwd=two_cars.parent)
    assert done.stdout[0] == "\ufeff"
    rows = [*csv.DictReader(io.StringIO(done.stdout[1:]))]
    assert [(x["source"], x["text"]) for x in rows] == [("'=入口.avi", A), ("'=入口.avi", B)]
    print_as_csv(Passage("0", "012E34", 1, "white", 86400, 86401, "left", True, (), None), {})
    (row,) = csv.reader([capsysbinary.readouterr().out.decode()])
    assert row[1] == "'012E34" and row[4].startswith("1970-01-0")


def test_the_example(two_cars):
    command = [sys.executable, ROOT / "examples/watch.py", two_cars]
    output = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(ROOT)})
    assert output.decode().split()[::3] == [A, B]


def test_a_live_car_is_reported_while_it_waits_and_only_once(tmp_path, two_cars):
    require_programs("ffmpeg", "mediamtx")
    waiting = [picture(("苏E7K021", 240 + x % 10, 140, 120)) for x in range(20)]
    with RtspCamera(tmp_path, encode(tmp_path / "waiting.mp4", waiting, fps=FPS)) as camera:
        command = [sys.executable, "-m", "bitlens", "watch", camera.url, two_cars, "--json"]
        with subprocess.Popen([*command, "--draw", tmp_path], stdout=subprocess.PIPE) as process:
            watchdog = threading.Timer(120, process.kill)
            watchdog.start()
            lines = [process.stdout.readline() for _ in range(3)]
            time.sleep(3)
            process.send_signal(signal.SIGTERM)
            assert process.stdout.read() == b""
            watchdog.cancel()
    records = {x["text"]: x for x in map(json.loads, lines)}
    assert records.keys() == {A, B, "苏E7K021"} and PASSWORD not in str(records)
    assert records["苏E7K021"]["start"] == pytest.approx(time.time(), abs=120)
    assert len([*frames(tmp_path / "lane.watch.mp4")]) > 25


def test_each_real_car_gives_exactly_one_right_line(data):
    folder = data / "plates/test"
    cars = [*csv.reader((folder / "walks/cars.csv").read_text("utf-8").splitlines())][1:]
    passages = PlateTracker().watch(folder / "walks", folder / "garage_approach.avi")
    found = [[os.path.basename(x.source), x.text] for x in passages]
    assert found == [*cars, ["garage_approach.avi", "京QM86H8"]]
