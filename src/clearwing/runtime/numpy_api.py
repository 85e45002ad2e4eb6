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
_GET_ARR_FUNCS, _GET_FP_ERRORS = 365, 28
_SORT_SLOTS = {"sort": 33, "stable_sort": 35, "argsort": 36, "stable_argsort": 38}  # In `PyArray_ArrFuncs`.
_MODELS = [np.empty(0, code) for code in "?bBhHiIqQefdFD"]


class _UFunc(ctypes.Structure):
    """The start of a `PyUFuncObject`."""

    _fields_ = (
        ("head", ctypes.c_char * object.__basicsize__),
        ("counts", ctypes.c_int * 4),
        ("functions", _TABLE),
        ("data", _TABLE),
        ("ntypes", ctypes.c_int),
    )


def functions() -> dict[str, int]:
    """Those that the runtime calls."""
    return {name: _table("_ARRAY_API")[position] for name, position in NUMPY_API.items()} | {
        "PyUFunc_getfperr": _table("_UFUNC_API")[_GET_FP_ERRORS]
    }


@cache
def sorts() -> dict[str, int]:
    """Each sort of each dtype, and the array that it is shown. Nothing, if any is missing."""
    slots_of = ctypes.PYFUNCTYPE(_TABLE, ctypes.py_object)(_table("_ARRAY_API")[_GET_ARR_FUNCS])
    found = {abi.numpy_symbol("array", model.dtype): id(model) for model in _MODELS}
    for model, (name, slot) in product(_MODELS, _SORT_SLOTS.items()):
        found[abi.numpy_symbol(name, model.dtype)] = slots_of(model.dtype)[slot]
    return found if all(found.values()) else {}


def inner_loops() -> dict[str, int]:
    """Those of `abi.GUFUNCS`, each as an `InnerLoop`. Nothing, if any is missing."""
    return {name: ctypes.addressof(record) for name, record in _inner_loops().items()}


@cache
def _inner_loops() -> dict[str, Any]:
    found = {}
    for name, gufunc in abi.GUFUNCS.items():
        fields = _UFunc.from_address(id(gufunc))
        if not fields.functions or not 0 < fields.ntypes == gufunc.ntypes:
            return {}
        for position, code in enumerate(types[0] for types in gufunc.types):
            if code in "fdFD":
                record = fields.functions[position], fields.data[position] if fields.data else 0
                found[abi.numpy_symbol(name, np.dtype(code))] = (ctypes.c_size_t * 2)(*record)
    return found


@cache
def _table(name: str) -> Any:
    prototype = ctypes.PYFUNCTYPE(_TABLE, ctypes.py_object, ctypes.c_char_p)
    return prototype(("PyCapsule_GetPointer", ctypes.pythonapi))(getattr(_multiarray_umath, name), None)
