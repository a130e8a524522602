"""The built wheel's bit kernels on emulated ARM cores. It needs what `platforms.py` needs."""

import json
import subprocess
from pathlib import Path

import click

from benchmarks.bits import random_layers
from benchmarks.deployment.platforms import built_wheel, emulated
from benchmarks.figures import print_figures
from bitlens.edge.pipelines import EXAMPLES


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, resolve_path=True, path_type=Path))
@click.option("--layers", type=click.IntRange(1), default=100)
def main(folder: Path, layers: int) -> None:
    """Compare random layers with the reference, and read a plate. FOLDER keeps the downloads."""
    requirement = f"{built_wheel(folder)}[bits]"
    for core in ("cortex-a72", "cortex-a76"):
        python = [*map(str, emulated(folder / "aarch64", requirement, core))]
        outcome = subprocess.check_output([*python, random_layers.__file__, str(layers)])
        reading = "plates", EXAMPLES / "plates.jpg", "--model=tiny", "--engine=bits", "--json"
        (plate,) = json.loads(subprocess.check_output([*python, "-m", "bitlens", *reading]))[
            "plates"
        ]
        print_figures(f"bits_emulated/{core}", json.loads(outcome) | {"text": plate["text"]})


if __name__ == "__main__":
    main()
