"""From labelled pictures to a plate model folder: `bitlens train plates`."""

from pathlib import Path
from random import Random

import click

from bitlens.edge.cli.console import PATH
from bitlens.edge.errors import Report
from bitlens.edge.plates.default.settings import Settings
from bitlens.edge.plates.reader import TASK
from bitlens.edge.plates.region import REGION_FILE, Region
from bitlens.edge.runtime.model import DEFAULT, Model
from bitlens.quant.quantizers import Bits
from bitlens.quant.runs import devices
from bitlens.quant.runs.options import Defaults, training_command
from bitlens.quant.runs.recipe import Part, Recipe, Training
from bitlens.quant.runs.weights import load_model_weights
from bitlens.quant.tasks.plates.dataset import Split
from bitlens.quant.tasks.plates.default.finder_data import CollageMaker
from bitlens.quant.tasks.plates.default.finder_task import FinderTask
from bitlens.quant.tasks.plates.default.networks import (
    FINDER_SHAPE,
    READER_SHAPE,
    build_networks,
    carry_over,
    networks_of,
    reader_alphabet,
)
from bitlens.quant.tasks.plates.default.reader_data import StripMaker
from bitlens.quant.tasks.plates.default.reader_task import ReaderTask
from bitlens.quant.tasks.plates.progress_report import before_and_after
from bitlens.quant.tasks.plates.rendering.clutter import Clutter
from bitlens.quant.tasks.plates.rendering.glyphs import Glyphs
from bitlens.quant.tasks.plates.rendering.renderer import PlateRenderer
from bitlens.quant.tasks.plates.training_data import (
    REGION_OPTION,
    RENDERING_OPTIONS,
    load_training_data,
)
from bitlens.quant.trainer import Run

PARTS = {
    "finder": Part(FINDER_SHAPE, resizable=True, time_share=0.35),
    "reader": Part(READER_SHAPE, time_share=0.65),
}
_LAYERS_FOR_A_CAMERA = 5
_COLLAGE_PLATE_SCALE = 0.25  # pixels a millimetre; collages show plates at most 108 px wide


def train_plates(recipe: Recipe, folder: Path, report: Report) -> dict[str, Run]:
    """Train or resume, then export to `folder`. Returns how each trained network fared."""
    run, options = Training(TASK, PARTS, recipe, folder), recipe.options
    known = Region.of(run.start or Model(DEFAULT, TASK))
    region = Region.from_file(options["region"]) if options.get("region") else known
    if not (recipe.data or options.get("region")):
        raise click.UsageError("give DATA, or a --region to train on rendered plates alone")
    networks, teachers = build_networks(region, recipe.bits), None
    if options.get("teacher"):
        teacher = Model(options["teacher"], TASK)
        bits = Bits.parse(teacher.metadata.bits)
        load_model_weights(stored := networks_of(teacher, bits), teacher)
        carry_over(stored, teacher, teachers := build_networks(region, bits), region)
    data = load_training_data(recipe, region, report)
    started = networks_of(run.start, recipe.bits) if run.start else networks
    run.begin(started, [*data.labels, region.content])
    if run.start:
        carry_over(started, run.start, networks, region)

    # Crops teach a finder nothing, and generated scenes alone would make it forget real ones.
    is_tuning = region is known and run.start and run.start.metadata.bits == str(recipe.bits)
    keeps_finder = is_tuning and recipe.steps is None and not data.splits[0].scenes
    # A camera's look is learnt in the early layers. The later ones hold what a few photos would
    # make the model forget, such as the other provinces.
    if is_tuning and data.splits[0].is_small:
        for network in networks.values():
            for layer in [*network.children()][_LAYERS_FOR_A_CAMERA:]:
                layer.requires_grad_(False)
    for name, schedule in run.schedules(("finder",) if keeps_finder else ()).items():
        make_task = _finder_task if name == "finder" else _reader_task
        task = make_task(region, data.glyphs, data.clutter, *data.splits)
        task.batch_size *= options.get("batch_scale", 1)
        run.train(name, networks[name], task, schedule, teachers and teachers[name])
    run.save(networks, Settings(alphabet=reader_alphabet(region)), {REGION_FILE: region.content})
    if devices.is_leader():
        models = ({"before": recipe.start} if recipe.start else {}) | {"after": folder}
        renderer = PlateRenderer(region, data.glyphs)
        click.echo("\n".join(before_and_after(models, data.held_out, renderer)))
    return run.runs


def _finder_task(region: Region, glyphs: Glyphs, clutter: Clutter, *splits: Split) -> FinderTask:
    renderer = PlateRenderer(region, glyphs, _COLLAGE_PLATE_SCALE)
    return FinderTask(region, *(CollageMaker(split, renderer, clutter) for split in splits))


def _reader_task(region: Region, glyphs: Glyphs, clutter: Clutter, *splits: Split) -> ReaderTask:
    renderer, validation, rng = PlateRenderer(region, glyphs), splits[1], Random(0)
    maker, held_out = (StripMaker(split, renderer, clutter) for split in splits)
    sets = {
        "photos": [held_out.plain(picture) for picture in validation.patches],
        "crops": [held_out.plain(picture) for picture in validation.crops],
        "rendered": [held_out.rendered(rng, valid_only=True) for _ in range(600)],
        "covered": [held_out.covered(rng) for _ in range(600)],
    }
    return ReaderTask(region, maker, sets)


train = training_command(
    train_plates,
    "Train a plate model and export it.\n\n"
    "Each DATA is a labels.csv set, a CCPD folder, or pictures named after their plate. "
    "With --region there need be none.",
    [*PARTS],
    Defaults("w4a4", minutes=120, fine_tuning_minutes=9),
    click.Option(["--teacher"], metavar="MODEL", help="Also learn from this model's outputs."),
    REGION_OPTION,
    click.Option(
        ["--hosts"], type=PATH, help="Labelled Chinese photos, to hang the region's plates in."
    ),
    click.Option(
        ["--batch-scale"], type=click.IntRange(1, 64), default=1, help="Larger batches, for a GPU."
    ),
    *RENDERING_OPTIONS,
    needs_data=False,
)
