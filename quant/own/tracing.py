"""Reads a torch module as a list of supported operations, or says all that is not supported."""

import copy
import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, fx, nn

from bitlens.edge.errors import ExportError, one_line
from bitlens.quant.layers import Join
from bitlens.quant.lowering import PASSED_OVER, pair
from bitlens.quant.own.steps import Arithmetic, Line, Mean, Reshape

WEIGHTED = (nn.Conv2d, nn.Linear)
NORMS = (nn.BatchNorm1d, nn.BatchNorm2d)
RECTIFIERS = (nn.ReLU, nn.ReLU6)
_CURVES = (*RECTIFIERS, nn.LeakyReLU, nn.Sigmoid, nn.Tanh, nn.SiLU, nn.Hardswish, nn.Hardsigmoid)
# Functions and tensor methods whose arguments, after the tensor, are a layer's.
_LAYERS_BY_NAME: dict[str, Any] = {
    "relu": nn.ReLU, "relu6": nn.ReLU6, "leaky_relu": nn.LeakyReLU, "sigmoid": nn.Sigmoid,
    "tanh": nn.Tanh, "silu": nn.SiLU, "hardswish": nn.Hardswish, "hardsigmoid": nn.Hardsigmoid,
    "max_pool2d": nn.MaxPool2d, "avg_pool2d": nn.AvgPool2d, "softmax": nn.Softmax,
    "log_softmax": nn.LogSoftmax,
    "adaptive_avg_pool2d": nn.AdaptiveAvgPool2d, "interpolate": nn.Upsample,
    "dropout": nn.Dropout, "dropout2d": nn.Dropout2d, "contiguous": nn.Identity,
}  # fmt: skip
_IDLE_KEYWORDS = ("training", "_stacklevel", "dtype", "antialias")
_RESHAPES = ("flatten", "view", "reshape", "squeeze", "unsqueeze")
_ARITHMETIC = ("add", "sub", "mul", "truediv", "div")


@dataclass(eq=False)
class Operation:
    name: str
    scope: str  # the qualified name of the layer, or of the module whose code this is
    layer: nn.Module
    sources: list["Operation"]
    shape: tuple[int, ...]  # of one result
    map: tuple[int, ...]  # its channels, height and width before any flattening
    is_nonnegative: bool = False


class _Unsupported(Exception):
    pass


class _Recorder(fx.Interpreter):
    """Gives each node copies, so that a result which rests on in-place changes comes out wrong."""

    def fetch_args_kwargs_from_env(self, n: fx.Node) -> tuple[Any, Any]:
        given: Any = fx.node.map_aggregate(
            super().fetch_args_kwargs_from_env(n),
            lambda value: value.clone() if isinstance(value, Tensor) else value,
        )
        return given


@torch.no_grad()
def trace(module: nn.Module, example: Tensor) -> list[Operation]:
    """The operations of a copy of the module, in evaluation mode. The first is its input."""
    try:
        module = copy.deepcopy(module).float().eval()
    except (RuntimeError, TypeError) as error:
        raise ExportError(
            f"the module cannot be copied; remove any pruning or weight norm: {one_line(error)}"
        ) from error
    root = nn.Sequential(module)  # so that optional arguments keep their defaults
    try:
        expected = root(example.clone())
    except Exception as error:  # the user's own code may raise anything
        raise ExportError(f"the module fails on the example: {one_line(error)}") from error
    try:
        traced = fx.symbolic_trace(root)
        traced.graph.eliminate_dead_code()
        recorder = _Recorder(traced, garbage_collect_values=False)
        actual = recorder.run(example)
    except Exception as error:
        raise ExportError(f"torch.fx cannot trace the module: {one_line(error)}") from error
    operations, refused = _operations(traced, recorder.env)
    if not isinstance(expected, Tensor):
        refused.append(f"the result: it must be one tensor, not a {type(expected).__name__}")
    elif not torch.allclose(actual, expected, 1e-3, 1e-4, equal_nan=True):
        refused.append("the result depends on hooks, randomness or changing a tensor in place")
    if refused:
        raise ExportError("cannot quantize " + "; ".join(dict.fromkeys(refused)))
    return operations


def _operations(traced: Any, values: dict[fx.Node, Any]) -> tuple[list[Operation], list[str]]:
    first, *nodes, _ = traced.graph.nodes
    shape = tuple(values[first].shape[1:])
    found, refused = {first: Operation("input", "", nn.Identity(), [], shape, as_map(shape))}, []
    for node in nodes:
        sources = [found[x] for x in _nodes_in((node.args, node.kwargs)) if x in found]
        if not sources or not _holds_tensors(values[node]):  # a constant, or a size
            continue
        stack = [*node.meta.get("nn_module_stack", {}).values()]
        scope = stack[-1][0].partition(".")[2] if stack else ""
        shape = tuple(getattr(values[node], "shape", ()))[1:]
        name = "step_" + node.name.removeprefix("_0_")
        found[node] = operation = Operation(
            name, scope, nn.Identity(), sources, shape, as_map(shape)
        )
        try:
            operation.layer = _layer_of(traced, node, found, values)
            _check(operation, len(values[node]) == len(values[first]))
        except _Unsupported as error:
            is_layer = node.op == "call_module"
            what = type(traced.get_submodule(node.target)).__name__ if is_layer else _name_of(node)
            refused.append(
                f"{what}{f' in {scope}' if scope else ''}{f': {error}' if error.args else ''}"
            )
            operation.is_nonnegative = True  # so that it is blamed for nothing further on
    return [*found.values()], refused


def _nodes_in(arguments: Any) -> list[fx.Node]:
    nodes: list[Any] = []
    fx.node.map_arg(arguments, nodes.append)
    return nodes


def _holds_tensors(value: object) -> bool:
    return (
        any(map(_holds_tensors, value))
        if isinstance(value, tuple | list)
        else torch.is_tensor(value)
    )


def as_map(shape: tuple[int, ...]) -> tuple[int, ...]:
    """A vector is a map of one cell."""
    return (*shape, 1, 1) if len(shape) == 1 else shape


def _name_of(node: fx.Node) -> str:
    return str(getattr(node.target, "__name__", node.target)).strip("_")


def _layer_of(
    traced: Any, node: fx.Node, found: dict[fx.Node, Operation], values: dict[fx.Node, Any]
) -> nn.Module:
    """A module that does what the node does."""
    operation, name = found[node], _name_of(node)
    given: Any = fx.node.map_arg((node.args, node.kwargs), values.__getitem__)
    arguments, keywords = given[0], dict(given[1])
    if node.op == "call_module":
        layer = traced.get_submodule(node.target)
        _require(not (layer._forward_hooks or layer._forward_pre_hooks), "not with hooks")
        return Reshape(operation.shape) if type(layer) in (nn.Flatten, nn.Unflatten) else layer
    if name in _RESHAPES:
        return Reshape(operation.shape)
    if name in _LAYERS_BY_NAME:
        try:
            settings = {key: x for key, x in keywords.items() if key not in _IDLE_KEYWORDS}
            return _LAYERS_BY_NAME[name](*arguments[1:], **settings)
        except TypeError as error:
            raise _Unsupported("not with these arguments") from error
    axes = keywords.get("dim", keywords.get("axis", arguments[1] if arguments[1:] else 0))
    if name == "mean":
        if len(operation.sources[0].shape) != 3 or sorted(torch.tensor(axes).ravel() % 4) != [2, 3]:
            raise _Unsupported("only over height and width")
        return Mean(operation.shape)
    if name in ("cat", "concat"):
        parts = keywords.get("tensors") or arguments[0]
        if axes % (len(operation.shape) + 1) != 1 or len(parts) != len(operation.sources):
            raise _Unsupported("only along channels, and not of constants")
        return Join()
    if name not in _ARITHMETIC or keywords:
        raise _Unsupported
    if len(operation.sources) == 2 and name in ("add", "sub", "mul"):
        return Arithmetic(name)
    is_first = node.args[0] in found
    constant = arguments[is_first]
    if isinstance(constant, nn.Parameter):
        raise _Unsupported("not with a bare parameter")
    if len(operation.sources) == 2 or ("div" in name and not is_first):
        raise _Unsupported("only by a constant")
    return _line(name, torch.as_tensor(constant).to(values[node]), is_first, operation.shape)


def _line(name: str, constant: Tensor, is_second: bool, shape: tuple[int, ...]) -> Line:
    spread = constant.shape[max(0, constant.ndim - len(shape) + 1) :]
    if math.prod(spread) > 1:
        raise _Unsupported("a constant must be one number, or one for each channel")
    one = constant.new_ones(())
    match name:
        case "add":
            return Line(one, constant)
        case "sub":
            return Line(one, -constant) if is_second else Line(-one, constant)
    return Line(constant if name == "mul" else 1 / constant, 0 * one)


def _check(operation: Operation, keeps_batch: bool) -> None:
    """Refuse what engines cannot do, and work out the result's map and sign."""
    layer: Any = operation.layer
    source, kind = operation.sources[0], type(operation.layer)
    if kind is nn.AdaptiveAvgPool2d and operation.shape[1:] == (1, 1):
        operation.layer, kind = Mean(operation.shape), Mean
    elif kind is nn.AdaptiveAvgPool2d:
        window = [a // b for a, b in zip(source.shape[1:], operation.shape[1:], strict=True)]
        _require(
            math.prod(window) * math.prod(operation.shape) == math.prod(source.shape),
            "only by whole factors",
        )
        operation.layer = nn.AvgPool2d((window[0], window[1]))
    elif kind is nn.Conv2d:
        _require(layer.padding_mode == "zeros", "only with zero padding")
        _require(len(set(layer.dilation)) == 1, "only with one dilation for both sides")
        if isinstance(layer.padding, str):
            extra = [
                (x - 1) * layer.dilation[0] * (layer.padding == "same") for x in layer.kernel_size
            ]
            _require(not any(x % 2 for x in extra), 'padding="same" needs an odd kernel')
            layer.padding = tuple(x // 2 for x in extra)
    elif kind is nn.Linear:
        _require(len(source.shape) == 1, "only of a flat vector")
    elif kind in NORMS:
        _require(layer.track_running_stats, "only with running statistics")
    elif kind is nn.MaxPool2d:
        is_plain = pair(layer.dilation) == (1, 1) and not layer.return_indices
        _require(is_plain and not layer.ceil_mode, "not with dilation, ceil_mode or indices")
        _require(source.is_nonnegative or not any(pair(layer.padding)), "padded only after a ReLU")
    elif kind is nn.AvgPool2d:
        is_plain = layer.count_include_pad or not any(pair(layer.padding))
        _require(
            is_plain and not (layer.ceil_mode or layer.divisor_override), "only by default rules"
        )
    elif kind is nn.Upsample:
        factor = operation.shape[1] // source.shape[1]
        is_whole = operation.shape[1:] == tuple(factor * side for side in source.shape[1:])
        _require(layer.mode == "nearest" and is_whole, "only nearest, by one whole factor")
        operation.layer = nn.Upsample(scale_factor=factor)
    elif kind in (nn.Softmax, nn.LogSoftmax):
        _require(
            layer.dim is None or layer.dim % (len(source.shape) + 1) == 1, "only over channels"
        )
    elif kind is Arithmetic:
        _require(len({len(x.shape) for x in operation.sources}) == 1, "only of one rank")
    elif kind not in (*_CURVES, *PASSED_OVER, Mean, Line, Join, Reshape):
        raise _Unsupported
    _require(keeps_batch, "it must keep the batch's axis")
    is_uniform = kind is Line and layer.slope.numel() == layer.offset.numel() == 1
    if is_uniform or kind in (Reshape, *_CURVES, *PASSED_OVER):
        operation.map = source.map
    elif kind is not nn.Linear:
        is_reshaped = any(x.map != as_map(x.shape) for x in operation.sources)
        _require(not is_reshaped, "not on a reshaped map: only Linear may follow that")
    never_negative = kind in (*RECTIFIERS, nn.Sigmoid, nn.Hardsigmoid, nn.Softmax)
    may_flip = kind in (*WEIGHTED, *NORMS, Line, nn.LogSoftmax) or (
        kind is Arithmetic and layer.name == "sub"
    )
    stays = not may_flip and all(x.is_nonnegative for x in operation.sources)
    operation.is_nonnegative = never_negative or stays


def _require(condition: bool, rule: str) -> None:
    if not condition:
        raise _Unsupported(rule)
