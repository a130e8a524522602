"""Runs a plan: compiled calls and a few NumPy operators, over one block of memory."""

import ctypes
import math
from dataclasses import dataclass
from functools import lru_cache
from threading import Thread

import numpy as np

from bitlens.edge.errors import InputError
from bitlens.edge.runtime.bits.compiling import loop_address
from bitlens.edge.runtime.bits.convolving import Convolving
from bitlens.edge.runtime.bits.plan import Step, Table, read_plan
from bitlens.edge.runtime.bits.processors import Processor
from bitlens.edge.runtime.bits.records import SLACK, Call, aligned, stored
from bitlens.edge.runtime.bits.steps import LookingUp, Mixed, Prepared, Site
from bitlens.edge.runtime.operators.arithmetic import Add
from bitlens.edge.runtime.operators.convolutions import Conv
from bitlens.edge.runtime.operators.node import INPUT, Node, Shape, input_node
from bitlens.edge.runtime.operators.pooling import MaxPool
from bitlens.edge.runtime.operators.rescaling import IntegerProduct, IntegerSum

_MOST_SHAPES = 64
_Walk = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 3)  # ctypes releases the GIL for each call


@dataclass(frozen=True)
class _Tensor:
    place: int
    shape: Shape
    dtype: np.dtype

    def view(self, arena: np.ndarray) -> np.ndarray:
        return np.ndarray(self.shape, self.dtype, arena, self.place)


class _Compiled:
    """Lists of calls. The lists run side by side."""

    def __init__(self, *lists: list[Call]) -> None:
        self._records = [*map(stored, lists)]
        self.spans = [(x.ctypes.data, x.ctypes.data + x.nbytes) for x in self._records]


@dataclass(frozen=True)
class _Schedule:
    """The plan at one size."""

    stages: list[_Compiled | Prepared]
    tensors: dict[str, _Tensor]
    arena_bytes: int


class BitsEngine:
    def __init__(self, content: bytes, processor: Processor, threads: int = 1) -> None:
        plan = read_plan(content)
        self._makers: dict[str, Node] = {INPUT: input_node(plan.signed_input)}
        self._steps: list[Prepared] = []
        shapes = {INPUT: plan.input_shape}
        for nodes in plan.steps():
            source = nodes[0].inputs[0]
            step = _prepared(nodes, self._makers[source], shapes[source][2], processor)
            self._steps.append(step)
            self._makers[step.result.name] = step.result
            shapes[step.result.name] = step.shape([shapes[name] for name in step.inputs])
        self._channels, self._slots = plan.input_shape[2], _slots(self._steps)
        self._walk = _Walk(loop_address(processor, "walk"))
        self._threads = threads
        self._schedules = lru_cache(_MOST_SHAPES)(self._schedule)
        self._arenas: list[tuple[np.ndarray, int]] = []  # as many as threads have run at once

    @property
    def weight_bytes(self) -> int:
        """What the convolutions' weights take in memory."""
        return sum(step.weight_bytes for step in self._steps)

    def run(self, image: np.ndarray) -> np.ndarray:
        schedule = self._schedules(image.shape)
        try:
            arena, address = self._arenas.pop()
        except IndexError:
            arena, address = aligned(0), 0
        if len(arena) < schedule.arena_bytes:
            arena = aligned(schedule.arena_bytes)
            address = arena.ctypes.data
        tensors = schedule.tensors
        np.copyto(tensors[INPUT].view(arena), image, "no")
        for stage in schedule.stages:
            if isinstance(stage, Prepared):
                sources = (tensors[name].view(arena) for name in stage.inputs)
                tensors[stage.node.name].view(arena)[...] = stage.node.run(stage.source, *sources)
                continue
            # A helper keeps the memory that it works on, should this thread be interrupted.
            helpers = [
                Thread(target=self._work, args=(span, address, arena, stage))
                for span in stage.spans[1:]
            ]
            for helper in helpers:
                helper.start()
            self._work(stage.spans[0], address)
            for helper in helpers:
                helper.join()
        result = tensors[self._steps[-1].result.name].view(arena).copy()
        self._arenas.append((arena, address))
        return result

    def _work(self, span: tuple[int, int], address: int, *kept: object) -> None:
        self._walk(*span, address)

    def _schedule(self, shape: Shape) -> _Schedule:
        tensors, scratch = self._placed(self._shapes(shape))
        stages: list[_Compiled | Prepared] = []
        waiting: list[Call] = []
        end = scratch
        for step in self._steps:
            sources = [tensors[name] for name in step.inputs]
            shapes, places = [x.shape for x in sources], [x.place for x in sources]
            target = tensors[step.result.name].place
            calls, used = step.calls(Site(shapes, places, target, scratch, self._threads))
            end = max(end, used)
            if len(calls) == 1:
                waiting += calls
                continue
            stages += [_Compiled(waiting)] if waiting else []
            stages.append(_Compiled(*([call] for call in calls)) if calls else step)
            waiting = []
        return _Schedule(stages + ([_Compiled(waiting)] if waiting else []), tensors, end)

    def _shapes(self, shape: Shape) -> dict[str, Shape]:
        """The kernels trust these, so a size that does not fit is refused here."""
        shapes = {INPUT: shape}
        try:
            if len(shape) != 3 or shape[2] != self._channels:
                raise ValueError(f"it takes height × width × {self._channels}")
            for step in self._steps:
                shapes[step.result.name] = step.shape([shapes[name] for name in step.inputs])
            if min(map(min, shapes.values())) < 1:
                raise ValueError("it is too small")
        except ValueError as error:
            raise InputError(f"the network cannot take an input of {shape}: {error}") from error
        return shapes

    def _placed(self, shapes: dict[str, Shape]) -> tuple[dict[str, _Tensor], int]:
        """Each tensor's place in the arena, and where they end."""
        dtypes = {name: np.dtype("u1" if x.bits else "f4") for name, x in self._makers.items()}
        sizes = [0] * (max(self._slots.values()) + 1)
        for name, slot in self._slots.items():
            byte_count = math.prod(shapes[name]) * dtypes[name].itemsize
            sizes[slot] = max(sizes[slot], (byte_count // SLACK + 2) * SLACK)
        return {
            name: _Tensor(sum(sizes[:slot]), shapes[name], dtypes[name])
            for name, slot in self._slots.items()
        }, sum(sizes)


def _prepared(step: Step, source: Node, channels: int, processor: Processor) -> Prepared:
    """`source` and `channels` describe the step's first input."""
    node = step[0]
    if isinstance(node, Conv) or (isinstance(node, MaxPool) and node.bits):
        return Convolving(step, source, channels, processor)
    if isinstance(node, Table):
        return LookingUp(node, source, processor)
    if isinstance(node, Add | IntegerSum | IntegerProduct) and node.bits:
        return Mixed(node, source, processor)
    return Prepared(node, source)


def _slots(steps: list[Prepared]) -> dict[str, int]:
    """A number for each tensor. Those that are never needed at the same time share one."""
    last_use = {name: index for index, step in enumerate(steps) for name in step.inputs}
    slots = {INPUT: 0}
    for index, step in enumerate(steps):
        taken = {slot for name, slot in slots.items() if last_use.get(name, 0) >= index}
        slots[step.result.name] = min({*range(len(taken) + 1)} - taken)
    return slots
