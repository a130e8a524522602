"""`bitlens plates` and `bitlens eval plates`."""

from pathlib import Path
from typing import Any

import click
import numpy as np
from tqdm import tqdm

from bitlens.edge.batch import Batch, PictureFolder
from bitlens.edge.console import (
    FOLDER,
    PATH,
    Problems,
    json_option,
    model_options,
    print_json,
    printable,
)
from bitlens.edge.errors import InputError
from bitlens.edge.geometry import image_quad
from bitlens.edge.images import load_image
from bitlens.edge.plates.labels import read_labels
from bitlens.edge.plates.reader import TASK, Plate, PlateReader
from bitlens.edge.plates.scoring import Failure, Score


@click.command()
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@json_option
@click.option("--draw", type=FOLDER, help="Save pictures with the plates marked in this folder.")
@model_options
def plates(sources: tuple[str, ...], as_json: bool, draw: Path | None, **options: Any) -> None:
    """Read licence plates.

    A SOURCE is a picture, a video, a folder, a camera index, picamera, or a stream URL.
    """
    Batch(TASK, PlateReader(**options).read, as_json, draw).run(sources)


@click.command()
@click.argument("data", type=PATH)
@json_option
@click.option("--draw", type=FOLDER, help="Save a marked picture of each failure in this folder.")
@model_options
def evaluate(data: Path, as_json: bool, draw: Path | None, **options: Any) -> None:
    """Measure whole-plate accuracy, and list the failures.

    DATA is a labels.csv set, a CCPD folder, or a folder of pictures named after their plate.
    """
    reader, problems, score = PlateReader(**options), Problems(), Score()
    pictures = PictureFolder(draw, "failure") if draw else None
    images = read_labels(data, reader.region, problems.report)
    for labelled in tqdm(images, unit=" pictures", delay=2, disable=None, leave=False):
        try:
            image = load_image(labelled.path)
        except InputError as error:
            problems.report(error)
            score.add(labelled, [])
            continue
        reads = reader.read(image)
        if (failures := score.add(labelled, reads)) and pictures:
            pictures.save(str(labelled.path), _draw_failures(image, reads, failures))
    _print_score(score, as_json)
    problems.exit()


def _draw_failures(image: np.ndarray, reads: list[Plate], failures: list[Failure]) -> np.ndarray:
    from bitlens.edge.drawing import annotate

    labels = [failure.label for failure in failures]
    expected = [(x.text, image_quad(image) if x.corners is None else x.corners) for x in labels]
    return annotate(image, [(read.caption, np.array(read.corners)) for read in reads], expected)


def _print_score(score: Score, as_json: bool) -> None:
    failures = [
        {"source": str(failure.image.path), "expected": failure.label.text, "read": failure.read}
        for failure in score.failures
    ]
    if as_json:
        totals = {name: getattr(score, name) for name in ("plates", "right", "misread", "accuracy")}
        print_json(totals | {"failures": failures})
        return
    for failure in failures:
        source, expected, read = failure.values()
        click.echo(printable(f"{source}: expected {expected}, read {read or 'nothing'}"))
    click.echo(
        f"{score.right} of {score.plates} plates right ({score.accuracy:.1%}); "
        f"{score.misread} misread, {len(failures) - score.misread} not found"
    )
