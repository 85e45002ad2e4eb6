import itertools
import os
import subprocess
import sys
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

from clearwing.tools.bench.compare import difference, leaves
from clearwing.tools.bench.contenders import CONTENDERS, NUMPY, Contender, Runner
from clearwing.tools.bench.isolation import take_turns
from clearwing.tools.bench.measure import Job, measure
from clearwing.tools.bench.session import exit_status, run_jobs
from clearwing.tools.bench.trial import Failure, Measurement, Status, Trial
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
        ({1, 2}, {1, 3}, "is {1, 3}, not {1, 2}"),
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


def measure_here(job):
    stages = measure(job)
    try:
        while True:
            next(stages)
    except StopIteration as end:
        return end.value
    except Failure as failure:
        return failure.measurement


def measure_double(contender):
    if not isinstance(contender, Contender):
        contender = Contender("rival", "Rival", lambda call, run=contender: Runner(run))
    return measure_here(Job(lambda: Call(double, (np.ones(5),)), contender, budget=0.001))


def test_each_call_gets_fresh_arguments():
    seen = []
    measurement = measure_double(lambda x: seen.append(x[0]) or double(x))
    assert measurement.status is Status.RIGHT
    assert len(seen) >= 3
    assert set(seen) == {1.0}


def test_a_lost_write_is_wrong_and_is_not_timed():
    measurement = measure_double(lambda x: 2 * x.sum())
    assert (measurement.status, measurement.seconds) == (Status.WRONG, None)
    assert measurement.detail.startswith("argument x differs")


def test_the_warm_call_is_checked_too():
    calls = itertools.count()
    assert measure_double(lambda x: double(x) + next(calls)).detail.startswith("in a warm call")


def test_an_exception_is_a_refusal_unless_numpy_raises_too():
    assert measure_double(lambda x: x.nonsense).status is Status.REFUSED
    with pytest.raises(UsageError, match="fails as plain Python: TypeError"):
        measure_here(Job(lambda: Call(double, (None,)), NUMPY))


def test_a_process_that_dies_is_reported():
    results = run_jobs({"program": [Job(partial(os._exit, 3), NUMPY)]}, timeout=120)
    assert results == {"program": {"numpy": Measurement(Status.CRASHED, "exit status 3")}}


def signing(log, letter, stages):
    for _ in range(stages):
        yield
        with log.open("a") as stream:
            stream.write(letter)
    return os.getpid()


def test_processes_take_turns(tmp_path):
    log = tmp_path / "log"
    processes = take_turns([partial(signing, log, "a", 2), partial(signing, log, "b", 4)], 120, starting_together=2)
    assert log.read_text() == "ababbb"
    assert len({os.getpid(), *processes}) == 3


def test_a_slow_call_sits_out_turns(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr("clearwing.tools.bench.trial.time", SimpleNamespace(perf_counter=lambda: clock.now))

    def slow():
        clock.now += 2.5

    trial = Trial(NUMPY, Call(slow))
    for _ in range(4):
        trial.time_for(1.0)
    assert trial.times == [2.5, 2.5]


PEAKS = """
import numpy as np
from clearwing.tools.bench.memory import with_peak_bytes

def temporary():
    return np.ones(3_000_000).sum()

for _ in range(3):
    temporary()
print(with_peak_bytes(temporary)[1], with_peak_bytes(lambda: None)[1])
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
