"""Holding a code file to `CodeScanner`."""

import cv2
import numpy as np

from bitlens.edge.codes.decoder import read_cells
from bitlens.edge.codes.formats import PICTURE
from bitlens.edge.codes.layout import DENSITIES
from bitlens.edge.codes.scanner import SAME_CODE, CodeScanner
from bitlens.edge.errors import ExportError
from bitlens.edge.geometry import bounding_box, box_overlaps, quad_size
from bitlens.edge.runtime.model import Model
from bitlens.export.bundles.single.running import Run

_BY_COUNT = {len(x.cells): x for x in DENSITIES}
_TOLERANCE = 0.1  # of a code's side


def codes_in(outputs: dict[str, np.ndarray]) -> list[tuple[bytes, np.ndarray]]:
    """The last step, which an app takes itself: each code's payload and corners."""
    found: list[tuple[bytes, np.ndarray]] = []
    columns = outputs["corners"], outputs["count"].tolist(), outputs["cells"]
    for quad, count, cells in zip(*columns, strict=True):
        boxes = np.array([bounding_box(known) for _, known in found]).reshape(-1, 4)
        is_read = (box_overlaps(bounding_box(quad), boxes) > SAME_CODE).any()
        if not is_read and (payload := read_cells(cells[:count], _BY_COUNT[count])) is not None:
            found.append((payload, quad))
    return found


def check_codes(model: Model, run: Run, picture: np.ndarray) -> int:
    """The count of codes that were compared."""
    scanner, compared = CodeScanner(model.folder, formats=PICTURE), 0
    turned = cv2.rotate(picture, cv2.ROTATE_90_CLOCKWISE)
    for image in (picture, turned, cv2.flip(picture, 1), picture // 4):
        actual = codes_in(run(image))
        for code in (expected := scanner.read(image)):
            allowed = _TOLERANCE * max(quad_size(np.array(code.corners)))
            if not any(
                payload == code.payload and np.abs(quad - code.corners).max() < allowed
                for payload, quad in actual
            ):
                raise ExportError(
                    f"the file reads {[x for x, _ in actual]}, "
                    f"where the model reads {[x.payload for x in expected]}"
                )
        compared += len(expected)
    return compared
