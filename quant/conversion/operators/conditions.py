"""Comparisons, whose results are 0 or 1 in float, and choices by them."""

from typing import Any

import torch
from torch import Tensor, nn

from bitlens.quant.conversion.operators.arithmetic import affine, combined
from bitlens.quant.conversion.operators.building import Builder, Value
from bitlens.quant.conversion.operators.table import Operation, lowers, reads, require

_STEEPNESS = 2.0**64  # a power of two, which rounds nothing


class IsPositive(nn.Module):
    def forward(self, values: Tensor) -> Tensor:
        return (values > 0).to(values.dtype)


@lowers(IsPositive)
def _lower_is_positive(layer: IsPositive, builder: Builder, value: Value) -> Value:
    return Value(builder.clip(builder.affine(value, _STEEPNESS), 0, 1))


@reads("gt", "lt", "ge", "le", several_sources=True, gives_truths=True)
def _comparison(call: Operation, *sides: Any) -> Operation:
    larger, smaller = sides if call.name in ("gt", "le") else sides[::-1]
    result = call.part(IsPositive(), combined(call, "sub", larger, smaller), any_size=True)
    return result if call.name in ("gt", "lt") else _opposite(call, result)


@reads("bitwise_not", "invert", gives_truths=True)
def _opposite(call: Operation, truths: Any) -> Any:
    return affine(call, truths, -1, 1) if isinstance(truths, Operation) else ~truths


@reads("and", "bitwise_and", "or", "bitwise_or", several_sources=True, gives_truths=True)
def _both_or_either(call: Operation, *truths: Any) -> Operation:
    first, second = (x if isinstance(x, Operation) else torch.as_tensor(x).float() for x in truths)
    return combined(call, "mul" if call.name.endswith("and") else "maximum", first, second)


@reads("where", "masked_fill", several_sources=True)
def _choice(call: Operation, *given: Any) -> Operation:
    truths, chosen, other = given if call.name == "where" else (given[1], given[2], given[0])
    terms = []
    for weights, values in ((truths, chosen), (_opposite(call, truths), other)):
        if not isinstance(values, Operation):
            require(bool(torch.as_tensor(values).isfinite().all()), "only among finite numbers")
        is_traced = Operation in (type(weights), type(values))
        terms.append(combined(call, "mul", weights, values) if is_traced else weights * values)
    return combined(call, "add", *terms)
