"""Checks and times one contender on one call, in stages between which other contenders take their turns."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

import clearwing as cw
from clearwing.tools.bench.contenders import NUMPY, Contender
from clearwing.tools.bench.trial import Failure, Measurement, Observation, Status, Trial, argument_leaves
from clearwing.tools.scripts import Call, UsageError

ROUNDS = 4
"""The warm calls are spread over this many turns, so that a slow spell of the machine cannot cover them all."""


@dataclass(frozen=True)
class Job:
    """One measurement to make. It is pickled, so it holds recipes for calls rather than their arguments."""

    load: Callable[[], Call]
    contender: Contender
    budget: float = 0.4
    """Seconds of warm calls."""
    earlier: tuple[Callable[[], Call], ...] = ()
    """Calls to make first, so that a compiler sees other sizes."""
    times_first_call: bool = True
    """If not, the contender may compile while other processes start."""


def measure(job: Job) -> Generator[None, None, Measurement]:
    """The stages of a job. The first and the last call must both agree with NumPy, or this raises `Failure`."""
    call = job.load()
    expected = reference(Trial(NUMPY, call))
    with blaming(job.contender):
        trial = Trial(job.contender, call)
        for load in job.earlier:
            trial.show(load())
        if job.times_first_call:
            yield
        trial.require(expected, trial.observe())
        for _ in range(ROUNDS):
            yield
            trial.time_for(job.budget / ROUNDS)
        trial.require(expected, trial.observe(), "in a warm call, ")
    first_seconds = trial.times[0] if job.times_first_call else None
    return replace(trial.measurement(), first_seconds=first_seconds, traffic_bytes=_traffic(call, expected))


def reference(plain: Trial) -> Observation:
    """NumPy's answer. A function that fails there is the user's mistake, and no contender's."""
    try:
        return plain.observe()
    except Exception as error:
        raise UsageError(f"`{plain.call.function.__name__}` fails as plain Python: {_summary(error)}") from error


@contextmanager
def blaming(contender: Contender) -> Iterator[None]:
    """Turn an exception into a `Failure`. Other compilers refuse with any exception, Clearwing with one alone."""
    try:
        yield
    except (Failure, UsageError):
        raise
    except Exception as error:
        is_our_bug = contender.is_clearwing and not isinstance(error, cw.Unsupported)
        raise Failure(Status.CRASHED if is_our_bug else Status.REFUSED, _summary(error)) from error


def _traffic(call: Call, after: Observation) -> int:
    inputs = {path: leaf for path, leaf in argument_leaves(call).items() if isinstance(leaf, np.ndarray)}
    outputs = {
        id(leaf): leaf.nbytes
        for path, leaf in after.items()
        if isinstance(leaf, np.ndarray) and (path not in inputs or leaf.tobytes() != inputs[path].tobytes())
    }
    return sum(leaf.nbytes for leaf in inputs.values()) + sum(outputs.values())


def _summary(error: Exception) -> str:
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    return f"{type(error).__name__}: {' '.join(lines[:2])}"[:300]
