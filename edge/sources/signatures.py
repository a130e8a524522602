"""What a file holds, told from its first bytes."""

import re

HEADER_BYTES = 1024

_PICTURES = {
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG",
    "WEBP": rb"RIFF....WEBP",
    "BMP": rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "GIF": rb"GIF8[79]a",
    "PPM": rb"P[1-6f]\s+(#[^\n]*\n\s*)*\d+\s+[\d#]",
    "AVIF": rb"....ftyp(avi[fs]|m[is]f1(....){1,6}avi[fs])",
    "HEIF": rb"....ftyp(hei[cxms]|hev[cxms]|m[is]f1)",
    # Some writers put a line or two first, and then a binary comment or an object must follow.
    # An archive that holds a PDF is not one, nor is a text that mentions the mark.
    "PDF": rb"%PDF-\d\S*\s*?([\r\n]|\Z)|[^\0]*?%PDF-\d(\S*\s+%[\x80-\xff]|.*\d\s+\d+\s+obj\b)",
}
_VIDEOS = (
    rb"....(ftyp(?!M4[ABP] |crx )|(moov|mdat|wide|free|skip|styp)(?<=[\0-\x08]...[a-z]{4}))",
    rb"RIFF....AVI ",
    rb"\x1a\x45\xdf\xa3",  # Matroska and WebM
    rb"(G.{187}){4}",  # a transport stream
    rb"(....G.{187}){4}",  # a camcorder's, with time codes
    rb"\0\0\x01[\xba\xb3]",  # MPEG-1 and 2
    rb"\0?\0\0\x01([\x09\x27\x47\x67\x06]|[\x40\x46]\x01)",  # bare H.264 and H.265
    rb"FLV\x01|DHAV|DAHUA|IMKH|DKIF|YUV4MPEG2",
    rb"\x30\x26\xb2\x75\x8e\x66\xcf\x11",  # ASF and WMV
    rb"\x06\x0e\x2b\x34\x02\x05\x01\x01",  # MXF
    rb"OggS.*\x80theora",
)


def picture_format(header: bytes) -> str | None:
    """Pillow's name for it. Never a format such as EPS, which Pillow hands to another program."""
    return next((name for name, x in _PICTURES.items() if re.match(x, header, re.DOTALL)), None)


def starts_a_video(header: bytes) -> bool:
    """For a header that is not a picture's."""
    return any(re.match(x, header, re.DOTALL) for x in _VIDEOS)
