"""Operators that work on each cell by itself."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bitlens.edge.runtime.operators.node import Node, Rounding, Shape, bounds_of, broadcast

CURVES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "abs": np.abs,
    "exp": np.exp,
    "log": np.log,
    "sqrt": np.sqrt,
    "reciprocal": np.reciprocal,
    "hardswish": lambda x: x * (x / 6 + 0.5).clip(0, 1),
    "gelu": lambda x: x * (1 + np.frompyfunc(math.erf, 1, 1)(x / 2**0.5).astype(x.dtype)) / 2,
}


class Quantize(Rounding):
    """Round a float tensor to the nearest levels."""

    def unrounded(self, given: Node, values: np.ndarray) -> np.ndarray:
        return values * np.float32(self.top)


class Dequantize(Node):
    """Turn levels into the floats that they stand for."""

    def run(self, given: Node, levels: np.ndarray) -> np.ndarray:
        return given.from_levels(levels) * np.float32(1 / given.top)


class Add(Node):
    """The sum of two signed tensors of one type, clipped to their range."""

    def run(self, given: Node, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        if self.bits is None:
            return (first + second).clip(*bounds_of(self.signed))
        return self.to_levels(given.from_levels(first) + given.from_levels(second))


@dataclass(frozen=True, eq=False, kw_only=True)
class Combine(Node):
    """The sum or the product of two float tensors. A side of length 1 is repeated."""

    is_product: bool

    def output_shape(self, *shapes: Shape) -> Shape:
        return broadcast(*shapes)

    def run(self, given: Node, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return first * second if self.is_product else first + second


@dataclass(frozen=True, eq=False, kw_only=True)
class Affine(Node):
    """`values * multiplier + bias` of a float tensor.

    Each array is float32: a vector, for all channels or for each, or a map whose sides of length 1
    are repeated.
    """

    multiplier: np.ndarray
    bias: np.ndarray

    def run(self, given: Node, values: np.ndarray) -> np.ndarray:
        return values * self.multiplier + self.bias


@dataclass(frozen=True, eq=False, kw_only=True)
class Clip(Node):
    """A float tensor, held between two bounds."""

    bounds: tuple[float, float]

    def run(self, given: Node, values: np.ndarray) -> np.ndarray:
        return values.clip(*np.array(self.bounds, np.float32))


class Sigmoid(Node):
    """Of a float tensor."""

    def run(self, given: Node, values: np.ndarray) -> np.ndarray:
        return (1 + np.tanh(values / 2)) / 2


@dataclass(frozen=True, eq=False, kw_only=True)
class Curve(Node):
    """One of `CURVES`, of a float tensor."""

    function: str

    def run(self, given: Node, values: np.ndarray) -> np.ndarray:
        return CURVES[self.function](values)


@dataclass(frozen=True, eq=False, kw_only=True)
class Softmax(Node):
    """Along the channels of a float tensor; or its logarithm."""

    is_log: bool

    def run(self, given: Node, values: np.ndarray) -> np.ndarray:
        logs = values - np.logaddexp.reduce(values, axis=2, keepdims=True)
        return logs if self.is_log else np.exp(logs)
