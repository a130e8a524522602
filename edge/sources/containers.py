"""Whether a video file is all there and has pictures, told from its container's own structure.

Many containers state only how long the longest track lasts, and that may be the sound.
"""

import io
import os
import re
from collections.abc import Iterator
from typing import BinaryIO

from bitlens.edge.sources.signatures import HEADER_BYTES

_PACKET = 188  # bytes, in a transport stream
_SEGMENT, _CLUSTER = 0x18538067, 0x1F43B675
_TRACKS, _TRACK, _TRACK_TYPE, _VIDEO_TRACK = 0x1654AE6B, 0xAE, 0x83, 1
_MOST_ELEMENTS = 4096  # before the end of the list of tracks
_MOST_INDEX_BYTES = 1 << 24
_ASF_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")


def is_whole(path: str) -> bool | None:
    """None where the structure does not tell, and the stated number of frames must."""
    with open(path, "rb") as file:
        header, size = file.read(HEADER_BYTES), os.path.getsize(path)
        if header.startswith(b"\x1a\x45\xdf\xa3"):
            return _is_whole_matroska(file, size)
        for prefix in (0, 4):  # a camcorder puts a time code before each packet
            if re.match(rb"(.{%d}G.{187}){4}" % prefix, header, re.DOTALL):
                file.seek(size - size % (_PACKET + prefix) + prefix)
                return file.read(1) != b"G"
        if header.startswith((b"\0\0\x01\xba", b"OggS")):
            return True  # their length is measured at their end, so it cannot promise more
        if header.startswith(b"FLV"):
            file.seek(max(0, size - 4))
            length = int.from_bytes(file.read(4), "big")  # of the last tag, which states it too
            file.seek(max(0, size - 3 - length))
            return int.from_bytes(file.read(3), "big") + 11 == length or None
        if (start := header.find(_ASF_PROPERTIES)) >= 0:
            return int.from_bytes(header[start + 40 : start + 48], "little") <= size
        if header[4:8] == b"ftyp":  # only a fragmented one lacks a count of its frames
            kinds, _, ends = zip(*boxes(file), strict=True)
            return ends[-1] <= size if b"moof" in kinds else None
    return None


def lacks_pictures(file: BinaryIO) -> bool:
    """Whether a Matroska or MP4 file has a whole list of tracks, and no video among them."""
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    header = file.read(8)
    if header.startswith(b"\x1a\x45\xdf\xa3"):
        types = _matroska_track_types(file, size)
        return bool(types) and _VIDEO_TRACK not in types
    for kind, start, end in boxes(file) if header[4:] == b"ftyp" else ():
        if kind == b"moov" and end <= min(size, start + _MOST_INDEX_BYTES):
            file.seek(start)
            handlers = re.findall(rb"hdlr.{8}(vide|soun)", file.read(end - start), re.DOTALL)
            return set(handlers) == {b"soun"}
    return False


def boxes(file: BinaryIO) -> Iterator[tuple[bytes, int, int]]:
    """The kind, start and end of each outermost box of an MP4 or HEIF file."""
    start, size = 0, file.seek(0, io.SEEK_END)
    while start + 8 <= size:
        file.seek(start)
        head = file.read(16)
        length = int.from_bytes(head[:4], "big") or size - start
        length = max(8, int.from_bytes(head[8:], "big") if length == 1 else length)
        yield head[4:8], start, start + length
        start += length


def _is_whole_matroska(file: BinaryIO, size: int) -> bool | None:
    place, end = 0, size
    while place < end:
        file.seek(place)
        if not (kind := _number(file)) or not (length := _number(file)):
            return False if end > size else None
        value = length - (marker := 1 << length.bit_length() - 1)
        is_open = value == marker - 1  # as a live recorder leaves it
        place = file.tell()
        if kind == _SEGMENT and not is_open:
            end = place + value
        elif kind != _SEGMENT and not (is_open and kind == _CLUSTER):
            place += value
    return place <= size


def _matroska_track_types(file: BinaryIO, size: int) -> list[int]:
    """Empty unless the whole list can be read."""
    types, place, end = list[int](), 0, None
    for _ in range(_MOST_ELEMENTS):
        if place == end:
            return types
        file.seek(min(place, size))
        if not (kind := _number(file)) or not (length := _number(file)):
            break
        value, place = length - (1 << length.bit_length() - 1), file.tell()
        if kind == _TRACKS and place + value <= size:
            end = place + value
        elif kind == _TRACK_TYPE:
            types.append(int.from_bytes(file.read(min(value, 8)), "big"))
        if kind not in (_SEGMENT, _TRACKS, _TRACK):
            place += value
    return []


def _number(file: BinaryIO) -> int:
    """One of Matroska's, with the bit that marks its length. It is 0 where there is none."""
    if (first := file.read(1)) in (b"", b"\0"):
        return 0
    return int.from_bytes(first + file.read(8 - first[0].bit_length()), "big")
