"""The native entry admits exactly the calls that the guards' own `holds` admits."""

import itertools
from array import array

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

from clearwing.capture.boundary import Boundary, History, guards
from clearwing.capture.boundary.sources import Argument, Fetcher
from clearwing.runtime.entry.binding import native_entry
from clearwing.runtime.entry.plans import Plan
from clearwing.support.options import current_options

BASE = np.zeros((8, 9, 10))
STEPS = [slice(None), slice(3), slice(5), slice(1), slice(0), slice(None, None, 2), slice(None, None, -1)]
ARRAYS = [
    *(BASE[first, 0, second].transpose(order) for first in STEPS for second in STEPS for order in [(0, 1), (1, 0)]),
    *(np.zeros(shape, dtype) for shape in [(8, 10), (3, 3), (3, 5)] for dtype in ["f8", "<f8", ">f8", "l", "q"]),
    *(as_strided(BASE, (3, 5), strides) for strides in [(8, 8), (0, 8), (8, 0), (0, 0), (16, 24), (44, 8)]),
    np.broadcast_to(BASE[0, 0], (8, 10)),
    np.zeros(641, "u1")[1:].view("f8").reshape(8, 10),
    BASE[0, 0],
    BASE.tolist(),
]
OTHERS = [
    *(0, 1, 2, 300, -5, 2**63, True, None, 0.0, 1.5, np.float64(1.5), np.int64(2), "a", "b", b"a"),
    *((), (1,), [1], [2], [1, 2], {"a": 1}, {"b": 1}, {1: 1}, {True: 1}, {1}, range(0), range(1, 1), slice(2)),
]


def natively_admits(tests, count):
    plan = Plan.calling(lambda *args: True, tests, count, ())
    return native_entry([plan], lambda *args: False, lambda: True, array("q", [0]), current_options())


def guards_after(*calls):
    history = History()
    for args in calls:
        history.call += 1
        boundary = Boundary(history)
        boundary.enter(print, args, {})
    return boundary.close()


def assert_agree(tests, calls):
    entry = natively_admits(tests, len(calls[0]))
    for args in calls:
        assert entry(*args) == (guards.first_failure(tests, Fetcher(args), {}) is None), [*map(str, tests), args]


@pytest.mark.parametrize("earlier", [[], [(np.zeros((20, 20, 3))[..., 0],)]], ids=["fixed", "general"])
def test_layouts(earlier):
    for example in ARRAYS[:118:3]:
        tests = guards_after(*earlier, (example,))
        assert natively_admits(tests, 1)(example)
        assert_agree(tests, [(other,) for other in ARRAYS])


@pytest.mark.parametrize("earlier", [[], [(7,)]], ids=["fixed", "general"])
def test_other_values(earlier):
    for example in OTHERS:
        assert_agree(guards_after(*earlier, (example,)), [(other,) for other in OTHERS])


def test_overlap():
    line = np.zeros(12)
    views = [line[:4], line[4:8], line[3::-1], line[3:9:2], line[5:5], line.view("u1")[31:33], line[7, ...]]
    assert_agree([guards.Apart(Argument(0), (Argument(1),))], list(itertools.product(views, repeat=2)))
