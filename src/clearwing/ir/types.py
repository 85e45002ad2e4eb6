"""The types of graph values."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

from clearwing.support.frozen import frozen
from clearwing.symbolic import Dim, Shape, product

DType: TypeAlias = np.dtype[Any]

BOOL: DType = np.dtype(np.bool_)
INT32: DType = np.dtype(np.int32)
INT64: DType = np.dtype(np.int64)
FLOAT16: DType = np.dtype(np.float16)
FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)


def real_dtype(dtype: DType) -> DType:
    """The dtype of each part of a complex number. Any other dtype is its own."""
    return np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype


@frozen(slots=True)
class Tensor:
    """An immutable array with no layout, in native byte order. With no axes it is a scalar."""

    dtype: DType
    shape: Shape = ()

    @property
    def size(self) -> Dim:
        return product(self.shape)


@frozen(slots=True)
class Ref:
    """A strided view of a buffer, which is what an `ndarray` is. Strides count elements.

    The stride of an axis of one element means nothing. `dtype` may be byte-swapped: reads and
    writes convert.
    """

    dtype: DType
    shape: Shape
    strides: Shape

    @property
    def size(self) -> Dim:
        return product(self.shape)

    @property
    def contents(self) -> Tensor:
        return Tensor(self.dtype if self.dtype.isnative else self.dtype.newbyteorder(), self.shape)


@frozen(slots=True)
class Opaque:
    """A Python object, which only host calls can use."""


Type: TypeAlias = Tensor | Ref | Opaque


def dims_of(type_: Type) -> Shape:
    """The extents and then the strides that a type mentions."""
    match type_:
        case Tensor():
            return type_.shape
        case Ref():
            return type_.shape + type_.strides
        case Opaque():
            return ()
