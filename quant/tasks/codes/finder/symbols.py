"""Barcodes of every family, as zxing-cpp writes them."""

import string
from collections.abc import Callable
from random import Random

import numpy as np
import zxingcpp
from zxingcpp import BarcodeFormat

Content = Callable[[Random], str]


def _of(alphabet: str, least: int, most: int, multiple: int = 1) -> Content:
    """Short contents are the likeliest. Some repeat themselves, which gives a regular pattern."""

    def content(rng: Random) -> str:
        letters = alphabet if rng.random() < 0.85 else rng.sample(alphabet, 2)
        length = round(least * (most / least) ** rng.random() ** 1.5)
        return "".join(rng.choices(letters, k=length * multiple))

    return content


_DIGITS, _CAPITALS = string.digits, string.digits + string.ascii_uppercase
_TEXT = _CAPITALS + string.ascii_lowercase + ":/.-"
# Each family's share of the training pictures, and what it can hold.
FAMILIES: dict[BarcodeFormat, tuple[int, Content]] = {
    BarcodeFormat.QRCode: (22, _of(_TEXT, 4, 700)),
    BarcodeFormat.MicroQRCode: (2, _of(_DIGITS, 2, 20)),
    BarcodeFormat.RMQRCode: (2, _of(_TEXT, 3, 50)),
    BarcodeFormat.DataMatrix: (30, _of(_TEXT, 2, 300)),
    BarcodeFormat.Aztec: (6, _of(_TEXT, 3, 300)),
    BarcodeFormat.AztecRune: (1, _of(_DIGITS, 2, 2)),
    BarcodeFormat.PDF417: (6, _of(_TEXT, 5, 300)),
    BarcodeFormat.MicroPDF417: (2, _of(_TEXT, 4, 60)),
    BarcodeFormat.MaxiCode: (2, _of(_CAPITALS, 5, 60)),
    BarcodeFormat.Code128: (8, _of(_TEXT, 2, 30)),
    BarcodeFormat.Code39: (4, _of(_CAPITALS, 3, 16)),
    BarcodeFormat.Code93: (2, _of(_CAPITALS, 3, 20)),
    BarcodeFormat.Codabar: (2, lambda rng: f"A{_of(_DIGITS, 4, 16)(rng)}B"),
    BarcodeFormat.ITF: (3, _of(_DIGITS, 3, 10, multiple=2)),
    BarcodeFormat.EAN13: (6, _of(_DIGITS, 12, 12)),
    BarcodeFormat.EAN8: (2, _of(_DIGITS, 7, 7)),
    BarcodeFormat.UPCE: (2, lambda rng: f"0{rng.randrange(10_000, 99_999) // 10}17"),
    BarcodeFormat.DataBarOmni: (2, _of(_DIGITS, 13, 13)),
    BarcodeFormat.DataBarStk: (1, _of(_DIGITS, 13, 13)),
    BarcodeFormat.DataBarLtd: (1, _of(_DIGITS, 12, 12)),
    BarcodeFormat.DataBarExp: (1, lambda rng: f"(10){_of(_CAPITALS, 4, 18)(rng)}"),
    BarcodeFormat.DataBarExpStk: (1, lambda rng: f"(10){_of(_CAPITALS, 10, 18)(rng)}"),
    BarcodeFormat.DXFilmEdge: (1, lambda rng: f"{rng.randint(1, 127)}-{rng.randint(0, 15)}"),
}


def random_barcode(rng: Random, family: BarcodeFormat | None = None) -> zxingcpp.Barcode:
    if family is None:
        (family,) = rng.choices([*FAMILIES], [share for share, _ in FAMILIES.values()])
    return zxingcpp.create_barcode(FAMILIES[family][1](rng), family)


def modules_of(barcode: zxingcpp.Barcode) -> np.ndarray:
    """Black on white with no margin, at one pixel a module. A MaxiCode's hexagons take several."""
    return np.array(zxingcpp.write_barcode_to_image(barcode, add_quiet_zones=False))
