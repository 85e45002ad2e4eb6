"""Functions that are native only in the CPU's loops."""

import numpy as np
import pytest

from tests.array.functions.cases import arguments_of, host_calls, table
from tests.oracle import check


@table(
    lambda mask: (np.packbits(mask), np.packbits(mask, 0, "little")),
    lambda ints: (np.packbits(np.tile(ints, 4), -1), np.packbits(ints[0, 0])),
    lambda pixels: (np.unpackbits(pixels), np.unpackbits(pixels, 0), np.unpackbits(pixels, 1, bitorder="little")),
    lambda v, w, m: (np.polyfit(w, v, 3), np.polyfit(w, m.T, 1), np.polyfit(np.arange(len(v)), v, 0)),
    lambda m, cube, none: (np.linalg.pinv(m), np.linalg.pinv(cube, 0.4), np.linalg.pinv(m[:0])),
    lambda ints: (np.unique(ints[:, :2] // 4, True, True, True, axis=0), np.unique(ints[ints[:, 0] > 9, :3], axis=-2)),
    lambda m, n: [(np.median(m[m > cut]), np.quantile(m[m > cut], [0.2, 0.9])) for cut in (0, m.max() - 1e-9)],
)
def test_it_is_native(program):
    jitted = check(program, *arguments_of(program), backend="native")
    assert not host_calls(jitted)
    check(program, *arguments_of(program, order="F"), backend="native")
    check(jitted, *arguments_of(program, 9))


def test_a_badly_conditioned_fit_has_numpys_bits():
    x = np.linspace(3, 4, 500)
    check(lambda x, y: np.polyfit(x, y, 7), x, np.sin(9 * x), exact=True, backend="native")


def test_a_fit_of_too_low_a_rank_warns():
    fit = lambda x: np.polyfit(x, x, 3)
    jitted = check(fit, np.arange(5.0), backend="native")
    with pytest.warns(np.exceptions.RankWarning):
        found = jitted(np.ones(5))
    with pytest.warns(np.exceptions.RankWarning):
        np.testing.assert_array_equal(found, fit(np.ones(5)))


@pytest.mark.parametrize("dtype", "dfBlL")
@pytest.mark.parametrize("q", [0, 0.3, 1.0, [0.99, 0.01, 0.01, 0.5], [[0.1], [0.2]], np.linspace(0, 1, 21)])
def test_quantiles_of_long_lines(dtype, q):
    a = np.random.default_rng(0).uniform(1, 200, (3, 5001)).astype(dtype)
    if a.dtype.kind == "f":
        a[1, 77] = np.nan

    def statistics(a, q):
        quantiles = np.quantile(a, q, axis=1), np.quantile(a[2], q), np.quantile(a.T, q, 0, keepdims=True)
        return quantiles, np.median(a), np.median(a[:, 1:], axis=1), np.median(a[0][a[0] > 9])

    check(statistics, a, np.array(q, float), exact=True, backend="native")


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_quantiles_of_what_turns_out_empty():
    check(lambda x: np.median(x[x > 9]), np.arange(5.0), backend="native")
    check(lambda x: np.quantile(x[x > 9], 0.5), np.arange(5.0), raises=..., backend="native")


def test_one_item_is_deleted_from_a_long_axis():
    without = lambda a, k: (np.delete(a, k, 0), np.delete(a.T, k, 1), np.delete(a[:, 0], [k]))
    for k in (0, 7, 29, -1, -30):
        without = check(without, np.arange(60).reshape(30, 2), k, backend="native")
    check(without, np.arange(60).reshape(30, 2), 30, raises=IndexError)
