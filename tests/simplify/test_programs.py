"""Idioms of NumPy programs agree with NumPy after simplification, and lose the work that they should."""

from collections import Counter

import numpy as np
import pytest

from clearwing.ir import ops
from tests.oracle import check

VALUES = np.random.default_rng(0).random(200)


def simplified(function, *args, **options):
    """The nodes that are left of a function, once it has been compared with NumPy."""
    seen = []
    check(function, *args, backend="_evaluator", on_optimized=seen.append, **options)
    return list(seen[-1].graph.body.walk())


def kinds(nodes):
    return Counter(type(node.op) for node in nodes)


def up(a, start, limit):
    k, total = start, 0.0
    while k < limit:
        total += a[k]
        k += 3
    return total, k


def up_to(a, start, limit):
    k = start
    while limit >= k:
        if a[k] > 0.95:
            break
        a[k] *= 2
        k += 1
    return k


def down(a, start, limit):
    k = limit
    while k > start and a[k] < 0.97:
        a[k] = a[k - 1]
        k -= 2
    return k


@pytest.mark.parametrize("function", [up, up_to, down])
def test_while_loops_gain_a_count(function):
    nodes = simplified(function, VALUES, 2, 50)
    assert [node.op.count is not None for node in nodes if isinstance(node.op, ops.Loop)] == [True]
    assert ops.Check not in kinds(nodes)


@pytest.mark.parametrize("function", [up, up_to, down])
def test_while_loops_with_bounds_from_run_time(function):
    for start, limit in [(2, 50), (3, 9), (7, 7), (9, 4), (-5, 5), (190, 210), (0, 1)]:
        function = check(function, VALUES, start, limit, backend="_evaluator", raises=...)


@pytest.mark.parametrize("limit", [-(2**63), -1, 0, 1, 2, 200, 2**63 - 1])
def test_while_loops_with_a_limit_from_data(limit):
    def count(a, limits):
        k, total = 1, 0.0
        while k < limits[0]:
            total += a[k]
            k += 1
        return total, k

    check(count, VALUES, np.array([limit]), backend="_evaluator", raises=...)


def test_a_first_test_that_differs_is_kept():
    def at_least_once(a, limits):
        k = 0
        while True:
            a[k] = 0
            k += 1
            if not k < limits[0]:
                break

    check(at_least_once, VALUES, np.array([-3]), backend="_evaluator")


def test_a_guard_on_the_index_removes_checks_and_wrapping():
    def interior(a):
        out = np.zeros_like(a)
        for i in range(len(a)):
            if i != 0 and i < len(a) - 1:
                out[i] = a[i - 1] + a[i + 1]
        return out

    nodes = simplified(interior, VALUES)
    assert ops.Check not in kinds(nodes) and "wrap" not in repr(nodes)


def test_a_guard_that_is_too_weak_keeps_them():
    def off_by_one(a):
        for i in range(len(a)):
            if 0 <= i <= len(a) - 1 and a[i] >= 0:
                a[i] = a[i - 1] + a[i + 1]

    assert ops.Check in kinds(simplified(off_by_one, VALUES, raises=IndexError))


def test_a_small_convolution_is_one_expression():
    def smooth(a, weights):
        out = np.zeros(len(a) - 4)
        for k in range(5):
            out += weights[k] * a[k : k + len(out)]
        return out

    assert not {ops.Loop, ops.Write} & set(kinds(simplified(smooth, VALUES, VALUES[:5].copy())))


def test_branches_that_store_to_one_place_become_a_select():
    def clamp(a, out):
        for i in range(len(a)):
            if a[i] < 0.2:
                out[i] = 0.0
            elif a[i] < 0.8:
                out[i] = a[i] * 2
            else:
                out[i] = 1.0

    left = kinds(simplified(clamp, VALUES, np.empty(200)))
    assert (left[ops.If], left[ops.Write]) == (0, 1)


@pytest.mark.parametrize("part", [np.diag, lambda a: a[3], lambda a: a[:, 3], lambda a: a[2:4, ::9]])
def test_a_small_view_of_a_temporary_is_all_that_is_stored(part):
    nodes = simplified(lambda a: part(np.sqrt(a[:, None] + a)), VALUES)
    assert max(np.prod(node.output.shape) for node in nodes if isinstance(node.op, ops.Allocate)) <= 400


def test_masks_never_compress():
    def masked(a):
        b = a.copy()
        b[b < 0.5] = 0
        chosen = np.where(a > 0.7)
        b[chosen] = np.sqrt(a[chosen])
        b[a > 0.9] += 1
        return b, a[a > 0.2].std(), a[a > 0.3].max(), len(a[a > 0.4])

    left = kinds(simplified(masked, VALUES.reshape(10, 20)))
    assert not {ops.Compress, ops.Expand, ops.Scatter, ops.Write} & set(left)


@pytest.mark.parametrize("steps", [0, 1, 9])
def test_a_small_state_that_is_first_bound_in_the_loop(steps):
    def iterate(x, steps):
        for _ in range(steps[0]):
            previous, x = x, np.cos(x)
        return x, previous + 1

    check(iterate, VALUES[:3].copy(), np.array([steps]), backend="_evaluator", raises=...)


def test_an_invariant_inverse_is_taken_once():
    def distances(matrix, rows):
        total = 0.0
        for row in rows:
            total += row @ np.linalg.inv(matrix) @ row
        return total

    nodes = simplified(distances, np.eye(5) + VALUES[:25].reshape(5, 5), VALUES.reshape(40, 5))
    (loop,) = (node for node in nodes if node.regions)
    assert ops.Call in kinds(nodes) and ops.Call not in kinds(loop.regions[0].nodes)
