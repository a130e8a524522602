"""The bits engine against the stock ones, on one thread, through the public classes."""

import compileall
import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np

from benchmarks.figures import data_option, print_figures
from benchmarks.networks.timm_models import create
from benchmarks.networks.without_training import peers_of, photos, processor_times
from benchmarks.plates.turns import scored_in_turns
from bitlens import Network, PlateReader
from bitlens.edge.cli.console import print_error
from bitlens.edge.pipelines import EXAMPLES
from bitlens.edge.plates.labels import read_labels
from bitlens.edge.plates.region import Region
from bitlens.edge.runtime.bits.processors import runnable_here
from bitlens.edge.runtime.model import Model
from bitlens.edge.timing import timed
from bitlens.export.checking import probes
from bitlens.export.folder import read_graphs
from bitlens.quant import quantize, save

_STOCK = ("onnx", "tflite")
_RESNET_WIDTHS = ("w1a2", "w1a3", "w2a2", "w4a4")
_CALIBRATION_PHOTOS = 16


def _own_engines() -> list[str]:
    """The best instructions here, and AVX2 alone."""
    names = [*runnable_here()]
    return [f"bits:{name}" for name in names if name in (names[0], "avx2")]


def _weights(model: Model, network: str) -> dict[str, Any]:
    """In memory, and at one byte each."""
    engine: Any = model.engine(network, "bits", 1)
    count = sum(x.weights.size for x in read_graphs(model)[network].convolutions())
    return {"weight_bytes": engine.weight_bytes, "int8_weight_bytes": count}


@click.group()
def main() -> None:
    """Each prints lines of JSON."""


@main.command()
def networks() -> None:
    """Each shipped network by itself, at the size for which its arithmetic is counted."""
    for model in map(Model, ("tiny", "plates", "joint", "codes", "digits", "documents")):
        for name, graph in read_graphs(model).items():
            runs = {x: model.engine(name, x, 1).run for x in (*_STOCK, *_own_engines())}
            times = processor_times({x: partial(run, probes(graph)[2]) for x, run in runs.items()})
            print_figures(f"{model.name}/{name}", {"ms": times} | _weights(model, name))


@main.command()
@data_option
def reads(data: Path) -> None:
    """Whole reads of the decoded photos of `wild`. The engines take turns."""
    for name in ("tiny", "plates"):
        images = read_labels(data / "plates/test/wild", Region.of(Model(name)), print_error)
        readers = {x: PlateReader(name, x).read for x in (*_STOCK, *_own_engines())}
        scores, times = scored_in_turns(readers, images)
        print_figures(name, {"ms": times, "accuracy": {x: y.accuracy for x, y in scores.items()}})


@main.command()
@data_option
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
def resnet(data: Path, folder: Path) -> None:
    """timm's ResNet-18 with no training, against `quantize_static`. FOLDER keeps the networks."""
    warnings.simplefilter("ignore")
    folder.mkdir(parents=True, exist_ok=True)
    module, calibration = create("resnet18"), photos(data / "photos/train.zip", _CALIBRATION_PHOTOS)
    test, peers = photos(data / "photos/test.zip").numpy(), peers_of(module, calibration, folder)
    floats = peers["float"](test).argmax(1)
    for bits in _RESNET_WIDTHS:
        if not (folder / bits).exists():
            save(quantize(module, calibration, bits), folder / bits)
        runs: dict[str, Callable[[np.ndarray], np.ndarray]] = {"int8": peers["quantize_static"]}
        runs |= {x: Network(folder / bits, x).run for x in ("onnx", *_own_engines())}
        labels = {key: run(test).argmax(1) for key, run in runs.items()}
        figures = {
            "ms": processor_times({key: partial(run, test[:1]) for key, run in runs.items()}),
            "as_float": {key: np.mean(x == floats) for key, x in labels.items()},
            "as_onnx": {key: np.mean(x == labels["onnx"]) for key, x in labels.items()},
        }
        print_figures(bits, figures | _weights(Model(folder / bits), "network"))


@main.command()
def start() -> None:
    """Seconds from the command's start to its first result, with an empty cache and later."""
    compileall.compile_dir(EXAMPLES.parent, quiet=1)  # as pip does when it installs
    for name in ("tiny", "plates"):
        with tempfile.TemporaryDirectory() as cache:
            command = [sys.executable, "-m", "bitlens", "plates", EXAMPLES / "plates.jpg"]
            run = partial(subprocess.check_output, env=os.environ | {"XDG_CACHE_HOME": cache})
            first, *later = (
                timed(run, [*command, f"--model={name}", "--engine=bits"])[1] for _ in range(6)
            )
        print_figures(name, {"first_seconds": first, "later_seconds": np.median(later)})


if __name__ == "__main__":
    main()
