"""A lane with no vehicle in it, but with people, shadows, headlights and the arm's own motion."""

from collections import Counter
from pathlib import Path
from random import Random

import cv2
from tqdm import tqdm

from benchmarks.gate.simulated_lane import SimulatedLane
from benchmarks.gate.traffic import nuisances
from benchmarks.gate.traffic.street import FPS, Street
from bitlens import PlateReader
from bitlens.edge.sources import frames

_SECONDS_BETWEEN = 5  # on average, so that several often meet


def simulate(
    backdrops: list[Path], seconds: float, folder: Path, seed: int = 0
) -> dict[str, object]:
    """On the drawn road, and then on the last frame of each of these pictures or videos."""
    reader, figures = PlateReader(), dict[str, object]()
    for backdrop in (None, *backdrops):
        site = SimulatedLane(folder, reader)
        for frame in frames(backdrop) if backdrop else ():
            site.road.empty[:] = cv2.resize(frame.image, site.road.empty.shape[1::-1])
        figures[backdrop.name if backdrop else "drawn road"] = disturb(site, seconds, Random(seed))
    return {"seconds_each": seconds} | figures


def disturb(site: SimulatedLane, seconds: float, rng: Random) -> dict[str, int]:
    street, tally = Street(site.road, rng), Counter[str]()
    for _ in tqdm(range(round(seconds * FPS)), "frames", disable=None):
        if rng.random() < 1 / FPS / _SECONDS_BETWEEN:
            (kind,) = rng.choices(("pedestrians", "shadows", "headlights", "arm"), (3, 1, 1, 1))
            tally[kind] += 1
            if kind == "pedestrians":
                metres, pause = rng.uniform(-1, 5), rng.choice((0, 0, 0, 6))
                street.painters.append(nuisances.pedestrian(rng, FPS, metres, pause))
            elif kind == "arm":
                street.pulse()
            else:
                light = nuisances.shadow if kind == "shadows" else nuisances.headlights
                street.painters.append(light(rng, FPS))
        street.step()
        site.film(street.shoot, FPS)
    return {"alerts": len(site.decisions), **tally}
