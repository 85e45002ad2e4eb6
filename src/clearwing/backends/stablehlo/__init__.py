"""Prints a graph as StableHLO: buffers become values, and run-time extents become padding and masks.

Nothing here imports JAX or xDSL.
"""

from clearwing.backends.stablehlo.buffers import SPACING
from clearwing.backends.stablehlo.capacities import sizing_symbols
from clearwing.backends.stablehlo.elementwise import Rounding
from clearwing.backends.stablehlo.linalg import Function, Library
from clearwing.backends.stablehlo.modules import (
    Hosted,
    Placement,
    Slot,
    hosted_module,
    standalone_module,
    written_arguments,
)
from clearwing.backends.stablehlo.printer import Module
from clearwing.backends.stablehlo.terms import Kind

__all__ = [
    "SPACING",
    "Function",
    "Hosted",
    "Kind",
    "Library",
    "Module",
    "Placement",
    "Rounding",
    "Slot",
    "hosted_module",
    "sizing_symbols",
    "standalone_module",
    "written_arguments",
]
