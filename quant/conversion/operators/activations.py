"""Activations: those that round to k bits, and curves, which run in float."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from bitlens.export import graph
from bitlens.quant.conversion.fitted_layers import LearntActivation
from bitlens.quant.conversion.operators.building import Builder, Value
from bitlens.quant.conversion.operators.table import Operation, lowers, reads, require
from bitlens.quant.layers import Activation, as_array
from bitlens.quant.quantizers import ActivationQuantizer


@reads(Activation)
def _activation(call: Operation, source: Operation) -> Any:
    check_activation(call, call.owner)
    return call.owner


@reads(ActivationQuantizer)
def _quantizer(call: Operation, source: Operation) -> nn.Module:
    quantizer: Any = call.owner
    activation = Activation(quantizer.bit_width, quantizer.signed)
    check_activation(call, activation)
    (low, high), (least, greatest) = bounds_of_clip(source.layer), quantizer.bounds
    if isinstance(source.layer, nn.ReLU | nn.Hardtanh) and low <= least and high >= greatest:
        call.sources = source.sources  # its own clip does all that the earlier one did
    return activation


def check_activation(call: Operation, activation: Any) -> None:
    has_few_bits = activation.bits not in (None, graph.SIGNED_BITS)
    require(activation.bits in (None, *range(1, 9)), "only with 1 to 8 bits")
    require(not (activation.signed and has_few_bits), "a signed activation must have 8 bits")
    call.is_nonnegative = not activation.signed


@lowers(Activation)
def _lower_activation(activation: Activation, builder: Builder, value: Value) -> Value:
    if isinstance(activation, LearntActivation) and activation.bits is None:
        is_idle = activation.signed
        return value if is_idle else Value(builder.clip(builder.real(value), 0, activation.ceiling))
    node = builder.affine(value, 1 / activation.spans())
    if activation.bits is None:
        return Value(builder.clip(node, *graph.bounds_of(activation.signed)))
    if (node.bits, node.zero) != (activation.bits, activation.zero):
        fields = graph.level_fields(activation.bits, activation.zero)
        node = builder.in_float(graph.Quantize, node, **fields)
    return rounded_by(activation, node)


def rounded_by(activation: Activation, node: graph.Node) -> Value:
    units = None if activation.units is None else as_array(activation.units)
    return Value(node, float(activation.range), units)


@reads("relu", "relu6", sign="nonnegative", is_pointwise=True)
def _relu(call: Operation, source: Operation) -> nn.Module:
    return nn.ReLU() if call.name == "relu" else nn.ReLU6()


@reads("hardtanh", "clamp", "clip", "clamp_min", "clamp_max", is_pointwise=True)
def _clip(call: Operation, source: Operation, low: Any, high: Any = None) -> nn.Module:
    low, high = (None, low) if call.name == "clamp_max" else (low, high)
    bounds = -math.inf if low is None else low, math.inf if high is None else high
    require(all(torch.as_tensor(x).numel() == 1 for x in bounds), "only between two numbers")
    call.is_nonnegative = bool(bounds[0] >= 0)
    return nn.Hardtanh(float(bounds[0]), float(bounds[1]))


def bounds_of_clip(layer: nn.Module) -> tuple[float, float]:
    """Of a ReLU, a ReLU6 or a Hardtanh."""
    return getattr(layer, "min_val", 0) or 0, getattr(layer, "max_val", math.inf)


def is_rectifier(layer: nn.Module) -> bool:
    return isinstance(layer, nn.ReLU | nn.Hardtanh) and bounds_of_clip(layer)[0] == 0


@lowers(nn.ReLU, nn.Hardtanh)
def _lower_clip(layer: nn.Module, builder: Builder, value: Value) -> Value:
    return Value(builder.clip(builder.real(value), *bounds_of_clip(layer)))


def _sigmoid(builder: Builder, node: graph.Node, slope: float = 1) -> graph.Node:
    return builder.in_float(graph.Sigmoid, builder.affine(Value(node), slope))


def _hardsigmoid(builder: Builder, node: graph.Node) -> graph.Node:
    return builder.clip(builder.affine(Value(node), 1 / 6, 0.5), 0, 1)


def _tanh(builder: Builder, node: graph.Node) -> graph.Node:
    return builder.affine(Value(_sigmoid(builder, node, 2)), 2, -1)


def _leaky(builder: Builder, node: graph.Node, slope: Any) -> graph.Node:
    below = builder.affine(Value(builder.clip(node, -math.inf, 0)), slope - 1)
    return builder.sum(node, below)


def _gelu(builder: Builder, node: graph.Node, approximation: str) -> graph.Node:
    if approximation == "none":
        return builder.curve("gelu", node)
    cubic = builder.product(node, builder.affine(Value(builder.product(node, node)), 0.044715, 1))
    return builder.product(node, _sigmoid(builder, cubic, (8 / math.pi) ** 0.5))


def _erf(builder: Builder, node: graph.Node) -> graph.Node:
    """TFLite has none. This is within 0.0004 of it."""
    cubic = builder.product(node, builder.affine(Value(builder.product(node, node)), 0.08943, 1))
    return _tanh(builder, builder.affine(Value(cubic), 2 / math.pi**0.5))


_SMOOTH = 10  # from this threshold, the step in torch's softplus is too small to matter


def _softplus(builder: Builder, node: graph.Node, beta: float = 1, *_: float) -> graph.Node:
    """In a form that cannot overflow."""
    node = builder.affine(Value(node), beta)
    rest = builder.curve("log", _sigmoid(builder, builder.curve("abs", node)))
    whole = builder.sum(builder.clip(node, 0, math.inf), builder.affine(Value(rest), -1))
    return builder.affine(Value(whole), 1 / beta)


def _elu(builder: Builder, node: graph.Node, alpha: float, scale: float, inner: float) -> Any:
    below = builder.curve("exp", builder.affine(Value(builder.clip(node, -math.inf, 0)), inner))
    whole = builder.sum(
        builder.clip(node, 0, math.inf), builder.affine(Value(below), alpha, -alpha)
    )
    return builder.affine(Value(whole), scale)


def _power(builder: Builder, node: graph.Node, exponent: float) -> graph.Node:
    if exponent < 0:
        return builder.curve("reciprocal", _power(builder, node, -exponent))
    if exponent == 0.5:
        return builder.curve("sqrt", node)
    if exponent % 1:
        return builder.curve("exp", builder.affine(Value(builder.curve("log", node)), exponent))
    return node if exponent == 1 else builder.product(node, _power(builder, node, exponent - 1))


def _node_of(function: str) -> Callable[[Builder, graph.Node], graph.Node]:
    return lambda builder, node: builder.curve(function, node)


@dataclass(frozen=True)
class CurveKind:
    lower: Callable[..., graph.Node]  # from a builder, a node and the call's other arguments
    sign: str = "any"
    role: str = ""  # an `activation` gets k bits, and a `gate` lies between 0 and 1
    flat_beyond: tuple[float, float] = (-math.inf, math.inf)  # so its input may be clipped there


CURVES = {
    "silu": CurveKind(
        lambda b, x: b.product(x, _sigmoid(b, x)), "kept", "activation", (-9, math.inf)
    ),
    "hardswish": CurveKind(_node_of("hardswish"), "kept", "activation", (-3, math.inf)),
    "gelu": CurveKind(_gelu, "kept", "activation", (-4, math.inf)),
    "mish": CurveKind(
        lambda b, x: b.product(x, _tanh(b, _softplus(b, x))), "kept", "activation", (-9, math.inf)
    ),
    "leaky_relu": CurveKind(_leaky, "kept", "activation"),
    "elu": CurveKind(_elu, "kept", "activation"),
    "sigmoid": CurveKind(_sigmoid, "nonnegative", "gate", (-8, 8)),
    "hardsigmoid": CurveKind(_hardsigmoid, "nonnegative", "gate", (-3, 3)),
    "tanh": CurveKind(_tanh, "kept", flat_beyond=(-4, 4)),
    "erf": CurveKind(_erf, "kept"),
    "softplus": CurveKind(_softplus, "nonnegative"),
    "pow": CurveKind(_power, "kept"),
    "square": CurveKind(lambda b, x: _power(b, x, 2), "nonnegative"),
    "rsqrt": CurveKind(lambda b, x: _power(b, x, -0.5), "nonnegative"),
    "sqrt": CurveKind(_node_of("sqrt"), "nonnegative"),
    "reciprocal": CurveKind(_node_of("reciprocal"), "kept"),
    "abs": CurveKind(_node_of("abs"), "nonnegative"),
    "exp": CurveKind(_node_of("exp"), "nonnegative"),
    "log": CurveKind(_node_of("log")),
}


class Curve(nn.Module):
    """One of `CURVES`, by the name of its ATen operator."""

    def __init__(self, name: str, *settings: Any) -> None:
        super().__init__()
        self.name, self.settings = name, settings

    def forward(self, values: Tensor) -> Tensor:
        if self.name == "gelu":
            return nn.functional.gelu(values, approximate=self.settings[0])
        return getattr(torch.ops.aten, self.name)(values, *self.settings)

    def extra_repr(self) -> str:
        return ", ".join(map(str, (self.name, *self.settings)))


def kind_of_curve(layer: nn.Module) -> CurveKind:
    """A layer that is no curve has no role, and is nowhere flat."""
    if isinstance(layer, Curve):
        return CURVES[layer.name]
    return CurveKind(_leaky, role="activation" if isinstance(layer, nn.PReLU) else "")


def _curve(call: Operation, source: Operation, *settings: Any) -> nn.Module:
    settings = tuple(x.item() if torch.is_tensor(x) and x.numel() == 1 else x for x in settings)
    require(not any(map(torch.is_tensor, settings)), "only with one number for all values")
    require(call.name != "pow" or settings[0] != 0, "not with an exponent of 0")
    is_smooth = call.name != "softplus" or min(settings[1:], default=_SMOOTH) >= _SMOOTH
    require(is_smooth, f"only with a threshold of {_SMOOTH} or more")
    return Curve(call.name, *settings)


for _name, _kind in CURVES.items():
    reads(_name, sign=_kind.sign, is_pointwise=True)(_curve)


@lowers(Curve)
def _lower_curve(layer: Curve, builder: Builder, value: Value) -> Value:
    return Value(CURVES[layer.name].lower(builder, builder.real(value), *layer.settings))


@reads("prelu", sign="kept")
def _prelu(call: Operation, source: Operation, slopes: Tensor) -> nn.Module:
    layer = nn.PReLU(slopes.numel())
    layer.weight = as_parameter(slopes)
    return layer


@lowers(nn.PReLU)
def _lower_prelu(layer: nn.PReLU, builder: Builder, value: Value) -> Value:
    return Value(_leaky(builder, builder.real(value), as_array(layer.weight).ravel()))


def as_parameter(tensor: Any) -> Any:
    require(tensor is None or torch.is_tensor(tensor), "only its weights may be quantized")
    if tensor is None or isinstance(tensor, nn.Parameter):
        return tensor
    return nn.Parameter(tensor, requires_grad=False)  # a buffer, or a constant of the code
