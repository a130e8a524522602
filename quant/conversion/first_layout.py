"""Loads the state dicts of the first release, which rounded in fewer places.

The module is laid out again as it was then, so that it computes what it was trained to.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from bitlens.edge.errors import InputError
from bitlens.quant.conversion.assembling import Assembler, Widths
from bitlens.quant.conversion.fitted_layers import FittedBlock, LearntActivation
from bitlens.quant.conversion.kbit_module import KBitModule
from bitlens.quant.conversion.operators.table import Operation
from bitlens.quant.conversion.tracing import Trace

_MARK = "has_first_layout"  # a buffer, so that later state dicts of such a module load too
_RENAMED = {
    "weight": "conv.weight",
    "bias": "conv.bias",
    "gain": "weight_gain",
    "output.span": "activation.span",
    "output.stretch": "activation.stretch",
}


@dataclass
class FirstLayoutLoader:
    """A hook that runs before a `KBitModule` loads a state dict."""

    trace: Trace
    widths: Widths

    def __call__(self, module: KBitModule, state: dict[str, Any], prefix: str, *_: Any) -> None:
        start = f"{prefix}steps."
        keys = [key for key in state if key.startswith(start)]
        is_released = any(key.endswith(".gain") for key in keys)
        if (is_released or prefix + _MARK in state) and not hasattr(module, _MARK):
            self._lay_out(module)
        if is_released:
            earlier = {key.removeprefix(start): state.pop(key) for key in keys}
            state |= {start + key: x for key, x in _migrated(earlier, module).items()}
            state[prefix + _MARK] = getattr(module, _MARK)

    def _lay_out(self, module: KBitModule) -> None:
        first: Any = module.steps["input"]
        earlier = _FirstAssembler(self.trace, self.widths, first).run()
        for layer in earlier.modules():
            if isinstance(layer, FittedBlock):
                layer.correction = layer.input_units = layer.tops = None
            elif isinstance(layer, LearntActivation):
                layer.units = None
        module.steps = earlier.steps.to(first.span.device).train(module.training)
        for field in ("sources", "shapes", "scopes", "results"):
            setattr(module, field, getattr(earlier, field))
        module.register_buffer(_MARK, torch.ones((), dtype=torch.int64))


class _FirstAssembler(Assembler):
    def _is_passed_over(self, operation: Operation) -> bool:
        return False

    def _is_pooled(self, operation: Operation) -> bool:
        return False

    def _is_hard_gate(self, layer: nn.Module) -> bool:
        return False

    def _decoders(self) -> set[Operation]:
        return set()

    def _add_rounded(self, operation: Operation, bits: int) -> bool:
        return False

    def _source_of(self, join: nn.Module, given: list[Any]) -> Any:
        return None


def _migrated(state: dict[str, Tensor], module: KBitModule) -> dict[str, Tensor]:
    """The steps had other names, so their order pairs them."""
    wanted = module.steps.state_dict()
    theirs, ours = ([*dict.fromkeys(x.partition(".")[0] for x in y)] for y in (state, wanted))
    if len(theirs) != len(ours) or theirs[0] != ours[0]:
        raise InputError(
            "this state dict of an earlier bitlens is of another network, "
            "or its keys are no longer in the order that state_dict() gave them"
        )
    names = dict(zip(theirs, ours, strict=True))
    migrated = {key: value for key, value in wanted.items() if key.endswith("_extra_state")}
    for key, value in state.items():
        step, _, part = key.partition(".")
        part = _RENAMED.get(part, part) if f"{step}.gain" in state else part
        key = f"{names[step]}.{part}"
        is_dense = key in wanted and wanted[key].ndim == 2 and value.ndim == 4
        migrated[key] = value.flatten(1) if is_dense else value  # they were held as convolutions
    return migrated
