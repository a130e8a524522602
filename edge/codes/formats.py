"""The names of the formats that a scanner reads: ours, and zxing-cpp's in lower case."""

import re
from collections.abc import Iterable

from zxingcpp import AllReadable, BarcodeFormat, BarcodeFormats, barcode_formats_list

from bitlens.edge.errors import InputError

PICTURE = "picture"
_BARCODES = {x.name.lower(): x for x in barcode_formats_list(BarcodeFormats(AllReadable))} | {
    "qr": BarcodeFormat.QRCode,
    "1d": BarcodeFormat.AllLinear,
    "barcodes": AllReadable,
}


def parse_formats(formats: str | Iterable[str] | None) -> tuple[bool, list[BarcodeFormat]]:
    """Whether picture codes are wanted, and which barcodes. `QR Code` and `qr_code` both do."""
    if formats is None:
        return True, [AllReadable]
    given = formats.split(",") if isinstance(formats, str) else formats
    names = {re.sub(r"[\s_/-]", "", str(name).lower()): name for name in given}
    unknown = names.keys() - {PICTURE, *_BARCODES}
    if unknown or not names:
        cause = f"unknown format {names[min(unknown)]!r}" if unknown else "no format is named"
        raise InputError(f"{cause}: use {PICTURE}, {', '.join(sorted(_BARCODES))}")
    return PICTURE in names, [_BARCODES[name] for name in names if name != PICTURE]
