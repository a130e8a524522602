"""Writes a graph as a standard ONNX file whose weights really take k bits each.

Ordinary operators unpack the weights, and onnxruntime folds them into int8 when it loads the file.
"""

import math
from functools import singledispatchmethod
from typing import Any

import numpy as np
from onnx import TensorProto

from bitlens.export import graph
from bitlens.export.formats.onnx_description import describe
from bitlens.export.formats.onnx_file import TO_NCHW, TO_NHWC, OnnxFile
from bitlens.export.formats.onnx_kernels import InFours, can_overflow
from bitlens.export.formats.packing import pack_levels
from bitlens.export.graph import Graph, Node, top_level

_NCHW_AXES = (2, 3, 1)  # of height, width and channels
_RESCALINGS: dict[type, str] = {
    graph.IntegerSum: "Add",
    graph.IntegerProduct: "Mul",
    graph.IntegerAverage: "GlobalAveragePool",
}


def write_onnx(network: Graph) -> bytes:
    writer = OnnxWriter(network)
    model = writer.model(writer.write)
    describe(writer, model)
    return model.SerializeToString()


class OnnxWriter(OnnxFile):
    """One method for each operator."""

    @singledispatchmethod
    def write(self, node: Node, *sources: str) -> str:
        raise NotImplementedError(type(node).__name__)

    @write.register
    def _quantize(self, node: graph.Quantize, source: str) -> str:
        levels = self.operator("QuantizeLinear", source, *self.grid(node, 1 / node.top))
        return self._topped(node, levels)

    @write.register
    def _dequantize(self, node: graph.Dequantize, source: str) -> str:
        given = self.producer(node)
        users = [x for x in self.graph.nodes if node.name in x.inputs]
        # Before any other operator, onnxruntime would take this as leave to quantize that one.
        if users and all(isinstance(x, graph.Affine) for x in users):
            return self.operator("DequantizeLinear", source, *self.grid(given, 1 / given.top))
        levels = self.operator("Cast", source, to=TensorProto.FLOAT)
        if given.zero:
            levels = self.operator("Sub", levels, self.constant(given.zero, np.float32))
        return self.operator("Mul", levels, self.constant(1 / given.top, np.float32))

    @write.register
    def _rescaling(self, node: graph.Rescaling, *sources: str) -> str:
        # onnxruntime fuses these three steps into one integer kernel.
        terms = [
            self.operator("DequantizeLinear", source, *self.grid(self.producers[name], factor))
            for source, name, factor in zip(sources, node.inputs, node.factors, strict=True)
        ]
        whole = self.combined(node, *terms)
        levels = self.operator("QuantizeLinear", whole, *self.grid(node, node.divisor))
        return self._topped(node, levels)

    @write.register
    def _integer_conv(self, node: graph.IntegerConv, source: str) -> str:
        levels, line = self._weights(node), [self.array(node, x) for x in ("multiplier", "bias")]
        if not InFours.suits(node, self.graph):
            return self._topped(
                node, self._levels_conv(node, source, levels, *line, **self._geometry(node))
            )
        fours = InFours(self, node)
        given = fours.cells(), fours.weights(levels), *map(fours.repeated, line)
        return fours.pixels(self._topped(node, self._levels_conv(node, *given, **fours.geometry)))

    @write.register
    def _float_conv(self, node: graph.FloatConv, source: str) -> str:
        weights, bias = self._float_weights(node), self.array(node, "bias")
        result = self.operator("Conv", source, weights, bias, **self._geometry(node))
        return self.bounded(node, result) if node.bounded else result

    @write.register
    def _max_pool(self, node: graph.MaxPool, source: str) -> str:
        before, after = zip(*node.margins, strict=True)
        pads = {"pads": before + after} if any(before + after) else {}
        return self.operator(
            "MaxPool", source, kernel_shape=node.kernel, strides=node.stride, **pads
        )

    @write.register
    def _mean_pool(self, node: graph.MeanPool, source: str) -> str:
        return self.operator("AveragePool", source, kernel_shape=node.kernel, strides=node.stride)

    @write.register
    def _reduce(self, node: graph.Reduce, source: str) -> str:
        kind = "ReduceMax" if node.is_largest else "ReduceMean"
        return self.operator(kind, source, axes=[_NCHW_AXES[x] for x in node.axes])

    @write.register
    def _resize(self, node: graph.Resize, source: str) -> str:
        size = self.constant([1, self.shapes[node.name][2], *node.size], np.int64)
        rule = "align_corners" if node.aligns_corners else "half_pixel"
        return self.operator(
            "Resize", source, "", "", size, mode="linear", coordinate_transformation_mode=rule
        )

    @write.register
    def _pad(self, node: graph.Pad, source: str) -> str:
        fill = [self.constant(node.fill, np.uint8)] if node.fill else []
        return self.operator("Pad", source, self.pads(node.margins), *fill)

    @write.register
    def _affine(self, node: graph.Affine, source: str) -> str:
        def constant(field: str) -> str:
            if getattr(node, field).ndim > 1:
                return self.operator("Transpose", self.array(node, field), perm=[2, 0, 1])
            column = self.reshape(self.array(node, field), -1, 1, 1)
            is_one = getattr(node, field).size == 1
            if is_one or self.graph.resizable or not self._lies_channels_last(node):
                return column
            # With channels last, onnxruntime would start its loop again at every cell.
            row = self.constant([self.shapes[node.name][1]], np.int64)
            return self.operator("Expand", column, row)

        scaled = self.operator("Mul", source, constant("multiplier"))
        return self.operator("Add", scaled, constant("bias")) if node.bias.any() else scaled

    @write.register
    def _curve(self, node: graph.Curve, source: str) -> str:
        if node.function == "hardswish":
            gate = self.operator("HardSigmoid", source, alpha=1 / 6, beta=0.5)
            return self.operator("Mul", source, gate)
        if node.function == "gelu":  # in the form that onnxruntime fuses
            root, one, half = (self.constant(x, np.float32) for x in (2**0.5, 1, 0.5))
            gate = self.operator(
                "Add", self.operator("Erf", self.operator("Div", source, root)), one
            )
            return self.operator("Mul", self.operator("Mul", source, gate), half)
        return self.operator(node.function.capitalize(), source)

    @write.register
    def _clip(self, node: graph.Clip, source: str) -> str:
        return self.clipped(source, node.bounds)

    @write.register
    def _sigmoid(self, node: graph.Sigmoid, source: str) -> str:
        return self.operator("Sigmoid", source)

    @write.register
    def _softmax(self, node: graph.Softmax, source: str) -> str:
        return self.operator("LogSoftmax" if node.is_log else "Softmax", source, axis=1)

    @write.register
    def _combine(self, node: graph.Combine, *sources: str) -> str:
        return self.operator("Mul" if node.is_product else "Add", *sources)

    @write.register
    def _add(self, node: graph.Add, *sources: str) -> str:
        if node.bits is None:
            return self.bounded(node, self.operator("Add", *sources))
        # onnxruntime fuses these three steps into one integer kernel.
        terms = [self.operator("DequantizeLinear", x, *self.grid(node)) for x in sources]
        return self.operator("QuantizeLinear", self.operator("Add", *terms), *self.grid(node))

    @write.register
    def _average(self, node: graph.Average, source: str) -> str:
        return self.operator("GlobalAveragePool", source)

    @write.register
    def _concatenate(self, node: graph.Concatenate, *sources: str) -> str:
        return self.operator("Concat", *sources, axis=_NCHW_AXES[node.axis])

    @write.register
    def _slice(self, node: graph.Slice, source: str) -> str:
        settings = (node.start, node.stop, _NCHW_AXES[node.axis])
        return self.operator("Slice", source, *(self.constant([x], np.int64) for x in settings))

    @write.register
    def _gather(self, node: graph.Gather, source: str) -> str:
        return self.operator(
            "Gather", source, self.array(node, "places"), axis=_NCHW_AXES[node.axis]
        )

    @write.register
    def _rearrange(self, node: graph.Rearrange, source: str) -> str:
        values = self.operator("Transpose", source, perm=TO_NHWC)
        if node.sides:
            values = self.operator("Transpose", self.reshape(values, *node.sides), perm=node.order)
        return self.operator("Transpose", self.reshape(values, 1, *node.shape), perm=TO_NCHW)

    @write.register
    def _enlarge(self, node: graph.Enlarge, source: str) -> str:
        scales = self.constant([1, 1, node.factor, node.factor], np.float32)
        rule = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return self.operator("Resize", source, "", scales, **rule)

    @write.register
    def _row(self, node: graph.Row, source: str) -> str:
        return self.from_values(self.operator("Transpose", source, perm=TO_NHWC), node.channels)

    @write.register
    def _lstm(self, node: graph.Lstm, source: str) -> str:
        hidden = node.biases.shape[2]

        def gates(field: str, *shape: int) -> str:
            floats = self.operator("Cast", self.array(node, field), to=TensorProto.FLOAT)
            ordered = self.operator("Gather", floats, self.constant([0, 3, 1, 2], np.int64), axis=1)
            return self.reshape(ordered, 2, 4 * hidden, *shape)

        steps = self.reshape(
            self.operator("Transpose", source, perm=TO_NHWC), -1, 1, node.input_weights.shape[3]
        )
        # ONNX has a second bias, for the recurrent weights.
        biases = self.operator(
            "Pad", gates("biases"), self.constant([0, 0, 0, 4 * hidden], np.int64)
        )
        weights = gates("input_weights", -1), gates("recurrent_weights", -1)
        outputs = self.operator(
            "LSTM", steps, *weights, biases, direction="bidirectional", hidden_size=hidden
        )
        return self.from_values(outputs, 2 * hidden)

    def combined(self, node: graph.Rescaling, *terms: str) -> str:
        return self.operator(_RESCALINGS[type(node)], *terms)

    def _topped(self, node: Node, levels: str) -> str:
        if node.bits == 8:
            return levels
        return self.operator("Clip", levels, "", self.constant(node.top, np.uint8))

    def _lies_channels_last(self, node: Node) -> bool:
        """onnxruntime keeps levels that way, and the floats that are made of them cell by cell."""
        while not (node.bits or isinstance(node, graph.FloatConv)):
            node = self.producer(node)
        return bool(node.bits)

    def _levels_conv(
        self, node: graph.IntegerConv, source: str, levels: str, *line: str, **geometry: Any
    ) -> str:
        """`line` is the multiplier and the bias."""
        if can_overflow(node, self.producer(node).top):
            levels = self.operator("Add", levels, self.constant(128, np.float32))
            kind, zero_point = TensorProto.UINT8, self.constant(128, np.uint8)
        else:
            kind, zero_point = TensorProto.INT8, self.constant(0, np.int8)
        return self.operator(
            "QLinearConv",
            source, *self.grid(self.producer(node)),
            self.operator("Cast", levels, to=kind), line[0], zero_point,
            *self.grid(node),
            line[1],
            **geometry,
        )  # fmt: skip

    def _geometry(self, node: graph.Conv) -> dict[str, Any]:
        plain = {"strides": node.stride, "pads": node.padding * 2, "group": node.groups}
        return plain | ({"dilations": [node.dilation] * 2} if node.dilation > 1 else {})

    def _float_weights(self, node: graph.FloatConv) -> str:
        per_output = self.reshape(self.array(node, "multiplier"), -1, 1, 1, 1)
        return self.operator("Mul", self._weights(node), per_output)

    def _weights(self, node: graph.Conv) -> str:
        """The weights or their levels, as floats in ONNX's order."""
        weights, bits = node.weights.transpose(0, 3, 1, 2), node.weight_bits
        if bits is None or bits == 8:
            return self.operator("Cast", self.array(node, "weights", weights), to=TensorProto.FLOAT)
        packed = self.array(node, "weights", pack_levels(weights, bits)[:, None])
        # Cut the stream into the widest digits that never straddle a byte, then join each index.
        digit = math.gcd(bits, 8)
        shifts = self.constant(range(0, 8, digit), np.uint8)
        shifted = self.operator("BitShift", packed, shifts, direction="RIGHT")
        stream = self.operator("Mod", shifted, self.constant(2**digit, np.uint8))
        stream = self.operator("Cast", stream, to=TensorProto.FLOAT)
        digits = self.reshape(stream, -1, bits // digit)
        places = self.constant(2 << np.arange(0, bits, digit), np.float32)
        doubled = self.operator("MatMul", digits, places)
        levels = self.operator("Sub", doubled, self.constant(top_level(bits), np.float32))
        if weights.size % 8:
            bounds = (self.constant([end], np.int64) for end in (0, weights.size))
            levels = self.operator("Slice", levels, *bounds)
        return self.reshape(levels, *weights.shape)
