"""Sums, products and means of levels, rounded to other levels.

Each is scaled by a fraction with an odd divisor. No result then lies halfway between two levels,
so engines with different rules for ties give the same one.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bitlens.edge.runtime.operators.node import Node, Rounding, Shape, broadcast


def as_fractions(ratios: Sequence[float], largest_divisor: float) -> tuple[tuple[int, ...], int]:
    """Positive numerators and one odd divisor that come nearest to these ratios."""
    wanted = np.array(ratios)
    divisors = np.arange(1, max(largest_divisor, 1) + 1, 2)[-4096:, None]
    numerators = np.rint(wanted * divisors).clip(1)
    best = np.abs(numerators / divisors - wanted).sum(axis=1).argmin()
    return tuple(map(int, numerators[best])), int(divisors[best, 0])


@dataclass(frozen=True, eq=False, kw_only=True)
class Rescaling(Rounding):
    """A result of fewer than 8 bits has no levels below zero."""

    zeros: tuple[int, ...]  # each source's level for zero
    factors: tuple[int, ...]  # on each source
    divisor: int

    def output_shape(self, *shapes: Shape) -> Shape:
        return broadcast(*shapes)

    def unrounded(self, given: Node, *sources: np.ndarray) -> np.ndarray:
        terms = zip(sources, self.zeros, self.factors, strict=True)
        whole = self.combined(*((x.astype(float) - zero) * factor for x, zero, factor in terms))
        return whole / self.divisor

    def combined(self, *terms: np.ndarray) -> np.ndarray:
        raise NotImplementedError(type(self).__name__)


class IntegerSum(Rescaling):
    """Of two tensors. A side of length 1 is repeated."""

    def combined(self, *terms: np.ndarray) -> np.ndarray:
        return terms[0] + terms[1]


class IntegerProduct(Rescaling):
    """Of two tensors. A side of length 1 is repeated."""

    def combined(self, *terms: np.ndarray) -> np.ndarray:
        return terms[0] * terms[1]


class IntegerAverage(Rescaling):
    """Of each channel."""

    def output_shape(self, *shapes: Shape) -> Shape:
        return 1, 1, shapes[0][2]

    def unrounded(self, given: Node, *sources: np.ndarray) -> np.ndarray:
        (levels,), (zero,), (factor,) = sources, self.zeros, self.factors
        cells = levels.shape[0] * levels.shape[1]
        sums = levels.sum(0, np.int32, keepdims=True).sum(1, np.int64, keepdims=True)
        return (sums - zero * cells) * factor / cells / self.divisor
