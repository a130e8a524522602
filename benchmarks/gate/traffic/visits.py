"""Random traffic with plates cut from real photos, through the real reader."""

import itertools
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from random import Random

import click
import numpy as np

from benchmarks.gate.simulated_lane import Reader, SimulatedLane, neighbours
from benchmarks.gate.traffic.street import FPS
from benchmarks.gate.traffic.trial import BREACHES, Trial
from benchmarks.gate.traffic.vehicles import PlateCut, make_body
from bitlens import PlateReader
from bitlens.edge.cli.console import print_error
from bitlens.edge.geometry import crop_around, quad_size
from bitlens.edge.plates.labels import read_labels
from bitlens.edge.sources.images import load_image
from bitlens.firmware_host.config import LaneConfig

_MANNERS = {
    "straight": 56, "tailgates": 14, "dawdles": 3, "backs_off": 4, "gives_up": 3, "turns_in": 6,
    "backs_out_and_returns": 4, "drives_away": 6, "crosses": 4,
}  # fmt: skip
_PLATES = {"one": 84, "none": 10, "twice": 3, "two": 3}
_LISTED_SHARE = 0.65
_STRETCH = 100  # visits
_SECONDS_BETWEEN_PEDESTRIANS, _SECONDS_BETWEEN_GAPS = 60, 300
_LONGEST_WAIT = 16  # then the driver fetches the guard, alert or no alert


def simulate(sets: list[Path], count: int, folder: Path, seed: int = 0) -> dict[str, object]:
    """In stretches with successive seeds, so that the one with a breach can be run again alone."""
    reader, tally, breaches = PlateReader(), Counter[str](), list[tuple[str, str]]()
    cuts, hours = _cuts(sets, reader, LaneConfig.model_fields["min_plate_width"].default), 0.0
    for stretch, done in enumerate(range(0, count, _STRETCH), seed):
        rng = Random(stretch)
        (site := folder / str(stretch)).mkdir()
        trial = Trial(SimulatedLane(site, reader), rng)
        order = itertools.cycle(rng.sample(cuts, len(cuts)))
        run_traffic(trial, reader, order, min(_STRETCH, count - done), rng)
        tally += trial.tally
        hours += trial.street.now / 3600
        found = [(promise, f"seed {stretch}, {what}") for promise, what in trial.breaches]
        breaches += found
        unaided = f"{tally['let_in_unaided']} of {tally['listed_cars']} unaided"
        click.echo(f"{tally['visits']} visits, {unaided}, new breaches: {found}", err=True)
    broken = Counter(promise for promise, _ in breaches)
    return {
        "photos": len(cuts),
        "simulated_hours": round(hours, 2),
        **{promise: broken[promise] for promise in BREACHES},
        "unaided_share": tally["let_in_unaided"] / max(1, tally["listed_cars"]),
        **dict(sorted(tally.items())),
        "breaches": breaches,
    }


def run_traffic(
    trial: Trial, reader: Reader, cuts: Iterator[PlateCut], count: int, rng: Random
) -> None:
    """Strangers come with every plate that is one character from theirs on the list."""
    day = _day(trial, rng)
    for _ in range(count):
        (manner,) = rng.choices([*_MANNERS], [*_MANNERS.values()])
        (plates,) = rng.choices([*_PLATES], [*_PLATES.values()])
        is_in_convoy = manner == "tailgates" or rng.random() < 0.4
        while not trial.street.has_room_for(manner if is_in_convoy else "crosses"):
            next(day)
        for _ in range(0 if trial.street.vehicles else rng.randint(0, 4 * FPS)):
            next(day)
        first = next(cuts)
        shown = {"one": [first], "none": [], "twice": [first] * 2}.get(plates)
        shown = [first, next(cuts)] if shown is None else shown
        texts = [cut.text for cut in shown]
        if rng.random() > _LISTED_SHARE:
            texts = [x for text in texts[:1] for x in neighbours(reader, text) if x not in texts]
        trial.arrive(make_body(rng, *shown), manner, texts)
    while trial.street.vehicles:
        next(day)
    trial.wait(trial.site.lane.config.rearm_seconds + 3)


def _day(trial: Trial, rng: Random) -> Iterator[None]:
    """One frame at a time, with passers-by, a camera that drops, and a guard."""
    alerted, reaction = 0.0, 2.0
    while True:
        trial.wait(1 / FPS)
        trial.decisions.clear()
        if rng.random() < 1 / FPS / _SECONDS_BETWEEN_PEDESTRIANS:
            trial.send_pedestrian()
        if rng.random() < 1 / FPS / _SECONDS_BETWEEN_GAPS:
            trial.drop_camera(rng.uniform(0.5, 8))
        vehicle = None if trial.street.is_open else trial.standing(1)
        alerted = alerted + 1 / FPS if vehicle and trial.site.lane.waiting() else 0
        if alerted > reaction or (vehicle and trial.standing(_LONGEST_WAIT)):
            trial.help(rng.choice(("open", "open", "allow", "key")))
            alerted, reaction = 0, rng.uniform(1, 4)
        yield


def _cuts(sets: list[Path], reader: Reader, least_width: int) -> list[PlateCut]:
    """Each text once, of the plates that lie within their photo and are wide enough to open."""
    cuts = {}
    for image in (x for path in sets for x in read_labels(path, reader.region, print_error)):
        for label in image.labels:
            if label.corners is None or (width := quad_size(label.corners)[0]) < least_width:
                continue
            photo = load_image(image.path)
            if label.corners.min() >= 0 and (label.corners <= photo.shape[1::-1]).all():
                cut, corners = crop_around(photo, label.corners, np.array([0.4, 0.12]) * width)
                cuts[label.text] = PlateCut(label.text, cut.copy(), corners)
    return [*cuts.values()]
