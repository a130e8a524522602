"""A plan's steps as the engine holds them, and those that work cell by cell."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from bitlens.edge.runtime.bits import endings
from bitlens.edge.runtime.bits.compiling import kernel_address, loop_address
from bitlens.edge.runtime.bits.plan import Table
from bitlens.edge.runtime.bits.processors import Processor
from bitlens.edge.runtime.bits.records import Call, Holder, Mixing
from bitlens.edge.runtime.operators.arithmetic import Add
from bitlens.edge.runtime.operators.node import Node, Shape
from bitlens.edge.runtime.operators.rescaling import IntegerProduct


class Site(NamedTuple):
    """Where a step works, at one size. The places are in the arena."""

    shapes: Sequence[Shape]
    sources: Sequence[int]
    target: int
    scratch: int
    threads: int


class Prepared:
    """A step that runs in NumPy, unless a subclass gives calls of its kernels."""

    weight_bytes = 0

    def __init__(self, node: Node, source: Node) -> None:
        self.node = self.result = node
        self.source, self.inputs = source, node.inputs
        self._hold = Holder().address_of

    def shape(self, shapes: Sequence[Shape]) -> Shape:
        return self.node.output_shape(*shapes)

    def calls(self, site: Site) -> tuple[list[Call], int]:
        """Calls that may run side by side, and where their scratch space ends."""
        return [], site.scratch


class LookingUp(Prepared):
    def __init__(self, node: Table, source: Node, processor: Processor) -> None:
        super().__init__(node, source)
        self._routine, self._width = loop_address(processor, "look_up"), node.levels.shape[1]
        self._table = self._hold(node.levels.T)

    def calls(self, site: Site) -> tuple[list[Call], int]:
        sides = math.prod(site.shapes[0]) // self._width, self._width
        tensors = site.sources[0], 0, site.target
        return [Call(self._routine, self._table, *tensors, *sides)], site.scratch


class Mixed(Prepared):
    def __init__(self, node: Node, source: Node, processor: Processor) -> None:
        super().__init__(node, source)
        self._routine = kernel_address(processor, endings.mix, isinstance(node, IntegerProduct))
        self._orders = [self._hold(mixing_of(node, first)) for first in (0, 1)]

    def calls(self, site: Site) -> tuple[list[Call], int]:
        first = int(math.prod(site.shapes[1]) > math.prod(site.shapes[0]))
        whole, row = site.shapes[first], site.shapes[1 - first]
        if row not in (whole, (1, 1, whole[2])):
            return super().calls(site)
        tensors = site.sources[first], site.sources[1 - first], site.target
        sides = math.prod(whole) // math.prod(row), math.prod(row)
        return [Call(self._routine, self._orders[first], *tensors, *sides)], site.scratch


def mixing_of(node: Any, first: int) -> Mixing:
    """Of a sum or a product, with this one of its inputs as the first."""
    zeros, factors, divisor = (node.zero,) * 2, (1, 1), 1
    if not isinstance(node, Add):
        zeros, factors, divisor = node.zeros, node.factors, node.divisor
    terms = zeros[first], zeros[1 - first], factors[first], factors[1 - first]
    return Mixing(*terms, 1 / divisor, -node.zero, node.top - node.zero, node.zero)
