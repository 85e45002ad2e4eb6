"""The addresses in NumPy's C API that linked code may refer to."""

from __future__ import annotations

import ctypes
from functools import cache
from itertools import product
from typing import Any

import numpy as np
from numpy._core import _multiarray_umath  # type: ignore[attr-defined]

from clearwing.backends.llvm import abi
from clearwing.runtime.native.arrays import NUMPY_API

_TABLE = ctypes.POINTER(ctypes.c_size_t)
_GET_ARR_FUNCS = 365
_SORT_SLOTS = {"sort": 33, "stable_sort": 35, "argsort": 36, "stable_argsort": 38}  # In `PyArray_ArrFuncs`.
_MODELS = [np.empty(0, code) for code in "?bBhHiIqQefdFD"]


def functions() -> dict[str, int]:
    """Those that the runtime calls."""
    return {name: _table()[position] for name, position in NUMPY_API.items()}


@cache
def sorts() -> dict[str, int]:
    """Each sort of each dtype, and the array that it is shown. Nothing, if any is missing."""
    slots_of = ctypes.PYFUNCTYPE(_TABLE, ctypes.py_object)(_table()[_GET_ARR_FUNCS])
    found = {abi.sort_symbol("array", model.dtype): id(model) for model in _MODELS}
    for model, (name, slot) in product(_MODELS, _SORT_SLOTS.items()):
        found[abi.sort_symbol(name, model.dtype)] = slots_of(model.dtype)[slot]
    return found if all(found.values()) else {}


@cache
def _table() -> Any:
    prototype = ctypes.PYFUNCTYPE(_TABLE, ctypes.py_object, ctypes.c_char_p)
    return prototype(("PyCapsule_GetPointer", ctypes.pythonapi))(_multiarray_umath._ARRAY_API, None)
