"""Writing a graph in a format, and proving on the real engine that the file means the same."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import cv2
import numpy as np

from bitlens.edge.errors import ExportError, import_extra
from bitlens.edge.runtime.engines import Engine, open_engine
from bitlens.export.graph import Concatenate, Dequantize, Graph, Rounding, Row
from bitlens.export.reference import run_reference, trace_reference

_PROBE_GRAINS = (1, 2, 4, 8, 16)
_TOLERANCE = 1e-3  # for float nodes, as a share of the largest output
_TIE = 1e-4  # how near halfway a float must be to round either way, as a share of its range


def export_graph(graph: Graph, file_format: str) -> bytes:
    """The graph as `onnx`, `qdq`, `tflite` or `bits`, checked against the reference."""
    content = _write(graph, file_format)
    check_export(graph, content, file_format)
    return content


def check_export(graph: Graph, content: bytes, file_format: str) -> None:
    engine, roundings = open_engine(content, file_format), _Roundings(graph, file_format)
    agreements = []
    for image in probes(graph):
        actual = engine.run(image)
        agreements.append(
            _is_close(actual, run_reference(graph, image)) or roundings.explain(image, actual)
        )
    if not all(agreements):
        raise ExportError(
            f"the {file_format} file disagrees with the reference interpreter "
            f"on {agreements.count(False)} of {len(agreements)} inputs"
        )


class _Roundings:
    """Rounding a float node's output can fall either way at a tie, and the step then spreads."""

    def __init__(self, graph: Graph, file_format: str) -> None:
        self._graph, self._format = graph, file_format
        self._nodes = [node for node in graph.nodes if isinstance(node, Rounding)]

    def explain(self, image: np.ndarray, actual: np.ndarray) -> bool:
        """Whether the engine differs only at ties, and the reference follows it from there."""
        if not self._nodes:
            return False
        shapes = replace(self._graph, input_shape=image.shape).tensor_shapes()
        ends = np.cumsum([math.prod(shapes[node.name]) for node in self._nodes])
        parts = np.split(self._engine.run(image).ravel(), ends[:-1])
        steps = {
            node: np.rint(part * node.top).reshape(shapes[node.name])
            for node, part in zip(self._nodes, parts, strict=True)
        }
        levels = {node.name: (x + node.zero).astype(np.uint8) for node, x in steps.items()}
        tensors, producers = trace_reference(self._graph, image, levels), self._graph.producers()
        for node, rounded in steps.items():
            exact = node.unrounded(
                producers[node.inputs[0]], *map(tensors.__getitem__, node.inputs)
            )
            exact = exact.clip(-node.zero, node.top - node.zero)
            if np.abs(rounded - exact).max() > 0.5 + _TIE * node.top:
                return False
        return _is_close(actual, tensors[self._graph.output])

    @cached_property
    def _engine(self) -> Engine:
        """For a graph whose output is every rounded tensor, end to end."""
        nodes = [*self._graph.nodes[: self._graph.nodes.index(self._nodes[-1]) + 1]]
        for name in (node.name for node in self._nodes):
            nodes.append(Dequantize(name=f"{name}_values", inputs=(name,), bits=None))
            nodes.append(Row(name=f"{name}_row", inputs=(nodes[-1].name,), bits=None, channels=1))
        rows = tuple(f"{node.name}_row" for node in self._nodes)
        if len(rows) > 1:
            nodes.append(Concatenate(name="roundings", inputs=rows, bits=None, axis=1))
        return open_engine(
            _write(replace(self._graph, nodes=tuple(nodes)), self._format), self._format
        )


def _write(graph: Graph, file_format: str) -> bytes:
    module = import_extra(f"bitlens.export.formats.{file_format}_writer", "export")
    write: Callable[[Graph], bytes] = getattr(module, f"write_{file_format}")
    return write(graph)


def _is_close(actual: np.ndarray, expected: np.ndarray) -> bool:
    bound = _TOLERANCE * max(1, np.abs(expected).max())
    return actual.shape == expected.shape and bool(np.abs(actual - expected).max() <= bound)


def probes(graph: Graph) -> list[np.ndarray]:
    """Noise of several grains, so that both fine and coarse features respond."""
    rng, (height, width, channels) = np.random.default_rng(0), graph.input_shape
    images = []
    for grain in _PROBE_GRAINS:
        coarse = rng.integers(0, 256, (-(-height // grain), -(-width // grain), channels), np.uint8)
        # OpenCV takes only so many channels at once.
        images.append(
            np.dstack([cv2.resize(x, (width, height)) for x in coarse.transpose(2, 0, 1)])
        )
    if graph.resizable:
        images.append(np.concatenate(images[1:3], axis=1))
    return images
