"""From labelled digits to a digit model folder: `bitlens train digits`."""

from pathlib import Path
from random import Random

import click
import numpy as np
from torch import nn

from bitlens.edge.cli.console import FOLDER, print_error
from bitlens.edge.digits.fitting import svm_samples, tune_svm
from bitlens.edge.digits.reader import FINDER, NETWORK, SVM_FILE, TASK, DigitSettings
from bitlens.edge.digits.samples import DATA_HELP, Samples, load_samples
from bitlens.edge.errors import InputError, Report
from bitlens.edge.runtime.engines import open_engine
from bitlens.edge.runtime.model import DEFAULT, Model
from bitlens.export.checking import export_graph
from bitlens.quant.conversion.lowering import lower
from bitlens.quant.quantizers import Bits
from bitlens.quant.runs.options import Defaults, training_command
from bitlens.quant.runs.recipe import Part, Recipe, Training
from bitlens.quant.runs.weights import dump_weights, load_model_weights, load_weights
from bitlens.quant.synthesis.backdrops import load_photos
from bitlens.quant.tasks.digits.finder_task import FINDER_SHAPE, DigitFinder, FinderTask
from bitlens.quant.tasks.digits.shapes import Shapes
from bitlens.quant.tasks.digits.sheets import SheetMaker
from bitlens.quant.tasks.digits.task import DIGIT_SHAPE, DigitNetwork, DigitTask, penned_samples
from bitlens.quant.trainer import Run

PARTS = {NETWORK: Part(DIGIT_SHAPE), FINDER: Part(FINDER_SHAPE, resizable=True)}
_HELD_OUT_SHARE = 0.04
_FEWEST_TO_HOLD_OUT = 2000  # a smaller set needs every sample, and its few would tell little
_PENNED_SHARE = 0.4  # of the real samples, for the SVM


def build_networks(bits: Bits) -> nn.ModuleDict:
    return nn.ModuleDict({NETWORK: DigitNetwork(bits), FINDER: DigitFinder(bits)})


def train_digits(recipe: Recipe, folder: Path, report: Report) -> dict[str, Run]:
    return train_on_samples(recipe, folder, load_samples(recipe.data, report), report)


def train_on_samples(
    recipe: Recipe, folder: Path, samples: Samples, report: Report = print_error
) -> dict[str, Run]:
    run, seed = Training(TASK, PARTS, recipe, folder), recipe.schedule.seed
    if missing := sorted(set(range(10)) - set(samples.labels.tolist())):
        raise InputError(
            f"no samples of {', '.join(map(str, missing))}: training needs all ten digits"
        )
    if (name := recipe.options.get("network", NETWORK)) == FINDER and not run.start:
        raise click.UsageError("--network finder needs --from, for the network that classifies")
    samples = samples[np.random.default_rng(0).permutation(len(samples))]
    held_out = int(_HELD_OUT_SHARE * len(samples)) * (len(samples) >= _FEWEST_TO_HOLD_OUT)
    training, networks = samples[held_out:], build_networks(recipe.bits)
    # A model that has no finder yet gets the shipped one.
    if FINDER in (shipped := Model(DEFAULT, TASK)).metadata.networks:
        load_model_weights(known := build_networks(recipe.bits), shipped)
        networks[FINDER] = known[FINDER]
    stored = run.start.metadata.networks if run.start else ()
    run.begin(nn.ModuleDict({x: networks[x] for x in stored}), samples.labels.tolist())
    # A network that starts from nothing learns the given hands alone.
    shapes = Shapes(training.cells, training.labels)
    hands = shapes if run.start else None
    for schedule in run.schedules(stages={name: PARTS[name]}).values():
        if name == FINDER:
            photos = recipe.options.get("photos")
            maker = SheetMaker(shapes, load_photos(photos, report) if photos else [])
            run.train(name, networks[name], FinderTask(maker), schedule)
        else:
            run.train(
                name, networks[name], DigitTask(training, samples[:held_out], hands), schedule
            )
    if hands:
        training += penned_samples(Random(seed), hands, int(_PENNED_SHARE * len(training)) + 1)
    # The SVM must learn the very features that the saved network gives.
    load_weights(networks, dump_weights(networks))
    engine = open_engine(export_graph(lower(networks[NETWORK], DIGIT_SHAPE), "onnx"))
    svm = tune_svm(*svm_samples(engine, training, seed), seed)
    run.save(networks, DigitSettings(svm.classes_.tolist()), {SVM_FILE: svm.to_bytes()})
    return run.runs


train = training_command(
    train_digits,
    f"Train a digit network, tune an SVM on its features, and export both.\n\n{DATA_HELP}",
    [NETWORK],
    Defaults("w4a4", minutes=5, fine_tuning_minutes=2),
    click.Option(
        ["--network"],
        type=click.Choice([*PARTS]),
        default=NETWORK,
        help="The one that classifies digits, or the one that finds them.",
    ),
    click.Option(["--photos"], type=FOLDER, help="For the finder: pictures with no writing."),
)
