"""Opening picture files with Pillow, and saying why one cannot be decoded."""

import io
from collections.abc import Iterator
from contextlib import contextmanager

import cv2
import numpy as np
import simplejpeg
from PIL import Image, UnidentifiedImageError

from bitlens.edge.errors import BitlensError, InputError, memory_for, one_line
from bitlens.edge.sources.pixels import MAX_PIXELS, TRANSPOSED, orientation_of, to_bgr, upright

_DECODING_BYTES = 8  # for each pixel, at the least


class Jpeg:
    """One that is still to be decoded, which is quicker at a fraction of its size."""

    def __init__(self, picture: Image.Image, content: bytes, name: str) -> None:
        self.content, self._name, self._stored_size = content, name, picture.size
        self._orientation = orientation_of(picture)
        self.size = picture.size[::-1] if self._orientation in TRANSPOSED else picture.size

    def decode(self, halvings: int = 0) -> np.ndarray:
        """The same pixels as Pillow's, three times as fast. A flawed file is left to Pillow, which
        tells a camera's stray bytes from a truncation."""
        width, height = (-(-side >> halvings) for side in self._stored_size)
        size = {"min_width": width, "min_height": height} if halvings else {}
        with decoding(self._name, width * height):
            try:
                pixels = simplejpeg.decode_jpeg(self.content, "BGR", **size)
            except ValueError:
                pixels = to_bgr(Image.open(io.BytesIO(self.content), formats=["JPEG"]))
            if pixels.shape[:2] != (height, width):
                pixels = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA)
            return upright(pixels, self._orientation)


def open_with_pillow(
    file: io.BufferedReader, file_format: str, header: bytes, name: str
) -> Image.Image:
    """Pillow, unlike OpenCV, gives the size before decoding and refuses a truncated file."""
    if file_format == "HEIF":
        import pillow_heif  # only those who open such files pay for the import

        pillow_heif.register_heif_opener()
    if file_format == "AVIF" and ".avif" not in Image.registered_extensions():
        raise InputError(f"{name}: an AVIF picture needs Pillow 11.3 or later")
    with decoding(name, _webp_pixels(header) if file_format == "WEBP" else 0):
        return Image.open(file, formats=[file_format])


def _webp_pixels(header: bytes) -> int:
    """Its decoder takes the memory for them before it tells the size."""
    start, bits, stride, least = {b"VP8X": (24, 24, 24, 1), b"VP8L": (21, 14, 14, 1)}.get(
        header[12:16], (26, 14, 16, 0)
    )
    sides = int.from_bytes(header[start : start + 6], "little")
    return (sides % 2**bits + least) * ((sides >> stride) % 2**bits + least)


@contextmanager
def decoding(name: str, pixels: int = 0) -> Iterator[None]:
    """Turns whatever a decoder raises into an error that names the cause."""
    try:
        with memory_for(name):
            yield
    except BitlensError:
        raise
    except UnidentifiedImageError as error:
        raise InputError(f"{name}: not an image in a known format, or damaged") from error
    except Image.DecompressionBombError as error:
        raise InputError(f"{name}: over the limit of {MAX_PIXELS // 10**6} megapixels") from error
    except Exception as error:
        # Several decoders fail in the same words for want of memory as on a damaged file.
        with memory_for(name):
            np.empty(min(pixels, MAX_PIXELS) * _DECODING_BYTES, np.uint8)
        raise InputError(f"{name}: damaged or truncated image: {one_line(error)}") from error
