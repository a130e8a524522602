"""What the benchmarks of single parts share."""

import json
import os
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from bitlens.edge.timing import describe_machine, timed

data_option = click.option(
    "--data",
    envvar="BITLENS_DATA",
    required=True,
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="The folder of test sets, if not $BITLENS_DATA.",
)


def print_figures(name: str, figures: dict[str, Any]) -> None:
    """One line of JSON."""
    threads = os.environ.get("OMP_NUM_THREADS", "unbounded")
    record = {"benchmark": name, "machine": describe_machine(), "blas_threads": threads} | figures
    rounded = json.loads(json.dumps(record), parse_float=lambda text: float(f"{float(text):.4g}"))
    click.echo(json.dumps(rounded, ensure_ascii=False))


def best_times(calls: dict[str, Callable[[], Any]], rounds: int) -> dict[str, float]:
    """The calls take turns, so that all feel the same machine noise."""
    times = [{name: timed(call)[1] for name, call in calls.items()} for _ in range(rounds)]
    return {name: min(each[name] for each in times) for name in calls}


def unzipped(path: Path, folder: Path) -> Path:
    with zipfile.ZipFile(path) as archive:
        archive.extractall(folder)
    return folder
