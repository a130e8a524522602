"""Follows the batch through tensors that do not have it as their first axis.

The operation behind such a tensor gives it as it would be for a batch of one, for each input.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from bitlens.quant.conversion.operators.shapes import RESHAPES, reshaped
from bitlens.quant.conversion.operators.table import TABLE, Operation, Unsupported, require

ROWS = 2  # of the batch that is traced
KEEP_APART = "it must keep the batch's inputs apart"
_PERMUTATIONS = ("permute", "transpose", "swapaxes", "movedim", "moveaxis")
_ALONG_AXES = """slice select narrow split split_with_sizes chunk unbind cat concat concatenate
softmax log_softmax mean sum amax amin""".split()
_WITHOUT_AXES = "linear add sub mul div contiguous clone alias to to_copy".split()
_NAMES_OF_AXES = ("dim", "dims", "dim0", "dim1", "axis0", "axis1", "source", "destination")


@dataclass(frozen=True)
class Place:
    """The inputs take turns along this axis, each for `run` places at a time."""

    axis: int = 0
    run: int = 1

    def owners(self, shape: torch.Size) -> Tensor:
        """The input that each value belongs to."""
        turns = torch.arange(shape[self.axis]) // self.run % ROWS
        return turns.view(-1, *[1] * (len(shape) - self.axis - 1)).expand(shape)

    def for_one(self, shape: torch.Size) -> tuple[int, ...]:
        return tuple(x // ROWS if axis == self.axis else x for axis, x in enumerate(shape))


def may_move_it(name: str) -> bool:
    return name in (*RESHAPES, *_PERMUTATIONS)


def can_follow(name: Any) -> bool:
    is_listed = name in (*_ALONG_AXES, *_WITHOUT_AXES) or may_move_it(name)
    return is_listed or TABLE[name].is_pointwise


def marked(values: Tensor, place: Place, row: int) -> Tensor:
    """A stand-in with NaN for one input, which then shows in whatever depends on that."""
    return values.new_ones(values.shape).masked_fill(place.owners(values.shape) == row, math.nan)


def place_in(*results: Tensor) -> Place:
    """Where the batch is in a call's result, given that result with each input marked in turn."""
    first, second = (x.isnan() for x in results)
    for axis, length in enumerate(first.shape):
        line = first.movedim(axis, 0).reshape(length, -1)[:, 0]
        place = Place(axis, max(1, int(line.int().argmin())))
        owners = place.owners(first.shape)
        fits = length % (ROWS * place.run) == 0
        if fits and first.equal(owners == 0) and second.equal(owners == 1):
            return place
    raise Unsupported(KEEP_APART)


def with_axes_for_one(call: Any, given: list[Any], name: str, shared: set[int]) -> list[Any]:
    """A call's arguments, for tensors that have a further first axis.

    `shared` are the axes, counted from either end, along which the inputs take turns.
    """
    if name in RESHAPES:
        return given
    moved = [*given]
    for index, argument in enumerate(call._schema.arguments):
        if argument.name in _NAMES_OF_AXES:
            is_list = isinstance(given[index], list)
            axes = given[index] if is_list else [given[index]]
            is_across = not axes or None in axes or bool(shared.intersection(axes))
            require(name in _PERMUTATIONS or not is_across, KEEP_APART)
            axes = [x + (x >= 0) for x in axes]
            moved[index] = ([0, *axes] if name == "permute" else axes) if is_list else axes[0]
    return moved


def as_result(source: Operation, place: Place) -> tuple[Operation, list[Operation]]:
    """Without the axis that the batch has to itself, and the operations that this takes."""
    call = replace(source, parts=[])
    if source.shape[place.axis] > 1:
        source.refusal = "in a result, the batch must have an axis to itself"
        return source, []
    shape = source.shape[: place.axis] + source.shape[place.axis + 1 :]
    return reshaped(call, source, shape), call.parts
