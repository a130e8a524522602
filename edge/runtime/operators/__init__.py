"""The operators of the integer graph, each with its meaning in NumPy.

They stand in the runtime because the bits engine runs those that have no kernel as they are.
"""

# Importing a module enters its operators in `node.OPERATORS`.
# ruff: noqa: F401

from bitlens.edge.runtime.operators import (
    arithmetic,
    convolutions,
    pooling,
    recurrent,
    rescaling,
    shapes,
)
