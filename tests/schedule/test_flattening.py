"""Reshapes that merge axes, which take a copy only if something needs the flat order."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from tests.oracle import check
from tests.schedule.shapes import Scheduled, random


def columns(a):
    return sliding_window_view(a, (3, 3)).reshape(-1, 9)


def points(a):
    return np.stack([grid.ravel() for grid in np.meshgrid(a[0], a[:, 0])], axis=1)


@pytest.mark.parametrize(
    "function",
    [
        lambda a: columns(a) @ a[0, :9],
        lambda a: columns(a).std(axis=1),
        lambda a: np.hypot(*points(a).T),
        lambda a: np.sqrt((a * 2).ravel()) + a.T.ravel(),
        lambda a: np.bincount((a[1:, 1:] % 5).astype(np.uint8).ravel(), a[:-1, :-1].ravel(), 256),
        lambda a: a[0][(a > 5).astype(int).ravel()],
    ],
)
def test_only_the_result_is_stored(function):
    a = random(200, 200)
    made = Scheduled(function, a)
    assert sum(size >= 198 * 198 for size in made.heap_sizes) == (function(a).size >= 198 * 198)
    for side in 170, 9:
        check(made.jitted, random(side, side))


@pytest.mark.parametrize(
    "function",
    [
        lambda a: np.cumsum(columns(a).max(axis=1)),
        lambda a: columns(a).argmax(axis=1),
        lambda a: columns(a) @ a[:9, :20],
        lambda a: columns(a)[::2].sum(axis=0),
        lambda a: (a * 2).ravel() - (a.T[:, :, None] * a[0, :1]).reshape(35, -1).T.ravel(),
    ],
)
def test_what_needs_the_flat_order_gets_it(function):
    check(function, random(70, 90))


def test_a_flat_view_takes_the_write_of_a_merged_tensor():
    def relax(u):
        grid = u.reshape(70, 90)
        u[:] = (grid[::-1] + grid).ravel()

    check(relax, random(6300), exact=True)


def oscillate(y):
    def slope(y):
        x, v = np.split(y, 2)
        return np.concatenate([v, -x - x * x * v])

    for _ in range(20):
        y = y + 0.01 * slope(y + 0.005 * slope(y))
    return y


def test_the_fields_of_a_state_vector_take_one_sweep():
    made = Scheduled(oscillate, random(20_000), exact=True)
    assert made.heap_sizes == [20_000]
    for size in 5000, 2, 0:
        check(made.jitted, random(size), exact=True)
