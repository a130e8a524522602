"""From photos, or labelled scenes, to a code model folder: `bitlens train codes`."""

from pathlib import Path

import click
import numpy as np
from torch import nn
from tqdm import tqdm

from bitlens.edge.codes.anchors import MAPS
from bitlens.edge.codes.detector import NETWORK, TASK, CodeSettings
from bitlens.edge.codes.finder import FINDER
from bitlens.edge.codes.labels import (
    POSITIVES,
    read_labels,
)
from bitlens.edge.errors import InputError, Report
from bitlens.edge.files import list_files
from bitlens.edge.runtime.model import DEFAULT, Model
from bitlens.edge.sources.images import load_image
from bitlens.quant.runs.options import Defaults, training_command
from bitlens.quant.runs.recipe import Part, Recipe, Training
from bitlens.quant.runs.weights import load_model_weights
from bitlens.quant.synthesis.backdrops import load_photos, shrunk
from bitlens.quant.tasks.codes.collages import Collage, CollageMaker
from bitlens.quant.tasks.codes.finder import collages as finder_collages
from bitlens.quant.tasks.codes.finder.task import FINDER_SHAPE, FinderTask, finder_network
from bitlens.quant.tasks.codes.task import DETECTOR_SHAPE, CodeTask, Ssd
from bitlens.quant.trainer import Run, Task

PARTS = {NETWORK: Part(DETECTOR_SHAPE, resizable=True), FINDER: Part(FINDER_SHAPE, resizable=True)}


def train_codes(recipe: Recipe, folder: Path, report: Report) -> dict[str, Run]:
    """Trains one network. The other is the starting model's, or else the shipped one."""
    run, photos, labelled = Training(TASK, PARTS, recipe, folder), [], []
    name = recipe.options["network"]
    for source in recipe.data:
        if not list_files(source, {".xml"}):
            photos += load_photos(source, report)
        elif name == FINDER:
            raise InputError(f"{source}: has labels, but the finder takes photos without codes")
        else:
            labelled += _collages(source, report)
    if not (photos or labelled):
        raise InputError(f"{', '.join(map(str, recipe.data))}: no usable pictures")
    maps = recipe.options["maps"]
    if run.start or name == FINDER:
        maps = (run.start or Model(DEFAULT, TASK)).settings(CodeSettings).maps
    networks = nn.ModuleDict(
        {NETWORK: Ssd(MAPS[maps], recipe.bits), FINDER: finder_network(recipe.bits)}
    )
    given = run.start.metadata.networks if run.start else {}
    shipped = [x for x in PARTS if x not in given and (run.start or x != name)]
    if shipped:
        load_model_weights(nn.ModuleDict({x: networks[x] for x in shipped}), Model(DEFAULT, TASK))
    labels = len(photos), [np.array(codes).tolist() for _, codes in labelled]
    run.begin(nn.ModuleDict({x: networks[x] for x in given}), labels)
    for schedule in run.schedules(stages={name: PARTS[name]}).values():
        task: Task = (
            FinderTask(finder_collages.CollageMaker(photos))
            if name == FINDER
            else CodeTask(MAPS[maps], CollageMaker(photos, labelled))
        )
        run.train(name, networks[name], task, schedule)
    run.save(networks, CodeSettings(maps))
    return run.runs


def _collages(folder: Path, report: Report) -> list[Collage]:
    collages = []
    for path, items in tqdm(read_labels(folder, report), "loading", delay=2, leave=False):
        try:
            small = shrunk(image := load_image(path))
        except InputError as error:
            report(error)
            continue
        scale = np.float32(len(small) / len(image))
        collages.append((small, [item.quad * scale for item in items if item.kind in POSITIVES]))
    return collages


train = training_command(
    train_codes,
    "Train one network of a code model, and export the model.\n\nEach DATA is a folder of photos "
    "without codes, from which scenes are generated, or a folder with Pascal VOC labels.",
    ["steps"],
    Defaults("w4a8", minutes=60, fine_tuning_minutes=10),
    click.Option(
        ["--network"],
        type=click.Choice([*PARTS]),
        default=NETWORK,
        help="The detector outlines picture codes, and the finder points at codes of every kind. "
        "The other one is taken from --from, or else from the shipped model.",
    ),
    click.Option(
        ["--maps"],
        type=click.Choice([*MAPS]),
        default="shallow",
        help="deep is the paper's baseline: four maps, and dilation. --from keeps its model's.",
    ),
)
