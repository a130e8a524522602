"""The graph as JSON in its ONNX file's metadata, so that exporting it again needs no torch.

A node is its operator's name and its fields. An array is given as the name of the constant that
holds it, and its own shape.
"""

import json
import math
from dataclasses import fields
from typing import Any, get_type_hints

import numpy as np
import onnx
from onnx import helper, numpy_helper

from bitlens.edge.runtime.operators.node import operator_named, with_tuples
from bitlens.export.formats.onnx_file import OnnxFile
from bitlens.export.formats.packing import unpack_levels
from bitlens.export.graph import Conv, Graph, Node

_KEY = "bitlens.graph"


def describe(file: OnnxFile, model: onnx.ModelProto) -> None:
    """Add the description to a finished model, with any array that its operators do not hold."""

    def value(node: Node, name: str) -> object:
        found = getattr(node, name)
        if not isinstance(found, np.ndarray):
            return found
        return [file.arrays.get((node.name, name)) or file.array(node, name), found.shape]

    graph = file.graph
    nodes = [
        {"op": type(node).__name__}
        | {x.name: found for x in fields(node) if (found := value(node, x.name)) != x.default}
        for node in graph.nodes
    ]
    description = {"input_shape": graph.input_shape, "resizable": graph.resizable, "nodes": nodes}
    description |= {"signed_input": True} if graph.signed_input else {}
    helper.set_model_props(model, {_KEY: json.dumps(description, separators=(",", ":"))})
    model.graph.initializer.extend(file.constants[len(model.graph.initializer) :])


def read_onnx(content: bytes) -> Graph:
    model = onnx.load_model_from_string(content)
    description = json.loads({entry.key: entry.value for entry in model.metadata_props}[_KEY])
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    return Graph(
        tuple(description["input_shape"]),
        tuple(_node(node, constants) for node in description["nodes"]),
        description["resizable"],
        description.get("signed_input", False),
    )


def _node(description: dict[str, Any], constants: dict[str, np.ndarray]) -> Node:
    values = {name: with_tuples(value) for name, value in description.items()}
    kind = operator_named(values.pop("op"))
    for field, annotation in get_type_hints(kind).items():
        if annotation is np.ndarray:
            name, shape = values[field]
            values[field] = constants[name]
            if issubclass(kind, Conv) and field == "weights":
                values[field] = _unpacked(constants[name], shape, values["weight_bits"])
    return kind(**values)


def _unpacked(stored: np.ndarray, shape: tuple[int, ...], bits: int | None) -> np.ndarray:
    outputs, height, width, inputs = shape
    if bits is not None and bits < 8:
        stored = unpack_levels(stored, bits, math.prod(shape))
    return stored.reshape(outputs, inputs, height, width).transpose(0, 2, 3, 1)
