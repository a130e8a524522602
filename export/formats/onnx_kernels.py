"""What onnxruntime's fast integer kernels need of a convolution."""

from typing import Any

import numpy as np

from bitlens.export.formats.onnx_file import TO_NCHW, TO_NHWC, OnnxFile
from bitlens.export.graph import INPUT, Conv, Graph

_PIXELS = 4  # of one cell


def can_overflow(node: Conv, largest_input: int) -> bool:
    """On AVX2, the uint8 × int8 products of neighbouring inputs are summed in pairs into 16 bits.

    Unsigned weights take a slower kernel that cannot overflow. The depthwise kernels sum no pairs.
    """
    weights = node.weights.astype(np.int32)
    if node.groups == len(weights) > 1 and weights.shape[3] == 1:
        return False
    # With an odd number of channels, it depends on the kernel which two meet.
    pairs = 2 * weights if weights.shape[3] % 2 else weights[..., ::2] + weights[..., 1::2]
    return bool(largest_input * np.abs(pairs).max() > np.iinfo(np.int16).max)


class InFours:
    """A first layer, on four pixels as one cell of twelve channels.

    The fast kernel wants channels in fours, and saves more than the added zero weights cost. At a
    stride of 2, each cell gives two pixels of the result, as twice the channels.
    """

    def __init__(self, file: OnnxFile, node: Conv) -> None:
        self._file, self._node, self._count = file, node, _PIXELS // node.stride[1]
        before = -(-node.padding[1] // _PIXELS)
        first = _PIXELS * before - node.padding[1]
        self._starts = range(first, first + _PIXELS, node.stride[1])
        self._cells = max(before + 1, -(-(self._starts[-1] + node.reach[1]) // _PIXELS))
        pads = node.padding[0], before, node.padding[0], self._cells - before - 1
        self.geometry: dict[str, Any] = {"strides": (node.stride[0], 1), "pads": pads}

    @staticmethod
    def suits(node: Conv, graph: Graph) -> bool:
        (_, width, channels), stride = graph.input_shape, node.stride[1]
        is_plain = node.inputs == (INPUT,) and node.groups == node.dilation == 1 and channels == 3
        overlap = node.reach[1] - 2 * node.padding[1]
        if graph.resizable or can_overflow(node, 255):
            is_plain = is_plain and stride == overlap == _PIXELS
        return is_plain and stride in (2, _PIXELS) and 0 < overlap <= stride and not width % _PIXELS

    def weights(self, levels: str) -> str:
        file, (outputs, height, width, _) = self._file, self._node.weights.shape
        margins = [[(0, 0), (x, _PIXELS * self._cells - x - width)] for x in self._starts]
        parts = [file.operator("Pad", levels, file.pads(x)) for x in margins]
        wide = file.operator("Concat", *parts, axis=0) if parts[1:] else parts[0]
        wide = file.operator("Transpose", wide, perm=TO_NHWC)
        return self._channels_first(wide, self._count * outputs, height, self._cells, 3 * _PIXELS)

    def cells(self) -> str:
        return self._channels_first(INPUT, 0, 0, -1, 3 * _PIXELS)

    def repeated(self, vector: str) -> str:
        """One number for each output channel, for each pixel of a cell."""
        if self._count == 1:
            return vector
        return self._file.operator("Concat", *[vector] * self._count, axis=0)

    def pixels(self, result: str) -> str:
        if self._count == 1:
            return result
        result = self._file.operator("Transpose", result, perm=TO_NHWC)
        return self._channels_first(result, 0, 0, -1, len(self._node.weights))

    def _channels_first(self, values: str, *shape: int) -> str:
        """Values that lie channels last, in this shape."""
        return self._file.operator("Transpose", self._file.reshape(values, *shape), perm=TO_NCHW)
