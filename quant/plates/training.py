"""From labelled pictures to a plate model folder."""

import difflib
import json
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
import torch
from torch import nn

from bitlens.edge.errors import InputError
from bitlens.edge.files import write_atomically
from bitlens.edge.model import DEFAULT, Model, fingerprint
from bitlens.edge.plates.labels import LabelledImage, Report, read_labels
from bitlens.edge.plates.reader import TASK, PlateReader
from bitlens.edge.plates.region import REGION_FILE, Region
from bitlens.export.folder import write_model
from bitlens.quant import machines
from bitlens.quant.lowering import lower
from bitlens.quant.plates.clutter import Clutter
from bitlens.quant.plates.dataset import Locate, Split, load_negatives, load_splits
from bitlens.quant.plates.finder_data import CollageMaker
from bitlens.quant.plates.finder_task import FinderTask
from bitlens.quant.plates.glyphs import Glyphs
from bitlens.quant.plates.networks import FINDER_SHAPE, READER_SHAPE, build_networks
from bitlens.quant.plates.reader_data import StripMaker
from bitlens.quant.plates.reader_task import ReaderTask
from bitlens.quant.plates.renderer import PlateRenderer
from bitlens.quant.quantizers import Bits
from bitlens.quant.trainer import Run, Schedule, Task, Trainer
from bitlens.quant.weights import WEIGHTS_FILE, dump_weights, load_model_weights, load_weights

CHECKPOINTS = "checkpoints"
_FINDER_TIME_SHARE = 0.35
_COLLAGE_PLATE_SCALE = 0.25  # pixels a millimetre; collages show plates at most 108 px wide


@dataclass(frozen=True)
class Recipe:
    data: tuple[Path, ...]
    bits: Bits
    schedule: Schedule  # its minutes are for both networks together
    steps: tuple[int, int] | None = None  # of the finder and the reader; 0 leaves one as it is
    start: str | None = None
    teacher: str | None = None
    glyphs: Path | None = None
    negatives: Path | None = None

    def describe(self) -> dict[str, Any]:
        """What decides the result. Only base names, as a model may be passed on to others."""

        def name(path: Path | str | None) -> str | None:
            return None if path is None else Path(path).resolve().name

        return {
            "data": [name(path) for path in self.data],
            "bits": str(self.bits),
            "from": name(self.start),
            "teacher": name(self.teacher),
            "glyphs": name(self.glyphs),
            "negatives": name(self.negatives),
            "learning_rate": self.schedule.learning_rate,
            "seed": self.schedule.seed,
        }


def train_plates(recipe: Recipe, folder: Path, report: Report) -> dict[str, Run]:
    """Train or resume, then export to `folder`. Returns how each trained network fared."""
    start = Model(recipe.start, TASK) if recipe.start else None
    region = Region.of(start or Model(DEFAULT, TASK))
    torch.manual_seed(recipe.schedule.seed)
    networks = _networks(region, recipe.bits, start)
    teachers = None
    if recipe.teacher:
        teacher = Model(recipe.teacher, TASK)
        teachers = _networks(region, Bits.parse(teacher.metadata["bits"]), teacher)
    glyphs = Glyphs(region.alphabet, recipe.glyphs)
    clutter = Clutter(load_negatives(recipe.negatives, report) if recipe.negatives else [])
    images = [image for path in recipe.data for image in read_labels(path, region, report)]
    training, validation = load_splits(images, region, _locator(recipe.start or DEFAULT), report)
    if not (training.patches or training.crops):
        raise InputError(f"{', '.join(map(str, recipe.data))}: no usable plates to train on")
    _claim_checkpoints(folder / CHECKPOINTS, recipe.describe() | {"labels": _digest(images)})

    runs = {}
    for name, schedule in _schedules(recipe, training, start).items():
        make_task = _finder_task if name == "finder" else _reader_task
        task = make_task(region, glyphs, clutter, training, validation)
        checkpoint, mentor = folder / CHECKPOINTS / f"{name}.pt", teachers and teachers[name]
        runs[name] = Trainer(networks[name], task, schedule, checkpoint, mentor).train()
    if machines.is_leader():
        stage = recipe.describe() | {"steps": {name: run.step for name, run in runs.items()}}
        earlier = start.metadata if start else {}
        card = {
            "training_data": list(
                dict.fromkeys([*earlier.get("training_data", []), *stage["data"]])
            ),
            "recipe": [*earlier.get("recipe", []), stage],
        }
        save_model(folder, networks, region, recipe.bits, card)
    return runs


def save_model(
    folder: Path, networks: nn.ModuleDict, region: Region, bits: Bits, card: dict[str, Any]
) -> None:
    weights = dump_weights(networks)
    load_weights(networks, weights)  # so that the saved weights give exactly the saved graphs
    graphs = {
        "finder": lower(networks["finder"], FINDER_SHAPE, resizable=True),
        "reader": lower(networks["reader"], READER_SHAPE),
    }
    write_model(
        folder,
        graphs,
        {"task": TASK, "bits": str(bits), "alphabet": region.alphabet} | card,
        {REGION_FILE: region.content, WEIGHTS_FILE: weights},
    )


def _networks(region: Region, bits: Bits, start: Model | None) -> nn.ModuleDict:
    networks = build_networks(region, bits)
    if start:
        load_model_weights(networks, start)
    return networks


def _schedules(recipe: Recipe, training: Split, start: Model | None) -> dict[str, Schedule]:
    finder_steps, reader_steps = recipe.steps or (None, None)
    if recipe.steps is None and start and not training.scenes:
        # Crops teach a finder nothing, and generated scenes alone would make it forget real ones.
        finder_steps = 0 if start.metadata["bits"] == str(recipe.bits) else None
    plan = {
        "finder": (finder_steps, _FINDER_TIME_SHARE),
        "reader": (reader_steps, 1 - _FINDER_TIME_SHARE),
    }
    plan = {name: entry for name, entry in plan.items() if entry[0] != 0}
    minutes, total = recipe.schedule.minutes, sum(share for _, share in plan.values())
    return {
        name: replace(recipe.schedule, steps=steps, minutes=minutes and minutes * share / total)
        for name, (steps, share) in plan.items()
    }


def _claim_checkpoints(folder: Path, description: dict[str, Any]) -> None:
    """Resuming another run's checkpoints would silently ignore this run's data and options."""
    record, content = folder / "recipe.json", json.dumps(description).encode()
    has_checkpoints = any(folder.glob("*.pt")) and record.exists()
    if machines.from_leader(has_checkpoints and record.read_bytes() != content):
        raise InputError(
            f"{folder}: left by a run with other data or options: "
            f"choose another output folder, or delete this one to start again"
        )
    if machines.is_leader():
        write_atomically(record, content)


def _digest(images: list[LabelledImage]) -> str:
    labels = [
        (image.path.name, label.text, None if label.corners is None else label.corners.tolist())
        for image in images
        for label in image.labels
    ]
    return fingerprint(json.dumps(labels).encode())


def _locator(model: str) -> Locate:
    reader = cache(lambda: PlateReader(model))

    def locate(image: np.ndarray, text: str) -> np.ndarray | None:
        reads = {plate.text: plate for plate in reader().read(image)}
        nearest = difflib.get_close_matches(text, reads, n=1, cutoff=0.55)
        return np.array(reads[nearest[0]].corners, np.float32) if nearest else None

    return locate


def _finder_task(region: Region, glyphs: Glyphs, clutter: Clutter, *splits: Split) -> Task:
    renderer = PlateRenderer(region, glyphs, _COLLAGE_PLATE_SCALE)
    return FinderTask(region, *(CollageMaker(split, renderer, clutter) for split in splits))


def _reader_task(region: Region, glyphs: Glyphs, clutter: Clutter, *splits: Split) -> Task:
    renderer, validation, rng = PlateRenderer(region, glyphs), splits[1], Random(0)
    maker, held_out = (StripMaker(split, renderer, clutter) for split in splits)
    sets = {
        "photos": [held_out.plain(picture) for picture in validation.patches],
        "crops": [held_out.plain(picture) for picture in validation.crops],
        "rendered": [held_out.rendered(rng, valid_only=True) for _ in range(600)],
    }
    return ReaderTask(region, maker, sets)
