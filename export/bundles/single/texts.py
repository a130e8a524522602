"""Text as rows of code points, padded with 0, which every language's ONNX Runtime can read."""

from collections.abc import Sequence

import numpy as np


def code_points(texts: Sequence[str]) -> np.ndarray:
    width = max(map(len, texts))
    return np.array([[*map(ord, text.ljust(width, "\0"))] for text in texts], np.int32)


def as_texts(rows: np.ndarray) -> list[str]:
    return ["".join(map(chr, row)).rstrip("\0") for row in rows.tolist()]
