"""Gives each channel of a rounded tensor its own unit, so that loud ones do not drown the rest.

This is free at run time: the layer that makes a channel divides by its unit, and the layer that
takes it multiplies its weights. Those weights are rounded too, so the two sides share the
imbalance, as in SmoothQuant (Xiao et al., arXiv:2211.10438).
"""

import math
from typing import Any

import torch
from torch import Tensor

from bitlens.quant.conversion.fitted_layers import FittedBlock, LearntActivation
from bitlens.quant.conversion.kbit_module import KBitModule
from bitlens.quant.conversion.operators.in_integers import InIntegers, RoundedJoin, RoundedProduct
from bitlens.quant.conversion.operators.table import carried, keeps_levels
from bitlens.quant.layers import Block, Sum

_FIXED = 0  # the number of every channel whose unit must be 1
_LEFT_TO_ACTIVATIONS = 0.5  # the power of the imbalance that they keep
_ROOM_UNDER_CEILING = 1.5


class _Channels:
    """Numbers the channels. Those that must share a unit, as in a sum, become one."""

    def __init__(self) -> None:
        self._parents = [_FIXED]

    def new(self, count: int) -> Tensor:
        self._parents += range(len(self._parents), len(self._parents) + count)
        return torch.tensor(self._parents[-count:])

    def unite(self, first: Tensor, second: Tensor | int) -> None:
        for pair in torch.stack(
            torch.broadcast_tensors(first, torch.as_tensor(second)), 1
        ).tolist():
            low, high = sorted(map(self._root, pair))
            self._parents[high] = low

    def roots(self) -> Tensor:
        return torch.tensor([self._root(number) for number in range(len(self._parents))])

    def _root(self, number: int) -> int:
        while (parent := self._parents[number]) != number:
            number = self._parents[number] = self._parents[parent]
        return number


@torch.no_grad()
def equalise(module: KBitModule, twin: KBitModule, samples: Tensor) -> None:
    channels = _Channels()
    numbers = _numbered(module, channels)
    products = _free_products(module, numbers, channels)
    roots = channels.roots()
    numbers = {name: roots[found] for name, found in numbers.items()}
    peaks, has_ceiling = torch.zeros(len(roots)), torch.zeros(len(roots), dtype=torch.bool)
    beside_fixed = [1.0]  # the peaks of fixed channels that are joined with others

    def measured(name: str, step: Any, *values: Tensor) -> Tensor:
        result, activation = step(*values), getattr(step, "activation", step)
        if isinstance(activation, LearntActivation) and activation.units is not None:
            found, is_fixed = _peaks(result, activation), numbers[name] == _FIXED
            peaks.scatter_reduce_(0, numbers[name], found, "amax")
            has_ceiling[numbers[name]] |= math.isfinite(activation.ceiling)
            beside_fixed.extend([] if is_fixed.all() else found[is_fixed].tolist())
        return result

    twin.walk(samples, measured)
    shares = torch.zeros(len(roots))  # of the loudest input of the layers that mix channels
    for name, block in twin.steps.items():
        if isinstance(block, FittedBlock) and block.input_units is not None:
            given = numbers[module.sources[name][0]]
            shares.scatter_reduce_(0, given, _shares(block, peaks[given]), "amax")
    for name in reversed(products):
        gated = numbers[module.sources[name][0]]
        shares.scatter_reduce_(0, gated, shares[numbers[name]], "amax")
    units = peaks / shares.where((shares > 0) & ~has_ceiling, 1) ** _LEFT_TO_ACTIVATIONS
    units /= max(beside_fixed)
    units[_FIXED] = 1
    for name in products:
        gated, gate = (units[numbers[x]] for x in module.sources[name])
        units[numbers[name]] = gated * gate
    for name, step in module.steps.items():
        activation = getattr(step, "activation", step)
        if isinstance(activation, LearntActivation) and activation.units is not None:
            activation.units.copy_(units[numbers[name]])
        if isinstance(step, FittedBlock) and step.input_units is not None:
            step.input_units.copy_(units[numbers[module.sources[name][0]]])
        if isinstance(step, RoundedProduct):
            step.gate_units.copy_(units[numbers[module.sources[name][1]]])


def _free_products(
    module: KBitModule, numbers: dict[str, Tensor], channels: _Channels
) -> list[str]:
    """The products whose units can follow from their sources'. Other gates must do without."""
    products: list[str] = []
    for name, step in reversed([*module.steps.items()]):
        if isinstance(step, RoundedProduct):
            (gated, gate), roots = (numbers[x] for x in module.sources[name]), channels.roots()
            if (roots.bincount()[roots[numbers[name]]] == 1).all():
                products.insert(0, name)
            else:
                channels.unite(numbers[name], gated)
                channels.unite(gate, _FIXED)
    return products


def _numbered(module: KBitModule, channels: _Channels) -> dict[str, Tensor]:
    """The numbers of each step's channels."""
    numbers: dict[str, Tensor] = {}
    mixed: dict[str, list[Tensor]] = {}  # channels whose values have since been moved among others
    for name, step in module.steps.items():
        behind = [each for source in module.sources[name] for each in mixed.get(source, [])]
        given, count = [numbers[x] for x in module.sources[name]], (*module.shapes[name], 1)[0]
        activation, found = getattr(step, "activation", step), None
        if isinstance(step, RoundedProduct):
            found = channels.new(count)
        elif isinstance(step, RoundedJoin) and not step.layer.axis:
            found = torch.cat(given)
        elif isinstance(step, InIntegers):
            for other in given[1:]:
                channels.unite(given[0], other)
            found = given[0]
        elif isinstance(activation, LearntActivation) and activation.units is not None:
            found = channels.new(count)
        elif keeps_levels(step):
            # 0 is padding to `carried`, which suits any unit.
            found = carried(step, [x.double() + 1 for x in given], module.given_shapes(name))
            mixed[name] = [*behind, *(given if found is None else [])]
            found = None if found is None else (found - 1).clamp_min(_FIXED).long()
        if isinstance(step, InIntegers | Sum) or (isinstance(step, Block) and step.source):
            takes_units = (
                isinstance(step, InIntegers) or getattr(step, "input_units", None) is not None
            )
            for each in behind if takes_units else behind + given:
                channels.unite(each, _FIXED)
        numbers[name] = torch.full((count,), _FIXED) if found is None else found
    return numbers


def _peaks(values: Tensor, activation: LearntActivation) -> Tensor:
    """The range that each channel needs. The fewer values it has shown, the less a quiet one is
    believed."""
    axes = (0, *range(2, values.ndim))
    values = values[:, None] if values.ndim == 1 else values
    least, greatest = (
        x(axes).cpu().clamp(*activation.matters_within) for x in (values.amin, values.amax)
    )
    below = torch.linspace(0.02, 0.8, 27)[:, None]  # the share of the levels, which all have alike
    peaks = (
        torch.maximum(-least / below, greatest / (1 - below)) if least.min() < 0 else greatest[None]
    )
    peaks = peaks[peaks.clamp_min(1e-20).log().sum(1).argmin()]
    usual = peaks[peaks > 0].median() if peaks.any() else 1
    peaks = peaks.clamp_min(usual * max(1 / 64, 4 * (len(peaks) / values.numel()) ** 0.5))
    if math.isfinite(activation.ceiling):
        return (peaks * _ROOM_UNDER_CEILING).clamp(max=activation.ceiling)
    return peaks


def _shares(block: FittedBlock, peaks: Tensor) -> Tensor:
    """How much each input can move some output, as a share of what the loudest input can."""
    weight, groups = block.conv.weight.abs().cpu(), getattr(block.conv, "groups", 1)
    if weight.shape[1] == 1:
        return torch.zeros_like(peaks)  # each output has one input, so any unit suits it
    reach = weight.reshape(groups, len(weight) // groups, weight.shape[1], -1).amax(3)
    reach = reach / reach.amax(2, keepdim=True).clamp_min(1e-20)
    moves = reach.square().mean(1).sqrt().flatten() * peaks
    return (moves / moves.max().clamp_min(1e-20)).clamp_min(1e-3)
