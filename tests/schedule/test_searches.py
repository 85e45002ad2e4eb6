"""A search for the position of an extreme finds the extreme too."""

import numpy as np
import pytest

import clearwing as cw
from clearwing.loops import statements as st
from tests.oracle import check
from tests.schedule.shapes import Scheduled, random

PAIRS = {
    "value first": lambda a, b: ((a + b).max(axis=0), (a + b).argmax(axis=0)),
    "position first": lambda a, b: ((a + b).argmin(axis=0), (a + b).min(axis=0)),
}


@pytest.mark.parametrize("name", PAIRS)
def test_one_sweep_down_the_columns_finds_both(name):
    made = Scheduled(PAIRS[name], random(200, 64), random(200, 1))
    assert not any(step.combiner for step in made.all(st.Store))
    assert all(size <= 64 for size in made.heap_sizes)


def both_ways(a, axis):
    roots = np.sqrt(np.abs(a))
    return a.max(axis), a.argmax(axis), a.argmin(axis), a.min(axis), roots.min(axis), roots.argmin(axis)


@pytest.mark.parametrize("dtype", ["f4", "f8", "c16", "i1", "u8", "?"])
@pytest.mark.parametrize(("shape", "order"), [((40, 50), "C"), ((1100, 3), "F")])
def test_ties_and_nan_in_any_layout(dtype, shape, order):
    a = np.random.default_rng(0).integers(1, 5, shape).astype(dtype, order=order)
    if a.dtype.kind in "fc":
        a[7, 1] = a[9, 1] = np.nan
    check(lambda a: (both_ways(a, 0), both_ways(a, 1)) if dtype != "c16" else (a.max(0), a.argmax(0)), a)


def test_the_extreme_is_the_zero_that_it_is_without_a_search():
    zeros = np.where(random(40, 50) > 0.5, 0.0, -0.0)
    alone = check(lambda a: a.max(axis=0), zeros)(zeros)
    assert cw.jit(lambda a: (a.max(axis=0), a.argmax(axis=0)), strict=True)(zeros)[0].tobytes() == alone.tobytes()


def test_the_array_may_change_between_the_two():
    def stale(a, again):
        best = a.max(axis=0)
        scores = a + 1
        top = scores.max(axis=0)
        a[3] = 9
        return best, top, a.argmax(axis=0), scores.argmax(axis=0) if again else best.astype(int)

    for again in (np.True_, np.False_):
        check(stale, random(40, 50), again)


def test_leaders_on_the_stack_are_stored_as_whole_vectors():
    def segments(scores, durations):
        lengths = np.zeros(scores.shape, int)
        for t in range(1, len(scores)):
            first = max(t - len(durations), 0)
            options = np.pad(scores, ((1, 0), (0, 0)))[first:t][::-1] + durations[: t - first]
            scores[t], lengths[t] = options.max(axis=0), options.argmax(axis=0)
        return lengths

    assert "maskmov" not in Scheduled(segments, random(300, 32), random(96, 32), checked=False).assembly


def along_lines(a):
    return a.argmax(-1), a.argmin(-1), a.min(-1), np.roll(a, 3, -1).argmax(-1), a[0].argmin()


@pytest.mark.parametrize("dtype", ["f4", "f8", "i4", "u4", "i8", "u8", "i2", "f2"])
def test_a_line_of_any_length_gives_its_first_winner(dtype):
    function, limits = along_lines, np.finfo(dtype) if dtype[0] == "f" else np.iinfo(dtype)
    for length in (100, 101, 64, 17, 16, 9, 8, 7, 1, 3000):
        a = np.random.default_rng(length).integers(1, 4, (8, length)).astype(dtype)
        a[1], a[2], a[3, -1], a[4, -1] = limits.min, limits.max, 9, 0
        if dtype[0] == "f":
            a[1], a[5, length // 2 :: 5], a[6, ::2], a[6, 1::2], a[7, -1] = -np.inf, np.nan, np.inf, -np.inf, np.nan
        function = check(function, a, exact=True)


@pytest.mark.parametrize("both", [lambda a: (a.min(1), a.argmin(1)), lambda a: (a.argmax(1), a.max(1))])
def test_a_line_is_read_once(both):
    made = Scheduled(lambda a, b: both(a + b), np.where(random(300, 200) > 9.97, np.nan, random(300, 200)), random(200))
    hot = [loop for loop in made.all(st.For) if not loop.cold and loop.typical_trips == 200 // 8]
    assert len(hot) == 1
    assert max(made.heap_sizes) == 300


def test_under_fast_math_the_winner_is_the_extreme():
    def agrees(a, b, c):
        d = a * b + c * a - b / 3
        return d[np.arange(len(d)), d.argmin(1)] == d.min(1)

    check(agrees, *random(3, 2000, 77), math="fast")


@pytest.mark.parametrize("columns", [2, 3])
@pytest.mark.parametrize("dtype", ["f8", "i4", "u1"])
def test_a_few_long_columns_are_searched_by_vectors(columns, dtype):
    a = random(5000, columns, dtype=dtype)
    a[[700, 3000], 0] = np.nan if dtype == "f8" else 0
    assert Scheduled(lambda a: (a.argmax(0), a.argmin(0), a.min(0)), a).all(st.Lanes)
