"""The `linalg` extension of the standard."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from clearwing.array.convert import as_array
from clearwing.array.namespace.departures import settled
from clearwing.array.registry import call

_FUNCTIONS = """
    cholesky cross det diagonal eig eigh eigvals eigvalsh inv matmul matrix_norm matrix_power matrix_rank
    matrix_transpose outer qr slogdet solve svdvals tensordot vecdot vector_norm
"""

globals().update({name: functools.partial(call, getattr(np.linalg, name)) for name in _FUNCTIONS.split()})

LinAlgError = np.linalg.LinAlgError


def pinv(x: Any, /, *, rtol: Any = None) -> Any:
    return call(np.linalg.pinv, x, rtol=rtol)


def svd(x: Any, /, *, full_matrices: bool = True) -> Any:
    """The number of singular values is settled, which leaves the rows of a masked matrix free to vary."""
    found = call(np.linalg.svd, x, full_matrices)
    if full_matrices or isinstance(found.S.dims[-1], int):
        return found
    return found._make([settled(found.U, -1), settled(found.S, -1), settled(found.Vh, -2)])


def trace(x: Any, /, *, offset: int = 0, dtype: Any = None) -> Any:
    return as_array(call(np.linalg.trace, x, offset=offset, dtype=dtype))
