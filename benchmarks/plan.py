"""Turns programs and contenders into jobs, and adds the three contenders that only the benchmark has."""

import importlib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from benchmarks.suites import Program, select
from clearwing.tools.bench.contenders import CLEARWING, FAST, JAX, NUMBA, NUMPY, XLA, Contender, Runner
from clearwing.tools.bench.measure import Job
from clearwing.tools.scripts import Call

EARLIER_SCALES = (0.1, 0.3)


def _port(call: Call, cached: bool = True, plain: bool = False) -> Runner:
    [program] = select([call.function.__name__])
    ports = importlib.import_module(program.suite.plain_ports if plain else program.port_module)
    if cached:
        numba = importlib.import_module("numba")
        numba.get_num_threads()  # Starts the threads, without which a cached caller of threaded code crashes.
        for value in vars(ports).values():
            if numba.extending.is_jitted(value):
                value.enable_caching()
    return Runner(getattr(ports, call.function.__name__))


PORT = Contender("port", "Numba port", _port, ("numba",), fuses_arithmetic=True)
PLAIN = replace(PORT, name="plain", label="Plain port", prepare=partial(_port, plain=True))
RESIZED = replace(CLEARWING, name="resized", label="Clearwing resized")
CONTENDERS = {contender.name: contender for contender in (NUMPY, CLEARWING, FAST, XLA, PORT, PLAIN, NUMBA, JAX)}


def enters(contender: Contender, program: Program) -> bool:
    """Whether the contender has a version of the program."""
    if contender is PLAIN:
        return program.suite.plain_ports is not None
    return contender is not PORT or program.port_module is not None


def plan(
    programs: Sequence[Program], contenders: Sequence[Contender], scale: float, budget: float, cold_ports: bool = False
) -> dict[str, list[Job]]:
    def job(program: Program, contender: Contender) -> Job:
        usual = Job(partial(program.load, scale), contender, budget)
        if contender in (PORT, PLAIN):
            port = replace(contender, prepare=partial(contender.prepare, cached=not cold_ports))
            return replace(usual, contender=port, times_first_call=cold_ports)
        if contender is RESIZED:
            earlier = tuple(partial(program.load, scale * part) for part in EARLIER_SCALES)
            return replace(usual, earlier=earlier, times_first_call=False)
        return usual

    return {program.name: [job(program, each) for each in contenders if enters(each, program)] for program in programs}
