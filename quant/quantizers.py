"""DoReFa quantizers (Zhou et al., 2016, arXiv:1606.06160), as Brevitas quantizers."""

import re
from dataclasses import dataclass
from typing import Any

import torch
from brevitas.function.ops_ste import round_ste
from brevitas.inject import ExtendedInjector
from brevitas.proxy import ActQuantProxyFromInjector, WeightQuantProxyFromInjector
from torch import Tensor, nn

from bitlens.edge.errors import InputError
from bitlens.export.graph import bounds_of, top_level, top_weight

# What Brevitas asks of a quantizer: value, scale, zero point and bit width.
Quantized = tuple[Tensor, Tensor, Tensor, Tensor]


@dataclass(frozen=True)
class Bits:
    """Bit widths of weights and activations. None is float."""

    weights: int | None
    activations: int | None

    @classmethod
    def parse(cls, text: str) -> "Bits":
        """Read `w4a4`, `w1a2` or `float`. A width of 32 leaves that side in float."""
        if text.lower() == "float":
            return cls(None, None)
        match = re.fullmatch(r"w([1-8]|32)a([1-8]|32)", text.lower())
        if not match:
            raise InputError(f"{text!r} is not a bit width: use w1a1 to w8a8, or float")
        return cls(*(None if width == "32" else int(width) for width in match.groups()))

    def at_least(self, weights: int, activations: int) -> "Bits":
        """More bits, for the first and last layers, where few cost most."""
        return Bits(
            self.weights and max(self.weights, weights),
            self.activations and max(self.activations, activations),
        )

    def __str__(self) -> str:
        if self.weights is None and self.activations is None:
            return "float"
        return f"w{self.weights or 32}a{self.activations or 32}"


class WeightQuantizer(nn.Module):
    """`m (2 q_k(tanh(w) / 2m + 1/2) - 1)`, with `q_k(r) = round(n r) / n` and `n = 2^k - 1`.

    The result is an odd integer in [-n, n] times a scale. `m` is the largest `|tanh(w)|` of an
    output channel, taken as a constant, and the gradient passes straight through the rounding.
    The paper takes one `m` a layer and does not multiply it back. Both changes fold into the
    channel's multiplier for free, and they let weights move between bit widths at one magnitude.
    At one bit the scale is the mean magnitude, as in the paper. Eight-bit DoReFa levels overflow
    int8, so that width uses every integer in [-127, 127].
    """

    def __init__(self, bit_width: int) -> None:
        super().__init__()
        self.bit_width = bit_width

    def forward(self, weight: Tensor) -> Quantized:
        top = top_weight(self.bit_width)
        squashed = weight.tanh()
        magnitudes = squashed.detach().abs()
        per_channel = tuple(range(1, weight.ndim))
        peak = magnitudes.amax(per_channel, keepdim=True).clamp_min(1e-8)
        if self.bit_width == 8:
            levels = round_ste(squashed / peak * top)
        else:
            levels = 2 * round_ste((squashed / peak + 1) * (top / 2)) - top
        scale = peak / top
        if self.bit_width == 1:
            scale = magnitudes.mean(per_channel, keepdim=True).clamp_min(1e-8)
        return levels * scale, scale, scale.new_zeros(()), scale.new_full((), self.bit_width)


class _ClipAndRound(torch.autograd.Function):
    """One autograd node for both steps: separate ones more than double the training time."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, top: int, bounds: tuple[float, float]) -> Tensor:
        ctx.save_for_backward(values)
        ctx.bounds = bounds
        return values.clamp(*bounds).mul_(top).round_().mul_(1 / top)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        inside = torch.ops.aten.hardtanh_backward(gradient, ctx.saved_tensors[0], *ctx.bounds)
        return inside, None, None


class ActivationQuantizer(nn.Module):
    """`q_k(clip(x, 0, 1))`. The gradient is 1 inside (0, 1) and 0 outside.

    A signed one has the same step, from about -1/2 to 1/2.
    """

    def __init__(self, bit_width: int, signed: bool = False) -> None:
        super().__init__()
        self.bit_width, self.signed, self.bounds = bit_width, signed, bounds_of(signed)

    def forward(self, values: Tensor) -> Quantized:
        top = top_level(self.bit_width)
        scale, zero_point, width = torch.tensor([1 / top, 0, self.bit_width], device=values.device)
        return _ClipAndRound.apply(values, top, self.bounds), scale, zero_point, width


class DoReFaWeight(ExtendedInjector):
    """Pass as `weight_quant` to a Brevitas layer, with `weight_bit_width`."""

    proxy_class = WeightQuantProxyFromInjector
    tensor_quant = WeightQuantizer
    bit_width = 4
    signed = True
    narrow_range = True


class DoReFaActivation(ExtendedInjector):
    """Pass as `act_quant` to Brevitas's `QuantIdentity`, with `bit_width`."""

    proxy_class = ActQuantProxyFromInjector
    tensor_quant = ActivationQuantizer
    bit_width = 4
    signed = False
    narrow_range = False
