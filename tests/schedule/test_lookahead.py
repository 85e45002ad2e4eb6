"""Products of a matrix and each trip's vector, whose settled terms are found for many trips at once."""

import numpy as np
import pytest

import clearwing as cw
from clearwing.loops import statements as st
from tests.fuzz.tuning import tuned
from tests.oracle import check
from tests.schedule.shapes import Scheduled, random


def looks_ahead(program):
    return any(isinstance(step, st.Assign) and step.symbol.name == "since" for step in program.body.walk())


def operands(n, dtype=float):
    a = random(n, n)
    return (a + a.T + 20 * n * np.eye(n)).astype(dtype), random(n, n + 3, dtype=dtype)


def forward(a, b):
    x = np.empty_like(b)
    for i in range(len(a)):
        x[i] = (b[i] + a[i, :i] @ x[:i]) / a[i, i]
    return x


def backward(a, b):
    for i in reversed(range(len(a))):
        b[i] += np.dot(a[i, i + 1 :], b[i + 1 :])
        b[i] /= a[i, i]


def cholesky(a, b):
    low = np.zeros_like(a)
    for j in range(len(a)):
        low[j, j] = np.sqrt(a[j, j] - low[j, :j] @ low[j, :j])
        low[j + 1 :, j] = (a[j + 1 :, j] - low[j + 1 :, :j] @ low[j, :j]) / low[j, j]
    return low


def crout(a, b):
    for k in range(len(a)):
        a[k, k:] -= a[k, :k] @ a[:k, k:]
        a[k + 1 :, k] = (a[k + 1 :, k] - a[k + 1 :, :k] @ a[:k, k]) / a[k, k]


def scaled(a, b):
    low, d = np.eye(len(a)), np.zeros(len(a))
    for j in range(len(a)):
        v = low[j, :j] * d[:j]
        d[j] = a[j, j] - low[j, :j] @ v
        low[j + 1 :, j] = (a[j + 1 :, j] - low[j + 1 :, :j] @ v) / d[j]
    return low, d


def widening(a, b):
    x = np.zeros_like(a)
    for i in range(len(a)):
        x[i, i] = 1 / a[i, i]
        x[i, :i] = a[i, :i] @ x[:i, :i] * x[i, i]
    return x


def recurrent(a, b):
    state = np.zeros(len(a))
    for t in range(b.shape[1]):
        state = np.sqrt(state + a @ b[:, t])
    return state


def stops_early(a, b):
    for i in range(len(a)):
        b[i] += a[i, :i] @ b[:i] / a[i, i]
        if 3 * i > 2 * len(a) + b[i, 0]:
            break


def loses_terms(a, b):
    for i in range(len(a)):
        for j in range(b.shape[1]):
            b[i, j] += np.dot(a[i + 1 :, i], b[i + 1 :, j])


@pytest.mark.parametrize(
    "function", [forward, backward, cholesky, crout, scaled, widening, recurrent, stops_early, loses_terms]
)
def test_settled_terms_are_found_ahead(function):
    scheduled = Scheduled(function, *operands(203))
    check(scheduled.jitted, *operands(210))
    assert all(looks_ahead(each.compilation.product("schedule")) for each in scheduled.jitted.dispatcher.variants)
    for n in (257, 64, 33, 2):
        check(scheduled.jitted, *operands(n))


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
def test_other_dtypes(dtype):
    assert looks_ahead(Scheduled(forward, *operands(260, dtype)).program)


@pytest.mark.parametrize("width", [1, 2, 3, 10])
def test_a_window_that_slides_may_be_shorter_than_a_run(width):
    def slide(a, b):
        for i in range(width + 1, len(a)):
            b[i] += a[i, i - width - 1 : i] @ b[i - width - 1 : i] / a[i, i]

    with tuned(["loops.lookahead"], None):
        assert looks_ahead(Scheduled(slide, *operands(70)).program)


def test_a_small_system_is_left_as_it_is():
    assert not looks_ahead(Scheduled(forward, *operands(60)).program)


def test_what_is_not_set_yet_reaches_no_result():
    def over_nans(a):
        x = np.full_like(a, np.nan)
        for i in range(len(a)):
            x[i, :i] = a[i, :i] @ x[:i, :i] / a[i, i]
            x[: i + 1, i] = 1
        return x

    a, _ = operands(203)
    assert np.isfinite(cw.jit(over_nans, strict=True)(a)).all()
    check(over_nans, a)


def changes_the_matrix(a, b):
    for i in range(len(a)):
        b[i] += a[i, :i] @ b[:i] / a[i, i]
        b[i // 2] *= 0.5


def changes_the_last_row(a, b):
    for i in range(1, len(a)):
        b[i] += a[i, : i + 1] @ b[: i + 1] / a[i, i]


def changes_a_later_vector(a, b):
    for i in range(len(a) - 1):
        b[i] += a[i, :i] @ b[:i] / a[i, i]
        a[i + 1, 0] = b[i, 0]


@pytest.mark.parametrize("function", [changes_the_matrix, changes_the_last_row, changes_a_later_vector])
def test_terms_that_may_yet_change_wait_for_their_trip(function):
    with tuned(["loops.lookahead"], None):
        assert not looks_ahead(Scheduled(function, *operands(70)).program)
