"""Lists that come from `tolist`, and lists of rows, which native buffers stand for where they can."""

from collections import deque

import numpy as np
import pytest

from clearwing.ir import ops
from clearwing.loops import statements as st
from tests.capture.programs import LONG, graph_of, nodes_of
from tests.oracle import check
from tests.schedule.shapes import Scheduled, random


def work_through(x):
    todo, total = x[x > 3].tolist(), 0
    while todo:
        if (value := todo.pop()) > 8:
            todo.append(value - 5)
        total += value
    return total, [type(value) is type(total) for value in x.tolist()][-1]


@pytest.mark.parametrize("dtype", "Bhlfd")
def test_a_long_vector_becomes_a_native_list_of_python_numbers(dtype):
    assert not Scheduled(work_through, random(400, dtype=dtype)).all(st.HostCall)


def as_keys(x):
    seen = {}
    for k in range(len(x) - 2):
        seen.setdefault(tuple(x[k:][x[k:] > 8].tolist()), k)
    return seen


def beyond_64_bits(x):
    total = 1
    for value in x.tolist():
        total = total * value + 1
    return total


@pytest.mark.parametrize(
    "function", [as_keys, beyond_64_bits, lambda x: (x.tolist(), sorted(x.tolist()), x[:0].tolist())]
)
def test_it_can_still_do_all_that_a_list_does(function):
    check(function, random(300, dtype=int), strict=function is not beyond_64_bits)


def features(x):
    rows = []
    for line in x:
        if line[0] > 3:
            rows.append([line.sum(), line.argmax(), 1])
    return np.array(rows)


@pytest.mark.parametrize("scale", [1, 0])
def test_rows_that_only_become_an_array_need_no_host_call(scale):
    assert not Scheduled(features, random(90, 7) * scale).all(st.HostCall)


def changed_later(x):
    rows = []
    for line in x:
        rows.append(row := [line[0], line[1]])
        row[0] = line[2]
    return np.array(rows)


def changed_through_the_list(x):
    rows = []
    for line in x:
        rows.append([line[0], line[1]])
        rows[0][1] += 1
    return np.array(rows)


def appended_twice(x):
    rows = []
    for line in x:
        row = [line[0], line[1]]
        rows += [row, row]
    return rows


def changed_after_the_loop(x):
    rows, row = [], [x[0, 0], 0.0]
    for _ in x:
        rows.append(row)
    row[1] = 5.0
    return np.array(rows)


@pytest.mark.parametrize("function", [changed_later, changed_through_the_list, appended_twice, changed_after_the_loop])
def test_a_row_keeps_its_identity(function):
    check(function, random(90, 3))


def stored(x, dtype):
    target = np.zeros(len(x), dtype)
    target[:] = x.tolist()
    return target


CONVERSIONS = {
    "python numbers": lambda x, dtype: np.array(x[x != 7].tolist(), dtype=dtype),
    "numpy scalars": lambda x, dtype: np.asarray([value for value in x if value != 7], dtype),
    "rows": lambda x, dtype: np.array([[k * (2**55 + 1), value, 3] for k, value in enumerate(x)], dtype),
    "a constant column": lambda x, dtype: np.array([(k % 2, 300) for k in range(len(x)) if x[k] == 7], dtype),
    "a range": lambda x, dtype: np.array(range(np.count_nonzero(x)), dtype),
    "stored": stored,
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dtype", "bBl")
@pytest.mark.parametrize("name", CONVERSIONS)
def test_the_numbers_of_a_list_have_to_fit_a_dtype(name, dtype):
    for x in (np.arange(200) % 5, np.arange(200) - 3, np.arange(200) / 2, np.full(200, np.nan), np.full(200, 1j)):
        check(CONVERSIONS[name], x, dtype, raises=...)


@pytest.mark.parametrize("use", [np.take, np.delete, lambda z, places: z[places]])
@pytest.mark.parametrize("limit", [3, 100])
def test_an_empty_list_is_an_index(use, limit):
    check(lambda x, z: use(z, x[x > limit].tolist()), random(300, dtype=int), random(50))


@pytest.mark.parametrize("shift", [-200, -3, 0, 2, 200])
def test_numbers_enter_and_leave_the_middle_of_a_list(shift):
    def shuffle(values, shift):
        items = []
        for k, value in enumerate(values):
            items.insert(k // 2 + shift, (value, k))
        taken = [items.pop(np.argmax(values[: len(items)]) - len(items) * (k % 2))[0] for k in range(40)]
        del items[len(items) // 3]
        return np.array(items), np.array(taken)

    check(shuffle, LONG, shift)
    assert not nodes_of(graph_of(shuffle, LONG, shift), ops.Call)


def test_to_pop_beyond_the_end_raises():
    check(lambda values, k: [value for value in values if value > 0].pop(k), LONG, 80, raises=IndexError)


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(
    "values", [[3, -1, 2, 3, 0], [2, 1], [7], [0.0, -0.0], [np.nan, 1.0], [1.0, np.nan], [2.0, 1.0]]
)
def test_a_few_numbers_are_sorted_without_the_host(values, reverse):
    def in_order(values):
        return sorted(tuple(values), reverse=reverse)

    check(in_order, np.array(values))
    assert not nodes_of(graph_of(in_order, np.array(values)), ops.Call)


def filled(x, blank, start):
    y = [blank] * len(x)
    y[0] = start
    for i in range(1, int(x[0])):
        y[i] = 0.5 * y[i - 1] + x[i]
    return np.array(y)


@pytest.mark.parametrize("dtype", "fd")
@pytest.mark.parametrize(("blank", "start"), [(None, 1.5), (0, 1), (0, np.float32(1)), (2**60 + 1, 3)])
def test_an_array_has_the_dtype_of_what_its_list_still_holds(dtype, blank, start):
    x = LONG.astype(dtype)
    x[0] = len(x)
    jitted = check(filled, x, blank, start)
    assert not nodes_of(graph_of(filled, x, blank, start), ops.Call)
    for x[0] in (1, 40):
        np.testing.assert_array_equal(jitted(x, blank, start), filled(x, blank, start), strict=True)


def test_arithmetic_on_a_none_that_is_left_raises():
    check(filled, LONG + 50, None, None, raises=TypeError)


@pytest.mark.parametrize("maxlen", [None, 1, 20])
def test_a_deque_grows_at_both_ends(maxlen):
    def sort_out(values):
        ends = deque(maxlen=maxlen)
        for k, value in enumerate(values):
            if value > -0.3:
                ends.appendleft((value, k))
            elif k % 3 or not ends:
                ends.append((value, k))
            else:
                ends.popleft()
        return np.array(ends)

    check(sort_out, LONG)
    assert not nodes_of(graph_of(sort_out, LONG), ops.Call)


def test_a_slice_for_the_host_is_one_call():
    def frames(signal):
        return [signal[k : k + 20] for k in range(0, len(signal) + 30, 7)]

    check(frames, LONG.tolist() * 9)
    assert len(nodes_of(graph_of(frames, LONG.tolist() * 9), ops.Call)) <= 3
