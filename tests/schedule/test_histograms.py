"""Histograms with the same bins are filled as one, and some loops and scatters become histograms."""

import numpy as np
import pytest

from clearwing.ir import ops
from clearwing.loops import statements as st
from tests.oracle import check
from tests.schedule.shapes import Scheduled, random

COUNT = 50_000
BINS = np.random.default_rng(0).integers(0, 90, COUNT)


def scatters_in(made):
    return sum(isinstance(node.op, ops.Scatter) for node in made.program.graph.body.walk())


WEIGHTS = {
    "columns": (lambda f, k: f[:, k], 1),
    "scaled": (lambda f, k: f[:, k] * np.sqrt(f[:, 0]), 1),
    "of a product": (lambda f, k: (f * f)[:, 3 - k] * f[0, k], 1),
    "gathered": (lambda f, k: f[:, k][BINS] - 1, 1),
    "costly": (lambda f, k: np.sqrt(f[:, k]), 4),
    "uneven": (lambda f, k: f[:, k * k % 4], 4),
    "numbered": (lambda f, k: f[:, k] * k, 4),
}


@pytest.mark.parametrize("name", WEIGHTS)
def test_columns_of_weights_are_added_as_rows(name):
    weights, count = WEIGHTS[name]
    stacked = lambda i, f: np.stack([np.bincount(i, weights(f, k), 100) for k in range(4)], axis=1)
    assert scatters_in(Scheduled(stacked, BINS, np.rint(random(COUNT, 4)), exact=False)) == count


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
@pytest.mark.parametrize("math", ["default", "fast"])
def test_only_fast_math_shares_a_long_sum_at_indices(row, math):
    made = Scheduled(add_at, random(100, *row), BINS - 45, random(COUNT, *row), math=math, exact=math != "fast")
    tasks = (part for loop in made.parallel_loops for part in loop.body.walk())
    assert any(isinstance(part, st.Store) and part.combiner == "add" for part in tasks) == (math == "fast")


def test_a_sum_at_indices_may_be_short_or_sparse_in_a_later_call():
    function = add_at
    for count, bins in [(COUNT, 100), (COUNT - 1, 101), (1000, 100), (5000, 9000), (0, 0)]:
        function = check(function, random(bins), BINS[:count], random(count), math="fast")


def by_group(x, labels, count):
    sizes, means, tops = np.zeros(count, int), np.zeros((count, x.shape[1]), x.dtype), np.zeros(count, x.dtype)
    for k in range(1, count + 1):
        own = labels == k
        sizes[k - 1] = np.count_nonzero(own)
        if own.any():
            means[k - 1], tops[k - 1] = x[own].mean(axis=0), x[own].max()
    return sizes, means, tops


@pytest.mark.parametrize(("dtype", "label"), [("f8", "i8"), ("f4", "i4"), ("i8", "u1")])
def test_a_loop_over_groups_goes_through_the_rows_once(dtype, label):
    x = random(COUNT, 4, dtype=dtype)
    x[np.flatnonzero(BINS == 3)[0]] = np.nan if dtype != "i8" else 99
    made = Scheduled(by_group, x, BINS.astype(label), 70, exact=False)
    inside = (part for loop in made.all(st.For) if loop.written for part in loop.body.walk())
    assert all(part.typical_trips < 100 for part in inside if isinstance(part, st.For))
    for rows, count in [(5000, 100), (6000, 3), (1, 20), (0, 20), (300, 0)]:
        check(made.jitted, x[:rows], BINS[:rows].astype(label), count, exact=False)


def relabelled(x, labels):
    totals = np.zeros(40)
    for k in range(40):
        totals[k] = x[labels == k].sum()
        labels[k] = k + 1
    return totals


def rescaled(x, labels):
    totals = np.zeros(40)
    for k in range(40):
        totals[k] = (x * k)[labels == k].sum() + x[labels == 2 * k].sum() + x[labels == 39 - k].sum()
        x[k] = 0
    return totals


@pytest.mark.parametrize("function", [relabelled, rescaled])
def test_groups_that_change_are_found_in_each_trip(function):
    check(function, np.rint(random(COUNT)), BINS)


def sums_by_group(x, labels, count):
    totals = np.zeros(16)
    for k in range(count):
        totals[k] = x[labels == k].sum()
    return totals


@pytest.mark.parametrize("shape", [(2_000_001,), (300, 1001), (100_000, 3)])
def test_the_sum_of_a_large_group_is_as_accurate_as_numpys(shape):
    labels = np.zeros(shape[: 1 + (shape[-1] > 3)], int)
    labels[:40] = 3
    check(sums_by_group, np.full(shape, 0.1), labels, 16, exact=False)


def test_a_stray_label_does_not_make_a_huge_table():
    function = lambda x, labels: sums_by_group(x, labels, labels.max() + 1 + len(x) // 500)
    function = check(function, random(5000), BINS[:5000] % 6, exact=False)
    check(function, random(5000), np.r_[10**13, BINS[:4999] % 6], raises=IndexError)
    function = sums_by_group
    for rows, count in [(5000, 16), (4000, 15), (5, 16), (0, 16)]:
        function = check(function, random(rows), BINS[:rows] % 16, count, exact=False)


def by_key(x, labels, keys):
    return np.array([(x[labels == key].sum(), (labels == key).sum()) for key in keys])


@pytest.mark.parametrize("first", [0, -40, 2**63 - 100, -(2**63)])
@pytest.mark.parametrize("step", [1, 10**9])
def test_the_data_may_say_which_groups_there_are(first, step):
    labels = BINS * step + first
    made = Scheduled(by_key, random(COUNT), labels, np.r_[np.unique(labels)[::-1], 99, -(2**63)], exact=False)
    assert any(isinstance(node.op, ops.Scatter) for node in made.program.graph.body.nodes)
    for rows in 3000, 1, 0:
        check(made.jitted, random(rows), labels[:rows], labels[:20], exact=False)


def test_a_reduction_skips_the_rows_of_other_groups():
    x = random(COUNT, 12)
    x[np.flatnonzero(BINS == 3)[0]] = np.nan
    made = Scheduled(lambda x, labels: np.array([x[labels == k].var(axis=0) for k in range(90)]), x, BINS)
    branches = (part for part in made.all(st.If) if not part.is_check)
    assert any(isinstance(step, st.Store) and step.combiner for part in branches for step in part.then.walk())


@pytest.mark.parametrize("dtype", ["f8", "f4", "i2"])
@pytest.mark.parametrize(("bins", "span"), [(7, (0.1, 0.8)), (300, (-1e3, 1e3 / 3)), (10, (1e3, 1e3 + 1)), (1, (0, 5))])
def test_a_sample_beside_an_edge_falls_as_in_numpy(dtype, bins, span):
    edges = np.linspace(*span, bins + 1).astype(dtype)
    beside = [np.nextafter(edges, edges + step).astype(dtype) for step in (-1, 0, 1)]
    samples = np.tile(np.concatenate(beside), 30_000 // bins)
    check(lambda x: np.histogram(x, bins), samples)
    samples[5:8] = (np.nan, np.inf, -np.inf) if dtype != "i2" else 0
    check(lambda x, low, high: np.histogram(x, bins, (low, high)), samples, *span)
