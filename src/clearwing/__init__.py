"""Clearwing: a JIT compiler for NumPy and Array API programs."""

from clearwing.driver.jit import jit
from clearwing.interop.stablehlo import to_jax, trace
from clearwing.support.control import cond, fori_loop, while_loop
from clearwing.support.errors import FallbackWarning, Unsupported
from clearwing.support.options import options
from clearwing.tools.explain import explain
from clearwing.tools.sourcemaps.maps import SourceMapDump
from clearwing.tools.sourcemaps.registry import Pass, all_passes, filter_passes, register_pass, source_maps

__all__ = [
    "FallbackWarning",
    "Pass",
    "SourceMapDump",
    "Unsupported",
    "all_passes",
    "cond",
    "explain",
    "filter_passes",
    "fori_loop",
    "jit",
    "options",
    "register_pass",
    "source_maps",
    "to_jax",
    "trace",
    "while_loop",
]
