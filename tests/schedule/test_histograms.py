"""Histograms with the same bins are filled as one, and a long `np.add.at` is a histogram."""

import numpy as np
import pytest

from clearwing.ir import ops
from clearwing.simplify import simplify
from tests.oracle import check
from tests.schedule.shapes import Scheduled, random

COUNT = 50_000
BINS = np.random.default_rng(0).integers(0, 90, COUNT)


def scatters_in(jitted):
    graph = simplify(jitted.dispatcher.variants[0].compilation.captured.graph)
    return sum(isinstance(node.op, ops.Scatter) for node in graph.body.walk())


WEIGHTS = {
    "columns": (lambda f, k: f[:, k], 1),
    "scaled": (lambda f, k: f[:, k] * np.sqrt(f[:, 0]), 4),
    "of a product": (lambda f, k: (f * f)[:, 3 - k] * f[0, k], 1),
    "gathered": (lambda f, k: f[:, k][BINS] - 1, 1),
    "uneven": (lambda f, k: f[:, k * k % 4], 4),
    "numbered": (lambda f, k: f[:, k] * k, 4),
}


@pytest.mark.parametrize("backend", ["native", "numpy", "xla"])
@pytest.mark.parametrize("name", WEIGHTS)
def test_columns_of_weights_are_added_as_rows(name, backend):
    weights, most = WEIGHTS[name]
    stacked = lambda i, f: np.stack([np.bincount(i % 100, weights(f, k), 100) for k in range(4)], axis=1)
    assert scatters_in(check(stacked, BINS, np.rint(random(COUNT, 4)), backend=backend, exact=False)) <= most


def test_each_histogram_is_still_an_array_of_its_own():
    def apart(i, f):
        first, second, *others = (np.bincount(i, f[:, k]) for k in range(5))
        first += 1
        return first, second, sum(others)

    check(apart, BINS, np.rint(random(COUNT, 5)))


def test_a_column_that_is_not_there_is_an_error():
    function = lambda i, f: sum(np.bincount(i, f[:, k]) for k in range(4))
    for width in (5, 6, 4, 3, 0):
        function = check(function, BINS, np.rint(random(COUNT, width)), raises=...)


def add_at(target, indices, amounts):
    np.add.at(target, indices, amounts)


@pytest.mark.parametrize("row", [(), (3,)])
def test_a_long_sum_at_indices_is_shared_and_leaves_other_bins_alone(row):
    target = np.full((100, *row), -0.0)
    assert Scheduled(add_at, target, BINS - 45, np.rint(random(COUNT, *row))).parallel_loops


@pytest.mark.parametrize(("count", "dtype"), [(COUNT, np.float32), (1000, np.float64)])
def test_singles_and_short_sums_keep_their_order(count, dtype):
    check(add_at, random(100, dtype=dtype), BINS[:count], random(count, dtype=dtype), exact=True)
