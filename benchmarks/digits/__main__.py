"""The digit pipeline: the shipped model, rows on paper, and learning from few samples."""

import tempfile
from pathlib import Path

import click
import numpy as np

from benchmarks.digits.rows import PAPERS, row_on_paper
from benchmarks.figures import data_option, print_figures
from bitlens import DigitReader
from bitlens.edge.cli.console import print_error
from bitlens.edge.digits.cells import NOT_A_DIGIT
from bitlens.edge.digits.fitting import svm_samples
from bitlens.edge.digits.page import run_network
from bitlens.edge.digits.samples import Samples, load_samples
from bitlens.edge.learn import SVC
from bitlens.edge.timing import summarise, timed

_model_option = click.option("--model", default="default")


@click.group(chain=True)
def main() -> None:
    """`semeion` and `few` train networks, so they need the [train] extra."""


def _load(data: Path, name: str) -> Samples:
    name += ".data.gz" if name == "semeion" else "-images-idx3-ubyte.gz"
    return load_samples((data / "digits" / name,), print_error)


def _three_ways(reader: DigitReader, training: Samples, test: Samples) -> dict[str, float]:
    """All three classify the same network's features."""
    features, chances = run_network(reader.engine, test.cells)
    untuned = SVC().fit(*svm_samples(reader.engine, training, seed=0))
    return {
        "softmax": np.mean(chances[:, :NOT_A_DIGIT].argmax(axis=1) == test.labels),
        "untuned_svm": untuned.score(features, test.labels),
        "tuned_svm": np.mean(reader.classify(features)[0] == test.labels),
    }


def _learnt(training: Samples, test: Samples, steps: int) -> dict[str, float]:
    from bitlens.quant.quantizers import Bits
    from bitlens.quant.runs.recipe import Recipe
    from bitlens.quant.tasks.digits.training import train_on_samples
    from bitlens.quant.trainer import Schedule

    with tempfile.TemporaryDirectory() as folder:
        train_on_samples(Recipe((), Bits(4, 4), Schedule(), (steps,)), Path(folder), training)
        return _three_ways(DigitReader(folder), training, test)


@main.command()
@data_option
@_model_option
def shipped(data: Path, model: str) -> None:
    """MNIST's 10,000 test digits."""
    reader = DigitReader(model)
    sizes = {name: reader.model.byte_count(name) for name in ("onnx", "tflite", "npz")}
    scores = _three_ways(reader, _load(data, "train"), _load(data, "t10k"))
    print_figures("shipped", scores | {"bytes": sizes})


@main.command()
@data_option
@_model_option
def rows(data: Path, model: str) -> None:
    """2,000 rows of five, which use each test digit once."""
    reader, test, rng = DigitReader(model), _load(data, "t10k"), np.random.default_rng(0)
    right, seconds = {paper: list[bool]() for paper in PAPERS}, []
    for index, chosen in enumerate(rng.permutation(len(test)).reshape(-1, 5)):
        paper = PAPERS[index % len(PAPERS)]
        digits, elapsed = timed(reader.read, row_on_paper(rng, test.cells[chosen], paper))
        right[paper].append([int(digit.text) for digit in digits] == test.labels[chosen].tolist())
        seconds.append(elapsed)
    scores = {paper: np.mean(each) for paper, each in right.items()}
    print_figures(
        "rows", scores | {"all": np.hstack([*right.values()]).mean()} | summarise(seconds)
    )


@main.command()
@data_option
@click.option("--steps", default=800, help="Of training.")
def semeion(data: Path, steps: int) -> None:
    """From nothing, on 700 digits, tested on 800 others; five random splits."""
    samples, scores = _load(data, "semeion"), []
    for seed in range(5):
        order = np.random.default_rng(seed).permutation(len(samples))
        scores.append(_learnt(samples[order[:700]], samples[order[700:1500]], steps))
        print_figures(f"semeion/{seed}", scores[-1])
    print_figures("semeion", {name: np.mean([x[name] for x in scores]) for name in scores[0]})


@main.command()
@data_option
@click.option("--steps", default=4000, help="Of training.")
def few(data: Path, steps: int) -> None:
    """From nothing, on MNIST's first 600 digits, tested on its 10,000 test digits."""
    print_figures("few", _learnt(_load(data, "train")[:600], _load(data, "t10k"), steps))


if __name__ == "__main__":
    main()
