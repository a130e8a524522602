"""k-bit vision models for small boards."""

from typing import TYPE_CHECKING

from bitlens.edge.errors import BitlensError as BitlensError
from bitlens.edge.tasks import TASKS, Lazy
from bitlens.edge.version import VERSION

if TYPE_CHECKING:  # what `__getattr__` gives, for editors and type checkers
    from bitlens.edge.classify.classifier import ImageClassifier as ImageClassifier
    from bitlens.edge.classify.classifier import Label as Label
    from bitlens.edge.codes.maker import make_code as make_code
    from bitlens.edge.codes.scanner import Code as Code
    from bitlens.edge.codes.scanner import CodeScanner as CodeScanner
    from bitlens.edge.digits.reader import Digit as Digit
    from bitlens.edge.digits.reader import DigitReader as DigitReader
    from bitlens.edge.digits.reader import Number as Number
    from bitlens.edge.digits.reader import numbers_in as numbers_in
    from bitlens.edge.documents.classifier import Document as Document
    from bitlens.edge.documents.classifier import DocumentClassifier as DocumentClassifier
    from bitlens.edge.plates.reader import Plate as Plate
    from bitlens.edge.plates.reader import PlateReader as PlateReader
    from bitlens.edge.plates.tracking.passages import Passage as Passage
    from bitlens.edge.plates.tracking.passages import PlateTracker as PlateTracker
    from bitlens.edge.runtime.network import Network as Network

__version__ = VERSION

# Imported on first use, so that a program pays only for the pipelines that it runs.
_PUBLIC = {
    entry.name: entry
    for entry in (
        *(task.pipeline for task in TASKS.values()),
        *(task.pipeline.beside(task.result) for task in TASKS.values()),
        Lazy("edge.codes.maker:make_code"),
        Lazy("edge.digits.reader:Number"),
        Lazy("edge.digits.reader:numbers_in"),
        Lazy("edge.plates.tracking.passages:Passage"),
        Lazy("edge.plates.tracking.passages:PlateTracker"),
        Lazy("edge.runtime.network:Network"),
    )
}
__all__ = sorted(["BitlensError", *_PUBLIC])


def __getattr__(name: str) -> object:
    if name not in _PUBLIC:
        raise AttributeError(f"module 'bitlens' has no attribute {name!r}")
    return _PUBLIC[name].load()


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
