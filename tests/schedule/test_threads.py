"""Which loops run on the pool, and that the answer never depends on it."""

import numpy as np
import optree
import pytest

import clearwing as cw
from benchmarks.workloads import WORKLOADS
from clearwing.loops import statements as st
from tests.oracle import check, clone
from tests.schedule.shapes import Scheduled, random


@pytest.mark.parametrize(
    ("name", "scale"),
    [
        ("cross_entropy", 0.05),
        ("standardise_with_gaps", 0.05),
        ("lennard_jones", 0.05),
        ("sigma_clip", 0.2),
        ("logistic_regression", 0.02),
        ("collatz", 0.1),
    ],
)
def test_the_result_is_the_same_for_1_2_and_7_threads(name, scale):
    function, make_args = WORKLOADS[name]
    args = make_args(np.random.default_rng(0), scale)
    made = Scheduled(function, *args, checked=False)
    assert made.parallel_loops
    outcomes = []
    for threads in (1, 2, 7):
        with cw.options(threads=threads, check=False):
            outcomes.append([np.asarray(leaf).tobytes() for leaf in optree.tree_leaves(made.jitted(*clone(args)))])
    assert outcomes[0] == outcomes[1] == outcomes[2]


def shifted(a):
    for i in range(1, len(a)):
        a[i] += np.sin(a[i - 1])


def summed(a):
    total = 0.0
    for x in a:
        total += np.sqrt(x)
    return total


def scattered(a):
    for i in range(len(a)):
        a[i % 7] = np.sqrt(a[i])


@pytest.mark.parametrize("function", [shifted, summed, scattered])
def test_a_loop_whose_order_shows_stays_in_order(function):
    made = Scheduled(function, random(30_000))
    assert (made.parallel_loops, made.all(st.Lanes)) == ([], [])


def test_counts_are_kept_apart_and_added_up():
    def count(keys):
        bins = np.zeros(10, np.int64)
        for key in keys:
            bins[key] += 1
        return bins

    assert Scheduled(count, random(60_000, dtype=int)).parallel_loops


def test_a_parallel_loop_reports_its_first_failure():
    def look_up(table, keys):
        out = np.empty(len(keys))
        for i in range(len(keys)):
            out[i] = np.exp(table[keys[i]])
        return out

    keys = np.zeros(40_000, int)
    keys[[15_000, 39_000]] = 77, 88
    made = Scheduled(look_up, random(5), keys, raises=IndexError)
    assert made.parallel_loops
    with pytest.raises(IndexError, match="index 77 "):
        made.jitted(random(5), keys)


def test_hoisted_checks_choose_between_a_fast_loop_and_a_checked_one():
    def scale(a, b, n):
        for i in range(n):
            a[i] = np.exp(b[i + 1])

    jitted = check(scale, random(300), random(310), 290, cache=False)
    made = Scheduled(jitted, random(4000), random(4010), 3990)
    assert made.all(st.Lanes)
    check(jitted, random(400), random(350), 390, raises=IndexError)


@pytest.mark.parametrize(("skipped", "is_cut"), [(0, False), (1, True)])
def test_rows_that_skip_the_one_they_read_are_independent(skipped, is_cut):
    def eliminate(a):
        for k in range(1, 4):
            for i in range(len(a)):
                if i != k - skipped:
                    a[i] -= a[i, k] / 16 * a[k]

    made = Scheduled(eliminate, random(300, 400))
    assert made.parallel_loops
    assert (sum(isinstance(part, st.For) for part in made.all(st.For)[0].body.statements) > 1) == is_cut


def test_weighted_bins_are_shared_and_do_not_depend_on_the_threads():
    arguments = random(400_000, dtype=int), random(400_000)
    made = Scheduled(lambda at, weights: np.bincount(at, weights), *arguments, exact=False)
    steps = (part for loop in made.parallel_loops for part in loop.body.walk() if isinstance(part, st.Store))
    assert any(step.combiner == "add" and step.value.dtype == float for step in steps)
    with cw.options(threads=1):
        alone = made.jitted(*arguments)
    assert alone.tobytes() == made.jitted(*arguments).tobytes()


def relaxed_rows(a, out):
    for i in range(len(a)):
        x = a[i] if a[i, 0] > 5 else a[i] * 2
        for _ in range(30):
            x = np.sqrt(x + x[::-1])
        out[i] = x


def relaxed_in_place(a, out):
    for i in range(len(a)):
        x = a[0] if a[i, 0] > 5 else a[i] * 2
        for _ in range(30):
            x += np.sqrt(x[::-1])
        out[i] = x


def relaxed_from_results(a, out):
    for i in range(len(a)):
        x = out[0] if a[i, 0] > 5 else a[i] * 2
        for _ in range(30):
            x = np.sqrt(x + x[::-1])
        out[i] = x


@pytest.mark.parametrize("function", [relaxed_rows, relaxed_in_place, relaxed_from_results])
def test_trips_may_rebind_arrays_of_their_own(function):
    made = Scheduled(function, random(200, 90), random(200, 90), exact=True)
    assert bool(made.parallel_loops) == (function is relaxed_rows)


def _sorted_bins(bins, weights, count):
    return np.bincount(bins, weights, count), np.bincount(bins, minlength=count)


@pytest.mark.parametrize("count", [50, 5000])
def test_runs_of_one_bin_are_taken_from_several_stretches(count):
    def arguments(size):
        return np.sort(np.random.default_rng(0).integers(0, count, size)), random(size).round(), count

    made = Scheduled(_sorted_bins, *arguments(400_003))
    steps = ([part for part in loop.body.statements if isinstance(part, st.Assign)] for loop in made.all(st.For))
    assert max(map(len, steps)) >= 4
    for size in (200_002, 7, 3, 0):
        check(made.jitted, *arguments(size), exact=True)


def test_a_slice_that_the_data_choose_may_be_long():
    def diagonals(x, offsets):
        y = np.zeros_like(x)
        for offset in offsets:
            y[-offset:] += np.sqrt(x[:offset])
        return y

    made = Scheduled(diagonals, random(200_000), -np.arange(1, 30))
    (outer,) = (loop for loop in made.all(st.For) if loop.written)
    assert set(made.parallel_loops) & set(outer.body.walk())


def test_a_light_sweep_between_parallel_ones_stays_with_their_threads():
    def exchange(u, v, change):
        for _ in range(40):
            v[...] = change(np.roll(u, 1, axis=0))
            u[...] = np.roll(v, 1, axis=0)

    grids = random(100, 200), random(100, 200)
    assert len(Scheduled(lambda u, v: exchange(u, v, np.sin), *grids).parallel_loops) == 2
    assert not Scheduled(lambda u, v: exchange(u, v, np.negative), *grids).parallel_loops


def test_a_few_vectors_of_long_loops_go_to_threads():
    def columns(u):
        v = np.empty_like(u)
        for i in range(len(u)):
            for j in range(u.shape[1]):
                row = np.sqrt(u[i, j]) / u[i, j, ::-1]
                for k in range(1, len(row)):
                    row[k] /= 2 + row[k - 1]
                v[i, j] = row
        return v

    assert Scheduled(columns, random(56, 51, 64)).parallel_loops


def test_trips_that_would_share_every_line_stay_on_one_thread():
    def channels(x):
        for channel in range(4):
            for i in range(1, len(x)):
                x[i, channel] = np.sqrt(x[i, channel] + x[i - 1, channel])

    assert not Scheduled(channels, random(100_000, 4)).parallel_loops


def test_a_few_long_sorts_take_a_thread_each():
    made = Scheduled(lambda x: np.sort(np.sqrt(x), axis=1), random(3, 100_000), exact=True)
    assert [loop.trips for loop in made.parallel_loops] == [3]


def test_a_few_long_sweeps_share_all_the_threads():
    made = Scheduled(lambda x: np.exp(x - x.max(axis=1, keepdims=True)), random(3, 1_000_000))
    assert all(loop.trips > 8 for loop in made.parallel_loops)
