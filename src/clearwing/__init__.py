"""Clearwing: a JIT compiler for NumPy and Array API programs."""

from clearwing.driver.jit import jit
from clearwing.interop.stablehlo import to_jax, trace
from clearwing.kernels.functions import func
from clearwing.kernels.launch import call_kernel, call_kernel_async, kernel
from clearwing.kernels.primitives import AtomicRef, LocalAccessor, PrivateArray, atomic_fence, group_barrier
from clearwing.kernels.spaces import NdRange, Range
from clearwing.support.control import cond, fori_loop, while_loop
from clearwing.support.errors import FallbackWarning, Unsupported
from clearwing.support.options import options
from clearwing.tools.explain import explain
from clearwing.tools.sourcemaps.maps import SourceMapDump
from clearwing.tools.sourcemaps.registry import Pass, all_passes, filter_passes, register_pass, source_maps

__all__ = [
    "AtomicRef",
    "FallbackWarning",
    "LocalAccessor",
    "NdRange",
    "Pass",
    "PrivateArray",
    "Range",
    "SourceMapDump",
    "Unsupported",
    "all_passes",
    "atomic_fence",
    "call_kernel",
    "call_kernel_async",
    "cond",
    "explain",
    "filter_passes",
    "fori_loop",
    "func",
    "group_barrier",
    "jit",
    "kernel",
    "options",
    "register_pass",
    "source_maps",
    "to_jax",
    "trace",
    "while_loop",
]
