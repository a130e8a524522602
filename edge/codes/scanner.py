"""The code pipeline."""

import itertools
import math
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np
import zxingcpp

from bitlens.edge.codes.barcodes import Barcode, read_barcodes
from bitlens.edge.codes.decoder import decode
from bitlens.edge.codes.detector import TASK, Detector, Place
from bitlens.edge.codes.finder import FINDER, heat_maps, picture_windows
from bitlens.edge.codes.formats import PICTURE, parse_formats
from bitlens.edge.codes.heat import PICTURE_CODE
from bitlens.edge.codes.outline import fit_outline
from bitlens.edge.codes.search import Search
from bitlens.edge.geometry import (
    Corners,
    Pyramid,
    as_corners,
    bounding_box,
    box_overlaps,
    crop_around,
    image_quad,
)
from bitlens.edge.pickling import Reopenable
from bitlens.edge.runtime.model import DEFAULT, Model
from bitlens.edge.sources.images import ImageLike, load_image, on_every_page

SAME_CODE = 0.6  # IoU. A code whose picture shows another is far from this.
HOPELESS = -2.0  # a logit
MOST_LOOKS = 2
SHORTEST_ITF = 6


@dataclass(frozen=True)
class Code:
    """One picture code or barcode in a picture."""

    payload: bytes
    text: str  # a picture code's is UTF-8, with U+FFFD for bytes that are not
    format: str
    corners: Corners  # source pixels, clockwise from the code's own top left
    page: int | None = None  # from 1, in a PDF or a file of several pictures

    @property
    def caption(self) -> str:
        return f"{self.format} {self.text}"


class CodeScanner(Reopenable):
    """Reads every picture code and barcode in a picture. Safe to call from several threads.

    `formats` narrows that, as in `["picture", "qr"]`. The other keywords are `PlateReader`'s.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = DEFAULT,
        engine: str = "onnx",
        threads: int = 1,
        formats: str | Iterable[str] | None = None,
    ) -> None:
        self._wants_pictures, self._barcodes = parse_formats(formats)
        self.model = Model(model, TASK)
        self.detector = Detector(self.model, engine, threads)
        self.settings = self.detector.settings
        # Without one, as in a model from 0.1.0, all of every frame is searched.
        has_finder = FINDER in self.model.metadata.networks
        self._finder = self.model.engine(FINDER, engine, threads) if has_finder else None
        cv2.setNumThreads(threads)

    @on_every_page
    def read(self, image: ImageLike) -> list[Code]:
        """The codes in a file, encoded bytes or an array; picture codes first."""
        pixels = load_image(image)
        if not self._barcodes:
            return [*self._in(pixels, image_quad(pixels))]
        finder, settings = self._finder, self.settings.finder
        is_whole = not finder or math.prod(pixels.shape[:2]) <= settings.whole_pixels
        barcodes = read_barcodes(pixels, self._barcodes) if is_whole else []
        grey = Pyramid(cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY))
        maps = heat_maps(finder, grey) if finder else []
        codes: list[Code] = []
        if self._wants_pictures:
            found = picture_windows(maps, settings.picture_logit)
            for window in [image_quad(pixels)] if is_whole else found:
                codes += self._in(pixels, window)
        for code, heat_map in itertools.product(codes, maps):
            heat_map.cool(np.array(code.corners, np.float32), [PICTURE_CODE])
        barcodes = Search(grey, maps, self._barcodes, settings).run(barcodes)
        return [*codes, *map(_from_barcode, filter(self._is_credible, barcodes))]

    def _in(self, pixels: np.ndarray, window: np.ndarray) -> Iterator[Code]:
        """The picture codes in a part of a frame."""
        part, moved = crop_around(pixels, window)
        for payload, quad in self._picture_codes(Pyramid(part), part.shape == pixels.shape):
            corners = as_corners(quad + (window[0] - moved[0]))
            yield Code(payload, payload.decode(errors="replace"), PICTURE, corners)

    def _is_credible(self, barcode: Barcode) -> bool:
        """ITF has no check, and any few stripes spell a short one. It counts if it was named."""
        is_short_itf = barcode.format == zxingcpp.ITF and len(barcode.text) < SHORTEST_ITF
        return not is_short_itf or zxingcpp.ITF in self._barcodes

    def _picture_codes(self, frame: Pyramid, is_whole: bool) -> list[tuple[bytes, np.ndarray]]:
        found: list[tuple[bytes, np.ndarray]] = []

        def is_new(quad: np.ndarray) -> bool:
            boxes = np.array([bounding_box(known) for _, known in found]).reshape(-1, 4)
            return not (box_overlaps(bounding_box(quad), boxes) > SAME_CODE).any()

        largest_scale = None if is_whole else self.settings.finder.picture_scale
        for place in self.detector.scan(frame, largest_scale):
            if is_new(place.quad):
                attempts = (decode(frame, quad) for quad in self._outlines(frame, place))
                if (result := next(filter(None, attempts), None)) and is_new(result[1]):
                    found.append(result)
        # A code's own file has no margin by which to know it.
        if is_whole and not found and (result := decode(frame, image_quad(frame.image))):
            found.append(result)
        return found

    def _outlines(self, frame: Pyramid, place: Place) -> Iterator[np.ndarray]:
        """Ever costlier guesses at the exact corners. The first nearly always reads."""
        yield fit_outline(frame, place.quad)
        for _ in range(MOST_LOOKS):
            if (place := self.detector.look_closely(frame, place)).logit < HOPELESS:
                return
            yield (quad := fit_outline(frame, place.quad))
            if place.logit < 0:
                return
            yield fit_outline(frame, quad)
        yield place.quad


def _from_barcode(barcode: Barcode) -> Code:
    name = barcode.format.name.lower()
    return Code(barcode.payload, barcode.text, name, as_corners(barcode.quad))
