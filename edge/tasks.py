"""The one table of tasks. The root package's names and its commands are made from it.

It holds addresses and imports none of them, so that a program pays only for what it runs.
"""

from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

from bitlens.edge.errors import import_extra


@dataclass(frozen=True)
class Lazy:
    address: str  # module:name, below bitlens
    summary: str = ""
    extra: str | None = None  # which the module needs

    @property
    def name(self) -> str:
        return self.address.partition(":")[2]

    def beside(self, name: str) -> "Lazy":
        """Another name in the same module."""
        return Lazy(self.address.removesuffix(self.name) + name)

    def load(self) -> Any:
        module = f"bitlens.{self.address.partition(':')[0]}"
        loaded = import_extra(module, self.extra) if self.extra else import_module(module)
        return getattr(loaded, self.name)


@dataclass(frozen=True)
class Task:
    """Its commands are `NAME` and `evaluate`, in `edge/NAME/commands.py`."""

    pipeline: Lazy  # the class, with what its command does
    result: str  # the class of its results, in the same module
    evaluation: str  # what `bitlens eval NAME` measures
    trainers: dict[str, Lazy]  # commands below `bitlens train`
    tools: dict[str, Lazy] = field(default_factory=dict)  # further commands


def _trainer(folder: str, summary: str, extra: str | None = "train") -> Lazy:
    return Lazy(f"quant.tasks.{folder}.training:train", summary, extra)


TASKS = {
    "plates": Task(
        Lazy("edge.plates.reader:PlateReader", "Read licence plates."),
        "Plate",
        "Whole plates.",
        {
            "plates": _trainer("plates.default", "A plate model."),
            "classic": _trainer("plates.classic", "The classic plate model, without torch.", None),
            "joint": _trainer("plates.joint", "The joint plate network."),
        },
        {"watch": Lazy("edge.plates.tracking.commands:watch", "Print a line for each vehicle.")},
    ),
    "codes": Task(
        Lazy("edge.codes.scanner:CodeScanner", "Read picture codes and barcodes."),
        "Code",
        "Picture codes found and decoded.",
        {"codes": _trainer("codes", "The picture-code detector.")},
        {
            "make-code": Lazy(
                "edge.codes.commands:make_code", "Frame a picture with a picture code."
            ),
            "make-scenes": Lazy(
                "quant.tasks.codes.commands:make_scenes", "Generate labelled code scenes."
            ),
        },
    ),
    "documents": Task(
        Lazy("edge.documents.classifier:DocumentClassifier", "Sort identity documents."),
        "Document",
        "The kinds of documents.",
        {"documents": _trainer("documents", "The three document networks.")},
    ),
    "digits": Task(
        Lazy("edge.digits.reader:DigitReader", "Read handwritten digits."),
        "Digit",
        "Single digits.",
        {
            "digits": _trainer("digits", "A digit network and its SVM."),
            "digit-svm": Lazy(
                "edge.digits.commands:train_svm", "The digit SVM alone, without torch."
            ),
        },
    ),
    "classify": Task(
        Lazy("edge.classify.classifier:ImageClassifier", "Sort pictures into your classes."),
        "Label",
        "Your own classes.",
        {"classify": _trainer("classify", "MobileNet, on your own classes.")},
    ),
}
