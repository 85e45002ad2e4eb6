"""Lists of arrays that become the rows of one buffer, and those that have to stay lists."""

import numpy as np
import pytest

from clearwing.ir import ops
from clearwing.loops import statements as st
from tests.oracle import check
from tests.schedule.shapes import Scheduled, random


def _with_a_first_row(a):
    rows = [a[0] * 2]
    for row in a:
        fresh = np.sqrt(row)
        fresh[0] = 1
        rows.append(fresh)
    return np.array(rows)


def _history(a):
    state, history = a[0], []
    for row in a:
        state = state * 0.5 + row
        history.append(state)
    return np.stack(history), state


def _copies_of_a_changing_state(a):
    state, history = a[0].copy(), []
    for row in a:
        state += row
        history.append(state.copy())
    return np.vstack(history)


@pytest.mark.parametrize(
    "function",
    [
        lambda a: np.array([np.cumsum(row) for row in a]),
        lambda a: np.max([row[::-1] for row in a], axis=0),
        lambda a: np.concatenate([np.outer(row[:2], row) for row in a]),
        lambda a: np.array([np.array([row[:3] * other[0] for other in a]) for row in a]),
        lambda a: np.stack([np.outer(row[:2], row) for row in a], axis=1),
        lambda a: np.stack([np.outer(row[:1], row) for row in a], -1),
        lambda a: np.column_stack([row[1:] for row in a]),
        lambda a: np.column_stack([np.outer(row[:3], row) for row in a]),
        lambda a: np.hstack([row * 2 for row in a]),
        lambda a: np.hstack([np.outer(row[:3], row) for row in a]),
        lambda a: np.dstack([row * 2 for row in a]),
        lambda a: np.dstack([np.outer(row[:3], row) for row in a]),
        lambda a: np.concatenate([np.outer(row[:2], row) for row in a], axis=-1),
        lambda a: np.argmin([row[::-1] for row in a], axis=0),
        lambda a: np.any([row > 9.99 for row in a], axis=0),
        _with_a_first_row,
        _history,
        _copies_of_a_changing_state,
    ],
)
def test_a_list_that_is_only_stacked_makes_no_host_call(function):
    made = Scheduled(function, random(300, 40))
    assert not made.all(st.HostCall)
    for shape in ((310, 33), (1, 5), (0, 4)):
        check(made.jitted, random(*shape), raises=...)


def test_the_rows_of_a_stack_are_computed_on_the_pool():
    assert Scheduled(lambda a: np.array([np.exp(row - row.max()) for row in a]), random(400, 500)).parallel_loops


def _from_the_last(a):
    states = [a[0]]
    for row in a:
        states.append(states[-1] * 0.5 + row)
    return np.array(states)


def _until_it_is_large(a):
    states = [a[0] + 1]
    while states[-1].sum() < 900 * len(a[0]):
        states.append(states[-1] + a[len(states) % len(a)] + 1)
    return np.array(states)


def _in_either_of_two(a):
    low, high = [a[0]], [a[0] * 2]
    for row in a:
        for scale in range(int(row[0])):
            if row[1] > 5:
                high.append(low[-1] + scale)
            else:
                low.append(high[len(high) // 2] - row)
    return np.array(low), np.array(high)


def _never_stacked(a):
    rows = [row * 2 for row in a]
    return sum(rows[k] @ rows[k - 1] for k in range(len(a)))


def _as_a_stack_of_work(a):
    pending, total = [a[0]], 0.0
    for row in a:
        pending += [row, row * 2]
        top = pending.pop()
        pending[0] = pending[-1] + 1
        total += (top - pending[0]).sum()
    return total, np.array(pending)


def _stacked_in_each_trip(a):
    rows, spread = [], 0.0
    for row in a:
        rows.append(row + spread)
        spread = np.stack(rows).std()
    return spread


def _one_for_each_row(a):
    out = np.zeros(len(a))
    for k, row in enumerate(a):
        path = [row]
        while path[-1].max() > 0.01:
            path.append(path[-1] * 0.8)
        out[k] = np.array(path).mean()
    return out


@pytest.mark.parametrize(
    "function",
    [
        lambda a: np.array([row * 2 for row in a if row[0] > 5]),
        _from_the_last,
        _until_it_is_large,
        _in_either_of_two,
        _never_stacked,
        _as_a_stack_of_work,
        _stacked_in_each_trip,
        _one_for_each_row,
    ],
)
def test_a_list_of_small_arrays_that_never_change_makes_no_host_call(function):
    made = Scheduled(function, random(300, 4))
    assert not made.all(st.HostCall)
    for shape in ((310, 3), (290, 5), (1, 5), (0, 4)):
        check(made.jitted, random(*shape), raises=...)


def test_a_loop_that_may_break_gets_no_room_for_all_its_trips():
    def early(a):
        rows = [a[0]]
        for _ in range(10**15):
            rows.append(rows[-1] + 1)
            if rows[-1][0] > 100:
                break
        return rows[50] * 2

    check(early, random(3, 4))


def test_nor_does_one_that_may_raise():
    def diverges(a):
        rows = [a[0]]
        for _ in range(10**15):
            rows.append(rows[-1] * 2)
            if rows[-1][0] > 1e9:
                raise ValueError("it diverged")
        return np.array(rows)

    check(diverges, random(3, 4), raises=ValueError)


def _asks_where_an_item_lies(a):
    rows = [a[0]]
    for row in a:
        rows.append(row * 2)
    return np.shares_memory(rows[int(a[0, 0] > 100)], a)


def _changed_through_the_list(a):
    rows = [row for row in a]
    for k in range(len(a)):
        rows[k][0] = k
    return np.array(rows)


def _changed_while_its_item_is_held(a):
    state, rows = a[0].copy(), []
    for _ in a:
        rows.append(state)
    held = rows[int(a[0, 0])]
    state += 1
    return held * 2


def _changed_through_another_list(a):
    ours, theirs = [], []
    for row in a:
        ours.append(fresh := row * 2)
        theirs.append(fresh)
    for k in range(len(a)):
        theirs[k][0] = 0
    return np.array(ours)


def _changed_in_the_next_round(a):
    state, held, total = a[0].copy(), a[1], 0.0
    for row in a:
        state += row
        total += held.sum()
        rows = [state for _ in range(int(row[0]) + 1)]
        held = rows[-1]
    return total


def _gives_back_an_item(a):
    rows = [row for row in a]
    return rows[int(a[0, 0])]


def _one_array_again_and_again(a):
    state, history = a[0].copy(), []
    for row in a:
        state += row
        history.append(state)
    return np.array(history)


def _changed_in_the_next_trip(a):
    state, history = a[0].copy(), []
    for row in a:
        state[0] = -1
        state = state + row
        history.append(state)
    return np.array(history)


def _changed_after_its_append(a):
    rows = []
    for row in a:
        rows.append(fresh := row * 2)
        fresh[1] = 0
    return np.array(rows)


def _changed_after_the_loop(a):
    rows = [row for row in a]
    a[5] = 0
    return np.array(rows)


def _changed_by_the_host(a):
    rows = []
    for row in a:
        rows.append(row)
        np.random.shuffle(a[0])
    return np.array(rows)


def _stacked_twice(a):
    rows = [row * 2 for row in a]
    first, second = np.array(rows), np.array(rows)
    first[0] = 0
    return first, second


def _shortened(a):
    rows = [row * 2 for row in a]
    rows.pop()
    return np.array(rows)


@pytest.mark.parametrize(
    "function",
    [
        _one_array_again_and_again,
        _changed_in_the_next_trip,
        _changed_after_its_append,
        _changed_after_the_loop,
        _changed_by_the_host,
        _stacked_twice,
        _shortened,
        _changed_through_the_list,
        _changed_while_its_item_is_held,
        _changed_through_another_list,
        _changed_in_the_next_round,
        _gives_back_an_item,
        _asks_where_an_item_lies,
        lambda a: np.concatenate([row[: int(row[0])] for row in a]),
    ],
)
def test_any_other_list_keeps_its_meaning(function):
    check(function, random(300, 40))


@pytest.mark.parametrize(("rows", "axis", "error"), [(300, 2, np.exceptions.AxisError), (0, 1, ValueError)])
def test_a_stack_needs_items_and_an_axis_among_theirs(rows, axis, error):
    check(
        lambda a, n: np.stack([a[i] * 2 for i in range(n[0])], axis=axis),
        random(300, 40),
        np.array([rows]),
        raises=error,
    )


@pytest.mark.parametrize("combine", [np.max, np.min, np.sum, np.prod, np.fmax.reduce])
@pytest.mark.parametrize("along", [0, -1])
def test_a_short_stack_that_is_only_reduced_is_never_built(combine, along):
    def of_neighbours(a):
        return combine(
            np.stack([np.roll(a, shift, (0, 1)) for shift in [(0, 1), (0, -1), (1, 0), (-1, 0)]], along), along
        )

    a = np.random.default_rng(0).choice([-0.0, 0.0, 2.0, -3.0, np.nan], (30, 20))
    graph = Scheduled(of_neighbours, a).program.graph
    assert not any(isinstance(node.op, ops.Concatenate | ops.Reduce) for node in graph.body.walk())


def test_a_complex_product_of_a_stack_starts_from_one():
    a, b = np.full(100, complex(np.inf, 0)), np.full(100, 1 + 1j)
    with np.errstate(invalid="ignore"):
        check(lambda a, b: np.prod([a, b], 0), a, b)


@pytest.mark.parametrize("search", [np.argmin, np.argmax])
@pytest.mark.parametrize("values", [[-0.0, 0.0, 2.0, -np.inf, np.inf, np.nan], [-(2**63), 0, 1, 2**63 - 1]])
def test_a_short_stack_that_is_searched_is_never_built(search, values):
    def best_of(a, b):
        options = np.stack(np.broadcast_arrays(a, b[:, None], b[0], a[::-1]))
        return search(options, axis=0), options.max(axis=0)

    rng = np.random.default_rng(0)
    graph = Scheduled(best_of, rng.choice(values, (30, 20)), rng.choice(values, 30)).program.graph
    assert not any(isinstance(node.op, ops.Concatenate | ops.ArgReduce) for node in graph.body.walk())
