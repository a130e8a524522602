"""Each pipeline from a JPEG, through Python, the command and HTTP, at sizes of its own."""

import itertools
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click
import cv2
import numpy as np

from benchmarks.camera.serving import as_request, cpu_seconds_of, send, served
from benchmarks.figures import print_figures
from benchmarks.harness import inputs
from bitlens.edge.pipelines import open_pipeline

_SIZES = {(800, 600): 60, (2560, 1440): 20, (4624, 3468): 8}  # with the pictures that are timed


def _command_seconds(task: str, files: list[bytes]) -> float:
    """From its first line to its last, which leaves out its start and the first picture."""
    with tempfile.TemporaryDirectory() as folder:
        for number, content in enumerate([files[0], *files]):
            Path(folder, f"{number:03}.jpg").write_bytes(content)
        command = [sys.executable, "-m", "bitlens", task, folder, "--json"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            assert process.stdout
            used = [cpu_seconds_of(process.pid) for _ in process.stdout]
    return used[-1] - used[0]


@click.command()
def ways_in() -> None:
    """CPU milliseconds for a generated picture."""
    with served("--threads=1") as (port, server):
        for task, ((width, height), count) in itertools.product(
            ("plates", "codes", "documents", "digits"), _SIZES.items()
        ):
            scenes = itertools.islice(inputs.scenes(task, width, height), 4)
            files = [cv2.imencode(".jpg", x)[1].tobytes() for x, _ in scenes] * (count // 4)
            requests = [(task, as_request(x, f"/v1/{task}")) for x in files]
            read, seconds = open_pipeline(task).read, {}
            read(files[0])
            send(port, iter(requests[:1]), 1)
            for name, job in (
                ("imdecode", lambda x: cv2.imdecode(np.frombuffer(x, np.uint8), cv2.IMREAD_COLOR)),
                ("python", read),
            ):
                started = time.process_time()
                for content in files:
                    job(content)
                seconds[name] = time.process_time() - started
            seconds["command"], started = _command_seconds(task, files), cpu_seconds_of(server)
            assert all(reply.status == 200 for reply in send(port, iter(requests), 1))
            seconds["http"] = cpu_seconds_of(server) - started
            print_figures(f"{task}/{width}", {x: y / count * 1e3 for x, y in seconds.items()})
