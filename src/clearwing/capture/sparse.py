"""Products with SciPy's compressed sparse matrices that existed before the call, as loops over their arrays."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from clearwing.array.tracer import Tracer
from clearwing.capture import prelude
from clearwing.capture.context import Context, Site
from clearwing.capture.signals import Restart
from clearwing.capture.values import Symbolic

_TRANSPOSES = {"csr_array": "csc_array", "csr_matrix": "csc_matrix"}
_TRANSPOSES |= {columns: rows for rows, columns in _TRANSPOSES.items()}


@dataclass(eq=False, repr=False)
class Transposed(Symbolic):
    """`matrix.T`, for as long as it is only multiplied."""

    matrix: Any
    site: Site

    @property
    def python_type(self) -> type:
        return getattr(sys.modules["scipy.sparse"], _TRANSPOSES[type(self.matrix).__name__])  # type: ignore[no-any-return]

    def refuse(self, context: Context, what_happens: str) -> NoReturn:
        context.lessons.host_calls.add(self.site)
        raise Restart


def is_compressed(context: Context, value: Any) -> bool:
    kind = type(value)
    is_scipys = kind.__name__ in _TRANSPOSES and getattr(sys.modules.get("scipy.sparse"), kind.__name__, None) is kind
    is_steady = context.boundary.is_external(value) and id(value) not in context.lessons.live_objects
    return is_scipys and is_steady and context.is_for_cpu


def guard_form(context: Context, numerical: Any) -> None:
    """Guards what the types of an object's answers follow from: a matrix's rank and dtype, or else its identity."""
    if is_compressed(context, numerical):
        for name in ("shape", "data"):
            context.attribute(numerical, name)
    else:
        context.boundary.pin(numerical)


def transposed(context: Context, matrix: Any) -> Transposed | None:
    if not is_compressed(context, matrix) or context.site in context.lessons.host_calls:
        return None
    site = context.site
    return Transposed(matrix, site) if len(context.attribute(matrix, "shape")) == 2 else None


def product(context: Context, name: str, left: Any, right: Any) -> Any:
    """What an operator or a method gives, or `NotImplemented` unless it multiplies such a matrix by an array."""
    matrix = left.matrix if isinstance(left, Transposed) else left
    if not (isinstance(right, Tracer) and right.ndim in (1, 2) and is_compressed(context, matrix)):
        return NotImplemented
    family, _, flavour = type(matrix).__name__.partition("_")
    if name not in ("matmul", "dot") and (name, flavour) != ("mul", "matrix"):
        return NotImplemented
    shape, *arrays = (context.attribute(matrix, part) for part in ("shape", "data", "indices", "indptr"))
    if len(shape) != 2 or (dtype := np.result_type(arrays[0].element, right.element)).char not in "fdFD":
        return NotImplemented
    is_flipped = left is not matrix
    shape, is_by_rows = shape[::-1] if is_flipped else shape, (family == "csr") != is_flipped
    return context.call(prelude.sparse_product, shape, is_by_rows, *arrays, right, dtype)
