"""Branches and inner loops that leave a loop whole, and those that must stay."""

import numpy as np
import pytest

from clearwing.ir import ops
from tests.oracle import check
from tests.schedule.shapes import Scheduled

GRID = np.linspace(0, 1, 300) ** 2


def _regions_in_the_last_loop(function, *args, **options):
    graph = Scheduled(function, *args, **options).program.graph
    *_, loop = (node for node in graph.body.nodes if isinstance(node.op, ops.Loop))
    return [type(node.op) for node in loop.regions[0].walk() if node.regions]


@pytest.mark.parametrize("odd", [0.5, np.inf, np.nan, -0.0])
def test_interpolation_at_the_same_points_searches_once(odd):
    def advect(u, grid, shift):
        for _ in range(30):
            u = np.interp(grid - shift * (grid > 0.5), grid, u, left=0)
        return u

    u = np.where(np.arange(300) % 97 < 2, odd, np.sin(GRID * 9))
    assert ops.Loop not in _regions_in_the_last_loop(advect, u, GRID, 0.01, exact=True)


def test_an_inner_loop_that_does_the_same_each_time_runs_once():
    def repeat(x, y):
        for _ in range(40):
            state = 0.0
            for value in x:
                state = state * 0.5 + value
            y = y * state
        return y

    assert _regions_in_the_last_loop(repeat, GRID / 2, GRID) == []


def _reads_what_the_loop_writes(x, y):
    for k in range(40):
        state = 0.0
        for value in x:
            state = state * 0.5 + value
        x[-1] = state / (k + 2)
    return y


def _gives_what_the_loop_writes(x, y):
    for k in range(40):
        fresh = np.cumsum(x) if x.sum() > 1 else np.sqrt(x)
        fresh[k] += y[k]
        y = y + fresh
    return y


def _gives_what_the_loop_keeps(x, y):
    older = y
    for _ in range(40):
        older, y = y, np.cumsum(x) if x.sum() > 1 else np.sqrt(x)
    y[0] = 7
    return older, y


def _raises_after_a_write(x, y):
    for k in range(40):
        y[k] = 1
        state = 0.0
        for value in x:
            state += x[int(value * 400)]
        y[k] = state


@pytest.mark.parametrize(
    "function",
    [_reads_what_the_loop_writes, _gives_what_the_loop_writes, _gives_what_the_loop_keeps, _raises_after_a_write],
)
def test_what_depends_on_the_trip_stays(function):
    check(function, GRID, GRID + 1, raises=...)


def test_interpolation_at_points_that_move_keeps_its_walk():
    def drift(grid, u):
        points = grid.copy()
        for _ in range(30):
            u = np.interp(points, grid, u)
            points += 0.001
        return u

    loops = (
        node for node in Scheduled(drift, GRID, GRID + 1).program.graph.body.walk() if isinstance(node.op, ops.Loop)
    )
    assert any(sum(output.dtype.kind == "f" for output in loop.outputs) >= 4 for loop in loops), "no segment is carried"


def test_what_is_cheap_but_broadcast_in_each_trip_is_computed_once():
    def relax(v, slopes):
        for _ in range(30):
            v = np.tanh(-slopes * v[:, None]).mean(axis=0)
        return v

    (loop,) = (n for n in Scheduled(relax, GRID, GRID + 1).program.graph.body.nodes if isinstance(n.op, ops.Loop))
    assert not any(node.op == ops.Elementwise("negative") for node in loop.regions[0].nodes)
