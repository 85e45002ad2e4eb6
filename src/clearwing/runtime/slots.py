"""Python's side of the arrays of slots that `backends.llvm.abi` describes."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from ctypes import c_int32, c_int64, c_void_p, py_object
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from clearwing.backends.llvm.abi import SLOT_BYTES
from clearwing.ir.types import DType
from clearwing.runtime import loader
from clearwing.runtime.native import arrays, boxes, calls, memory
from clearwing.support.frozen import frozen

Slots: TypeAlias = "ctypes.Array[c_int64]"

_DATA_FIELD = arrays.NumpyArray.offset("data")


@frozen(slots=True)
class Core:
    """The functions of the native runtime that Python calls."""

    begin: Callable[[int, object], int]
    run: Callable[[int, int, Slots], int]
    end: Callable[[int], None]
    wrap: Callable[[int, object, int], int]
    box: Callable[[int, Slots], Any]

    @staticmethod
    def load(cache: bool) -> Core:
        bind = partial(loader.bind, cache=cache)
        return Core(
            bind(calls.cw_begin, c_int64, c_int64, py_object),
            bind(calls.cw_run, c_int32, c_int64, c_int64, c_void_p),
            bind(calls.cw_end, None, c_int64),
            bind(memory.cw_wrap, c_int64, c_int64, py_object, c_int64),
            bind(boxes.cw_box, py_object, c_int64, c_void_p),
        )

    def own(self, call: int, value: object, size: int) -> int:
        """An owner of an object that holds about `size` bytes."""
        owner = self.wrap(call, value, size)
        if not owner:
            raise MemoryError
        return owner


def scalar_at(slots: Slots, start: int, dtype: DType) -> np.ndarray[Any, Any]:
    """The scalar that starts at a slot, as an array of one element that shares its memory."""
    return np.frombuffer(memoryview(slots), dtype, 1, start * SLOT_BYTES)


def data_address(array: np.ndarray[Any, Any]) -> int:
    """As `array.ctypes.data`, at a fifth of the cost."""
    return c_int64.from_address(id(array) + _DATA_FIELD).value
