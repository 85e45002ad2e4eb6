"""Time loops on grids as people write them: with work arrays, fluxes, ghost cells and windows."""

import numpy as np
import pytest

from clearwing.loops import statements as st
from clearwing.loops.summary import summarise
from tests.oracle import check
from tests.schedule.shapes import Scheduled, random

ROWS, COLUMNS = 83, 71


def laplacian(u):
    return u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]


def with_a_work_array(u, steps):
    change = np.empty_like(u)
    for _ in range(steps):
        np.multiply(u, -4, out=change)
        change[1:] += u[:-1]
        change[:-1] += u[1:]
        change[:, 1:] += u[:, :-1]
        u += change / 10


def with_walls_in_the_work_arrays(u, steps):
    down, across = np.zeros((len(u) + 1, u.shape[1])), np.full((len(u), u.shape[1] + 1), 0.5)
    for _ in range(steps):
        down[1:-1] = u[1:] - u[:-1]
        across[:, 1:-1] = u[:, 1:] - u[:, :-1]
        u += (down[1:] - down[:-1] + across[:, 1:] - across[:, :-1]) / 10


def with_fluxes(u, steps):
    for _ in range(steps):
        down, across = (u[1:] - u[:-1]) * 0.1, (u[:, 1:] - u[:, :-1]) * 0.1
        u[:-1] += down
        u[1:] -= down
        u[:, :-1] += across
        u[:, 1:] -= across


def with_ghost_cells(u, steps):
    for _ in range(steps):
        u[0], u[-1] = u[-2], u[1]
        u[:, 0], u[:, -1] = u[:, -2], u[:, 1]
        u[1:-1, 1:-1] += laplacian(u) / 10


def with_a_moving_source(u, steps):
    for step in range(steps):
        u[1:-1, 1:-1] += laplacian(u) / 10
        if step % 3:
            u[step % len(u), 0] += 1


def with_two_sweeps(u, steps):
    for _ in range(steps):
        u[1:-1, 1:-1] += laplacian(u) / 10
        u[1:] = (u[1:] + u[:-1]) / 2


def sweeps_in_a_trip(made):
    (time_loop,) = [loop for loop in made.all(st.For) if loop.written]
    nests = [part for part in time_loop.body.statements if isinstance(part, st.For)]
    assert not any(isinstance(part, st.Allocate) for part in time_loop.body.statements)
    return sum(any(isinstance(part, st.For) for part in nest.body.walk()) for nest in nests if summarise(nest).written)


@pytest.mark.parametrize(
    ("function", "sweeps"),
    [
        (with_a_work_array, 1),
        (with_walls_in_the_work_arrays, 1),
        (with_fluxes, 1),
        (with_ghost_cells, 1),
        (with_a_moving_source, 1),
        (with_two_sweeps, 2),
    ],
)
def test_a_step_takes_one_sweep_between_two_grids(function, sweeps):
    made = Scheduled(function, random(ROWS, COLUMNS), 19)
    assert made.heap_sizes == [ROWS * COLUMNS]
    assert sweeps_in_a_trip(made) == sweeps
    for shape, steps in [((40, 50), 20), ((45, 33), 7), ((2, 2), 5), ((3, 40), 0), ((2, 9), 1)]:
        check(made.jitted, random(*shape), steps, exact=True)


def keeps_a_sum(u, work, step):
    work[1:] += u[:-1]


def reads_before_it_writes(u, work, step):
    u[1:] += work[:-1] / 2
    work[1:] = u[1:] % 3


def writes_a_row_in_each_trip(u, work, step):
    work[step] = u[step]


def writes_now_and_then(u, work, step):
    if step % 3 == 0:
        work[:] = u % 3


@pytest.mark.parametrize("fill", [keeps_a_sum, reads_before_it_writes, writes_a_row_in_each_trip, writes_now_and_then])
def test_a_work_array_may_carry_something_to_the_next_trip(fill):
    def march(u):
        work = np.ones_like(u)
        for step in range(19):
            fill(u, work, step)
            u[:] = (u + work[::-1]) % 7

    check(march, random(ROWS, COLUMNS), exact=True)


def test_a_work_array_may_be_read_after_the_loop():
    def march(u, steps):
        work, total = np.ones_like(u), 0.0
        for _ in range(17):
            total += work[5, 5]
            for _ in range(steps):
                work[1:] = u[:-1] / 2
                u += work
        return total

    check(march, random(ROWS, COLUMNS), 18, exact=True)


def test_an_error_between_two_updates_leaves_the_first():
    def update(u, table, key):
        u[:-1] += 1
        u[1:] -= table[key[0]]

    check(update, random(ROWS, COLUMNS), random(3), np.array([3]), raises=IndexError)


def test_updates_of_one_level_leave_the_others():
    def update(u, flux):
        for level in range(1, len(u), 2):
            u[level, :-1] += flux
            u[level, 1:] -= flux
            u[level, :, ::-1] *= 2

    check(update, random(37, ROWS, COLUMNS), random(ROWS - 1, COLUMNS), exact=True)


def without_the_centre(a):
    return sum(np.roll(a, (i, j), (0, 1)) for i in range(-2, 3) for j in range(-2, 3) if i or j)


def over_a_disc(a):
    padded, top = np.pad(a, 3, "edge"), np.zeros_like(a)
    for i in range(7):
        for j in range(7):
            if (i - 3) ** 2 + (j - 3) ** 2 > 9:
                continue
            top = np.maximum(top, padded[i : i + len(a), j : j + a.shape[1]])
    return top


@pytest.mark.parametrize("function", [without_the_centre, over_a_disc])
def test_a_window_with_gaps_is_one_sweep(function):
    made = Scheduled(function, random(ROWS, COLUMNS))
    padded = (ROWS + 6) * (COLUMNS + 6)
    assert [size for size in made.heap_sizes if size != padded] == [ROWS * COLUMNS]
    assert not any(loop.written for loop in made.all(st.For))
    check(made.jitted, random(5, 4), exact=True)


def test_a_padded_array_that_the_data_slice_has_a_plain_interior():
    def shifted_sums(a, offsets):
        padded, total = np.pad(a, 2), np.zeros_like(a)
        for i, j in offsets:
            total += padded[i : i + len(a), j : j + a.shape[1]]
        return total

    made = Scheduled(shifted_sums, random(300, 200), np.array([[0, 4], [2, 2], [3, 1]] * 7))
    widest = max(made.all(st.Lanes), key=lambda lanes: (lanes.width, len(summarise(lanes).touched)))
    assert not any(hasattr(term, "bounds") for part in widest.body.walk() for term in part.terms)
    check(made.jitted, random(300, 200), np.array([[303, 203]] * 21), exact=True)
    check(made.jitted, random(300, 200), np.array([[5, 0]] * 21), raises=ValueError)


def stream(f, table, steps):
    for step in range(steps):
        for k in range(9):
            f[:, :, k] = np.roll(f[:, :, k], (k % 3 - 1, k // 3 - 1), (0, 1))
        rest = np.zeros(f.shape)
        for k in range(9):
            rest[:, :, k] = f.max(axis=2) * table[k]
        f += (rest - f) / 4


def stream_or_fail(f, table, steps):
    for step in range(steps):
        f[:, :, 3] = f[::-1, :, 2] + table[int(table[0]) + step]


def test_a_field_whose_components_are_written_apart_lies_in_planes():
    made = Scheduled(stream, random(ROWS, COLUMNS, 9), random(9), 20, exact=True)
    fields = [part.array for part in made.all(st.Allocate) if part.array.shape == (ROWS, COLUMNS, 9)]
    assert fields and all(field.order == [2, 0, 1] for field in fields)
    for shape, steps in [((50, 60), 19), ((1, 1), 3), ((0, 4), 3), ((40, 40), 0)]:
        check(made.jitted, random(*shape, 9), random(9), steps, exact=True)


def test_a_field_that_an_error_would_show_stays_where_it_is():
    check(stream_or_fail, random(ROWS, COLUMNS, 9), random(15), 20, raises=IndexError)


@pytest.mark.parametrize("shape", [(40, 60, 3), (100, 28, 28)])
def test_a_reduction_across_flattened_grids_fills_its_whole_result(shape):
    def rows(a):
        return (a + 1).reshape(len(a), -1)

    check(lambda a, w: (w @ rows(a), rows(a * 2).sum(0), rows(a / 255).max(0)), random(*shape), random(shape[0]))


def test_a_window_does_not_unroll_a_long_nest_of_scalar_steps():
    def weighted(a):
        total, weight = np.zeros(len(a) - 16), 0
        for i in range(16):
            if i != 3:
                for j in range(16):
                    for k in range(16):
                        for m in range(16):
                            weight ^= (j & k) | m
                total += a[i : i + len(total)] * (weight + 1)
        return total

    assert any(loop.stop == 16 for loop in Scheduled(weighted, random(5000)).all(st.For))


def test_a_tile_of_stencils_goes_through_all_the_offsets_of_a_search():
    def matched(image, other):
        height, width = image.shape
        total = np.zeros((height - 2, width - 2))
        for dy in range(5):
            for dx in range(5):
                gaps = np.exp(-((image - other[dy : dy + height, dx : dx + width]) ** 2))
                rows = gaps[2:] + gaps[1:-1] + gaps[:-2]
                total += np.sqrt(rows[:, 2:] + rows[:, 1:-1] + rows[:, :-2])
        return total

    made = Scheduled(matched, random(900, 700), random(904, 704))
    inside = [part for loop in made.parallel_loops for part in loop.body.walk() if isinstance(part, st.For)]
    assert any(loop.written for loop in inside)


SHIFTS = [(0, 0), (1, 0), (0, 1), (-1, 0), (1, -1)]


def streams(f, steps):
    for _ in range(steps):
        mean = f.max(axis=0)
        for k, shift in enumerate(SHIFTS):
            f[k] = np.roll(f[k] + mean, shift, axis=(0, 1)) / 2


def streams_all_but_one(f, steps):
    for _ in range(steps):
        for k in range(1, len(SHIFTS)):
            f[k] = np.roll(f[k] + f[0], SHIFTS[k], axis=(0, 1)) / 2
        f[0] = (f[0] + f[2]) / 2


def streams_into_the_next(f, steps):
    for _ in range(steps):
        for k, shift in enumerate(SHIFTS):
            f[k] = np.roll(f[k] + f[k - 1], shift, axis=(0, 1)) / 2


@pytest.mark.parametrize(
    ("function", "swaps"), [(streams, True), (streams_all_but_one, True), (streams_into_the_next, False)]
)
def test_planes_that_each_move_on_go_to_a_second_buffer_together(function, swaps):
    made = Scheduled(function, random(len(SHIFTS), ROWS, COLUMNS), 6)
    assert bool(made.all(st.Move)) == swaps
    for rows, steps in [(ROWS, 7), (ROWS + 2, 4), (5, 3), (ROWS, 0)]:
        check(made.jitted, random(len(SHIFTS), rows, COLUMNS), steps)
