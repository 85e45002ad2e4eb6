"""Loops whose arrays change shape: by a formula, as in a pyramid, or together."""

import numpy as np
import pytest

from clearwing.ir import ops
from tests.oracle import check
from tests.schedule.shapes import Scheduled

IMAGE = np.random.default_rng(0).random((200, 150))
X = np.linspace(0, 3, 50)
TAPS = np.linspace(0, 1, 7)


def blurred(image):
    height = len(image) - len(TAPS) + 1
    return sum(tap * image[k : k + height] for k, tap in enumerate(TAPS))


def counted(image, levels):
    total = 0.0
    for _ in range(levels):
        total += blurred(image).mean()
        image = image[::2, ::2] * 0.5
    return total, image


def until_small(image, least):
    total = 0.0
    while len(image) > least:
        total += blurred(image).mean()
        image = image[: len(image) // 2 * 2].reshape(len(image) // 2, 2, -1).mean(axis=1)
    return total, image


def until_faint(image, least):
    while image.max(initial=0) > least:
        image = blurred(image)[::2] / 8
    return image


@pytest.mark.parametrize(("function", "limit"), [(counted, 5), (until_small, 10)])
def test_slices_that_no_level_clips_need_no_broadcast(function, limit):
    kinds = {type(node.op) for node in Scheduled(function, IMAGE, limit).compilation.captured.graph.body.walk()}
    assert ops.Loop in kinds
    assert ops.Bind not in kinds


@pytest.mark.parametrize(
    ("function", "limit"),
    [
        (counted, 6),
        (counted, 7),
        (counted, 99),
        (until_small, 1),
        (until_small, 5),
        (until_faint, 0.1),
        (until_faint, 0),
    ],
)
def test_levels_that_are_too_small_act_as_in_numpy(function, limit):
    check(function, IMAGE, limit, raises=..., backend="native")


def carried_extents(function, *args):
    graphs = []
    check(function, *args, cache=False, on_traced=graphs.append)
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


def test_a_state_that_starts_as_one_row_has_its_full_shape_in_the_loop():
    def recur(inputs, steps):
        state = np.zeros((1, inputs.shape[1]))
        for _ in range(steps):
            state = np.maximum(state * 0.5 + inputs, 0.3)
        return state

    made = Scheduled(recur, IMAGE, 30)
    (loop,) = (node for node in made.program.graph.body.walk() if isinstance(node.op, ops.Loop))
    assert not loop.regions[0].symbols
    for steps in 0, 1, 2:
        check(made.jitted, IMAGE, steps)
