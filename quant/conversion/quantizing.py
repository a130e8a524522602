"""`quantize`: gives a module's float layers k bits, and fits them to real input."""

import copy
import itertools
import numbers
import os
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from bitlens.edge.errors import ExportError, InputError
from bitlens.quant.conversion.assembling import Assembler, Widths
from bitlens.quant.conversion.first_layout import FirstLayoutLoader
from bitlens.quant.conversion.fitted_layers import InputActivation
from bitlens.quant.conversion.fitting.budget import spend, widen_the_weakest
from bitlens.quant.conversion.fitting.calibration import calibrate, float_twin
from bitlens.quant.conversion.fitting.equalising import equalise
from bitlens.quant.conversion.fitting.report import AccuracyWarning, report_on
from bitlens.quant.conversion.kbit_module import KBitModule
from bitlens.quant.conversion.onnx_import.module import OnnxModule
from bitlens.quant.conversion.tracing import trace
from bitlens.quant.layers import Block
from bitlens.quant.quantizers import Bits

_MOST_ROWS, _MOST_NUMBERS = 1024, 20_000_000  # calibration holds its pictures all at once
_FEWEST_TO_SPLIT = 20  # from which every fifth is kept for the report


@torch.inference_mode(False)
def quantize(
    module: nn.Module | str | os.PathLike[str],
    example: Tensor,
    bits: str = "w4a4",
    *,
    overrides: Mapping[str, str] | None = None,
    calibration: Iterable[Any] | None = None,
    max_bytes: int | None = None,
) -> KBitModule:
    """A k-bit copy of a module or an ONNX file, to `save` or to train. See docs/own-network.md.

    `example` is a batch of real input. The copy is fitted to it and to the first batches of
    `calibration`, which may be a DataLoader. `overrides` gives other bits to the layers under a
    name, as in `{"layer1": "w8a8"}`, and layers that have k bits already keep them. With
    `max_bytes`, the other layers' weights get the widths that lose least in an ONNX file that size.

    The copy's `report` says how near it comes to the module, and an AccuracyWarning says when it
    is far off. Raises ExportError, which names everything that is not supported.
    """
    if isinstance(module, str | os.PathLike):
        module = OnnxModule(module).eval()
    if not isinstance(module, nn.Module) or isinstance(module, KBitModule):
        raise InputError(f"expected a torch module of your own, not a {type(module).__name__}")
    if not (max_bytes is None or isinstance(max_bytes, numbers.Real)):
        raise InputError(f"max_bytes must be a number, not {max_bytes!r}")
    widths = _widths(module, bits, overrides or {})
    samples = _samples(example, () if calibration is None else calibration)
    traced = trace(module, samples, open_float_layers=True)
    if not any(isinstance(x.layer, Block) for x in traced.operations):
        raise InputError("the module has no Conv2d or Linear layer to quantize")
    if (samples == samples[:1].flatten()[0]).all():
        raise InputError("the example is blank: give a batch of real input, to calibrate on")
    samples = samples.to(next(module.parameters(), example).device)
    result = Assembler(traced, widths, InputActivation(samples)).run().to(samples.device).eval()
    result.is_resizable = not any(x.needs_fixed_size for x in traced.operations)
    twin = float_twin(result)
    _check_reading(module, twin, samples[:1])
    is_kept = (torch.arange(len(samples)) % 5 == 4) & (len(samples) >= _FEWEST_TO_SPLIT)
    seen, unseen = samples[~is_kept], samples[is_kept]
    # The other half shows how far beyond these peaks new input goes, when ranges are chosen.
    equalise(result, twin, seen[::2])
    fixed = [*(overrides or {})]
    if max_bytes is None:
        widen_the_weakest(result, twin, seen, fixed)
    else:
        spend(max_bytes, result, twin, seen, fixed)
    calibrate(result, twin, seen, fixed)
    result.report = report_on(result, twin, unseen if len(unseen) else seen, bool(len(unseen)))
    if result.report.is_poor:
        warnings.warn(f"{result.report}\nTrain it, or give it more bits.", AccuracyWarning, 3)
    for operation in traced.operations:
        operation.owner = None  # which would keep a copy of the whole module
    result.register_load_state_dict_pre_hook(FirstLayoutLoader(traced, widths))
    return result.train(module.training)


def rows_wanted(size: int) -> int:
    """How many inputs of this size calibration uses."""
    return max(2, min(_MOST_ROWS, _MOST_NUMBERS // size))


def _samples(example: Any, calibration: Iterable[Any]) -> Tensor:
    batches: list[Tensor] = []
    for batch in itertools.chain([example], calibration):
        batch = batch[0] if isinstance(batch, tuple | list) else batch  # beside its labels
        if not (torch.is_tensor(batch) and batch.is_floating_point() and batch.ndim in (2, 3, 4)):
            raise InputError("a batch must be a float tensor, N × C × H × W or N × features")
        if batches and batch.shape[1:] != batches[0].shape[1:]:
            raise InputError(f"a batch of {tuple(batch.shape)} is not shaped like the example")
        if not (batch.numel() and batch.isfinite().all()):
            raise InputError("a batch is empty, or holds NaN or infinity")
        batches.append(batch.detach().cpu().float())
        if sum(map(len, batches)) >= (wanted := rows_wanted(batch[0].numel())):
            break
    return torch.cat(batches)[:wanted]


def _widths(module: nn.Module, bits: str, overrides: Mapping[str, str]) -> Widths:
    names = {name for name, _ in module.named_modules(remove_duplicate=False)}
    if unknown := [name for name in overrides if name not in names]:
        raise InputError(
            f"overrides: the module has no {', '.join(map(repr, unknown))}; "
            "for a function, name the module that calls it or the layer before it"
        )
    return Widths(Bits.parse(str(bits)), {x: Bits.parse(str(y)) for x, y in overrides.items()})


@torch.no_grad()
def _check_reading(module: nn.Module, twin: KBitModule, batch: Tensor) -> None:
    """Before anything is rounded, the steps must compute what the module does."""
    is_float = not any(isinstance(x, Block) and x.weight_bits for x in twin.modules())
    original = copy.deepcopy(module).to(batch.device, torch.float32).eval()
    try:
        wanted = original(batch.clone())
    except Exception:  # the user's code may need two rows, as after a bare `squeeze`
        wanted = original((batch := batch[[0, 0]]).clone())
    results = (filter(torch.is_tensor, tree_leaves(x)) for x in (wanted, twin(batch.clone())))
    for expected, actual in zip(*results, strict=True):
        expected, actual = expected.flatten(), actual.flatten()
        if not expected.isfinite().all():
            raise ExportError("the module gives NaN or infinity on the example")
        if is_float and not (actual - expected).norm() <= 0.01 * expected.norm() + 1e-5:
            raise ExportError(
                "cannot convert the module: its trace computes something else; "
                "it must not depend on the size of the batch"
            )
