"""Decoding barcodes, which zxing-cpp does."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import zxingcpp
from zxingcpp import BarcodeFormat, BarcodeFormats

from bitlens.edge.codes.texts import undeclared_text

LINEAR_FORMATS = frozenset(zxingcpp.barcode_formats_list(BarcodeFormats(zxingcpp.AllLinear)))


@dataclass(frozen=True, eq=False)
class Barcode:
    payload: bytes
    text: str
    format: BarcodeFormat
    quad: np.ndarray  # from its own top left. A linear code's spans the lines that were read.


def read_barcodes(
    image: np.ndarray, formats: Sequence[BarcodeFormat], **options: Any
) -> list[Barcode]:
    """Searches all of a picture. The options are zxing-cpp's."""
    found = zxingcpp.read_barcodes(image, BarcodeFormats(formats), **options)
    doubtful = [x for x in found if not x.bytes.isascii() and x.format not in LINEAR_FORMATS]
    texts = {x: undeclared_text(x.bytes, x.text) for x in doubtful}
    if changed := [x for x, text in texts.items() if text != x.text]:
        # Only the raw message tells whether a code names its encoding, with an ECI.
        again = BarcodeFormats([x.format for x in changed])
        raw = zxingcpp.read_barcodes(image, again, text_mode=zxingcpp.TextMode.HexECI, **options)
        declared = [(x.bytes, _quad(x).tolist()) for x in raw if _has_eci(x)]
        texts = {x: texts[x] for x in changed if (x.bytes, _quad(x).tolist()) not in declared}
    return [Barcode(x.bytes, texts.get(x, x.text), x.format, _quad(x)) for x in found]


def _has_eci(raw: zxingcpp.Barcode) -> bool:
    return not bytes.fromhex(raw.text).startswith(raw.symbology_identifier.encode())


def _quad(barcode: zxingcpp.Barcode) -> np.ndarray:
    place = barcode.position
    points = place.top_left, place.top_right, place.bottom_right, place.bottom_left
    return np.array([(point.x, point.y) for point in points], np.float32)
