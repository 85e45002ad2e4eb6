"""`ndarray.flat`."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from clearwing.array.checks import as_value, is_equal
from clearwing.array.convert import as_array, as_dim
from clearwing.array.creation import arange
from clearwing.array.layout import is_contiguous
from clearwing.array.registry import NotNative, implements, method, setter
from clearwing.array.reshaping import flatten, ravel, reshaped, unravelled
from clearwing.array.scalars import Scalar, python_int, python_scalar
from clearwing.array.subscripts import checked_index
from clearwing.array.traced import Traced
from clearwing.array.tracer import Tracer
from clearwing.ir.graph import Value
from clearwing.ir.types import DType
from clearwing.symbolic import Shape, product


class Flat(Traced):
    """Stands for `ndarray.flat`, as a sequence that always starts from the first element."""

    __slots__ = ("array",)

    def __init__(self, array: Tracer) -> None:
        self.array = array

    @property
    def python_type(self) -> type:
        return np.flatiter

    @property
    def dims(self) -> Shape:
        return (product(self.array.dims),)

    @property
    def element(self) -> DType:
        return self.array.element

    def read(self) -> Value:
        return reshaped(self.array.read(), self.dims)

    def __len__(self) -> int:
        return operator.index(self.array.size)

    def __iter__(self) -> Iterator[Any]:
        return (self[position] for position in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        return self.array[self._element(key)] if _is_integer(key) else flatten(self.array)[_plain(key)].copy()

    def __setitem__(self, key: Any, value: Any) -> None:
        if _is_integer(key):
            self.array[self._element(key)] = value
            return
        chosen, values = flatten(arange(self.array.size)[_plain(key)]), as_array(value, self.element)
        if not self.array.dims or (values.dims and is_equal(product(values.dims), 0) is not False):
            raise NotNative("this assignment through `flat` is not compiled")
        if values.dims:
            values = flatten(values)[arange(chosen.size) % values.size]
        indices: list[Any] = []
        for extent in self.array.shape[:0:-1]:
            chosen, index = divmod(chosen, extent)
            indices.insert(0, index)
        self.array[(chosen, *indices)] = values

    def _element(self, key: Any) -> tuple[Any, ...]:
        return tuple(map(python_int, unravelled(checked_index(as_dim(key), self.dims[0], 0), self.array.dims)))


def _is_integer(key: Any) -> bool:
    return type(key) is int or isinstance(key, np.integer) or (isinstance(key, Scalar) and key.element.kind in "iu")


def _plain(key: Any) -> Any:
    if not isinstance(key, slice | Tracer | list) and key is not Ellipsis:
        raise NotNative("this index of `flat` is not compiled")
    return key


@implements(method("flat"))
def flat(array: Any) -> Flat:
    return Flat(as_array(array))


@implements(setter("flat"))
def _set_flat(array: Tracer, value: Any) -> None:
    Flat(array)[:] = value


@implements(np.flatiter.__array__)
def _flat_array(iterator: Flat) -> Tracer:
    """NumPy ignores `copy`. It gives a view of a contiguous array, and a read-only copy of any other."""
    contiguous = is_contiguous(iterator.array, range(iterator.array.ndim))
    if python_scalar(as_value(contiguous)):
        return ravel(iterator.array)
    fresh = flatten(iterator.array)
    return Tracer(fresh.ref, False, fresh.order)


@implements(np.flatiter.copy)
def _copy_flat(iterator: Flat) -> Tracer:
    return flatten(iterator.array)
