"""Local and private memory, atomics, barriers and fences. Each acts through the `Worker` that is running the code."""

from __future__ import annotations

from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from clearwing.kernels.items import Group
from clearwing.kernels.spaces import NdRange, Space, as_shape
from clearwing.support.wrappers import Native

_ORDERS = ("acquire", "release", "acq_rel", "seq_cst")
_SCOPES = ("work_group", "device")


class Worker(Protocol):
    """A simulated work-item, or the capture of any."""

    def barrier(self) -> None: ...

    def fence(self) -> None: ...

    def private_array(self, shape: tuple[int, ...], dtype: np.dtype[Any], zeroed: bool) -> Any: ...

    def cell(self, array: Any, index: Any) -> Any:
        """One element as an array with no axes."""

    def atomic(self, cell: Any, operation: str, *operands: Any) -> Any:
        """What `ir.intrinsics.Atomic` gives."""

    def branch(self, condition: Any, unless: Any) -> None:
        """Calls `unless` if the condition is false."""


WORKER: ContextVar[Worker | None] = ContextVar("clearwing_worker", default=None)


def _worker(what: str) -> Worker:
    if (worker := WORKER.get()) is None:
        raise RuntimeError(f"`{what}` can be used only in a kernel or a device function")
    return worker


def _numeric(dtype: Any, what: str) -> np.dtype[Any]:
    found: np.dtype[Any] = np.dtype(dtype)
    if found.kind not in "biufc" or found.char in "gG" or not found.isnative:
        raise TypeError(f"{what} holds booleans or numbers, not {found}")
    return found


@dataclass(frozen=True, slots=True, init=False, eq=False)
class LocalAccessor:
    """An argument of a launch that the kernel receives as an array, unset at first, for each work-group to share."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def __init__(self, shape: Any, dtype: Any) -> None:
        object.__setattr__(self, "shape", as_shape(shape, "local memory"))
        object.__setattr__(self, "dtype", _numeric(dtype, "local memory"))


def require_groups_for(space: Space, arguments: Sequence[Any]) -> None:
    if not isinstance(space, NdRange) and any(isinstance(argument, LocalAccessor) for argument in arguments):
        raise TypeError("local memory belongs to a work-group: launch the kernel over an `NdRange`")


def PrivateArray(shape: Any, dtype: Any, fill_zeros: bool = False) -> Any:
    """An array of the work-item's own, whose shape is known while compiling. It is unset unless `fill_zeros`."""
    what = "a private array"
    return _worker("PrivateArray").private_array(as_shape(shape, what), _numeric(dtype, what), bool(fill_zeros))


def group_barrier(group: Group) -> None:
    """Waits for all items of the work-group, whose writes to local and global memory are then visible to each other."""
    if not isinstance(group, Group):
        raise TypeError("`group_barrier` takes `item.get_group()`, in a kernel that is launched over an `NdRange`")
    _worker("group_barrier").barrier()


def atomic_fence(memory_order: str = "seq_cst", memory_scope: str = "device") -> None:
    """Keeps the item's earlier accesses before its later ones. Every order and scope gets the strongest fence."""
    for given, allowed in ((memory_order, _ORDERS), (memory_scope, _SCOPES)):
        if given not in allowed:
            raise ValueError(f"{given!r} is not allowed in a fence: it must be one of {', '.join(map(repr, allowed))}")
    _worker("atomic_fence").fence()


class AtomicRef(Native):
    """One element of an array of 32-bit or 64-bit integers or floats. Each `fetch_*` gives what it held before.

    The operations are relaxed: only `atomic_fence` and barriers order other accesses around them.
    """

    def __init__(self, array: Any, index: Any) -> None:
        dtype = getattr(array, "dtype", None)
        if dtype is None or dtype.kind not in "iuf" or dtype.itemsize not in (4, 8) or not dtype.isnative:
            raise TypeError(f"`AtomicRef` takes an array of 32-bit or 64-bit integers or floats, not {dtype or array}")
        self._cell = _worker("AtomicRef").cell(array, index)

    def load(self) -> Any:
        return self._apply("load")

    def store(self, value: Any) -> None:
        self._apply("exchange", value)

    def exchange(self, value: Any) -> Any:
        return self._apply("exchange", value)

    def compare_exchange(self, expected: Any, desired: Any, expected_index: Any = 0) -> Any:
        """Stores `desired` if the element has the bits of `expected`, and says whether it did.

        If `expected` is an array, its element at `expected_index` is meant, and receives what was found instead.
        """
        if not getattr(expected, "ndim", 0):
            return self._apply("compare_exchange", expected, desired)[1]
        found, stored = self._apply("compare_exchange", expected[expected_index], desired)
        _worker("AtomicRef").branch(stored, lambda: expected.__setitem__(expected_index, found))
        return stored

    def fetch_add(self, value: Any) -> Any:
        return self._apply("add", value)

    def fetch_sub(self, value: Any) -> Any:
        return self._apply("subtract", value)

    def fetch_min(self, value: Any) -> Any:
        return self._apply("fmin", value)

    def fetch_max(self, value: Any) -> Any:
        return self._apply("fmax", value)

    def fetch_and(self, value: Any) -> Any:
        return self._apply("bitwise_and", value)

    def fetch_or(self, value: Any) -> Any:
        return self._apply("bitwise_or", value)

    def fetch_xor(self, value: Any) -> Any:
        return self._apply("bitwise_xor", value)

    def _apply(self, operation: str, *operands: Any) -> Any:
        if operation.startswith("bitwise") and self._cell.dtype.kind == "f":
            raise TypeError(f"`fetch_{operation.removeprefix('bitwise_')}` takes integers, not {self._cell.dtype}")
        return _worker("AtomicRef").atomic(self._cell, operation, *operands)
