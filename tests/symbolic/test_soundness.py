"""Simplification keeps an expression's value, and what is proved about it is true, at every point of its range."""

import itertools
import operator

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from clearwing import symbolic
from clearwing.symbolic import IndexMap, Symbol, axis, evaluate, interval, maximum, minimum, nonnegative, substitute

N = Symbol("n", 1, 5)
K = Symbol("k", -4, 3)
J = Symbol("j", 0, N - 1)
M = Symbol("m", 0, J)
POINTS = [{N: n, K: k, J: j, M: m} for n in range(1, 6) for k in range(-4, 4) for j in range(n) for m in range(j + 1)]
COLUMNS = {symbol: np.array([point[symbol] for point in POINTS]) for symbol in (N, K, J, M)}

# Each operation on expressions, and on the arrays of their values.
ANY = [
    (operator.add, operator.add),
    (operator.sub, operator.sub),
    (operator.mul, operator.mul),
    (symbolic.minimum, np.minimum),
    (symbolic.maximum, np.maximum),
]
BY_POSITIVE = [
    (symbolic.floor_divide, operator.floordiv),
    (symbolic.modulo, operator.mod),
    (symbolic.wrap, lambda index, extent: np.where(index < 0, index + extent, index)),
]


def values(dim):
    return np.broadcast_to(evaluate(dim, COLUMNS.__getitem__), len(POINTS))


def leaves(dims):
    return st.sampled_from(dims).map(lambda dim: (dim, values(dim)))


def combine(operation, left, right):
    return operation[0](left[0], right[0]), operation[1](left[1], right[1])


POSITIVE = leaves([1, 2, 3, 4, N, 2 * N, N + 1, J + 1, N * N, N - J])
EXPRESSIONS = st.recursive(
    leaves([N, K, J, M, -2, -1, 0, 1, 2, 3]),
    lambda inner: (
        st.builds(combine, st.sampled_from(ANY), inner, inner)
        | st.builds(combine, st.sampled_from(BY_POSITIVE), inner, POSITIVE)
    ),
    max_leaves=7,
)


@settings(max_examples=400, deadline=None)
@given(EXPRESSIONS)
def test_value_bounds_and_proofs(expression):
    dim, expected = expression
    assert np.array_equal(values(dim), expected)
    low, high = interval(dim)
    assert low <= expected.min() and expected.max() <= high
    assert not nonnegative(dim - int(expected.min()) - 1)
    assert not nonnegative(int(expected.max()) - 1 - dim)


@settings(max_examples=150, deadline=None)
@given(EXPRESSIONS, st.sampled_from([-4, 0, 3, -J, M - 1, N - 2]))
def test_substitution(expression, replacement):
    columns = {**COLUMNS, K: values(replacement)}
    expected = np.broadcast_to(evaluate(expression[0], columns.__getitem__), len(POINTS))
    assert np.array_equal(values(substitute(expression[0], {K: replacement})), expected)


@settings(max_examples=300, deadline=None)
@given(EXPRESSIONS)
def test_slopes_bound_every_step(expression):
    dim, _ = expression
    least, most = symbolic.slopes(dim, K)
    steps = evaluate(dim, (COLUMNS | {K: COLUMNS[K] + 1}).__getitem__) - values(dim)
    assert np.all((least <= steps) & (steps <= most))


def test_proves_what_indexing_needs():
    assert symbolic.at_most(M, N - 1)
    assert symbolic.at_most(J * N + M, N * N - 1)
    assert symbolic.floor_divide(J * N + M, N) == J
    assert symbolic.modulo(J * N + M, N) == M
    assert symbolic.wrap(J - N, N) == J
    assert not symbolic.at_most(J + 1, N - 1)


def test_maps_compose_as_views_do():
    array = np.arange(24).reshape(4, 6)
    transposed = IndexMap.transpose((4, 6), (1, 0))
    both = transposed.after(IndexMap((3, 2), (5 - 2 * axis(0), axis(1) + 1)))
    view = array.T[::-2, 1:3]
    assert all(array[both(i, j)] == view[i, j] for i, j in itertools.product(range(3), range(2)))
    assert both.strides((6, 1)) == (view[0, 0], (-2, 6))
    assert IndexMap((4,), (symbolic.modulo(axis(0) + 1, 4),)).strides((1,)) is None


def test_a_clipped_window_is_no_longer_than_a_whole_one():
    i = Symbol("i", 0, 999)
    assert interval(i + 1 - maximum(i - 19, 0)) == (1, 20)
    assert interval(minimum(i + 4, 1000) - maximum(i - 3, 0))[1] == 7
