"""Everything that plate networks learn from: labelled pictures, glyphs and clutter."""

from dataclasses import dataclass

import click

from bitlens.edge.cli.console import FOLDER, PATH
from bitlens.edge.errors import InputError, Report
from bitlens.edge.plates.labels import LabelledImage, read_labels
from bitlens.edge.plates.reader import TASK
from bitlens.edge.plates.region import Region
from bitlens.edge.runtime.model import DEFAULT, Model
from bitlens.quant.runs.recipe import Recipe
from bitlens.quant.synthesis.backdrops import load_photos
from bitlens.quant.tasks.plates.dataset import Split, add_hosts, is_held_out, load_splits
from bitlens.quant.tasks.plates.locating import Locator
from bitlens.quant.tasks.plates.rendering.clutter import Clutter
from bitlens.quant.tasks.plates.rendering.glyphs import Glyphs

REGION_OPTION = click.Option(
    ["--region"], type=PATH, help="A region file, for other kinds of plate."
)
RENDERING_OPTIONS = (
    click.Option(
        ["--glyphs"], type=FOLDER, help="Render plates from these glyphs, not from fonts."
    ),
    click.Option(["--negatives"], type=FOLDER, help="Pictures that hold no plate."),
)


@dataclass(frozen=True)
class TrainingData:
    glyphs: Glyphs
    clutter: Clutter
    splits: tuple[Split, Split]  # training and validation
    labels: list[object]
    held_out: list[LabelledImage]


def load_training_data(recipe: Recipe, region: Region, report: Report) -> TrainingData:
    options = recipe.options
    glyphs, negatives = Glyphs(region, options.get("glyphs")), options.get("negatives")
    clutter = Clutter(region, load_photos(negatives, report) if negatives else [])
    images = [image for path in recipe.data for image in read_labels(path, region, report)]
    start = Model(recipe.start or DEFAULT, TASK)
    locator = Locator(Model(DEFAULT, TASK) if start.metadata.method else start)
    splits = load_splits(images, region, locator, report)
    if recipe.data and not (splits[0].patches or splits[0].crops):
        raise InputError(f"{', '.join(map(str, recipe.data))}: no usable plates to train on")
    if options.get("hosts"):
        theirs = Region.of(Model(DEFAULT, TASK))
        widening = region.styles[0].layout.aspect / theirs.styles[0].layout.aspect
        add_hosts(splits, read_labels(options["hosts"], theirs, report), widening, report)
    labels: list[object] = [
        (image.path.name, label.text, None if label.corners is None else label.corners.tolist())
        for image in images
        for label in image.labels
    ]
    return TrainingData(
        glyphs, clutter, splits, labels, [x for x in images if is_held_out(x, len(images))]
    )
