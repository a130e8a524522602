"""The integer graph: what every file format is written from.

Tensors are NHWC. A quantized one holds uint8 levels in [0, n] that stand for `level / n`, with
`n = 2^bits - 1`. A signed one stands for `(level - 128) / 255`, and a shifted one for
`(level - shift) / n`. The input is an 8-bit tensor, such as an image.
CONTRIBUTING.md has the steps for adding an operator.
"""

# The imports are this module's list of operators.
# ruff: noqa: F401

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bitlens.edge.runtime.operators.arithmetic import (
    Add,
    Affine,
    Clip,
    Combine,
    Curve,
    Dequantize,
    Quantize,
    Sigmoid,
    Softmax,
)
from bitlens.edge.runtime.operators.convolutions import Conv, FloatConv, IntegerConv
from bitlens.edge.runtime.operators.node import (
    INPUT,
    OPERATORS,
    SIGNED_BITS,
    SIGNED_ZERO,
    Node,
    Rounding,
    Shape,
    bounds_of,
    input_node,
    level_fields,
    top_level,
    top_weight,
)
from bitlens.edge.runtime.operators.pooling import Average, MaxPool, MeanPool, Pool, Reduce, Resize
from bitlens.edge.runtime.operators.recurrent import Lstm
from bitlens.edge.runtime.operators.rescaling import (
    IntegerAverage,
    IntegerProduct,
    IntegerSum,
    Rescaling,
)
from bitlens.edge.runtime.operators.shapes import (
    Concatenate,
    Enlarge,
    Gather,
    Pad,
    Rearrange,
    Row,
    Slice,
)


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


def leading_to(name: str, nodes: Sequence[Node]) -> tuple[Node, ...]:
    """The nodes that a tensor needs."""
    needed = {name}
    for node in reversed(nodes):
        needed.update(node.inputs if node.name in needed else ())
    return tuple(node for node in nodes if node.name in needed)
