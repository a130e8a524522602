"""Writes a graph as an int8 TFLite file, with LiteRT's own schema classes.

A level L of an n-level tensor is stored as `L + 127 - n`. Saturation at 127 is then the upper clip
and a fused ReLU the lower, so a k-bit activation costs no extra operator.
"""

from functools import singledispatchmethod
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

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
    Shape,
    top_level,
)

_OPERATORS, _FUSED = schema.BuiltinOperator, schema.ActivationFunctionType
_TYPES = {
    "float32": schema.TensorType.FLOAT32,
    "int32": schema.TensorType.INT32,
    "int8": schema.TensorType.INT8,
}
# The first version of each operator that takes int8.
_VERSIONS = {
    _OPERATORS.CONV_2D: 3,
    _OPERATORS.DEPTHWISE_CONV_2D: 3,
    _OPERATORS.DEQUANTIZE: 2,
    _OPERATORS.MAX_POOL_2D: 2,
    _OPERATORS.PAD: 2,
}


def write_tflite(graph: Graph) -> bytes:
    """Takes 1 × height × width × channels int8 (pixel - 128) and gives NHWC float32."""
    writer = _Writer(graph)
    tensors = {INPUT: writer.activation(graph.input_shape, 8)}
    for node in graph.nodes:
        tensors[node.name] = writer.write(node, *(tensors[name] for name in node.inputs))
    writer.tensors[tensors[INPUT]].name = INPUT
    writer.tensors[tensors[graph.output]].name = "output"
    body = schema.SubGraphT(
        tensors=writer.tensors,
        inputs=[tensors[INPUT]],
        outputs=[tensors[graph.output]],
        operators=writer.operators,
    )
    codes = [
        schema.OperatorCodeT(
            deprecatedBuiltinCode=code, builtinCode=code, version=_VERSIONS.get(code, 1)
        )
        for code in writer.codes
    ]
    model = schema.ModelT(
        version=3,
        operatorCodes=codes,
        subgraphs=[body],
        description="bitlens",
        buffers=writer.buffers,
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


class _AlignedBuffer(schema.BufferT):
    """The schema asks for 16-byte alignment, which its generated Python does not apply."""

    def Pack(self, builder: flatbuffers.Builder) -> int:
        builder.Prep(16, len(self.data))
        return super().Pack(builder)


class _Writer:
    def __init__(self, graph: Graph) -> None:
        self.tensors: list[schema.TensorT] = []
        self.operators: list[schema.OperatorT] = []
        self.buffers = [schema.BufferT()]  # buffer 0 is empty by convention
        self.codes: list[int] = []
        self._bits, self._shapes = graph.tensor_bits(), graph.tensor_shapes()
        self._resizable = graph.resizable

    def activation(self, shape: Shape, bits: int | None) -> int:
        tensor = schema.TensorT(shape=[1, *shape], type=_TYPES["int8" if bits else "float32"])
        if self._resizable:
            tensor.shapeSignature = [1, -1, -1, shape[2]]
        if bits:
            tensor.quantization = schema.QuantizationParametersT(
                scale=[1.0], zeroPoint=[127 - top_level(bits)]
            )
        self.tensors.append(tensor)
        return len(self.tensors) - 1

    @singledispatchmethod
    def write(self, node: Node, source: int) -> int:
        raise NotImplementedError(type(node).__name__)

    @write.register
    def _quantize(self, node: Quantize, source: int) -> int:
        scaled = self._times(node, source, top_level(node.bits or 8))
        return self._operator(_OPERATORS.QUANTIZE, [scaled], self._output(node))

    @write.register
    def _dequantize(self, node: Dequantize, source: int) -> int:
        levels = self._operator(_OPERATORS.DEQUANTIZE, [source], self._output(node))
        return self._times(node, levels, 1 / top_level(self._bits[node.inputs[0]] or 8))

    @write.register
    def _integer_conv(self, node: IntegerConv, source: int) -> int:
        return self._conv(node, source, node.weights, node.multiplier, _FUSED.RELU)

    @write.register
    def _float_conv(self, node: FloatConv, source: int) -> int:
        fused = _FUSED.RELU if node.bounded else _FUSED.NONE
        result = self._conv(node, source, node.float_weights(), None, fused)
        if not node.bounded:
            return result
        return self._operator(_OPERATORS.RELU_N1_TO_1, [result], self._output(node))

    @write.register
    def _max_pool(self, node: MaxPool, source: int) -> int:
        options = schema.Pool2DOptionsT(padding=schema.Padding.VALID)
        options.filterHeight, options.filterWidth = node.kernel
        options.strideH, options.strideW = node.stride
        return self._operator(_OPERATORS.MAX_POOL_2D, [source], self._output(node), options)

    def _conv(
        self, node: Conv, source: int, weights: np.ndarray, scales: np.ndarray | None, fused: int
    ) -> int:
        if node.groups > 1 and weights.shape[3] == 1:
            code, weights, axis = _OPERATORS.DEPTHWISE_CONV_2D, weights.transpose(3, 1, 2, 0), 3
            options = schema.DepthwiseConv2DOptionsT(depthMultiplier=len(node.bias) // node.groups)
        else:
            code, options, axis = _OPERATORS.CONV_2D, schema.Conv2DOptionsT(), 0
        options.strideH, options.strideW = node.stride
        options.fusedActivationFunction = fused
        # SAME pads unevenly at larger strides, so those pad first.
        centred = weights.shape[1:3] == tuple(2 * side + 1 for side in node.padding)
        same = centred and node.stride == (1, 1)
        options.padding = schema.Padding.SAME if same else schema.Padding.VALID
        if any(node.padding) and not same:
            source = self._pad(node, source)
        inputs = [source, self._constant(weights, scales, axis), self._constant(node.bias, scales)]
        return self._operator(code, inputs, self._output(node), options)

    def _pad(self, node: Conv, source: int) -> int:
        (rows, columns), name = node.padding, node.inputs[0]
        height, width, channels = self._shapes[name]
        padded = self.activation(
            (height + 2 * rows, width + 2 * columns, channels), self._bits[name]
        )
        amounts = np.array([[side, side] for side in (0, rows, columns, 0)], np.int32)
        return self._operator(_OPERATORS.PAD, [source, self._constant(amounts)], padded)

    def _times(self, node: Node, source: int, factor: float) -> int:
        inputs = [source, self._constant(np.array([factor], np.float32))]
        product = self.activation(self._shapes[node.name], None)
        return self._operator(_OPERATORS.MUL, inputs, product, schema.MulOptionsT())

    def _output(self, node: Node) -> int:
        return self.activation(self._shapes[node.name], node.bits)

    def _constant(self, array: np.ndarray, scales: np.ndarray | None = None, axis: int = 0) -> int:
        self.buffers.append(_AlignedBuffer(data=np.frombuffer(array.tobytes(), np.uint8)))
        tensor = schema.TensorT(
            shape=list(array.shape), type=_TYPES[array.dtype.name], buffer=len(self.buffers) - 1
        )
        if scales is not None:
            tensor.quantization = schema.QuantizationParametersT(
                scale=scales, zeroPoint=np.zeros(len(scales), np.int64), quantizedDimension=axis
            )
        self.tensors.append(tensor)
        return len(self.tensors) - 1

    def _operator(self, code: int, inputs: list[int], output: int, options: Any = None) -> int:
        if code not in self.codes:
            self.codes.append(code)
        operator = schema.OperatorT(
            opcodeIndex=self.codes.index(code), inputs=inputs, outputs=[output]
        )
        if options is not None:
            operator.builtinOptions = options
            name = type(options).__name__.removesuffix("T")
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, name)
        self.operators.append(operator)
        return output
