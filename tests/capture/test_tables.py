"""Lists of lists are native tables while their rows stay in place, and real lists otherwise."""

import copy

import numpy as np
import pytest

import clearwing as cw
from clearwing.ir import ops
from tests.capture.programs import WHOLE, Programs, X, graph_of, nodes_of
from tests.oracle import check

programs = Programs()
test_agrees_with_python = programs.test()


@programs((WHOLE, WHOLE[::-1]), (WHOLE[:7], WHOLE[:5]), (WHOLE[:0], WHOLE))
def common_subsequence(a, b):
    table = [[0] * (len(b) + 1) for _ in range(len(a) + 1)]
    for i in range(1, len(a) + 1):
        row, above = table[i], table[i - 1]
        for j in range(1, len(b) + 1):
            row[j] = above[j - 1] + 1 if a[i - 1] == b[j - 1] else max(above[j], row[j - 1])
    return table[-1][-1], max(max(row) for row in table)


@programs()
def cells_change_their_type(x):
    n = len(x)
    table = [[0 if i == j else float("inf") for j in range(n)] for i in range(n)]
    for i in range(1, n):
        table[i][i - 1] = x[i]
    return table


@programs()
def three_levels(x):
    cube = [[[0.0] * 3 for _ in range(len(x))] for _ in range(6)]
    for i in range(6):
        for j in range(len(x)):
            cube[i][j][(i + j) % 3] += float(x[j])
    return np.array(cube), np.sum(cube[1][2]), cube[2], cube[1][1][1:]


@programs(X, X[:0], -X)
def made_after_an_early_return(x):
    if x.sum() < 0:
        return []
    table = [[i] * 3 for i in range(len(x))]
    return table


@programs()
def rows_are_returned_with_their_table(x):
    table = [[0] * 3 for _ in range(len(x))]
    return table, table[0], table[0] is table[0]


@programs()
def rows_grow_and_swap(x):
    table = [[0] * 2 for _ in range(len(x))]
    table[1].append(x[0])
    table[0], table[1] = table[1], table[0]
    return table


@programs()
def rows_differ_in_length(x):
    return [[1] * (i + 1) for i in range(len(x))]


@programs()
def cells_are_lists_or_arrays(x):
    shared, arrays = [[[]] * 2 for _ in range(6)], [[x] * 2 for _ in range(6)]
    shared[0][0].append(1)
    return shared, arrays[3][1] is x


@programs((X, 11), (X, -12), raises=IndexError)
def index_beyond_a_row(x, k):
    table = [[0] * len(x) for _ in range(len(x))]
    return table[1][k]


@pytest.mark.parametrize("size", [11, 4000])
def test_a_table_needs_no_host_call(size):
    whole = np.arange(size)
    assert not nodes_of(graph_of(common_subsequence, whole, whole), ops.Call)


def test_native_code():
    check(check(common_subsequence, WHOLE, WHOLE[::-1], backend="native"), WHOLE[:8], WHOLE[:6])


def reads_a_list(items):
    total = 0
    for i in range(1, len(items)):
        total += items[i] * items[i - 1]
    return total, max(items), items[3:6], np.asarray(items), np.trim_zeros(items), items


def test_a_long_list_of_numbers_is_one_input_of_any_length():
    jitted = cw.jit(reads_a_list, strict=True)
    for size in (100, 200, 5000):
        check(jitted, np.arange(size, dtype=float).tolist(), exact=True)
    assert jitted.cache_info().compiles == 2
    check(jitted, list(range(100)))
    check(jitted, [*np.arange(69.0).tolist(), 1])


def test_a_list_of_lists_from_outside():
    def diagonal(rows):
        return sum(rows[i][i] for i in range(len(rows))), np.array(rows)

    def changes_a_row(rows, row):
        row[0] = 5
        return rows[0][0], rows[1]

    rows = np.arange(90).reshape(9, 10).tolist()
    check(check(diagonal, rows, backend="native"), [row[1:] for row in rows])
    check(changes_a_row, rows, rows[0], backend="native")


def test_a_long_list_that_is_changed_stays_the_callers():
    def scale(items):
        items[0] *= 2
        items.append(items[0])

    check(scale, list(range(1, 100)), backend="native")


@pytest.mark.parametrize("outer", [copy.copy, sorted, lambda rows: rows * 2, lambda rows: [max(rows)] * 2])
@pytest.mark.parametrize("size", [3, 40])
def test_rows_that_come_back_from_the_host_are_the_same_lists(outer, size):
    def program(x):
        rows = [[x[0]] * 2 for _ in range(size)]
        outer(rows)[1][1] = 5
        return rows

    check(program, X, backend="_evaluator")


def test_a_row_that_the_data_chooses_is_no_copy():
    def program(whole):
        rows = [[k] for k in (1, 2) * 20]
        rows[whole[0]][0] += 7
        return rows

    check(program, WHOLE, backend="_evaluator")


@pytest.mark.parametrize("keys", [range(1, 10), [9, -4, 1, 2, 3, 4, 5, 6, 2**40]])
def test_a_dict_of_numbers_by_integers_is_a_table(keys):
    def walk(moves, turns):
        x = y = 0
        for turn in turns:
            dx, dy = moves[turn]
            x, y = x + dx, y + dy
        return x, y

    moves, turns = {key: (k, k / 2) for k, key in enumerate(keys)}, np.tile([3, 1, 4, 1, 5, 9, 2, 6], 20)
    jitted = check(walk, moves, turns)
    assert len(nodes_of(graph_of(walk, moves, turns), ops.Call)) == 1  # The one that raises.
    for missing in (0, 10, 2**41):
        check(jitted, moves, np.append(turns[1:], missing), raises=KeyError)
