import itertools
import os
import subprocess
import sys
from functools import partial

import numpy as np
import pytest

from clearwing.tools.bench.compare import difference, leaves
from clearwing.tools.bench.contenders import CONTENDERS, NUMPY, Contender, Runner
from clearwing.tools.bench.isolation import measure_in_fresh_process
from clearwing.tools.bench.measure import Job, Measurement, Status, measure
from clearwing.tools.bench.session import exit_status
from clearwing.tools.scripts import Call, UsageError


def compared(expected, actual, **options):
    return difference(dict(leaves(expected, "result")), dict(leaves(actual, "result")), **options)


@pytest.mark.parametrize(
    ("expected", "actual", "message"),
    [
        (np.ones(3), np.ones(3, np.float32), "is float32[3], not float64[3]"),
        (np.ones(3), np.ones((1, 3)), "is float64[1, 3]"),
        (np.array([1e30, 1.0, 1.0]), np.array([1e30, 1.0, 1.001]), "differs in 1 of 3"),
        (np.float64(1), np.float64("nan"), "differs in 1 of 1"),
        (np.inf, -np.inf, "differs"),
        (7, 8, "first 8 for 7"),
        ({"a": (1, 2)}, {"a": (1,)}, "result['a'][1] is missing"),
        (None, 0, "is 0, not None"),
    ],
)
def test_differences_are_found(expected, actual, message):
    assert message in compared(expected, actual)


def test_rounding_and_nan_are_no_difference():
    values = np.array([np.nan, np.inf, 0.0, 1.0, 2.0])
    assert compared({"a": values, "b": 1}, {"b": np.int64(1), "a": values + 1e-13}) is None


@pytest.mark.parametrize(
    ("count", "gap", "slack", "agrees"),
    [(1, 1, True, True), (1, 1, False, False), (1, 2, True, False), (2, 1, True, False)],
)
def test_integers_may_be_off_by_one_only_rarely_and_by_leave(count, gap, slack, agrees):
    expected, actual = np.full((2, 1000), 9, np.uint8)
    actual[:count] -= gap
    assert (compared(expected, actual, rounding_slack=slack) is None) == agrees


def double(x):
    x *= 2
    return np.sum(x)


def measure_double(contender):
    if not isinstance(contender, Contender):
        contender = Contender("rival", "Rival", lambda call, run=contender: Runner(run))
    return measure(Job(lambda: Call(double, (np.ones(5),)), contender, budget=0.001))


def test_each_call_gets_fresh_arguments():
    seen = []
    measurement = measure_double(lambda x: seen.append(x[0]) or double(x))
    assert measurement.status is Status.RIGHT
    assert len(seen) > 3
    assert set(seen) == {1.0}


def test_a_lost_write_is_wrong_and_is_not_timed():
    measurement = measure_double(lambda x: 2 * x.sum())
    assert (measurement.status, measurement.seconds) == (Status.WRONG, None)
    assert measurement.detail.startswith("argument x differs")


def test_the_warm_call_is_checked_too():
    calls = itertools.count()
    assert measure_double(lambda x: double(x) + next(calls)).detail.startswith("in the second call")


def test_an_exception_is_a_refusal_unless_numpy_raises_too():
    assert measure_double(lambda x: x.nonsense).status is Status.REFUSED
    with pytest.raises(UsageError, match="fails as plain Python: TypeError"):
        measure(Job(lambda: Call(double, (None,)), NUMPY))


def test_a_process_that_dies_is_reported():
    measurement = measure_in_fresh_process(Job(partial(os._exit, 3), NUMPY), timeout=120)
    assert (measurement.status, measurement.detail) == (Status.CRASHED, "exit status 3")


PEAKS = """
import numpy as np
from clearwing.tools.bench.memory import peak_bytes

def temporary():
    return np.ones(3_000_000).sum()

for _ in range(3):
    temporary()
print(peak_bytes(temporary), peak_bytes(lambda: None))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can reset its high-water mark")
def test_peak_memory_counts_temporaries_that_the_allocator_had_kept():
    """In a fresh process, as the benchmark measures: `malloc` cannot give back all that a long-lived one holds."""
    with_temporary, without = map(int, subprocess.check_output([sys.executable, "-c", PEAKS]).split())
    assert with_temporary == pytest.approx(24e6, rel=0.25)
    assert without < 4e6


@pytest.mark.parametrize(
    ("name", "status", "code"),
    [
        ("clearwing", "right", 0),
        ("clearwing", "refused", 1),
        ("xla", "refused", 0),
        ("xla", "wrong", 1),
        ("jax", "wrong", 0),
    ],
)
def test_exit_status_blames_only_clearwing(name, status, code):
    assert exit_status({"program": {name: Measurement(Status(status))}}, CONTENDERS) == code
