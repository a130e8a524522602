"""The operator table. `reads` says which layer a traced call is, and `lowers` what it becomes."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import singledispatch
from typing import Any, Literal, TypeVar

import torch
from torch import Tensor, nn

from bitlens.quant.conversion.operators.building import Builder, Sides, Value

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(eq=False)
class Operation:
    """One call of a traced module, or a part of one. Shapes and axes leave out the batch's."""

    name: str
    scope: str  # the qualified name of the module whose code made the call
    owner: nn.Module | None  # that module
    sources: list["Operation"]
    shape: Sides
    layer: nn.Module = field(default_factory=nn.Identity)  # computes the same from the sources
    is_nonnegative: bool = False
    needs_fixed_size: bool = False
    refusal: str | None = None  # why it cannot be converted; empty if the operator is unknown
    parts: list["Operation"] = field(default_factory=list)

    @property
    def kind(self) -> str:
        """As its author would know it."""
        is_torch_layer = type(self.owner).__module__.startswith("torch.nn")
        return type(self.owner).__name__ if is_torch_layer else self.name

    @property
    def label(self) -> str:
        return f"{self.kind} in {self.scope}" if self.scope else self.kind

    def part(self, layer: nn.Module, *sources: "Operation", any_size: bool = False) -> "Operation":
        """One of the steps that this call is made of."""
        shape = layer.eval()(*(torch.ones(1, *x.shape) for x in sources)).shape[1:]
        part = Operation(self.name, self.scope, self.owner, [*sources], tuple(shape), layer)
        part.is_nonnegative = keeps_levels(layer) and all(x.is_nonnegative for x in sources)
        part.needs_fixed_size = not any_size
        self.parts.append(part)
        return part

    def axis(self, given: int) -> int:
        """One of its axes, as torch numbers them, counted without the batch's."""
        axis = given % (len(self.shape) + 1)
        require(axis > 0, "not along the batch's axis")
        return axis - 1


class Unsupported(Exception):
    """Its argument is the rule that was broken."""


def require(condition: bool, rule: str) -> None:
    if not condition:
        raise Unsupported(rule)


@dataclass(frozen=True)
class Entry:
    read: Callable[..., Any]
    # Whether the result is never negative: `kept` means that it is not if no source is.
    sign: Literal["any", "kept", "nonnegative"] = "any"
    several_sources: bool = False  # otherwise only its first argument may depend on the input
    is_pointwise: bool = False  # so that it does not matter how the values are arranged
    gives_truths: bool = False  # which are held as 0 and 1


TABLE: dict[str | type[nn.Module], Entry] = {}
_KEEPING_LEVELS: set[type] = set()


def reads(*keys: str | type[nn.Module], **traits: Any) -> Callable[[Function], Function]:
    """Enter the reader of some ATen operators, or of layers that are not to be looked into.

    The reader is given the `Operation`, and then the call's arguments in ATen's order, with an
    `Operation` for each tensor that depends on the input. It returns a layer that computes the
    same; or the operation, or list of operations, that gives the result. `traits` are `Entry`'s.
    """

    def enter(read: Function) -> Function:
        TABLE.update(dict.fromkeys(keys, Entry(read, **traits)))
        return read

    return enter


@singledispatch
def lower_layer(layer: nn.Module, builder: Builder, *values: Value) -> Value:
    """Add the nodes that compute what a layer does in evaluation mode."""
    raise NotImplementedError(type(layer).__name__)


def lowers(*kinds: type[nn.Module], keeps_levels: bool = False) -> Callable[[Function], Function]:
    """Enter how layers are lowered. Those that keep levels only choose among their input's."""

    def enter(lower: Function) -> Function:
        for kind in kinds:
            lower_layer.register(kind, lower)
        _KEEPING_LEVELS.update(kinds if keeps_levels else ())
        return lower

    return enter


def keeps_levels(layer: nn.Module) -> bool:
    return type(layer) in _KEEPING_LEVELS


def carried(layer: nn.Module, marks: list[Tensor], shapes: list[Sides]) -> Tensor | None:
    """Where positive marks on the channels end up, after a layer that keeps levels.

    A channel of padding gets 0. If the layer mixes unlike channels, there is no answer.
    """
    if isinstance(layer, nn.Dropout | nn.Dropout2d):
        return marks[0]
    maps = [
        x.view(1, -1, *[1] * (len(shape) - 1)).expand(1, *shape) if shape else x
        for x, shape in zip(marks, shapes, strict=True)
    ]
    moved = torch.atleast_1d(layer(*maps)[0])
    moved = moved.reshape(len(moved), -1)
    found = moved.amax(1)
    return found if ((moved == found[:, None]) | (moved == 0)).all() else None


def pair(value: Any) -> tuple[Any, Any]:
    return (value, value) if isinstance(value, int | float) else (value[0], value[-1])
