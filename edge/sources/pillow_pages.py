"""The pages of a Pillow image."""

import itertools
import math
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any

import numpy as np
from PIL import Image

from bitlens.edge.sources.decoding import decoding
from bitlens.edge.sources.pages import Pages, TooManyPagesError
from bitlens.edge.sources.pixels import check_size, orientation_of, to_bgr, upright

# An MPO's further pictures are a phone's previews and gain maps, and a PSD's are layers.
_PAGED_FORMATS = ("TIFF", "GIF", "PNG", "WEBP", "AVIF", "HEIF")
_NEW_SUBFILE_TAG, _REDUCED, _MASK = 254, 1, 4
_OLD_SUBFILE_TAG, _OLD_REDUCED = 255, 2
_MOST_PARTS_A_PAGE = 3  # with its thumbnail and its mask
_callers_images = threading.RLock()  # which several threads may be reading and seeking


class PillowPages(Pages):
    def __init__(self, image: Any, name: str, limit: int, is_shared: bool = False) -> None:
        self.name, self._image = name, image
        self._lock: AbstractContextManager = _callers_images if is_shared else nullcontext()
        self._errors: dict[int, Exception] = {}
        with self._lock, decoding(name):
            shown, self._can_seek = image.tell(), _has_frames(image)
            sizes = self._frame_sizes(limit) if self._can_seek else {shown: image.size}
        if len(sizes) > limit:
            raise TooManyPagesError(name, limit)
        self._frames, self.sizes = [*sizes], [*sizes.values()]
        self.is_numbered = len(sizes) > 1
        self.cover = self._frames.index(shown) if shown in sizes else 0

    def picture(self, index: int) -> np.ndarray:
        name, image = self.name_of(index), self._image
        with self._lock, decoding(name, math.prod(self.sizes[index])):
            if error := self._errors.get(self._frames[index]):
                raise error
            check_size(*self.sizes[index], name)
            if self._can_seek:
                image.seek(self._frames[index])
                check_size(image.width, image.height, name)
            return upright(to_bgr(image), orientation_of(image))

    def _frame_sizes(self, limit: int) -> dict[int, tuple[int, int]]:
        """It stops soon after the limit."""
        image = self._image
        if image.format == "TIFF":
            return self._tiff_sizes(limit)
        count = _gif_length(image, limit + 1) if image.format == "GIF" else image.n_frames
        sizes = dict.fromkeys(range(min(count, limit + 1)), image.size)
        if image.format == "HEIF":
            for frame in sizes:
                image.seek(frame)
                sizes[frame] = image.size
        return sizes

    def _tiff_sizes(self, limit: int) -> dict[int, tuple[int, int]]:
        image = self._image
        pages: dict[int, tuple[int, int]] = {}
        thumbnails = pages.copy()
        for frame in itertools.count():
            if len(pages) > limit or frame > _MOST_PARTS_A_PAGE * limit:
                raise TooManyPagesError(self.name, limit)
            try:
                image.seek(frame)
            except EOFError:
                break
            except Exception as error:  # the pages after it may still be good
                if not _is_mask(image, frame):
                    pages[frame], self._errors[frame] = (0, 0), error
                continue
            is_reduced = image.tag_v2.get(_NEW_SUBFILE_TAG, 0) & _REDUCED
            is_reduced |= image.tag_v2.get(_OLD_SUBFILE_TAG) == _OLD_REDUCED
            (thumbnails if is_reduced else pages)[frame] = image.size
        return pages or thumbnails


@contextmanager
def pages_of_image(image: Image.Image, limit: int) -> Iterator[Pages]:
    """A caller's image, which is left at the frame that it showed."""
    shown = image.tell()
    try:
        name = str(getattr(image, "filename", "") or "PIL image")
        yield PillowPages(image, name, limit, is_shared=True)
    finally:
        with _callers_images, suppress(Exception):  # a damaged one has been reported
            if image.tell() != shown:
                image.seek(shown)


def _has_frames(image: Any) -> bool:
    with suppress(ValueError):  # its file is closed, so it is only the frame that was loaded
        return image.format in _PAGED_FORMATS and getattr(image, "is_animated", False)
    return False


def _is_mask(tiff: Any, frame: int) -> bool:
    """Pillow cannot open one, and its `seek` does not leave the tags to be seen."""
    with suppress(Exception):
        tiff._seek(frame)
    is_mask = tiff.tag_v2.get(_NEW_SUBFILE_TAG, 0) & _MASK
    tiff._seek(0)
    return bool(is_mask)


def _gif_length(image: Any, most: int) -> int:
    """As `n_frames` counts without decoding, but it gives up at `most`."""
    count = image.tell() + 1
    with suppress(EOFError):
        while count < most:
            image._seek(count, False)
            count += 1
    image.seek(0)
    return count
