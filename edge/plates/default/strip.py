"""The reader network's input: a plate unfolded into one grey row of even contrast."""

import cv2
import numpy as np

from bitlens.edge.geometry import Pyramid, box_quad, crop_around, quad_size, rectify, within
from bitlens.edge.plates.default.settings import Contrast
from bitlens.edge.plates.region import Row

_AS_IN_TRAINING = Contrast()
DENOISED_WIDTH, BLUR = 128, 0.7  # a plate's width, and the blur's deviation there
MARGIN = 0.15  # around a plate, in its widths
LIFTED_MEAN, MOST_GAIN = 110, 4
QUIET_GREY = np.array([[0.15, 0.43, 0.42]])  # more even than luma, so more noise averages out


def cut_strip(
    image: np.ndarray,
    quad: np.ndarray,
    rows: tuple[Row, ...],
    height: int,
    width: int,
    contrast: Contrast = _AS_IN_TRAINING,
) -> np.ndarray:
    """The rows of the plate at `quad`, side by side, as height × width × 1 uint8."""
    parts = [
        rectify(image, within(quad, box_quad(*row.box)), wide, height)
        for row, wide in zip(rows, row_widths(rows, width), strict=True)
    ]
    strip = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)
    if strip.ndim == 3:
        strip = cv2.cvtColor(strip, cv2.COLOR_BGR2GRAY)
    mean, deviation = (value.item() for value in cv2.meanStdDev(strip))
    gain = contrast.deviation / max(deviation, contrast.least_deviation)
    return cv2.addWeighted(strip, gain, strip, 0, contrast.mean - gain * mean)[:, :, None]


def row_widths(rows: tuple[Row, ...], width: int) -> list[int]:
    widths = [round(row.share * width) for row in rows[:-1]]
    return [*widths, width - sum(widths)]


def denoised(
    image: np.ndarray, quad: np.ndarray, dark_mean: float
) -> tuple[np.ndarray, np.ndarray] | None:
    """A dark plate's surroundings, brighter and smoother, with its corners there. None if light."""
    width = quad_size(quad)[0]
    area, quad = crop_around(image, quad, MARGIN * width)
    if area.size == 0 or (mean := max(cv2.mean(area[:: len(area) // 32 + 1]))) >= dark_mean:
        return None
    area, scale = Pyramid(area).level(DENOISED_WIDTH / width)
    grey = cv2.transform(area, QUIET_GREY * min(MOST_GAIN, LIFTED_MEAN / max(mean, 1)))
    smooth = cv2.GaussianBlur(grey, (0, 0), BLUR * width * scale / DENOISED_WIDTH)
    return smooth, quad * np.float32(scale)
