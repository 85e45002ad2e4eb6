"""Compiles and times one call, and gathers all that a report says about it."""

from __future__ import annotations

import inspect
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from clearwing.backends.llvm.target import host_target
from clearwing.backends.numpy_source import format_formula
from clearwing.driver.backends import BACKENDS, native
from clearwing.driver.dispatch import MOST_VARIANTS, Dispatcher, errstate_is_harmless
from clearwing.driver.variants import Call
from clearwing.ir import ops
from clearwing.rewrite import Rewrite
from clearwing.runtime.cores import usable_cores
from clearwing.support.errors import Unsupported
from clearwing.tools.explain.lines import Lines, Place, places_of
from clearwing.tools.explain.loops import ADVICE
from clearwing.tools.explain.temporaries import compiled_buffers, numpy_buffers
from clearwing.tools.explain.timing import NotMeasured, time_runner, time_work
from clearwing.tools.explain.work import work_of
from clearwing.tools.sourcemaps.stages import Stages

_WORTH_ADVICE = 0.2  # Of the run time.
_HOST_ADVICE = "Compiling neither speeds it up nor fuses across it, so call it less often, or on less data."


class Rewritten(NamedTuple):
    """Costs are estimates, in multiply-adds."""

    place: Place | None
    rules: tuple[str, ...]
    before: str
    after: str
    cost_before: int
    cost_after: int


@dataclass
class Findings:
    """`seconds` is the time of one call, or `unmeasured` says why there is none. `refusal` causes a fallback."""

    signature: str
    settings: str = ""
    refusal: Unsupported | None = None
    seconds: float | None = None
    unmeasured: str = ""
    has_loops: bool = False
    lines: Lines = field(default_factory=lambda: Lines(()))
    buffers: tuple[int, int] = (0, 0)  # How many arrays NumPy allocates, and how many the compiled code does.
    rewrites: list[Rewritten] = field(default_factory=list)
    compile_seconds: dict[str, float] = field(default_factory=dict)
    history: list[str] = field(default_factory=list)

    @property
    def has_shares(self) -> bool:
        return self.has_loops and self.seconds is not None

    def advice(self) -> Iterator[tuple[Place, str]]:
        """What to change, for the lines and loops that take much of the time."""
        for (place, callee), share in self.lines.calls.items() if self.has_shares else ():
            if callee.is_host and share >= _WORTH_ADVICE:
                yield place, f"The host call of `{callee.name}` takes {share:.0%} of the time. {_HOST_ADVICE}"
        for loop in self.lines.loops if self.has_shares else ():
            reason = loop.running.scalar_reason
            if loop.share >= _WORTH_ADVICE and loop.places and loop.running.serial_reason and reason in ADVICE:
                found = f"Loop {loop.number} takes {loop.share:.0%} of the time and is scalar, since {reason}."
                yield loop.places[0], f"{found} {ADVICE[reason]}"


def investigate(stages: Stages, findings: Findings, run: bool) -> None:
    """Fills in the findings for a call that has been captured."""
    compilation, backend = stages.compilation, stages.settings.backend
    threads = compilation.options.threads or usable_cores()
    build: Any = native.generate if backend == "native" else BACKENDS[backend].load().build
    findings.settings = f'backend="{backend}", math="{compilation.options.math}"'
    with stages.compiling():
        built = build(compilation)
    seconds: dict[str, float] = defaultdict(float)
    for stage in compilation.stages:
        seconds[stage.name] += stage.seconds
    findings.compile_seconds = dict(seconds)
    findings.rewrites = list(dict.fromkeys(map(_rewritten, compilation.rewrites)))
    findings.lines = Lines(node.spans for node in stages.traced.body.walk())
    findings.has_loops = backend == "native"
    items = work_of(stages.program, host_target().vector_bytes) if findings.has_loops else []
    total = sum(item.cost for item in items)
    shares: Sequence[float] = [item.cost / total for item in items]
    try:
        if not run:
            raise NotMeasured("it was not run")
        timing = time_work(stages, items) if findings.has_loops else time_runner(stages, built)
        findings.seconds, shares = timing.seconds, timing.shares
    except NotMeasured as reason:
        findings.unmeasured = str(reason)
    if findings.has_loops:
        findings.settings += f", threads={threads}"
        numpy, compiled = list(numpy_buffers(stages.traced)), list(compiled_buffers(stages.program))
        findings.buffers = len(numpy), len(compiled)
        findings.lines.add_work(stages.program, items, shares)
        findings.lines.add_buffers(numpy, compiled)


def history_of(dispatcher: Dispatcher, call: Call | None = None) -> list[str]:
    """Why a jitted function has compiled again or fallen back, oldest first, and why it would for a further call."""
    compiled = [variant.compilation for variant in reversed(dispatcher.variants)]
    history = [f"It was compiled again, since {compilation.cause}." for compilation in compiled if compilation.cause]
    reasons = dict.fromkeys(refused.reason for refused in reversed(dispatcher.refusals) if refused.reason)
    history += [f"Some calls ran as plain Python, since {reason.rstrip('.')}." for reason in reasons]
    if call is not None and compiled and not any(variant.admits(call) for variant in dispatcher.variants):
        is_full = sum(variant.kind == call.kind for variant in dispatcher.variants) >= MOST_VARIANTS
        outcome = "runs as plain Python: the function has too many variants" if is_full else "is compiled again"
        history.append(f"This call {outcome}, since {dispatcher.cause(call, {})}.")
    if not errstate_is_harmless():
        history.append("Calls run as plain Python for as long as `np.errstate` asks for errors or callbacks.")
    return history


def signature_of(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> str:
    try:
        named = inspect.signature(function).bind(*args, **kwargs).arguments
        parts = [f"{name}: {_kind(value)}" for name, value in named.items()]
    except (TypeError, ValueError):
        parts = [*map(_kind, args), *(f"{name}: {_kind(value)}" for name, value in kwargs.items())]
    return f"{getattr(function, '__name__', type(function).__name__)}({', '.join(parts)})"


def _kind(value: Any) -> str:
    return f"{value.dtype}{list(value.shape)}" if isinstance(value, np.ndarray) else type(value).__name__


def _rewritten(rewrite: Rewrite) -> Rewritten:
    """A view may have the spans of whatever reads it, so the place is that of the product under it."""
    value = rewrite.before.value
    while isinstance(value.op, ops.Reindex):
        value = value.operands[0]
    place = next(iter(places_of(value.node.spans if value.node else rewrite.spans)), None)
    before, after = format_formula(rewrite.before), format_formula(rewrite.after)
    return Rewritten(place, rewrite.rules, before, after, rewrite.cost_before, rewrite.cost_after)
