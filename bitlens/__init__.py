"""k-bit vision models for small boards."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bitlens.edge.errors import BitlensError
    from bitlens.edge.plates.reader import Plate, PlateReader

__version__ = "0.1.0"
__all__ = ["BitlensError", "Plate", "PlateReader"]

# Imported on first use, so that a program pays only for the pipelines that it runs.
_HOMES = {
    "BitlensError": "bitlens.edge.errors",
    "Plate": "bitlens.edge.plates.reader",
    "PlateReader": "bitlens.edge.plates.reader",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'bitlens' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
