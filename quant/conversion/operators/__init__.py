"""The torch operators that can be converted. Importing a family enters its members in the table."""

# ruff: noqa: F401

from bitlens.quant.conversion.operators import (
    activations,
    arithmetic,
    conditions,
    in_integers,
    norms,
    pooling,
    reductions,
    shapes,
    weighted,
)
