"""`bitlens serve`: its throughput, and what it does under too much load."""

import asyncio
import itertools
import os
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from random import Random
from typing import NamedTuple

import click
import cv2
import numpy as np

from benchmarks.figures import data_option, print_figures
from bitlens import PlateReader
from bitlens.edge.sources import frames
from bitlens.edge.timing import peak_memory_mb

_CLIENTS = 16
_FORM = b'--cut\r\nContent-Disposition: form-data; name="upload"; filename="a.jpg"\r\n\r\n'


class Reply(NamedTuple):
    kind: str
    status: int  # 0 if the connection broke
    seconds: float


@contextmanager
def served(*options: str) -> Iterator[tuple[int, int]]:
    """The command's port and process."""
    command = [sys.executable, "-m", "bitlens", "serve", "--port=0", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            yield int(process.stdout.readline().rpartition(":")[2].strip("/\n")), process.pid
        finally:
            process.terminate()


def cpu_seconds_of(process: int) -> float:
    fields = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def as_request(picture: bytes, path: str = "/v1/plates") -> bytes:
    body = _FORM + picture + b"\r\n--cut--\r\n"
    head = f"POST {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: {len(body)}\r\n"
    return f"{head}Content-Type: multipart/form-data; boundary=cut\r\n\r\n".encode() + body


async def _client(port: int, requests: Iterator[tuple[str, bytes]], pause: float) -> list[Reply]:
    """As light as a client can be, since it shares the cores. Like curl, it stops sending when it
    is answered."""
    replies, writer = [], None
    for kind, request in requests:
        started = time.perf_counter()
        if writer is None:
            reader, writer = await asyncio.open_connection("127.0.0.1", port)
        answer = asyncio.ensure_future(reader.readuntil(b"\r\n\r\n"))
        try:
            for start in range(0, len(request), 1 << 18):
                if is_cut_short := answer.done():
                    break
                writer.write(memoryview(request)[start : start + (1 << 18)])
                await writer.drain()
                await asyncio.sleep(0)
            head = await answer
            await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
            status = int(head.split()[1])
        except (OSError, asyncio.IncompleteReadError):
            status, is_cut_short = 0, True
        replies.append(Reply(kind, status, time.perf_counter() - started))
        if is_cut_short:
            writer.transport.abort()
            writer = None
        if status == 429:
            await asyncio.sleep(pause)
    if writer:
        writer.close()
    return replies


def send(
    port: int, requests: Iterator[tuple[str, bytes]], clients: int, pause: float = 0
) -> list[Reply]:
    async def together() -> list[list[Reply]]:
        return await asyncio.gather(*(_client(port, requests, pause) for _ in range(clients)))

    return [*itertools.chain.from_iterable(asyncio.run(together()))]


def _photos(data: Path) -> list[bytes]:
    """The garage video's frames that show its car, as 720p JPEG."""
    shown = itertools.islice(frames(data / "plates/test/garage_approach.avi"), 205, 305)
    return [
        cv2.imencode(".jpg", x.image, [cv2.IMWRITE_JPEG_QUALITY, 90])[1].tobytes() for x in shown
    ]


@click.command()
@data_option
@click.option("--turns", default=6)
def throughput(data: Path, turns: int) -> None:
    """Sixteen clients, against two threads that call `read`. They take turns of 200 pictures."""
    photos, read = _photos(data) * 2, PlateReader().read
    requests, direct, by_http = [("good", as_request(x)) for x in photos], 0.0, 0.0
    with served("--threads=2") as (port, server), ThreadPoolExecutor(2) as pool:
        send(port, iter(requests[:20]), 2)
        direct_cpu, idle_cpu = 0.0, cpu_seconds_of(server)
        for _ in range(turns):
            started, used = time.perf_counter(), time.process_time()
            assert all([*pool.map(read, photos)])
            direct_cpu += time.process_time() - used
            direct += (middle := time.perf_counter()) - started
            assert all(x.status == 200 for x in send(port, iter(requests), _CLIENTS))
            by_http += time.perf_counter() - middle
        cpu_share = direct_cpu / (cpu_seconds_of(server) - idle_cpu)
    count = turns * len(photos)
    rates = {"direct_per_second": count / direct, "served_per_second": count / by_http}
    print_figures("throughput", rates | {"share": direct / by_http, "share_by_cpu": cpu_share})


def _bad_uploads(photo: bytes) -> dict[str, bytes]:
    return {
        "truncated": photo[: len(photo) // 2],
        "not a picture": Random(0).randbytes(200_000),
        "too many bytes": bytes(60_000_000),
        "too many pixels": cv2.imencode(".png", np.zeros((10_000, 10_000), np.uint8))[1].tobytes(),
    }


def _percentile(replies: Sequence[Reply], share: float) -> float:
    return float(np.percentile([reply.seconds for reply in replies], share)) * 1e3


@click.command()
@data_option
@click.option("--seconds", default=10.0, help="Of each of three waves.")
def overload(data: Path, seconds: float) -> None:
    """160 clients, which wait 0.25 seconds if refused. A fifth of their uploads are bad."""
    photos, rng = _photos(data), Random(0)
    good = [("good", as_request(x)) for x in photos]
    bad = [(kind, as_request(x)) for kind, x in _bad_uploads(photos[0]).items()]

    def wave() -> Iterator[tuple[str, bytes]]:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            yield rng.choice(bad if rng.random() < 0.2 else good)

    replies, peaks = [], []
    with served("--threads=2") as (port, process):
        send(port, iter(good), _CLIENTS)
        peaks.append(peak_memory_mb(process))
        for _ in range(3):
            replies += send(port, wave(), 10 * _CLIENTS, pause=0.25)
            peaks.append(peak_memory_mb(process))
    answered = [x for x in replies if x.status == 200]
    refused = [x for x in replies if x.status == 429]
    outcomes = Counter(f"{x.kind}: {x.status}" for x in replies)
    figures = {
        "requests": len(replies),
        "unanswered": sum(x.status == 0 for x in replies),
        "outcomes": dict(sorted(outcomes.items())),
        "answered_per_second": len(answered) / (3 * seconds),
        "answer_p99_ms": _percentile(answered, 99),
        "refusal_p50_ms": _percentile(refused, 50),
        "refusal_p99_ms": _percentile(refused, 99),
        "peak_memory_mb": peaks,
    }
    print_figures("overload", figures)
