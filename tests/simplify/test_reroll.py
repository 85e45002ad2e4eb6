"""Concatenations whose parts do the same work become loops."""

import numpy as np
import pytest

from clearwing.ir import ops
from clearwing.simplify import simplify
from tests.oracle import check

RNG = np.random.default_rng(0)
X, WEIGHTS = RNG.random((12, 40)), RNG.random((5, 40, 8))


def attend(q, scale=1.0):
    e = np.exp(q @ q.T * scale - 9)
    return e / e.sum(axis=1, keepdims=True) @ q


def slices(x, w):
    return np.hstack([attend(q) for q in np.split(2 * x, 5, axis=1)[::-1]])


def numbers_of_their_own(x, w):
    return np.stack([attend(x[:, k : k + 8], 0.3 / (k + 1)) for k in (0, 1, 2, 3)])


def arrays_of_their_own(x, w):
    return np.concatenate([attend(x @ (own / 20)) for own in w])


def uneven_slices(x, w):
    return np.hstack([attend(2 * x[:, k : k + 8]) for k in (0, 1, 4, 9)])


def one_part_used_again(x, w):
    parts = [attend(q) for q in np.split(x, 5, axis=1)]
    return np.hstack(parts), parts[2] + 1


def one_part_differs(x, w):
    return np.hstack([attend(q if k != 3 else -q) for k, q in enumerate(np.split(x, 5, axis=1))])


def written_meanwhile(x, w):
    parts = []
    for q in np.split(x, 5, axis=1):
        parts.append(attend(q))
        x *= 0.5
    return np.hstack(parts)


def products(jitted):
    graph = simplify(jitted.dispatcher.variants[0].compilation.captured.graph)
    return sum(isinstance(node.op, ops.Contract) for node in graph.body.walk())


@pytest.mark.parametrize("function", [slices, numbers_of_their_own, arrays_of_their_own, uneven_slices])
def test_equal_parts_are_compiled_once(function):
    assert products(check(function, X, [own.copy() for own in WEIGHTS])) <= 3


@pytest.mark.parametrize("function", [one_part_used_again, one_part_differs, written_meanwhile])
def test_other_parts_stay_apart(function):
    assert products(check(function, X, WEIGHTS, backend="_evaluator")) == 10


def test_the_slices_may_have_run_time_sizes():
    jitted = check(slices, X, 0)
    for rows, columns in ((11, 35), (14, 50)):
        check(jitted, RNG.random((rows, columns)), 0)
