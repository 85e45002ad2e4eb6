"""Register blocking, and the other ways in which a nest saves trips through memory."""

import numpy as np
import pytest

import clearwing as cw
from clearwing.loops import statements as st
from clearwing.loops.summary import summarise
from tests.oracle import check
from tests.schedule.shapes import Scheduled, random


def steps_side_by_side(made):
    """The most reduction steps that one trip of a vector loop takes."""
    bodies = [loop.body for loop in made.all(st.For) if any(isinstance(s, st.Lanes) for s in loop.body.statements)]
    return max(sum(isinstance(s, st.Store) and s.contracts for s in body.walk()) for body in bodies)


@pytest.mark.parametrize("rows", [600, 603])
def test_a_matrix_meets_a_vector_four_rows_at_a_time(rows):
    made = Scheduled(lambda a, x: a @ x, random(rows, 512), random(512))
    assert steps_side_by_side(made) == 4


def gram(x):
    n = x.shape[1]
    out = np.zeros((n, n))
    for i in range(n):
        out[i:, i] = out[i, i:] = x[:, i] @ x[:, i:]
    return out


def lower_gram(x):
    out = np.zeros((len(x), len(x)))
    for i in range(len(x)):
        out[i, : i + 1] = x[: i + 1] @ x[i]
    return out


@pytest.mark.parametrize("function", [gram, lower_gram])
def test_the_rows_of_a_triangle_share_their_loads_and_the_threads(function):
    made = Scheduled(function, random(150, 131))
    assert steps_side_by_side(made) >= 4
    assert made.parallel_loops
    for shape in [(140, 122), (9, 2), (3, 5), (60, 67)]:
        check(made.jitted, random(*shape))


def test_a_tall_product_fuses_with_what_follows():
    made = Scheduled(
        lambda x, w, b: np.tanh(x @ w / 999 + b).sum(axis=1), random(40_001, 24), random(24, 40), random(40)
    )
    assert made.all(st.Routine) == []
    assert made.heap_sizes == [40_001]


def test_a_product_that_is_soon_over_goes_to_blas():
    assert Scheduled(lambda x, w: x @ w, random(200, 24), random(24, 40)).all(st.Routine)


def rank_updates(c, a):
    for i in range(len(c)):
        for k in range(a.shape[1]):
            c[i, : i + 1] += 1.5 * a[i, k] * a[: i + 1, k]


def test_updates_of_one_row_stay_in_registers_and_in_order():
    made = Scheduled(rank_updates, random(70, 70), random(70, 37), exact=True)
    assert all(any(isinstance(part, st.For) for part in lanes.body.walk()) for lanes in made.all(st.Lanes))


def test_updates_that_read_another_element_of_their_row_are_left_alone():
    def feed_back(c, a):
        for k in range(len(a)):
            c += c[3] * a[k] / 99

    check(feed_back, random(50), random(40, 50), exact=True)


def test_a_write_copies_only_the_small_operands_that_it_would_overwrite():
    def eliminate(a, k):
        a -= np.outer(a[:, k], a[k] / 7)

    made = Scheduled(eliminate, random(300, 200), 5, exact=True)
    assert made.heap_sizes == []
    for shape in [(30, 20), (7, 9), (50, 6)]:
        check(made.jitted, random(*shape), 5, exact=True)


def test_truths_are_combined_a_register_at_a_time():
    made = Scheduled(lambda x, a, b: ((a <= x) & (x < b)).sum(), random(4096), 2.0, 5.0)
    assert "vpackss" not in made.assembly


def test_rows_are_not_shifted_against_a_total_that_they_share():
    def correlate(a, b, c):
        for i in range(len(b)):
            for k in range(len(a) - i):
                c[k] += a[i + k] * b[i]

    made = Scheduled(correlate, random(100_000, dtype=int), random(12, dtype=int), np.zeros(100_000, int))
    assert made.parallel_loops
    for pool in made.parallel_loops:
        for lanes in (part for part in pool.body.walk() if isinstance(part, st.Lanes)):
            assert len({part.place for part in lanes.body.walk() if isinstance(part, st.Store)}) == 1


def test_a_total_that_tasks_share_is_not_held_in_a_register():
    def mix(state, x, total):
        for m in range(len(state)):
            for k in range(len(x)):
                for j in range(len(total)):
                    state[m, j] = state[m, j] * 3 + x[k, j]
                    total[j] += state[m, j]

    made = Scheduled(mix, random(4000, 16, dtype=int), random(16, 16, dtype=int), np.zeros(16, int))
    (pool,) = made.parallel_loops
    assert made.program.parameters[2] not in summarise(pool).written


@pytest.mark.parametrize("order", ["C", "F"])
def test_a_write_may_read_lines_of_its_target_in_any_direction(order):
    def mix(a):
        a[:] = a[::-1, 2, None] + a[:, 1, None] * a[3] - a[:, 0]
        a -= a[:, 4, None] + a[0, 0]

    check(mix, np.asarray(random(40, 40), order=order), exact=True)


def test_a_column_that_many_rows_read_is_copied_first():
    made = Scheduled(lambda a, x: np.outer(x, a[:, 3]), random(200, 50), random(90))
    a, x = made.program.parameters
    products = [summarise(lanes).touched for lanes in made.all(st.Lanes) if x in summarise(lanes).touched]
    assert products
    assert all(a not in touched for touched in products)


def test_rows_with_a_scalar_step_are_added_several_at_a_time():
    def weighted(a, x):
        weights = np.sqrt(x)
        return weights, weights @ a

    made = Scheduled(weighted, random(203, 300), random(203))
    (tiles,) = (loop for loop in made.all(st.For) if loop.index.name == "tile")
    assert {s.place.array.per_lane for s in tiles.body.walk() if isinstance(s, st.Store) and s.contracts} == {True}
    for rows in (7, 8, 9, 0):
        check(made.jitted, random(rows, 300), random(rows))
    for rows, columns in [(77, 131), (3, 5), (16, 64)]:
        check(made.jitted, random(rows, columns), random(rows))


def test_checks_of_sizes_are_tried_first_so_that_updates_can_stay_in_registers():
    def decimate(x, taps, out):
        for k in range(len(taps)):
            out += taps[k] * x[k : k + 8 * len(out) : 8]

    made = Scheduled(decimate, random(4033), random(40), random(500))
    assert any(isinstance(part, st.For) for lanes in made.all(st.Lanes) for part in lanes.body.walk())
    check(decimate, random(4020), random(40), random(500), raises=ValueError)


def back_substituted(t, u):
    for j in range(len(t)):
        for i in range(j - 1, -1, -1):
            u[i, j] = (t[i, j] - u[i, i + 1 : j] @ u[i + 1 : j, j]) % 7


def test_the_columns_of_a_table_that_is_being_filled_come_from_a_twin():
    made = Scheduled(back_substituted, random(120, 120, dtype=int), random(120, 120, dtype=int) + 1)
    assert 120 * 120 in made.heap_sizes
    for size in (131, 3, 40):
        check(made.jitted, random(size, size, dtype=int), random(size, size, dtype=int))
    table = random(120, 120, dtype=int)
    check(made.jitted, table.T, table)


def test_many_rows_meet_a_tiny_matrix_in_registers():
    assert not Scheduled(lambda x, w: x @ w, random(200_000, 4), random(4, 4)).all(st.Routine)


def test_a_circulant_matrix_is_written_out_before_many_rows_meet_it():
    made = Scheduled(lambda x, c: x @ c[(np.arange(4)[:, None] - np.arange(4)) % 4], random(200_000, 4), random(4))
    (product,) = made.parallel_loops
    assert "c" not in {array.name for array in summarise(product).touched}


def test_tasks_add_only_to_their_own_rows_when_they_sum_in_blocks():
    def totals(a, b):
        return (b[:, None, None] + a).sum(axis=1)

    made = Scheduled(totals, random(256, 2, dtype="f4"), random(256, dtype="f4"))
    a, b = random(47, 7, dtype=int).astype("f4"), random(47, dtype=int).astype("f4")
    with cw.options(threads=2):
        assert all(np.array_equal(made.jitted(a, b), totals(a, b)) for _ in range(1000))


def test_running_sums_along_rows_go_side_by_side():
    made = Scheduled(lambda a: np.cumsum(np.pad(a, ((0, 0), (3, 2)), mode="edge"), axis=1), random(301, 500))
    lines = (summarise(loop) for loop in made.all(st.For) if not loop.free and loop.typical_trips >= 490)
    assert max(sum(a.writes and a.place.array.typical_size > 500 for a in line.accesses) for line in lines) == 4


def test_rows_with_large_temporaries_go_one_at_a_time():
    def shifted_sums(table, shifts):
        totals = np.empty(len(shifts))
        for k, shift in enumerate(shifts):
            work = table.copy()
            for row in range(1, len(work)):
                work[row] += work[row - 1] * shift
            totals[k] = work[:, -9:].sum()
        return totals

    made = Scheduled(shifted_sums, random(20, 30_000), random(8) / 10)
    assert max(made.heap_sizes) <= 20 * 30_000
