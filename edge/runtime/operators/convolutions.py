"""Convolutions, in integers and in float."""

from dataclasses import dataclass

import numpy as np

from bitlens.edge.runtime.operators.node import Node, Shape, bounds_of
from bitlens.edge.runtime.operators.pooling import windows


@dataclass(frozen=True, eq=False, kw_only=True)
class Conv(Node):
    """The geometry and weights that both convolutions share."""

    weights: np.ndarray  # outputs × height × width × inputs of a group; int8 levels, or float32
    weight_bits: int | None
    multiplier: np.ndarray  # float32, positive, one for each output channel
    bias: np.ndarray
    stride: tuple[int, int]
    padding: tuple[int, int]
    groups: int
    dilation: int = 1

    @property
    def reach(self) -> tuple[int, ...]:
        """The height and width that the kernel spans."""
        return tuple((side - 1) * self.dilation + 1 for side in self.weights.shape[1:3])

    @property
    def margins(self) -> tuple[tuple[int, int], ...]:
        return tuple((side, side) for side in self.padding)

    def output_shape(self, *shapes: Shape) -> Shape:
        height, width = (
            (shapes[0][axis] + 2 * self.padding[axis] - self.reach[axis]) // self.stride[axis] + 1
            for axis in (0, 1)
        )
        return height, width, len(self.weights)

    def parameter_count(self) -> int:
        return self.weights.size + self.bias.size

    def macs_for_each_cell(self) -> int:
        return self.weights.size

    def _convolve(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        # float64 holds every integer sum exactly, and unlike int64 it has a fast matrix product.
        padding = [*self.margins, (0, 0)]
        patches = windows(np.pad(values.astype(np.float64), padding), self.reach, self.stride)
        patches = patches[..., :: self.dilation, :: self.dilation]
        if self.groups == len(weights) == values.shape[2]:
            return np.einsum("hwcij,cij->hwc", patches, weights[..., 0].astype(np.float64))
        groups = zip(np.split(patches, self.groups, 2), np.split(weights, self.groups), strict=True)
        return np.concatenate(
            [np.tensordot(part, kernels, ((3, 4, 2), (1, 2, 3))) for part, kernels in groups],
            axis=2,
        )


class IntegerConv(Conv):
    """`clip(round((conv(levels, weights) + bias) * multiplier), 0, n)`, with an int32 bias.

    Signed levels count from their zero, on the way in and on the way out.
    """

    def run(self, given: Node, levels: np.ndarray) -> np.ndarray:
        sums = self._convolve(given.from_levels(levels), self.weights) + self.bias
        # Both engines scale in float32 and round halves to even.
        return self.to_levels(sums.astype(np.float32) * self.multiplier)


@dataclass(frozen=True, eq=False, kw_only=True)
class FloatConv(Conv):
    """`conv(values, weights * multiplier) + bias`, clipped as an activation if `bounded`."""

    bounded: bool

    def float_weights(self) -> np.ndarray:
        return (self.weights * self.multiplier[:, None, None, None]).astype(np.float32)

    def run(self, given: Node, values: np.ndarray) -> np.ndarray:
        sums = (self._convolve(values, self.float_weights()) + self.bias).astype(np.float32)
        return sums.clip(*bounds_of(self.signed)) if self.bounded else sums
