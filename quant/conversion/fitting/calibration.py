"""Goes through the steps in order, and fits each to what the rounded steps before it give."""

import copy
from collections import Counter
from typing import Any

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from bitlens.quant.conversion.assembling import holds
from bitlens.quant.conversion.fitted_layers import FittedBlock, LearntActivation
from bitlens.quant.conversion.fitting.ranges import choose_range
from bitlens.quant.conversion.fitting.reconstruction import fit_weights
from bitlens.quant.conversion.fitting.sensitivity import losses_of
from bitlens.quant.conversion.kbit_module import KBitModule
from bitlens.quant.layers import Activation, Block

# Errors are shares of the results' spread.
_ROOM, _HARMLESS_ERROR = (1.1, 2.5), 0.003  # a range is widened while its error stays harmless
_MOST_ERROR = 0.04  # of all activations together, before the worst are left in float
_MOST_IN_FLOAT = 0.1  # as a share of the activations
_FEW_WEIGHTS = 2048


def float_twin(module: KBitModule) -> KBitModule:
    """A copy of a module that is not fitted yet, in which no new quantizer rounds."""
    twin = copy.deepcopy(module)
    for layer in twin.modules():
        if isinstance(layer, FittedBlock):
            layer.weight_bits = None
        elif isinstance(layer, LearntActivation):
            layer.bits = None
    return twin


@torch.no_grad()
def calibrate(module: KBitModule, twin: KBitModule, samples: Tensor, fixed: list[str]) -> None:
    """The layers under the names in `fixed` keep exactly the bits that they have."""
    errors = _errors_of_eight_bits(module, twin, samples)
    kept = {name for name, scope in module.scopes.items() if any(holds(x, scope) for x in fixed)}
    if module.bits.activations == 8:
        _leave_in_float(module, {x: y for x, y in errors.items() if x not in kept})
    uses = Counter(x.conv.weight for x in module.steps.values() if isinstance(x, FittedBlock))
    # Making up for what 8 bits lose adds as much error on new input as it removes.
    is_coarse = any(
        (x.weight_bits if isinstance(x, Block) else x.bits) not in (None, 8)
        for x in module.modules()
        if isinstance(x, Block | Activation)
    )

    def fitted(name: str, step: Any, *pairs: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        progress.update()
        wanted, given = zip(*pairs, strict=True)
        original: Any = twin.steps[name]
        if isinstance(step, FittedBlock):
            is_shared = uses[step.conv.weight] > 1
            if step.source and not step.source[0].bits:
                _ease_float_layer(step, name in kept or is_shared)
            fit_weights(step, original.conv.weight, wanted[0], given[0], is_shared, is_coarse)
        if not (activation := _new_activation(step)):
            return original(*wanted), step(*given)
        sums = given[0] if step is activation else step.sums(*given)
        room = np.clip(_HARMLESS_ERROR / max(errors.get(name, 1), 1e-9), *_ROOM)
        choose_range(activation, sums, room)
        return original(*wanted), activation(sums)

    with tqdm(
        desc="fitting", total=len(module.steps), delay=5, leave=False, disable=None
    ) as progress:
        module.walk((samples, samples), fitted)


def _new_activation(step: Any) -> Any:
    activation = getattr(step, "activation", step)
    return activation if type(activation) is LearntActivation and activation.bits else None


def _errors_of_eight_bits(
    module: KBitModule, twin: KBitModule, samples: Tensor
) -> dict[str, float]:
    def error(name: str, result: Tensor, *_: Tensor) -> Tensor | None:
        activation = _new_activation(module.steps[name])
        if not activation or activation.bits != 8:
            return None
        choose_range(activation, result, _ROOM[0])
        return torch.sub(
            *(x.clamp(*activation.matters_within) for x in (activation(result), result))
        )

    return {name: loss**0.5 for name, loss in losses_of(twin, samples, error).items()}


def _leave_in_float(module: KBitModule, errors: dict[str, float]) -> None:
    """Some networks have a few tensors for which 8 bits are far too few."""
    worst = sorted(errors, key=errors.__getitem__)
    for _ in range(int(_MOST_IN_FLOAT * len(worst))):
        if np.linalg.norm([errors[name] for name in worst]) > _MOST_ERROR:
            _new_activation(module.steps[worst.pop()]).bits = None


def _ease_float_layer(block: FittedBlock, keeps_its_bits: bool) -> None:
    """A layer whose input was left in float has no use for what only integer kernels need."""
    if block.input_units is not None:
        block.input_units.fill_(1)
    if block.weight_bits == 8 and block.conv.weight.numel() <= _FEW_WEIGHTS and not keeps_its_bits:
        block.weight_bits = None
