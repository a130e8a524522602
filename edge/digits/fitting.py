"""Fitting the digit SVM on a network's features. It needs no torch, so it runs on a board."""

from pathlib import Path
from random import Random

import numpy as np

from bitlens.edge.digits.distortion import distort
from bitlens.edge.digits.reader import SVM_FILE, DigitReader, run_network
from bitlens.edge.digits.samples import Samples
from bitlens.edge.engines import Engine
from bitlens.edge.learn import SVC, ParticleSwarmSearch
from bitlens.edge.model import model_card, write_folder

_SVM_SAMPLES = 6000
_SEARCH_SAMPLES = 1000
_MOST_COPIES = 20


def distorted_features(
    engine: Engine, samples: Samples, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Features and labels to fit on. A network has learnt its own samples by heart, and a margin
    shows only where there are mistakes to make, so these are of distorted copies."""
    rng = Random(seed)
    order = rng.sample(range(len(samples)), len(samples))
    chosen = np.resize(order, min(_SVM_SAMPLES, _MOST_COPIES * len(samples)))
    cells = np.stack([distort(rng, cell) for cell in samples.cells[chosen]])
    return run_network(engine, cells)[0], samples.labels[chosen]


def tune_svm(features: np.ndarray, labels: np.ndarray, seed: int) -> SVC:
    search = ParticleSwarmSearch(max_samples=_SEARCH_SAMPLES, random_state=seed)
    return search.fit(features, labels).best_estimator_


def refit(reader: DigitReader, samples: Samples, seed: int) -> SVC:
    """An SVM for a user's samples. The old one's support vectors stand for all that it learnt."""
    features, labels = distorted_features(reader.engine, samples, seed)
    old = reader.svm
    return tune_svm(
        np.vstack(
            [
                old.support_vectors_,
                features,
                run_network(reader.engine, samples.cells[:_SVM_SAMPLES])[0],
            ]
        ),
        np.hstack([old.classes_.repeat(old.n_support_), labels, samples.labels[:_SVM_SAMPLES]]),
        seed,
    )


def save_refitted(
    reader: DigitReader, svm: SVC, data: tuple[Path, ...], seed: int, folder: Path
) -> None:
    model = reader.model
    files = {name: model.read(name) for name in model.metadata["files"]} | {
        SVM_FILE: svm.to_bytes()
    }
    stage = {"data": [path.resolve().name for path in data], "refitted": SVM_FILE, "seed": seed}
    write_folder(folder, model.metadata | model_card(model, stage), files)
