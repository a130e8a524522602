"""Operators that move values and change none, and those that do nothing in evaluation mode."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from bitlens.export import graph
from bitlens.quant.conversion.operators.building import Builder, Sides, Value, stored, stored_shape
from bitlens.quant.conversion.operators.table import Operation, lowers, reads, require
from bitlens.quant.layers import Unroll

Margins = tuple[tuple[int, int], ...]  # before and after, along each axis
RESHAPES = ("view", "unsafe_view", "reshape", "flatten", "unflatten", "squeeze", "unsqueeze")


class Reshape(nn.Module):
    def __init__(self, given: Sides, shape: Sides) -> None:
        super().__init__()
        self.given, self.shape = given, shape

    def forward(self, values: Tensor) -> Tensor:
        return values.reshape(len(values), *self.shape)


class Permute(nn.Module):
    def __init__(self, given: Sides, order: Sequence[int]) -> None:
        super().__init__()
        self.given, self.order = given, tuple(order)

    def forward(self, values: Tensor) -> Tensor:
        return values.permute(0, *(axis + 1 for axis in self.order))


class Pick(nn.Module):
    """Some places along one axis."""

    def __init__(self, given: Sides, axis: int, places: list[int]) -> None:
        super().__init__()
        self.given, self.axis, self.places = given, axis, places
        self.is_stretch = places == [*range(places[0], places[-1] + 1)]

    def forward(self, values: Tensor) -> Tensor:
        if self.is_stretch:
            return values.narrow(self.axis + 1, self.places[0], len(self.places))
        return values.index_select(self.axis + 1, torch.tensor(self.places, device=values.device))


class Pad(nn.Module):
    """With zeros, or as a `Fill` with another number."""

    def __init__(self, given: Sides, margins: Margins, fill: float = 0) -> None:
        super().__init__()
        self.given, self.margins, self.fill = given, margins, fill

    def forward(self, values: Tensor) -> Tensor:
        return functional.pad(values, [*itertools.chain(*self.margins[::-1])], value=self.fill)


class Fill(Pad):
    """Its number need not be a level."""


class Concatenate(nn.Module):
    def __init__(self, given: list[Sides], axis: int) -> None:
        super().__init__()
        self.given, self.axis = given, axis

    def forward(self, *parts: Tensor) -> Tensor:
        return torch.cat(parts, self.axis + 1)


def reshaped(call: Operation, source: Operation, shape: Sides) -> Operation:
    if isinstance(source.layer, Reshape):
        source = source.sources[0]
    if shape == source.shape:
        return source
    is_vector = stored_shape(shape) == stored_shape(source.shape) == (1, 1, math.prod(shape))
    return call.part(Reshape(source.shape, shape), source, any_size=is_vector)


def permuted(call: Operation, source: Operation, order: Sequence[int]) -> Operation:
    if isinstance(source.layer, Permute):
        order = [source.layer.order[axis] for axis in order]
        source = source.sources[0]
    is_idle = [*order] == sorted(order)
    return source if is_idle else call.part(Permute(source.shape, order), source)


def picked(call: Operation, source: Operation, axis: int, places: Any) -> Operation:
    places = [int(place) for place in places]
    require(bool(places), "not with an empty result")
    if places == [*range(source.shape[axis])]:
        return source
    return call.part(Pick(source.shape, axis, places), source)


def padded(call: Operation, source: Operation, *margins: tuple[int, int]) -> Operation:
    """With zeros, along its last axes. A negative margin cuts."""
    margins = ((0, 0),) * (len(source.shape) - len(margins)) + margins
    for axis, (before, after) in enumerate(margins):
        kept = range(max(0, -before), source.shape[axis] + min(0, after))
        source = picked(call, source, axis, kept)
    margins = tuple((max(0, before), max(0, after)) for before, after in margins)
    if not np.any(margins):
        return source
    return call.part(Pad(source.shape, margins), source, any_size=len(margins) == 3)


def expanded(call: Operation, source: Operation, shape: Sides) -> Operation:
    require(len(shape) == len(source.shape), "it must keep the batch's axis")
    for axis, length in enumerate(shape):
        source = picked(call, source, axis, np.arange(length) % source.shape[axis])
    return source


def channels_first(call: Operation, source: Operation) -> Operation:
    """With its last axis as the channels."""
    return permuted(call, source, np.roll(range(len(source.shape)), 1).tolist())


def channels_last(call: Operation, source: Operation) -> Operation:
    return permuted(call, source, np.roll(range(len(source.shape)), -1).tolist())


@reads(*RESHAPES)
@reads("view_as", "reshape_as", several_sources=True)
def _reshape(call: Operation, source: Operation, *_: Any) -> Operation:
    return reshaped(call, source, call.shape)


@lowers(Reshape, keeps_levels=True)
def _lower_reshape(layer: Reshape, builder: Builder, value: Value) -> Value:
    return builder.moved(value, layer.given, lambda x: x.reshape(layer.shape))


@reads("permute", "transpose", "swapaxes", "movedim", "moveaxis")
def _permute(call: Operation, source: Operation, *settings: Any) -> Operation:
    # Each axis is known by its length.
    marked = torch.empty([*range(len(source.shape) + 1)])
    _, *order = getattr(torch.ops.aten, call.name)(marked, *settings).shape
    return permuted(call, source, [axis - 1 for axis in order])


@reads("channel_shuffle", "pixel_shuffle", "pixel_unshuffle")
def _shuffle(call: Operation, source: Operation, count: int) -> Operation:
    require(len(source.shape) == 3, "only of maps")
    channels, height, width = source.shape
    sides, order = {
        "channel_shuffle": ((count, channels // count, height, width), (1, 0, 2, 3)),
        "pixel_shuffle": ((call.shape[0], count, count, height, width), (0, 3, 1, 4, 2)),
        "pixel_unshuffle": (
            (channels, call.shape[1], count, call.shape[2], count),
            (0, 2, 4, 1, 3),
        ),
    }[call.name]
    return reshaped(call, permuted(call, reshaped(call, source, sides), order), call.shape)


@lowers(Permute, keeps_levels=True)
def _lower_permute(layer: Permute, builder: Builder, value: Value) -> Value:
    return builder.moved(value, layer.given, lambda x: x.transpose(layer.order))


@reads("slice", "select", "narrow", "index_select")
def _slice(call: Operation, source: Operation, given: int, *settings: Any) -> Operation:
    if call.name == "slice" and call.shape == source.shape:
        return source
    axis = source.axis(given)
    places = getattr(torch.ops.aten, call.name)(torch.arange(source.shape[axis]), 0, *settings)
    return reshaped(call, picked(call, source, axis, places.ravel()), call.shape)


@reads("index")
def _index(call: Operation, source: Operation, indices: list[Any]) -> Operation:
    *others, places = indices
    require(all(x is None for x in others) and places.ndim == 1, "only by one list of places")
    axis = source.axis(len(others))
    return picked(call, source, axis, torch.arange(source.shape[axis])[places])


@reads("split", "split_with_sizes", "chunk", "tensor_split", "unbind")
def _split(call: Operation, source: Operation, *settings: Any) -> list[Operation]:
    axis = source.axis(settings[-1])
    split = getattr(torch.ops.aten, call.name)
    pieces = split(torch.arange(source.shape[axis]), *settings[:-1], 0)
    parts = [picked(call, source, axis, places.ravel()) for places in pieces]
    if call.name == "unbind":
        return [reshaped(call, x, x.shape[:axis] + x.shape[axis + 1 :]) for x in parts]
    return parts


@reads("copy", several_sources=True)
def _overwrite(call: Operation, earlier: Any, source: Any, *_: Any) -> Operation:
    require(isinstance(source, Operation), "not of a constant")
    return expanded(call, source, call.shape)


@reads("slice_scatter", "select_scatter", several_sources=True)
def _assign(call: Operation, whole: Any, piece: Any, given: int, *settings: Any) -> Operation:
    """`whole[..., start:stop] = piece`, as it reads once nothing is changed in place."""
    if call.name == "slice_scatter" and piece.shape == call.shape:
        return piece
    require(isinstance(whole, Operation) and isinstance(piece, Operation), "not with a constant")
    axis = call.axis(given)
    places = torch.arange(call.shape[axis])
    target = getattr(torch.ops.aten, call.name.removesuffix("_scatter"))(places, 0, *settings)
    piece = reshaped(call, piece, (*call.shape[:axis], target.numel(), *call.shape[axis + 1 :]))
    target.copy_(len(places) + torch.arange(target.numel()).view(target.shape))
    return picked(call, _concatenate(call, [whole, piece], given), axis, places)


@reads("flip")
def _flip(call: Operation, source: Operation, axes: list[int]) -> Operation:
    for axis in map(source.axis, axes):
        source = picked(call, source, axis, reversed(range(source.shape[axis])))
    return source


@reads("expand", "repeat")
@reads("expand_as", several_sources=True)
def _expand(call: Operation, source: Operation, *_: Any) -> Operation:
    return expanded(call, source, call.shape)


@lowers(Pick, keeps_levels=True)
def _lower_pick(layer: Pick, builder: Builder, value: Value) -> Value:
    places = layer.places

    def pick(axis: int, node: graph.Node) -> graph.Node:
        if layer.is_stretch:
            stretch = {"start": places[0], "stop": places[-1] + 1}
            return builder.same_type(graph.Slice, node, axis=axis, **stretch)
        return builder.same_type(graph.Gather, node, axis=axis, places=np.array(places, np.int32))

    node = builder.along(layer.axis, pick, (value.node, layer.given), length=len(places))
    return replace(value, node=node)


@reads("pad", "constant_pad_nd")
def _pad(call: Operation, source: Operation, amounts: list[int], *settings: Any) -> Operation:
    mode, fill = settings if call.name == "pad" else ("constant", *settings)
    margins = [*zip(amounts[::2], amounts[1::2], strict=True)] + [(0, 0)] * len(source.shape)
    require(margins[len(source.shape) :][:1] in ([], [(0, 0)]), "not along the batch's axis")
    margins = margins[: len(source.shape)][::-1]
    if mode == "constant" and not fill:
        return padded(call, source, *margins)
    require(min(amounts) >= 0, "only zeros may have a negative margin")
    if mode == "constant":
        return call.part(Fill(source.shape, tuple(margins), float(fill)), source)
    rule: Any = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}[mode]
    for axis, margin in enumerate(margins):
        source = picked(call, source, axis, np.pad(np.arange(source.shape[axis]), margin, rule))
    return source


@lowers(Pad, keeps_levels=True)
def _lower_pad(layer: Pad, builder: Builder, value: Value) -> Value:
    def pad(node: graph.Node, *margins: tuple[int, int]) -> graph.Node:
        before, further = zip(*((x, after - x) for x, after in margins), strict=True)
        return builder.same_type(graph.Pad, node, padding=before, further=further)

    if len(layer.given) == 3 and layer.margins[0] == (0, 0):
        return replace(value, node=pad(value.node, *layer.margins[1:]))
    node, shape = value.node, [*layer.given]
    for axis, margin in enumerate(layer.margins):
        if any(margin):  # with this axis as the width
            before = math.prod(shape[1:axis] if axis else shape[1:])
            after = math.prod(shape) // before // shape[axis]
            node = pad(builder.reshaped(node, (before, shape[axis], after)), (0, 0), margin)
            shape[axis] += sum(margin)
            node = builder.reshaped(node, stored_shape(tuple(shape)))
    return replace(value, node=node)


@lowers(Fill)
def _lower_fill(layer: Fill, builder: Builder, value: Value) -> Value:
    filled = np.nan_to_num(stored(layer(torch.zeros(1, *layer.given))[0].numpy()))
    return Value(builder.affine(_lower_pad(layer, builder, value), 1, filled))


@reads("contiguous", "clone", "alias", "to", "to_copy")
@reads("type_as", several_sources=True)
def _copy(call: Operation, source: Operation, *_: Any) -> Operation:
    require(isinstance(source, Operation), "only of what depends on the input")
    return source


class Detach(nn.Module):
    def forward(self, values: Tensor) -> Tensor:
        return values.detach()


@reads("detach", nn.Identity, sign="kept", is_pointwise=True)
def _identity(call: Operation, source: Operation) -> nn.Module:
    return Detach() if call.name == "detach" else nn.Identity()


@reads("dropout", sign="kept", is_pointwise=True)
@reads("feature_dropout", sign="kept")
def _dropout(call: Operation, source: Operation, share: float, is_on: bool) -> nn.Module:
    require(not is_on, "it stays on in evaluation mode, so the result is random")
    return nn.Dropout(share) if call.name == "dropout" else nn.Dropout2d(share)


@lowers(nn.Identity, Detach, nn.Dropout, nn.Dropout2d, keeps_levels=True)
def _lower_nothing(layer: nn.Module, builder: Builder, value: Value) -> Value:
    return value


class Constant(nn.Module):
    """The same values for each input, as a map of coordinates is."""

    values: Tensor

    def __init__(self, values: Tensor) -> None:
        super().__init__()
        self.register_buffer("values", values.to(torch.float32, copy=True))

    def forward(self, batch: Tensor) -> Tensor:
        return self.values.expand(len(batch), *self.values.shape[1:])


def _as_operation(call: Operation, constant: Tensor) -> Operation:
    require(not constant.requires_grad, "not of a trained constant")
    require(bool((constant == constant[:1]).all()), "a constant must be alike for the whole batch")
    result = call.part(Constant(constant[:1]), call.sources[0])
    result.is_nonnegative = bool(constant.min() >= 0)
    return result


@lowers(Constant)
def _lower_constant(layer: Constant, builder: Builder, value: Value) -> Value:
    node = value.node  # every node has a source, so one value of it is taken 0 times
    for axis in range(3):
        node = builder.same_type(graph.Slice, node, axis=axis, start=0, stop=1)
    values = stored(layer.values[0].cpu().numpy())
    for axis, length in enumerate(values.shape):
        node = builder.same_type(graph.Gather, node, axis=axis, places=np.zeros(length, np.int32))
    return Value(builder.affine(Value(node), 0, values))


@reads("cat", "concat", "concatenate", "stack", several_sources=True)
def _concatenate(call: Operation, parts: list[Any], given: int) -> Operation:
    axis = call.axis(given)
    parts = [x if isinstance(x, Operation) else _as_operation(call, x) for x in parts]
    if call.name == "stack":
        parts = [reshaped(call, x, (*x.shape[:axis], 1, *x.shape[axis:])) for x in parts]
    if len(parts) == 1:
        return parts[0]
    layer = Concatenate([part.shape for part in parts], axis)
    return call.part(layer, *parts, any_size=len(call.shape) < 4)


@lowers(Concatenate, keeps_levels=True)
def _lower_concatenate(layer: Concatenate, builder: Builder, *values: Value) -> Value:
    is_alike = len({value.scale for value in values}) == 1
    nodes = [value.node if is_alike else builder.real(value) for value in values]
    node = builder.along(
        layer.axis,
        lambda axis, *parts: builder.same_type(graph.Concatenate, *parts, axis=axis),
        *zip(nodes, layer.given, strict=True),
        length=sum(shape[layer.axis] for shape in layer.given),
    )
    return Value(node, values[0].scale if is_alike else 1.0)


@reads(Unroll, sign="kept")
def _unroll(call: Operation, source: Operation) -> Any:
    return call.owner


@lowers(Unroll, keeps_levels=True)
def _lower_unroll(layer: Unroll, builder: Builder, value: Value) -> Value:
    return replace(value, node=builder.same_type(graph.Row, value.node, channels=layer.channels))
