"""Fuses traced operations into blocks, and gives bits to those that have none."""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

from torch import nn

from bitlens.edge.errors import InputError
from bitlens.quant.conversion.fitted_layers import FittedBlock, LearntActivation, is_depthwise
from bitlens.quant.conversion.kbit_module import KBitModule
from bitlens.quant.conversion.operators import in_integers
from bitlens.quant.conversion.operators.activations import (
    Curve,
    bounds_of_clip,
    is_rectifier,
    kind_of_curve,
)
from bitlens.quant.conversion.operators.arithmetic import Arithmetic
from bitlens.quant.conversion.operators.norms import NORMS
from bitlens.quant.conversion.operators.reductions import Mean
from bitlens.quant.conversion.operators.shapes import Concatenate
from bitlens.quant.conversion.operators.table import Operation, keeps_levels
from bitlens.quant.conversion.tracing import Trace
from bitlens.quant.layers import Activation, Block, Sum
from bitlens.quant.quantizers import Bits


class Widths:
    """The bits that are asked for: the usual ones, and others by the name of a module."""

    def __init__(self, usual: Bits, overrides: Mapping[str, Bits] | None = None) -> None:
        self.usual, self._overrides = usual, overrides or {}

    def of(self, operations: list[Operation], least: tuple[int, int] = (1, 1)) -> Bits:
        """The most specific override for any of these, or else the usual bits."""
        names = self.overrides_of(operations)
        return self._overrides[max(names, key=len)] if names else self.usual.at_least(*least)

    def overrides_of(self, operations: list[Operation]) -> list[str]:
        return [name for name in self._overrides if any(holds(name, x.scope) for x in operations)]


def holds(name: str, scope: str) -> bool:
    """Whether the module of this name is, or contains, the other."""
    return not name or f"{scope}.".startswith(f"{name}.")


class Assembler:
    """An activation function gets k bits. Whatever else lies between weighted layers gets 8, so
    that it still runs in integers. What follows the last layers stays in float.

    `first` rounds the input. The quantizers that are added have yet to be fitted.
    """

    def __init__(self, trace: Trace, widths: Widths, first: Activation) -> None:
        self._trace, self._widths, self._result = trace, widths, KBitModule(widths.usual)
        self._operations = [x for x in trace.operations if not self._is_passed_over(x)]
        self._sources = {x: [*map(self._origin, x.sources)] for x in self._operations}
        self._users: dict[Operation, list[Operation | None]] = {x: [] for x in self._operations}
        for operation in trace.results:
            self._users[self._origin(operation)].append(None)
        for operation in self._operations:
            for source in self._sources[operation]:
                self._users[source].append(operation)
        self._in_float = self._decoders()
        self._inner = self._before_blocks(self._in_float)
        self._uses = Counter(
            x.layer.conv.weight for x in self._operations if isinstance(x.layer, Block)
        )
        self._deep: set[Operation] = set()  # those that follow a weighted layer
        self._names: dict[Operation, str] = {}  # of the step that gives each one's result
        self._roundings: dict[str, Activation] = {}  # that each quantized step's result has had
        self._rounded: dict[str, str] = {}  # the 8-bit copy of a float step's result
        self._names[trace.operations[0]] = self._add(trace.operations[0], first)

    def run(self) -> KBitModule:
        for operation in self._operations:
            if _is_block(operation) or self._deep.intersection(self._sources[operation]):
                self._deep.add(operation)
            if operation not in self._names:
                (self._add_block if _is_block(operation) else self._add_other)(operation)
        self._result.results = [self._names[self._origin(x)] for x in self._trace.results]
        self._result.structure = self._trace.structure
        self._result.batch_axes = self._trace.batch_axes
        return self._result

    def _is_passed_over(self, operation: Operation) -> bool:
        return type(operation.layer) is nn.Identity and bool(operation.sources)

    def _origin(self, operation: Operation) -> Operation:
        return self._origin(operation.sources[0]) if self._is_passed_over(operation) else operation

    def _behind_moves(self, operation: Operation) -> Operation:
        while keeps_levels(operation.layer) and len(operation.sources) == 1:
            operation = operation.sources[0]
        return operation

    def _before_blocks(self, ignored: set[Operation]) -> set[Operation]:
        found: set[Operation] = set()
        for operation in reversed(self._operations):
            if operation in found or (_is_block(operation) and operation not in ignored):
                found.update(self._sources[operation])
        return found

    def _decoders(self) -> set[Operation]:
        """Last layers that weigh chances, as YOLO's boxes are decoded. They stay in float."""
        last = {x for x in self._operations if _is_block(x)} - self._before_blocks(set())
        return {x for x in last if isinstance(self._behind_moves(x.sources[0]).layer, nn.Softmax)}

    def _is_pooled(self, operation: Operation) -> bool:
        """One cell for each channel, from a mean: few values, on which the whole map depends."""
        while math.prod(operation.shape[1:]) == 1 and operation.sources:
            if isinstance(operation.layer, Mean):
                return True
            operation = operation.sources[0]
        return False

    def _bits(self, operations: list[Operation], least_weights: int = 1) -> Bits:
        if operations[0] in self._in_float:
            return Bits(None, None)
        is_wide = self._is_first(operations[0]) or self._is_pooled(operations[0])
        return self._widths.of(operations, (least_weights, 8 if is_wide else 1))

    def _is_first(self, operation: Operation) -> bool:
        """A layer that no other comes before, or its activation function."""
        while kind_of_curve(operation.layer).role or isinstance(operation.layer, NORMS):
            operation = self._sources[operation][0]
        return _is_block(operation) and self._sources[operation][0] not in self._deep

    def _add(self, operation: Operation, step: nn.Module, *sources: str, ending: str = "") -> str:
        title = f"{operation.scope}.{operation.name}{ending}".strip(".").lower()
        name = self._result.append(title, step, operation.shape, *sources)
        self._result.scopes[name] = operation.scope or operation.name
        activation = getattr(step, "activation", step)
        if isinstance(activation, Activation) and activation.bits:
            self._roundings[name] = activation
        return name

    def _add_other(self, operation: Operation) -> None:
        step, sources = operation.layer, [self._names[x] for x in self._sources[operation]]
        bits = self._bits([operation]).activations if operation in self._inner else None
        given = [self._roundings.get(x) for x in sources]
        kept = self._source_of(step, given) if len(given) > 1 else keeps_levels(step) and given[0]
        if bits and not kept and self._add_rounded(operation, bits):
            return
        if bits and is_rectifier(step):
            step = _rounding(operation, bits, step)
        name = self._names[operation] = self._add(operation, step, *sources)
        if kept:
            self._roundings[name] = kept

    def _source_of(self, join: nn.Module, given: list[Any]) -> Any:
        """The rounding that several sources share, if the step keeps to it."""
        kinds = {(x.bits, x.signed) if type(x) is Activation else x for x in given}
        if len(kinds) > 1 or given[0] is None:
            return None
        is_signed_sum = isinstance(join, Sum) and type(given[0]) is Activation and given[0].signed
        return given[0] if is_signed_sum or isinstance(join, Concatenate) else None

    def _add_rounded(self, operation: Operation, bits: int) -> bool:
        """Add an activation function or an integer step, with its rounding, if this is one."""
        layer, sources = operation.layer, self._sources[operation]
        if kind_of_curve(layer).role == "activation":
            name = self._add(operation, layer, self._names[sources[0]])
            rounding = _rounding(operation, bits)
            self._names[operation] = self._add(operation, rounding, name, ending="_rounded")
            return True
        kind = self._integer_kind(layer, sources)
        if kind is None or not any(self._names[x] in self._roundings for x in sources):
            return False
        if kind is in_integers.RoundedProduct and not self._is_gate(sources[1]):
            sources = sources[::-1]
        fused, names = [operation], [*map(self._in_eight_bits, sources)]
        rectifier = self._fuse(fused, is_rectifier) if kind is in_integers.RoundedSum else None
        width = self._bits(fused).activations if rectifier else 8
        if width is None:
            return False
        rounding = _rounding(operation, width, rectifier)
        step = kind(
            layer, rounding, [self._roundings[x] for x in names], [x.shape for x in sources]
        )
        self._names |= dict.fromkeys(fused, self._add(operation, step, *names))
        return True

    def _integer_kind(self, layer: nn.Module, sources: list[Operation]) -> Any:
        match layer:
            case Arithmetic(name="add") if sources[0].shape[:1] == sources[1].shape[:1]:
                return in_integers.RoundedSum
            case Arithmetic(name="mul") if sum(map(self._is_gate, sources)) == 1:
                gated = next(x for x in sources if not self._is_gate(x))
                is_widest = all(x.shape[:1] <= gated.shape[:1] for x in sources)
                return in_integers.RoundedProduct if is_widest else None
            case Mean():
                return in_integers.RoundedMean
            case nn.AvgPool2d():
                return in_integers.RoundedMeanPool
            case Concatenate():
                return in_integers.RoundedJoin
        return None

    def _is_gate(self, operation: Operation) -> bool:
        return kind_of_curve(self._behind_moves(operation).layer).role == "gate"

    def _add_block(self, operation: Operation) -> None:
        block: Any = operation.layer
        (source,), fused = self._sources[operation], [operation]
        name, is_bare = self._names[source], type(block) is Block and block.activation is None
        if (block.weight_bits or not is_bare) and (names := self._widths.overrides_of(fused)):
            raise InputError(
                f"overrides: {names[0]!r} holds {operation.label}, which has its own bits"
            )
        if is_bare:
            block, bits = self._completed(block, fused)
            name = self._in_eight_bits(source) if bits.activations else name
        if name in self._roundings:
            block.source = (self._roundings[name],)
            if isinstance(block, FittedBlock) and self._uses[block.conv.weight] == 1:
                block.input_units = block.weight_gain.new_ones(source.shape[0])
        self._names |= dict.fromkeys(fused, self._add(operation, block, name))

    def _completed(self, bare: Block, fused: list[Operation]) -> tuple[Block, Bits]:
        """A bare layer with the norm and activation that follow it, and the bits asked for it."""
        (operation,), conv = fused, bare.conv
        norm = bare.norm or self._fuse(fused, lambda x: isinstance(x, NORMS))
        follower: Any = self._fuse(fused, lambda x: is_rectifier(x) or isinstance(x, Activation))
        is_inner, is_first = operation in self._inner, self._is_first(operation)
        # As in the shipped models, bits are spent where they are few and matter most.
        bits = self._bits(fused, 6 if is_first or is_depthwise(conv) or not is_inner else 1)
        activation, can_be_gate = None, bits.activations and is_inner and not bare.weight_bits
        is_gate = bool(can_be_gate and not follower and self._fuse(fused, self._is_hard_gate))
        if isinstance(follower, Activation):
            activation = follower
        elif is_gate:
            activation = _rounding(operation, 8, nn.Hardtanh(0, 1))
        elif bits.activations and is_inner:
            activation = _rounding(operation, bits.activations if follower else 8, follower)
            if not follower and len(users := self._users[fused[-1]]) == 1 and users[0]:
                activation.matters_within = kind_of_curve(users[0].layer).flat_beyond
        elif follower:
            fused.pop()
        if bare.weight_bits:
            return Block(conv, bare.weight_bits, norm, activation), bits
        block = FittedBlock(conv, bits.weights, norm, activation)
        block.is_gate = is_gate
        return block, bits

    def _is_hard_gate(self, layer: nn.Module) -> bool:
        return isinstance(layer, Curve) and layer.name == "hardsigmoid"

    def _in_eight_bits(self, source: Operation) -> str:
        name = self._names[source]
        if name not in self._roundings and name not in self._rounded:
            self._rounded[name] = self._add(source, _rounding(source, 8), name, ending="_rounded")
        return self._rounded.get(name, name)

    def _fuse(self, chain: list[Operation], fits: Callable[[nn.Module], bool]) -> nn.Module | None:
        """Extend the chain by its only user, if that one's layer fits."""
        user, *others = self._users[chain[-1]]
        if others or user is None or not fits(user.layer):
            return None
        chain.append(user)
        return user.layer


def _is_block(operation: Operation) -> Any:
    return isinstance(operation.layer, Block)


def _rounding(of: Operation, bits: int, rectifier: nn.Module | None = None) -> LearntActivation:
    channels = of.shape[0] if of.shape else 1
    if rectifier:
        return LearntActivation(bits, False, channels, bounds_of_clip(rectifier)[1])
    return LearntActivation(bits, not of.is_nonnegative, channels)
