"""Where the plain function cannot take over, a handler that may have to run is refused."""

import dask.array as da
import numpy as np
import pytest

import clearwing as cw

X = np.arange(4.0)


def lookup(x, i):
    try:
        while x[i] < 2:
            i += 1
        return x[i]
    except IndexError:
        return np.float64(-1)


def scaled(x, table, i):
    return x * lookup(table, i[0])


@pytest.mark.parametrize(
    "attempt",
    [
        lambda i: cw.trace(scaled)(X, X, i),
        lambda i: cw.to_jax(scaled)(X, X, i),
        lambda i: cw.jit(scaled)(da.from_array(X), X, i),
        lambda i: cw.func(lookup)(X, i[0]),
    ],
    ids=["trace", "to_jax", "dask", "func"],
)
def test_a_handler_is_refused(attempt):
    with pytest.raises(cw.Unsupported, match=r"test_handlers.py:14: .*`except` may have to run"):
        attempt(np.array([9]))
