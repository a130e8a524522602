"""How near a quantized module comes to its float original, and which layers lose most."""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from bitlens.edge.errors import InputError
from bitlens.quant.conversion.fitted_layers import FittedBlock, LearntActivation
from bitlens.quant.conversion.fitting.sensitivity import GRADIENT_ROWS, losses_of
from bitlens.quant.conversion.kbit_module import KBitModule

_NAMED_LAYERS = 5
_LEAST_AGREEMENT, _MOST_ERROR = 0.75, 0.3


class AccuracyWarning(UserWarning):
    """A quantized module whose results are far from the float module's."""


@dataclass(frozen=True)
class Report:
    """`agreement` is the share of inputs with the same top class, or None if the first result is no
    vector of classes. `error` is the root mean square difference over the float result's standard
    deviation, for the result where that is largest. `losses` has each layer's estimated share of
    the squared error, largest first, under a name that `overrides` takes."""

    inputs: int
    agreement: float | None
    error: float
    losses: tuple[tuple[str, float], ...] = ()
    in_float: tuple[str, ...] = ()  # the layers for whose outputs 8 bits were too few
    is_of_calibration: bool = False  # whether the module was fitted to these very inputs

    @property
    def is_poor(self) -> bool:
        is_unlike = self.agreement is not None and self.agreement < _LEAST_AGREEMENT
        return is_unlike or not self.error <= _MOST_ERROR

    def __str__(self) -> str:
        which = " that it was fitted to" if self.is_of_calibration else ""
        text = f"On {self.inputs} inputs{which}, the k-bit network "
        if self.agreement is not None:
            text += f"gives the float one's top class for {self.agreement:.0%}, and "
        text += f"is off by {self.error:.1%} of the float outputs' spread."
        named = ", ".join(f"{name} ({share:.0%})" for name, share in self.losses[:_NAMED_LAYERS])
        text += f"\nThe layers that lose most: {named}." if named else ""
        if self.in_float:
            text += f"\nOutputs left in float, as 8 bits are too few: {', '.join(self.in_float)}."
        return text


@torch.no_grad()
def compare(original: nn.Module, quantized: nn.Module, batches: Iterable[Any]) -> Report:
    """How near two modules' results are in evaluation mode, say after training the k-bit one.

    `batches` may be a DataLoader, and all of it is used.
    """
    modes = [(x, x.training) for module in (original, quantized) for x in module.modules()]
    original.eval(), quantized.eval()
    try:
        return _compared(original, quantized, batches, next(quantized.parameters()).device)
    finally:
        for layer, is_training in modes:
            layer.training = is_training


def report_on(module: KBitModule, twin: KBitModule, samples: Tensor, are_unseen: bool) -> Report:
    def error(name: str, result: Tensor, *values: Tensor) -> Tensor | None:
        step = module.steps[name]
        if not any(isinstance(x, FittedBlock | LearntActivation) for x in step.modules()):
            return None
        bounds = getattr(getattr(step, "activation", step), "matters_within", (-math.inf, None))
        return _smoothly(step, *values).clamp(*bounds) - result.clamp(*bounds)

    losses: Any = Counter()
    for name, loss in losses_of(twin, samples, error).items():
        losses[module.scopes[name]] += loss
    in_float = [
        module.scopes[name]
        for name, step in module.steps.items()
        if any(isinstance(x, LearntActivation) and not x.bits for x in step.modules())
    ]
    return replace(
        compare(twin, module, samples.split(GRADIENT_ROWS)),
        losses=tuple((name, x / losses.total()) for name, x in losses.most_common() if x > 0),
        in_float=tuple(dict.fromkeys(in_float)),
        is_of_calibration=not are_unseen,
    )


def _smoothly(step: Any, *values: Tensor) -> Tensor:
    """Without rounding the input again, as an integer step would."""
    activation = getattr(step, "activation", None)
    return step(*values) if activation is None else activation(step.sums(*values))


def _compared(
    first: Callable[..., Any], second: Any, batches: Iterable[Any], device: Any
) -> Report:
    rows, agreed, sums = 0, 0, torch.zeros((), dtype=torch.float64)
    for batch in batches:
        batch = (batch[0] if isinstance(batch, tuple | list) else batch).to(device)
        expected, actual = (
            [x.double().cpu() for x in tree_leaves(run(batch)) if torch.is_tensor(x)]
            for run in (first, second)
        )
        moments = [
            (x.numel(), x.sum(), x.square().sum(), (y - x).square().sum())
            for x, y in zip(expected, actual, strict=True)
        ]
        rows, sums = rows + len(batch), sums + torch.tensor(moments, dtype=torch.float64)
        has_classes = expected[0].ndim > 1 and expected[0][0].numel() == expected[0].shape[1] > 1
        agreed += int((expected[0].argmax(1) == actual[0].argmax(1)).sum()) if has_classes else 0
    if not rows:
        raise InputError("there are no batches to compare on")
    count, total, squares, errors = sums.T
    error = (errors / (squares - total**2 / count).clamp_min(1e-30)).sqrt().max().item()
    return Report(rows, agreed / rows if has_classes else None, error)
