"""The forms that sorts, quantiles and searches take on the CPU."""

import itertools

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from clearwing.array.functions.sorting import exchanges
from clearwing.ir import ops
from tests.array.harness import DTYPES, Traces, agree, layouts, numbers, special
from tests.oracle import check

RANDOM = np.random.default_rng(0)


def calls_numpy_always(function, *args):
    return any(isinstance(node.op, ops.Call) for node in Traces(function, args).graph.body.nodes)


@pytest.mark.parametrize("count", range(1, 65))
def test_the_network_sorts(count):
    if count <= 12:  # A network that sorts all zeros and ones sorts anything.
        wires = np.array(list(itertools.product([0, 1], repeat=count))).T
    else:
        wires = RANDOM.random((count, 300))
    for low, high in exchanges(count):
        wires[[low, high]] = np.minimum(wires[low], wires[high]), np.maximum(wires[low], wires[high])
    assert (wires[1:] >= wires[:-1]).all()


@pytest.mark.parametrize("function", [np.sort, np.argsort])
@pytest.mark.parametrize("kind", [None, "stable"])
def test_short_sorts(function, kind):
    assert not calls_numpy_always(lambda a: function(a, kind=kind), numbers(12))
    for dtype in DTYPES:
        for values in special(dtype), np.tile(special(dtype)[2:], 2), special(dtype)[2:], numbers(1, dtype=dtype):
            agree(lambda a: function(a, kind=kind), values, modes=(False,), exact=True)
    for array, axis in itertools.product(layouts(2, 3, 4), (0, 1, -1, None)):
        agree(lambda a: function(a, axis, kind), array, modes=(False,))


@pytest.mark.parametrize("skips", ["", "nan"])
@pytest.mark.parametrize("length", [1, 2, 5, 40])
def test_medians_and_quantiles(skips, length):
    median, quantile, percentile = (getattr(np, skips + name) for name in ("median", "quantile", "percentile"))

    def statistics(a, q):
        return median(a, 1), quantile(a, q, 1), percentile(a, [0, 35, 50, 100], 1), quantile(a, 1.0), median(a[0])

    holes = np.where(RANDOM.random((6, length)) < 0.3, np.nan, RANDOM.standard_normal((6, length)))
    holes[1] = np.nan
    assert length > 32 or not calls_numpy_always(statistics, holes, 0.3)
    arrays = [holes, *(RANDOM.choice(special(dtype), (6, length)) for dtype in ("f8", "i1", "u8"))]
    for array in arrays:
        agree(statistics, array, 0.7, exact=True, may_refuse=length == 1)
    agree(lambda a: median(a, 1), holes.astype("f4"), exact=True)
    agree(lambda a, q: quantile(a, q), holes, 1.5, modes=(False,))


@pytest.mark.parametrize("function", [np.median, np.nanmedian, np.quantile, np.nanquantile])
def test_layouts_of_quantiles(function):
    fractions = [()] if "median" in function.__name__ else [(0.4,), ([0.2, 0.9],)]
    for array, axis, q in itertools.product(layouts(2, 3, 4)[:3], (0, (2, 0), None), fractions):
        for keepdims in False, True:
            agree(lambda a: function(a, *q, axis=axis, keepdims=keepdims), array, modes=(False,))


def test_a_median_filter():
    pixels = RANDOM.integers(0, 256, (20, 40), np.uint8)
    check(lambda a: np.median(sliding_window_view(a, (3, 3)), axis=(-2, -1)), pixels)


def test_ranks_in_a_loop():
    def ranks(table):
        out = np.empty(table.shape, int)
        for row in range(len(table)):
            out[row] = table[row].argsort().argsort()
        return out

    check(ranks, RANDOM.integers(0, 60, (30, 12)) / 2)


def test_evenly_spaced_tables():
    for table in np.linspace(-1, 1, 41), np.arange(40, dtype="i1") * 3, np.full(40, 0.5), np.arange(40) + 2**60:
        keys = RANDOM.choice(np.concatenate([table, table + 1, special(table.dtype)]), 400)
        agree(lambda a, v: (np.searchsorted(a, v), np.searchsorted(a, v, "right")), table, keys)


def test_keys_that_come_in_small_steps():
    def search(keys, xp, fp):
        return np.searchsorted(xp, keys), np.searchsorted(xp, keys, "right"), np.interp(keys, xp, fp, -1.0)

    for length in 50, 50, 200, 1, 3:
        xp, fp = np.sort(RANDOM.integers(0, 99, length)) / 2, RANDOM.choice([*range(20), np.inf, np.nan], length)
        ramp = np.linspace(-2, 52, 2161)
        rough = np.concatenate([ramp[:300], RANDOM.choice([*xp, *special(float)], 500), ramp[::-1], ramp[::40]])
        for keys in rough, RANDOM.permutation(rough):
            search = check(search, keys, xp, fp, exact=True)
    check(search.py_func, np.linspace(-1, 2, 300), np.linspace(0, 1, 2000), RANDOM.random(2000), exact=True)


@pytest.mark.parametrize(("first", "second", "sorts"), [(0, 0, 1), (-1, 1, 1), (0, 1, 2)])
def test_ranks_take_one_sort(first, second, sorts):
    def ranks(x):
        return x.argsort(first).argsort(second)

    graph = check(ranks, np.sin(np.arange(2000.0)).reshape(50, 40).T).dispatcher.variants[0].compilation.captured.graph
    assert sum(isinstance(node.op, ops.Call) for node in graph.body.walk()) == sorts
