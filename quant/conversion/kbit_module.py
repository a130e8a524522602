"""A network as a flat list of layers, which can be trained and lowered."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from bitlens.edge.errors import InputError
from bitlens.quant.conversion.operators.building import Sides
from bitlens.quant.quantizers import Bits

if TYPE_CHECKING:
    from bitlens.quant.conversion.fitting.report import Report


class KBitModule(nn.Module):
    """What `quantize` returns: named steps, each fed by earlier ones.

    `report` says how near it came to the float module, before any training.
    """

    report: "Report"

    def __init__(self, bits: Bits) -> None:
        super().__init__()
        self.bits, self.steps = bits, nn.ModuleDict()
        self.sources: dict[str, list[str]] = {}  # the first step has none, and takes the input
        self.shapes: dict[str, Sides] = {}
        self.scopes: dict[str, str] = {}  # the names of the modules that steps came from
        self.results: list[str] = []
        self.structure: Any = None  # what the module returned, with numbers for its tensors
        self.batch_axes: list[int] = []  # of those tensors
        self.is_resizable = True

    @property
    def input_shape(self) -> Sides:
        return self.shapes["input"]

    def forward(self, batch: Tensor) -> Any:
        if not self.is_resizable and tuple(batch.shape[1:]) != tuple(self.input_shape):
            raise InputError(
                f"this copy was made for inputs of {tuple(self.input_shape)}, "
                f"and not {tuple(batch.shape[1:])}: quantize it again at that size"
            )
        results = zip(self.tensors(batch), self.batch_axes, strict=True)
        moved = [x.movedim(0, axis).contiguous() if axis else x for x, axis in results]
        return tree_map_only(int, moved.__getitem__, self.structure)

    def tensors(self, batch: Tensor) -> list[Tensor]:
        """Its results, in one list, each with the batch first."""
        return self.walk(batch, lambda _, step, *values: step(*values))

    def append(self, name: str, step: nn.Module, shape: Sides, *sources: str) -> str:
        """Returns the step's name, which is numbered if it is taken."""
        name = stem = re.sub(r"\W", "_", name)
        count = 1
        while hasattr(self.steps, name):
            name = f"{stem}_{(count := count + 1)}"
        self.steps[name], self.sources[name], self.shapes[name] = step, [*sources], shape
        return name

    def given_shapes(self, name: str) -> list[Sides]:
        return [self.shapes[source] for source in self.sources[name]]

    def walk(self, start: Any, apply: Callable[..., Any]) -> list[Any]:
        """Call `apply(name, step, *inputs)` for each step, and keep no value past its last use."""
        last_users = {source: name for name, sources in self.sources.items() for source in sources}
        values: dict[str, Any] = {}
        for name, step in self.steps.items():
            values[name] = apply(name, step, *[values[x] for x in self.sources[name]] or [start])
            for source in {x for x in self.sources[name] if last_users[x] == name}:
                if source not in self.results:
                    del values[source]
        return [values[name] for name in self.results]
