"""Reductions over sliding windows, and those of which only every few results are used, take fewer steps."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from clearwing.loops.costs import work
from clearwing.symbolic import hint
from tests.oracle import check
from tests.schedule.shapes import Scheduled, random


def steps(function, *args):
    return hint(work(Scheduled(function, *args).program.body, vector_bytes=8))


WINDOWS = {
    "maximum": lambda w: w.max(axis=(2, 3)),
    "mean of squares": lambda w: (w.astype(float) ** 2).mean(axis=(-1, -2)),
    "any": lambda w: (w > 8).any(axis=(2, 3)),
    "strided and reversed": lambda w: w[::-1, ::2, :, ::-1].sum(axis=(2, 3)),
}


@pytest.mark.parametrize("name", WINDOWS)
def test_the_steps_grow_with_the_side_of_a_window(name):
    def with_side(side):
        return steps(lambda a: WINDOWS[name](sliding_window_view(a, (side, side))), random(160, 192, dtype=np.uint8))

    assert with_side(24) < 2.5 * with_side(12)


LONG_WINDOWS = {
    "maximum": lambda a, length: sliding_window_view(a, length, axis=0).max(axis=-1),
    "mean of squares": lambda a, length: (sliding_window_view(a, length, axis=1) ** 2).mean(axis=-1),
    "strided and reversed": lambda a, length: sliding_window_view(a, 2 * length, axis=1)[:, ::-2, ::-2].min(axis=-1),
    "moving average": lambda a, length: np.convolve(a.ravel(), np.ones(length) / length, "valid"),
}


@pytest.mark.parametrize("name", LONG_WINDOWS)
def test_a_long_window_goes_by_blocks(name):
    def with_length(length):
        return steps(lambda a: LONG_WINDOWS[name](a, length), random(900, 1000))

    assert with_length(167) < 2 * with_length(41)


def test_a_long_window_over_any_size():
    jitted = check(lambda a: sliding_window_view(a, 47).max(axis=1), random(5000))
    for count in (3000, 47, 48, 100):
        check(jitted, np.where(np.arange(count) == 46, np.nan, random(count)))


def test_a_long_product_overflows_only_where_numpys_does():
    factors = np.where(np.arange(3000) % 12, 1e5, 0).astype(np.float32)
    check(lambda a: sliding_window_view(a, 103).prod(axis=1), factors)


def test_some_of_the_windows():
    jitted = check(lambda a, first, last: sliding_window_view(a, 60)[first:last].sum(axis=1), random(5000), 7, 4000)
    for ends in [(9, 4100), (4000, 4010), (30, 30), (6000, 7000)]:
        check(jitted, random(5000), *ends)


def test_windows_of_three_axes_and_of_any_size():
    jitted = check(lambda a: sliding_window_view(a, (9, 8, 7)).min(axis=(3, 4, 5)), random(40, 41, 42))
    for shape in [(50, 30, 20), (9, 8, 7), (10, 8, 33)]:
        check(jitted, random(*shape))


def test_a_window_with_weights_is_summed_whole():
    check(lambda a, k: (sliding_window_view(a, k.shape) * k).sum(axis=(2, 3)), random(50, 60), random(9, 9))


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
def test_a_decimated_convolution_skips_what_is_dropped(mode):
    def decimated(x, h):
        return np.convolve(x, h, mode)[3::16] * 2

    def whole(x, h):
        return np.convolve(x, h, mode) * 2

    assert 4 * steps(decimated, random(20_000), random(64)) < steps(whole, random(20_000), random(64))
    jitted = check(decimated, random(2000), random(64))
    for sizes in [(1999, 33), (70, 64), (20, 64), (3, 2), (1, 1)]:
        check(jitted, *map(random, sizes))
