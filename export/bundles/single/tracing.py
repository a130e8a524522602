"""Writing an ONNX graph by running Python on stand-in tensors.

`op.Name(...)` adds any standard operator, `branch` is an `if`, and `repeat` is a loop. Plain
numbers and arrays become constants.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from bitlens.export.formats.onnx_writer import write_onnx
from bitlens.export.graph import INPUT, Graph

FORMAT = 1
_OPSET, _IR_VERSION = 16, 8  # the first with GridSample
# A subgraph is handed each outer constant on every run, so small ones are written again in it.
_MOST_LOCAL_BYTES = 64
_END = np.iinfo(np.int64).max
_TESTS = "Equal Greater GreaterOrEqual Less LessOrEqual".split()
_RESULT_TYPES: dict[str, Any] = dict.fromkeys(_TESTS, np.bool_) | {"QuantizeLinear": np.uint8}
_RESULT_TYPES |= dict.fromkeys(("ArgMax", "ArgMin", "NonZero", "Shape", "Size"), np.int64)
# The operators whose plain numbers take the type of the tensors beside them.
_ALIKE = {*_TESTS, *"Add Sub Mul Div Mod Min Max Clip Where Concat MatMul Range".split()}


@dataclass
class _Scope:
    root: "_Scope | None"
    numbers: Iterator[int]
    nodes: list[onnx.NodeProto] = field(default_factory=list)
    constants: dict[tuple[object, ...], onnx.TensorProto] = field(default_factory=dict)


_SCOPE: ContextVar[_Scope] = ContextVar("scope")


def _binary(kind: str, is_reflected: bool = False) -> Callable[["Tensor", Any], "Tensor"]:
    return lambda a, b: getattr(op, kind)(*((b, a) if is_reflected else (a, b)))


@dataclass(frozen=True, eq=False)
class Tensor:
    name: str
    dtype: np.dtype

    __array_ufunc__ = None  # so that an array on the left leaves the operator to us
    __add__, __sub__, __mul__, __truediv__ = map(_binary, ("Add", "Sub", "Mul", "Div"))
    __radd__, __rsub__ = _binary("Add", True), _binary("Sub", True)
    __rmul__, __rtruediv__ = _binary("Mul", True), _binary("Div", True)
    __matmul__, __rmatmul__ = _binary("MatMul"), _binary("MatMul", True)
    __lt__, __gt__, __and__, __or__ = map(_binary, ("Less", "Greater", "And", "Or"))
    __le__, __ge__ = _binary("LessOrEqual"), _binary("GreaterOrEqual")

    def __invert__(self) -> "Tensor":
        return op.Not(self)

    def __abs__(self) -> "Tensor":
        return op.Abs(self)

    def __bool__(self) -> bool:
        raise TypeError("a tensor has no value yet: use branch or op.Where")

    def __getitem__(self, places: Any) -> "Tensor":
        return self.take(places, 0)

    def take(self, places: Any, axis: int) -> "Tensor":
        if not isinstance(places, slice):
            return op.Gather(self, places, **{"axis": axis} if axis else {})
        stop = _END if places.stop is None else places.stop
        return op.Slice(self, [places.start or 0], [stop], [axis])

    def reshape(self, *shape: int) -> "Tensor":
        return op.Reshape(self, np.array(shape, np.int64))

    def transpose(self, *order: int) -> "Tensor":
        return op.Transpose(self, perm=order)

    def to(self, dtype: Any) -> "Tensor":
        if self.dtype == dtype:
            return self
        return Tensor(op.Cast(self, to=_onnx_type(dtype)).name, np.dtype(dtype))

    def reduced(self, how: str, *axes: int, keep: bool = False) -> "Tensor":
        """`how` is Sum, Mean, Max, Min, Prod or L2. With no axes, it is over all of them."""
        if how == "Sum" and axes:
            return op.ReduceSum(self, axes, keepdims=int(keep))
        given = {"axes": axes} if axes else {}
        return getattr(op, f"Reduce{how}")(self, keepdims=int(keep), **given)

    def any(self, *axes: int) -> "Tensor":
        return self.to(np.float32).reduced("Max", *axes) > 0

    def all(self, *axes: int) -> "Tensor":
        return self.to(np.float32).reduced("Min", *axes) > 0

    def argmax(self, axis: int = 0) -> "Tensor":
        return op.ArgMax(self, axis=axis, keepdims=0)

    def top(self, count: Any) -> tuple["Tensor", "Tensor"]:
        """A vector's largest values, largest first, and their places. `count` has one element."""
        values, places = _add("TopK", [self, constant(count)], {}, [self.dtype, np.int64])
        return values, places


class _Operators:
    def __getattr__(self, kind: str) -> Callable[..., Tensor]:
        def apply(*given: Any, **attributes: Any) -> Tensor:
            lead = 1 if kind == "Where" else 0  # its condition is of another type
            types = [x.dtype for x in given[lead:] if isinstance(x, Tensor)]
            alike = types[0] if types and kind in _ALIKE else None
            inputs: list[Any] = [
                x if x is None else constant(x, alike if place >= lead else None)
                for place, x in enumerate(given)
            ]
            return _add(kind, inputs, attributes, [_RESULT_TYPES.get(kind, inputs[lead].dtype)])[0]

        return apply


op = _Operators()


def constant(value: Any, dtype: Any = None) -> Tensor:
    """Numbers with a fraction become float32. A tensor stays as it is."""
    if isinstance(value, Tensor):
        return value
    array = np.asarray(value, dtype)
    array, scope = array.astype(np.float32) if array.dtype == np.float64 else array, _SCOPE.get()
    known = (scope if array.nbytes <= _MOST_LOCAL_BYTES else scope.root or scope).constants
    if (key := (array.dtype, array.shape, array.tobytes())) not in known:
        known[key] = numpy_helper.from_array(array, _name())
    return Tensor(known[key].name, array.dtype)


def joined(*parts: Any, axis: int = 0) -> Tensor:
    return op.Concat(*parts, axis=axis)


def branch(
    test: Tensor, then: Callable[[], Sequence[Any]], otherwise: Callable[[], Sequence[Any]]
) -> list[Tensor]:
    """The results of one of two functions, which give the same types."""
    bodies = {}
    for name, function in (("then_branch", then), ("else_branch", otherwise)):
        with _inner_scope() as scope:
            results = _own(function(), scope)
        bodies[name] = _graph(scope, [], results)
    return _add("If", [test], bodies, [x.dtype for x in results])


def repeat(
    most: int, body: Callable[..., Sequence[Any]], *state: Any, starts: Tensor | None = None
) -> list[Tensor]:
    """The last state. `body(index, *state)` gives whether to go on, and then the new state."""
    first = [*map(constant, state)]
    with _inner_scope() as scope:
        types = np.dtype(np.int64), np.dtype(np.bool_), *(x.dtype for x in first)
        given = [Tensor(_name(), dtype) for dtype in types]
        results = _own(body(given[0], *given[2:]), scope)
    graph = _graph(scope, given, results)
    for scalar in graph.input[:2]:
        scalar.type.tensor_type.shape.SetInParent()
    inputs = [constant(most), constant(True if starts is None else starts), *first]
    return _add("Loop", inputs, {"body": graph}, [x.dtype for x in first])


def network(graph: Graph, image: Tensor) -> Tensor:
    """A network's output. It takes and gives what its own ONNX file does."""
    body = onnx.load_model_from_string(write_onnx(graph)).graph
    arrays = {x.name: numpy_helper.to_array(x) for x in body.initializer}
    names = {INPUT: image.name, "": ""}
    for node in body.node:
        node.input[:] = [constant(arrays[x]).name if x in arrays else names[x] for x in node.input]
        node.output[:] = [names.setdefault(x, _name()) for x in node.output]
        _SCOPE.get().nodes.append(node)
    return Tensor(names[body.output[0].name], np.dtype(np.float32))


Shapes = dict[str, tuple[int | str, ...]]


def traced(
    function: Callable[[Tensor], dict[str, Tensor]],
    shapes: Shapes,
    given: str = INPUT,
    dtype: Any = np.uint8,
) -> bytes:
    """A model that computes `function`. `shapes` describes its input and its outputs, by name."""
    token = _SCOPE.set(scope := _Scope(None, itertools.count()))
    try:
        results = function(source := Tensor(given, np.dtype(dtype)))
    finally:
        _SCOPE.reset(token)
    scope.nodes += [helper.make_node("Identity", [x.name], [name]) for name, x in results.items()]
    graph = _graph(scope, [source], [Tensor(name, x.dtype) for name, x in results.items()], shapes)
    versions = {"ir_version": _IR_VERSION, "opset_imports": [helper.make_opsetid("", _OPSET)]}
    return helper.make_model(
        graph, producer_name="bitlens", model_version=FORMAT, **versions
    ).SerializeToString()


def _name() -> str:
    return np.base_repr(next(_SCOPE.get().numbers), 36)


def _onnx_type(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _add(
    kind: str, inputs: Sequence[Tensor | None], attributes: dict[str, Any], types: list[Any]
) -> list[Tensor]:
    results = [Tensor(_name(), np.dtype(dtype)) for dtype in types]
    names = ["" if x is None else x.name for x in inputs], [x.name for x in results]
    _SCOPE.get().nodes.append(helper.make_node(kind, *names, **attributes))
    return results


@contextmanager
def _inner_scope() -> Iterator[_Scope]:
    outer = _SCOPE.get()
    token = _SCOPE.set(scope := _Scope(outer.root or outer, outer.numbers))
    try:
        yield scope
    finally:
        _SCOPE.reset(token)


def _own(results: Sequence[Any], scope: _Scope) -> list[Tensor]:
    """Each output of a subgraph must come from a node of its own."""
    made = {name for node in scope.nodes for name in node.output}
    owned = []
    for result in map(constant, results):
        owned.append(result if result.name in made else op.Identity(result))
        made.discard(result.name)
    return owned


def _graph(
    scope: _Scope, inputs: list[Tensor], outputs: list[Tensor], shapes: Shapes | None = None
) -> onnx.GraphProto:
    given, results = (
        [
            helper.make_tensor_value_info(x.name, _onnx_type(x.dtype), (shapes or {}).get(x.name))
            for x in side
        ]
        for side in (inputs, outputs)
    )
    return helper.make_graph(scope.nodes, "bitlens", given, results, [*scope.constants.values()])
