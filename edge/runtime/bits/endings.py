"""Kernels that turn sums into results: scaling, rounding and the residual sum, in one pass."""

from typing import Any

from llvmlite import ir

from bitlens.edge.runtime.bits.records import Call, Ending, Mixing
from bitlens.edge.runtime.bits.vectors import F32, I8, I32, Code, Value, size_of, vector

_WIDTH = 16
# Adding this leaves a float no bits for a fraction. It is rounded to even, and its lowest bits
# then are the whole number.
_ROUNDER = 1.5 * 2**23


def finish(
    code: Code,
    sum_type: ir.Type,
    result_type: ir.Type,
    has_residual: bool,
    settings: Value,
    sums: Value,
    block: Value,
    first: Value,
    count: Value,
    residual: Value,
    target: Value,
) -> None:
    """For `count` pixels from `first` on, and the block of channels that starts at `block`."""
    ending = code.record(Ending, settings)
    mixing = code.record(Mixing, ending.mixing) if has_residual else None
    channels = (ending.outputs - block).at_most(ending.block_outputs)
    # The last vector may run over into the next pixel's first channels, so it goes first.
    for back in code.loop(channels, _WIDTH):
        within = ((channels - 1) & -_WIDTH) - back
        channel = block + within
        bias = code.read(vector(sum_type, _WIDTH), ending.biases + channel * 4)
        multiplier = code.read(vector(F32, _WIDTH), ending.multipliers + channel * 4)
        for pixel in code.loop(count):
            place = (first + pixel) * ending.outputs + channel
            total = code.read(bias.type, sums + (pixel * ending.block_outputs + within) * 4)
            values = (total + bias).to(F32) * multiplier
            if result_type == F32:
                values += code.read(values.type, ending.offsets + channel * 4)
                results = values.at_least(ending.low).at_most(ending.high)
            elif mixing:
                own = _rounded(values, ending) - _ROUNDER
                results = _mixed(own, _levels(code, residual + place), mixing, False)
            else:
                results = _as_levels(values, ending)
            code.write(results, target + place * size_of(result_type))


def mix(code: Code, is_product: bool, address: Value, arena: Value, _: Value) -> None:
    """The sum or the product of each of `height` rows of levels and one other row."""
    call = code.record(Call, address)
    mixing = code.record(Mixing, call.settings)
    for row in code.loop(call.height * call.width, call.width):
        for place in code.loop(call.width, _WIDTH):
            first = _levels(code, arena + call.source + row + place) - mixing.first_zero
            results = _mixed(first, _levels(code, arena + call.other + place), mixing, is_product)
            code.write(results, arena + call.target + row + place)


def _levels(code: Code, address: Value) -> Value:
    return code.read(vector(I8, _WIDTH), address).to(I32).to(F32)


def _mixed(first: Value, levels: Value, mixing: Any, is_product: bool) -> Value:
    second = (levels - mixing.second_zero) * mixing.second_factor
    first *= mixing.first_factor
    return _as_levels((first * second if is_product else first + second) * mixing.scale, mixing)


def _rounded(values: Value, bounds: Any) -> Value:
    return values.at_least(bounds.low).at_most(bounds.high) + _ROUNDER


def _as_levels(values: Value, bounds: Any) -> Value:
    return _rounded(values, bounds).as_bits_of(I32).to(I8) + bounds.zero.to(I8)
