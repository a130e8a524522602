"""Fitting the digit SVM on a network's features. It needs no torch, so it runs on a board."""

from pathlib import Path
from random import Random
from typing import Any

import numpy as np
from msgspec import structs

from bitlens.edge.digits.cells import NOT_A_DIGIT
from bitlens.edge.digits.distortion import distort
from bitlens.edge.digits.reader import SVM_FILE, DigitReader
from bitlens.edge.digits.recognition import run_network
from bitlens.edge.digits.samples import Samples
from bitlens.edge.digits.taught import Hands
from bitlens.edge.learn import SVC, ParticleSwarmSearch
from bitlens.edge.runtime.engines import Engine
from bitlens.edge.runtime.model import write_folder

_MOST_DISTORTED, _MOST_PLAIN = 6000, 3000
_MOST_COPIES, _ODD_COPIES = 20, 40
_GAMMA_LEEWAY = 1.5
# Ties go to the smaller C, and below 1 nearly every sample would be kept as a support vector.
_SEARCH: dict[str, Any] = {"C_range": (1.0, 300.0), "cv": 3, "max_samples": 1200, "patience": 3}


def svm_samples(engine: Engine, samples: Samples, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Features and labels to fit on. A margin shows only where there are mistakes to make, so
    these are the samples that the network is least sure of, and distorted copies."""
    rng, (features, chances) = Random(seed), run_network(engine, samples.cells)
    hardest = np.argsort(chances[np.arange(len(samples)), samples.labels])[:_MOST_PLAIN]
    order = rng.sample(range(len(samples)), len(samples))
    copied = np.resize(order, min(_MOST_DISTORTED, _MOST_COPIES * len(samples)))
    copies = np.stack([distort(rng, cell) for cell in samples.cells[copied]])
    features = np.vstack([features[hardest], run_network(engine, copies)[0]])
    return features, samples.labels[np.hstack([hardest, copied])]


def tune_svm(features: np.ndarray, labels: np.ndarray, seed: int, **ranges: Any) -> SVC:
    search = ParticleSwarmSearch(**_SEARCH, **ranges, random_state=seed)
    return search.fit(features, labels).best_estimator_


def refit(reader: DigitReader, samples: Samples, seed: int) -> SVC:
    """An SVM for a user's samples. The old one's support vectors stand for all that it learnt."""
    (features, labels), old = svm_samples(reader.engine, samples, seed), reader.svm
    old_labels = old.classes_.repeat(old.n_support_)
    # Those are all hard cases, and would choose a kernel too narrow to reach the easy ones.
    near = old.gamma_ and (old.gamma_ / _GAMMA_LEEWAY, old.gamma_ * _GAMMA_LEEWAY)
    together = np.vstack([old.support_vectors_, features]), np.hstack([old_labels, labels])
    return tune_svm(*together, seed, gamma_range=near)


def _hands_with(reader: DigitReader, samples: Samples, seed: int) -> Hands:
    rng, (_, chances) = Random(seed), run_network(reader.engine, samples.cells)
    if not len(odd := samples.cells[chances[:, NOT_A_DIGIT] > 0.5]):
        return reader.settings.hands
    copies = np.stack([*odd, *(distort(rng, x) for x in rng.choices(odd, k=_ODD_COPIES))])
    return reader.settings.hands.with_more(run_network(reader.engine, copies)[0])


def save_refitted(
    reader: DigitReader, samples: Samples, data: tuple[Path, ...], seed: int, folder: Path
) -> None:
    model, svm = reader.model, refit(reader, samples, seed)
    settings = structs.replace(reader.settings, hands=_hands_with(reader, samples, seed))
    files = {name: model.read(name) for name in model.metadata.files} | {SVM_FILE: svm.to_bytes()}
    stage = {"data": [path.resolve().name for path in data], "refitted": SVM_FILE, "seed": seed}
    write_folder(
        folder,
        structs.replace(model.metadata.trained(model.metadata, stage), settings=settings),
        files,
    )
