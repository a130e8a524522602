"""The errors that users are meant to see. Each message is one line: what failed, and why."""

import importlib
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import ModuleType


class BitlensError(Exception):
    """Base of every error that bitlens raises on purpose."""


class InputError(BitlensError, ValueError):
    """An image, video, label or option that cannot be used."""


Report = Callable[[InputError], None]  # takes a bad input that the work goes on without


class ModelError(BitlensError, ValueError):
    """A model that is missing, damaged, or made for something else."""


class EngineError(BitlensError):
    """An engine or provider that cannot run here."""


class ExportError(BitlensError):
    """A network that cannot be exported, or an export that disagrees with its reference."""


class MissingExtraError(BitlensError, ImportError):
    """An optional dependency that is not installed."""


class OutOfMemoryError(BitlensError, MemoryError):
    """An input that may be sound, but needs more memory than is free."""


# What one input may fail with, while the others can still be read.
UNREADABLE = (InputError, MissingExtraError, OutOfMemoryError)
# As OpenCV, the engines and the picture decoders say it.
_NO_MEMORY = re.compile(
    r"(insufficient|out of) memory|bad.alloc|(failed to|cannot) allocate|memory allocation", re.I
)


@contextmanager
def memory_for(name: str) -> Iterator[None]:
    """Turns any library's way of running out of memory into an `OutOfMemoryError`."""
    try:
        yield
    except Exception as error:
        is_want = isinstance(error, MemoryError) or _NO_MEMORY.search(str(error))
        if isinstance(error, InputError) or not is_want:
            raise
        raise OutOfMemoryError(f"{name}: not enough memory to read it") from error


def import_extra(module: str, extra: str) -> ModuleType:
    """Import a module that needs an optional extra, or say which extra to install."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"{error.name} is not installed: add the [{extra}] extra, "
            f"with pip install '.[{extra}]' in a clone of bitlens"
        ) from error


def one_line(error: BaseException) -> str:
    """A library's error as a cause that fits in our own message."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror.lower()
    return " ".join(str(error).split()) or type(error).__name__
