"""What the finder network takes and gives. Training and the runtime both follow this.

It takes a grey picture's local contrast. For each cell of that, it gives a logit for each kind of
code, and then the same again for coarse codes alone. A shrunken frame is asked only for those,
since a page of text or a hedge looks much like a fine code from far enough away.
"""

import cv2
import numpy as np

CELL = 16  # input pixels
MATRIX, LINEAR, PICTURE_CODE = KINDS = range(3)
CHANNELS = 2 * len(KINDS)
ANY, COARSE = slice(len(KINDS)), slice(len(KINDS), CHANNELS)
# The widths of a module that it learns, in input pixels.
FINEST_MODULE, COARSE_MODULE, WIDEST_MODULE = 0.5, 1.0, 5.5
FLAT = 128  # the contrast of a plain area
_WINDOW = 11
_DIFFERENCES = np.arange(256) - FLAT
_COMPRESSION = np.rint(
    FLAT + 127 * np.sign(_DIFFERENCES) * np.log1p(np.abs(_DIFFERENCES) / 8) / np.log(17)
).astype(np.uint8)


def local_contrast(grey: np.ndarray) -> np.ndarray:
    """Each pixel against those around it, on a curve that makes faint print look like strong."""
    differences = cv2.addWeighted(grey, 1, cv2.blur(grey, (_WINDOW, _WINDOW)), -1, FLAT)
    return cv2.LUT(differences, _COMPRESSION)
