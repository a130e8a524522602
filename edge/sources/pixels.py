"""From an array or a decoded Pillow image to upright BGR pixels."""

import struct

import cv2
import numpy as np
from PIL import Image, ImageStat

from bitlens.edge.errors import InputError

MAX_PIXELS = 120_000_000  # above a 108-megapixel phone's photos
MAX_SIDE = 32_000  # OpenCV's warps address pixels with 16 bits
TRANSPOSED = (5, 6, 7, 8)  # EXIF orientations
_FLIPS = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}  # which follow, as OpenCV's codes
_ORIENTATION_TAG = 0x0112
_WHITES = (1, 255, 4095, 65535)  # a file does not say how many of its bits the camera used


def check_size(width: int, height: int, name: str) -> None:
    if width * height > MAX_PIXELS or max(width, height) > MAX_SIDE:
        raise InputError(
            f"{name}: {width}×{height} is over the limit of {MAX_PIXELS // 10**6} megapixels "
            f"and {MAX_SIDE:,} pixels a side"
        )
    if not width * height:
        raise InputError(f"{name}: the picture has no pixels")


def from_array(array: np.ndarray) -> np.ndarray:
    channels = array.shape[2] if array.ndim == 3 else 1
    if array.dtype != np.uint8:
        raise InputError(f"image array: expected uint8 values, not {array.dtype}")
    if array.ndim not in (2, 3) or channels not in (1, 3, 4) or array.size == 0:
        raise InputError(
            f"image array: expected height × width (grey), × 3 (BGR) or × 4 (BGRA), "
            f"not shape {array.shape}"
        )
    check_size(array.shape[1], array.shape[0], "image array")
    array = np.ascontiguousarray(array)
    if channels == 3:
        return array
    return cv2.cvtColor(array, cv2.COLOR_GRAY2BGR if channels == 1 else cv2.COLOR_BGRA2BGR)


def to_bgr(picture: Image.Image) -> np.ndarray:
    """As it is stored, whatever its orientation."""
    picture.load()
    if picture.mode[0] in "IF":  # deep grey, which Pillow would clip instead of scaling
        grey = np.nan_to_num(np.asarray(picture, np.float32))
        peak = grey.max()
        white = next((x for x in _WHITES if peak <= x), peak)
        return from_array(cv2.convertScaleAbs(grey.clip(0), alpha=255 / white))
    if picture.mode in ("La", "RGBa"):  # premultiplied
        picture = picture.convert(picture.mode.upper())
    has_clear_colours = picture.mode == "P" and picture.palette and picture.palette.mode == "RGBA"
    if picture.mode in ("RGBA", "LA", "PA") or "transparency" in picture.info or has_clear_colours:
        picture = _flattened(picture.convert("RGBA"))
    if picture.mode != "RGB":
        picture = picture.convert("RGB")
    return cv2.cvtColor(np.asarray(picture), cv2.COLOR_RGB2BGR)


def _flattened(picture: Image.Image) -> Image.Image:
    """On white, or on black if it is drawn in white. Hidden pixels often have the ink's colour."""
    alpha = picture.getchannel("A")
    if alpha.getextrema() in ((0, 0), (255, 255)):
        return picture
    darkest = ImageStat.Stat(picture.convert("L"), alpha).extrema[0][0]
    flat = Image.new("RGB", picture.size, "black" if darkest > 200 else "white")
    flat.paste(picture, mask=alpha)
    return flat


def orientation_of(picture: Image.Image) -> int:
    try:
        return picture.getexif().get(_ORIENTATION_TAG, 1)
    except (SyntaxError, struct.error):  # a damaged EXIF block does not spoil the pixels
        return 1


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    pixels = cv2.transpose(pixels) if orientation in TRANSPOSED else pixels
    return cv2.flip(pixels, _FLIPS[orientation], pixels) if orientation in _FLIPS else pixels
