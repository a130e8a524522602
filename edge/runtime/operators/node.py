"""What every operator has, and how levels stand for values."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bitlens.edge.errors import ModelError

INPUT = "image"
Shape = tuple[int, int, int]  # height, width, channels
SIGNED_BITS, SIGNED_ZERO = 8, 128  # a signed tensor's width, and its level for zero
OPERATORS: dict[str, type["Node"]] = {}  # by the name that files store; each enters itself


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
    shift: int = 0  # how many levels stand for values below zero, if it is not `signed`

    def __init_subclass__(cls) -> None:
        OPERATORS[cls.__name__] = cls

    @property
    def top(self) -> int:
        return top_level(self.bits or 8)

    @property
    def zero(self) -> int:
        """The level that stands for zero."""
        return SIGNED_ZERO if self.signed else self.shift

    def output_shape(self, *shapes: Shape) -> Shape:
        return shapes[0]

    def run(self, given: "Node", *sources: Any, **named: Any) -> np.ndarray:
        """The operator's meaning, in NumPy. `given` is the node that made the first source."""
        raise NotImplementedError(type(self).__name__)

    def to_levels(self, values: np.ndarray) -> np.ndarray:
        return (np.rint(values) + self.zero).clip(0, self.top).astype(np.uint8)

    def from_levels(self, levels: np.ndarray) -> np.ndarray:
        return levels.astype(np.float32) - self.zero

    def parameter_count(self) -> int:
        return 0

    def macs_for_each_cell(self) -> int:
        return 0


class Rounding(Node):
    """An operator that rounds a float to levels. Engines may round a tie either way."""

    def unrounded(self, given: Node, *sources: Any, **named: Any) -> np.ndarray:
        """The result in levels, counted from the one for zero."""
        raise NotImplementedError(type(self).__name__)

    def run(self, given: Node, *sources: np.ndarray) -> np.ndarray:
        return self.to_levels(self.unrounded(given, *sources))


def operator_named(name: str) -> type[Node]:
    if name not in OPERATORS:
        raise ModelError(f"the model has the operator {name}, which needs a newer bitlens")
    return OPERATORS[name]


def with_tuples(value: Any) -> Any:
    """A field that a file gave back with lists."""
    return tuple(map(with_tuples, value)) if isinstance(value, list) else value


def level_fields(bits: int | None, zero: int) -> dict[str, Any]:
    """The fields of a node whose result has this width, and this level for zero."""
    signed = zero == SIGNED_ZERO
    return {"bits": bits, "signed": signed, "shift": 0 if signed else zero}


def broadcast(*shapes: Shape) -> Shape:
    height, width, channels = map(max, *shapes)
    return height, width, channels


def with_side(shape: Shape, axis: int, length: int) -> Shape:
    height, width, channels = (length if x == axis else side for x, side in enumerate(shape))
    return height, width, channels


def input_node(signed: bool) -> Node:
    return Node(name=INPUT, inputs=(), bits=8, signed=signed)
