"""fast-alpr, from PyPI, on one thread. Its weights come from a folder, since it would download."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime
from fast_alpr import ALPR
from open_image_models.detection.core.yolo_v9.inference import YoloV9Detector

from bitlens.edge.geometry import as_corners, box_quad
from bitlens.edge.plates.reader import Plate


def open_peer(folder: Path) -> Callable[[np.ndarray], list[Plate]]:
    options, providers = onnxruntime.SessionOptions(), ["CPUExecutionProvider"]
    options.intra_op_num_threads = 1
    weights = next(folder.glob("yolo*.onnx"))
    system = ALPR(
        YoloV9Detector(
            weights, ["plate"], conf_thresh=0.4, providers=providers, sess_options=options
        ),
        ocr_model=None,
        ocr_providers=providers,
        ocr_sess_options=options,
        ocr_model_path=next(folder.glob("cct*.onnx")),
        ocr_config_path=next(folder.glob("cct*.yaml")),
    )

    def read(image: np.ndarray) -> list[Plate]:
        found = [(x.ocr, x.detection.bounding_box) for x in system.predict(image) if x.ocr]
        return [
            Plate(
                ocr.text,
                float(np.prod(ocr.confidence)),
                "",
                as_corners(box_quad(x.x1, x.y1, x.x2, x.y2)),
            )
            for ocr, x in found
        ]

    return read
