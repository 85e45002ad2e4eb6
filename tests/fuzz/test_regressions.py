"""Programs on which the compiler and NumPy once differed, each cut down to the kind of fault that it shows."""

import numpy as np
import pytest

from tests.fuzz.program import data
from tests.fuzz.tuning import THRESHOLDS, tuned
from tests.oracle import check


def check_sizes(function, arguments, *sizes, **options):
    """The first size is compiled as a constant, and the others as a run-time value."""
    for size in sizes:
        function = check(function, *arguments(size), **{"exact": True} | options)


@pytest.mark.parametrize("row", [(4, 4), (5, 2)])
def test_a_collapsed_loop_reads_all_of_a_short_row(row):
    check(lambda a: (a * a + 1).sum(axis=(1, 2)), data(0, (100, *row), "f4"), exact=True)


def test_a_count_that_is_never_taken_may_be_out_of_range():
    def count(values, position):
        counts = np.zeros(5, int)
        for i in range(len(values)):
            if values[i] > 100:
                counts[position] += 1
        return counts

    check_sizes(count, lambda position: (data(0, (100,), "i8"), position), 1, 10**6, -(10**6))


def test_a_quotient_of_sizes_with_a_constant_remainder():
    check_sizes(lambda a: a[: (2 * len(a) - 1) // 2] * ((4 * len(a) + 7) % 2), lambda n: [data(0, (n,), "f8")], 5, 9)


def test_a_count_in_a_time_loop_is_not_repeated_for_each_row():
    def steps(a, counts):
        total = np.int64(0)
        for k in range(len(counts)):
            a[:] = a * 2 % 7
            counts[k] += 1
            total += k
        return total

    check(steps, data(0, (40, 50), "f8"), np.zeros(20, int))


def test_a_remainder_is_no_index_above_the_check_of_its_divisor():
    def cycle(a, skipped):
        rest, total = a[skipped:], 0.0
        for i in range(len(a)):
            for _ in range(7):
                a[0] += a[int(a[i])]
                total += np.sqrt(abs(rest[i % len(rest)]))
        return total

    check_sizes(cycle, lambda skipped: (np.zeros(skipped % 7 + 2), skipped), 1, 7, 9, raises=...)
    check_sizes(lambda a, i: a[i:][5 % len(a[i:])] if len(a) > i else 0.0, lambda i: (np.ones(9), i), 2, 3, 9)


@pytest.mark.parametrize("dtype", [float, int])
def test_a_loop_that_never_runs_leaves_an_unbound_array_alone(dtype):
    def fill(a, binds, count):
        if binds[0]:
            t = np.zeros(300, dtype)
            u = np.zeros(300, dtype)
        for i in range(count):
            t[0] += a[i]
            u[i + 1] = u[i] + 1
        return t.sum() + u.sum() if binds[0] else a[0]

    check_sizes(fill, lambda case: (np.ones(40, dtype), np.array(case[:1]), case[1]), (1, 4), (1, 5), (0, 0), (0, -1))


def test_a_host_call_may_keep_the_byte_order():
    check(lambda a: (np.tile(a, 2), np.tile(a, 3) + 1, np.sort(a)), data(0, (5,), "f4", "swapped"))


def test_a_flattened_view_whose_stride_is_a_run_time_value():
    check_sizes(lambda a: np.outer(a[2:, 1], a[2:, 0]), lambda shape: [data(0, shape, "f8")], (8, 5), (5, 3), (3, 4))


def test_a_scatter_takes_its_indices_or_values_from_another_row_of_its_target():
    check(lambda a: np.add.at(a[0], a[1], 1), data(0, (2, 40), "i8"))
    check(lambda a, at: np.maximum.at(a[0], at, a[1] * 3), data(0, (2, 40), "i4"), data(1, (40,), "i8"))


def test_a_copied_row_fuses_with_a_nest_that_has_the_same_index_further_in():
    def add_row(a):
        a[:, :-1] += a[:, :1]

    check(add_row, data(0, (32, 4, 3), "i8"))


@pytest.mark.parametrize("function", [lambda a: np.pad(a, 1), lambda a: np.delete(a, 0, 1), lambda a: a.copy("A")])
def test_whether_a_slice_is_in_fortran_order_alone_depends_on_the_sizes(function):
    def arguments(case):
        return data(0, (case[0], 5), "f8", "F"), case[1]

    check_sizes(lambda a, start: function(a[start:]), arguments, (6, 2), (7, 3), (8, 0), (5, 4), (5, 0), (6, 1))
    check_sizes(lambda a, _: function(a[1:] * 2), arguments, (6, 0), (7, 0), (2, 0))


def test_a_path_that_never_runs_reads_an_array_that_is_never_bound():
    def rebuild(c, d):
        for step in range(3):
            if d[1, c[1, step]]:
                c = np.concatenate((c[:, -1:], c[3:, ::-1].T, c[:, 1:2], d[:1].T), 1)

    def arguments(n):
        return data(2, (n, n), "i8", "inner"), data(3, (n, n), "i8", "F")

    with tuned(["capture.limits"], None):
        check_sizes(rebuild, arguments, 4, 5, raises=...)


@pytest.mark.parametrize("count", [0, 5])
def test_a_merged_result_may_be_a_later_one_or_its_base(count):
    def rebind(a, x, counts):
        fresh = np.zeros(3)
        for _ in range(counts[0]):
            a, x = fresh, 1
        return a, fresh[:], fresh, x  # The type of `x` varies, so Python builds the result.

    def only_a_view(a, counts):
        fresh = np.zeros(3)
        for _ in range(counts[0]):
            a = fresh
        return a, fresh[:], a[:]

    check(rebind, np.ones(3), 0.5, np.array([count]))
    check(only_a_view, np.ones(3), np.array([count]))


def test_an_empty_part_of_a_broadcast_product_keeps_its_axes():
    check(lambda a, x: (np.zeros_like(a) * x)[1:1, :, :2].copy(), np.ones((3, 3, 5)), 1.5)


def test_a_merged_result_is_the_right_one_of_two_arguments_that_look_alike():
    def rotate(whole, view, counts):
        other = np.zeros_like(whole)
        for _ in range(counts[0]):
            other, view = view, other
        return other

    whole = np.ones((3, 4))
    check(rotate, whole, whole[:], np.array([3]))


def test_a_host_call_gets_swapped_bytes_in_the_order_that_it_expects():
    swapped = np.random.default_rng(0).random(300).astype(">f4")
    check(lambda b: (np.argsort(b.astype("f4"), kind="stable"), np.sort(b[1:].astype("f4"))), swapped)


def test_an_empty_temporary_has_no_say_in_the_order_of_its_sum():
    def total(a, skipped):
        return (a[skipped:, 0][:, None, None] + a.T).sum(axis=0), a.T[:0, None].sum(axis=0)

    check_sizes(total, lambda size: (data(0, (size[0], 3), "f8"), size[1]), (4, 4), (5, 1), (6, 6), (7, 2))


def test_a_part_with_one_row_or_none_changes_the_order_of_a_concatenation():
    def join(a, skipped):
        rows = len(a) - skipped
        return np.concatenate((np.zeros((rows, 3)), a)), np.concatenate((np.zeros((rows, 3), order="F"), a))

    for last in [(6, 5), (6, 6)]:
        check_sizes(join, lambda size: (data(0, (size[0], 3), "f8", "F"), size[1]), (9, 2), (8, 3), last)


def test_a_view_that_is_returned_first_is_not_its_base():
    def pairs(a, doubles):
        fresh, merged = a + 1, a * 2 if doubles[0] else a * 3
        return fresh[...], fresh, merged[:], merged

    check(pairs, data(0, (5,), "f8"), np.array([True]))


@pytest.mark.parametrize("trips", [0, 2])
def test_a_view_that_arrives_under_two_names_is_one_object(trips):
    def aliases(a, trips):
        first, second = a[1:], a[2:]
        third = second
        for _ in range(trips[0]):
            first, third = third, first if a[0] > 100 else third
        return first, second, third

    check(aliases, data(0, (5,), "f8"), np.array([trips]))


def test_equal_views_that_leave_a_loop_are_two_objects():
    def last_pieces(a):
        for start in range(0, len(a), 4):
            first, second = a[start : start + 4], a[start : start + 4]
        return first, second

    check(last_pieces, data(0, (221,), "f8"))


def test_a_read_only_argument_that_leaves_a_loop_is_itself():
    def rotate(a, b, c, trips):
        for _ in range(trips[0]):
            a, b, c = b, c, a
        return a, b

    check(rotate, data(0, (5, 5), "i8"), data(1, (5,), "i8"), data(2, (5,), "i8", "read-only"), np.array([5]))


@pytest.mark.parametrize("is_taken", [False, True])
def test_a_whole_view_that_leaves_a_branch_is_itself_and_not_its_base(is_taken):
    def choose(a, flags):
        view = a[:]
        first, second = (view, view) if flags[0] else (a, a * 2)
        return view, first, second

    check(choose, data(0, (5,), "f8"), np.array([is_taken]))


@pytest.mark.parametrize("columns", [2, None])
def test_a_host_call_tells_an_array_with_gaps_from_one_in_fortran_order(columns):
    def padded(a):
        return np.pad(a[:, :columns].T, 1, "symmetric"), np.rot90(a[:, :columns].T * 1, 2), np.copy(a[:, :columns].T)

    check_sizes(padded, lambda size: (data(0, size, "f8", "swapped"),), (7, 5), (6, 4))


@pytest.mark.parametrize("trips", range(5))
def test_equal_views_from_different_trips_are_different_objects(trips):
    def rotate(a, b, c, counts):
        for _ in range(counts[0]):
            column = a[:, :1]
            for _ in range(counts[1]):
                b, c, column = c, column, b
        return b, c

    check(rotate, *(data(seed, (5, 3), "f8") for seed in range(3)), np.array([3, trips]))


def test_views_that_undo_each_other_across_a_loop_are_not_their_base():
    def flip(a, trips):
        for _ in range(trips[0]):
            a = a.T
        return a

    check(flip, data(0, (5, 5), "f8"), np.array([2]))


@pytest.mark.parametrize("trips", range(3))
def test_an_array_that_may_be_copied_is_itself_where_it_is_not(trips):
    def tidy(a, trips):
        for _ in range(trips[0]):
            a = a[::-1]
        return a, np.ascontiguousarray(a), a.ravel()

    check(tidy, data(0, (6,), "f8"), np.array([trips]))


def test_the_blocks_of_a_long_sum_of_unbounded_size_stay_out_of_a_vector():
    def edges(a, b):
        return (b.ravel()[:3][:, None, None] + a[:, -3:]).sum(axis=1)

    check_sizes(edges, lambda size: (data(0, size, "i8"), data(1, size, "f8")), (7, 6), (6, 2), (5, 7))


def test_a_grown_list_of_byte_swapped_arrays_stacks_in_native_order():
    def repeat(a, trips):
        rows = []
        for _ in range(trips[0]):
            rows.append(a)
        return np.stack(rows), np.array(rows)

    check(repeat, data(0, (5,), "f8", "swapped"), np.array([3]))


def test_an_index_that_becomes_a_constant_may_be_out_of_range_on_a_path_not_taken():
    def pick(a, index, is_done):
        if is_done:
            return a
        rows = [[0] for _ in range(a.shape[1])]
        return rows[index]

    check_sizes(pick, lambda size: (data(0, (size, 3), "f8"), 2 + size % 4, np.float32(3)), 20, 11)


@pytest.mark.parametrize("backend", ["native", "numpy", "xla"])
def test_a_view_that_a_branch_chooses_is_itself_on_every_back_end(backend):
    def choose(x, flags):
        view = x[1:]
        return view if flags[0] else x[:-1], view

    check(choose, data(0, (5,), "f8"), np.array([True]), backend=backend)


def test_strips_that_start_where_the_row_says_do_not_hide_a_sum_over_rows():
    check_sizes(lambda a: np.roll(a, 5).sum(axis=0), lambda rows: (data(0, (rows, 52), "i8"),), 20_000, checked=False)


def test_a_result_of_either_dtype_may_be_a_later_result():
    def rotate(a, b):
        first = last = a * 1.0
        for _ in range(12):
            a, b, last = b, last, a
        return last, first

    check(rotate, data(0, (5,), "i4"), data(1, (5,), "i4"))


def test_a_long_chain_of_maxima_in_a_short_loop_compiles():
    def highest(x):
        top = x[0, 0]
        for i in range(64):
            for j in range(4):
                top = np.maximum(np.maximum(np.maximum(np.maximum(top, x[i, j]), -x[i, j]), x[i, j] * 2), x[i, j] - 3)
                top = np.maximum(np.maximum(np.maximum(np.maximum(top / 2, x[i, j]), -x[i, j]), x[i, j] * 3), 1 - top)
        return top

    check(highest, data(0, (64, 4), "f8"), checked=False)


def test_a_read_that_is_taken_back_with_a_trial_trip_is_forgotten():
    def copies(d):
        for i in range(1, d.shape[1]):
            own = d.copy("F")
            for _ in range(0, len(d), 2):
                alias = own
            for _ in range(2, d.shape[1]):
                rows = d[own[int(alias[2, i]), :].astype(np.intp) % len(d)]
        return rows

    check(copies, np.arange(25, dtype="f4").reshape(5, 5) % 4)


@pytest.mark.parametrize("rest", [(), (2,)])
def test_a_value_of_the_wrong_shape_is_reported_before_an_index_out_of_range(rest):
    def assign(a, rows, values):
        a[rows] = values

    for count, error in [(4, IndexError), (5, ValueError), (6, ValueError), (4, IndexError)]:
        assign = check(assign, np.zeros((3, *rest)), np.arange(4), np.ones((count, *rest)), raises=error)


def test_a_zero_that_takes_its_sign_from_a_double_is_stored_as_a_half():
    def scaled(a, x):
        out = np.zeros_like(a)
        out[1:, 2:] = out[:1, :-2] * x
        return out

    check(scaled, np.ones((7, 6), "f2"), np.int64(-2))


@pytest.mark.parametrize("limits", [(3, 9), (9, 3)])
def test_weighted_counts_of_nothing_are_integers(limits):
    def totals(bins, limit):
        return np.bincount(bins[bins > limit], bins[bins > limit] / 2, minlength=8)

    for limit in limits:
        totals = check(totals, np.arange(8), np.int64(limit))


@pytest.mark.parametrize("join", [lambda a, b: np.stack([a, b]), lambda a, b: b * 2, np.add])
def test_a_slice_that_turns_out_to_be_broadcast_has_its_say_in_the_order(join):
    def joined(table):
        return join(np.zeros_like(table)[-2:].T, np.broadcast_to(table[1:3].T, (table.shape[1], 2)))

    for shape in [(7, 5), (2, 5), (4, 6), (2, 6)]:
        joined = check(joined, np.ones(shape))


@pytest.mark.parametrize("count", [1, 40])
def test_a_cast_of_what_llvm_knows_to_be_no_number(count):
    def casts(x):
        return np.where(x > 0, np.nan, 0.0).astype(np.int64), (x / 0.0).astype(np.int64), (x * np.inf).astype(np.int32)

    check(casts, np.linspace(1, -2, count))


def test_a_cast_whose_operand_is_loaded_before_a_checked_loop():
    def filled(a, b, x):
        keys = b.astype(np.intp)
        for i in range(1, len(b)):
            keys[i] = x
        a[: len(b)] = np.interp(keys, np.ones(len(a)), a, left=0, right=x)

    with tuned(["loops.parallelise"], None):
        check(filled, np.ones(64, np.uint8), np.array([5, 0, 0], np.uint8), 2.0, cache=False)


def test_a_border_is_not_placed_by_the_index_of_a_fused_loop():
    def lowest(a):
        return a[:, 2] * 2, np.lib.stride_tricks.sliding_window_view(np.pad(a, 6, "wrap"), 11, 1).argmin(0)

    with tuned(THRESHOLDS, None):
        check_sizes(lowest, lambda shape: (data(0, shape, "i4"),), (12, 36), (9, 7), cache=False)
