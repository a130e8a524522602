"""The digit pipeline: the shipped model, rows on paper, and learning from few samples."""

import tempfile
import zipfile
from pathlib import Path

import click
import cv2
import numpy as np
from tqdm import tqdm

from benchmarks.digits.rows import PAPERS, row_on_paper
from benchmarks.digits.sheets import sheet_on_desk
from benchmarks.figures import data_option, print_figures
from bitlens import DigitReader
from bitlens.edge.cli.console import print_error
from bitlens.edge.digits.cells import NOT_A_DIGIT
from bitlens.edge.digits.fitting import svm_samples
from bitlens.edge.digits.reader import numbers_in
from bitlens.edge.digits.recognition import run_network
from bitlens.edge.digits.samples import Samples, load_samples
from bitlens.edge.learn import SVC
from bitlens.edge.plates.sighting import SURE
from bitlens.edge.sources.images import load_image
from bitlens.edge.tables import LABELS_FILE, read_table
from bitlens.edge.timing import summarise, timed

_NEAR = 25  # pixels, between the centres of a written digit and a read one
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


def sheet_scores(reader: DigitReader, test: Samples, count: int) -> dict[str, float]:
    """A sure digit is wrong unless it is the nearest written one, which no other has matched."""
    rng, right, are_wrong = np.random.default_rng(0), list[bool](), list[bool]()
    for _ in tqdm(range(count), leave=False, disable=None):
        photo, written = sheet_on_desk(rng, test.cells, test.labels)
        digits = reader.read(photo)
        texts = [number.text for number in numbers_in(digits)]
        right += [number.text in texts for number in written]
        centres = np.vstack([np.zeros((0, 2)), *(number.centres for number in written)])
        unmatched = dict(enumerate("".join(number.text for number in written)))
        for digit in digits:
            if digit.confidence >= SURE:
                distances = np.hypot(*(centres - np.mean(digit.corners, axis=0)).T)
                is_near = distances.min(initial=np.inf) < _NEAR
                are_wrong.append(not is_near or unmatched.pop(distances.argmin(), "") != digit.text)
    figures = {"sheets": count, "numbers": len(right), "right": float(np.mean(right))}
    return figures | {"sure": len(are_wrong), "sure_and_wrong": float(np.mean(are_wrong))}


@main.command()
@data_option
@_model_option
@click.option("--count", default=1000)
def sheets(data: Path, model: str, count: int) -> None:
    """Generated sheets of crowded numbers on desks, from MNIST's test digits."""
    print_figures("sheets", sheet_scores(DigitReader(model), _load(data, "t10k"), count))


@main.command()
@data_option
@_model_option
def real(data: Path, model: str) -> None:
    """Photos of real handwriting, the time for each at VGA, and photos with no writing."""
    reader, folder = DigitReader(model), data / "digits/sheets"
    rows = [row for _, row in read_table((folder / LABELS_FILE).read_bytes(), "labels", {"text"})]
    photos, seconds = [load_image(folder / row["file"]) for row in rows], []
    texts = ["".join(digit.text for digit in reader.read(photo)) for photo in photos]
    for photo in photos * 5:
        scale = (640 * 480 * 3 / photo.size) ** 0.5
        seconds.append(timed(reader.read, cv2.resize(photo, None, fx=scale, fy=scale))[1])
    right = sum(text == row["text"] for text, row in zip(texts, rows, strict=True))
    print_figures("real", {"pages": len(rows), "right": right} | summarise(seconds))
    with zipfile.ZipFile(data / "photos/test.zip") as archive:
        others = [archive.read(x) for x in archive.namelist() if x.endswith(".webp")]
    found = [digit.confidence for other in others for digit in reader.read(other)]
    sure = sum(confidence >= SURE for confidence in found)
    print_figures("no_writing", {"photos": len(others), "digits": len(found), "sure": sure})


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
