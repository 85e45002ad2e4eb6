"""Loops over the levels of a pyramid, whose arrays change shape by a formula."""

import numpy as np
import pytest

from clearwing.ir import ops
from tests.oracle import check
from tests.schedule.shapes import Scheduled

IMAGE = np.random.default_rng(0).random((200, 150))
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
