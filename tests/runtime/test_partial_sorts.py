"""Sorts of one end of each line against NumPy's whole ones."""

import numpy as np
import pytest

from clearwing.runtime import partial_sorts
from tests.oracle import check

RNG = np.random.default_rng(4)
SHAPE = (70, 100)


def sprinkled(*values):
    return np.where(RNG.random(SHAPE) < 0.02, RNG.choice(values, SHAPE), RNG.random(SHAPE))


LINES = {
    "distinct": RNG.standard_normal(SHAPE),
    "single": RNG.standard_normal(SHAPE).astype(np.float32, order="F"),
    "some ties": np.round(RNG.standard_normal(SHAPE), 2),
    "only ties": np.round(RNG.random(SHAPE)),
    "zeros": sprinkled(0.0, -0.0),
    "special": sprinkled(np.nan, np.inf, -np.inf),
}


@pytest.mark.parametrize("name", LINES)
@pytest.mark.parametrize("function", ["sort", "argsort"])
@pytest.mark.parametrize("kind", [{}, {"kind": "stable"}])
def test_the_end_is_that_of_the_whole_sort(name, function, kind):
    for axis, count, at_end in [(1, 5, False), (1, 1, True), (0, 8, True), (0, 2, False), (1, 60, False)]:
        end = (*[slice(None)] * axis, slice(-count, None) if at_end else slice(count))
        found = getattr(partial_sorts, function)(LINES[name], count, axis=axis, at_end=at_end, **kind)[end]
        wanted = getattr(np, function)(LINES[name], axis, **kind)[end]
        np.testing.assert_array_equal(found, wanted, strict=True)
        np.testing.assert_array_equal(np.signbit(found), np.signbit(wanted))


def nearest(d, k):
    return np.argsort(d, axis=1)[:, :k] * 1


def largest(d, k):
    return np.argsort(d.ravel())[::-1][:k] * 1


def gap(d, k):
    ordered = np.sort(d, axis=0)
    return ordered[-1] - ordered[-k - 1]


def both_ends(d, k):
    ordered = np.sort(d, axis=1)
    return ordered[:, :k].sum(axis=1) - ordered[:, -1]


@pytest.mark.parametrize(
    ("function", "is_partial"), [(nearest, True), (largest, True), (gap, True), (both_ends, False)]
)
def test_compiled_code_sorts_only_the_end_that_it_uses(function, is_partial, monkeypatch):
    ends, original = [], partial_sorts._places
    monkeypatch.setattr(partial_sorts, "_places", lambda *arguments: ends.append(arguments) or original(*arguments))
    jitted = check(function, LINES["some ties"], 3, backend="native", cache=False)
    assert bool(ends) == is_partial
    for rows, k in [(65, 4), (70, 0), (66, 60), (9, 2)]:
        check(jitted, LINES["distinct"][:rows], k)
