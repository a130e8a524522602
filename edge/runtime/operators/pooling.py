"""Operators that sum up windows of a map."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bitlens.edge.runtime.operators.node import Node, Shape


def windows(values: np.ndarray, kernel: tuple[int, ...], stride: tuple[int, int]) -> np.ndarray:
    """rows × columns × channels × kernel height × kernel width."""
    return sliding_window_view(values, kernel, axis=(0, 1))[:: stride[0], :: stride[1]]


@dataclass(frozen=True, eq=False, kw_only=True)
class Pool(Node):
    """One value for each window."""

    kernel: tuple[int, int]
    stride: tuple[int, int]

    def output_shape(self, *shapes: Shape) -> Shape:
        height, width = (
            (shapes[0][axis] - self.kernel[axis]) // self.stride[axis] + 1 for axis in (0, 1)
        )
        return height, width, shapes[0][2]


@dataclass(frozen=True, eq=False, kw_only=True)
class MaxPool(Pool):
    """The largest."""

    # How far windows reach beyond the map: above and below, and to the left and right.
    margins: tuple[tuple[int, int], ...] = ((0, 0), (0, 0))

    def output_shape(self, *shapes: Shape) -> Shape:
        (height, width, channels), (rows, columns) = shapes[0], map(sum, self.margins)
        return super().output_shape((height + rows, width + columns, channels))

    def run(self, given: Node, values: np.ndarray) -> np.ndarray:
        padded = np.pad(values, [*self.margins, (0, 0)], "edge")
        return windows(padded, self.kernel, self.stride).max(axis=(3, 4))


class MeanPool(Pool):
    """The mean, of a float tensor."""

    def run(self, given: Node, values: np.ndarray) -> np.ndarray:
        return windows(values, self.kernel, self.stride).mean(axis=(3, 4))


class Average(Node):
    """The mean of each channel of a float tensor."""

    def output_shape(self, *shapes: Shape) -> Shape:
        return 1, 1, shapes[0][2]

    def run(self, given: Node, values: np.ndarray) -> np.ndarray:
        return values.mean(axis=(0, 1), keepdims=True)


@dataclass(frozen=True, eq=False, kw_only=True)
class Reduce(Node):
    """The mean or the largest of a float tensor along some axes, which keep a length of 1."""

    axes: tuple[int, ...]
    is_largest: bool = False

    def output_shape(self, *shapes: Shape) -> Shape:
        height, width, channels = (1 if x in self.axes else shapes[0][x] for x in range(3))
        return height, width, channels

    def run(self, given: Node, values: np.ndarray) -> np.ndarray:
        if self.is_largest:
            return values.max(self.axes, keepdims=True)
        return values.mean(self.axes, np.float64, keepdims=True).astype(np.float32)


@dataclass(frozen=True, eq=False, kw_only=True)
class Resize(Node):
    """A float tensor at another height and width, by bilinear interpolation."""

    size: tuple[int, int]
    aligns_corners: bool  # the centres of the corner cells; or else their outer corners

    def output_shape(self, *shapes: Shape) -> Shape:
        return *self.size, shapes[0][2]

    def run(self, given: Node, values: np.ndarray) -> np.ndarray:
        for axis, (old, new) in enumerate(zip(values.shape, self.size, strict=False)):
            places = ((np.arange(new) + 0.5) * old / new - 0.5).clip(0, old - 1)
            places = np.linspace(0, old - 1, new) if self.aligns_corners else places
            before, after = (values.take(x(places).astype(int), axis) for x in (np.floor, np.ceil))
            values = before + (after - before) * (places % 1).reshape(-1, *[1] * (2 - axis))
        return values.astype(np.float32)
