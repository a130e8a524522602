"""The `.bits` file: a network's steps, with packed weights. It is the same for every processor."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from bitlens.edge.errors import ModelError
from bitlens.edge.runtime.operators.node import Node, Shape, operator_named, top_level, with_tuples

FORMAT = 1
# One node; or a convolution, and the sum that alone reads it.
Step = tuple[Node, ...]


@dataclass(frozen=True, eq=False, kw_only=True)
class Table(Node):
    """What a chain of operators makes of each level: 256 × channels, or 256 × 1 for all alike."""

    levels: np.ndarray


class _Array(Struct, frozen=True):
    dtype: str
    shape: tuple[int, ...]
    content: memoryview
    planes: int  # if not 0, it holds each bit of `(level + n) / 2` as a plane of its own

    @classmethod
    def of(cls, array: np.ndarray, planes: int) -> "_Array":
        if not planes:
            return cls(array.dtype.str, array.shape, memoryview(array.tobytes()), 0)
        indices = weight_indices(array, planes).ravel()
        packed = np.stack([np.packbits(indices >> plane & 1) for plane in range(planes)])
        return cls(array.dtype.str, array.shape, memoryview(packed.tobytes()), planes)

    def unpacked(self) -> np.ndarray:
        if not self.planes:
            return np.frombuffer(self.content, self.dtype).reshape(self.shape).copy()
        levels = np.full(math.prod(self.shape), -top_level(self.planes), np.int8).view(np.uint8)
        packed = np.frombuffer(self.content, np.uint8).reshape(self.planes, -1)
        for plane, bits in enumerate(packed):
            levels += np.unpackbits(bits, count=len(levels)) * np.uint8(2 << plane)
        return levels.view(np.int8).reshape(self.shape)


class _StoredNode(Struct, frozen=True):
    operator: str
    values: dict[str, Any]
    arrays: dict[str, _Array]

    @classmethod
    def of(cls, node: Node) -> "_StoredNode":
        values = {field.name: getattr(node, field.name) for field in fields(node)}
        planes = {"weights": (values.get("weight_bits") or 0) % 8}
        arrays = {
            name: _Array.of(values.pop(name), planes.get(name, 0))
            for name in [name for name, x in values.items() if isinstance(x, np.ndarray)]
        }
        return cls(type(node).__name__, values, arrays)

    def node(self) -> Node:
        values = {name: with_tuples(value) for name, value in self.values.items()}
        values |= {name: array.unpacked() for name, array in self.arrays.items()}
        return operator_named(self.operator)(**values)


class _Version(Struct, frozen=True):
    format: int


class Plan(_Version, frozen=True):
    """A `FloatConv` in it may read levels, which it takes for the values that they stand for."""

    input_shape: Shape
    signed_input: bool
    stored_steps: list[list[_StoredNode]]

    def steps(self) -> Iterator[Step]:
        """In running order. Each one's weights are unpacked only when its turn comes."""
        for step in self.stored_steps:
            yield tuple(stored.node() for stored in step)


def weight_indices(levels: np.ndarray, bits: int) -> np.ndarray:
    """Odd levels in [-n, n], counted from 0 to n."""
    return (levels.view(np.uint8) + np.uint8(top_level(bits))) >> 1


def write_plan(input_shape: Shape, signed_input: bool, steps: Sequence[Step]) -> bytes:
    stored = [[*map(_StoredNode.of, step)] for step in steps]
    plan = Plan(FORMAT, input_shape, signed_input, stored)
    return msgspec.msgpack.encode(plan, enc_hook=lambda number: number.item())


def read_plan(content: bytes) -> Plan:
    try:
        if (version := msgspec.msgpack.decode(content, type=_Version).format) != FORMAT:
            raise ModelError(f"a plan of format {version}, but this bitlens reads {FORMAT}")
        return msgspec.msgpack.decode(content, type=Plan)
    except msgspec.DecodeError as error:
        raise ModelError(f"not a plan for the bits engine: {error}") from error
