"""The integer graph: what every file format is written from.

Tensors are NHWC. A quantized one holds uint8 levels in [0, n] that stand for `level / n`, with
`n = 2^bits - 1`. The input is an image, so it is an 8-bit tensor.

To add an operator, define it here and register it in `reference`, `onnx_writer` and
`tflite_writer`.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

INPUT = "image"
Shape = tuple[int, int, int]  # height, width, channels


def top_level(bits: int) -> int:
    """The largest level of an activation."""
    return 2**bits - 1


def top_weight(bits: int) -> int:
    """The largest level of a weight. Levels are odd, except at 8 bits, which int8 bounds."""
    return min(top_level(bits), 127)


@dataclass(frozen=True, eq=False, kw_only=True)
class Node:
    """An operator. Its output is a tensor of the same name, of `bits` bits or float (None)."""

    name: str
    inputs: tuple[str, ...]
    bits: int | None

    def output_shape(self, *shapes: Shape) -> Shape:
        return shapes[0]


class Quantize(Node):
    """Round a float tensor in [0, 1] to levels."""


class Dequantize(Node):
    """Turn levels into the floats that they stand for."""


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

    def output_shape(self, *shapes: Shape) -> Shape:
        outputs, *kernel, _ = self.weights.shape
        height, width = (
            (shapes[0][axis] + 2 * self.padding[axis] - kernel[axis]) // self.stride[axis] + 1
            for axis in (0, 1)
        )
        return height, width, outputs


class IntegerConv(Conv):
    """`clip(round((conv(levels, weights) + bias) * multiplier), 0, n)`, with an int32 bias."""


@dataclass(frozen=True, eq=False, kw_only=True)
class FloatConv(Conv):
    """`conv(values, weights * multiplier) + bias`, clipped to [0, 1] if `bounded`."""

    bounded: bool

    def float_weights(self) -> np.ndarray:
        return (self.weights * self.multiplier[:, None, None, None]).astype(np.float32)


@dataclass(frozen=True, eq=False, kw_only=True)
class MaxPool(Node):
    """The largest value in each window, without padding."""

    kernel: tuple[int, int]
    stride: tuple[int, int]

    def output_shape(self, *shapes: Shape) -> Shape:
        height, width = (
            (shapes[0][axis] - self.kernel[axis]) // self.stride[axis] + 1 for axis in (0, 1)
        )
        return height, width, shapes[0][2]


@dataclass(frozen=True, eq=False)
class Graph:
    """Nodes in running order. The last one's output, a float tensor, is the result."""

    input_shape: Shape
    nodes: tuple[Node, ...]
    resizable: bool = False  # whether heights and widths other than `input_shape` may be given

    @property
    def output(self) -> str:
        return self.nodes[-1].name

    def tensor_bits(self) -> dict[str, int | None]:
        return {INPUT: 8} | {node.name: node.bits for node in self.nodes}

    def tensor_shapes(self) -> dict[str, Shape]:
        shapes = {INPUT: self.input_shape}
        for node in self.nodes:
            shapes[node.name] = node.output_shape(*(shapes[name] for name in node.inputs))
        return shapes

    def convolutions(self) -> Iterator[Conv]:
        return (node for node in self.nodes if isinstance(node, Conv))

    def parameter_count(self) -> int:
        return sum(conv.weights.size + conv.bias.size for conv in self.convolutions())

    def mac_count(self) -> int:
        """Multiply-accumulates for one input of `input_shape`."""
        shapes = self.tensor_shapes()
        return sum(
            shapes[conv.name][0] * shapes[conv.name][1] * conv.weights.size
            for conv in self.convolutions()
        )
