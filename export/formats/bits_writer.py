"""The graph as a plan for the bits engine, with the steps that it can take in one pass joined."""

from collections import Counter
from dataclasses import replace

import numpy as np

from bitlens.edge.runtime.bits.plan import Step, Table, write_plan
from bitlens.export import graph as operators
from bitlens.export.graph import Dequantize, FloatConv, Graph, IntegerConv, Node, level_fields

_CELLWISE = (
    operators.Affine,
    operators.Clip,
    operators.Combine,
    operators.Curve,
    operators.Dequantize,
    operators.IntegerProduct,
    operators.IntegerSum,
    operators.Quantize,
    operators.Sigmoid,
)


def write_bits(graph: Graph) -> bytes:
    graph = _needed(_with_tables(_with_heads_on_levels(graph)))
    return write_plan(graph.input_shape, graph.signed_input, _with_residuals(graph))


def _with_heads_on_levels(graph: Graph) -> Graph:
    """A float layer whose input and weights are both levels can be summed in integers."""
    producers = graph.producers()

    def on_levels(node: Node) -> Node:
        source = producers[node.inputs[0]]
        is_head = isinstance(node, FloatConv) and node.weight_bits and type(source) is Dequantize
        return replace(node, inputs=source.inputs) if is_head else node

    return replace(graph, nodes=tuple(map(on_levels, graph.nodes)))


def _with_tables(graph: Graph) -> Graph:
    """Levels that follow from one other tensor's, cell by cell, are looked up."""
    producers, nodes = graph.producers(), []
    every_level = np.arange(256, dtype=np.uint8).reshape(1, 256, 1)
    known: dict[str, tuple[str, np.ndarray]] = {}  # the levels' tensor, and what each one gives
    for node in graph.nodes:
        sources = [known.get(x, (x, every_level)) for x in node.inputs]
        origin = sources[0][0]
        is_alike = not isinstance(node, operators.Affine) or all(
            x.size == x.shape[-1] for x in (node.multiplier, node.bias)
        )
        has_one_origin = producers[origin].bits and {name for name, _ in sources} == {origin}
        if isinstance(node, _CELLWISE) and is_alike and has_one_origin:
            with np.errstate(all="ignore"):  # of levels that never come
                values = node.run(producers[node.inputs[0]], *(x for _, x in sources))
            known[node.name] = origin, values
            if node.bits:
                fields = level_fields(node.bits, node.zero)
                node = Table(name=node.name, inputs=(origin,), levels=values[0], **fields)
        nodes.append(node)
    return replace(graph, nodes=tuple(nodes))


def _needed(graph: Graph) -> Graph:
    return replace(graph, nodes=operators.leading_to(graph.output, graph.nodes))


def _with_residuals(graph: Graph) -> list[Step]:
    readers = Counter(name for node in graph.nodes for name in node.inputs)
    producers, shapes = graph.producers(), graph.tensor_shapes()
    steps: dict[str, Step] = {}
    for node in graph.nodes:
        steps[node.name] = (node,)
        is_sum = isinstance(node, operators.Add | operators.IntegerSum) and node.bits
        if is_sum and len({shapes[name] for name in node.inputs}) == 1:
            for name in node.inputs:
                if isinstance(producers[name], IntegerConv) and readers[name] == 1:
                    steps[node.name] = (*steps.pop(name), node)
                    break
    return [*steps.values()]
