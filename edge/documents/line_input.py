"""The line reader's input. Training and the runtime both prepare it here."""

import cv2
import numpy as np

LINE_HEIGHT = 32
STEP = 4  # input pixels for each of the network's outputs
BLANK = 0  # symbol i of the alphabet is class i + 1
_LEAST_CONTRAST = 24  # keeps blank paper's grain from being blown up


def even_contrast(line: np.ndarray) -> np.ndarray:
    """A grey line, stretched to the whole range of levels."""
    darkest, lightest, _, _ = cv2.minMaxLoc(line)
    gain = 255 / max(lightest - darkest, _LEAST_CONTRAST)
    return cv2.addWeighted(line, gain, line, 0, 255 - gain * lightest)
