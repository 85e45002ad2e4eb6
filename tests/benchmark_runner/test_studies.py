import json
from functools import partial

import pytest

from benchmarks.__main__ import parse
from benchmarks.latency import TINY_CALLS, Latency, call_seconds
from benchmarks.scaling import SCALES, Pair, Scaling, stages
from benchmarks.suites import select
from clearwing.tools.bench.contenders import CLEARWING, NUMPY
from clearwing.tools.bench.isolation import take_turns
from clearwing.tools.bench.trial import Measurement, Status


def markdown(report):
    return "\n".join(table.markdown() for table in report.tables())


def pairs(numpy_seconds, clearwing_seconds, clearwing_bytes=(0, 0, 0)):
    return {
        scale: Pair(Measurement(Status.RIGHT, seconds=theirs), Measurement(Status.RIGHT, seconds=ours, peak_bytes=peak))
        for scale, theirs, ours, peak in zip(SCALES, numpy_seconds, clearwing_seconds, clearwing_bytes)
    }


def test_scaling_names_losses_steep_growth_and_failures():
    measured = {
        "steady": pairs((1, 100, 1000), (1, 10, 100), (0, 1e3, 1e6)),
        "slow_to_start": pairs((1, 100, 1000), (2, 10, 100)),
        "quadratic": pairs((1, 100, 1000), (1, 1, 100), (0, 1e7, 1e9)),
    }
    report = Scaling(measured, {"broken": Measurement(Status.WRONG, "at scale 10, off")})
    assert report.losses() == ["slow_to_start at scale 0.01 (0.50x)"]
    assert report.steep_growth() == ["quadratic in time (100x; NumPy 10x)", "quadratic in memory (100x; NumPy 1x)"]
    assert "broken, wrong: at scale 10, off" in markdown(report)
    assert json.loads(json.dumps(report.as_json()))["measured"]["steady"]["10.0"]["numpy"]["seconds"] == 1000
    assert report.exit_status() == 1


def test_scaling_measures_both_contenders_at_each_scale():
    [program] = select(["garch_likelihood"])
    [measured] = take_turns([partial(stages, program, 0.001, scales=(1e-4, 1e-3))], timeout=300)
    assert list(measured) == [1e-4, 1e-3]
    assert all(pair.numpy.status == pair.clearwing.status == "right" for pair in measured.values())


def test_latency_is_reported_without_numba(monkeypatch):
    monkeypatch.setattr("benchmarks.latency.CALLS_IN_BATCH", 2)
    calls = {title: call_seconds(call, [NUMPY, CLEARWING]) for title, call in TINY_CALLS.items()}
    report = Latency(calls, {"model": Measurement(Status.RIGHT, seconds=0.5, first_seconds=2.0)}, 0.02)
    assert all(title in markdown(report) for title in TINY_CALLS)
    assert "transformer, model | 1.50 s |" in markdown(report)
    assert report.exit_status() == 0


def test_an_option_that_a_study_would_ignore_is_refused(capsys):
    with pytest.raises(SystemExit):
        parse(["--scaling", "--scale", "2"])
    assert "--scale does not go with" in capsys.readouterr().err
