"""Chains of steps along each row, which become vectors across rows."""

import numpy as np
import pytest

from clearwing.loops import statements as st
from tests.oracle import check
from tests.schedule.shapes import Scheduled, random


def ascent(p, first):
    t = first[:, None] * (p / p[:, :1]) ** 0.3
    for k in range(1, p.shape[1]):
        t[:, k] += np.exp(-t[:, k - 1] / p[:, k]) / (1 + t[:, k - 1])
    return (t - p).argmax(axis=1), np.log(t).sum(axis=1)


def by_hand(p, table, picks):
    out = np.empty_like(p)
    for i in range(len(p)):
        row, carry = np.sort(p[i]) * table[picks[i]], 0.0
        for k in range(p.shape[1]):
            carry = row[k] = np.sin(carry + row[k]) / (2 + carry)
        out[i] = row / row.max()
    return out


def _has_exp(loop):
    return any(getattr(term, "name", None) == "exp" for part in loop.body.walk() for term in part.terms)


@pytest.mark.parametrize("rows", [1000, 1003])
def test_a_chain_between_sweeps_of_its_row_is_a_vector(rows):
    made = Scheduled(ascent, random(rows, 50), random(rows))
    chains = (part for lanes in made.all(st.Lanes) for part in lanes.body.walk() if isinstance(part, st.For))
    assert any(not chain.free and _has_exp(chain) for chain in chains)


def test_other_sizes():
    jitted = ascent
    for shape in [(1000, 50), (900, 70), (1100, 90), (5, 2), (33, 300)]:
        jitted = check(jitted, random(*shape), random(shape[0]), backend="native")


@pytest.mark.parametrize("last", [4, 5])
def test_a_check_in_the_row_still_raises(last):
    picks = np.append(np.arange(999) % 5, last)
    check(by_hand, random(1000, 40), random(5), picks, raises=IndexError if last == 5 else None, backend="native")
