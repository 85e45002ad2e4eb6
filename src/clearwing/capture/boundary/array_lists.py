"""Long lists of arrays, or of tuples with arrays, whose items compiled code fetches as it comes to them."""

from __future__ import annotations

from collections.abc import Sequence
from operator import attrgetter
from typing import Any, TypeAlias

import numpy as np

from clearwing.array.scalars import PYTHON_DTYPES
from clearwing.ir.types import DType
from clearwing.support.frozen import frozen
from clearwing.symbolic import Dim


@frozen(slots=True)
class ArrayForm:
    """Writeable arrays in C order. `alike` says of each axis whether all have one extent along it."""

    dtype: DType
    alike: tuple[bool, ...]


Form: TypeAlias = ArrayForm | type | tuple[ArrayForm | type, ...]
"""What the items have in common. A type is that of a number."""


@frozen(slots=True)
class Extents:
    """An `ArrayForm` in one capture: the extents that are `known` to be alike, and a `typical` one for each axis."""

    dtype: DType
    known: tuple[Dim | None, ...]
    typical: tuple[int, ...]


def form_of(items: Sequence[Any]) -> Form | None:
    """None unless the items hold arrays, and have a form."""
    if set(map(type, items)) != {tuple}:
        return _of_arrays(items)
    if len(set(map(len, items))) > 1:
        return None
    columns = list(zip(*items))
    forms = tuple(form for column in columns if (form := _of_arrays(column) or _of_numbers(column)))
    return forms if len(forms) == len(columns) and any(isinstance(form, ArrayForm) for form in forms) else None


def _of_arrays(items: Sequence[Any]) -> ArrayForm | None:
    if set(map(type, items)) != {np.ndarray} or not all(map(attrgetter("flags.carray"), items)):
        return None
    dtypes, shapes = (set(map(attrgetter(name), items)) for name in ("dtype", "shape"))
    if len(dtypes) > 1 or len(set(map(len, shapes))) > 1 or () in shapes or not is_numeric(dtype := dtypes.pop()):
        return None
    return ArrayForm(dtype, tuple(len(set(extents)) == 1 for extents in zip(*shapes)))


def _of_numbers(items: Sequence[Any]) -> type | None:
    kind, *others = set(map(type, items))
    is_number = kind in PYTHON_DTYPES or (issubclass(kind, np.generic) and is_numeric(items[0].dtype, kind))
    if others or not is_number or (kind is int and max(map(int.bit_length, items)) > 63):
        return None
    return kind


def is_numeric(dtype: DType, kind: type | None = None) -> bool:
    """Whether compiled code has the dtype, and a scalar of it is of this very `kind`."""
    return dtype.kind in "biufc" and dtype.char not in "gG" and kind in (None, dtype.type) and dtype.metadata is None
