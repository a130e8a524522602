"""From labelled pictures to a plate model folder."""

from pathlib import Path
from random import Random

from bitlens.edge.errors import ModelError, Report
from bitlens.edge.model import DEFAULT, Model
from bitlens.edge.plates.reader import TASK
from bitlens.edge.plates.region import REGION_FILE, Region
from bitlens.quant.plates.clutter import Clutter
from bitlens.quant.plates.dataset import Split
from bitlens.quant.plates.finder_data import CollageMaker
from bitlens.quant.plates.finder_task import FinderTask
from bitlens.quant.plates.glyphs import Glyphs
from bitlens.quant.plates.material import load_material
from bitlens.quant.plates.networks import FINDER_SHAPE, READER_SHAPE, build_networks
from bitlens.quant.plates.reader_data import StripMaker
from bitlens.quant.plates.reader_task import ReaderTask
from bitlens.quant.plates.renderer import PlateRenderer
from bitlens.quant.quantizers import Bits
from bitlens.quant.recipe import Part, Recipe, Training
from bitlens.quant.trainer import Run, Task
from bitlens.quant.weights import load_model_weights

PARTS = {
    "finder": Part(FINDER_SHAPE, resizable=True, time_share=0.35),
    "reader": Part(READER_SHAPE, time_share=0.65),
}
_COLLAGE_PLATE_SCALE = 0.25  # pixels a millimetre; collages show plates at most 108 px wide


def train_plates(recipe: Recipe, folder: Path, report: Report) -> dict[str, Run]:
    """Train or resume, then export to `folder`. Returns how each trained network fared."""
    run, options = Training(TASK, PARTS, recipe, folder), recipe.options
    if run.start and "method" in run.start.metadata:
        raise ModelError(f"{run.start.folder}: a joint model: train it with `bitlens train joint`")
    region = Region.of(run.start or Model(DEFAULT, TASK))
    networks, teachers = build_networks(region, recipe.bits), None
    if options.get("teacher"):
        teacher = Model(options["teacher"], TASK)
        teachers = build_networks(region, Bits.parse(teacher.metadata["bits"]))
        load_model_weights(teachers, teacher)
    material = load_material(recipe, region, report)
    run.begin(networks, material.labels)

    # Crops teach a finder nothing, and generated scenes alone would make it forget real ones.
    is_tuning = run.start and run.start.metadata["bits"] == str(recipe.bits)
    keeps_finder = is_tuning and recipe.steps is None and not material.splits[0].scenes
    for name, schedule in run.schedules(("finder",) if keeps_finder else ()).items():
        make_task = _finder_task if name == "finder" else _reader_task
        task = make_task(region, material.glyphs, material.clutter, *material.splits)
        run.train(name, networks[name], task, schedule, teachers and teachers[name])
    run.save(networks, {"alphabet": region.alphabet}, {REGION_FILE: region.content})
    return run.runs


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
