"""Lists that come from `tolist`, and lists of rows, which native buffers stand for where they can."""

import numpy as np
import pytest

from clearwing.loops import statements as st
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
