"""The reader network's input: a plate unfolded into one grey row of even contrast."""

import cv2
import numpy as np

from bitlens.edge.geometry import box_quad, rectify, within
from bitlens.edge.plates.region import Row

_MEAN, _DEVIATION = 128, 48
_LEAST_DEVIATION = 2.0  # keeps a blank patch's noise from being blown up


def cut_strip(
    image: np.ndarray, quad: np.ndarray, rows: tuple[Row, ...], height: int, width: int
) -> np.ndarray:
    """The rows of the plate at `quad`, side by side, as height × width × 1 uint8."""
    widths = [round(row.share * width) for row in rows[:-1]]
    parts = [
        rectify(image, within(quad, box_quad(*row.box)), wide, height)
        for row, wide in zip(rows, [*widths, width - sum(widths)], strict=True)
    ]
    strip = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)
    if strip.ndim == 3:
        strip = cv2.cvtColor(strip, cv2.COLOR_BGR2GRAY)
    mean, deviation = (value.item() for value in cv2.meanStdDev(strip))
    gain = _DEVIATION / max(deviation, _LEAST_DEVIATION)
    return cv2.addWeighted(strip, gain, strip, 0, _MEAN - gain * mean)[:, :, None]
