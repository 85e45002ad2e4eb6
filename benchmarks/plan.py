"""Turns programs and contenders into jobs, and adds the two contenders that only the benchmark has."""

import importlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from benchmarks.suites import SUITES, Program
from clearwing.tools.bench.contenders import CLEARWING, FAST, JAX, NUMBA, NUMPY, XLA, Contender, Runner
from clearwing.tools.bench.measure import Job
from clearwing.tools.scripts import Call

EARLIER_SCALES = (0.1, 0.3)


def _port(call: Call, cached: bool = True) -> Runner:
    suite = next(suite for suite in SUITES if call.function.__module__.startswith(suite.workloads))
    ports = importlib.import_module(suite.ports)
    if cached:
        numba = importlib.import_module("numba")
        numba.get_num_threads()  # Starts the threads, without which a cached caller of threaded code crashes.
        for value in vars(ports).values():
            if numba.extending.is_jitted(value):
                value.enable_caching()
    return Runner(ports.PORTS[call.function.__name__])


PORT = Contender("port", "Numba port", _port, ("numba",), fuses_arithmetic=True)
RESIZED = replace(CLEARWING, name="resized", label="Clearwing resized")
CONTENDERS = {contender.name: contender for contender in (NUMPY, CLEARWING, FAST, XLA, PORT, NUMBA, JAX)}
ALL_CONTENDERS = CONTENDERS | {RESIZED.name: RESIZED}


def plan(
    programs: Sequence[Program], contenders: Sequence[Contender], scale: float, budget: float, cold_ports: bool = False
) -> Iterator[tuple[str, Job]]:
    """Yield a program's jobs together, so that a machine whose speed drifts treats its contenders alike."""
    for program in programs:
        for contender in contenders:
            job = Job(partial(program.load, scale), contender, budget)
            if contender is PORT and not program.has_port:
                continue
            if contender is PORT and cold_ports:
                job = replace(job, contender=replace(PORT, prepare=partial(_port, cached=False)))
            if contender is RESIZED:
                job = replace(job, earlier=tuple(partial(program.load, scale * part) for part in EARLIER_SCALES))
            yield program.name, job
