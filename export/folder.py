"""Writes model folders, and reads their graphs back."""

from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from bitlens.edge.errors import ModelError, import_extra
from bitlens.edge.runtime.metadata import InputSize, Metadata, NetworkInfo
from bitlens.edge.runtime.model import SUFFIXES, Model, refuse_to_overwrite, write_folder
from bitlens.export.checking import export_graph
from bitlens.export.graph import Graph

FILE_FORMATS = ("onnx", "qdq", "tflite", "bits")


def write_model(
    folder: Path,
    graphs: dict[str, Graph],
    metadata: Metadata,
    other_files: dict[str, bytes],
    file_formats: Iterable[str] = ("onnx", "tflite", "bits"),
) -> None:
    """Export and check every graph. The folder changes only if all of that succeeds."""
    files = dict(other_files)
    for file_format in file_formats:
        for name, graph in graphs.items():
            files[f"{name}.{SUFFIXES[file_format]}"] = export_graph(graph, file_format)
    networks = {name: _summary(graph) for name, graph in graphs.items()}
    write_folder(folder, replace(metadata, networks=networks), files)


def read_graphs(model: Model) -> dict[str, Graph]:
    if not model.metadata.networks:
        raise ModelError(f"{model.folder}: has no networks to export: it runs on NumPy alone")
    if not model.files_in("onnx"):
        raise ModelError(f"{model.folder}: a mobile bundle: export the model that it came from")
    read_onnx = import_extra("bitlens.export.formats.onnx_description", "export").read_onnx
    return {name: read_onnx(model.read(f"{name}.onnx")) for name in model.metadata.networks}


def convert_model(model: Model, file_format: str, folder: Path) -> None:
    """Copy a model in another format. The ONNX files always go along, as they carry the graph."""
    formats = {"onnx", file_format}
    if folder.resolve() == model.folder.resolve():
        formats |= {each for each in FILE_FORMATS if model.files_in(each)}
    else:
        refuse_to_overwrite(folder)
    networks = {name for each in FILE_FORMATS for name in model.files_in(each)}
    others = {x: model.read(x) for x in model.metadata.files if x not in networks}
    write_model(folder, read_graphs(model), model.metadata, others, sorted(formats))


def _summary(graph: Graph) -> NetworkInfo:
    def widths(bits: Iterable[int | None]) -> str:
        return " ".join(str(width or 32) for width in bits)

    return NetworkInfo(
        InputSize(*graph.input_shape),
        graph.resizable,
        graph.parameter_count(),
        graph.mac_count(),
        widths(conv.weight_bits for conv in graph.convolutions()),
        widths(conv.bits for conv in graph.convolutions()),
    )
