"""From a trained torch module to the integer graph."""

from typing import Any

import numpy as np
import torch
from torch import fx, nn

from bitlens.edge.errors import ExportError
from bitlens.export.graph import (
    IMAGE,
    Add,
    Average,
    Concatenate,
    Dequantize,
    Enlarge,
    FloatConv,
    Graph,
    IntegerConv,
    Lstm,
    MaxPool,
    Node,
    Quantize,
    Row,
    Shape,
    top_level,
)
from bitlens.quant.layers import BiLstm, ConvBlock, Head, Join, Sum, Unroll

_LARGEST_BIAS = 2**30
_MULTIPLIER_RANGE = (2.0**-31, 255.0)  # what XNNPACK accepts
_OWN_LAYERS = (ConvBlock, Head, Sum, Join, Unroll, BiLstm)
_PASSED_OVER = (nn.Identity, nn.Dropout, nn.Dropout2d)


class _Tracer(fx.Tracer):
    def is_leaf_module(self, m: nn.Module, module_qualified_name: str) -> bool:
        """Layers stay whole; containers of layers are looked into."""
        is_container = isinstance(m, nn.Sequential) or any(
            isinstance(inner, ConvBlock | Head) for inner in m.modules() if inner is not m
        )
        return not is_container


def lower(network: nn.Module, input_shape: Shape, resizable: bool = False) -> Graph:
    """The graph of a network as it runs in evaluation mode, on height × width × channels input."""
    *steps, result = _Tracer().trace(network).nodes
    layers = {
        step: network.get_submodule(step.target) for step in steps if step.op == "call_module"
    }
    if refused := [
        f"{step.target} ({type(layers[step]).__name__})" if step in layers else step.name
        for step in steps[1:]
        if not _is_supported(layers.get(step))
    ]:
        raise ExportError(
            f"cannot export {', '.join(refused)}: "
            f"the supported layers are {', '.join(layer.__name__ for layer in _OWN_LAYERS)}, "
            f"MaxPool2d without padding, nearest Upsample by a whole factor, AdaptiveAvgPool2d(1)"
        )
    if not isinstance(result.args[0], fx.Node):
        raise ExportError("cannot export a network that does not return exactly one tensor")
    builder, tensors = _Builder(), {steps[0]: IMAGE}
    with torch.no_grad():
        for step, layer in layers.items():
            tensors[step] = builder.layer(layer, *(tensors[source] for source in step.args))
    builder.finish(tensors[result.args[0]])
    return Graph(input_shape, tuple(builder.nodes), resizable)


def _pair(value: Any) -> tuple[Any, Any]:
    return (value, value) if isinstance(value, int | float) else (value[0], value[1])


def _is_supported(layer: nn.Module | None) -> bool:
    if isinstance(layer, nn.MaxPool2d):
        plain = _pair(layer.padding) == (0, 0) and _pair(layer.dilation) == (1, 1)
        return plain and not layer.ceil_mode
    if isinstance(layer, nn.Upsample):
        return layer.mode == "nearest" and layer.scale_factor in range(2, 9)
    if isinstance(layer, nn.AdaptiveAvgPool2d):
        return _pair(layer.output_size) == (1, 1)
    # A subclass may compute something else.
    return type(layer) in (*_OWN_LAYERS, *_PASSED_OVER)


def _array(tensor: torch.Tensor) -> np.ndarray:
    return tensor.detach().cpu().double().numpy()


def _folded(layer: ConvBlock | Head) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Weight levels, with the gain and offset that turn their sums into the layer's output."""
    if layer.bits.weights is None:
        weights = _array(layer.conv.weight).astype(np.float32)
        gain = np.ones(len(weights))
    else:
        quantized = layer.conv.quant_weight()
        weights = np.rint(_array(quantized.value / quantized.scale)).astype(np.int8)
        gain = _array(quantized.scale).ravel()
    if isinstance(layer, Head):
        gain, offset = gain * Head.GAIN, _array(layer.conv.bias) * Head.GAIN
    else:
        norm: Any = layer.norm
        slope = _array(norm.weight) / np.sqrt(_array(norm.running_var) + norm.eps)
        gain, offset = gain * slope, _array(norm.bias) - slope * _array(norm.running_mean)
    # Engines want positive scales, and the grid is symmetric, so the sign moves to the weights.
    weights[gain < 0] *= -1
    return np.ascontiguousarray(weights.transpose(0, 2, 3, 1)), np.abs(gain), offset


def _lstm_arrays(layer: BiLstm) -> dict[str, Any]:
    def both_ways(name: str) -> np.ndarray:
        ways = np.stack([_array(getattr(layer.lstm, f"{name}_l0{x}")) for x in ("", "_reverse")])
        return ways.reshape(2, 4, -1, *ways.shape[2:])

    arrays = {
        "input_weights": both_ways("weight_ih"),
        "recurrent_weights": both_ways("weight_hh"),
        "biases": both_ways("bias_ih") + both_ways("bias_hh"),
    }
    return {name: array.astype(np.float16) for name, array in arrays.items()}


class _Builder:
    """Each step takes and gives the node that produces a tensor."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []

    def layer(self, layer: Any, *sources: Node) -> Node:
        source = sources[0]
        match layer:
            case ConvBlock() | Head():
                return self._conv(layer, source)
            case nn.MaxPool2d():
                kernel, stride = _pair(layer.kernel_size), _pair(layer.stride)
                return self._same_type(MaxPool, source, kernel=kernel, stride=stride)
            case nn.Upsample():
                return self._same_type(Enlarge, source, factor=int(_pair(layer.scale_factor)[0]))
            case Unroll():
                return self._same_type(Row, source, channels=layer.channels)
            case Join():
                return self._same_type(Concatenate, *sources, axis=1 if layer.along_width else 2)
            case Sum() if all(each.signed for each in sources):
                return self._same_type(Add, *sources)
            case Sum():
                raise ExportError("cannot export a Sum of anything but signed blocks' outputs")
            case nn.AdaptiveAvgPool2d():
                return self._add(Average, self._as_float(source))
            case BiLstm():
                return self._add(Lstm, self._as_float(source), **_lstm_arrays(layer))
        return source

    def finish(self, result: Node) -> None:
        """Make the result the last node, in float."""
        result = self._as_float(result)
        self.nodes = self.nodes[: self.nodes.index(result) + 1]

    def _conv(self, layer: ConvBlock | Head, source: Node) -> Node:
        weights, gain, offset = _folded(layer)
        bits, signed = layer.bits.activations, isinstance(layer, ConvBlock) and layer.signed
        shared = {
            "signed": signed,
            "weights": weights,
            "weight_bits": layer.bits.weights,
            "stride": _pair(layer.conv.stride),
            "padding": _pair(layer.conv.padding),
            "groups": layer.conv.groups,
            "dilation": _pair(layer.conv.dilation)[0],
        }
        if source.bits and bits and layer.bits.weights:
            offset = offset * top_level(bits)
            multiplier = gain * top_level(bits) / source.top
            # A channel whose gain has died still needs its offset to fit the bias.
            multiplier = np.maximum(multiplier, np.abs(offset) / _LARGEST_BIAS)
            multiplier = multiplier.clip(*_MULTIPLIER_RANGE).astype(np.float32)
            bias = np.rint(offset / multiplier).astype(np.int32)
            return self._add(
                IntegerConv, source, bits=bits, multiplier=multiplier, bias=bias, **shared
            )
        result = self._add(
            FloatConv,
            self._as_float(source),
            multiplier=gain.astype(np.float32),
            bias=offset.astype(np.float32),
            bounded=isinstance(layer, ConvBlock),
            **shared,
        )
        return self._add(Quantize, result, bits=bits, signed=signed) if bits else result

    def _same_type(self, kind: type[Node], *sources: Node, **fields: Any) -> Node:
        """A node that keeps its inputs' type. Inputs of several types meet in float."""
        if len({(source.bits, source.signed) for source in sources}) > 1:
            sources = tuple(map(self._as_float, sources))
        return self._add(kind, *sources, bits=sources[0].bits, signed=sources[0].signed, **fields)

    def _as_float(self, source: Node) -> Node:
        return self._add(Dequantize, source, signed=source.signed) if source.bits else source

    def _add(
        self, kind: type[Node], *sources: Node, bits: int | None = None, **fields: Any
    ) -> Node:
        inputs = tuple(source.name for source in sources)
        self.nodes.append(kind(name=f"n{len(self.nodes)}", inputs=inputs, bits=bits, **fields))
        return self.nodes[-1]
