"""From labelled photos to a joint model folder: `bitlens train joint`."""

from pathlib import Path

from bitlens.edge.errors import Report
from bitlens.edge.plates.joint.pipeline import METHOD, JointSettings
from bitlens.edge.plates.joint.pooling import COLUMNS, ROWS, layout_of
from bitlens.edge.plates.reader import TASK
from bitlens.edge.plates.region import REGION_FILE, Region
from bitlens.edge.runtime.model import DEFAULT, Model
from bitlens.quant.runs.options import Defaults, training_command
from bitlens.quant.runs.recipe import Part, Recipe, Stage, Training
from bitlens.quant.tasks.plates.joint.networks import FEATURES, Joint, carry_over
from bitlens.quant.tasks.plates.joint.task import LEARNERS, CloseCollageMaker, JointTask
from bitlens.quant.tasks.plates.rendering.renderer import PlateRenderer
from bitlens.quant.tasks.plates.training_data import (
    REGION_OPTION,
    RENDERING_OPTIONS,
    load_training_data,
)
from bitlens.quant.trainer import Run

_STAGES = {
    "text": Stage(time_share=0.3),
    "box": Stage(time_share=0.1),
    "both": Stage(time_share=0.6, rate_factor=0.75),
}
_PLATE_SCALE = 0.35  # pixels a millimetre


def parts_of(region: Region) -> dict[str, Part]:
    return {
        "backbone": Part((416, 416, 3), resizable=True),
        "box": Part((52, 52, FEATURES), resizable=True),
        "text": Part((ROWS, COLUMNS * len(layout_of(region).cells), FEATURES)),
    }


def train_joint(recipe: Recipe, folder: Path, report: Report) -> dict[str, Run]:
    known, given = Region.of(Model(recipe.start or DEFAULT, TASK)), recipe.options.get("region")
    region = Region.from_file(given) if given else known
    run = Training(TASK, parts_of(region), recipe, folder, METHOD)
    network = Joint(region, recipe.bits)
    data = load_training_data(recipe, region, report)
    run.begin(started := Joint(known, recipe.bits), [*data.labels, region.content])
    if run.start:
        carry_over(started, known, network, region)
    # Each softmax looks at one place, so rendered characters must keep to theirs.
    renderer = PlateRenderer(region, data.glyphs, _PLATE_SCALE, irregular_share=0)
    makers = [CloseCollageMaker(split, renderer, data.clutter) for split in data.splits]
    for stage, schedule in run.schedules(stages=_STAGES).items():
        for name, part in network.items():
            part.requires_grad_(name in LEARNERS[stage])
        run.train(stage, network, JointTask(region, network, stage, *makers), schedule)
    run.save(network, JointSettings(alphabet=region.alphabet), {REGION_FILE: region.content})
    return run.runs


train = training_command(
    train_joint,
    "Train the joint plate network in three stages, and export it.\n\n"
    "DATA is as for `train plates`, and needs whole photos.",
    [*_STAGES],
    Defaults("w1a3", minutes=60, fine_tuning_minutes=10),
    REGION_OPTION,
    *RENDERING_OPTIONS,
)
