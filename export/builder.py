"""Builds a graph node by node."""

from typing import Any

import numpy as np

from bitlens.export.graph import (
    INPUT,
    Dequantize,
    FloatConv,
    Graph,
    IntegerConv,
    Node,
    Quantize,
    Shape,
    input_node,
    leading_to,
    level_fields,
    top_level,
)

_LARGEST_BIAS = 2**30
_MULTIPLIER_RANGE = (2.0**-31, 255.0)  # what XNNPACK accepts


def in_integers(
    gain: np.ndarray, offset: np.ndarray, input_bits: int, bits: int
) -> tuple[np.ndarray, np.ndarray]:
    """The multiplier and bias of an `IntegerConv`, from a positive gain and an offset."""
    offset, multiplier = offset * top_level(bits), gain * top_level(bits) / top_level(input_bits)
    # A channel whose gain has died still needs its offset to fit the bias.
    multiplier = np.maximum(multiplier, np.abs(offset) / _LARGEST_BIAS)
    multiplier = multiplier.clip(*_MULTIPLIER_RANGE).astype(np.float32)
    return multiplier, np.rint(offset / multiplier).astype(np.int32)


class GraphBuilder:
    """Each step takes and gives the node that produces a tensor."""

    def __init__(self, input_shape: Shape, signed_input: bool = False) -> None:
        self.input = input_node(signed_input)
        self._nodes: list[Node] = []
        self._floats: dict[Node, Node] = {}
        self.producers, self.shapes = {INPUT: self.input}, {INPUT: input_shape}

    def finish(self, result: Node, resizable: bool = False) -> Graph:
        """The graph that ends in the result, in float, with only the nodes that lead to it."""
        nodes = leading_to(self._as_float(result).name, self._nodes)
        return Graph(self.shapes[INPUT], nodes, resizable, self.input.signed)

    def conv(
        self,
        source: Node,
        weights: np.ndarray,
        gain: np.ndarray,
        offset: np.ndarray,
        *,
        bits: int | None,
        zero: int,
        bounded: bool,
        **fields: Any,
    ) -> Node:
        """`conv(source, weights) * gain + offset`, in integers where every side is quantized.

        The weights are in torch's order, and are levels unless `weight_bits` is None.
        """
        # Engines want positive scales, and the grid is symmetric, so the sign moves to the weights.
        weights = (weights * np.where(gain < 0, -1, 1)[:, None, None, None]).transpose(0, 2, 3, 1)
        stored = np.rint(weights) if fields["weight_bits"] else weights
        fields["weights"] = stored.astype(np.int8 if fields["weight_bits"] else np.float32, "C")
        gain = np.abs(gain)
        levels = level_fields(bits, zero)
        if source.bits and bits and fields["weight_bits"]:
            multiplier, bias = in_integers(gain, offset, source.bits, bits)
            return self.add(
                IntegerConv, source, multiplier=multiplier, bias=bias, **levels, **fields
            )
        fields |= {"multiplier": gain.astype(np.float32), "bias": offset.astype(np.float32)}
        fields |= {"bounded": bounded and not levels["shift"], "signed": levels["signed"]}
        result = self.in_float(FloatConv, source, **fields)
        return self.add(Quantize, result, **levels) if bits else result

    def same_type(self, kind: type[Node], *sources: Node, **fields: Any) -> Node:
        """A node that keeps its inputs' type. Inputs of several types meet in float."""
        if len({(source.bits, source.zero) for source in sources}) > 1:
            sources = tuple(map(self._as_float, sources))
        return self.add(kind, *sources, **level_fields(sources[0].bits, sources[0].zero), **fields)

    def in_float(self, kind: type[Node], *sources: Node, **fields: Any) -> Node:
        return self.add(kind, *map(self._as_float, sources), **fields)

    def add(self, kind: type[Node], *sources: Node, bits: int | None = None, **fields: Any) -> Node:
        inputs = tuple(source.name for source in sources)
        node = kind(name=f"n{len(self._nodes)}", inputs=inputs, bits=bits, **fields)
        self._nodes.append(node)
        self.producers[node.name] = node
        self.shapes[node.name] = node.output_shape(*(self.shapes[name] for name in inputs))
        return node

    def _as_float(self, source: Node) -> Node:
        if source.bits and source not in self._floats:
            self._floats[source] = self.add(Dequantize, source, signed=source.signed)
        return self._floats.get(source, source)
