"""Loops whose trips each group the elements in another way."""

import numpy as np
import pytest

from clearwing.ir import ops
from tests.oracle import check
from tests.schedule.shapes import Scheduled, random


def _hadamard(x):
    half = 1
    while half < x.shape[-1]:
        pairs = x.reshape(-1, 2, half)
        x = np.stack([pairs[:, 0] + pairs[:, 1], pairs[:, 0] - pairs[:, 1]], axis=1).reshape(x.shape)
        half *= 2
    return x


def _subset_sums(x):
    for bit in range(7):
        halves = x.reshape(-1, 2, 1 << bit)
        halves[:, 1] += halves[:, 0]
    return bit


def _tree_sums(x):
    for level in range(20):
        step = 2**level
        if step >= 128:
            break
        x[:, 2 * step - 1 :: 2 * step] += x[:, step - 1 :: 2 * step]
    else:
        x[:] = 0


def _fourier(x):
    spectra = x.reshape(1, -1).astype(complex)
    while spectra.shape[1] > 1:
        even, odd = np.hsplit(spectra, 2)
        turns = np.exp(-1j * np.pi * np.arange(len(spectra)) / len(spectra))[:, None]
        spectra = np.vstack([even + turns * odd, even - turns * odd])
    return spectra


def _until_it_is_smooth(x):
    size = 1
    while size < 128:
        size *= 2
        if x.reshape(-1, size).mean(axis=1).std() < 0.5:
            break
    return size


def _loops(made):
    return [node for node in made.compilation.product("capture").graph.body.walk() if isinstance(node.op, ops.Loop)]


@pytest.mark.parametrize("function", [_hadamard, _subset_sums, _tree_sums, _fourier])
def test_each_stage_gets_its_own_shapes(function):
    made = Scheduled(function, random(32, 128))
    assert not _loops(made)
    for rows in (4, 8):
        check(made.jitted, random(rows, 128))


def test_a_loop_that_the_data_end_stays_a_loop():
    assert _loops(Scheduled(_until_it_is_smooth, random(32, 128)))


def test_a_stage_that_cannot_reshape_raises_after_the_earlier_ones():
    check(_subset_sums, random(3, 16), raises=ValueError)


def test_stages_that_join_their_parts_do_not_multiply_the_code():
    assert len(repr(Scheduled(_fourier, random(2**16))).splitlines()) < 800
