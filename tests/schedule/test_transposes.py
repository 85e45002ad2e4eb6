"""Blocks that are transposed in registers, where the lanes of a vector walk along rows."""

import numpy as np
import pytest

import clearwing as cw
from clearwing.loops import statements as st
from tests.fuzz.tuning import tuned
from tests.oracle import check
from tests.schedule.shapes import Scheduled, random


def smoothed_back_and_forth(a):
    for j in range(1, a.shape[1]):
        a[:, j] += 0.5 * a[:, j - 1]
    for j in range(a.shape[1] - 2, -1, -1):
        a[:, j] -= 0.25 * a[:, j + 1]


@pytest.mark.parametrize("vector_bytes", [16, 32, 64])
@pytest.mark.parametrize("dtype", [bool, "u1", "i2", "f4", "f8"])
def test_a_transposed_copy(dtype, vector_bytes):
    with tuned([], vector_bytes):
        assert Scheduled(lambda a: a.T.copy(), (random(139, 75) - 3).astype("i2").astype(dtype)).all(st.Transpose)


@pytest.mark.parametrize(
    "function",
    [lambda a: a + a.T, lambda a: np.rot90(a).copy(), lambda a: np.rot90(a, -1).copy(), lambda a: a.cumsum(1)],
)
def test_rows_that_are_read_forwards_or_backwards(function):
    assert Scheduled(function, random(101, 101), exact=True).all(st.Transpose)


def test_rows_that_are_updated_in_place():
    made = Scheduled(smoothed_back_and_forth, random(150, 103))
    assert {transpose.stores for transpose in made.all(st.Transpose)} == {False, True}


@pytest.mark.parametrize("components", [2, 3, 4])
def test_rows_of_points(components):
    with tuned([], 64):
        made = Scheduled(lambda a: a.cumsum(1), random(90, 83, components, dtype="f4"), exact=True)
    assert made.all(st.Transpose)


def test_a_row_that_is_read_behind_its_writes_sees_them():
    def echo(a):
        for j in range(3, a.shape[1]):
            a[:, j] += 0.5 * a[:, j - 3]

    check(echo, random(150, 103))


def test_components_that_are_not_written_stay():
    def first_channel(a):
        total = np.zeros(len(a))
        for j in range(a.shape[1]):
            total += a[:, j, 1] + a[:, j, 2]
            a[:, j, 0] += total

    check(first_channel, random(150, 103, 3))


def test_arguments_that_overlap():
    def add_transposed(a, b):
        a += b.T

    whole = random(64, 64)
    check(add_transposed, whole, whole)


@pytest.mark.parametrize("function", [smoothed_back_and_forth, lambda a: a.T * 2 + a.T.copy()])
def test_sizes_that_change(function):
    jitted = cw.jit(function, strict=True)
    for shape in [(150, 103), (97, 64), (33, 5), (7, 130), (2, 2)]:
        check(jitted, random(*shape))


@pytest.mark.parametrize(("side", "collide"), [(500, False), (512, True)])
def test_rows_that_share_a_set_of_the_cache_are_not_transposed_in_registers(side, collide):
    made = Scheduled(lambda a: a.T.copy(), random(side, side))
    assert bool(made.all(st.Transpose)) is not collide
