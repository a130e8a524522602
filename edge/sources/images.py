"""Still images: from a path, encoded bytes or an array to BGR arrays, and back to a file."""

import functools
import io
import logging
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar, cast

import cv2
import numpy as np
from PIL import Image

from bitlens.edge.errors import InputError, memory_for, one_line
from bitlens.edge.files import write_atomically
from bitlens.edge.sources.decoding import Jpeg, decoding, open_with_pillow
from bitlens.edge.sources.heif_tracks import has_track, pages_of_track
from bitlens.edge.sources.pages import MAX_PAGES, OnePicture, Pages, Picture
from bitlens.edge.sources.pdf import pages_of_pdf
from bitlens.edge.sources.pillow_pages import PillowPages, pages_of_image
from bitlens.edge.sources.pixels import check_size, from_array
from bitlens.edge.sources.signatures import HEADER_BYTES, picture_format

ImageLike = str | os.PathLike[str] | bytes | bytearray | memoryview | Image.Image | Picture
Read = TypeVar("Read", bound=Callable[..., list[Any]])

IMAGE_SUFFIXES = frozenset(
    ".jpg .jpeg .jpe .jfif .png .apng .webp .bmp .tif .tiff .gif .ppm .pgm .pbm .heic .heif .hif "
    ".avif".split()
)
PAGE_SUFFIXES = IMAGE_SUFFIXES | {".pdf"}
_log = logging.getLogger(__name__)


def on_every_page(read: Read) -> Read:
    """Makes a pipeline's `read` of one picture read them all, and fill in each result's `page`."""

    @functools.wraps(read)
    def read_pages(pipeline: Any, image: ImageLike) -> list[Any]:
        with open_pages(image) as pages, memory_for(pages.name):
            return [x for page, picture in pages for x in on_page(read(pipeline, picture), page)]

    return cast(Read, read_pages)


def on_page(results: list[Any], page: int | None) -> list[Any]:
    return [replace(result, page=page) for result in results] if page else results


def load_image(image: ImageLike) -> np.ndarray:
    """An upright, contiguous height × width × 3 uint8 array in BGR order.

    It is for work that takes one picture. Of several pages it gives the first, with a warning.
    """
    picture = open_picture(image)
    return picture.decode() if isinstance(picture, Jpeg) else picture


def open_picture(image: ImageLike) -> Picture:
    """As `load_image`, but a JPEG's decoding is left to the caller."""
    with open_pages(image) as pages:
        if len(pages) > 1:
            _log.warning("%r has %d pages, and only one is used here", pages.name, len(pages))
        return pages.picture(pages.cover)


def open_pages(
    image: ImageLike, limit: int = MAX_PAGES, name: str = "image bytes"
) -> AbstractContextManager[Pages]:
    """More pages than `limit` are refused before any is decoded."""
    if isinstance(image, np.ndarray):
        return nullcontext(OnePicture(from_array(image), "image array"))
    if isinstance(image, Jpeg):
        return nullcontext(OnePicture(image, name))
    if isinstance(image, Image.Image):
        return pages_of_image(image, limit)
    if isinstance(image, bytes | bytearray | memoryview):
        return _pages_of_file(io.BufferedReader(io.BytesIO(image)), name, limit)
    if not isinstance(image, str | os.PathLike):
        raise InputError(
            f"expected a path, bytes, a PIL image or a NumPy array, not {type(image).__name__}"
        )
    try:
        file = open(image, "rb")  # noqa: SIM115
        if file.seekable():
            return _pages_of_file(file, os.fspath(image), limit)
        with file:
            return open_pages(file.read(), limit, os.fspath(image))
    except OSError as error:
        raise InputError(f"{os.fspath(image)}: {one_line(error)}") from error


def save_image(path: Path, image: np.ndarray) -> None:
    """Write a BGR array in the format that the suffix names, whole or not at all."""
    write_atomically(path, cv2.imencode(path.suffix, image)[1].tobytes())


@contextmanager
def _pages_of_file(file: io.BufferedReader, name: str, limit: int) -> Iterator[Pages]:
    with file:
        with decoding(name):
            header = file.peek(HEADER_BYTES)[:HEADER_BYTES]
        if not (file_format := picture_format(header)):
            cause = "not an image in a known format" if header else "the file is empty"
            raise InputError(f"{name}: {cause}")
        if file_format == "PDF" or (file_format == "HEIF" and has_track(file)):
            opener = pages_of_pdf if file_format == "PDF" else pages_of_track
            with opener(file, name, limit) as pages:
                yield pages
            return
        with open_with_pillow(file, file_format, header, name) as picture:
            if file_format != "JPEG" or picture.mode == "CMYK":
                yield PillowPages(picture, name, limit)
                return
            check_size(*picture.size, name)
            with decoding(name):
                file.seek(0)
                jpeg = Jpeg(picture, file.read(), name)
            yield OnePicture(jpeg, name)
