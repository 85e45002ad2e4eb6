"""Filters written as a loop over taps, each of which adds a shifted copy of a whole array."""

import mmap
import resource

import numpy as np
import pytest

from clearwing.loops import statements as st
from tests.oracle import check
from tests.schedule.shapes import Scheduled, random


def adds_taps_in_registers(made):
    return any(isinstance(part, st.For) and part.written for lanes in made.all(st.Lanes) for part in lanes.body.walk())


def causal(x, taps):
    y = np.zeros_like(x)
    for k in range(len(taps)):
        y[k:] += taps[k] * x[: len(x) - k]
    return y


def full(x, taps):
    y = np.zeros(len(x) + len(taps) - 1, x.dtype)
    for k in range(len(taps)):
        y[k : k + len(x)] += taps[k] * x
    return y


def circular(x, taps):
    y = np.zeros_like(x)
    for k in range(len(taps)):
        y += taps[k] * np.roll(x, k - len(taps) // 2)
    return y


@pytest.mark.parametrize("dtype", [np.float64, np.int16, np.complex64])
@pytest.mark.parametrize("function", [causal, full, circular])
def test_taps_are_added_in_registers_and_in_order(function, dtype):
    made = Scheduled(function, random(3001, dtype=dtype), random(37, dtype=dtype))
    assert adds_taps_in_registers(made)
    for size, taps in [(2500, 40), (70, 33), (40, 40), (20, 25), (100, 1)]:
        check(made.jitted, random(size, dtype=dtype), random(taps, dtype=dtype), raises=...)


def test_a_filter_that_feeds_back_is_left_alone():
    def echoes(y, taps):
        for k in range(1, len(taps)):
            y[k:] += taps[k] * y[:-k]

    assert not adds_taps_in_registers(Scheduled(echoes, random(3001), random(20) / 50, exact=True))


def test_what_lies_beside_the_slices_is_not_touched():
    """Another thread may be writing there, and a call on a short part must not cost as much as the whole."""

    def part(y, taps, count):
        for k in range(len(taps)):
            y[k:count] += taps[k]

    made = Scheduled(part, random(3001), random(37), 2990)
    assert adds_taps_in_registers(made)
    check(made.jitted, random(3000), random(37), 2980)
    memory = mmap.mmap(-1, 1 << 26)
    y = np.frombuffer(memory, float)
    made.jitted(y, np.ones(37), 100)
    faults = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    memory.madvise(mmap.MADV_DONTNEED)
    made.jitted(y, np.ones(37), 100)
    assert resource.getrusage(resource.RUSAGE_SELF).ru_minflt - faults < 1000


def bell(sigma):
    radius = int(3 * sigma)
    return 1 / (1 + (np.arange(-radius, radius + 1) / sigma) ** 2)


def blurred_in_place(image, sigma):
    taps = bell(sigma)
    padded, out = np.pad(image, ((0, 0), (len(taps) // 2,) * 2), mode="edge"), np.zeros_like(image)
    for k, tap in enumerate(taps):
        out += tap * padded[:, k : k + image.shape[1]]
    return out


def blurred_by_sum(image, sigma):
    taps = bell(sigma)
    padded = np.pad(image, ((len(taps) // 2,) * 2, (0, 0)), mode="edge")
    return sum(tap * padded[k : k + len(image)] for k, tap in enumerate(taps))


@pytest.mark.parametrize("function", [blurred_in_place, blurred_by_sum])
def test_the_number_of_taps_may_come_from_a_float(function):
    made = Scheduled(function, random(90, 300), 3.0)
    assert adds_taps_in_registers(made)
    for sigma in (0.1, 0.4, 7.0):
        check(made.jitted, random(90, 300), sigma)


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
def test_an_index_may_clamp_in_some_lanes(dtype):
    def windows(table):
        reached = np.minimum(np.arange(len(table))[:, None] + np.arange(301), len(table) - 1)
        return (table[reached] * np.arange(301)).sum(axis=1)

    made = Scheduled(windows, random(901, dtype=dtype))
    for size in (700, 45, 3):
        check(made.jitted, random(size, dtype=dtype))


def gathered_taps(x, starts, weights):
    out = np.zeros(len(starts))
    for k in range(len(weights)):
        out += weights[k] * x[2 + starts - k]
    return out


def test_gathered_taps_are_checked_by_their_extremes_and_summed_in_a_register():
    made = Scheduled(gathered_taps, random(900), np.arange(-800, 800), random(40))
    sweeps = [loop for loop in made.all(st.For) if loop.free and not loop.cold]
    assert any(part.written for loop in sweeps for part in loop.body.walk() if isinstance(part, st.For))


@pytest.mark.parametrize("start", [898, -864, 2**63 - 1, -(2**63)])
def test_a_gathered_tap_out_of_range_raises(start):
    starts = np.arange(-800, 800)
    starts[700] = start
    check(gathered_taps, random(900), starts, random(40), raises=IndexError)


@pytest.mark.parametrize("mode", ["constant", "edge", "wrap"])
@pytest.mark.parametrize(("side", "is_copied"), [(28, True), (1500, False)])
def test_padded_rows_are_copied_only_where_their_ends_are_much_of_the_work(mode, side, is_copied):
    def blur(x, w):
        padded = np.pad(x, [(0, 0), (2, 2), (2, 2)], mode=mode)
        return sum(w[i, j] * padded[:, i : i + 20, j : j + side] for i in range(5) for j in range(5))

    made = Scheduled(blur, random(6, 20, side, dtype=np.float32), random(5, 5, dtype=np.float32), exact=True)
    assert any(store.place.array.name == "padded" for store in made.all(st.Store)) == is_copied
