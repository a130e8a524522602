"""`bitlens train plates`."""

from pathlib import Path

import click

from bitlens.edge.console import FOLDER, PATH, Problems, printable
from bitlens.edge.errors import InputError
from bitlens.edge.model import METADATA_FILE
from bitlens.quant import machines
from bitlens.quant.plates.training import CHECKPOINTS, Recipe, train_plates
from bitlens.quant.quantizers import Bits
from bitlens.quant.trainer import Schedule

_POSITIVE = click.FloatRange(0, min_open=True)
_MINUTES = {"new": 120.0, "fine-tune": 10.0}
_RATES = {"new": 4e-3, "fine-tune": 3e-4}


def _parsed_bits(context: click.Context, parameter: click.Parameter, text: str) -> Bits:
    try:
        return Bits.parse(text)
    except InputError as error:
        raise click.BadParameter(str(error)) from error


@click.command()
@click.argument("data", metavar="DATA...", nargs=-1, required=True, type=PATH)
@click.option("-o", "--output", type=FOLDER, required=True, help="The model folder to write.")
@click.option("--bits", default="w4a4", callback=_parsed_bits, help="w1a1 to w8a8, or float.")
@click.option("--from", "start", metavar="MODEL", help="Start from this model, such as default.")
@click.option("--teacher", metavar="MODEL", help="Also learn from this model's outputs.")
@click.option("--minutes", type=_POSITIVE, help="Time budget.  [default: 120, or 10 with --from]")
@click.option(
    "--steps",
    nargs=2,
    type=click.IntRange(0),
    metavar="FINDER READER",
    help="Steps for each network, in place of the default time budget. 0 skips one.",
)
@click.option("--learning-rate", type=_POSITIVE, help="[default: 0.004, or 0.0003 with --from]")
@click.option("--glyphs", type=FOLDER, help="Render plates from these glyphs, not from fonts.")
@click.option("--negatives", type=FOLDER, help="Pictures that hold no plate.")
@click.option("--seed", default=0)
@click.option("--workers", type=click.IntRange(0), default=0, help="Processes that make batches.")
def train(
    data: tuple[Path, ...],
    output: Path,
    bits: Bits,
    start: str | None,
    teacher: str | None,
    minutes: float | None,
    steps: tuple[int, int] | None,
    learning_rate: float | None,
    glyphs: Path | None,
    negatives: Path | None,
    seed: int,
    workers: int,
) -> None:
    """Train a plate model and export it. Run the same command again to resume.

    Each DATA is a labels.csv set, a CCPD folder, or a folder of pictures named after their plate.
    """
    if steps and 0 in steps and not start:
        raise click.UsageError("0 steps would leave a network untrained: add --from")
    if (output / METADATA_FILE).exists() and not (output / CHECKPOINTS).exists():
        raise InputError(f"{output}: already holds a model: choose another folder")
    mode = "fine-tune" if start else "new"
    schedule = Schedule(
        minutes=minutes or (None if steps else _MINUTES[mode]),
        learning_rate=learning_rate or _RATES[mode],
        seed=seed,
        workers=workers,
    )
    recipe, problems = (
        Recipe(data, bits, schedule, steps, start, teacher, glyphs, negatives),
        Problems(),
    )
    with machines.process_group():
        runs = train_plates(recipe, output, problems.report)
        if machines.is_leader():
            for name, run in runs.items():
                scores = [
                    f"{k} {v:.1%}" for k, v in run.history[-1].items() if k not in ("step", "loss")
                ]
                click.echo(f"{name}: {run.step:,} steps; held out: {', '.join(scores)}")
            click.echo(f"wrote {printable(output)}; use it with --model {printable(output)}")
    if problems.count:
        click.echo(f"{problems.count} inputs were left out, as listed above", err=True)
    problems.exit()
