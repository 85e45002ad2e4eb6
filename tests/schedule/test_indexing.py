"""Indexing by tables, by time levels and by ragged stretches costs what plain slices would."""

import operator

import numpy as np
import pytest

import clearwing as cw
from clearwing.ir import ops
from clearwing.loops import statements as st
from clearwing.loops.terms import Apply, Position
from clearwing.simplify import simplify
from tests.oracle import check
from tests.schedule.shapes import Scheduled, random


def kinds_of_op(made):
    return {type(node.op) for node in simplify(made.compilation.captured.graph).body.walk()}


def on_a_grid(a):
    i = np.arange(1, len(a) - 1)
    a[np.ix_(i, i)] = a[np.ix_(i - 1, i)] + a[np.ix_(i + 1, i)]


def on_diagonals(a):
    i = np.arange(len(a))
    a[i, i] += a[i[::-1], i]
    a[i[1:], i[:0:-1]] = 7


def combined(a):
    np.subtract.at(a, np.arange(len(a))[::-1], a)


@pytest.mark.parametrize("backend", ["native", "numpy", "xla"])
@pytest.mark.parametrize("function", [on_a_grid, on_diagonals, combined])
def test_a_scatter_by_even_steps_is_a_write(function, backend):
    jitted = check(function, random(40, 40), backend=backend)
    graph = simplify(jitted.dispatcher.variants[0].compilation.captured.graph)
    assert not any(isinstance(node.op, ops.Scatter) for node in graph.body.walk())
    for size in (41, 3, 2):
        check(jitted, random(size, size))


@pytest.mark.parametrize(
    "positions", [lambda i: i // 2, lambda i: i * 0, lambda i: i[:9, None] + i[:9], lambda i: i + 1, lambda i: i - 1]
)
def test_a_scatter_that_repeats_wraps_or_overruns_stays_one(positions):
    def tally(a):
        np.add.at(a, positions(np.arange(len(a))), 1)

    check(tally, random(40), raises=...)


def joined(size):
    return np.r_[size - 1, 0 : size - 1]


def mended(size):
    following = np.arange(1, size + 1)
    following[-1] = 0
    return following


@pytest.mark.parametrize("neighbours", [joined, mended])
def test_a_table_of_neighbours_is_read_as_slices(neighbours):
    def difference(a):
        return a[:, neighbours(a.shape[1])] - a

    made = Scheduled(difference, random(30, 40))
    assert ops.Gather not in kinds_of_op(made)
    for size in (41, 2, 1, 0):
        check(made.jitted, random(30, size), raises=...)


def test_levels_of_a_ring_need_no_copy():
    def march(u, steps):
        for t in range(steps):
            u[(t + 1) % 3, 1:-1] = u[t % 3, 2:] - u[(t - 1) % 3, :-2]

    assert Scheduled(march, random(3, 9000), 20).heap_sizes == []


@pytest.mark.parametrize(("old", "new"), [(0, 1), (1, 1), (-1, 1), (0, -2)])
def test_levels_that_the_run_decides_are_copied_only_if_they_are_one(old, new):
    def march(u, levels):
        u[levels[1], 1:-1] = u[levels[0], 2:] + u[levels[0], :-2]

    made = Scheduled(march, random(2, 9000), np.array([old, new]))
    assert any(any(isinstance(part, st.Allocate) for part in branch.otherwise.walk()) for branch in made.all(st.If))


def test_a_costly_factor_of_a_ragged_product_is_computed_once():
    def moments(ends, weights, rows):
        out = np.zeros((len(ends) - 1, 8, 8))
        for i in range(len(out)):
            part = slice(ends[i], ends[i + 1])
            out[i] = (rows[part].T * np.log(weights[part])) @ rows[part]
        return out

    made = Scheduled(moments, np.array([0, 0, 30, 31, 90]), random(90), random(90, 8))
    logs = [store for store in made.all(st.Store) if any(isinstance(t, Apply) and t.name == "log" for t in store.terms)]
    assert logs
    assert not any(store.combiner for store in logs)


def test_a_shuffled_table_is_stored_once_for_a_whole_batch():
    def biased(scores, table):
        row, column = np.divmod(np.arange(49), 7)
        return scores + table[(row[:, None] - row + 6) * 13 + column[:, None] - column + 6]

    made = Scheduled(biased, random(100, 49, 49), random(169))
    assert sorted(made.heap_sizes) == [49 * 49, 100 * 49 * 49]


def has_check(made):
    return any(fail.check.error is IndexError for fail in made.all(st.Fail))


def test_indices_are_not_stored_for_the_message_of_their_check():
    def interpolate(x, table):
        at = np.sqrt(x).astype(int)
        return table[at] * at

    made = Scheduled(interpolate, random(200_000), random(9))
    assert has_check(made)
    assert made.heap_sizes == [200_000]


@pytest.mark.parametrize("dtype", ["i1", "u1", "i4", "i8"])
@pytest.mark.parametrize(("culprit", "shift"), [(9, 0), (100, -3), (2, -20), (3, 2**62)])
def test_the_message_names_an_index_at_fault(dtype, culprit, shift):
    indices = np.full(100, 5 + 20 * (shift == -20) + 2 * (shift == 2**62), dtype)
    indices[[70] if shift < 2**62 else ...] = culprit
    jitted = cw.jit(lambda a, i: a[i.astype(int) + shift], strict=True)
    with pytest.raises(IndexError, match=f"index {culprit + shift} is out of bounds for axis 0 with size 9"):
        jitted(random(9), indices)


MASKS = {
    "both ends": (lambda i, n: (i >= 0) & (i < n), False),
    "turned": (lambda i, n: (n - 1 >= i) & (i != 2) & (-n <= i), False),
    "one too many": (lambda i, n: (i >= 0) & (i <= n), True),
    "one too few": (lambda i, n: (i > -n - 2) & (i < n), True),
    "either end": (lambda i, n: (i >= 0) | (i < n), True),
}


@pytest.mark.parametrize("name", MASKS)
@pytest.mark.parametrize("pick", [lambda i, mask: i[mask], lambda i, mask: np.where(mask, i, 0)])
def test_a_mask_that_tests_the_indices_is_their_check(name, pick):
    test, needs_check = MASKS[name]
    function = lambda a, i: a[pick(i, test(i, len(a)))]
    made = Scheduled(function, random(9), np.arange(9))
    assert has_check(made) == needs_check
    check(made.jitted, random(9), np.arange(-20, 20), raises=IndexError if needs_check else None)


def test_picking_from_each_row_fuses_with_the_making_of_it():
    def picked(x, labels):
        shares = np.cumsum(x, axis=1)
        shares[np.arange(len(x)), labels % 30] = 0
        return np.take_along_axis(shares, shares.argmax(axis=1)[:, None] // 2, axis=1)

    assert max(Scheduled(picked, random(5000, 30), np.arange(5000)).heap_sizes) == 5000


def sparse_product(ends, columns, values, x, out):
    for _ in range(5):
        for row in range(len(ends) - 1):
            part = slice(ends[row], ends[row + 1])
            out[row] += np.sum(values[part] * x[columns[part]])


@pytest.mark.parametrize(
    ("at", "column", "error"), [(0, 5, None), (700, -50, None), (700, 50, IndexError), (-1, 50, None)]
)
def test_rows_are_checked_only_if_some_index_is_out_of_range(at, column, error):
    ends, columns = np.arange(400) * 7, np.arange(2800) % 50
    ends[-2:], columns[at] = (1500, 2790), column
    made = Scheduled(
        sparse_product, ends, columns, np.rint(random(2800)), np.rint(random(50)), random(399), raises=error
    )
    guarded = (part for branch in made.all(st.If) if not branch.then.statements for part in branch.otherwise.walk())
    assert any(isinstance(part, st.Store) and part.combiner == "maximum" for part in guarded)


@pytest.mark.parametrize("last", [3, -1, -9, 9, -10])
def test_scalar_indices_count_from_either_end(last):
    def follow(table, indices, out):
        for k in range(len(indices)):
            out[k] = table[indices[k]] + table[indices[k] // 2 - k]

    check(follow, random(9), np.array([0, -2, 8, last]), np.zeros(4), raises=..., checked=False)


@pytest.mark.parametrize("is_bad", [lambda x: x.min() <= 0, lambda x: (x <= 0).any()])
def test_a_loop_that_would_not_end_stays_behind_its_guard(is_bad):
    def doubled(x):
        if is_bad(x):
            raise ValueError("not positive")
        first = x[0]
        while first < 100:
            first *= 2
        return (x * x).max() + first

    check(check(doubled, np.ones(1000)), np.zeros(1000), raises=ValueError)


def test_indices_that_were_copied_are_checked_as_they_were():
    def marked(x, indices, flags):
        first = indices[:50].copy()
        indices[:] = 0
        for i in range(len(flags)):
            if flags[i] > 0:
                x[first] = i

    check(marked, random(100), np.r_[0:3, 150, 4:60], random(300), raises=IndexError)


@pytest.mark.parametrize(
    ("index", "is_plain"),
    [
        (lambda k: k % 50, True),
        (lambda k: np.clip(k, 0, 49), True),
        (lambda k: np.clip(k, -50, 49), False),
        (lambda k: k % 51 - 1, False),
    ],
)
def test_an_index_that_is_sure_to_be_a_position_is_not_tested(index, is_plain):
    made = Scheduled(lambda table, k: table[index(k)], random(50), np.arange(-400, 400) * 7)
    positions = (term for part in made.all(st.Store) for term in part.terms if isinstance(term, Position))
    assert {position.is_plain for position in positions} == {is_plain}


@pytest.mark.parametrize("put", [np.add.at, np.maximum.at, operator.setitem])
def test_a_scatter_across_long_rows_shares_them_between_threads(put):
    def into_columns(a, columns, values):
        put(a, (slice(None), columns), values)

    columns = np.random.default_rng(0).integers(-300, 300, 5000)
    assert Scheduled(into_columns, random(40, 300), columns, random(40, 5000)).parallel_loops
