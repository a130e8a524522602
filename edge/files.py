"""Listing a user's folders, and writing so that nothing half-written is left behind."""

import logging
import os
import shutil
import unicodedata
import uuid
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from bitlens.edge.errors import InputError

_log = logging.getLogger(__name__)


@dataclass
class Listing:
    files: list[Path] = field(default_factory=list)
    unreadable: list[Path] = field(default_factory=list)  # folders
    hidden: int = 0  # files and folders, such as `._a.jpg`


def walk(folder: Path, follow_links: bool = True) -> Listing:
    """All that is in a folder at any depth, sorted. No folder is entered twice."""
    listing, seen, waiting = Listing(), set[str](), deque([folder])
    while waiting:
        if (real := os.path.realpath(parent := waiting.popleft())) in seen:
            continue
        seen.add(real)
        try:
            entries = sorted(os.scandir(parent), key=lambda entry: entry.name)
        except OSError:
            listing.unreadable.append(parent)
            continue
        for entry in entries:
            path = parent / entry.name
            if entry.name.startswith("."):
                listing.hidden += 1
            elif not os.path.isdir(path):
                listing.files.append(path)
            elif not entry.is_symlink():
                waiting.appendleft(path)  # before any link, so that it keeps its own name
            elif follow_links and not Path(real).is_relative_to(os.path.realpath(path)):
                waiting.append(path)
    listing.files.sort()
    return listing


def list_files(folder: Path, suffixes: Collection[str], follow_links: bool = True) -> list[Path]:
    """Files with these suffixes at any depth, sorted, without hidden ones."""
    listing = walk(folder, follow_links)
    for path in filter(os.path.isdir, listing.unreadable):
        _log.warning("%r cannot be read, and is left out", str(path))
    return [path for path in listing.files if path.suffix.lower() in suffixes]


def class_folders(folder: Path, suffixes: Collection[str]) -> dict[str, list[Path]]:
    """The files under each folder in this one, by that folder's name."""
    if not folder.is_dir():
        raise InputError(f"{folder}: not a folder")
    classes: dict[str, list[Path]] = {}
    for path in list_files(folder, suffixes):
        name, *rest = path.relative_to(folder).parts
        if not rest:
            raise InputError(f"{path}: has no class: put it in a folder named after its class")
        classes.setdefault(unicodedata.normalize("NFC", name), []).append(path)
    if not classes:
        raise InputError(f"{folder}: no pictures: expected one folder of them for each class")
    return classes


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "bitlens"


def _temporary_name() -> str:
    return f".{uuid.uuid4().hex}.partial"


def write_atomically(path: Path, content: bytes, mode: int = 0o666) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(_temporary_name())
    try:
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())  # or a power cut could leave the new name on an empty file
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def staged_folder(destination: Path) -> Iterator[Path]:
    """A scratch folder whose files move into `destination` only if the block succeeds."""
    created = not destination.exists()
    stage = destination / _temporary_name()
    stage.mkdir(parents=True)
    try:
        yield stage
        for path in sorted(stage.iterdir()):
            path.replace(destination / path.name)
    finally:
        shutil.rmtree(stage)
        if created and not any(destination.iterdir()):
            destination.rmdir()
