"""The integer graph: what every file format is written from.

Tensors are NHWC. A quantized one holds uint8 levels in [0, n] that stand for `level / n`, with
`n = 2^bits - 1`. A signed one stands for `(level - 128) / 255`. The input is an 8-bit tensor,
such as an image.

To add an operator, define it here and register it in `reference`, `onnx_writer` and
`tflite_writer`.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

INPUT = "image"
Shape = tuple[int, int, int]  # height, width, channels
SIGNED_BITS, SIGNED_ZERO = 8, 128  # a signed tensor's width, and its level for zero


def top_level(bits: int) -> int:
    """The largest level of an activation."""
    return 2**bits - 1


def top_weight(bits: int) -> int:
    """The largest level of a weight. Levels are odd, except at 8 bits, which int8 bounds."""
    return min(top_level(bits), 127)


def bounds_of(signed: bool) -> tuple[float, float]:
    """The least and the greatest value of an activation."""
    lowest = -SIGNED_ZERO / top_level(SIGNED_BITS) if signed else 0.0
    return lowest, lowest + 1


@dataclass(frozen=True, eq=False, kw_only=True)
class Node:
    """An operator. Its output is a tensor of the same name, of `bits` bits or float (None)."""

    name: str
    inputs: tuple[str, ...]
    bits: int | None
    signed: bool = False

    @property
    def top(self) -> int:
        return top_level(self.bits or 8)

    @property
    def zero(self) -> int:
        """The level that stands for zero."""
        return SIGNED_ZERO if self.signed else 0

    def output_shape(self, *shapes: Shape) -> Shape:
        return shapes[0]

    def parameter_count(self) -> int:
        return 0

    def macs_for_each_cell(self) -> int:
        return 0


def input_node(signed: bool) -> Node:
    return Node(name=INPUT, inputs=(), bits=8, signed=signed)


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
    dilation: int = 1

    @property
    def reach(self) -> tuple[int, ...]:
        """The height and width that the kernel spans."""
        return tuple((side - 1) * self.dilation + 1 for side in self.weights.shape[1:3])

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


class IntegerConv(Conv):
    """`clip(round((conv(levels, weights) + bias) * multiplier), 0, n)`, with an int32 bias.

    Signed levels count from their zero, on the way in and on the way out.
    """


@dataclass(frozen=True, eq=False, kw_only=True)
class FloatConv(Conv):
    """`conv(values, weights * multiplier) + bias`, clipped as an activation if `bounded`."""

    bounded: bool

    def float_weights(self) -> np.ndarray:
        return (self.weights * self.multiplier[:, None, None, None]).astype(np.float32)


@dataclass(frozen=True, eq=False, kw_only=True)
class Pool(Node):
    """One value for each window, without padding."""

    kernel: tuple[int, int]
    stride: tuple[int, int]

    def output_shape(self, *shapes: Shape) -> Shape:
        height, width = (
            (shapes[0][axis] - self.kernel[axis]) // self.stride[axis] + 1 for axis in (0, 1)
        )
        return height, width, shapes[0][2]


class MaxPool(Pool):
    """The largest."""


class MeanPool(Pool):
    """The mean, of a float tensor."""


class Add(Node):
    """The sum of two signed tensors of one type, clipped to their range."""


class Average(Node):
    """The mean of each channel of a float tensor."""

    def output_shape(self, *shapes: Shape) -> Shape:
        return 1, 1, shapes[0][2]


@dataclass(frozen=True, eq=False, kw_only=True)
class Pad(Node):
    """Rows and columns of zeros on every side of a float or unsigned tensor."""

    padding: tuple[int, int]

    def output_shape(self, *shapes: Shape) -> Shape:
        height, width, channels = shapes[0]
        return height + 2 * self.padding[0], width + 2 * self.padding[1], channels


@dataclass(frozen=True, eq=False, kw_only=True)
class Affine(Node):
    """`values * multiplier + bias` of a float tensor, with float32s for all channels or each."""

    multiplier: np.ndarray
    bias: np.ndarray


@dataclass(frozen=True, eq=False, kw_only=True)
class Clip(Node):
    """A float tensor, held between two bounds."""

    bounds: tuple[float, float]


class Sigmoid(Node):
    """Of a float tensor."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Softmax(Node):
    """Along the channels of a float tensor; or its logarithm."""

    is_log: bool


@dataclass(frozen=True, eq=False, kw_only=True)
class Combine(Node):
    """The sum or the product of two float tensors. A side of length 1 is repeated."""

    is_product: bool

    def output_shape(self, *shapes: Shape) -> Shape:
        height, width, channels = map(max, *shapes)
        return height, width, channels


@dataclass(frozen=True, eq=False, kw_only=True)
class Concatenate(Node):
    """Tensors of one type, joined along their width (axis 1) or their channels (axis 2)."""

    axis: int

    def output_shape(self, *shapes: Shape) -> Shape:
        joined = sum(shape[self.axis] for shape in shapes)
        height, width, channels = shapes[0]
        return (height, joined, channels) if self.axis == 1 else (height, width, joined)


@dataclass(frozen=True, eq=False, kw_only=True)
class Enlarge(Node):
    """Each cell, repeated `factor` times along both sides."""

    factor: int

    def output_shape(self, *shapes: Shape) -> Shape:
        return shapes[0][0] * self.factor, shapes[0][1] * self.factor, shapes[0][2]


@dataclass(frozen=True, eq=False, kw_only=True)
class Row(Node):
    """The same values in the same order, as one row of cells with this many channels."""

    channels: int

    def output_shape(self, *shapes: Shape) -> Shape:
        return 1, math.prod(shapes[0]) // self.channels, self.channels


@dataclass(frozen=True, eq=False, kw_only=True)
class Lstm(Node):
    """A float LSTM along one row, forwards and then backwards, with both outputs joined.

    Each array is float16, and has a first axis for the direction and a second for the gates:
    input, forget, cell and output.
    """

    input_weights: np.ndarray  # 2 × 4 × hidden × inputs
    recurrent_weights: np.ndarray  # 2 × 4 × hidden × hidden
    biases: np.ndarray  # 2 × 4 × hidden

    def output_shape(self, *shapes: Shape) -> Shape:
        return 1, shapes[0][1], 2 * self.biases.shape[2]

    def parameter_count(self) -> int:
        return self.macs_for_each_cell() + self.biases.size

    def macs_for_each_cell(self) -> int:
        return self.input_weights.size + self.recurrent_weights.size


@dataclass(frozen=True, eq=False)
class Graph:
    """Nodes in running order. The last one's output, a float tensor, is the result."""

    input_shape: Shape
    nodes: tuple[Node, ...]
    resizable: bool = False  # whether heights and widths other than `input_shape` may be given
    signed_input: bool = False

    @property
    def output(self) -> str:
        return self.nodes[-1].name

    def producers(self) -> dict[str, Node]:
        """The node that describes each tensor."""
        return {node.name: node for node in (input_node(self.signed_input), *self.nodes)}

    def tensor_shapes(self) -> dict[str, Shape]:
        shapes = {INPUT: self.input_shape}
        for node in self.nodes:
            shapes[node.name] = node.output_shape(*(shapes[name] for name in node.inputs))
        return shapes

    def convolutions(self) -> Iterator[Conv]:
        return (node for node in self.nodes if isinstance(node, Conv))

    def parameter_count(self) -> int:
        return sum(node.parameter_count() for node in self.nodes)

    def mac_count(self) -> int:
        """Multiply-accumulates for one input of `input_shape`."""
        shapes = self.tensor_shapes()
        return sum(math.prod(shapes[x.name][:2]) * x.macs_for_each_cell() for x in self.nodes)
