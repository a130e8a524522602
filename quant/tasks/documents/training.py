"""From typefaces and any photos to a document model folder: `bitlens train documents`."""

from pathlib import Path

import click
from torch import nn

from bitlens.edge.documents.classifier import TASK
from bitlens.edge.documents.rules import DEFAULT_RULES, keywords_of, load_rules
from bitlens.edge.documents.settings import DocumentSettings
from bitlens.edge.errors import Report
from bitlens.quant.quantizers import Bits
from bitlens.quant.runs.options import Defaults, training_command
from bitlens.quant.runs.recipe import Part, Recipe, Training
from bitlens.quant.synthesis.backdrops import load_photos
from bitlens.quant.synthesis.typefaces import Typefaces
from bitlens.quant.tasks.classify.pretrained import PRETRAINED_OPTION, load_pretrained
from bitlens.quant.tasks.documents.detector_task import DETECTOR_SHAPE, Craft, TextTask
from bitlens.quant.tasks.documents.layouts import PAGES
from bitlens.quant.tasks.documents.picture_task import (
    PICTURE_SHAPE,
    PictureTask,
    build_picture_network,
    freeze_early_layers,
)
from bitlens.quant.tasks.documents.prose import ALPHABET
from bitlens.quant.tasks.documents.reader_data import LineMaker
from bitlens.quant.tasks.documents.reader_task import READER_SHAPE, Crnn, LineTask
from bitlens.quant.tasks.documents.scenes import SceneMaker
from bitlens.quant.trainer import Run, Task

PARTS = {
    "picture": Part(PICTURE_SHAPE, resizable=True, time_share=0.25, rate_factor=0.175),
    "detector": Part(DETECTOR_SHAPE, resizable=True, time_share=0.15),
    "reader": Part(READER_SHAPE, resizable=True, time_share=0.6, rate_factor=0.75),
}


def build_networks(bits: Bits) -> nn.ModuleDict:
    networks = build_picture_network(bits), Craft(bits), Crnn(bits)
    return nn.ModuleDict(dict(zip(PARTS, networks, strict=True)))


def train_documents(recipe: Recipe, folder: Path, report: Report) -> dict[str, Run]:
    run, typefaces = Training(TASK, PARTS, recipe, folder), Typefaces()
    if typefaces.missing:
        click.echo(f"not installed, and so left out: {', '.join(typefaces.missing)}", err=True)
    photos = [photo for source in recipe.data for photo in load_photos(source, report)]
    networks = build_networks(recipe.bits)
    if recipe.options["pretrained"]:
        load_pretrained(networks["picture"], recipe.options["pretrained"])
    run.begin(networks, len(photos))
    if run.start:
        freeze_early_layers(networks["picture"])
    for name, schedule in run.schedules().items():
        task: Task
        if name == "reader":
            task = LineTask(LineMaker(typefaces, keywords_of(load_rules(DEFAULT_RULES))))
        else:
            makers = (SceneMaker(typefaces, photos, x) for x in (str(schedule.seed), "held out"))
            task = (PictureTask if name == "picture" else TextTask)(*makers)
        run.train(name, networks[name], task, schedule)
    run.save(networks, DocumentSettings([*PAGES.values()], ALPHABET))
    return run.runs


train = training_command(
    train_documents,
    "Train the three document networks on generated pictures, and export them.\n\n"
    "Each DATA is a folder of photos without documents, for backgrounds.",
    [*PARTS],
    Defaults("w4a8", minutes=180, fine_tuning_minutes=30),
    PRETRAINED_OPTION,
)
