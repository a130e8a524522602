"""Writes a graph as a standard ONNX file whose weights really take k bits each.

Ordinary operators unpack the weights, and onnxruntime folds them into int8 when it loads the file.
"""

import json
import math
from dataclasses import fields
from functools import singledispatchmethod
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from bitlens.export.graph import (
    INPUT,
    Conv,
    Dequantize,
    FloatConv,
    Graph,
    IntegerConv,
    MaxPool,
    Node,
    Quantize,
    top_level,
    top_weight,
)
from bitlens.export.packing import pack_levels

GRAPH_KEY = "bitlens.graph"  # metadata from which `onnx_reader` rebuilds the graph
_OPSET, _IR_VERSION = 13, 7


def write_onnx(graph: Graph) -> bytes:
    """Takes 1 × height × width × channels uint8 and gives NHWC float32."""
    writer = _Writer(graph)
    tensors = {INPUT: writer.operator("Transpose", INPUT, perm=[0, 3, 1, 2])}
    for node in graph.nodes:
        tensors[node.name] = writer.write(node, *(tensors[name] for name in node.inputs))
    writer.operator("Transpose", tensors[graph.output], perm=[0, 2, 3, 1])
    writer.nodes[-1].output[0] = "output"

    shapes: list[list[int | str]] = [[1, *graph.tensor_shapes()[x]] for x in (INPUT, graph.output)]
    if graph.resizable:
        shapes[0][1:3], shapes[1][1:3] = ["height", "width"], ["rows", "columns"]
    body = helper.make_graph(
        writer.nodes,
        "bitlens",
        [helper.make_tensor_value_info(INPUT, TensorProto.UINT8, shapes[0])],
        [helper.make_tensor_value_info("output", TensorProto.FLOAT, shapes[1])],
        writer.constants,
    )
    model = helper.make_model(
        body,
        producer_name="bitlens",
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid("", _OPSET)],
    )
    helper.set_model_props(model, {GRAPH_KEY: _describe(graph, writer.arrays)})
    return model.SerializeToString()


def _describe(graph: Graph, arrays: dict[tuple[str, str], str]) -> str:
    """The nodes as JSON. An array is given as its initializer's name and its own shape."""

    def value(node: Node, name: str) -> object:
        found = getattr(node, name)
        return [arrays[node.name, name], found.shape] if isinstance(found, np.ndarray) else found

    nodes = [
        {"op": type(node).__name__} | {x.name: value(node, x.name) for x in fields(node)}
        for node in graph.nodes
    ]
    description = {"input_shape": graph.input_shape, "resizable": graph.resizable, "nodes": nodes}
    return json.dumps(description, separators=(",", ":"))


class _Writer:
    """Tensors get numbers for names, because names would otherwise outweigh one-bit weights."""

    def __init__(self, graph: Graph) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self.arrays: dict[tuple[str, str], str] = {}
        self._bits = graph.tensor_bits()
        self._known: dict[tuple[object, ...], str] = {}

    def operator(self, kind: str, *inputs: str, **attributes: Any) -> str:
        name = str(len(self.nodes))
        self.nodes.append(helper.make_node(kind, inputs, [name], **attributes))
        return name

    def constant(self, value: object, dtype: Any = None) -> str:
        array = np.asarray(value, dtype)
        key = (array.dtype, array.shape, array.tobytes())
        if key not in self._known:
            self._known[key] = f"c{len(self.constants)}"
            self.constants.append(numpy_helper.from_array(array, self._known[key]))
        return self._known[key]

    @singledispatchmethod
    def write(self, node: Node, source: str) -> str:
        raise NotImplementedError(type(node).__name__)

    @write.register
    def _quantize(self, node: Quantize, source: str) -> str:
        scaled = self.operator("Mul", source, self.constant(top_level(node.bits or 8), np.float32))
        return self.operator("QuantizeLinear", scaled, *self._unit_scale())

    @write.register
    def _dequantize(self, node: Dequantize, source: str) -> str:
        step = self.constant(1 / self._input_top(node), np.float32)
        return self.operator("Mul", self.operator("Cast", source, to=TensorProto.FLOAT), step)

    @write.register
    def _integer_conv(self, node: IntegerConv, source: str) -> str:
        levels = self._weights(node)
        # On AVX2, uint8 × int8 products are summed in pairs into 16 bits. Unsigned weights take
        # a slower kernel that cannot overflow.
        if 2 * self._input_top(node) * top_weight(node.weight_bits or 8) > np.iinfo(np.int16).max:
            levels = self.operator("Add", levels, self.constant(128, np.float32))
            kind, zero_point = TensorProto.UINT8, self.constant(128, np.uint8)
        else:
            kind, zero_point = TensorProto.INT8, self.constant(0, np.int8)
        result = self.operator(
            "QLinearConv",
            source, *self._unit_scale(),
            self.operator("Cast", levels, to=kind), self._array(node, "multiplier"), zero_point,
            *self._unit_scale(),
            self._array(node, "bias"),
            **self._geometry(node),
        )  # fmt: skip
        if node.bits == 8:
            return result
        return self.operator("Clip", result, "", self.constant(top_level(node.bits or 8), np.uint8))

    @write.register
    def _float_conv(self, node: FloatConv, source: str) -> str:
        per_output = self.operator(
            "Reshape", self._array(node, "multiplier"), self.constant([-1, 1, 1, 1], np.int64)
        )
        weights = self.operator("Mul", self._weights(node), per_output)
        bias = self._array(node, "bias")
        result = self.operator("Conv", source, weights, bias, **self._geometry(node))
        if not node.bounded:
            return result
        return self.operator("Clip", result, *(self.constant(x, np.float32) for x in (0, 1)))

    @write.register
    def _max_pool(self, node: MaxPool, source: str) -> str:
        return self.operator("MaxPool", source, kernel_shape=node.kernel, strides=node.stride)

    def _input_top(self, node: Node) -> int:
        return top_level(self._bits[node.inputs[0]] or 8)

    def _unit_scale(self) -> tuple[str, str]:
        return self.constant(1, np.float32), self.constant(0, np.uint8)

    def _geometry(self, node: Conv) -> dict[str, Any]:
        return {"strides": node.stride, "pads": node.padding * 2, "group": node.groups}

    def _array(self, node: Conv, field: str, stored: np.ndarray | None = None) -> str:
        name = self.constant(getattr(node, field) if stored is None else stored)
        self.arrays[node.name, field] = name
        return name

    def _weights(self, node: Conv) -> str:
        """The weights or their levels, as floats in ONNX's order."""
        weights, bits = node.weights.transpose(0, 3, 1, 2), node.weight_bits
        if bits is None or bits == 8:
            return self.operator(
                "Cast", self._array(node, "weights", weights), to=TensorProto.FLOAT
            )
        packed = self._array(node, "weights", pack_levels(weights, bits)[:, None])
        # Cut the stream into the widest digits that never straddle a byte, then join each index.
        digit = math.gcd(bits, 8)
        shifts = self.constant(range(0, 8, digit), np.uint8)
        shifted = self.operator("BitShift", packed, shifts, direction="RIGHT")
        stream = self.operator("Mod", shifted, self.constant(2**digit, np.uint8))
        stream = self.operator("Cast", stream, to=TensorProto.FLOAT)
        digits = self.operator("Reshape", stream, self.constant([-1, bits // digit], np.int64))
        places = self.constant(2 << np.arange(0, bits, digit), np.float32)
        doubled = self.operator("MatMul", digits, places)
        levels = self.operator("Sub", doubled, self.constant(top_level(bits), np.float32))
        if weights.size % 8:
            bounds = (self.constant([end], np.int64) for end in (0, weights.size))
            levels = self.operator("Slice", levels, *bounds)
        return self.operator("Reshape", levels, self.constant(weights.shape, np.int64))
