"""What is stored, and how many sweeps it takes."""

import numpy as np
import pytest

from benchmarks.workloads import WORKLOADS
from clearwing.loops import statements as st
from clearwing.loops.costs import typical_work
from tests.oracle import check
from tests.schedule.shapes import Scheduled, random


def test_a_chain_of_ufuncs_is_one_sweep_with_no_temporary():
    made = Scheduled(lambda a, b: np.sqrt(a * a + b * b) - np.exp(-a), random(50_001), random(50_001))
    assert (len(made.parallel_loops), made.heap_sizes) == (1, [50_001])


def test_siblings_share_a_sweep_and_their_common_work():
    def both(a):
        e = np.exp(a)
        return e + 1, e * a, e.sum()

    made = Scheduled(both, random(40_000))
    assert (len(made.parallel_loops), made.heap_sizes) == (1, [40_000, 40_000])


def test_softmax_keeps_a_row_in_cache():
    def softmax(x):
        e = np.exp(x - x.max(axis=1, keepdims=True))
        return e / e.sum(axis=1, keepdims=True)

    made = Scheduled(softmax, random(300, 257))
    assert (len(made.parallel_loops), made.heap_sizes) == (1, [300 * 257])


def test_pairwise_distances_never_stores_its_cube():
    made = Scheduled(WORKLOADS["pairwise_distances"][0], random(130, 16), random(110, 16))
    assert max(made.heap_sizes) == 130 * 110


def test_costly_work_is_not_repeated_under_a_broadcast():
    made = Scheduled(lambda a, b: np.sin(a)[:, None] + np.cos(b), random(200), random(200))
    for store in made.all(st.Store):
        assert len(store.place.indices) < 2 or not any(getattr(t, "name", "") in ("sin", "cos") for t in store.terms)


def test_two_products_around_a_ufunc_read_the_matrix_once():
    made = Scheduled(lambda x, w: x.T @ np.tanh(x @ w), random(5003, 24) / 50, random(24) / 50)
    assert (len(made.parallel_loops), made.all(st.Routine)) == (1, [])


def test_small_fixed_arrays_need_no_heap():
    def spin(y, m, steps):
        for _ in range(steps):
            y = np.linalg.solve(m @ m.T + np.eye(3), y) + y[::-1]
        return y.sum()

    made = Scheduled(spin, random(3), random(3, 3), 20)
    assert (made.heap_sizes, made.all(st.HostCall), made.all(st.Routine)) == ([], [], [])


@pytest.mark.parametrize("steps", [5, 6])
def test_a_stencil_in_place_swaps_two_grids(steps):
    def relax(u, steps):
        for _ in range(steps):
            u[1:-1, 1:-1] = (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]) / 4
        return u

    made = Scheduled(relax, random(43, 41), steps)
    (time_loop,) = [loop for loop in made.all(st.For) if loop.written]
    assert not any(isinstance(statement, st.Allocate) for statement in time_loop.body.walk())


def test_borders_written_after_a_swapped_sweep_see_its_result():
    def relax(u, steps):
        total = 0.0
        for _ in range(steps):
            u[1:-1] = (u[2:] + u[:-2]) / 2
            u[0] = u[1]
            u[-1] = u[-2] + u[0]
            total += u[5]
        return total

    Scheduled(relax, random(2001), 7)


def test_an_error_in_a_sweeping_loop_leaves_the_writes_made_so_far():
    def relax(u, table, keys):
        for key in keys:
            u[1:] = u[:-1] * table[key]

    Scheduled(relax, random(2001), random(3), np.array([0, 1, 2, 3, 0] * 5), raises=IndexError)


def test_an_ordered_loop_over_levels_runs_row_by_row():
    def eliminate(a, b):
        for k in range(a.shape[2]):
            pivot = b[:, :, k] + 1
            if k > 0:
                pivot -= a[:, :, k - 1] / 4
            a[:, :, k] /= pivot

    made = Scheduled(eliminate, random(160, 37, 21), random(160, 37, 21))
    (tasks,) = made.parallel_loops
    assert any(isinstance(loop, st.For) and loop.written for loop in tasks.body.walk())


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect"])
def test_a_chain_of_stencils_keeps_only_tiles_of_its_stages(mode):
    def blur(a):
        padded = np.pad(a, 1, mode)
        return np.sqrt(padded[2:, 1:-1] + padded[:-2, 1:-1] + padded[1:-1, 2:] + padded[1:-1, :-2])

    made = Scheduled(lambda a: blur(blur(blur(a))), random(403, 201))
    assert len(made.parallel_loops) == 1
    assert sorted(made.heap_sizes)[-2] < 403 * 201 / 4


def test_borders_that_read_each_other_survive_the_swap():
    def relax(p, steps):
        for _ in range(steps):
            p[1:-1, 1:-1] = (p[2:, 1:-1] + p[:-2, 1:-1] + p[1:-1, 2:] + p[1:-1, :-2]) / 4
            p[:, -1] += p[:, -2]
            p[0, :] = p[1, :]
            p[:, 0] = p[:, 1]

    made = Scheduled(relax, random(43, 41), 7)
    assert made.heap_sizes == [43 * 41]


def test_a_result_overwrites_the_product_that_it_is_made_from():
    assert Scheduled(lambda a, b: np.exp(-(a @ b.T) / 99), random(91, 16), random(83, 16)).heap_sizes == [91 * 83]


def test_a_product_that_is_read_out_of_step_is_not_overwritten():
    def mirrored(a, b):
        product = a @ b.T
        return product + product[::-1]

    assert Scheduled(mirrored, random(91, 16), random(83, 16)).heap_sizes == [91 * 83] * 2


def test_a_branch_that_updates_an_array_in_place_needs_no_copy_of_it():
    def relax(x, b):
        for _ in range(5):
            residual = b - x
            if residual.sum() == 0:
                break
            x += residual / 2

    assert Scheduled(relax, random(50_000), random(50_000) + 1, exact=True).heap_sizes == []


@pytest.mark.parametrize("flag", [0.0, 1.0])
def test_a_branch_sees_what_was_read_before_its_own_writes(flag):
    def shuffle(x, y, flag):
        old, other = x * 2, y + 1
        if flag > 0:
            x[::-1] = old
            y += old
            if flag < 2:
                y[:] = 0
                x -= other
        else:
            x[1:] = old[:-1]

    check(shuffle, random(300), random(300) + 1, flag, exact=True)


def test_fused_statements_share_what_they_each_compute_until_it_changes():
    def update(a, b, first, second, third):
        first[:] = a / b + 1
        second[:] = a / b - 1
        a += 1
        third[:] = a / b

    arguments = [random(100_000 + n)[:100_000] for n in range(5)]
    lanes = Scheduled(update, *arguments, exact=True).all(st.Lanes)[0]
    names = [getattr(term, "name", "") for part in lanes.body.walk() for term in part.terms]
    assert names.count("divide") == 2
    check(update, *arguments[:2], arguments[0], *arguments[3:], exact=True)


def test_an_empty_array_is_not_filled_around_its_first_part():
    def doubled_rows(a):
        out = np.empty((40, len(a)))
        out[:10] = a
        for i in range(10, 40):
            out[i] = out[i - 10] * 2
        return out

    assert "0.0" not in repr(Scheduled(doubled_rows, random(500)))


@pytest.mark.parametrize(("dtype", "bits"), [("f4", "u4"), ("f8", "i8"), ("i2", "u2")])
def test_a_view_of_the_same_width_needs_no_memory(dtype, bits):
    made = Scheduled(lambda x: ((x * 3).view(bits) >> 1).view(dtype) + x, random(5001, dtype=dtype))
    assert made.heap_sizes == [5001]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (x + 1).transpose(1, 0, 2).reshape(30, -1).copy(),
        lambda x: np.sqrt(x).transpose(0, 2, 1).reshape(-1),
        lambda x: (x * 2).transpose(2, 1, 0).reshape(20, -1).view(np.int32),
    ],
)
def test_a_reshaped_result_is_computed_where_it_ends(function):
    assert len(Scheduled(function, random(40, 30, 20)).heap_sizes) == 1


def test_a_padded_table_is_written_out_before_it_is_gathered_from():
    made = Scheduled(lambda x, at: np.pad(x, 2)[at], random(3000), np.arange(9000) % 3004)
    assert sorted(made.heap_sizes) == [3004, 9000]


def test_a_few_steps_on_each_element_join_the_sweep_around_them():
    def lowest_bits_cleared(words):
        rest = words | 1
        for _ in range(5):
            rest = rest & (rest - 1)
        return (words ^ rest).sum()

    assert not Scheduled(lowest_bits_cleared, np.arange(100_000)).heap_sizes


def test_a_temporary_joins_its_only_user_rather_than_its_source():
    def slopes(x):
        field = np.exp(x)
        slope = np.sqrt(field[:, 1:] / field[:, :-1])
        total = np.cumsum(field[::-1], axis=0)[::-1]
        return total[:, 2:] + slope[:, 1:] * slope[:, :-1]

    made = Scheduled(slopes, random(60, 40, 50))
    assert 60 * 39 * 50 not in made.heap_sizes


def test_loops_fuse_across_a_reshape_that_keeps_the_rows():
    def mixed(x, w):
        shares = np.exp(x) / np.exp(x).sum(axis=1, keepdims=True)
        return (np.cumsum(shares, axis=2).reshape(len(x), -1) @ w).max(axis=1)

    assert max(Scheduled(mixed, random(20_000, 6, 4), random(24, 8)).heap_sizes) == 20_000


@pytest.mark.parametrize(
    "function",
    [
        lambda a: np.packbits(a > 4, axis=1).view(np.uint64).sum(axis=1),
        lambda a: (a + 1).view(np.uint32).max(axis=1),
        lambda a: (a.astype(np.uint32) * 77777).view(np.uint8).sum(axis=1),
    ],
)
def test_a_view_of_another_width_needs_one_row_at_a_time(function):
    assert max(Scheduled(function, random(20_000, 256, dtype=np.uint8)).heap_sizes) <= 20_000


def test_a_view_within_a_branch_is_not_computed_again_in_each_trip():
    def some(a, picks):
        words, total = (a + 1).view(np.uint64), np.uint64(0)
        for k in picks:
            if k % 3:
                total ^= words[k, 1]
        return total

    made = Scheduled(some, random(20_000, 64, dtype=np.uint8), np.arange(500))
    assert typical_work(made.program.body) < 20 * 20_000 * 64


@pytest.mark.parametrize("clips", [False, True])
def test_a_branch_that_touches_up_a_fresh_array_keeps_no_loops_apart(clips):
    def energy(x, flags):
        y = np.sin(x)
        if flags[0]:
            y = np.maximum(y, 0)
        return (y * y).sum()

    assert max(Scheduled(energy, random(100_000), np.array([clips])).heap_sizes, default=0) < 100_000


@pytest.mark.parametrize("clips", [False, True])
def test_a_branch_may_give_the_very_array_that_is_written_next(clips):
    def both(x, flags):
        y = z = np.sin(x)
        if flags[0]:
            z = np.maximum(y, 0)
        y[0] = 7
        return z.sum(), y.sum()

    check(both, random(1000), np.array([clips]))


def test_bytes_keep_their_values_through_a_view_as_truths():
    check(lambda a: (a + 1).view(bool).view("u1") + 0, np.arange(80_000, dtype="u8").reshape(-1, 16))
