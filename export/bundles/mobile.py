"""A bundle for a phone app: fixed-shape TFLite files, JSON and test vectors. See docs/litert.md."""

import json
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import cv2
import numpy as np
from msgspec import structs
from tqdm import tqdm

from bitlens.edge.pipelines import as_record, example_for, open_pipeline
from bitlens.edge.runtime import network
from bitlens.edge.runtime.fixed_shapes import RECORDING, Size, file_name
from bitlens.edge.runtime.metadata import Metadata
from bitlens.edge.runtime.model import Model, refuse_to_overwrite, write_folder
from bitlens.edge.sources.images import load_image
from bitlens.export.bundles.mobile_settings import fixed_shapes, settings_of
from bitlens.export.checking import export_graph, probes
from bitlens.export.folder import read_graphs
from bitlens.export.graph import Graph
from bitlens.export.reference import run_reference

FORMAT = 1
BUNDLE_FILE = "bundle.json"
_MOST_STAGES = 5  # that are recorded of each file


def write_bundle(model: Model, folder: Path, picture: Path | None = None) -> None:
    """The folder is also a model, for the `tflite` engine. It changes only if all succeeds."""
    refuse_to_overwrite(folder)
    graphs, networks = read_graphs(model), {}
    sample = load_image(picture or example_for(model))
    kept = [x for x in model.metadata.files if x.endswith((".json", ".npz"))]
    files, entries = {name: model.read(name) for name in kept}, dict[str, list[Any]]()
    for name, graph in tqdm(graphs.items(), "exporting", delay=2, leave=False):
        fixed = fixed_shapes(model, name, graph)
        networks[name] = structs.replace(model.network(name), fixed=fixed)
        entries[name] = [_add_network(files, name, graph, size) for size in fixed.sizes]
    metadata = structs.replace(model.metadata, networks=networks)
    bundle = {"format": FORMAT} | settings_of(model) | {"networks": entries}
    if model.metadata.task != network.TASK:
        bundle["example"] = _add_example(files, metadata, sample)
    files[BUNDLE_FILE] = (json.dumps(bundle, ensure_ascii=False, indent=1) + "\n").encode()
    write_folder(folder, metadata, files)


def _add_network(files: dict[str, bytes], name: str, graph: Graph, size: Size) -> dict[str, Any]:
    fixed = replace(graph, input_shape=(*size, graph.input_shape[2]), resizable=False)
    files[file := file_name(name, size)] = export_graph(fixed, "tflite")
    probe = probes(fixed)[2]
    return _add_vectors(files, f"check-{Path(file).stem}", file, probe, run_reference(fixed, probe))


def _add_example(files: dict[str, bytes], metadata: Metadata, image: np.ndarray) -> Any:
    """A picture's way through the real pipeline, on the bundle's own files."""
    calls: list[Any] = []
    with tempfile.TemporaryDirectory() as draft:
        write_folder(Path(draft), metadata, files)
        token = RECORDING.set(calls)
        try:
            results = open_pipeline(draft, "tflite", 1).read(image)
        finally:
            RECORDING.reset(token)
    if not results:
        click.echo("nothing was read in the example: give a --picture for fuller vectors", err=True)
    stages: list[Any] = []
    for number, call in enumerate(calls, 1):
        if sum(stage["file"] == call[0] for stage in stages) < _MOST_STAGES:
            stages.append(_add_vectors(files, f"stage-{number:02}", *call))
    files["example.png"] = cv2.imencode(".png", image)[1].tobytes()
    return {"picture": "example.png", "stages": stages, "results": [*map(as_record, results)]}


def _add_vectors(
    files: dict[str, bytes], stem: str, file: str, image: np.ndarray, output: np.ndarray
) -> dict[str, Any]:
    entry: dict[str, Any] = {"file": file}
    for side, tensor in (("input", (image ^ 128).view(np.int8)), ("output", output.astype("<f4"))):
        files[vector := f"{stem}-{side}.bin"] = tensor.tobytes()
        entry[side] = {"shape": [1, *tensor.shape], "type": tensor.dtype.name, "vector": vector}
    return entry
