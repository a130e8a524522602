"""The graph's meaning, in plain NumPy. Every export is checked against this."""

from functools import singledispatch

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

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
)


def run_reference(graph: Graph, image: np.ndarray) -> np.ndarray:
    """The float output for one height × width × channels uint8 image."""
    return trace_reference(graph, image)[graph.output]


def trace_reference(graph: Graph, image: np.ndarray) -> dict[str, np.ndarray]:
    """Every tensor, by name."""
    tensors, bits = {INPUT: image}, graph.tensor_bits()
    for node in graph.nodes:
        tensors[node.name] = _run(node, tensors[node.inputs[0]], bits[node.inputs[0]] or 32)
    return tensors


@singledispatch
def _run(node: Node, values: np.ndarray, input_bits: int) -> np.ndarray:
    raise NotImplementedError(type(node).__name__)


@_run.register
def _quantize(node: Quantize, values: np.ndarray, input_bits: int) -> np.ndarray:
    return _to_levels(values * np.float32(top_level(node.bits or 8)), node)


@_run.register
def _dequantize(node: Dequantize, values: np.ndarray, input_bits: int) -> np.ndarray:
    return values * np.float32(1 / top_level(input_bits))


@_run.register
def _integer_conv(node: IntegerConv, values: np.ndarray, input_bits: int) -> np.ndarray:
    sums = _convolve(node, values, node.weights) + node.bias
    # Both engines scale in float32 and round halves to even.
    return _to_levels(sums.astype(np.float32) * node.multiplier, node)


@_run.register
def _float_conv(node: FloatConv, values: np.ndarray, input_bits: int) -> np.ndarray:
    sums = (_convolve(node, values, node.float_weights()) + node.bias).astype(np.float32)
    return sums.clip(0, 1) if node.bounded else sums


@_run.register
def _max_pool(node: MaxPool, values: np.ndarray, input_bits: int) -> np.ndarray:
    return _windows(values, node.kernel, node.stride).max(axis=(3, 4))


def _to_levels(values: np.ndarray, node: Node) -> np.ndarray:
    return np.rint(values).clip(0, top_level(node.bits or 8)).astype(np.uint8)


def _windows(values: np.ndarray, kernel: tuple[int, ...], stride: tuple[int, int]) -> np.ndarray:
    """rows × columns × channels × kernel height × kernel width."""
    return sliding_window_view(values, kernel, axis=(0, 1))[:: stride[0], :: stride[1]]


def _convolve(node: Conv, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    # float64 holds every integer sum exactly, and unlike int64 it has a fast matrix product.
    padding = [(side, side) for side in (*node.padding, 0)]
    windows = _windows(np.pad(values.astype(np.float64), padding), weights.shape[1:3], node.stride)
    groups = zip(np.split(windows, node.groups, 2), np.split(weights, node.groups), strict=True)
    return np.concatenate(
        [np.tensordot(part, kernels, ((3, 4, 2), (1, 2, 3))) for part, kernels in groups], axis=2
    )
