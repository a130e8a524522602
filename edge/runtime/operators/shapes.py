"""Operators that move values and change none."""

import math
from dataclasses import dataclass

import numpy as np

from bitlens.edge.runtime.operators.node import Node, Shape, with_side


@dataclass(frozen=True, eq=False, kw_only=True)
class Pad(Node):
    """Rows and columns of zeros around a tensor."""

    padding: tuple[int, int]
    further: tuple[int, int] = (0, 0)  # how many more lie below and to the right; may be negative

    @property
    def margins(self) -> tuple[tuple[int, int], ...]:
        return tuple((x, x + more) for x, more in zip(self.padding, self.further, strict=True))

    @property
    def fill(self) -> int:
        return self.zero if self.bits else 0

    def output_shape(self, *shapes: Shape) -> Shape:
        (height, width, channels), (rows, columns) = shapes[0], map(sum, self.margins)
        return height + rows, width + columns, channels

    def run(self, given: Node, values: np.ndarray) -> np.ndarray:
        return np.pad(values, [*self.margins, (0, 0)], constant_values=self.fill)


@dataclass(frozen=True, eq=False, kw_only=True)
class Concatenate(Node):
    """Tensors of one type, joined along an axis."""

    axis: int

    def output_shape(self, *shapes: Shape) -> Shape:
        return with_side(shapes[0], self.axis, sum(shape[self.axis] for shape in shapes))

    def run(self, given: Node, *sources: np.ndarray) -> np.ndarray:
        return np.concatenate(sources, self.axis)


@dataclass(frozen=True, eq=False, kw_only=True)
class Slice(Node):
    """A stretch of one axis."""

    axis: int
    start: int
    stop: int

    def output_shape(self, *shapes: Shape) -> Shape:
        return with_side(shapes[0], self.axis, self.stop - self.start)

    def run(self, given: Node, values: np.ndarray) -> np.ndarray:
        return values.take(range(self.start, self.stop), self.axis)


@dataclass(frozen=True, eq=False, kw_only=True)
class Gather(Node):
    """Any places of one axis, in any order."""

    axis: int
    places: np.ndarray  # int32

    def output_shape(self, *shapes: Shape) -> Shape:
        return with_side(shapes[0], self.axis, len(self.places))

    def run(self, given: Node, values: np.ndarray) -> np.ndarray:
        return values.take(self.places, self.axis)


@dataclass(frozen=True, eq=False, kw_only=True)
class Rearrange(Node):
    """`values.reshape(sides).transpose(order).reshape(shape)`. Without `sides`, only the last."""

    shape: Shape
    sides: tuple[int, ...] = ()
    order: tuple[int, ...] = ()

    def output_shape(self, *shapes: Shape) -> Shape:
        return self.shape

    def run(self, given: Node, values: np.ndarray) -> np.ndarray:
        moved = values.reshape(self.sides).transpose(self.order) if self.sides else values
        return moved.reshape(self.shape)


@dataclass(frozen=True, eq=False, kw_only=True)
class Enlarge(Node):
    """Each cell, repeated `factor` times along both sides."""

    factor: int

    def output_shape(self, *shapes: Shape) -> Shape:
        return shapes[0][0] * self.factor, shapes[0][1] * self.factor, shapes[0][2]

    def run(self, given: Node, values: np.ndarray) -> np.ndarray:
        return values.repeat(self.factor, 0).repeat(self.factor, 1)


@dataclass(frozen=True, eq=False, kw_only=True)
class Row(Node):
    """The same values in the same order, as one row of cells with this many channels."""

    channels: int

    def output_shape(self, *shapes: Shape) -> Shape:
        return 1, math.prod(shapes[0]) // self.channels, self.channels

    def run(self, given: Node, values: np.ndarray) -> np.ndarray:
        return values.reshape(1, -1, self.channels)
