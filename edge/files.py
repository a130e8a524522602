"""Listing a user's folders, and writing so that nothing half-written is left behind."""

import os
import shutil
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path


def list_files(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """Files with these suffixes at any depth, sorted, without hidden ones such as `._a.jpg`."""
    found = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        found += [
            Path(parent, name)
            for name in names
            if not name.startswith(".") and os.path.splitext(name)[1].lower() in suffixes
        ]
    return sorted(found)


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
