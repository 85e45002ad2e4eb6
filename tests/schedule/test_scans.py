"""Running totals and extremes as vectors."""

import numpy as np
import pytest

import clearwing as cw
from clearwing.loops import statements as st
from clearwing.loops.terms import Prefix
from tests.fuzz.tuning import tuned
from tests.oracle import check
from tests.schedule.shapes import Scheduled, random

INTEGER_STEPS = [np.add, np.multiply, np.maximum, np.minimum, np.bitwise_xor, np.bitwise_or]


def has_prefix(made):
    return any(isinstance(term, Prefix) for store in made.all(st.Store) for term in store.terms)


@pytest.mark.parametrize("dtype", ["i1", "u2", "i4", "i8"])
@pytest.mark.parametrize("step", INTEGER_STEPS)
def test_integers_wrap_as_they_would_one_at_a_time(step, dtype):
    numbers = np.random.default_rng(0).integers(0, 2**62, 333).astype(dtype) | 1
    with tuned([], 64):
        assert has_prefix(Scheduled(lambda a: step.accumulate(a, dtype=a.dtype), numbers))


@pytest.mark.parametrize("place", [0, 7, 8, 100, 202])
@pytest.mark.parametrize("step", [np.maximum, np.minimum])
def test_a_nan_spoils_all_that_follows_it(step, place):
    numbers = random(203)
    numbers[place] = np.nan
    with tuned([], 64):
        assert has_prefix(Scheduled(lambda a: step.accumulate(a), numbers))


def test_a_sum_of_floats_keeps_its_order():
    with tuned([], 64):
        assert not has_prefix(Scheduled(lambda a: np.cumsum(a), random(500), exact=True))


def test_the_total_of_a_users_loop_outlives_it():
    def parities(words):
        out, parity = np.empty_like(words), np.int64(5)
        for i in range(len(words)):
            parity ^= words[i]
            out[i] = parity + i
        return out, parity

    check(parities, random(301, dtype=int))


def test_an_element_that_reads_the_total_stays_in_order():
    def feedback(words):
        out, total = np.empty_like(words), np.int64(1)
        for i in range(len(words)):
            total += words[i] & total
            out[i] = total
        return out

    with tuned([], 64):
        assert not has_prefix(Scheduled(feedback, random(301, dtype=int)))


def test_lengths_that_change():
    jitted = cw.jit(lambda a: np.cumsum(a[:, ::-1] > 5, axis=1), strict=True)
    for length in (200, 133, 64, 17, 7, 2):
        check(jitted, random(3, length))
