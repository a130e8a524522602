"""`bitlens plates` and `bitlens eval plates`."""

from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np

from bitlens.edge.cli.batch import Explain, run_batch
from bitlens.edge.cli.console import SOURCE_HELP, eval_options, source_options
from bitlens.edge.cli.evaluation import Evaluation
from bitlens.edge.plates.labels import LabelledImage, read_labels
from bitlens.edge.plates.reader import TASK, Plate, PlateReader
from bitlens.edge.plates.scoring import Score

_STAGES_USAGE = "--stages needs --draw and --model classic"


@click.command(epilog=SOURCE_HELP)
@source_options
@click.option("--stages", is_flag=True, help="With --draw and the classic model, draw each stage.")
def plates(stages: bool, **options: Any) -> None:
    """Read licence plates."""
    if stages and not options["draw"]:
        raise click.UsageError(_STAGES_USAGE)
    run_batch(TASK, explainer=_stages_of if stages else None, **options)


def _stages_of(reader: PlateReader) -> Explain:
    from bitlens.edge.plates.classic.pipeline import ClassicPipeline
    from bitlens.edge.plates.classic.stages import draw_stages

    if not isinstance(reader.pipeline, ClassicPipeline):
        raise click.UsageError(_STAGES_USAGE)
    return partial(draw_stages, reader.pipeline)


@click.command()
@eval_options
def evaluate(data: Path, as_json: bool, draw: Path | None, **options: Any) -> None:
    """Measure whole-plate accuracy, and list the failures.

    DATA is a labels.csv set, a CCPD folder, or a folder of pictures named after their plate.
    """
    reader, evaluation, score = PlateReader(**options), Evaluation(TASK, as_json, draw), Score()

    def count(path: Path, labelled: LabelledImage, image: np.ndarray | None = None) -> None:
        reads: list[Plate] = [] if image is None else reader.read(image)
        failed = {failure.label: failure.read for failure in score.add(labelled, reads)}
        for label in labelled.labels:
            evaluation.add(
                path, label.text, failed.get(label, label.text), image, reads, label.corners
            )

    images = read_labels(data, reader.region, evaluation.problems.report)
    for entry in evaluation.pictures([(image.path, image) for image in images], count):
        count(*entry)
    remark = f"; {score.misread} misread, {len(score.failures) - score.misread} not found"
    evaluation.finish({"misread": score.misread}, remark)
