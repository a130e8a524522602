"""DoReFa's quantizers, stretched to fit a network that was trained in float."""

import math
from typing import Any

import torch
from brevitas.function.ops_ste import round_ste
from torch import Tensor, nn
from torch.nn import functional

from bitlens.edge.runtime.network import check_input_range
from bitlens.export.graph import SIGNED_ZERO, top_level, top_weight
from bitlens.quant.layers import Activation, Block, by_channel


class _RoundInSteps(torch.autograd.Function):
    """Clips and rounds, with the gradient of a learnt step (Esser et al., arXiv:1902.08153)."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, gain: Tensor, steps: Tensor, bounds: Any) -> Tensor:
        """`steps` are in proportion to `gain`, which alone is given a gradient."""
        steps = steps.to(values.dtype)
        levels = values / steps
        result = levels.clamp(*bounds).round_().mul_(steps)
        ctx.save_for_backward(levels, steps, gain)
        ctx.bounds = bounds
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None, None]:
        levels, steps, gain = ctx.saved_tensors
        inside = torch.ops.aten.hardtanh_backward(gradient, levels, *ctx.bounds)
        moves = levels.clamp(*ctx.bounds).round_().mul_(gradient).addcmul_(inside, levels, value=-1)
        return inside, moves.mul_(steps).sum().float() / gain, None, None


class LearntActivation(Activation):
    """An activation over a range that is calibrated, and then learnt. Without bits, it only clips.

    Channel c has steps of `step * units[c]`. A `signed` one has some levels below zero.
    """

    span: Tensor

    def __init__(
        self, bits: int, signed: bool, channels: int | None = None, ceiling: float = math.inf
    ) -> None:
        super().__init__(None, signed)
        self.bits, self.ceiling = bits, ceiling  # of a ReLU6
        self.matters_within = (-math.inf if signed else 0, ceiling)
        self.register_buffer("span", torch.ones(()))
        self.stretch = nn.Parameter(torch.zeros(()))  # a logarithm: any learning rate suits it
        self.units = torch.ones(channels) if channels else None

    @property
    def range(self) -> Tensor:
        most = self.ceiling if self.units is None else self.ceiling / self.units.max()
        return (self.span * self.stretch.exp()).clamp(max=most)

    def spans(self) -> Any:
        return super().spans() if self.bits else 1.0

    def forward(self, values: Tensor) -> Tensor:
        if self.bits is None:
            return values if self.signed else values.clamp(0, self.ceiling)
        top, span = top_level(self.bits), self.range
        steps = span.detach() / top * by_channel(self.units, values)
        return _RoundInSteps.apply(values, span, steps, (-self.zero, top - self.zero))

    def get_extra_state(self) -> Tensor:
        return torch.tensor([self.bits or 0, self.zero])

    def set_extra_state(self, state: Tensor) -> None:
        self.bits, self.zero = int(state[0]) or None, int(state[1])


class InputActivation(LearntActivation):
    """Engines take 8 bits. Pixels in [0, 1] or [0, 255] pass unchanged."""

    def __init__(self, samples: Tensor) -> None:
        least, greatest = map(float, samples.aminmax())
        super().__init__(8, signed=least < 0)
        self.stretch.requires_grad_(False)
        self.span.fill_(max(1.1 * (2 * max(-least, greatest) if self.signed else greatest), 1e-3))
        for whole in () if self.signed else (1, 255):
            if whole / 4 < greatest <= whole:
                self.span.fill_(whole)

    def forward(self, values: Tensor) -> Tensor:
        if self.bits is None:
            return values
        step = self.span / 255  # as `Network` divides, so that ties fall the same way
        check_input_range(values.detach(), step.item(), self.zero)
        return (values / step).round().clamp(-self.zero, 255 - self.zero) * step

    def set_extra_state(self, state: Tensor) -> None:
        super().set_extra_state(state)
        self.signed = self.zero == SIGNED_ZERO


def is_depthwise(conv: Any) -> bool:
    return getattr(conv, "groups", 1) > 1 and conv.weight.shape[1] == 1


def pair_sums(weights: Tensor) -> Tensor:
    """Each weight plus its neighbour's. Among an odd number of channels, any two may meet."""
    if weights.shape[1] % 2:
        return 2 * weights
    return weights + weights.unflatten(1, (-1, 2)).flip(2).flatten(1, 2)


class FittedBlock(Block):
    """A block that takes over float weights.

    What is rounded is the weights times their inputs' units, over a gain for each output, which
    keeps large weights inside tanh. `correction` makes up for the mean error of the rounding.

    Without VNNI, x86 adds the products of two neighbouring inputs in 16 bits, or else takes a far
    slower kernel. So two neighbouring 8-bit weights add up to at most 128, and to leave room for
    that, each output's largest weight has its level in `tops`.
    """

    weight_gain: Tensor
    tops: Tensor | None
    correction: Tensor | None

    def __init__(self, conv: Any, weight_bits: int | None, *rest: Any) -> None:
        super().__init__(conv, weight_bits, *rest)
        outputs, rank = len(conv.weight), conv.weight.ndim
        self.register_buffer("weight_gain", torch.ones(outputs, *[1] * (rank - 1)))
        self.register_buffer("tops", torch.full_like(self.weight_gain, top_weight(8)))
        self.register_buffer("correction", torch.zeros(outputs))
        self.is_gate = False  # whether it and its activation's clip make a hard sigmoid

    @property
    def is_paired(self) -> bool:
        """Whether neighbouring weights share their range."""
        is_wide = self.weight_bits == 8 and any(x.bits == 8 for x in self.source)
        is_whole = self.activation is not None and self.activation.bits is not None
        return is_wide and is_whole and self.tops is not None and not is_depthwise(self.conv)

    def sums(self, values: Tensor) -> Tensor:
        return super().sums(values) / 6 + 0.5 if self.is_gate else super().sums(values)

    def line(self) -> tuple[Any, Any]:
        slope, shift = super().line()
        return (slope / 6, shift / 6 + 0.5) if self.is_gate else (slope, shift)

    def weight_units(self) -> Any:
        """The unit of each input channel, at the weights that it meets."""
        if self.input_units is None:
            return 1
        weight, groups = self.conv.weight, getattr(self.conv, "groups", 1)
        spread = self.input_units.view(groups, -1)
        spread = spread.repeat_interleave(len(weight) // groups, 0) if groups > 1 else spread
        return spread.view(*spread.shape, *[1] * (weight.ndim - 2))

    def weight(self) -> Tensor:
        return super().weight() * self.weight_gain / self.weight_units()

    def bias(self) -> Tensor | None:
        bias, correction = self.conv.bias, self.correction
        return bias if correction is None else correction if bias is None else bias + correction

    def levels_and_gain(self) -> tuple[Tensor, Tensor]:
        levels, gain = super().levels_and_gain()
        return levels, gain * self.weight_gain.flatten()

    def _quantized(self) -> tuple[Tensor, Tensor]:
        if not self.is_paired:
            return super()._quantized()
        squashed = self.conv.weight.tanh()
        peaks = squashed.detach().abs().amax([*range(1, squashed.ndim)], keepdim=True)
        scale = peaks.clamp_min(1e-8) / self.tops
        levels = squashed / scale
        excess = functional.softshrink(pair_sums(levels.detach()), top_weight(8))
        return round_ste(levels - excess / 2) * scale, scale

    def get_extra_state(self) -> Tensor:
        return torch.tensor(self.weight_bits or 0)

    def set_extra_state(self, state: Tensor) -> None:
        self.weight_bits = int(state) or None
