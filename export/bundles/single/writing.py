"""Writing a model's single file, once it has been checked against its Python pipeline."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bitlens.edge.errors import ExportError
from bitlens.edge.files import write_atomically
from bitlens.edge.pipelines import example_for
from bitlens.edge.runtime.model import Model
from bitlens.edge.sources.images import load_image
from bitlens.export.bundles.single.classifier import check_classifier, write_classifier
from bitlens.export.bundles.single.codes.checking import check_codes
from bitlens.export.bundles.single.codes.pipeline import write_codes
from bitlens.export.bundles.single.plates.checking import check_plates
from bitlens.export.bundles.single.plates.pipeline import write_plates
from bitlens.export.bundles.single.running import Run, runner


class _Task(NamedTuple):
    write: Callable[[Model], bytes]
    check: Callable[[Model, Run, np.ndarray], int]  # gives the count of results that it compared


_TASKS = {
    "plates": _Task(write_plates, check_plates),
    "codes": _Task(write_codes, check_codes),
    "classify": _Task(write_classifier, check_classifier),
}


def single_file(model: Model, picture: Path | None = None) -> tuple[bytes, int]:
    """Its content, and the count of results on which it agreed with the model."""
    metadata = model.metadata
    if metadata.task not in _TASKS or metadata.method:
        raise ExportError(
            f"{model.folder}: a model for {metadata.task}"
            + (f" by the {metadata.method} method" if metadata.method else "")
            + f" has no single file: those are for {', '.join(_TASKS)}, by the default method"
        )
    task, image = _TASKS[metadata.task], load_image(picture or example_for(model))
    content = task.write(model)
    return content, task.check(model, runner(content), image)


def write_single(model: Model, folder: Path, picture: Path | None = None) -> tuple[Path, int]:
    content, compared = single_file(model, picture)
    write_atomically(path := folder / f"{model.metadata.task}.onnx", content)
    return path, compared
