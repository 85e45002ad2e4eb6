"""Arrays that change size together get one symbol for it."""

import numpy as np
import pytest

from clearwing.ir import ops
from tests.oracle import check

X = np.linspace(0, 3, 50)


def carried_extents(function, *args):
    graphs = []
    check(function, *args, cache=False, on_optimized=graphs.append)
    return [len(node.regions[0].symbols) for node in graphs[0].graph.body.walk() if isinstance(node.op, ops.Loop)]


def survivors(x, v):
    for _ in range(30):
        if not len(x):
            break
        x = x + 0.1 * v
        alive = x < 4
        x, v = x[alive], v[alive]
    return x, v


def lattice(x, v):
    for _ in range(30):
        x = x[:-1] * 1.01
        v = np.maximum(v[1:] + v[:-1], x) / 2
    return v


def survivors_of_two_kinds(x, v):
    for _ in range(30):
        x, v = x[x < 4] + 0.1, v[v < 4] + 0.2
    return x, v


def one_falls_behind(x, v):
    for step in range(30):
        x = (x + v)[1:] * 1
        v = x[:1] / 9 if step > x[0] + 5 else x / 9
    return x, v


@pytest.mark.parametrize(
    ("function", "symbols"), [(survivors, 1), (lattice, 1), (survivors_of_two_kinds, 2), (one_falls_behind, 2)]
)
def test_extents_are_one_only_if_they_stay_equal(function, symbols):
    assert carried_extents(function, X, X[::-1] / 2) == [symbols]
