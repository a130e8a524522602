"""`PlateTracker`: its lines on real and generated videos, its CPU time, and its memory."""

import csv
import itertools
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from random import Random

import click
import cv2
import numpy as np

from benchmarks.figures import data_option, print_figures
from benchmarks.gate.rtsp_camera import encode
from benchmarks.harness import inputs
from benchmarks.plates.conditions import widest
from bitlens import PlateReader, PlateTracker
from bitlens.edge.cli.console import print_error
from bitlens.edge.geometry import quad_size
from bitlens.edge.plates.labels import read_labels
from bitlens.edge.sources import frames
from bitlens.edge.sources.cameras import open_capture
from bitlens.edge.sources.images import load_image
from bitlens.edge.timing import peak_memory_mb

_GARAGE, _GARAGE_TEXT = "plates/test/garage_approach.avi", "京QM86H8"


def _tally(expected: list[str], lines: list[str]) -> dict[str, int]:
    right = (Counter(expected) & Counter(lines)).total()
    return {"cars": len(expected), "right": right, "other_lines": len(lines) - right}


@click.command()
@data_option
def videos(data: Path) -> None:
    """The real videos."""
    with (data / "plates/test/walks/cars.csv").open(encoding="utf-8-sig") as table:
        walks = [row["text"] for row in csv.DictReader(table)]
    for name, source, cars in (
        ("garage", data / _GARAGE, [_GARAGE_TEXT]),
        ("walks", data / "plates/test/walks", walks),
    ):
        print_figures(name, _tally(cars, [x.text for x in PlateTracker().watch(source)]))


@click.command()
@data_option
@click.option("--count", default=40, help="Of cars at each speed.")
def passing(data: Path, count: int) -> None:
    """Real photos that cross a 960 × 540 frame one after another, growing as they go."""
    reader = PlateReader()
    photos = read_labels(data / "plates/test/wild", reader.region, print_error)
    cars = {x[0].text: (y.path, x[1]) for y in photos if (x := widest(y.labels))}
    chosen = Random(0).sample(sorted(cars), count)

    def crossing(path: Path, quad: np.ndarray, seconds: float) -> Iterator[np.ndarray]:
        photo, (left, top) = load_image(path), quad.min(axis=0).tolist()
        width, height = np.ptp(quad, axis=0).tolist()
        photo[: max(0, int(top - height))] = photo[int(top + 2 * height) :] = 90  # other plates
        photo[:, : max(0, int(left - width))] = photo[:, int(left + 2 * width) :] = 90
        for share in np.linspace(0, 1, round(25 * seconds)).tolist():
            scale = (80 + 70 * share) / quad_size(quad)[0]
            shift = np.array([-40 + 1070 * share, 200 + 150 * share]) - quad.mean(axis=0) * scale
            move = np.column_stack([np.eye(2) * scale, shift])
            yield cv2.warpAffine(photo, move, (960, 540), borderValue=(90, 90, 90))

    for seconds in (0.4, 1.2):
        with tempfile.TemporaryDirectory() as scratch:
            pictures = (x for text in chosen for x in crossing(*cars[text], seconds))
            video = encode(Path(scratch, "passing.mp4"), pictures)
            lines = [x.text for x in PlateTracker().watch(video)]
            sure = {
                x.text for y in frames(video) for x in reader.read(y.image) if x.confidence >= 0.9
            }
        every_frame = {"every_frame": _tally(chosen, [*sure])}
        print_figures(f"passing/{seconds}", _tally(chosen, lines) | every_frame)


def _decode(video: Path, as_bgr: bool) -> None:
    capture = open_capture(str(video), 1)
    while capture.read()[0] if as_bgr else capture.grab():
        pass


@click.command()
@data_option
def cpu(data: Path) -> None:
    """The real videos as 1080p H.264, where a car is in view, against decoding them."""
    tracker = PlateTracker()
    for name, source, span in (
        ("garage", _GARAGE, (168, 311)),
        ("walk", "plates/test/walks/walk-2.mp4", (80, 180)),
    ):
        pictures = (x.image for x in itertools.islice(frames(data / source), *span))
        with tempfile.TemporaryDirectory() as scratch:
            video = encode(Path(scratch, "a.mp4"), (cv2.resize(x, (1920, 1080)) for x in pictures))
            jobs: dict[str, Callable[[], object]] = {
                "decoding": partial(_decode, video, True),
                "without_bgr": partial(_decode, video, False),
                "watch": partial(lambda path: [*tracker.watch(path)], video),
            }
            spent = dict.fromkeys(jobs, 0.0)
            for _, (job, run) in itertools.product(range(2), jobs.items()):
                started = time.process_time()
                run()
                spent[job] += (time.process_time() - started) * 1e3 / 2 / (span[1] - span[0])
        print_figures(f"cpu/{name}", spent | {"ratio": spent["watch"] / spent["decoding"]})


@click.command()
@click.option("--frames", "count", default=200_000)
def soak(count: int) -> None:
    """Forty generated cars in turn, again and again. Each moves for 2 seconds in every 4."""
    cars = [*itertools.islice(inputs.scenes("plates", 384, 216), 40)]
    empty = np.full_like(cars[0][0], 90)
    pictures = (np.roll(x, n, 1) if n < 50 else empty for x, _ in cars for n in range(100))
    peaks, seen = [], itertools.count()

    def measure() -> None:
        if next(seen) % 4000 == 0:
            peaks.append(peak_memory_mb() or 0.0)

    with tempfile.TemporaryDirectory() as scratch:
        once, video, rounds = Path(scratch, "1.mp4"), Path(scratch, "all.ts"), count // 4000
        encode(once, pictures)
        loop = ["-stream_loop", str(rounds - 1), "-i", str(once), "-c", "copy", str(video)]
        subprocess.run(["ffmpeg", "-v", "error", *loop], check=True)
        tracker = PlateTracker()
        Path("/proc/self/clear_refs").write_text("5")  # forgets the peak of making the video
        lines = [x.text for x in tracker.watch(video, on_progress=measure)]
    memory = {"first_mb": peaks[1], "growth_mb": (peak_memory_mb() or 0.0) - peaks[1]}
    tally = _tally([text for _, text in cars] * rounds, lines)
    print_figures("soak", tally | memory | {"frames": next(seen)})
