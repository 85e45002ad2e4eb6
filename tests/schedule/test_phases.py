"""The taps of a filter, taken a register's length apart."""

from itertools import pairwise

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import clearwing as cw
from clearwing.loops import statements as st
from clearwing.loops.terms import Load
from tests.fuzz.tuning import tuned
from tests.oracle import check
from tests.schedule.shapes import Scheduled, random


def goes_by_phases(made):
    """Whether two steps in a row take taps that are a register apart."""
    loads = (term.place for store in made.all(st.Store) for term in store.terms if isinstance(term, Load))
    return any(b - a == 8 for a, b in pairwise(place.offset for place in loads if place.array.name == "v"))


@pytest.mark.parametrize("taps", [31, 32, 47, 49, 100, 131])
def test_each_tap_counts_once(taps):
    with tuned([], 64):
        made = Scheduled(lambda a, v: np.convolve(a, v, "same"), random(900, dtype=int), random(taps, dtype=int))
    assert goes_by_phases(made)


@pytest.mark.parametrize("vector_bytes", [16, 32, 64])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_windows_times_taps(dtype, vector_bytes):
    with tuned([], vector_bytes):
        check(lambda a, v: sliding_window_view(a, len(v)) @ v, random(900, dtype=dtype), random(70, dtype=dtype))


def test_taps_that_change_in_number():
    jitted = cw.jit(lambda a, v: np.correlate(a, v), strict=True)
    for taps in (70, 100, 33, 31, 2):
        check(jitted, random(900, dtype=int), random(taps, dtype=int))
