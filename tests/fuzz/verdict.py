"""Compares a program with NumPy at each of its sizes, here or in a process that may crash."""

import faulthandler
import multiprocessing
import signal
import traceback
import warnings
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from unittest import mock

import clearwing as cw
from clearwing.driver.backends import native
from clearwing.driver.pipeline import CompilerBug
from clearwing.loops.vectorise import Vectors
from tests.fuzz.referee import Referee
from tests.oracle import check

_MOST_CPU_SECONDS = 60
_MOST_SECONDS = 900
_PROGRAMS_PER_PROCESS = 300


def compare(program):
    """Raises at the first difference, and otherwise gives the jitted function."""
    namespace, referee = program.load(), Referee(program.source)
    rulings = [referee.rule(sizes) for sizes in program.sizes]
    jitted = cw.jit(namespace["program"], strict=True, cache=False, backend=program.backend, math=program.math)

    def vectors(size, *others):
        return (
            Vectors(program.vector_bytes, program.vector_bytes == 64)
            if program.vector_bytes
            else Vectors(size, *others)
        )

    with mock.patch.object(native, "Vectors", vectors), warnings.catch_warnings(action="ignore"):
        for sizes, ruling in zip(program.sizes, rulings):
            arguments = namespace["arguments"](*sizes)
            try:
                check(jitted, *arguments, raises=..., exact=True, checked=program.checked)
            except AssertionError as difference:
                if ruling.signed_zeros or "zeros of" not in str(difference):
                    raise
                check(jitted, *arguments, raises=..., exact=False, checked=program.checked)
    return jitted


@dataclass(frozen=True)
class Verdict:
    """`kind` is "agrees", "raises" if no call got as far as compiling, "refused", or a kind of failure."""

    kind: str
    detail: str = ""

    @property
    def is_failure(self):
        return self.kind not in ("agrees", "raises", "refused")


def judge(program):
    try:
        return Verdict("agrees" if compare(program).cache_info().compiles else "raises")
    except CompilerBug as bug:
        return Verdict("compiler bug", "".join(traceback.format_exception(bug.__cause__ or bug, limit=-4)))
    except cw.Unsupported as refusal:
        return Verdict("refused", refusal.reason)
    except AssertionError as difference:
        return Verdict("differs", "".join(traceback.format_exception(difference, limit=-1, chain=False))[:1500])
    except Exception as error:
        return Verdict(f"wrongly raises {type(error).__name__}", "".join(traceback.format_exception(error, limit=-4)))


def _judge_in_time(program):
    faulthandler.enable()
    faulthandler.dump_traceback_later(_MOST_SECONDS, exit=True)
    signal.setitimer(signal.ITIMER_PROF, _MOST_CPU_SECONDS)
    try:
        return judge(program)
    finally:
        faulthandler.cancel_dump_traceback_later()


class Isolated:
    """Judges programs in another process, which it replaces after a crash or a hang."""

    def __init__(self):
        self.pool = None

    def __call__(self, program):
        context = multiprocessing.get_context("spawn")
        self.pool = self.pool or ProcessPoolExecutor(1, context, max_tasks_per_child=_PROGRAMS_PER_PROCESS)
        try:
            return self.pool.submit(_judge_in_time, program).result()
        except BrokenProcessPool:
            self.pool = None
            return Verdict("crashes or hangs")
