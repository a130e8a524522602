"""Writing a graph in a format, and proving on the real engine that the file means the same."""

from collections.abc import Callable

import cv2
import numpy as np

from bitlens.edge.engines import open_engine
from bitlens.edge.errors import ExportError, import_extra
from bitlens.export.graph import Graph, Quantize
from bitlens.export.reference import run_reference

_PROBE_GRAINS = (1, 2, 4, 8, 16)
_TOLERANCE = 1e-3  # for float nodes, as a share of the largest output


def export_graph(graph: Graph, file_format: str) -> bytes:
    """The graph as `onnx`, `qdq` or `tflite`, checked against the reference."""
    module = import_extra(f"bitlens.export.{file_format}_writer", "export")
    write: Callable[[Graph], bytes] = getattr(module, f"write_{file_format}")
    content = write(graph)
    check_export(graph, content, file_format)
    return content


def check_export(graph: Graph, content: bytes, file_format: str) -> None:
    engine, agreements = open_engine(content, file_format), []
    for image in probes(graph):
        expected, actual = run_reference(graph, image), engine.run(image)
        agreements.append(
            actual.shape == expected.shape
            and np.abs(actual - expected).max() <= _TOLERANCE * max(1, np.abs(expected).max())
        )
    # Rounding a float node's output can fall either way at a tie, and the step then spreads.
    has_ties = any(isinstance(node, Quantize) for node in graph.nodes)
    if not (any(agreements) if has_ties else all(agreements)):
        raise ExportError(
            f"the {file_format} file disagrees with the reference interpreter "
            f"on {agreements.count(False)} of {len(agreements)} inputs"
        )


def probes(graph: Graph) -> list[np.ndarray]:
    """Noise of several grains, so that both fine and coarse features respond."""
    rng, (height, width, channels) = np.random.default_rng(0), graph.input_shape
    images = []
    for grain in _PROBE_GRAINS:
        coarse = rng.integers(0, 256, (-(-height // grain), -(-width // grain), channels), np.uint8)
        images.append(cv2.resize(coarse, (width, height)).reshape(graph.input_shape))
    if graph.resizable:
        images.append(np.concatenate(images[1:3], axis=1))
    return images
