"""Labelled digits on disk: MNIST's idx files, Semeion's text file, or one folder a digit."""

import gzip
import math
import operator
import re
import struct
import zlib
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from bitlens.edge.digits.cells import DIGIT_SIDE, SIDE, make_cell
from bitlens.edge.digits.reader import TASK, open_pages
from bitlens.edge.errors import InputError, Report, one_line
from bitlens.edge.files import class_folders
from bitlens.edge.runtime.model import DEFAULT, Model
from bitlens.edge.sources.images import IMAGE_SUFFIXES, load_image
from bitlens.edge.tables import decode_text

DATA_HELP = """DATA is a folder that holds folders named 0 to 9, an idx file of images with its
labels beside it (as MNIST has), or Semeion's text file. Files may be gzipped."""
_MOST_BYTES = 500_000_000  # unpacked; ten times MNIST
_IDX_BYTES = b"\0\0\x08"
_SEMEION_SIDE = 16


@dataclass(frozen=True, eq=False)
class Samples:
    cells: np.ndarray  # count × 28 × 28 uint8
    labels: np.ndarray
    names: np.ndarray  # where each came from

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, chosen: np.ndarray | slice) -> "Samples":
        return Samples(self.cells[chosen], self.labels[chosen], self.names[chosen])

    def __add__(self, other: "Samples") -> "Samples":
        return Samples(
            *map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True))
        )


def load_samples(sources: tuple[Path, ...], report: Report) -> Samples:
    """Pictures that cannot be used are reported and left out."""
    return reduce(operator.add, (_load(source, report) for source in sources))


def _load(source: Path, report: Report) -> Samples:
    if source.is_dir():
        return _from_folder(source, report)
    content = _unpacked(source)
    cells, labels = (_mnist if content.startswith(_IDX_BYTES) else _semeion)(source, content)
    return Samples(cells, labels, np.array([f"{source}#{i}" for i in range(len(labels))], object))


def _unpacked(path: Path) -> bytes:
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            content = file.read(_MOST_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: {one_line(error)}") from error
    if len(content) > _MOST_BYTES:
        raise InputError(f"{path}: over the limit of {_MOST_BYTES // 10**6} MB")
    return content


def _idx(path: Path, content: bytes, dimensions: int) -> np.ndarray:
    start = 4 + 4 * dimensions
    if content[:4] != _IDX_BYTES + bytes([dimensions]) or len(content) < start:
        raise InputError(f"{path}: not an idx file of {'labels' if dimensions == 1 else 'images'}")
    shape = struct.unpack(f">{dimensions}I", content[4:start])
    if len(content) - start != math.prod(shape) or 0 in shape:
        raise InputError(f"{path}: truncated or damaged: it should hold {shape[0]:,} entries")
    return np.frombuffer(content, np.uint8, offset=start).reshape(shape)


def _mnist(path: Path, content: bytes) -> tuple[np.ndarray, np.ndarray]:
    images = _idx(path, content, 3)
    label_path = path.with_name(re.sub("images(.)idx3", r"labels\1idx1", path.name))
    if label_path == path:
        raise InputError(f"{path}: its name needs images-idx3, to find labels-idx1 beside it")
    labels = _idx(label_path, _unpacked(label_path), 1)
    if len(labels) != len(images) or labels.max() > 9:
        raise InputError(f"{label_path}: expected {len(images):,} labels from 0 to 9")
    if images.shape[1:] != (SIDE, SIDE):
        images = np.stack([make_cell(image) for image in images])
    return images, labels.astype(int)


def _semeion(path: Path, content: bytes) -> tuple[np.ndarray, np.ndarray]:
    cells, labels = [], []
    for number, line in enumerate(decode_text(content).splitlines(), 1):
        if not (words := line.split()):
            continue
        if len(words) != _SEMEION_SIDE**2 + 10 or not all(map(_is_bit, set(words))):
            raise InputError(
                f"{path}, line {number}: neither an idx file of images, nor Semeion's "
                f"256 pixels and 10 class marks, each 0 or 1"
            )
        pixels, marks = np.split(np.array(words, float).astype(np.uint8), [-10])
        if marks.sum() != 1:
            raise InputError(f"{path}, line {number}: expected one class mark, not {marks.sum()}")
        digit = cv2.resize(pixels.reshape(_SEMEION_SIDE, -1) * 255, (DIGIT_SIDE, DIGIT_SIDE))
        cells.append(np.pad(digit, (SIDE - DIGIT_SIDE) // 2))
        labels.append(marks.argmax())
    if not cells:
        raise InputError(f"{path}: the file is empty")
    return np.stack(cells), np.array(labels)


def _is_bit(word: str) -> bool:
    return bool(re.fullmatch(r"[01](\.0*)?", word))


def _from_folder(folder: Path, report: Report) -> Samples:
    classes = class_folders(folder, IMAGE_SUFFIXES)
    if others := sorted(classes.keys() - set("0123456789")):
        raise InputError(f"{folder}: its folders must be named 0 to 9, not {others[0]!r}")
    found, pages = [], open_pages(Model(DEFAULT, TASK))
    paths = [(path, int(name)) for name, paths in classes.items() for path in paths]
    for path, label in tqdm(paths, "loading", unit=" pictures", delay=2, leave=False):
        try:
            if not (cells := pages.samples(load_image(path))):
                raise InputError(f"{path}: no digit found in the picture")
            found += [(cell, label, str(path)) for cell in cells]
        except InputError as error:
            report(error)
    if not found:
        raise InputError(f"{folder}: no usable pictures")
    each, labels, names = zip(*found, strict=True)
    return Samples(np.stack(each), np.array(labels), np.array(names, object))
