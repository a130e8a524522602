"""How often a plate that cannot be seen whole is read surely, and wrongly."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from random import Random

import click
import numpy as np
from tqdm import tqdm

from benchmarks.figures import print_figures
from benchmarks.plates.conditions import Photo, grey
from benchmarks.plates.obstacles import OBSTACLES
from bitlens import PlateReader
from bitlens.edge.cli.console import FOLDER, print_error
from bitlens.edge.geometry import overlap
from bitlens.edge.plates.labels import Label, LabelledImage, read_labels
from bitlens.edge.plates.reader import Plate
from bitlens.edge.plates.sighting import SAME_PLACE, SURE
from bitlens.edge.sources.images import load_image

_COLOURS = {7: "blue", 8: "green"}


def chosen_photos(images: list[LabelledImage], count: int) -> list[LabelledImage]:
    """At most this many of each colour."""
    Random(0).shuffle(images := [*images])
    by_colour = ([x for x in images if len(x.labels[0].text) == n][:count] for n in _COLOURS)
    return [image for chosen in by_colour for image in chosen]


def obstructed(images: list[LabelledImage], names: list[str]) -> Iterator[tuple[str, Photo]]:
    """Each photo under each obstacle, in colour and in grey, with the name of its group."""
    for number, labelled in enumerate(tqdm(images, disable=None)):
        image = load_image(labelled.path)
        for name in names:
            photo = OBSTACLES[name](rng := Random(f"{name} {number}"), image, labelled.labels)
            if photo[1]:
                group = f"{name}, {_COLOURS[len(photo[1][0].text)]}"
                yield group, photo
                yield f"{group}, in grey", grey(rng, *photo)


def outcome(label: Label, plates: list[Plate]) -> Counter[str]:
    """A sure read anywhere near the plate counts, since it may be of a part."""
    near = [
        x
        for x in plates
        if label.corners is None or overlap(label.corners, np.array(x.corners)) > SAME_PLACE / 2
    ]
    sure = [x.text for x in near if x.confidence >= SURE]
    return Counter(
        photos=1,
        right=int(any(x.text == label.text for x in near)),
        sure=int(bool(sure)),
        sure_and_wrong=int(any(text != label.text for text in sure)),
    )


@click.command()
@click.argument("photos", type=FOLDER)
@click.option("--model", "models", multiple=True, default=["default"])
@click.option("--engine", default="onnx")
@click.option("--count", default=250, help="The most blue plates, and the most green ones.")
@click.option("--only", multiple=True, type=click.Choice([*OBSTACLES]))
def main(photos: Path, models: list[str], engine: str, count: int, only: list[str]) -> None:
    """PHOTOS is a labelled set with corners, such as CCPD's test split."""
    readers = {model: PlateReader(model, engine) for model in models}
    images = read_labels(photos, readers[models[0]].region, print_error)
    counts: dict[str, dict[str, Counter[str]]] = {x: defaultdict(Counter) for x in models}
    for group, (image, labels) in obstructed(chosen_photos(images, count), [*(only or OBSTACLES)]):
        for model, reader in readers.items():
            counts[model][group].update(outcome(labels[0], reader.read(image)))
    for model, groups in counts.items():
        print_figures(model, {"groups": dict(sorted(groups.items()))})


if __name__ == "__main__":
    main()
