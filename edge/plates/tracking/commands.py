"""`bitlens watch`."""

import signal
import sys
from contextlib import ExitStack, closing
from datetime import datetime
from pathlib import Path
from typing import Any

import click
from tqdm import tqdm

from bitlens.edge.cli.batch import PictureFolder
from bitlens.edge.cli.console import FOLDER, Problems, json_option, model_options
from bitlens.edge.errors import InputError
from bitlens.edge.plates.sighting import SURE
from bitlens.edge.plates.tracking import printing
from bitlens.edge.plates.tracking.marked_videos import MarkedVideos
from bitlens.edge.plates.tracking.passages import (
    GAP_SECONDS,
    SCANS_PER_SECOND,
    Passage,
    PlateTracker,
)
from bitlens.edge.plates.tracking.zone import Points, Zone


def _zone(context: click.Context, parameter: click.Parameter, text: str | None) -> Points | None:
    if text is None:
        return None
    try:
        numbers = [float(x) for x in text.replace(",", " ").split()]
        Zone(points := [*zip(numbers[::2], numbers[1::2], strict=True)])
    except InputError as error:
        raise click.BadParameter(str(error)) from error
    except ValueError as error:
        raise click.BadParameter("give pairs of fractions, such as 0,0.5,1,1") from error
    return points


@click.command(epilog="A SOURCE is a video, a folder of them, a camera index, picamera, or a URL.")
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@json_option
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV, for a spreadsheet.")
@click.option(
    "--zone",
    callback=_zone,
    metavar="X,Y,X,Y...",
    help="Where plates count, in fractions of the picture: a box's two corners, or a polygon.",
)
@click.option(
    "--min-confidence", type=click.FloatRange(0, 1), default=SURE, help="Of a passage to print."
)
@click.option(
    "--gap-seconds",
    type=click.FloatRange(1),
    default=GAP_SECONDS,
    help="How long a vehicle may be out of sight within one passage.",
)
@click.option(
    "--scans-per-second",
    type=click.FloatRange(1),
    default=SCANS_PER_SECOND,
    help="How often to search for new plates.",
)
@click.option("--crops", type=FOLDER, help="Save each passage's plate in this folder.")
@click.option("--pictures", type=FOLDER, help="Save each passage's best frame in this folder.")
@click.option("--draw", type=FOLDER, help="Save a marked video of each source in this folder.")
@model_options
def watch(
    sources: tuple[str, ...],
    as_json: bool,
    as_csv: bool,
    crops: Path | None,
    pictures: Path | None,
    draw: Path | None,
    **options: Any,
) -> None:
    """Print one line for each vehicle in videos and cameras."""
    if as_json and as_csv:
        raise click.UsageError("choose --json or --csv")
    tracker, problems = PlateTracker(**options), Problems()
    folders = {}
    for name, folder in (("crop", crops), ("picture", pictures)):
        if folder:
            folder.mkdir(parents=True, exist_ok=True)  # a bad one shows now, not at the first car
            folders[name] = PictureFolder(folder, name)
    show = printing.print_as_json if as_json else printing.print_as_text
    if as_csv:
        printing.print_csv_heading(folders)
        show = printing.print_as_csv
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that videos are finished
    with ExitStack() as stack:
        progress = stack.enter_context(tqdm(unit=" frames", delay=2, disable=None, leave=False))
        videos = stack.enter_context(closing(MarkedVideos(draw, tracker.zone))) if draw else None
        passages = tracker.watch(
            *sources,
            on_error=problems.report,
            on_frame=videos.add if videos else None,
            on_progress=progress.update,
        )
        for passage in stack.enter_context(closing(passages)):
            files = {name: _save(passage, name, folder) for name, folder in folders.items()}
            if sys.stdout.isatty():
                progress.clear()
            show(passage, files)
    problems.exit()


def _save(passage: Passage, part: str, folder: PictureFolder) -> str:
    when = f"{passage.start:09.2f}"
    if passage.is_live:
        when = f"{datetime.fromtimestamp(passage.start):%Y%m%d-%H%M%S}"
    tag = f"{when}.{passage.text}.{part}"
    return str(folder.save(passage.source, getattr(passage, part), tag=tag))
