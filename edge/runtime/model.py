"""A model folder: networks in each format, and the metadata that lists them."""

import hashlib
import json
import os
from pathlib import Path
from typing import TypeVar

import msgspec

from bitlens.edge.errors import InputError, ModelError, one_line
from bitlens.edge.files import staged_folder
from bitlens.edge.runtime.engines import Engine, engine_format, open_engine
from bitlens.edge.runtime.fixed_shapes import FixedShapes
from bitlens.edge.runtime.metadata import FORMAT, Metadata, NetworkInfo

METADATA_FILE = "model.json"
SHIPPED_MODELS = Path(__file__).parents[1] / "models"
DEFAULT = "default"
# By file format.
SUFFIXES = {"onnx": "onnx", "qdq": "qdq.onnx", "tflite": "tflite", "bits": "bits", "npz": "npz"}
Settings = TypeVar("Settings", bound=msgspec.Struct)


def fingerprint(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def shipped_models() -> list[str]:
    return sorted(path.name for path in SHIPPED_MODELS.iterdir())


def shipped_folder(name: str, task: str | None) -> Path:
    return SHIPPED_MODELS / ((task or "plates") if name == DEFAULT else name)


class Model:
    """Opens a shipped model by name, or anyone's by path. With a task, it must be for that task."""

    def __init__(self, model: str | os.PathLike[str] = DEFAULT, task: str | None = None) -> None:
        names = [DEFAULT, *shipped_models()]
        # A folder that the user trained wins over a shipped model of the same name.
        is_own = model != DEFAULT and Path(model, METADATA_FILE).exists()
        self.is_shipped = model in names and not is_own
        self.folder = shipped_folder(str(model), task) if self.is_shipped else Path(model)
        if not self.folder.is_dir():
            raise ModelError(
                f"{model}: not a model folder, nor a shipped model ({', '.join(names)})"
            )
        self.metadata = self._read_metadata()
        if task and self.metadata.task != task:
            raise ModelError(f"{self.folder}: a model for {self.metadata.task}, not for {task}")

    @property
    def name(self) -> str:
        return self.folder.resolve().name

    def read(self, name: str) -> bytes:
        """One of the model's files. A changed byte would give wrong results, so it is checked."""
        path = self.folder / name
        if name not in self.metadata.files or path.name != name:
            raise ModelError(f"{path}: not part of this model")
        try:
            content = path.read_bytes()
        except OSError as error:
            raise ModelError(f"{path}: {one_line(error)}") from error
        if fingerprint(content) != self.metadata.files[name]:
            raise ModelError(f"{path}: damaged or replaced: it does not match {METADATA_FILE}")
        return content

    def settings(self, kind: type[Settings]) -> Settings:
        """The task's own keys, checked against their types."""
        try:
            return msgspec.convert(self.metadata.settings, kind)
        except msgspec.ValidationError as error:
            raise ModelError(f"{self.folder / METADATA_FILE}: damaged: {error}") from error

    def network(self, name: str) -> NetworkInfo:
        if name not in self.metadata.networks:
            raise ModelError(f"{self.folder / METADATA_FILE}: damaged: it lists no {name} network")
        return self.metadata.networks[name]

    def engine(self, network: str, engine: str, threads: int) -> Engine:
        file_format = engine_format(engine)
        name, entry = f"{network}.{SUFFIXES[file_format]}", self.network(network)
        if entry.fixed and file_format != "tflite":
            raise ModelError(f"{self.folder}: a mobile bundle, which runs on the tflite engine")
        if entry.fixed:
            return FixedShapes(
                network, entry.fixed, lambda x: open_engine(self.read(x), engine, threads)
            )
        if name not in self.metadata.files:
            raise ModelError(
                f"{self.folder}: has no {name}: write it with bitlens export --to {file_format}"
            )
        return open_engine(self.read(name), engine, threads)

    def byte_count(self, file_format: str) -> int:
        return sum(len(self.read(name)) for name in self.files_in(file_format))

    def bytes_on(self, engine: str) -> int:
        """Of the files that it loads to run on this engine."""
        return self.byte_count(engine_format(engine)) + self.byte_count("npz")

    def files_in(self, file_format: str) -> list[str]:
        return [x for x in self.metadata.files if x.partition(".")[2] == SUFFIXES[file_format]]

    def _read_metadata(self) -> Metadata:
        path = self.folder / METADATA_FILE
        try:
            metadata = json.loads(path.read_bytes())
        except FileNotFoundError as error:
            raise ModelError(f"{self.folder}: not a bitlens model: no {METADATA_FILE}") from error
        except (OSError, ValueError) as error:
            raise ModelError(f"{path}: damaged: {one_line(error)}") from error
        if not isinstance(metadata, dict) or not isinstance(metadata.get("format"), int):
            raise ModelError(f"{path}: not a bitlens model: it has no format version")
        if metadata["format"] != FORMAT:
            raise ModelError(
                f"{path}: format {metadata['format']}, but this bitlens reads {FORMAT}"
            )
        try:
            return Metadata.from_values(metadata)
        except msgspec.ValidationError as error:
            raise ModelError(f"{path}: damaged: {error}") from error


def write_folder(folder: Path, metadata: Metadata, files: dict[str, bytes]) -> None:
    """Write a model. The folder changes only if every file can be written."""
    fingerprints = {name: fingerprint(files[name]) for name in sorted(files)}
    description = msgspec.structs.replace(metadata, files=fingerprints).as_json()
    with staged_folder(folder) as stage:
        for name, content in (files | {METADATA_FILE: description}).items():
            (stage / name).write_bytes(content)


def refuse_to_overwrite(folder: Path) -> None:
    if (folder / METADATA_FILE).exists():
        raise InputError(f"{folder}: already holds a model: choose another folder")
