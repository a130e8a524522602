"""Sums, products, means and joins of rounded tensors, which never leave the integers."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from bitlens.edge.runtime.operators.rescaling import as_fractions
from bitlens.export import graph
from bitlens.quant.conversion.operators.activations import rounded_by
from bitlens.quant.conversion.operators.building import Builder, Sides, Value
from bitlens.quant.conversion.operators.table import lower_layer, lowers
from bitlens.quant.layers import Activation, exactly

# With larger divisors, a result could lie nearer to a tie than the engines' arithmetic is exact.
_DIVISOR_OF_SUMS, _DIVISOR_OF_PRODUCTS = 2000, 4001
_RATIOS_OF_SUMS = (1 / 1023, 255)  # what XNNPACK accepts
Fractions = tuple[tuple[int, ...], int]


class InIntegers(nn.Module):
    """A float layer, and the activation that rounds its result.

    A channel has the same unit in the sources as in the result, so all share one ratio of steps.
    """

    def __init__(
        self, layer: Any, activation: Any, sources: list[Activation], given: list[Sides]
    ) -> None:
        super().__init__()
        self.layer, self.activation, self.given = layer, activation, given
        self.source = tuple(sources)  # in a tuple, as they are no children

    @property
    def is_whole(self) -> bool:
        """Whether no side of it has been left in float."""
        return all(x.bits for x in (*self.source, self.activation))

    def forward(self, *values: Tensor) -> Tensor:
        if self.training or not self.is_whole:
            return self.activation(self.sums(*values))
        with torch.no_grad():
            parts = zip(self.source, values, self.units(), strict=True)
            levels = self.in_levels(*(x.to_levels(value, units) for x, value, units in parts))
        return exactly(
            self.activation.from_levels(levels), lambda: self.activation(self.sums(*values))
        )

    def sums(self, *values: Tensor) -> Tensor:
        """What the activation is given."""
        return self.layer(*values)

    def units(self) -> list[Tensor | None]:
        """Of each source's channels."""
        return [self.activation.units] * len(self.source)

    def ratios(self) -> list[float]:
        """Each source's step, in steps of the result."""
        return [x.step / self.activation.step for x in self.source]

    def in_levels(self, *levels: Tensor) -> Tensor:
        raise NotImplementedError

    def lower(self, builder: Builder, *nodes: graph.Node) -> graph.Node:
        raise NotImplementedError

    def _node(
        self, builder: Builder, kind: type[graph.Node], fractions: Fractions, *nodes: graph.Node
    ) -> graph.Node:
        fields = graph.level_fields(self.activation.bits, self.activation.zero)
        fields |= {"factors": fractions[0], "divisor": fractions[1]}
        return builder.add(kind, *nodes, zeros=tuple(node.zero for node in nodes), **fields)


def _fractions_of_sum(*ratios: float) -> Fractions:
    held = np.clip(ratios, *_RATIOS_OF_SUMS)
    return as_fractions(held.tolist(), min(_DIVISOR_OF_SUMS / held.max(), 1 / _RATIOS_OF_SUMS[0]))


def _fraction(ratio: float, gain: float = 1) -> tuple[int, int]:
    """An engine's error grows with the `gain` from a source's step to the result's."""
    largest = max(_DIVISOR_OF_PRODUCTS / max(gain, 1), 1 / ratio + 2)
    (factor,), divisor = as_fractions([ratio], largest)
    return factor, divisor


class RoundedSum(InIntegers):
    def in_levels(self, *levels: Tensor) -> Tensor:
        (first, second), divisor = _fractions_of_sum(*self.ratios())
        return (levels[0] * first + levels[1] * second) / divisor

    def lower(self, builder: Builder, *nodes: graph.Node) -> graph.Node:
        return self._node(builder, graph.IntegerSum, _fractions_of_sum(*self.ratios()), *nodes)


class RoundedProduct(InIntegers):
    """Its second source is a gate. The result's units are the product of its sources'."""

    gate_units: Tensor

    def __init__(self, *settings: Any) -> None:
        super().__init__(*settings)
        self.register_buffer("gate_units", torch.ones(self.given[1][0]))

    def units(self) -> list[Tensor | None]:
        return [self.activation.units / self.gate_units, self.gate_units]

    def in_levels(self, *levels: Tensor) -> Tensor:
        (factor, _), divisor = self._fractions()
        return levels[0] * levels[1] * (factor / divisor)

    def lower(self, builder: Builder, *nodes: graph.Node) -> graph.Node:
        return self._node(builder, graph.IntegerProduct, self._fractions(), *nodes)

    def _fractions(self) -> Fractions:
        factor, divisor = _fraction(np.clip(self.ratios()[0] * self.source[1].step, 2**-15, 255))
        return (factor, 1), divisor


class RoundedMean(InIntegers):
    def in_levels(self, *levels: Tensor) -> Tensor:
        (factor,), divisor = self._fractions()
        return (self.layer(levels[0].double()) * factor / divisor).round().float()

    def lower(self, builder: Builder, *nodes: graph.Node) -> graph.Node:
        return self._node(builder, graph.IntegerAverage, self._fractions(), *nodes)

    def _fractions(self) -> Fractions:
        count, gain = math.prod(self.given[0][1:]), np.clip(self.ratios()[0], 2**-7, 250)
        factor, divisor = _fraction(gain / count, gain)
        return (factor * count,), divisor


class RoundedMeanPool(InIntegers):
    """It runs as a depthwise convolution whose weights are all 1."""

    def in_levels(self, *levels: Tensor) -> Tensor:
        window = self.layer.kernel_size, self.layer.stride
        return functional.avg_pool2d(levels[0], *window, divisor_override=1) * self._multiplier()

    def lower(self, builder: Builder, *nodes: graph.Node) -> graph.Node:
        channels = self.given[0][0]
        return builder.add(
            graph.IntegerConv,
            *nodes,
            **graph.level_fields(self.activation.bits, self.activation.zero),
            weights=np.ones((channels, *self.layer.kernel_size, 1), np.int8),
            weight_bits=1,
            multiplier=np.full(channels, self._multiplier(), np.float32),
            bias=np.zeros(channels, np.int32),
            stride=self.layer.stride,
            padding=(0, 0),
            groups=channels,
        )

    def _multiplier(self) -> float:
        factor, divisor = _fraction(min(self.ratios()[0] / math.prod(self.layer.kernel_size), 255))
        return factor / divisor


class RoundedJoin(InIntegers):
    """Each source is first brought to the result's steps, as the sum of its two halves."""

    def units(self) -> list[Tensor | None]:
        if self.layer.axis:
            return super().units()
        return [*self.activation.units.split([shape[0] for shape in self.given])]

    def in_levels(self, *levels: Tensor) -> Tensor:
        parts = zip(levels, self._fractions(), strict=True)
        return self.layer(*(x * sum(factors) / divisor for x, (factors, divisor) in parts))

    def lower(self, builder: Builder, *nodes: graph.Node) -> graph.Node:
        parts = [
            Value(self._node(builder, graph.IntegerSum, fractions, node, node))
            for node, fractions in zip(nodes, self._fractions(), strict=True)
        ]
        return lower_layer(self.layer, builder, *parts).node

    def _fractions(self) -> list[Fractions]:
        return [_fractions_of_sum(ratio / 2, ratio / 2) for ratio in self.ratios()]


@lowers(InIntegers)
def _lower(layer: InIntegers, builder: Builder, *values: Value) -> Value:
    if not layer.is_whole:
        result = lower_layer(layer.layer, builder, *map(builder.without_units, values))
        return lower_layer(layer.activation, builder, result)
    return rounded_by(layer.activation, layer.lower(builder, *(value.node for value in values)))
