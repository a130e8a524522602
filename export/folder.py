"""Writes model folders, and reads their graphs back."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from bitlens.edge.errors import InputError, import_extra
from bitlens.edge.files import staged_folder
from bitlens.edge.model import FORMAT, METADATA_FILE, Model, fingerprint
from bitlens.export.checking import export_graph
from bitlens.export.graph import Graph

FILE_FORMATS = ("onnx", "tflite")


def write_model(
    folder: Path,
    graphs: dict[str, Graph],
    metadata: dict[str, Any],
    other_files: dict[str, bytes],
    file_formats: Iterable[str] = FILE_FORMATS,
) -> None:
    """Export and check every graph. The folder changes only if all of that succeeds."""
    files = dict(other_files)
    for file_format in file_formats:
        for name, graph in graphs.items():
            files[f"{name}.{file_format}"] = export_graph(graph, file_format)
    metadata = {"format": FORMAT} | metadata
    metadata["networks"] = {name: _summary(graph) for name, graph in graphs.items()}
    metadata["files"] = {name: fingerprint(files[name]) for name in sorted(files)}
    files[METADATA_FILE] = (json.dumps(metadata, indent=1, ensure_ascii=False) + "\n").encode()
    with staged_folder(folder) as stage:
        for name, content in files.items():
            (stage / name).write_bytes(content)


def read_graphs(model: Model) -> dict[str, Graph]:
    read_onnx = import_extra("bitlens.export.onnx_reader", "export").read_onnx
    return {name: read_onnx(model.read(f"{name}.onnx")) for name in model.metadata["networks"]}


def convert_model(model: Model, file_format: str, folder: Path) -> None:
    """Copy a model in another format. The ONNX files always go along, as they carry the graph."""
    listed = model.metadata["files"]
    formats = {"onnx", file_format}
    if folder.resolve() == model.folder.resolve():
        formats |= {Path(name).suffix[1:] for name in listed} & set(FILE_FORMATS)
    elif (folder / METADATA_FILE).exists():
        raise InputError(f"{folder}: already holds a model: choose another folder")
    others = {x: model.read(x) for x in listed if Path(x).suffix[1:] not in FILE_FORMATS}
    write_model(folder, read_graphs(model), model.metadata, others, sorted(formats))


def _summary(graph: Graph) -> dict[str, Any]:
    def widths(bits: Iterable[int | None]) -> str:
        return " ".join(str(width or 32) for width in bits)

    return {
        "input": dict(zip(("height", "width", "channels"), graph.input_shape, strict=True)),
        "resizable": graph.resizable,
        "parameters": graph.parameter_count(),
        "macs": graph.mac_count(),
        "weight_bits": widths(conv.weight_bits for conv in graph.convolutions()),
        "activation_bits": widths(conv.bits for conv in graph.convolutions()),
    }
