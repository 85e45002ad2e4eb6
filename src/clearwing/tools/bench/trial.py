"""Repeated calls of one function by one contender, and the figures that they give."""

from __future__ import annotations

import copy
import inspect
import random
import time
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np

import clearwing as cw
from clearwing.tools.bench.compare import difference, leaves
from clearwing.tools.bench.contenders import Contender
from clearwing.tools.bench.memory import with_peak_bytes
from clearwing.tools.scripts import Call

Observation = dict[str, Any]
"""All that a caller can see after a call, in its results and its arguments, by the expression that reaches it."""


class Status(StrEnum):
    RIGHT = "right"
    WRONG = "wrong"
    REFUSED = "refused"
    TIMED_OUT = "timed out"
    CRASHED = "crashed"


@dataclass(frozen=True)
class Measurement:
    """The verdict on one contender and one call. Only a right answer has figures."""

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


class Failure(Exception):
    """Ends a measurement without figures. Its arguments are a `Status` and the detail."""

    @property
    def measurement(self) -> Measurement:
        return Measurement(*self.args)


class Trial:
    """Makes one call again and again, each time on fresh copies of the arguments, and keeps the times."""

    def __init__(self, contender: Contender, call: Call) -> None:
        self.contender, self.call = contender, call
        self.times: list[float] = []
        self.peak_bytes: int | None = None
        self._runner = contender.prepare(call)
        self._unspent = 0.0

    @property
    def seconds(self) -> float:
        """The best time so far. Whatever else the machine does can only add to a time."""
        return min(self.times)

    def show(self, other: Call) -> None:
        """Let the contender see other arguments, without timing it."""
        self._run(self._fresh(other))

    def time_once(self) -> None:
        self.times.append(self._run(self._fresh(self.call))[0])

    def time_for(self, seconds: float) -> None:
        """Repeat the call for that long. An overrun is taken from later turns, so a slow call sits some of them out."""
        self._unspent += seconds
        while self._unspent > 0:
            start = time.perf_counter()
            self.time_once()
            self._unspent -= time.perf_counter() - start

    def observe(self) -> Observation:
        """Make one call from fixed random seeds, and note its time and its peak memory."""
        fresh = self._fresh(self.call)
        random.seed(0)
        np.random.seed(0)
        (seconds, result), self.peak_bytes = with_peak_bytes(lambda: self._run(fresh))
        self.times.append(seconds)
        return dict(leaves(result, "result")) | argument_leaves(fresh)

    def require(self, expected: Observation, actual: Observation, when: str = "") -> None:
        if problem := difference(expected, actual, rounding_slack=self.contender.fuses_arithmetic):
            raise Failure(Status.WRONG, when + problem)

    def measurement(self) -> Measurement:
        return Measurement(Status.RIGHT, seconds=self.seconds, peak_bytes=self.peak_bytes)

    def _fresh(self, call: Call) -> Call:
        return Call(call.function, *self._runner.place(copy.deepcopy((call.args, call.kwargs))))

    def _run(self, call: Call) -> tuple[float, Any]:
        with cw.options(disable=not self.contender.is_clearwing):
            start = time.perf_counter()
            result = self._runner.run(*call.args, **call.kwargs)
            return time.perf_counter() - start, result


def argument_leaves(call: Call) -> Observation:
    named = inspect.signature(call.function, follow_wrapped=False).bind(*call.args, **call.kwargs).arguments
    return {path: leaf for name, value in named.items() for path, leaf in leaves(value, f"argument {name}")}
