"""Finds or makes the variant for a call, and runs the plain function when there is none."""

from __future__ import annotations

import importlib
import operator
from array import array
from collections import Counter
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import numpy as np

from clearwing.array.traced import Traced
from clearwing.capture.boundary import History, ProgramRaises
from clearwing.capture.boundary.guards import Guard, first_failure
from clearwing.capture.boundary.lazy import LazyArray
from clearwing.capture.host_cost import time_saved
from clearwing.driver import workers
from clearwing.driver.backends import BACKENDS, Runner, evaluator
from clearwing.driver.edge_sizes import FREE_COMPILES, Evaluated, can_wait
from clearwing.driver.fallback import Report
from clearwing.driver.helpers import Helpers
from clearwing.driver.pipeline import Compilation, compile_call
from clearwing.driver.settings import CacheInfo, Settings
from clearwing.driver.thinning import thinned
from clearwing.driver.variants import Call, Refused, Runnable, Variant
from clearwing.support.errors import GuardFailed, Rerun, Unsupported
from clearwing.support.locks import COMPILER_LOCK
from clearwing.support.options import OVERRIDES

MOST_VARIANTS = 32
"""How many variants a function may have for one kind of call, before further ones run as plain Python."""

MOST_HELPER_VARIANTS = 6
"""The same for a helper, which nobody asked to have compiled."""

_OFTEN = 16  # After so many fallbacks, the native entry is worth loading just to test their guards.
_SEARCH = 50.0  # Microseconds that a call takes to find that no variant suits it.


Tried = dict[Variant, str]
"""The variants that admitted a call and then met a `GuardFailed`, with its message."""


def _entry() -> Any:
    """The native entry's module, which needs LLVM, as the other back ends do not."""
    return importlib.import_module("clearwing.runtime.entry.binding")


def errstate_is_harmless() -> bool:
    """Whether `np.errstate` asks for nothing that only NumPy's own loops can do."""
    return {"ignore", "warn"}.issuperset(np.geterr().values())


class Dispatcher:
    """The variants of one function. `entry` should take its next call, and `publish` hears when that changes.

    With `helpers`, it serves a helper of a function that fell back, which the user has been warned about already.
    The tuples of variants are replaced and never changed, so calls can read them without the lock.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        settings: Settings,
        publish: Callable[[Callable[..., Any]], None] = lambda entry: None,
        helpers: Helpers | None = None,
    ) -> None:
        self.function = function
        self.settings = settings
        self.publish = publish
        self.is_helper = helpers is not None
        self.helpers: Helpers = helpers or Helpers(lambda: Dispatcher(operator.call, settings, helpers=self.helpers))
        self.history = History()
        self.variants: tuple[Runnable, ...] = ()
        self.refusals: tuple[Refused, ...] = ()
        self.hits = array("q", [0])  # The native entry counts here too.
        self.counts: Counter[str] = Counter()
        self.saving = 0.0  # The microseconds that a call of the best variant gains on plain Python.
        self.installed: object = None
        self.warned: set[Hashable] = set()
        front = None if self.is_helper else getattr(BACKENDS[settings.backend].load(), "front", None)
        self.entry: Callable[..., Any] = partial(front, self) if front else self.call
        publish(self.entry)

    @property
    def mostly_falls_back(self) -> bool:
        """Whether the search for a variant costs more in the calls that find none than the others gain."""
        if not (fallbacks := self.counts.get("fallbacks")):
            return False
        earned = self.hits[0] * min(max(self.saving, 0) / _SEARCH, 1 / 8)
        return fallbacks > earned + self.counts["compiles"] + self.counts["disk_hits"]

    def info(self) -> CacheInfo:
        return CacheInfo(self.hits[0], **self.counts, size=len(self.variants))

    def call(self, /, *args: Any, **kwargs: Any) -> Any:
        call = Call(args, kwargs, self.settings.options())
        if call.options.disable:
            return self.function(*args, **kwargs)
        if not errstate_is_harmless():
            return self._run_plain(call)
        if workers.needs_alignment(call.fetch.arguments):
            return workers.call_aligned(self.call, args, kwargs)
        tried: Tried = {}
        while True:
            variant, is_new = self._choose(call, tried)
            if isinstance(variant, LazyArray):
                return importlib.import_module(variant.handler).call(self.function, self.settings, args, kwargs)
            if isinstance(variant, Refused):
                return self._run_refused(call, variant, is_new)
            try:
                return self._run(call, variant, is_new)
            except Rerun:
                self.hits[0] -= not is_new
                break
            except GuardFailed as failure:
                self.hits[0] -= not is_new
                tried[variant] = str(failure)
            if is_new:
                self._report(call, Unsupported("a value that it needs while compiling came out differently in the run"))
                break
        return self._run_plain(call)

    def _choose(self, call: Call, tried: Tried) -> tuple[Runnable | Refused | LazyArray, bool]:
        """The variant for a call, and whether it had to be made."""
        if (variant := self._find(call, tried)) is not None:
            return variant, False
        with COMPILER_LOCK:
            variant = self._find(call, tried)  # Another thread may have made it meanwhile.
            return variant or self._compile(call, tried), variant is None

    def _find(self, call: Call, tried: Tried) -> Runnable | Refused | None:
        candidates: tuple[Runnable | Refused, ...] = (*self.variants, *self.refusals)
        return next((variant for variant in candidates if variant not in tried and variant.admits(call)), None)

    def _run(self, call: Call, variant: Runnable, is_new: bool) -> Any:
        self.hits[0] += not is_new
        variant.last_used = self.hits[0]
        if variant.plan is not None:
            self._install_entry(call)
        return variant.run(call)

    def _install_entry(self, call: Call) -> None:
        """Hands later calls with these options to the native entry."""
        variants, options = (*self.variants, *self.refusals), call.options
        plans = [variant.plan for variant in variants if variant.plan and variant.form.profile == call.form.profile]
        if self.installed != (wanted := (plans, options, OVERRIDES.get())):
            self.installed = wanted
            self.entry = _entry().native_entry(plans, self.call, errstate_is_harmless, self.hits, options)
            self.publish(self.entry)

    def _run_plain(self, call: Call) -> Any:
        self.counts["fallbacks"] += 1
        return self.function(*call.args, **call.kwargs)

    def _fall_back(self, /, *args: Any, **kwargs: Any) -> Any:
        self.counts["fallbacks"] += 1
        function, *arguments = args if self.is_helper else (self.function, *args)
        return self.helpers.plain(function)(*arguments, **kwargs)

    def _run_refused(self, call: Call, refused: Refused, is_new: bool) -> Any:
        if refused.reason is not None:
            if self.settings.backend == "native" and refused.guards and self.counts["fallbacks"] >= _OFTEN:
                refused.plan = refused.plan or _entry().Plan.calling(self._fall_back, refused.guards, *call.form[:2])
                self._install_entry(call)
            return self._fall_back(*call.args, **call.kwargs)
        result = self.function(*call.args, **call.kwargs)
        # It did not raise after all. If it has before, the error depends on data, and the next call tries again.
        self.counts["fallbacks"] += 1
        self.refusals = tuple(other for other in self.refusals if other is not refused)
        if is_new and refused.doubt is not None:
            self._refuse(call, refused.doubt, refused.guards)
        return result

    def _compile(self, call: Call, tried: Tried) -> Runnable | Refused | LazyArray:
        if any(isinstance(argument, Traced) for argument in call.fetch.arguments):
            raise Unsupported("a library that is being traced calls a jitted function")
        kind = call.kind
        earlier = [variant for variant in (*self.variants, *self.refusals) if variant.kind == kind]
        compilation = Compilation(self.settings, call.options, self.cause(call, tried))
        if len(earlier) >= (MOST_HELPER_VARIANTS if self.is_helper else MOST_VARIANTS):
            if any(isinstance(variant, Runnable) for variant in earlier):
                reason = f"it has been compiled {len(earlier)} times for these types, and now {compilation.cause}"
                self._report(call, Unsupported(reason, advice="Pass what changes as a number or an array."))
            return Refused(call.form, kind, (), "it has too many variants")
        self.counts["misses"] += 1
        outgrown = [variant for variant in earlier if isinstance(variant, Evaluated) and variant.covers(call)]
        may_wait = not outgrown and sum(type(variant) is Runnable for variant in earlier) >= FREE_COMPILES
        try:
            runner = compile_call(
                compilation, self.function, call.args, call.kwargs, self.history, lambda c: may_wait and can_wait(c)
            )
        except ProgramRaises as signal:
            return self._remember(Refused(call.form, kind, compilation.guards, None, _doubt(signal)))
        except Unsupported as refusal:
            if isinstance(refusal, LazyArray) and not self.is_helper:
                return refusal.with_traceback(None)
            return self._refuse(call, refusal, compilation.guards)
        self.variants = tuple(variant for variant in self.variants if variant not in outgrown)
        return self._add(call, compilation, runner)

    def _add(self, call: Call, compilation: Compilation, runner: Runner | None) -> Runnable | Refused:
        captured = compilation.captured
        variant: Runnable
        if runner is None:
            variant = Evaluated(call.form, call.kind, captured.guards, compilation, evaluator.build(compilation))
        else:
            self.counts["disk_hits" if compilation.from_disk else "compiles"] += 1
            variant = Runnable(call.form, call.kind, captured.guards, compilation, runner)
        call.refresh()
        if not variant.admits(call):
            failed = first_failure(variant.guards, call.fetch, {})
            return self._refuse(call, Unsupported(f"it assumes that {failed}, which changes with every look"), ())
        if executable := getattr(runner, "executable", None):
            variant.plan = _entry().Plan.running(executable, captured, *call.form[:2])
        variant.last_used = self.hits[0]
        kept = sorted(self.variants, key=operator.attrgetter("recency"), reverse=True)
        self.variants = (variant, *kept[: call.options.cache_size - 1])
        if self.is_helper:
            self.saving = max(time_saved(captured), self.saving) if kept else time_saved(captured)
        return variant

    def cause(self, call: Call, tried: Tried) -> str:
        """Why the most recent variant will not do."""
        if tried:
            return next(iter(tried.values())) or "a value that it needs while compiling has changed"
        for variant in self.variants:
            if variant.form == call.form:
                return f"it is no longer true that {first_failure(variant.guards, call.fetch, {})}"
        return "the options, or the number or names of the arguments, have changed" if self.variants else ""

    def _refuse(self, call: Call, refusal: Unsupported, guards: tuple[Guard, ...]) -> Refused:
        self._report(call, refusal)
        if not self.is_helper:
            self.helpers.wake()  # They may have more to do in calls of this sort.
        return self._remember(Refused(call.form, call.kind, thinned(guards), refusal.reason))

    def _remember(self, refused: Refused) -> Refused:
        """Calls that raise are few in any one run, so only the latest few are kept."""
        raising = [other for other in self.refusals if other.reason is None][: MOST_VARIANTS // 8]
        others = [other for other in self.refusals if other.reason is not None or other in raising]
        self.refusals = (refused, *others[: 4 * MOST_VARIANTS])
        return refused

    def _report(self, call: Call, refusal: Unsupported) -> None:
        if self.is_helper:
            return
        report = Report(self.function, refusal)
        if self.settings.strict:
            raise report.error()
        if report.key not in self.warned:
            report.warn()
            self.warned.add(report.key)


def _doubt(signal: ProgramRaises) -> Unsupported:
    """The refusal to give if the plain function turns out not to raise."""
    error = signal.__cause__ or signal
    reason = f"capture met an error that the function does not raise ({type(error).__name__}: {error})"
    return Unsupported(reason, getattr(signal, "span", None), "Please report this.")
