"""Clearwing: a JIT compiler for NumPy and Array API programs."""

from clearwing.driver.jit import jit
from clearwing.interop.stablehlo import to_jax, trace
from clearwing.support.control import cond, fori_loop, while_loop
from clearwing.support.errors import FallbackWarning, Unsupported
from clearwing.support.options import options

__all__ = ["FallbackWarning", "Unsupported", "cond", "fori_loop", "jit", "options", "to_jax", "trace", "while_loop"]
