"""Runs the benchmarks that the manual quotes, and keeps their figures in `results/`."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

import click
import msgspec
import tomli

from bitlens.edge.files import write_atomically
from bitlens.edge.runtime.model import Model, fingerprint

RESULTS = Path(__file__).with_name("results")


class Run(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    command: str  # for a shell; it prints lines of JSON
    models: list[str] = []  # the shipped models whose weights decide its figures

    def fingerprints(self) -> dict[str, str]:
        return {name: _fingerprint_of(Model(name)) for name in self.models}


def _fingerprint_of(model: Model) -> str:
    """A plan for the bits engine holds the ONNX file's weights again, so it adds nothing."""
    plans = model.files_in("bits")
    listing = {name: x for name, x in model.metadata.files.items() if name not in plans}
    return fingerprint(json.dumps(listing).encode())


RUNS = msgspec.convert(tomli.loads((RESULTS / "runs.toml").read_text("utf-8")), dict[str, Run])


def recorded(name: str) -> dict[str, Any]:
    return json.loads((RESULTS / f"{name}.json").read_bytes())


def _figures_of(run: Run) -> dict[str, Any]:
    if unset := [x for x in re.findall(r"\$(\w+)", run.command) if x not in os.environ]:
        raise click.ClickException(f"set {unset[0]} first: {RESULTS / 'runs.toml'} says to what")
    programs = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": programs, "OMP_NUM_THREADS": "1"}
    done = subprocess.run(run.command, shell=True, env=environment, stdout=subprocess.PIPE)
    if done.returncode:
        raise click.ClickException(f"exit status {done.returncode}: {run.command}")
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    for line in lines:
        line.pop("failures", None)  # `bitlens eval` names files on this machine
    return {line.pop("benchmark", "all"): line for line in lines}


@click.command()
@click.argument("names", nargs=-1, required=True, type=click.Choice([*RUNS]))
def main(names: tuple[str, ...]) -> None:
    """Measure NAMES again. `make docs` then brings the manual's tables up to date."""
    for name in names:
        run = RUNS[name]
        result = {"command": run.command, "models": run.fingerprints(), "figures": _figures_of(run)}
        exact = json.dumps(result)
        rounded = json.loads(exact, parse_float=lambda text: float(f"{float(text):.4g}"))
        content = json.dumps(rounded, ensure_ascii=False, indent=1) + "\n"
        write_atomically(RESULTS / f"{name}.json", content.encode())


if __name__ == "__main__":
    main()
