"""How fast a model reads on each engine, for `bitlens bench`."""

import itertools
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from bitlens.edge.runtime.network import Network
from bitlens.edge.sources import frames
from bitlens.edge.timing import summarise, timed

_MOST_BYTES = 64_000_000  # of decoded frames, which a small board must hold
_TURN_SECONDS = 0.1


def inputs_for(pipeline: Any, source: str) -> list[np.ndarray]:
    if isinstance(pipeline, Network):
        return [np.zeros((1, *pipeline.input_shape), np.float32)]
    images = []
    for frame in frames(source):
        images.append(frame.image)
        if sum(image.nbytes for image in images) > _MOST_BYTES:
            break
    return images


def latencies_of(pipeline: Any, inputs: list[np.ndarray]) -> Iterator[float]:
    """Each `next` times one more read."""
    read: Callable[..., Any] = pipeline.run if isinstance(pipeline, Network) else pipeline.read
    for image in inputs:
        read(image)  # the first read of each size prepares the engine
    return (timed(read, image)[1] for image in itertools.cycle(inputs))


def in_turns(engines: dict[str, Iterator[float]], seconds: float) -> dict[str, dict[str, float]]:
    """Each engine's figures. They take turns, so that all feel the same heat and the same load."""
    measured: dict[str, list[float]] = {name: [] for name in engines}
    spent = dict.fromkeys(engines, 0.0)
    while spent[name := min(spent, key=spent.__getitem__)] < seconds:
        started = time.monotonic()
        for latency in engines[name]:
            measured[name].append(latency)
            if time.monotonic() - started > min(seconds, _TURN_SECONDS):
                break
        spent[name] += time.monotonic() - started
    return {name: summarise(latencies) for name, latencies in measured.items()}
