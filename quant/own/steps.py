"""What a quantized module is made of, besides torch's own layers. Values keep the user's units."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from bitlens.edge.network import check_input_range
from bitlens.export.builder import in_integers
from bitlens.export.graph import SIGNED_ZERO, top_level, top_weight
from bitlens.quant.lowering import as_array, geometry_of, norm_line
from bitlens.quant.quantizers import ActivationGrid, Bits, WeightGrid

_MOST_SAMPLES = 100_000  # of one tensor, to choose its range by
_LARGEST_WEIGHT = 0.5  # DoReFa's tanh is nearly linear below this


class Grid(nn.Module):
    """DoReFa's activation quantizer, stretched over a range that is calibrated and then learnt."""

    span: Tensor

    def __init__(self, bits: int, signed: bool, ceiling: float = math.inf) -> None:
        super().__init__()
        self._ceiling = ceiling  # of a ReLU6
        self.bits, self.signed, self._unit = bits, signed, ActivationGrid(bits, signed)
        self.register_buffer("span", torch.ones(()))
        self.stretch = nn.Parameter(torch.zeros(()))  # a logarithm: any learning rate suits it

    @property
    def range(self) -> Tensor:
        return (self.span * self.stretch.exp()).clamp(max=self._ceiling)

    def forward(self, values: Tensor) -> Tensor:
        return self._rounded(values, self.range)

    def calibrate(self, values: Tensor) -> None:
        """Take the range with the least squared error, and leave a fine grid some room."""
        values = values.clamp(max=self._ceiling)
        peak = (2 * values.abs() if self.signed else values).max().clamp_min(1e-3)
        if self.bits == 8:
            self.span.copy_((1.1 * peak).clamp(max=self._ceiling))
            return
        values = values.flatten()
        chosen = torch.randint(len(values), (_MOST_SAMPLES,), generator=torch.Generator())
        sample, spans = values[chosen], peak * torch.logspace(-1.7, 0, 40, device=values.device)
        errors = [(self._rounded(sample, span) - sample.relu()).square().sum() for span in spans]
        self.span.copy_(spans[torch.stack(errors).argmin()])

    def extra_repr(self) -> str:
        return f"bits={self.bits}, signed={self.signed}"

    def _rounded(self, values: Tensor, span: Tensor) -> Tensor:
        return self._unit(values / span)[0] * span


class InputGrid(Grid):
    """Engines take 8 bits. Pixels in [0, 1] or [0, 255] pass unchanged."""

    def __init__(self, signed: bool) -> None:
        super().__init__(8, signed)
        self.zero = SIGNED_ZERO if signed else 0
        self.stretch.requires_grad_(False)

    def forward(self, values: Tensor) -> Tensor:
        least, greatest = values.detach().aminmax()
        check_input_range(least.item(), greatest.item(), self.span.item() / 255, self.zero)
        step = self.span / 255  # as `Network` divides, so that ties fall the same way
        return (values / step).round().clamp(-self.zero, 255 - self.zero) * step

    def calibrate(self, values: Tensor) -> None:
        super().calibrate(values)
        for whole in () if self.signed else (1, 255):
            if whole / 4 < values.max() <= whole:
                self.span.fill_(whole)


class Layer(nn.Module):
    """A convolution or dense layer with DoReFa weights, then its batch norm and output grid.

    A dense layer is a convolution whose kernel covers `input_map`.
    """

    gain: Tensor

    def __init__(self, original: Any, bits: Bits, input_map: tuple[int, ...]) -> None:
        super().__init__()
        self.weight_bits, self._is_dense = bits.weights, isinstance(original, nn.Linear)
        self.geometry = geometry_of(
            nn.Conv2d(1, 1, 1, device="meta") if self._is_dense else original
        )
        weight = original.weight.detach()
        weight = weight.view(-1, *input_map) if self._is_dense else weight
        gain = torch.ones_like(weight[:, :1, :1, :1])
        if bits.weights:
            weight = _best_clipped(weight, bits.weights)
            gain = (weight.abs().amax((1, 2, 3), keepdim=True) / _LARGEST_WEIGHT).clamp_min(1)
            weight = (weight / gain).atanh()
        self.weight = nn.Parameter(weight, original.weight.requires_grad)
        self.bias = original.bias
        self.register_buffer("gain", gain)
        self.norm: nn.Module | None = None
        self.output: Grid | None = None
        self.input: tuple[Grid, ...] = ()  # in a tuple, as it belongs to an earlier step

    def forward(self, values: Tensor) -> Tensor:
        if not self.output:
            return self.sums(values)
        if self.training or not (self.input and self.weight_bits):
            return self.output(self.sums(values))
        exact = self._as_engines_do(values, self.input[0], self.output)
        if not torch.is_grad_enabled():
            return exact
        smooth = self.output(self.sums(values))
        return exact + (smooth - smooth.detach())

    def sums(self, values: Tensor) -> Tensor:
        sums = self._convolved(values, self._quantized()[0] * self.gain, self.bias)
        return self.norm(sums) if self.norm else sums

    @torch.no_grad()
    def folded(self, input_range: float) -> tuple[Tensor, np.ndarray, np.ndarray]:
        """Weight levels, and the gain and offset that follow them, with both sides' ranges as 1."""
        weight, scale, *_ = self._quantized()
        gain = (scale * self.gain).flatten().double()
        offset = torch.zeros_like(gain) if self.bias is None else self.bias.double()
        slope, shift = norm_line(self.norm) if self.norm else (1, 0)
        span = self.output.range.item() if self.output else 1
        line = gain * slope * input_range / span, (offset * slope + shift) / span
        return weight / scale, as_array(line[0]), as_array(line[1])

    @torch.no_grad()
    def _as_engines_do(self, values: Tensor, source: Grid, output: Grid) -> Tensor:
        """In whole numbers. On a coarse grid, one level that rounds the other way spreads."""
        weights, gain, offset = self.folded(source.range.item())
        line = in_integers(np.abs(gain), offset, source.bits, output.bits)
        sign, multiplier, bias = (
            torch.from_numpy(x).to(weights).view(-1, *[1] * (values.ndim - 2))
            for x in (np.where(gain < 0, -1, 1), *line)
        )
        levels, top = values.float() / source.range * top_level(source.bits), top_level(output.bits)
        with torch.autocast(values.device.type, enabled=False):
            sums = self._convolved(levels.round(), weights.round(), None).round()
        zero = SIGNED_ZERO if output.signed else 0
        return (
            ((sums * sign + bias) * multiplier).round().clamp(-zero, top - zero)
            / top
            * output.range
        )

    def _convolved(self, values: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        if self._is_dense:
            return functional.linear(values, weight.flatten(1), bias)
        return functional.conv2d(values, weight, bias, **self.geometry)

    def extra_repr(self) -> str:
        return f"weight={tuple(self.weight.shape)}, bits={self.weight_bits or 32}"

    def _quantized(self) -> tuple[Tensor, ...]:
        if self.weight_bits is None:
            return self.weight, self.weight.new_ones(())
        return WeightGrid(self.weight_bits)(self.weight)


def _best_clipped(weight: Tensor, bits: int) -> Tensor:
    """DoReFa spreads its levels up to a channel's largest weight, so outliers waste most of them.
    This clips each channel where its squared error is least."""
    if bits in (1, 8):
        return weight
    rows, top = weight.flatten(1), top_weight(bits)
    peaks = rows.abs().amax(1, keepdim=True).clamp_min(1e-8)
    limits = peaks * torch.logspace(-1, 0, 16, device=weight.device).view(-1, 1, 1)
    errors = []
    for step in limits / top:
        levels = (2 * (rows / step / 2).floor() + 1).clamp(-top, top)
        errors.append((levels * step - rows).square().sum(1, keepdim=True))
    limit = limits.gather(0, torch.stack(errors).argmin(0, keepdim=True))[0]
    return rows.clamp(-limit, limit).view(weight.shape)


class Line(nn.Module):
    """Arithmetic with constants: `values * slope + offset`, for all channels or for each."""

    slope: Tensor
    offset: Tensor

    def __init__(self, slope: Tensor, offset: Tensor) -> None:
        super().__init__()
        self.register_buffer("slope", slope)
        self.register_buffer("offset", offset)

    def forward(self, values: Tensor) -> Tensor:
        return values * self.slope + self.offset


class Arithmetic(nn.Module):
    """`add`, `sub` or `mul` of two tensors."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        return getattr(torch, self.name)(first, second)


class Reshape(nn.Module):
    """Another view of the same values. Engines keep the map."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.shape = shape

    def forward(self, values: Tensor) -> Tensor:
        return values.reshape(-1, *self.shape)


class Mean(Reshape):
    """Of each channel's map, in this shape."""

    def forward(self, values: Tensor) -> Tensor:
        return super().forward(values.mean((2, 3)))


class KBitModule(nn.Module):
    """What `quantize` returns: named steps, each fed by earlier ones. The last gives the result."""

    def __init__(self, bits: Bits, input_shape: tuple[int, ...], output_shape: tuple[int, ...]):
        super().__init__()
        self.bits, self.input_shape, self.output_shape = bits, input_shape, output_shape
        self.steps = nn.ModuleDict()
        self.sources: dict[str, list[str]] = {}  # the first step has none, and takes the input

    def forward(self, batch: Tensor) -> Tensor:
        return self.walk(batch, lambda step, *values: step(*values))

    def walk(self, start: Any, apply: Any) -> Any:
        """Call `apply(step, *inputs)` for each step, and keep no value past its last use."""
        last_users = {source: name for name, sources in self.sources.items() for source in sources}
        values: dict[str, Any] = {}
        for name, step in self.steps.items():
            values[name] = apply(step, *[values[x] for x in self.sources[name]] or [start])
            for source in {x for x in self.sources[name] if last_users[x] == name}:
                del values[source]
        return values[name]
