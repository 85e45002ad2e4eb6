"""Checks and then times one contender on one call, in this process."""

from __future__ import annotations

import copy
import inspect
import random
import time
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np

import clearwing as cw
from clearwing.tools.bench.compare import difference, leaves
from clearwing.tools.bench.contenders import Contender, Runner
from clearwing.tools.bench.memory import peak_bytes
from clearwing.tools.scripts import Call, UsageError

FEWEST_CALLS = 3
MOST_CALLS = 30


class Status(StrEnum):
    RIGHT = "right"
    WRONG = "wrong"
    REFUSED = "refused"
    TIMED_OUT = "timed out"
    CRASHED = "crashed"


@dataclass(frozen=True)
class Job:
    """One measurement to make. It is pickled, so it holds recipes for calls rather than their arguments."""

    load: Callable[[], Call]
    contender: Contender
    budget: float = 0.4
    """Seconds after which no further warm call starts."""
    earlier: tuple[Callable[[], Call], ...] = ()
    """Calls to make first, so that a compiler sees other sizes."""


@dataclass(frozen=True)
class Measurement:
    """The verdict on one job. Only a right answer has figures."""

    status: Status
    detail: str = ""
    seconds: float | None = None
    first_seconds: float | None = None
    peak_bytes: int | None = None
    traffic_bytes: int | None = None
    """The size of the arguments, the new results and the arguments written: what any version must move."""

    @property
    def compile_seconds(self) -> float | None:
        if self.first_seconds is None or self.seconds is None:
            return None
        return max(self.first_seconds - self.seconds, 0.0)


def measure(job: Job) -> Measurement:
    """Run the job. The first and the second call must both agree with NumPy before any figure is kept."""
    call = job.load()
    with cw.options(disable=not job.contender.is_clearwing):
        try:
            runner = job.contender.prepare(call)
            for load in job.earlier:
                _timed(runner, load())
            first_seconds, first = _observed(runner, call)
        except Exception as error:
            _reference(call)  # A function that fails in NumPy too is the user's mistake, not a refusal.
            is_our_bug = job.contender.is_clearwing and not isinstance(error, cw.Unsupported)
            return Measurement(Status.CRASHED if is_our_bug else Status.REFUSED, _summary(error))
        expected = _reference(call)
        slack = job.contender.fuses_arithmetic
        if problem := difference(expected, first, rounding_slack=slack):
            return Measurement(Status.WRONG, problem)
        second_seconds, second = _observed(runner, call)
        if problem := difference(expected, second, rounding_slack=slack):
            return Measurement(Status.WRONG, f"in the second call, {problem}")
        traffic = _traffic(call, expected)
        del first, second, expected
        seconds = _best_time(runner, call, job.budget, second_seconds)
        args, kwargs = _fresh_arguments(runner, call)
        peak = peak_bytes(lambda: runner.run(*args, **kwargs))
    return Measurement(Status.RIGHT, "", seconds, first_seconds, peak, traffic)


def _best_time(runner: Runner, call: Call, budget: float, first_warm_seconds: float) -> float:
    times = [first_warm_seconds]
    deadline = time.perf_counter() + budget
    while len(times) < FEWEST_CALLS or (len(times) < MOST_CALLS and time.perf_counter() < deadline):
        times.append(_timed(runner, call)[0])
    return min(times)


def _fresh_arguments(runner: Runner, call: Call) -> Any:
    return runner.place(copy.deepcopy((call.args, call.kwargs)))


def _timed(runner: Runner, call: Call) -> tuple[float, Any, Call]:
    """Make one call on copies of the arguments; return its time, its result, and the copies as it left them."""
    args, kwargs = _fresh_arguments(runner, call)
    start = time.perf_counter()
    result = runner.run(*args, **kwargs)
    return time.perf_counter() - start, result, Call(call.function, args, kwargs)


def _observed(runner: Runner, call: Call) -> tuple[float, dict[str, Any]]:
    """Make one call; return its time and all that the caller can see afterwards."""
    random.seed(0)
    np.random.seed(0)
    seconds, result, after = _timed(runner, call)
    return seconds, dict(leaves(result, "result")) | _argument_leaves(after)


def _argument_leaves(call: Call) -> dict[str, Any]:
    named = inspect.signature(call.function, follow_wrapped=False).bind(*call.args, **call.kwargs).arguments
    return {path: leaf for name, value in named.items() for path, leaf in leaves(value, f"argument {name}")}


def _reference(call: Call) -> dict[str, Any]:
    try:
        with cw.options(disable=True):
            return _observed(Runner(call.function), call)[1]
    except Exception as error:
        raise UsageError(f"`{call.function.__name__}` fails as plain Python: {_summary(error)}") from error


def _traffic(call: Call, after: dict[str, Any]) -> int:
    inputs = {path: leaf for path, leaf in _argument_leaves(call).items() if isinstance(leaf, np.ndarray)}
    outputs = {
        id(leaf): leaf.nbytes
        for path, leaf in after.items()
        if isinstance(leaf, np.ndarray) and (path not in inputs or leaf.tobytes() != inputs[path].tobytes())
    }
    return sum(leaf.nbytes for leaf in inputs.values()) + sum(outputs.values())


def _summary(error: Exception) -> str:
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    return f"{type(error).__name__}: {' '.join(lines[:2])}"[:300]
