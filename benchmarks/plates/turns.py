"""Plate readers that take turns on the same decoded photos, timed by their thread's CPU time."""

import time
from collections.abc import Callable, Mapping

import numpy as np

from bitlens.edge.plates.labels import LabelledImage
from bitlens.edge.plates.reader import Plate
from bitlens.edge.plates.scoring import Score
from bitlens.edge.sources.images import load_image

_TURN = 10


def scored_in_turns(
    readers: Mapping[str, Callable[[np.ndarray], list[Plate]]], images: list[LabelledImage]
) -> tuple[dict[str, Score], dict[str, float]]:
    """Each reader's score, and its mean milliseconds for a photo."""
    scores, seconds = {name: Score() for name in readers}, dict.fromkeys(readers, 0.0)
    for start in range(0, len(images), _TURN):
        turn = [(x, load_image(x.path)) for x in images[start : start + _TURN]]
        for name, read in readers.items():
            for image, picture in turn:
                started = time.thread_time()
                plates = read(picture)
                seconds[name] += time.thread_time() - started
                scores[name].add(image, plates)
    return scores, {name: 1000 * spent / len(images) for name, spent in seconds.items()}
