"""Still images: from a path, encoded bytes or an array to one BGR array, and back to a file."""

import io
import math
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import cv2
import numpy as np
import simplejpeg
from PIL import Image, ImageStat, UnidentifiedImageError

from bitlens.edge.errors import InputError, one_line
from bitlens.edge.files import write_atomically

ImageLike = str | os.PathLike[str] | bytes | bytearray | memoryview | np.ndarray

MAX_PIXELS = 120_000_000  # above a 108-megapixel phone's photos
MAX_SIDE = 32_000  # OpenCV's warps address pixels with 16 bits
IMAGE_SUFFIXES = frozenset(
    ".jpg .jpeg .jpe .jfif .png .webp .bmp .tif .tiff .gif .ppm .pgm .heic .heif".split()
)
# Never a format such as EPS, which Pillow would hand to another program.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "PPM")
_HEIF_BRANDS = (b"heic", b"heix", b"hevc", b"mif1", b"msf1")
_HEADER_BYTES = 16
_BYTES_NAME = "image bytes"
_WHITES = (1, 255, 4095, 65535)  # a file does not say how many of its bits the camera used
_ORIENTATION_TAG = 0x0112
_TRANSPOSED = (5, 6, 7, 8)  # EXIF orientations
_FLIPS = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}  # which follow, as OpenCV's codes


class Jpeg:
    """One that is still to be decoded, which is quicker at a fraction of its size."""

    def __init__(self, picture: Image.Image, content: bytes, name: str) -> None:
        self.content, self._name, self._stored_size = content, name, picture.size
        self._orientation = _orientation_of(picture)
        self.size = picture.size[::-1] if self._orientation in _TRANSPOSED else picture.size

    def decode(self, halvings: int = 0) -> np.ndarray:
        """The same pixels as Pillow's, three times as fast. A flawed file is left to Pillow, which
        tells a camera's stray bytes from a truncation."""
        width, height = (-(-side >> halvings) for side in self._stored_size)
        size = {"min_width": width, "min_height": height} if halvings else {}
        try:
            pixels = simplejpeg.decode_jpeg(self.content, "BGR", **size)
        except ValueError:
            with _opened(_in_memory(self.content), self._name) as picture:
                pixels = _to_bgr(picture)
        if pixels.shape[:2] != (height, width):
            pixels = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA)
        return _upright(pixels, self._orientation)


def load_image(image: ImageLike) -> np.ndarray:
    """An upright, contiguous height × width × 3 uint8 array in BGR order."""
    picture = open_picture(image)
    return picture.decode() if isinstance(picture, Jpeg) else picture


def open_picture(image: ImageLike) -> np.ndarray | Jpeg:
    """As `load_image`, but a JPEG's decoding is left to the caller."""
    if isinstance(image, np.ndarray):
        return _from_array(image)
    if isinstance(image, bytes | bytearray | memoryview):
        return _from_file(_in_memory(image), _BYTES_NAME)
    if not isinstance(image, str | os.PathLike):
        raise InputError(f"expected a path, bytes or a NumPy array, not {type(image).__name__}")
    try:
        with open(image, "rb") as file:
            return _from_file(
                file if file.seekable() else _in_memory(file.read()), os.fspath(image)
            )
    except OSError as error:
        raise InputError(f"{os.fspath(image)}: {one_line(error)}") from error


def pixel_count(content: bytes) -> int:
    """Of an encoded picture, from its header alone."""
    with suppress(ValueError):  # far quicker than Pillow, which gets all that this refuses
        return math.prod(simplejpeg.decode_jpeg_header(content)[:2])
    with _opened(_in_memory(content), _BYTES_NAME) as picture:
        return picture.width * picture.height


def save_image(path: Path, image: np.ndarray) -> None:
    """Write a BGR array in the format that the suffix names, whole or not at all."""
    write_atomically(path, cv2.imencode(path.suffix, image)[1].tobytes())


def _in_memory(content: bytes | bytearray | memoryview) -> io.BufferedReader:
    return io.BufferedReader(io.BytesIO(content))


def _from_array(array: np.ndarray) -> np.ndarray:
    channels = array.shape[2] if array.ndim == 3 else 1
    if array.dtype != np.uint8:
        raise InputError(f"image array: expected uint8 values, not {array.dtype}")
    if array.ndim not in (2, 3) or channels not in (1, 3, 4) or array.size == 0:
        raise InputError(
            f"image array: expected height × width (grey), × 3 (BGR) or × 4 (BGRA), "
            f"not shape {array.shape}"
        )
    _check_size(array.shape[1], array.shape[0], "image array")
    array = np.ascontiguousarray(array)
    if channels == 3:
        return array
    return cv2.cvtColor(array, cv2.COLOR_GRAY2BGR if channels == 1 else cv2.COLOR_BGRA2BGR)


def _check_size(width: int, height: int, name: str) -> None:
    if width * height > MAX_PIXELS or max(width, height) > MAX_SIDE:
        raise InputError(
            f"{name}: {width}×{height} is over the limit of {MAX_PIXELS // 10**6} megapixels "
            f"and {MAX_SIDE:,} pixels a side"
        )


def _from_file(file: io.BufferedReader, name: str) -> np.ndarray | Jpeg:
    with _opened(file, name) as picture:
        if picture.format in ("JPEG", "MPO") and picture.mode != "CMYK":
            file.seek(0)
            return Jpeg(picture, file.read(), name)
        return _upright(_to_bgr(picture), _orientation_of(picture))


@contextmanager
def _opened(file: io.BufferedReader, name: str) -> Iterator[Image.Image]:
    # Pillow, unlike OpenCV, gives the size before decoding and refuses a truncated file.
    header = file.peek(_HEADER_BYTES)
    if not header:
        raise InputError(f"{name}: the file is empty")
    try:
        with _open(file, header) as picture:
            _check_size(*picture.size, name)
            yield picture
    except InputError:
        raise
    except UnidentifiedImageError as error:
        raise InputError(f"{name}: not an image in a known format") from error
    except Image.DecompressionBombError as error:
        raise InputError(f"{name}: over the limit of {MAX_PIXELS // 10**6} megapixels") from error
    except Exception as error:  # decoders raise all sorts on damaged input
        raise InputError(f"{name}: damaged or truncated image: {one_line(error)}") from error


def _open(file: io.BufferedReader, header: bytes) -> Image.Image:
    if header[8:12] in _HEIF_BRANDS:
        import pillow_heif  # only those who open such files pay for the import

        pillow_heif.register_heif_opener()
        return Image.open(file, formats=["HEIF"])
    return Image.open(file, formats=_FORMATS)


def _to_bgr(picture: Image.Image) -> np.ndarray:
    picture.load()
    if picture.mode[0] in "IF":  # deep grey, which Pillow would clip instead of scaling
        grey = np.nan_to_num(np.asarray(picture, np.float32))
        peak = grey.max()
        white = next((x for x in _WHITES if peak <= x), peak)
        return _from_array(cv2.convertScaleAbs(grey.clip(0), alpha=255 / white))
    if picture.mode in ("RGBA", "LA", "PA") or "transparency" in picture.info:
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


def _orientation_of(picture: Image.Image) -> int:
    try:
        return picture.getexif().get(_ORIENTATION_TAG, 1)
    except (SyntaxError, struct.error):  # a damaged EXIF block does not spoil the pixels
        return 1


def _upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    pixels = cv2.transpose(pixels) if orientation in _TRANSPOSED else pixels
    return cv2.flip(pixels, _FLIPS[orientation], pixels) if orientation in _FLIPS else pixels
