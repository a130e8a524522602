"""`bitlens train plates`."""

import click

from bitlens.quant.options import Defaults, training_command
from bitlens.quant.plates.material import MATERIAL_OPTIONS
from bitlens.quant.plates.training import PARTS, train_plates

train = training_command(
    train_plates,
    "Train a plate model and export it.\n\n"
    "Each DATA is a labels.csv set, a CCPD folder, or pictures named after their plate.",
    [*PARTS],
    Defaults("w4a4", minutes=120, fine_tuning_minutes=10),
    click.Option(["--teacher"], metavar="MODEL", help="Also learn from this model's outputs."),
    *MATERIAL_OPTIONS,
)
