"""Portable vectors: Python's operators on llvmlite's types, with which the kernels are written.

Running a kernel's Python function writes its code. A plain `for` is therefore unrolled, and one
over `code.loop` is a loop in the machine code. Addresses are plain 64-bit numbers.
"""

import inspect
from collections.abc import Callable, Iterable, Iterator
from typing import Any, get_type_hints

from llvmlite import ir

I8, I16, I32, I64 = map(ir.IntType, (8, 16, 32, 64))
F32 = ir.FloatType()
ENTRY = "routine"


def vector(element: ir.Type, count: int) -> ir.Type:
    return ir.VectorType(element, count)


def _operator(for_integers: str, for_floats: str = "") -> Callable[["Value", Any], "Value"]:
    def apply(self: "Value", other: Any) -> "Value":
        instruction = getattr(self.code, for_floats if self.is_float else for_integers)
        return Value(self.code, instruction(self.ir, self._like(other).ir))

    return apply


class Value:
    """A number or a vector. A number beside a vector is repeated."""

    __add__, __sub__ = _operator("add", "fadd"), _operator("sub", "fsub")
    __mul__, __and__ = _operator("mul", "fmul"), _operator("and_")
    __lshift__, __rshift__ = _operator("shl"), _operator("lshr")

    def __init__(self, code: "Code", value: ir.Value) -> None:
        self.code, self.ir, self.type = code, value, value.type
        self.count: int = getattr(self.type, "count", 0)
        self.element = self.type.element if self.count else self.type
        self.is_float = self.element == F32

    def __getitem__(self, part: slice) -> "Value":
        return self.shuffled(range(self.count)[part])

    def shuffled(self, places: Iterable[int], after: "Value | None" = None) -> "Value":
        """The elements at these places of this vector, with another after it."""
        order = ir.Constant.literal_array([I32(place) for place in places]).constant
        mask = ir.Constant(vector(I32, len(order)), order)
        return Value(self.code, self.code.shuffle_vector(self.ir, (after or self).ir, mask))

    def repeated(self, times: int) -> "Value":
        whole = self if self.count else self.as_bits_of(self.type)
        return whole.shuffled([*range(whole.count)] * times)

    def as_bits_of(self, element: ir.Type) -> "Value":
        count = max(self.count, 1) * size_of(self.element) // size_of(element)
        return Value(self.code, self.code.bitcast(self.ir, vector(element, count)))

    def to(self, element: ir.Type, signed: bool = False) -> "Value":
        if element == self.element:
            return self
        if element == F32:
            convert = self.code.sitofp
        elif size_of(element) < size_of(self.element):
            convert = self.code.trunc
        else:
            convert = self.code.sext if signed else self.code.zext
        target = vector(element, self.count) if self.count else element
        return Value(self.code, convert(self.ir, target))

    def at_most(self, bound: Any) -> "Value":
        return self._bounded(">", bound)

    def at_least(self, bound: Any) -> "Value":
        return self._bounded("<", bound)

    def _bounded(self, beyond: str, bound: Any) -> "Value":
        compare = self.code.fcmp_ordered if self.is_float else self.code.icmp_unsigned
        limit = self._like(bound).ir
        return Value(self.code, self.code.select(compare(beyond, self.ir, limit), limit, self.ir))

    def _like(self, other: Any) -> "Value":
        if not isinstance(other, Value):
            return self.code.constant(self.type, other)
        return other.repeated(self.count) if self.count and not other.count else other


class Variable:
    """A value that a loop changes. It starts at zero."""

    def __init__(self, code: "Code", kind: ir.Type) -> None:
        self._code = code
        with code.goto_entry_block():
            self._place = code.alloca(kind)
        self.value = code.constant(kind, 0)

    @property
    def value(self) -> Value:
        return Value(self._code, self._code.load(self._place))

    @value.setter
    def value(self, value: Value) -> None:
        self._code.store(value.ir, self._place)


class Code(ir.IRBuilder):
    def constant(self, kind: ir.Type, value: Any) -> Value:
        is_repeated = isinstance(kind, ir.VectorType) and not isinstance(value, list)
        return Value(self, ir.Constant(kind, [value] * kind.count if is_repeated else value))

    def read(self, kind: ir.Type, address: Value) -> Value:
        return Value(self, self.load(self.inttoptr(address.ir, kind.as_pointer()), align=1))

    def write(self, value: Value, address: Value) -> None:
        self.store(value.ir, self.inttoptr(address.ir, value.type.as_pointer()), align=1)

    def record(self, kind: type, address: Value) -> Any:
        """A named tuple of values, from memory that `records.stored` filled."""
        fields = enumerate(get_type_hints(kind).values())
        return kind(*(self.read(F32 if x is float else I64, address + 8 * i) for i, x in fields))

    def intrinsic(self, name: str, result: ir.Type, *values: Value) -> Value:
        kind = ir.FunctionType(result, [value.type for value in values])
        function = self.module.globals.get(name) or ir.Function(self.module, kind, name)
        return Value(self, self.call(function, [value.ir for value in values]))

    def loop(self, stop: Value, step: Any = 1, start: Value | None = None) -> Iterator[Value]:
        """As `range`, but it always runs once."""
        index, body = Variable(self, I64), self.append_basic_block()
        index.value = start or index.value
        self.branch(body)
        self.position_at_end(body)
        yield index.value
        index.value += step
        after = self.append_basic_block()
        self.cbranch(self.icmp_signed("<", index.value.ir, stop.ir), body, after)
        self.position_at_end(after)


def size_of(element: ir.Type) -> int:
    return 4 if element == F32 else element.width // 8


def written(kernel: Callable[..., None], *settings: Any) -> str:
    """The IR of `kernel(code, *settings, *arguments)`, as a routine that takes those arguments."""
    count = len(inspect.signature(kernel).parameters) - 1 - len(settings)
    function = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), [I64] * count), ENTRY)
    code = Code(function.append_basic_block())
    body = code.append_basic_block()
    code.branch(body)
    code.position_at_end(body)
    kernel(code, *settings, *(Value(code, argument) for argument in function.args))
    code.ret_void()
    return str(function.module)
