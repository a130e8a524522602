"""The pages of a PDF, as pictures."""

import io
import math
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import numpy as np

from bitlens.edge.errors import InputError, MissingExtraError, import_extra, memory_for
from bitlens.edge.sources.pages import Pages, TooManyPagesError
from bitlens.edge.sources.pixels import check_size

DOTS_AN_INCH = 300
LONGEST_SIDE = 5000  # pixels. A3 fits.
_POINTS_AN_INCH = 72
_TAIL_BYTES = 1 << 16
_pdfium_lock = threading.RLock()  # PDFium allows one call at a time, even for different files


def _scale_for(size: tuple[float, float]) -> float:
    """Never under a pixel a point, which is how many programs wrap a photo in a PDF."""
    return max(1, min(DOTS_AN_INCH / _POINTS_AN_INCH, LONGEST_SIDE / max(*size, 1)))


class _PdfPages(Pages):
    is_numbered = True

    def __init__(self, pdfium: Any, document: Any, name: str) -> None:
        self.name, self._pdfium, self._document = name, pdfium, document
        self.sizes = [*map(self._size_of, range(len(document)))]

    def _size_of(self, index: int) -> tuple[int, int]:
        try:
            width, height = size = self._document.get_page_size(index)
        except self._pdfium.PdfiumError:
            return 0, 0  # reported when its turn comes
        return math.ceil(width * _scale_for(size)), math.ceil(height * _scale_for(size))

    def picture(self, index: int) -> np.ndarray:
        name = self.name_of(index)
        try:
            with _pdfium_lock, memory_for(name), closing(self._document[index]) as page:
                check_size(*self.sizes[index], name)
                bgr = self._pdfium.raw.FPDFBitmap_BGR
                scale = _scale_for(page.get_size())
                with closing(page.render(scale, force_bitmap_format=bgr)) as bitmap:
                    pixels = bitmap.to_numpy().copy()
                if pixels.min() == 255:
                    self._check_scans(page)
                return pixels
        except self._pdfium.PdfiumError as error:
            with memory_for(name):  # PDFium does not say which it was
                np.empty((2, *self.sizes[index], 4), np.uint8)
            raise InputError(f"{name}: the page is damaged") from error

    def _check_scans(self, page: Any) -> None:
        """PDFium leaves out a picture that it cannot decode, without a word."""
        raw = self._pdfium.raw  # the wrapper warns when a bitmap is freed at once, under our lock
        for scan in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]):
            if not (bitmap := raw.FPDFImageObj_GetBitmap(scan.raw)):
                raise self._pdfium.PdfiumError("a picture cannot be decoded")
            raw.FPDFBitmap_Destroy(bitmap)


@contextmanager
def pages_of_pdf(file: io.BufferedReader, name: str, limit: int) -> Iterator[Pages]:
    try:
        pdfium = import_extra("pypdfium2", "pdf")
    except MissingExtraError as error:
        raise MissingExtraError(f"{name}: a PDF, and {error}") from error
    _check_ending(file, name)
    with _pdfium_lock:
        try:
            document = pdfium.PdfDocument(file)
        except pdfium.PdfiumError as error:
            if error.err_code in (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY):
                cause = "the PDF is encrypted: save a copy without its password"
            else:
                cause = "the PDF is damaged, or has no pages"
            raise InputError(f"{name}: {cause}") from error
    try:
        with _pdfium_lock:
            document.init_forms()  # or what was typed into a form is not drawn
            if len(document) > limit:
                raise TooManyPagesError(name, limit)
            pages = _PdfPages(pdfium, document, name)
        yield pages
    finally:
        with _pdfium_lock:
            document.close()


def _check_ending(file: io.BufferedReader, name: str) -> None:
    """PDFium would piece together the pages that are left, as if they were all."""
    file.seek(max(0, file.seek(0, io.SEEK_END) - _TAIL_BYTES))
    tail = file.read()
    file.seek(0)
    if tail.strip(b"\0") and tail.rfind(b"startxref") <= tail.rfind(b" obj"):
        raise InputError(f"{name}: the PDF is truncated")
