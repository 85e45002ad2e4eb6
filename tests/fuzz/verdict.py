"""Compares a program with NumPy at each of its sizes, here or in a process that may crash."""

import faulthandler
import gc
import multiprocessing
import signal
import traceback
import warnings
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

import clearwing as cw
from clearwing.driver.pipeline import CompilerBug
from tests.fuzz.reach import watching_passes
from tests.fuzz.referee import Referee
from tests.fuzz.tuning import tuned
from tests.oracle import check, clone, run

_MOST_CPU_SECONDS = 60
_MOST_SECONDS = 3600  # For a deadlock, which uses no CPU.
_PROGRAMS_PER_PROCESS = 500


class _EnoughCompiles(BaseException):
    pass


def compare(program):
    """Raises at the first difference, and otherwise gives the jitted function."""
    namespace = program.load()

    def count_compile(graph):
        if jitted.cache_info().compiles >= program.most_compiles:
            raise _EnoughCompiles

    settings = dict(backend=program.backend, math=program.math, on_traced=count_compile)
    jitted = cw.jit(namespace["program"], strict=True, cache=False, **settings)
    with tuned(program.eager, program.vector_bytes), warnings.catch_warnings(action="ignore"):
        for sizes in program.sizes:
            with suppress(_EnoughCompiles):
                _compare_call(program, jitted, namespace["arguments"](*sizes), sizes)
    return jitted


def _compare_call(program, jitted, arguments, sizes):
    try:
        check(jitted, *arguments, raises=..., exact=True, checked=program.checked)
    except AssertionError as difference:
        if "zeros of" not in str(difference) or Referee(program.source).rule(sizes).signed_zeros:
            raise
        check(jitted, *arguments, raises=..., exact=False, checked=program.checked)
    with cw.options(check=program.checked):
        _require_no_stray_write(jitted, arguments)


def _require_no_stray_write(jitted, arguments):
    """A clone has zeros around each array, and in the gaps between its elements."""
    arrays = [item for item in run(jitted, clone((arguments, {}))).arguments[0] if isinstance(item, np.ndarray)]
    for array in arrays:
        array.flags.writeable = True
        array[...] = 0
    assert not any(array.base.any() for array in arrays), "memory around an argument was written"


@dataclass(frozen=True)
class Verdict:
    """`kind` is "agrees", "raises" if no call got as far as compiling, "refused", or a kind of failure."""

    kind: str
    detail: str = ""
    passes: dict[str, bool] = field(default_factory=dict)  # Whether each one changed the program.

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


def _start_worker():
    faulthandler.enable()
    gc.freeze()
    gc.set_threshold(100_000)


def _judge_in_time(program):
    faulthandler.dump_traceback_later(_MOST_SECONDS, exit=True)
    signal.setitimer(signal.ITIMER_PROF, _MOST_CPU_SECONDS)
    try:
        with watching_passes() as passes:
            return replace(judge(program), passes=passes)
    finally:
        faulthandler.cancel_dump_traceback_later()


class Isolated:
    """Judges programs in another process, which it replaces after a crash or a hang."""

    def __init__(self):
        self.pool = None

    def __call__(self, program):
        context = multiprocessing.get_context("spawn")
        self.pool = self.pool or ProcessPoolExecutor(
            1, context, _start_worker, max_tasks_per_child=_PROGRAMS_PER_PROCESS
        )
        try:
            return self.pool.submit(_judge_in_time, program).result()
        except BrokenProcessPool:
            self.pool = None
            return Verdict("crashes or hangs")
