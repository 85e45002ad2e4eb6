"""The attributes and small methods of arrays."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from clearwing.array.checks import as_value, check, is_equal
from clearwing.array.convert import as_array, as_axis, as_dim, as_stored, result_type
from clearwing.array.flat import Flat
from clearwing.array.layout import is_contiguous
from clearwing.array.python_numbers import to_integer
from clearwing.array.registry import NotNative, implements, method, setter
from clearwing.array.scalars import PYTHON_DTYPES, PYTHON_TYPES, python_int, python_scalar
from clearwing.array.trace import builder
from clearwing.array.traced import Traced
from clearwing.array.tracer import Tracer
from clearwing.ir.graph import Value
from clearwing.ir.types import DType
from clearwing.support.errors import Unsupported
from clearwing.symbolic import IndexMap, product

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


def is_short_list(a: Any) -> bool:
    return isinstance(size := product(a.dims), int) and size <= _LONGEST_LIST


@implements(method("tolist"))
def tolist(a: Any) -> Any:
    if not is_short_list(a):
        raise NotNative("`tolist` is compiled only for small arrays of a fixed shape")
    return [tolist(row) for row in a] if a.dims else item(a)


def _refuse(name: str, /, *arguments: Any, **keywords: Any) -> None:
    raise Unsupported(f"`{name}` concerns the array object itself, and compiled code holds only its memory")


# A host call could not stand in for these, since it gets a new object over the same memory.
REFUSED = ("base", "ctypes", "data", "resize", "setflags")

for _name in REFUSED:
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
