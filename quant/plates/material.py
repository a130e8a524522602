"""Everything that plate networks learn from: labelled pictures, glyphs and clutter."""

import difflib
from dataclasses import dataclass
from functools import cache

import click
import numpy as np

from bitlens.edge.console import FOLDER
from bitlens.edge.errors import InputError, Report
from bitlens.edge.model import DEFAULT
from bitlens.edge.plates.labels import read_labels
from bitlens.edge.plates.reader import PlateReader
from bitlens.edge.plates.region import Region
from bitlens.quant.backdrops import load_photos
from bitlens.quant.plates.clutter import Clutter
from bitlens.quant.plates.dataset import Locate, Split, load_splits
from bitlens.quant.plates.glyphs import Glyphs
from bitlens.quant.recipe import Recipe

MATERIAL_OPTIONS = (
    click.Option(
        ["--glyphs"], type=FOLDER, help="Render plates from these glyphs, not from fonts."
    ),
    click.Option(["--negatives"], type=FOLDER, help="Pictures that hold no plate."),
)


@dataclass(frozen=True)
class Material:
    glyphs: Glyphs
    clutter: Clutter
    splits: tuple[Split, Split]  # training and validation
    labels: list[object]


def load_material(recipe: Recipe, region: Region, report: Report) -> Material:
    options = recipe.options
    glyphs, negatives = Glyphs(region.alphabet, options.get("glyphs")), options.get("negatives")
    clutter = Clutter(load_photos(negatives, report) if negatives else [])
    images = [image for path in recipe.data for image in read_labels(path, region, report)]
    splits = load_splits(images, region, _locator(recipe.start or DEFAULT), report)
    if not (splits[0].patches or splits[0].crops):
        raise InputError(f"{', '.join(map(str, recipe.data))}: no usable plates to train on")
    labels: list[object] = [
        (image.path.name, label.text, None if label.corners is None else label.corners.tolist())
        for image in images
        for label in image.labels
    ]
    return Material(glyphs, clutter, splits, labels)


def _locator(model: str) -> Locate:
    reader = cache(lambda: PlateReader(model))

    def locate(image: np.ndarray, text: str) -> np.ndarray | None:
        reads = {plate.text: plate for plate in reader().read(image)}
        nearest = difflib.get_close_matches(text, reads, n=1, cutoff=0.55)
        return np.array(reads[nearest[0]].corners, np.float32) if nearest else None

    return locate
