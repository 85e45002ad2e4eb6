"""Each normal form is one object, however it was reached."""

import pickle

import numpy as np

from clearwing.ir.evaluate import compute_reindex
from clearwing.symbolic import IndexMap, Symbol, axes_in, axis, floor_divide, minimum

N, M = Symbol("n", 1, 100), Symbol("m", 1, 100)


def test_equal_expressions_are_the_same_object():
    assert (N + 1) * (M - 2) is M * N - 2 - 2 * N + M
    assert minimum(N, M + 1) is minimum(1 + M, N) and (N + M) - M is N


def test_an_expression_is_made_anew_by_pickling():
    def expression(n, m):
        return floor_divide(n * m + axis(2), 3) - 2 * n

    m, n, restored = pickle.loads(pickle.dumps((M, N, expression(N, M))))
    assert n is not N and restored is expression(n, m) and axes_in(restored) == [2]


def test_the_map_of_a_reshape():
    x = np.arange(24).reshape(2, 3, 4)
    assert compute_reindex(IndexMap.reshape(x.shape, (4, 6)), x).tolist() == x.reshape(4, 6).tolist()


def test_fractions_with_one_floor_have_one_form():
    n = Symbol("n")
    assert floor_divide(8 * n + 7, 16) is floor_divide(n, 2)
    assert floor_divide(6 * n - 1, 4) is floor_divide(3 * n - 1, 2)
    assert floor_divide(floor_divide(n, 2), 3) is floor_divide(n, 6)
