"""Finds the OpenBLAS that NumPy's wheels hold. Other builds of NumPy get loops or host calls instead."""

from __future__ import annotations

import ctypes
from functools import cache

from numpy._core import _multiarray_umath  # type: ignore[attr-defined]

from clearwing.runtime.native.openblas import IMPORTS

_PREFIXES = ("scipy_", "")
_SUFFIX = "64_"  # Marks a build whose integers have 64 bits.


@cache
def routines() -> dict[str, int]:
    """The address of each routine that the runtime calls, or nothing if any is missing."""
    library = ctypes.CDLL(_multiarray_umath.__file__)
    for prefix in _PREFIXES:
        found = {name: getattr(library, prefix + name + _SUFFIX, None) for name in IMPORTS}
        if None not in found.values():
            return {
                name: ctypes.cast(routine, ctypes.c_void_p).value or 0 for name, routine in found.items() if routine
            }
    return {}


def available() -> bool:
    """Whether compiled code may call `cw_gemm`, `cw_gesv` and `cw_potrf`."""
    return bool(routines())
