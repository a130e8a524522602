"""Labelled plates on disk: a labels.csv set, a CCPD folder, or pictures named after their text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np

from bitlens.edge.errors import InputError, Report, one_line
from bitlens.edge.files import list_files
from bitlens.edge.plates.region import Region
from bitlens.edge.sources.images import IMAGE_SUFFIXES
from bitlens.edge.tables import LABELS_FILE, read_table

# CCPD's file names hold the corners, from the bottom right, and indices into these two tables.
_CCPD_NAME = re.compile(r"\d+-\d+_\d+-[\d&_]+-([\d&_]+)-(\d+(?:_\d+){6,7})-\d+-\d+$")
_CCPD_PROVINCES = "皖沪津渝冀晋蒙辽吉黑苏浙京闽赣鲁豫鄂湘粤桂琼川贵云藏陕甘青宁新警学"
_CCPD_SYMBOLS = "ABCDEFGHJKLMNPQRSTUVWXYZ0123456789O"
_CCPD_COLOURS = {7: "blue", 8: "green"}


@dataclass(frozen=True, eq=False)
class Label:
    text: str
    corners: np.ndarray | None = None  # None: the picture is the plate, or its place is unknown
    colour: str | None = None
    origin: str = ""  # the file and line to name in a message


@dataclass
class LabelledImage:
    path: Path
    labels: list[Label] = field(default_factory=list)


def read_labels(source: Path, region: Region, report: Report) -> list[LabelledImage]:
    """Read a folder or a CSV file. Each bad row or name is reported and left out."""
    if not source.exists():
        raise InputError(f"{source}: no such file or directory")
    table = source if source.is_file() else source / LABELS_FILE
    found = _from_table(table, region) if table.exists() else _from_names(source, region)
    images: dict[Path, LabelledImage] = {}
    for entry in found:
        if isinstance(entry, InputError):
            report(entry)
        else:
            images.setdefault(entry[0], LabelledImage(entry[0])).labels.append(entry[1])
    if not images:
        raise InputError(
            f"{source}: no labelled pictures: expected a {LABELS_FILE}, CCPD file names, "
            f"or pictures named after their plate"
        )
    return list(images.values())


def _from_names(folder: Path, region: Region) -> Iterator[tuple[Path, Label] | InputError]:
    for path in list_files(folder, IMAGE_SUFFIXES):
        try:
            yield path, _ccpd_label(path, region) or _name_label(path, region)
        except ValueError as error:
            yield InputError(f"{path}: {error}")


def _ccpd_label(path: Path, region: Region) -> Label | None:
    if not (match := _CCPD_NAME.search(path.stem)):
        return None
    province, *rest = map(int, match[2].split("_"))
    if province >= len(_CCPD_PROVINCES) or max(rest) >= len(_CCPD_SYMBOLS):
        raise ValueError("the CCPD name holds a character index that is out of range")
    text = _CCPD_PROVINCES[province] + "".join(_CCPD_SYMBOLS[index] for index in rest)
    corners = np.roll(_numbers(re.sub("[&_]", " ", match[1])), 2, axis=0)
    return Label(region.parse(text), corners, _CCPD_COLOURS[len(text)], str(path))


def _name_label(path: Path, region: Region) -> Label:
    # Copies of one plate carry a counter: 京A12345_2.jpg, 京A12345-2.jpg or 京A12345 (2).jpg.
    # That goes first, because 京AD1234_2 without its separator is another valid plate.
    for name in (re.sub(r"([_-]\d+|\s*\(\d+\))$", "", path.stem), path.stem):
        if region.styles_of(text := region.normalise(name)):
            return Label(text, origin=str(path))
    raise ValueError("the name is neither a valid plate nor a CCPD name")


def _from_table(table: Path, region: Region) -> Iterator[tuple[Path, Label] | InputError]:
    try:
        content = table.read_bytes()
    except OSError as error:
        raise InputError(f"{table}: {one_line(error)}") from error
    for line, row in read_table(content, str(table), {"file", "text"}, region.alphabet):
        origin = f"{table}, line {line}"
        try:
            if not row.get("file"):
                raise ValueError("the file name is missing")
            text = region.parse(row.get("text", ""))
            corners = _corners(row["corners"]) if row.get("corners") else None
            yield table.parent / row["file"].replace("\\", "/"), Label(text, corners, None, origin)
        except ValueError as error:
            yield InputError(f"{origin}: {error}")


def _numbers(text: str) -> np.ndarray:
    try:
        return np.array([float(word) for word in text.split()], np.float32).reshape(4, 2)
    except ValueError:
        raise ValueError(f"corners must be 8 numbers between spaces, not {text!r}") from None


def _corners(text: str) -> np.ndarray:
    corners = _numbers(text)
    if not np.isfinite(corners).all() or not (
        cv2.contourArea(corners, oriented=True) > 1
        and cv2.isContourConvex(corners)
        and corners[1, 0] > corners[0, 0]
    ):
        raise ValueError(f"corners must run clockwise from the top left, not {text!r}")
    return corners
