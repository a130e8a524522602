"""`ImageClassifier` in ONNX."""

import cv2
import numpy as np

from bitlens.edge.classify.classifier import (
    MOST_LABELS,
    NETWORK,
    ClassifierSettings,
    ImageClassifier,
)
from bitlens.edge.errors import ExportError
from bitlens.edge.geometry import OVERSAMPLED
from bitlens.edge.runtime.model import Model
from bitlens.export.bundles.single import pictures
from bitlens.export.bundles.single.running import Run
from bitlens.export.bundles.single.texts import as_texts, code_points
from bitlens.export.bundles.single.tracing import Tensor, branch, constant, network, op, traced
from bitlens.export.folder import read_graphs

_TOLERANCE = 2e-3


def write_classifier(model: Model) -> bytes:
    graph = pictures.for_rgb(read_graphs(model)[NETWORK])
    labels, side = code_points(model.settings(ClassifierSettings).classes), graph.input_shape[0]
    count = min(MOST_LABELS, len(labels))

    def read(image: Tensor) -> dict[str, Tensor]:
        picture = op.Unsqueeze(image, [0])
        size = pictures.size_of(picture)
        factor = pictures.halvings_for(2 * side / size.reduced("Min"))
        planes = pictures.surroundings(picture, size * 0, size, factor)[0]

        def stretched(times: int) -> list[Tensor]:
            sides = [1, 3, side * times, side * times]
            return [pictures.averaged(op.Resize(planes, None, None, sides, mode="linear"), times)]

        is_wide = op.Shape(planes)[3].to(np.float32) >= OVERSAMPLED * side
        (square,) = branch(is_wide, lambda: stretched(2), lambda: stretched(1))
        chances = op.Softmax(network(graph, pictures.as_picture(square)).reshape(-1))
        confidences, places = chances.top([count])
        return {"label": constant(labels)[places], "confidence": confidences}

    shapes = {"label": (count, labels.shape[1]), "confidence": (count,)}
    return traced(read, pictures.ANY_PICTURE | shapes)


def check_classifier(model: Model, run: Run, picture: np.ndarray) -> int:
    """On pictures that both shrink to the same pixels, the chances must be the same."""
    classifier, side = ImageClassifier(model.folder), model.network(NETWORK).input.height
    square, compared = cv2.resize(picture, (side, side)), 0
    for times in (1, 2, 8):
        image = square.repeat(times, 0).repeat(times, 1)
        outputs, expected = run(image), classifier.read(image)
        chances = dict(zip(as_texts(outputs["label"]), outputs["confidence"], strict=True))
        for label in expected:
            # One that is left out may have tied with the last.
            chance = chances.get(label.label, min(chances.values()))
            if abs(chance - label.confidence) > _TOLERANCE:
                raise ExportError(f"the file gives {chance:.2f}, and the model {label.caption}")
        compared += len(expected)
    return compared
