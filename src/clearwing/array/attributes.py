"""The attributes and small methods of arrays."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from clearwing.array.checks import as_value, check, is_equal
from clearwing.array.convert import as_array, as_axis, as_dim, as_stored, result_type
from clearwing.array.creation import arange
from clearwing.array.layout import is_contiguous
from clearwing.array.python_numbers import to_integer
from clearwing.array.registry import NotNative, implements, method, setter
from clearwing.array.reshaping import flatten, ravel, reshaped, unravelled
from clearwing.array.scalars import PYTHON_DTYPES, PYTHON_TYPES, Scalar, python_int, python_scalar
from clearwing.array.subscripts import checked_index
from clearwing.array.trace import builder
from clearwing.array.traced import Traced
from clearwing.array.tracer import Tracer
from clearwing.ir.graph import Value
from clearwing.ir.types import DType
from clearwing.support.errors import Unsupported
from clearwing.symbolic import IndexMap, Shape, product

_LONGEST_LIST = 256


@implements(np.shape)
def shape(a: Any) -> tuple[Any, ...]:
    return as_array(a).shape


@implements(np.ndim)
def ndim(a: Any) -> int:
    return as_array(a).ndim


@implements(np.size)
def size(a: Any, axis: Any = None) -> Any:
    array = as_array(a)
    return array.size if axis is None else array.shape[as_axis(axis, array.ndim)]


@implements(np.result_type)
def _result_type(*arguments: Any) -> DType:
    traced = [argument for argument in arguments if isinstance(argument, Traced)]
    weak = [argument.python_type() for argument in traced if not hasattr(argument, "dtype")]
    strong = [result_type(argument) for argument in traced if hasattr(argument, "dtype")]
    return np.result_type(*weak, *strong, *(argument for argument in arguments if not isinstance(argument, Traced)))


@implements(method("itemsize"))
def itemsize(array: Traced) -> int:
    return array.element.itemsize


@implements(method("nbytes"))
def nbytes(array: Traced) -> Any:
    return python_int(product(array.dims) * array.element.itemsize)


@implements(method("strides"))
def strides(a: Any) -> tuple[Any, ...]:
    array = as_array(a)
    if 1 in array.dims or 0 in array.dims:
        raise Unsupported("the stride of an axis with no second element is not tracked")
    return tuple(python_int(stride * array.element.itemsize) for stride in array.ref.strides)


@implements(method("conj"), method("conjugate"))
def conjugate(array: Traced) -> Any:
    return np.conjugate(array) if array.element.kind == "c" else array


@implements(method("fill"))
def fill(a: Any, value: Any) -> None:
    array = as_array(a)
    contents = as_stored(value, array.element)
    if contents.shape:
        raise NotNative("`fill` is compiled only for scalars")
    array.write(builder().broadcast(contents, array.dims))


def only_element(array: Traced, error: type[Exception], message: str) -> Value:
    """The element of an array that must have just one."""
    if not isinstance(array, Tracer) or not array.dims:
        return array.read()
    check(is_equal(product(array.dims), 1), error, message)
    return array.reindexed(IndexMap((), (0,) * array.ndim)).read()


def as_python_number(scalar: Value) -> Any:
    if scalar.dtype.kind in "iu":
        return to_integer(scalar)
    return python_scalar(builder().cast(scalar, PYTHON_DTYPES[PYTHON_TYPES[scalar.dtype.kind]]))


@implements(method("item"))
def item(a: Any, *index: Any) -> Any:
    if not index:
        return as_python_number(only_element(a, ValueError, "can only convert an array of size 1 to a Python scalar"))
    array = as_array(a)
    key = index[0] if len(index) == 1 and isinstance(index[0], tuple) else index
    if len(key) not in (1, array.ndim):
        raise ValueError("incorrect number of indices for array")
    whole = tuple(python_int(as_dim(part)) for part in key)
    return as_python_number((Flat(array)[whole[0]] if len(key) == 1 else array[whole]).read())


@implements(method("tolist"))
def tolist(a: Any) -> Any:
    if a.dims and (not isinstance(size := product(a.dims), int) or size > _LONGEST_LIST):
        raise NotNative("`tolist` is compiled only for small arrays of a fixed shape")
    return [tolist(row) for row in a] if a.dims else item(a)


def _refuse(name: str, /, *arguments: Any, **keywords: Any) -> None:
    raise Unsupported(f"`{name}` concerns the array object itself, and compiled code holds only its memory")


# A host call could not stand in for these, since it gets a new object over the same memory.
for _name in ("base", "ctypes", "data", "resize", "setflags"):
    implements(method(_name))(functools.partial(_refuse, _name))
for _name in ("dtype", "strides"):
    implements(setter(_name))(functools.partial(_refuse, _name))


class Flags:
    """Stands for `ndarray.flags`."""

    __slots__ = ("_array",)

    def __init__(self, array: Tracer) -> None:
        self._array = array

    def __getitem__(self, name: str) -> Any:
        forward = range(self._array.ndim)
        if name in ("C", "C_CONTIGUOUS", "CONTIGUOUS", "F", "F_CONTIGUOUS", "FORTRAN"):
            return python_scalar(as_value(is_contiguous(self._array, forward if name[0] == "C" else forward[::-1])))
        if name in ("W", "WRITEABLE"):
            return self._array.writeable
        raise Unsupported(f"the flag {name} is not tracked")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self[name.upper()]

    def __setattr__(self, name: str, value: Any) -> None:
        if name != "_array":
            raise Unsupported("setting an array's flags is not compiled")
        object.__setattr__(self, name, value)


@implements(method("flags"))
def flags(array: Any) -> Flags:
    return Flags(as_array(array))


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
