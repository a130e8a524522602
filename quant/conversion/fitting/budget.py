"""Chooses each layer's weight bits, so that the bytes go where they save the most error."""

import copy
from collections import Counter
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bitlens.edge.errors import InputError
from bitlens.export.formats.onnx_writer import write_onnx
from bitlens.quant.conversion.assembling import holds
from bitlens.quant.conversion.fitted_layers import FittedBlock
from bitlens.quant.conversion.fitting.calibration import calibrate
from bitlens.quant.conversion.fitting.reconstruction import rounding_errors
from bitlens.quant.conversion.fitting.sensitivity import GRADIENT_ROWS, projected
from bitlens.quant.conversion.kbit_module import KBitModule
from bitlens.quant.conversion.lowering import graph_of

_WIDTHS = (2, 3, 4, 5, 6, 8)  # 7 would take the slow kernel of onnxruntime
_BYTES_OF_A_WIDTH = 400  # the most that unpacking adds to a layer, beyond what 8 bits take
_SPARE_SHARE = 0.03  # of the weights' bytes, for the layers that need more bits than were asked
_WIDENED = (4, 5, 6)  # whoever asks for fewer wants the kernels that they allow


def spend(
    max_bytes: int, module: KBitModule, twin: KBitModule, samples: Tensor, fixed: list[str]
) -> None:
    """Set the widths of a module that is not fitted yet, but for the layers under `fixed`."""
    if not (blocks := _free_blocks(module, fixed)):
        raise InputError("max_bytes: there is no layer whose weight bits are free to choose")
    for block in blocks.values():
        block.weight_bits = 8
    calibrate(widest := copy.deepcopy(module), twin, samples[:GRADIENT_ROWS], fixed)
    rest = len(write_onnx(graph_of(widest))) - _bytes_of(blocks)
    if rest + _bytes_of(blocks) <= max_bytes:
        return
    sizes = _sizes(blocks, _BYTES_OF_A_WIDTH)
    for block, each in zip(blocks.values(), sizes, strict=True):
        block.weight_bits = _WIDTHS[each.argmin()]  # a tiny layer is smallest at 8 bits
    if (least := int(rest + sizes.min(axis=1).sum()) + 1) > max_bytes:
        raise InputError(f"max_bytes: with the fewest bits, this network still needs {least:,}")
    _widen(blocks, sizes, max_bytes - least, twin, samples)


def widen_the_weakest(
    module: KBitModule, twin: KBitModule, samples: Tensor, fixed: list[str]
) -> None:
    """In a lean network, most of the error comes from a few layers that have hardly any weights."""
    blocks = _free_blocks(module, fixed)
    if blocks and module.bits.weights in _WIDENED:
        _widen(blocks, _sizes(blocks, 0), _SPARE_SHARE * _bytes_of(blocks), twin, samples)


def _free_blocks(module: KBitModule, fixed: list[str]) -> dict[str, Any]:
    blocks: dict[str, Any] = {x: y for x, y in module.steps.items() if isinstance(y, FittedBlock)}
    uses = Counter(block.conv.weight for block in blocks.values())
    return {
        name: block
        for name, block in blocks.items()
        if block.weight_bits and uses[block.conv.weight] == 1
        and not any(holds(x, module.scopes[name]) for x in fixed)
    }  # fmt: skip


def _bytes_of(blocks: dict[str, Any]) -> float:
    return sum(x.conv.weight.numel() * x.weight_bits for x in blocks.values()) / 8


def _sizes(blocks: dict[str, Any], unpacking: int) -> np.ndarray:
    """Each layer's bytes at each width."""
    counts = [x.conv.weight.numel() for x in blocks.values()]
    return np.outer(counts, _WIDTHS) / 8 + unpacking * np.less(_WIDTHS, 8)


def _widen(
    blocks: dict[str, Any], sizes: np.ndarray, spare: float, twin: KBitModule, samples: Tensor
) -> None:
    """Buy the widening that gains most for its bytes, while the spare bytes pay for any."""
    losses, layers = _losses(twin, blocks, samples[:GRADIENT_ROWS]), np.arange(len(blocks))
    chosen = np.array([_WIDTHS.index(x.weight_bits) for x in blocks.values()])
    while True:
        costs = sizes - sizes[layers, chosen, None]
        gains = (losses[layers, chosen, None] - losses) / costs.clip(1e-9)
        gains[(np.arange(len(_WIDTHS)) <= chosen[:, None]) | (costs > spare)] = -np.inf
        layer, width = np.unravel_index(gains.argmax(), gains.shape)
        if gains[layer, width] == -np.inf:
            break
        chosen[layer], spare = width, spare - float(costs[layer, width])
    for block, index in zip(blocks.values(), chosen, strict=True):
        block.weight_bits = _WIDTHS[index]


def _losses(twin: KBitModule, blocks: dict[str, Any], samples: Tensor) -> np.ndarray:
    """What each layer would add to the squared error, at each width."""
    originals: list[Any] = [twin.steps[name] for name in blocks]
    with torch.enable_grad():
        weights = [block.conv.weight.requires_grad_() for block in originals]
        total = projected(twin.tensors(samples))
        gradients = torch.autograd.grad(total, weights, materialize_grads=True)
    losses = []
    for block, weight, gradient in zip(blocks.values(), weights, gradients, strict=True):
        rows, slopes = weight.detach() * block.weight_units(), gradient / block.weight_units()
        errors = (rounding_errors(rows.flatten(1), x) * slopes.flatten(1) for x in _WIDTHS)
        losses.append([x.square().sum().item() for x in errors])
    return np.array(losses)
