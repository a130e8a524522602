"""From a trained torch module to the integer graph."""

from typing import Any

import numpy as np
import torch
from torch import fx, nn

from bitlens.edge.errors import ExportError
from bitlens.export.graph import (
    INPUT,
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
from bitlens.quant.layers import ConvBlock, Head

_LARGEST_BIAS = 2**30
_MULTIPLIER_RANGE = (2.0**-31, 255.0)  # what XNNPACK accepts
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
            f"the supported layers are ConvBlock, Head and MaxPool2d without padding"
        )
    if not isinstance(result.args[0], fx.Node):
        raise ExportError("cannot export a network that does not return exactly one tensor")
    builder, tensors = _Builder(), {steps[0]: INPUT}
    with torch.no_grad():
        for step, layer in layers.items():
            tensors[step] = builder.layer(layer, tensors[step.args[0]])
    builder.finish(tensors[result.args[0]])
    return Graph(input_shape, tuple(builder.nodes), resizable)


def _pair(value: Any) -> tuple[int, int]:
    return (value, value) if isinstance(value, int) else (value[0], value[1])


def _is_supported(layer: nn.Module | None) -> bool:
    if isinstance(layer, nn.MaxPool2d):
        plain = _pair(layer.padding) == (0, 0) and _pair(layer.dilation) == (1, 1)
        return plain and not layer.ceil_mode
    # A subclass may compute something else.
    return type(layer) in (ConvBlock, Head, *_PASSED_OVER)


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


class _Builder:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._bits: dict[str, int | None] = {INPUT: 8}

    def layer(self, layer: nn.Module, source: str) -> str:
        if isinstance(layer, ConvBlock | Head):
            return self._conv(layer, source)
        if isinstance(layer, nn.MaxPool2d):
            kernel, stride = _pair(layer.kernel_size), _pair(layer.stride)
            return self._add(MaxPool, source, self._bits[source], kernel=kernel, stride=stride)
        return source

    def finish(self, result: str) -> None:
        """Make the result the last node, in float."""
        result = self._as_float(result)
        self.nodes = self.nodes[: [node.name for node in self.nodes].index(result) + 1]

    def _conv(self, layer: ConvBlock | Head, source: str) -> str:
        weights, gain, offset = _folded(layer)
        input_bits, bits = self._bits[source], layer.bits.activations
        shared = {
            "weights": weights,
            "weight_bits": layer.bits.weights,
            "stride": _pair(layer.conv.stride),
            "padding": _pair(layer.conv.padding),
            "groups": layer.conv.groups,
        }
        if input_bits and bits and layer.bits.weights:
            offset = offset * top_level(bits)
            multiplier = gain * top_level(bits) / top_level(input_bits)
            # A channel whose gain has died still needs its offset to fit the bias.
            multiplier = np.maximum(multiplier, np.abs(offset) / _LARGEST_BIAS)
            multiplier = multiplier.clip(*_MULTIPLIER_RANGE).astype(np.float32)
            bias = np.rint(offset / multiplier).astype(np.int32)
            return self._add(IntegerConv, source, bits, multiplier=multiplier, bias=bias, **shared)
        result = self._add(
            FloatConv,
            self._as_float(source),
            None,
            multiplier=gain.astype(np.float32),
            bias=offset.astype(np.float32),
            bounded=isinstance(layer, ConvBlock),
            **shared,
        )
        return self._add(Quantize, result, bits) if bits else result

    def _as_float(self, source: str) -> str:
        return self._add(Dequantize, source, None) if self._bits[source] else source

    def _add(self, kind: type[Node], source: str, bits: int | None, **fields: Any) -> str:
        name = f"n{len(self.nodes)}"
        self.nodes.append(kind(name=name, inputs=(source,), bits=bits, **fields))
        self._bits[name] = bits
        return name
