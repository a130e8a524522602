"""Plates from a JPEG's bytes, against decoding alone and against the peer."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import Any

import click
import cv2
import numpy as np

from benchmarks.figures import data_option, print_figures
from benchmarks.harness.contenders import attempt, limit_threads, load
from benchmarks.plates.conditions import Condition, Photo, close_up, small
from bitlens import PlateReader
from bitlens.edge.cli.console import print_error
from bitlens.edge.plates.labels import Label, LabelledImage, read_labels
from bitlens.edge.plates.scoring import Score
from bitlens.edge.plates.sighting import SURE
from bitlens.edge.sources.images import load_image

_TURN_BYTES = 60e6  # of decoded pictures, which is too many for the processor's cache


def enlarged(rng: Random, image: np.ndarray, labels: list[Label]) -> Photo:
    """To as many pixels as 1080p has."""
    scale = (1920 * 1080 / (image.shape[0] * image.shape[1])) ** 0.5
    moved = [x if x.corners is None else replace(x, corners=x.corners * scale) for x in labels]
    return cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC), moved


def jpegs(
    images: list[LabelledImage], condition: Condition | None
) -> Iterator[tuple[bytes, LabelledImage]]:
    """An enlarged photo gets a sensor's noise, without which it would decode too easily."""
    noise = np.random.default_rng(0).integers(0, 8, (256, 256, 3), np.uint8)
    for number, image in enumerate(images):
        if condition is None:
            yield image.path.read_bytes(), image
            continue
        picture, labels = condition(Random(number), load_image(image.path), image.labels)
        if labels:
            below, right = (max(0, side - 256) for side in picture.shape[:2])
            tiled = cv2.copyMakeBorder(noise, 0, below, 0, right, cv2.BORDER_WRAP)
            noisy = cv2.add(picture, tiled[: picture.shape[0], : picture.shape[1]])
            content = cv2.imencode(".jpg", noisy, [cv2.IMWRITE_JPEG_QUALITY, 90])[1].tobytes()
            yield content, LabelledImage(image.path, labels)


def _decode(content: bytes) -> Any:
    return cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR)


def compare(
    reader: PlateReader,
    files: Iterator[tuple[bytes, LabelledImage]],
    peer: Callable | None,
    bits: PlateReader | None = None,
) -> dict[str, Any]:
    """CPU milliseconds a picture. `whole` decodes all of the file, and then reads it."""
    jobs: dict[str, Callable[[bytes, np.ndarray], Any]] = {
        "imdecode": lambda content, _: _decode(content) is None,
        "bytes": lambda content, _: reader.read(content),
        "whole": lambda content, _: reader.read(load_image(content)),
        "decoded": lambda _, picture: reader.read(picture),
    }
    if bits:
        jobs["bits_bytes"] = lambda content, _: bits.read(content)
        jobs["bits_decoded"] = lambda _, picture: bits.read(picture)
    if peer:
        jobs["peer_bytes"] = lambda content, _: attempt(peer, _decode(content))
        jobs["peer_decoded"] = lambda _, picture: attempt(peer, picture)
    spent, scores, count = Counter[str](), {"bytes": Score(), "whole": Score()}, 0
    while turn := _next_turn(files):
        for name, job in jobs.items():
            if count == 0:
                job(*turn[0][:2])
            started = time.process_time_ns()
            results = [job(content, picture) for content, picture, _ in turn]
            spent[name] += time.process_time_ns() - started
            for (*_, image), plates in zip(turn, results, strict=True) if name in scores else ():
                scores[name].add(image, plates)
        count += len(turn)
    return {"plates": scores["bytes"].plates, "ms": {x: spent[x] / count / 1e6 for x in jobs}} | {
        name: {"right": x.right, "sure_and_wrong": sum(y >= SURE and not z for y, z in x.reads)}
        for name, x in scores.items()
    }


def _next_turn(files: Iterator[tuple[bytes, LabelledImage]]) -> list[tuple[bytes, Any, Any]]:
    turn = []
    for content, image in files:
        turn.append((content, load_image(content), image))
        if sum(picture.nbytes for _, picture, _ in turn) > _TURN_BYTES:
            break
    return turn


@click.command()
@data_option
@click.option("--peer", help="MODULE:FUNCTION, as for the harness.")
@click.option("--count", default=400, help="The most photos in a row. Close-ups are a quarter.")
def files(data: Path, peer: str | None, count: int) -> None:
    """CCPD's own files, and photos from other cameras that are brought to larger sizes."""
    limit_threads(1)
    reader, other = PlateReader(), load(peer, 1) if peer else None
    base, wild = (
        read_labels(data / "plates/test" / x, reader.region, print_error)
        for x in ("ccpd_base", "wild")
    )
    for name, images, condition in (
        ("ccpd", base[:count], None),
        ("1080p", wild[:count], enlarged),
        ("1080p, small", wild[:count], small),
        ("close-up", wild[:count:4], close_up),
    ):
        bits = None if condition else PlateReader(engine="bits")
        print_figures(name, compare(reader, jpegs(images, condition), other, bits))
