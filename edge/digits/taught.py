"""Hands that a user has taught the SVM, and that the network alone would take for letters."""

import numpy as np
from msgspec import Struct

from bitlens.edge.digits.cells import FEATURES, NOT_A_DIGIT
from bitlens.edge.learn.kernels import squared_distances
from bitlens.edge.runtime.engines import Engine

_MOST_KEPT = 100
_REACH = 2.0  # in squared distances between neighbouring samples


class Hands(Struct, frozen=True):
    features: list[list[float]] = []
    reach: float = 0  # a squared distance

    def with_more(self, features: np.ndarray) -> "Hands":
        if len(features := np.vstack([np.reshape(self.features, (-1, FEATURES)), features])) < 2:
            return self
        features = features[:: len(features) // _MOST_KEPT + 1]
        nearest = np.sort(squared_distances(features), axis=1)[:, 1]
        return Hands(features.round(3).tolist(), _REACH * float(np.median(nearest)))


class TaughtNetwork:
    """The network, but for never saying that one of these hands is no digit."""

    def __init__(self, engine: Engine, hands: Hands) -> None:
        self._engine, self._features, self._reach = engine, np.array(hands.features), hands.reach

    def run(self, image: np.ndarray) -> np.ndarray:
        outputs = self._engine.run(image).flatten()
        if np.square(self._features - outputs[:FEATURES]).sum(axis=1).min() < self._reach:
            outputs[FEATURES + NOT_A_DIGIT] = -np.inf
        return outputs
