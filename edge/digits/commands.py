"""`bitlens digits`, `bitlens eval digits` and `bitlens train digit-svm`."""

from pathlib import Path
from typing import Any

import click
import cv2
import numpy as np

from bitlens.edge.cli.batch import run_batch
from bitlens.edge.cli.console import (
    PATH,
    SOURCE_HELP,
    Problems,
    eval_options,
    output_option,
    report_model,
    source_options,
)
from bitlens.edge.cli.evaluation import Evaluation
from bitlens.edge.digits.fitting import save_refitted
from bitlens.edge.digits.reader import TASK, DigitReader, numbers_in
from bitlens.edge.digits.recognition import run_network
from bitlens.edge.digits.samples import DATA_HELP, Samples, load_samples
from bitlens.edge.runtime.model import DEFAULT, refuse_to_overwrite


@click.command(epilog=SOURCE_HELP)
@source_options
@click.option("--numbers", is_flag=True, help="Report whole numbers, and not single digits.")
def digits(numbers: bool, **options: Any) -> None:
    """Read handwritten digits, from left to right and row after row."""
    run_batch(TASK, combined=("numbers", numbers_in) if numbers else None, **options)


@click.command(epilog=DATA_HELP)
@eval_options
def evaluate(data: Path, as_json: bool, draw: Path | None, **options: Any) -> None:
    """Measure accuracy on single digits, and list the failures."""
    reader, evaluation = DigitReader(**options), Evaluation(TASK, as_json, draw)
    samples = load_samples((data,), evaluation.problems.report)
    answers = zip(samples.names, samples.labels, _read(reader, samples), samples.cells, strict=True)
    for name, label, read, cell in answers:
        evaluation.add(name, str(label), str(read), cv2.cvtColor(cell, cv2.COLOR_GRAY2BGR))
    evaluation.finish()


@click.command(epilog=DATA_HELP)
@click.argument("data", metavar="DATA...", nargs=-1, required=True, type=PATH)
@output_option
@click.option("--from", "start", metavar="MODEL", default=DEFAULT, help="The model to refit.")
@click.option("--seed", default=0)
def train_svm(data: tuple[Path, ...], output: Path, start: str, seed: int) -> None:
    """Refit a digit model's SVM to your own samples, without torch."""
    refuse_to_overwrite(output)
    reader, problems = DigitReader(start), Problems()
    samples = load_samples(data, problems.report)
    click.echo(f"tuning the SVM on {len(samples):,} samples", err=True)
    save_refitted(reader, samples, data, seed, output)
    before, after = (
        np.mean(_read(x, samples) == samples.labels) for x in (reader, DigitReader(output))
    )
    click.echo(f"right among these same samples: {before:.1%} before, {after:.1%} after")
    report_model(output, problems)
    problems.exit()


def _read(reader: DigitReader, samples: Samples) -> np.ndarray:
    return reader.classify(run_network(reader.engine, samples.cells)[0])[0]
