"""Working with any model's pipeline, whatever its task."""

import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

from bitlens.edge.errors import ModelError
from bitlens.edge.plates.region import Region
from bitlens.edge.runtime import network
from bitlens.edge.runtime.model import Model
from bitlens.edge.tasks import TASKS

EXAMPLES = Path(__file__).with_name("examples")


def open_pipeline(model: str | os.PathLike[str], engine: str = "onnx", threads: int = 1) -> Any:
    """The reader for a model's own task, or a `Network`."""
    if (task := Model(model).metadata.task) == network.TASK:
        return network.Network(model, engine, threads)
    if task not in TASKS:
        raise ModelError(f"{model}: a model for {task}, which this bitlens cannot run")
    return TASKS[task].pipeline.load()(model, engine, threads)


def reads_latin_plates(model: Model) -> bool:
    return model.metadata.task == "plates" and Region.of(model).alphabet.isascii()


def example_for(model: Model) -> Path:
    """A bundled picture, generated, of what the model reads. A user's classes get the car."""
    name = "europe" if reads_latin_plates(model) else model.metadata.task
    return path if (path := EXAMPLES / f"{name}.jpg").exists() else EXAMPLES / "plates.jpg"


def as_record(result: Any) -> dict[str, Any]:
    """A result's fields for JSON. Bytes are given in hexadecimal, and what is None is left out."""
    fields = asdict(result).items()
    return {name: x.hex() if isinstance(x, bytes) else x for name, x in fields if x is not None}
