"""Arrays that report each access to the work-item that makes it."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol, cast

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from clearwing.kernels.primitives import WORKER
from clearwing.kernels.simulator.races import History

Array = np.ndarray[Any, Any]

_VIEWS = ("reshape", "transpose", "swapaxes", "squeeze", "ravel")
_FACTS = ("shape", "dtype", "ndim", "size", "itemsize", "strides", "nbytes", "flags")


@dataclass(eq=False)
class Memory:
    """The accesses to each element so far, by its address. Memory of a `kind` starts unset."""

    kind: str = ""
    histories: dict[int, History] = field(default_factory=dict)


class Watcher(Protocol):
    def access(self, array: Watched, address: int, writes: bool, atomic: bool = False) -> None: ...

    def fault(self, kind: type[Exception], message: str) -> Exception: ...


def _watcher() -> Watcher:
    return cast(Watcher, WORKER.get())


class Watched(NDArrayOperatorsMixin):
    """`data` is `whole`, which the kernel knows by `name`, or a view of it."""

    python_type = np.ndarray

    def __init__(self, name: str, memory: Memory, whole: Array, data: Array | None = None) -> None:
        self.name, self.memory, self.whole = name, memory, whole
        self.data = whole if data is None else data
        self.start: int = self.data.__array_interface__["data"][0]

    def __getitem__(self, key: Any) -> Any:
        value = self._pick(key)
        if isinstance(value, np.ndarray) and np.may_share_memory(value, self.data):
            return self._view(value)
        self._touch(key, writes=False)
        return value

    def __setitem__(self, key: Any, value: Any) -> None:
        self._pick(key)
        value = _plain(value)
        self._touch(key, writes=True)
        self.data[_plain(key)] = value

    def cell(self, index: tuple[Any, ...]) -> Watched:
        return Watched(self.name, self.memory, self.whole, self._pick((*map(operator.index, index), ...)))

    def element_at(self, address: int) -> str:
        """An element as the kernel would write it."""
        index = np.argwhere(_addresses(self.whole) == address)[:1].reshape(-1)
        return f"`{self.name}[{', '.join(map(str, index))}]`"

    def fill(self, value: Any) -> None:
        self[...] = value

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        self._touch(..., writes=False)
        return np.array(self.data, dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, out: Any = (), **options: Any) -> Any:
        result = getattr(ufunc, method)(*_plain(inputs), **options)
        for target, value in zip(out, result if len(out) > 1 else [result]):
            target[...] = value.astype(target.dtype, casting="same_kind")
        return result if not out else out if len(out) > 1 else out[0]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in _FACTS:
            return getattr(self.data, name)
        if name in _VIEWS:
            return lambda *arguments: self._view(getattr(self.data, name)(*arguments))
        return self._view(getattr(self.data, name)) if name in ("T", "real", "imag") else getattr(np.array(self), name)

    def __len__(self) -> int:
        return len(self.data)

    def __iter__(self) -> Iterator[Any]:
        return (self[position] for position in range(len(self)))

    def __repr__(self) -> str:
        """Looking, in a debugger or with `print`, is no access."""
        return repr(self.data)

    def __str__(self) -> str:
        return str(self.data)

    def _view(self, data: Array) -> Any:
        return Watched(self.name, self.memory, self.whole, data) if np.may_share_memory(data, self.data) else data

    def _pick(self, key: Any) -> Any:
        try:
            return self.data[_plain(key)]
        except IndexError as error:
            raise _watcher().fault(IndexError, f"`{self.name}`: {error}") from None

    def _touch(self, key: Any, writes: bool) -> None:
        data, watcher = self.data, _watcher()
        index = key if isinstance(key, tuple) else (key,)
        if len(index) == data.ndim and all(type(part) is int or isinstance(part, np.integer) for part in index):
            offset = sum(int(part) % extent * step for part, extent, step in zip(index, data.shape, data.strides))
            watcher.access(self, self.start + offset, writes)
            return
        for address in np.ravel(_addresses(data)[_plain(key)]).tolist():
            watcher.access(self, address, writes)


def _addresses(data: Array) -> Array:
    start = np.full(data.shape, data.__array_interface__["data"][0])
    indices: tuple[Array, ...] = np.indices(data.shape, sparse=True)
    return sum((index * step for index, step in zip(indices, data.strides)), start)


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    return np.array(value) if isinstance(value, Watched) else value
