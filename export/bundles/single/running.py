"""Running a single file as an app does, on a bare onnxruntime."""

from collections.abc import Callable

import cv2
import numpy as np
import onnxruntime

from bitlens.export.graph import INPUT

Run = Callable[[np.ndarray], dict[str, np.ndarray]]


def session_of(content: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])


def runner(content: bytes) -> Run:
    """From a BGR picture, as the pipelines take it, to each output by its name."""
    session = session_of(content)
    names = [output.name for output in session.get_outputs()]

    def run(image: np.ndarray) -> dict[str, np.ndarray]:
        outputs = session.run(names, {INPUT: cv2.cvtColor(image, cv2.COLOR_BGR2RGB)})
        return dict(zip(names, outputs, strict=True))

    return run
