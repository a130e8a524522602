"""The single plate file on a bare onnxruntime, against `PlateReader`."""

import json
import shutil
import subprocess
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import cache
from pathlib import Path

import click
import numpy as np

from benchmarks.figures import data_option, print_figures
from benchmarks.plates.hidden import chosen_photos, obstructed, outcome
from benchmarks.plates.obstacles import OBSTACLES
from benchmarks.plates.turns import scored_in_turns
from bitlens import PlateReader
from bitlens.edge.cli.console import FOLDER, print_error
from bitlens.edge.plates.labels import LabelledImage, read_labels
from bitlens.edge.plates.reader import Plate
from bitlens.edge.plates.region import Region
from bitlens.edge.plates.sighting import SURE
from bitlens.edge.runtime.model import Model
from bitlens.edge.sources.images import load_image
from bitlens.export.bundles.single.plates.checking import plates_in
from bitlens.export.bundles.single.running import runner
from bitlens.export.bundles.single.writing import single_file

_EXAMPLE = Path(__file__).parents[2] / "examples/single_plates.mjs"
_PACKAGES = ("onnxruntime-node@1.31.1", "sharp@0.35.6")


@cache
def _content() -> bytes:
    return single_file(Model())[0]


def _readers() -> dict[str, Callable[[np.ndarray], list[Plate]]]:
    run = runner(_content())
    return {"python": PlateReader().read, "file": lambda image: plates_in(run(image))}


def _labelled(folder: Path) -> list[LabelledImage]:
    return read_labels(folder, Region.of(Model()), print_error)


@click.group()
def main() -> None:
    """Each prints lines of JSON."""


@main.command()
@data_option
def sets(data: Path) -> None:
    """The real test sets, decoded. The file's time includes turning BGR into RGB."""
    readers = _readers()
    print_figures("size", {"bytes": len(_content())})
    for name in ("ccpd_base", "ccpd_green", "ccpd_far", "wild"):
        images = _labelled(data / "plates/test" / name)
        scores, times = scored_in_turns(readers, images)
        figures = {
            key: {
                "accuracy": score.accuracy,
                "sure_and_wrong": sum(x >= SURE and not is_right for x, is_right in score.reads),
                "ms": times[key],
            }
            for key, score in scores.items()
        }
        print_figures(name, figures)


@main.command()
@click.argument("photos", type=FOLDER)
@click.option("--count", default=250, help="The most blue plates, and the most green ones.")
def hidden(photos: Path, count: int) -> None:
    """The obstacles and angles of `benchmarks.plates.hidden`, on the same PHOTOS."""
    readers = _readers()
    counts: dict[str, dict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    for group, (image, labels) in obstructed(chosen_photos(_labelled(photos), count), [*OBSTACLES]):
        for key, read in readers.items():
            counts[group.partition(",")[0]][key].update(outcome(labels[0], read(image)))
    for obstacle, figures in counts.items():
        print_figures(obstacle, figures)


@main.command()
@data_option
@click.argument("folder", type=click.Path(file_okay=False, resolve_path=True, path_type=Path))
def node(data: Path, folder: Path) -> None:
    """The example for Node on `wild`, with its own JPEG decoder. FOLDER keeps the downloads."""
    folder.mkdir(parents=True, exist_ok=True)
    install = "npm", "install", "--ignore-scripts", "--prefix", folder, *_PACKAGES
    subprocess.check_output(install)
    (file := folder / "plates.onnx").write_bytes(_content())
    paths, read = [x.path for x in _labelled(data / "plates/test/wild")], _readers()["file"]
    lines = subprocess.check_output(["node", shutil.copy(_EXAMPLE, folder), file, *paths])
    same = sum(
        {x["text"] for x in json.loads(line)["plates"]} == {x.text for x in read(load_image(path))}
        for line, path in zip(lines.splitlines(), paths, strict=True)
    )
    print_figures("node", {"pictures": len(paths), "same": same})


if __name__ == "__main__":
    main()
