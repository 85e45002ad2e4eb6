"""Measures where a call's time goes, with a build that reads the clock before each loop nest and each call.

A nest is timed in parts when those are long enough not to be slowed by it. Within a part, operations overlap in the
processor and have no times of their own, so its time is divided by their estimated costs.
"""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from clearwing.backends.llvm.abi import Signature
from clearwing.backends.llvm.assembler import POINTER, Function, Module, Value
from clearwing.backends.llvm.target import compile_object, host_target
from clearwing.driver.backends import Runner, native
from clearwing.ir import ops
from clearwing.ir.types import INT64
from clearwing.loops import statements as st
from clearwing.loops.costs import typical_work
from clearwing.runtime.executable import Executable
from clearwing.support.errors import Rerun
from clearwing.tools.explain.copies import copied, undisturbed
from clearwing.tools.explain.work import Work
from clearwing.tools.sourcemaps.stages import Stages

_BUDGETS = (2.0,) * 2 + (0.25,) * 12 + (0.0,)  # After each run, the seconds in all beyond which it is the last.
_WORK_PER_LAP = 200  # A loop's parts are timed only if they average this much, some ten times the cost of the clock.
_LAST, _CURRENT, _TICKS = range(3)  # Where a stopwatch keeps its state, and where its laps' totals start.


class NotMeasured(Exception):
    """The message says why the call could not be timed."""


@dataclass(frozen=True)
class Timing:
    """The time of one call, and the part of it that each piece of work took."""

    seconds: float
    shares: Sequence[float] = ()


def time_runner(stages: Stages, runner: Runner) -> Timing:
    return Timing(float(np.median(list(_runs(stages, runner, stages.call.options.threads or 0)))))


def time_work(stages: Stages, items: Sequence[Work]) -> Timing:
    """Threads cannot share a stopwatch, so a second run, on one thread, divides the time of the threaded loops."""
    outer = _Stopwatch(stages.program, within_tasks=False)
    seconds, ticks = outer.measure(stages, stages.call.options.threads or 0)
    laps = [outer.lap_of(item) for item in items]
    weights = [item.cost for item in items]
    inner = _Stopwatch(stages.program, within_tasks=True)
    if len(inner.starts) > len(outer.starts) and not _has_effects(stages):
        weights = _divided(inner.measure(stages, 1)[1], [inner.lap_of(item) for item in items], weights)
    return Timing(seconds, _divided(ticks / max(ticks.sum(), 1), laps, weights))


def _divided(totals: Any, laps: Sequence[int], weights: Sequence[float]) -> list[float]:
    sums: dict[int, float] = defaultdict(float)
    for lap, weight in zip(laps, weights, strict=True):
        sums[lap] += weight
    return [float(totals[lap]) * weight / (sums[lap] or 1) for lap, weight in zip(laps, weights, strict=True)]


class _Stopwatch:
    """A `Probe` that ends the current lap and starts another at some statements. Lap 0 is the time before any."""

    def __init__(self, program: st.Program, within_tasks: bool) -> None:
        self.within_tasks = within_tasks
        self.starts: dict[st.Statement, int] = {}
        self.laps: dict[st.Statement, int] = {}
        self._divide(program.body)
        self.memory = np.zeros(_TICKS + len(self.starts) + 1, np.int64)

    def lap_of(self, item: Work) -> int:
        return next(self.laps[step] for step in reversed(item.path) if step in self.laps)

    def measure(self, stages: Stages, threads: int) -> tuple[float, Any]:
        """The seconds of a call and the ticks of each lap, as medians over the runs."""
        target, options = host_target(), stages.compilation.options
        with stages.compiling():
            emitted = native.emit(stages.program, Module(target), options, self)
            code = compile_object(emitted.text, target)
        executable = Executable(code, Signature.of(stages.traced), emitted.sites, cache=options.cache)
        runs = []
        for seconds in _runs(stages, executable, threads):
            runs.append([seconds, 0, *self.memory[_TICKS + 1 :]])
            self.memory[:] = 0
        medians = np.median(runs, axis=0)
        return float(medians[0]), medians[1:]

    def __call__(self, function: Function, statement: st.Statement) -> None:
        if statement not in self.starts:
            return
        f, memory = function, Value(f"inttoptr (i64 {self.memory.ctypes.data} to ptr)", POINTER)
        last, current, ticks = (f.offset(memory, slot, INT64) for slot in (_LAST, _CURRENT, _TICKS))
        now, total = f.call("llvm.readcyclecounter", INT64), f.offset(ticks, f.load(current, INT64), INT64)
        f.store(total, f.binary("add", f.load(total, INT64), f.binary("sub", now, f.load(last, INT64))))
        f.store(last, now)
        f.store(current, Value(str(self.starts[statement]), INT64))

    def _divide(self, block: st.Block) -> None:
        for part in _parts(block):
            lap = self.starts.setdefault(part[0], len(self.starts) + 1)
            self.laps.update(dict.fromkeys(part, lap))
            if self._is_worth_dividing(part[0]):
                for inner in part[0].blocks.values():
                    self._divide(inner)

    def _is_worth_dividing(self, statement: st.Statement) -> bool:
        if isinstance(statement, st.For) and statement.parallel and not self.within_tasks:
            return False
        blocks = statement.blocks.values()
        inside = [inner for block in blocks for inner in block.walk() if _is_lengthy(inner)]
        if isinstance(statement, st.If) or any(isinstance(inner, st.HostCall | st.Routine) for inner in inside):
            return bool(inside)
        parts = [part for block in blocks for part in _parts(block)]
        amount = sum(typical_work(block, host_target().vector_bytes) for block in blocks)
        can_divide = len(parts) > 1 or any(self._is_worth_dividing(part[0]) for part in parts)
        return can_divide and amount >= _WORK_PER_LAP * len(parts)


def _parts(block: st.Block) -> list[list[st.Statement]]:
    """Each lengthy statement alone, and the runs of other statements between them."""
    parts: list[list[st.Statement]] = []
    for statement in block.statements:
        if parts and not _is_lengthy(parts[-1][0]) and not _is_lengthy(statement):
            parts[-1].append(statement)
        else:
            parts.append([statement])
    return parts


def _is_lengthy(statement: st.Statement) -> bool:
    """`Return` counts, since it must end the last lap."""
    lengthy = st.For | st.While | st.HostCall | st.Routine | st.Return
    return any(isinstance(inner, lengthy) for inner in st.Block((statement,)).walk())


def _has_effects(stages: Stages) -> bool:
    return any(isinstance(node.op, ops.Call) and node.op.effects for node in stages.traced.body.walk())


def _runs(stages: Stages, run: Callable[[Sequence[Any], Sequence[int], int], Any], threads: int) -> Iterator[float]:
    """The seconds of each run. A host call may have effects that no copy contains, so then there is only one."""
    inputs, sizes = stages.inputs()
    begun = time.perf_counter()
    for budget in _BUDGETS[-1:] if _has_effects(stages) else _BUDGETS:
        try:
            twins = copied(inputs)
        except Exception as error:
            raise NotMeasured(f"an input cannot be copied ({error})") from error
        with undisturbed(stages.traced, inputs):
            started = time.perf_counter()
            try:
                run(twins, sizes, threads)
            except Rerun as error:
                raise NotMeasured(f"this call is left to Python ({error})") from error
            except Exception as error:
                raise NotMeasured(f"the call raises {type(error).__name__}: {error}") from error
            seconds = time.perf_counter() - started
        yield seconds
        if time.perf_counter() - begun > budget:
            return
