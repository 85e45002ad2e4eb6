"""Large temporaries that are read after a reduction are computed again, if they are cheap and their inputs last."""

import numpy as np

from tests.schedule.shapes import Scheduled, random

N = 400


def tables(made):
    return sum(size >= N * N for size in made.heap_sizes)


def test_only_the_costly_table_stays_in_memory():
    def screened(x):
        e = np.exp(-np.abs(x[:, None] - x))
        weights = e / (1 + x)
        totals = weights.sum(axis=1)
        return (weights * totals + e / totals).sum(axis=1)

    assert tables(Scheduled(screened, random(N))) == 1


def test_a_table_stays_if_its_input_changes():
    def overwritten(x):
        weights = x[:, None] / (1 + x)
        totals = weights.sum(axis=1)
        x += totals.max()
        return (weights * totals * x).sum(axis=1)

    assert tables(Scheduled(overwritten, random(N))) == 1


def test_a_table_stays_if_its_own_sweep_changes_its_input():
    def halved(a):
        before = a * 3
        a *= 0.5
        return (before / (before + a).sum()).sum(axis=1)

    assert tables(Scheduled(halved, random(N, N))) == 1


def test_products_of_a_few_components_take_no_memory():
    def projected(x, v):
        along = np.einsum("ijk,jk->ij", x[:, None] - x, v)
        totals = (along**2).sum(axis=1)
        return (along * totals).max(axis=1)

    assert tables(Scheduled(projected, random(N, 3), random(N, 3) / 2)) == 0


def test_rows_are_picked_again_from_a_table_that_is_stored_anyway():
    def twice(a, left, right):
        table = np.exp(-a)
        x, y = table[left], table[right]
        return (x * y - (x + y).mean() * (x - y)).sum(axis=1)

    picks = np.random.default_rng(0).integers(0, N, (2, 4 * N))
    assert max(Scheduled(twice, random(N, N), *picks).heap_sizes) == N * N
