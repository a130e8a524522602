"""Reads what a torch module computes as a list of operations, or says all that is not supported.

torch.export gives the ATen calls. A layer whose class is in the operator table is not looked into:
the trace shows one call in its place.
"""

import contextlib
import copy
import io
import itertools
import logging
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from brevitas.nn.mixin.base import QuantLayerMixin
from brevitas.proxy.quant_proxy import QuantProxyFromInjector
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map

from bitlens.edge.errors import ExportError, one_line
from bitlens.quant.conversion.operators.table import TABLE, Operation
from bitlens.quant.conversion.reading import CHANGED_IN_PLACE, QUANTIZERS, TraceReader, name_of
from bitlens.quant.layers import Activation, Block
from bitlens.quant.quantizers import WeightQuantizer

_MOST_PLACES = 3  # that a refusal names for one operator


@dataclass
class Trace:
    operations: list[Operation]  # in running order, from the input
    results: list[Operation]
    structure: Any  # what the module returns, with each tensor as its place in `results`
    batch_axes: list[int]  # of what the module returns; the operations have the batch first


@torch.library.custom_op("bitlens::whole_layer", mutates_args=())
def _whole_layer(inputs: Sequence[Tensor], path: str, shape: Sequence[int]) -> Tensor:
    """Stands in a trace for a call of the layer at `path`. Only its shape means anything."""
    return inputs[0].new_zeros(shape)


_whole_layer.register_fake(lambda inputs, path, shape: inputs[0].new_empty(shape))


@torch.no_grad()
def trace(module: nn.Module, example: Tensor, open_float_layers: bool = False) -> Trace:
    """The operations of a copy of the module, on the CPU and in evaluation mode.

    `open_float_layers` looks into bitlens's own layers where they have no bits yet, so that they
    can be given some.
    """
    root, example = _runnable_copy(module), example[[0, 0]].cpu()  # two rows show the batch's axis
    with _standing_in(root, open_float_layers):
        try:
            returned = root(example.clone())
        except Exception as error:  # the user's own code may raise anything
            raise ExportError(f"the module fails on the example: {_cause(error)}") from error
        program = _exported(root, example)
    operations, results, axes = TraceReader(root, example).read(program)
    refused = [x for x in operations if x.refusal is not None]
    if any(x.refusal in ("", CHANGED_IN_PLACE) for x in refused):
        with contextlib.suppress(Exception):  # then the first reading's refusals stand
            operations, results, axes = TraceReader(root, example).read(_in_plainer_calls(program))
            scopes = {x.scope for x in operations if x.refusal is not None}
            # The first reading has the names that their author knows.
            refused = [x for x in refused if x.scope in scopes] or (refused if scopes else [])
    refusals, leaves = _refusals(refused), tree_leaves(returned)
    if odd := {type(x).__name__ for x in leaves if not (x is None or torch.is_tensor(x))}:
        refusals.append(f"the result: it may hold only tensors, not {', '.join(sorted(odd))}")
    elif not results or len(results) != sum(map(torch.is_tensor, leaves)):
        refusals.append("the result: a tensor of it does not depend on the input")
    if refusals:
        raise ExportError("cannot convert " + "; ".join(refusals))
    places = itertools.count()
    structure = tree_map(lambda x: None if x is None else next(places), returned)
    return Trace(operations, results, structure, axes)


def _runnable_copy(module: nn.Module) -> nn.Module:
    if scripted := [x for x, y in module.named_modules() if isinstance(y, torch.jit.ScriptModule)]:
        raise ExportError(
            f"cannot convert {scripted[0] or 'the module'}: it is TorchScript; "
            f"pass the module that it was made from, or export it as ONNX and pass that file"
        )
    try:
        # Inside a container, so that the module may be a whole layer itself.
        root = nn.Sequential(copy.deepcopy(module)).float().cpu().eval()
    except (RuntimeError, TypeError) as error:
        raise ExportError(
            f"the module cannot be copied; remove any pruning or weight norm: {_cause(error)}"
        ) from error
    _simplify_brevitas(root)
    return root


def _exported(root: nn.Module, example: Tensor) -> torch.export.ExportedProgram:
    silenced = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with contextlib.redirect_stderr(io.StringIO()):  # it prints half a graph on failing
            return torch.export.export(root, (example.clone(),), strict=False)
    except Exception as error:
        is_branching = "data-dependent" in str(error)
        cause = (
            "what its code does depends on the input's values" if is_branching else _cause(error)
        )
        raise ExportError(f"torch.export cannot trace the module: {cause}") from error
    finally:
        logging.disable(silenced)


def _in_plainer_calls(program: torch.export.ExportedProgram) -> torch.export.ExportedProgram:
    """With no change in place, and with torch's own definitions of what the table lacks."""
    definitions = torch.export.default_decompositions()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # of torch's own code
        return program.run_decompositions(
            {x: y for x, y in definitions.items() if name_of(x) not in TABLE}
        )


def _cause(error: Exception) -> str:
    return one_line(error)[:200]


def _refusals(refused: list[Operation]) -> list[str]:
    """Each operator once, with its first few places."""
    refusals = []
    for kind in dict.fromkeys(x.kind for x in refused):
        places = [*dict.fromkeys(x.scope for x in refused if x.kind == kind and x.scope)]
        rules = dict.fromkeys(x.refusal for x in refused if x.kind == kind and x.refusal)
        text = f"{kind} in {', '.join(places[:_MOST_PLACES])}" if places else kind
        text += f" and {len(places) - _MOST_PLACES} more" if places[_MOST_PLACES:] else ""
        refusals.append(f"{text}: {', and '.join(rules)}" if rules else text)
    return refusals


def _simplify_brevitas(root: nn.Module) -> None:
    """Have Brevitas's layers pass plain tensors, and refuse quantizers other than DoReFa's."""
    foreign = []
    for path, layer in root[0].named_modules():  # type: ignore[index]
        if isinstance(layer, QuantLayerMixin):
            layer.return_quant_tensor = False
        elif isinstance(layer, QuantProxyFromInjector) and layer.is_quant_enabled:
            layer.skip_create_quant_tensor = True
            if not any(type(inner) in QUANTIZERS for inner in layer.modules()):
                foreign.append(path)
    if foreign:
        raise ExportError(
            f"cannot convert {', '.join(foreign)}: of Brevitas's quantizers, "
            f"only DoReFaWeight and DoReFaActivation are supported"
        )


@contextlib.contextmanager
def _standing_in(root: nn.Module, open_float_layers: bool) -> Iterator[None]:
    """Whole layers note their results' shapes when they are run, and use them when traced."""
    layers = {
        path: layer
        for path, layer in root.named_modules()
        if (type(layer) in TABLE or type(layer) is WeightQuantizer)
        and not (open_float_layers and _has_no_bits(layer))
        and not any(x._forward_hooks or x._forward_pre_hooks for x in layer.modules())
        and "forward" not in vars(layer)
    }
    for path, layer in layers.items():
        layer.forward = _StandIn(path, layer)
    yield
    for layer in layers.values():
        del layer.forward


def _has_no_bits(layer: nn.Module) -> bool:
    is_rounded = any(isinstance(inner, QUANTIZERS) for inner in layer.modules())
    return isinstance(layer, Block | Activation) and not is_rounded


class _StandIn:
    def __init__(self, path: str, layer: nn.Module) -> None:
        self._path, self._forward = path, layer.forward
        self._is_quantizer = isinstance(layer, QUANTIZERS)
        self._shapes: dict[object, torch.Size] = {}

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        inputs = [*arguments, *keywords.values()]
        if not all(map(torch.is_tensor, inputs)):
            return self._forward(*arguments, **keywords)
        key = tuple(x.shape for x in inputs)
        if torch.compiler.is_compiling():
            result = _whole_layer(inputs, self._path, self._shapes[key])
            return (result, None, None, None) if self._is_quantizer else result
        result = self._forward(*arguments, **keywords)
        self._shapes[key] = (result[0] if self._is_quantizer else result).shape
        return result
