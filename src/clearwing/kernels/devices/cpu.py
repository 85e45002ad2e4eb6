"""Kernels as native code: work-items are the lanes of vectors, and work-groups the tasks of the thread pool."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from clearwing.backends.llvm.target import host_target
from clearwing.driver.backends import native
from clearwing.driver.pipeline import Compilation
from clearwing.driver.variants import Call, Runnable
from clearwing.kernels.devices import LARGEST_GROUP
from clearwing.kernels.devices.compiled import CompilingLauncher, optimized
from clearwing.kernels.spaces import Space, require_group_fits, require_valid
from clearwing.loops.statements import Program
from clearwing.runtime.cores import usable_cores
from clearwing.runtime.entry.binding import native_entry
from clearwing.runtime.entry.plans import Plan
from clearwing.schedule.kernels import schedule_kernel
from clearwing.support.options import OVERRIDES


def describe() -> list[str]:
    target = host_target()
    return [f"{target.cpu}, {usable_cores()} threads, vectors of {target.vector_bytes * 8} bits"]


def schedule_loops(compilation: Compilation) -> Program:
    graph = optimized(compilation)
    return compilation.run("schedule", lambda: schedule_kernel(graph, host_target().vector_bytes))


class Launcher(CompilingLauncher):
    target = "cpu"
    installed: object = None

    def build(self, compilation: Compilation) -> native.NativeRunner:
        return native.build(compilation, schedule_loops)

    def prepare(self, space: Space, args: Sequence[Any]) -> Callable[[], None]:
        require_group_fits(space, LARGEST_GROUP, "the CPU")
        variant, call = self.variant_for(space, args)
        self._install_entry(variant, call)
        return functools.partial(variant.run, call)

    def _launch(self, space: Space, /, *args: Any) -> None:
        require_valid(space)
        self.prepare(space, args)()

    def _install_entry(self, variant: Runnable, call: Call) -> None:
        """Hands later launches with these options to the native entry."""
        assert isinstance(variant.runner, native.NativeRunner)
        captured = variant.compilation.captured
        variant.plan = variant.plan or Plan.running(variant.runner.executable, captured, *call.form[:2])
        plans = [other.plan for other in self.variants if other.plan and other.form.profile == call.form.profile]
        if self.installed != (wanted := (plans, call.options, OVERRIDES.get())):
            self.installed = wanted
            self.kernel.entries[self.device] = native_entry(plans, self._launch, lambda: True, self.hits, call.options)
