"""`bitlens classify` and `bitlens eval classify`."""

from pathlib import Path
from typing import Any

import click

from bitlens.edge.classify.classifier import TASK, ImageClassifier
from bitlens.edge.cli.batch import run_batch
from bitlens.edge.cli.console import SOURCE_HELP, eval_options, source_options
from bitlens.edge.cli.evaluation import Evaluation
from bitlens.edge.files import class_folders
from bitlens.edge.sources.images import PAGE_SUFFIXES
from bitlens.edge.sources.pages import page_name
from bitlens.edge.sources.reading import frames_of_still


@click.command(epilog=SOURCE_HELP)
@source_options
def classify(**options: Any) -> None:
    """Sort pictures into the classes of your own --model. --json gives the best five."""
    run_batch(TASK, most_results=None if options["as_json"] else 1, **options)


@click.command()
@eval_options
def evaluate(data: Path, as_json: bool, draw: Path | None, **options: Any) -> None:
    """Measure accuracy, and list the failures. DATA holds one folder for each class."""
    classifier, evaluation = ImageClassifier(**options), Evaluation("pictures", as_json, draw)
    classes = class_folders(data, PAGE_SUFFIXES)
    labelled = [(path, name) for name, paths in classes.items() for path in paths]
    for path, name, image in evaluation.pictures(labelled, evaluation.add):
        for frame in frames_of_still(image):
            best = classifier.read(frame.image)[0]
            evaluation.add(page_name(path, frame.page), name, best.label, frame.image, [best])
    evaluation.finish()
