"""What a user waits for besides the work itself: a warm call on tiny arrays, a long compile, and the import."""

import math
import subprocess
import sys
import timeit
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass

import numpy as np

from benchmarks.plan import plan
from benchmarks.suites import select
from clearwing.tools.bench.contenders import CLEARWING, NUMBA, NUMPY, Contender
from clearwing.tools.bench.session import run_jobs
from clearwing.tools.bench.tables import Table, ratio
from clearwing.tools.bench.trial import Measurement, Status
from clearwing.tools.figures import duration, figure
from clearwing.tools.scripts import Call

BATCHES, CALLS_IN_BATCH = 40, 2000
COMPILES = 2
IMPORTS = 8
IMPORT_SCRIPT = """
import time, numpy
start = time.perf_counter()
import clearwing
print(time.perf_counter() - start)
"""
DAMPING = 0.9


def add(x, y):
    return x + y


def squared_length(x):
    return (x * x).sum()


def damped(velocity):
    return DAMPING * velocity


def advance(position, velocity, force, dt):
    velocity[:] = damped(velocity) + dt * force
    position += dt * velocity


TINY_CALLS = {
    "Two arrays in, one out": Call(add, (np.ones(8), np.ones(8))),
    "One array in, a scalar out": Call(squared_length, (np.ones(8),)),
    "In place, with a float, a helper and a global": Call(advance, (np.ones(8), np.ones(8), np.ones(8), 0.01)),
}


def measure_latency(timeout: float) -> "Latency":
    jobs = plan(select(["transformer"]), [CLEARWING], scale=1.0, budget=0.01)
    runs = [run_jobs(jobs, timeout) for _ in range(COMPILES)]
    compiles = {
        name: min((run[name][CLEARWING.name] for run in runs), key=lambda each: each.first_seconds or -math.inf)
        for name in jobs  # A failure has no time, and so is the one that is kept.
    }
    contenders = [contender for contender in (NUMPY, NUMBA, CLEARWING) if contender.installed]
    calls = {title: call_seconds(call, contenders) for title, call in TINY_CALLS.items()}
    return Latency(calls, compiles, min(import_seconds() for _ in range(IMPORTS)))


def call_seconds(call: Call, contenders: Sequence[Contender]) -> dict[str, float]:
    """A call this short is timed in batches, on the same arguments. The contenders' batches alternate."""
    arguments = {f"argument{index}": value for index, value in enumerate(call.args)}
    timers = {
        contender.name: timeit.Timer(
            f"run({', '.join(arguments)})", globals={"run": contender.prepare(call).run, **arguments}
        )
        for contender in contenders
    }
    batches = [{name: timer.timeit(CALLS_IN_BATCH) for name, timer in timers.items()} for _ in range(BATCHES)]
    return {name: min(batch[name] for batch in batches) / CALLS_IN_BATCH for name in timers}


def import_seconds() -> float:
    return float(subprocess.check_output([sys.executable, "-c", IMPORT_SCRIPT]))


@dataclass(frozen=True)
class Latency:
    calls: Mapping[str, Mapping[str, float]]
    compiles: Mapping[str, Measurement]
    import_seconds: float

    def exit_status(self) -> int:
        return int(any(each.status is not Status.RIGHT for each in self.compiles.values()))

    def tables(self) -> Iterator[Table]:
        shown = (NUMPY, NUMBA, CLEARWING)
        rows = [
            [
                title,
                *(duration(seconds.get(contender.name)) for contender in shown),
                figure(ratio(seconds[CLEARWING.name], seconds.get(NUMBA.name)), "x"),
            ]
            for title, seconds in self.calls.items()
        ]
        header = ["Call", *(contender.label for contender in shown), "Clearwing's time over Numba's"]
        yield Table("A warm call on arrays of 8 elements", header, rows)
        rows = [
            [f"Compiling the twelve-layer transformer, {name}", duration(each.compile_seconds) or each.status]
            for name, each in self.compiles.items()
        ]
        rows.append(["Importing Clearwing after NumPy", duration(self.import_seconds)])
        notes = [f"{name}: {each.detail}" for name, each in self.compiles.items() if each.detail]
        yield Table("In a fresh process, with an empty disk cache", ["", "Time"], rows, notes=notes)

    def as_json(self) -> dict:
        return asdict(self)
