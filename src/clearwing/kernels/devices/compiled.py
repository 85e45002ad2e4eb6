"""What the devices that compile have in common: finding or making the variant of a kernel for a launch."""

from __future__ import annotations

from abc import ABC, abstractmethod
from array import array
from collections import Counter
from collections.abc import Sequence
from typing import Any

from clearwing.capture.boundary import History
from clearwing.capture.boundary.sources import Fixed
from clearwing.capture.context import Arguments, Context, Keywords
from clearwing.driver.pipeline import Compilation
from clearwing.driver.reporting import reporting
from clearwing.driver.settings import CacheInfo
from clearwing.driver.variants import Call, Runnable
from clearwing.ir.graph import Graph
from clearwing.kernels.compiling import simplified, trace_device_code
from clearwing.kernels.launch import Kernel
from clearwing.kernels.spaces import Space
from clearwing.kernels.tracing import TARGET, stage_launch
from clearwing.support.locks import COMPILER_LOCK
from clearwing.support.telemetry import telemetry_span
from clearwing.support.wrappers import Staged


class _Entry(Staged):
    """A kernel as capture sees it: a function of the index space and the arguments."""

    def __init__(self, kernel: Kernel) -> None:
        self.py_func = self.__wrapped__ = kernel.py_func
        self.__name__ = kernel.py_func.__name__
        self.forked = False

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise TypeError("only capture calls a kernel's entry")

    def stage(self, context: Context, arguments: Arguments, keywords: Keywords) -> None:
        stage_launch(context, context.boundary.inputs.read(Fixed(self.py_func)), arguments[0], arguments[1:])
        self.forked = context.forks > 0


def capture_launch(
    compilation: Compilation, kernel: Kernel, args: Sequence[Any], target: str, history: History
) -> None:
    """`args` start with the index space."""
    token = TARGET.set(target)
    try:
        trace_device_code(compilation, _Entry(kernel), args, history)
    finally:
        TARGET.reset(token)


def optimized(compilation: Compilation) -> Graph:
    return compilation.run("simplify", lambda: simplified(compilation.captured.graph))


class CompilingLauncher(ABC):
    """Sizes and integers become run-time values once they have changed, as in a jitted function."""

    target: str

    def __init__(self, kernel: Kernel, device: str, number: int | None) -> None:
        self.kernel, self.device = kernel, device
        self.history = History()
        self.variants: tuple[Runnable, ...] = ()
        self.hits = array("q", [0])  # The native entry counts here too.
        self.counts: Counter[str] = Counter()

    @abstractmethod
    def build(self, compilation: Compilation) -> Any:
        """The runner of a kernel that has been captured."""

    def info(self) -> CacheInfo:
        return CacheInfo(self.hits[0], **self.counts, size=len(self.variants))

    def variant_for(self, space: Space, args: Sequence[Any]) -> tuple[Runnable, Call]:
        call = Call((space, *args), {}, self.kernel.settings.options())
        variant = self._find(call)
        if variant is None:
            with COMPILER_LOCK, reporting(self.kernel.py_func):
                variant = self._find(call) or self._compile(call)
        variant.last_used = self.hits[0]
        return variant, call

    def _find(self, call: Call) -> Runnable | None:
        variant = next((variant for variant in self.variants if variant.admits(call)), None)
        self.hits[0] += variant is not None
        return variant

    def _compile(self, call: Call) -> Runnable:
        self.counts["misses"] += 1
        compilation = Compilation(self.kernel.settings, call.options)
        with telemetry_span("compile", backend=self.target, function=self.kernel.py_func.__name__):
            capture_launch(compilation, self.kernel, call.args, self.target, self.history)
            variant = Runnable(call.form, call.kind, compilation.captured.guards, compilation, self.build(compilation))
        self.counts["disk_hits" if compilation.from_disk else "compiles"] += 1
        call.refresh()
        if not variant.admits(call):
            raise RuntimeError(f"something that `{self.kernel.py_func.__name__}` reads changed while it was compiled")
        kept = sorted(self.variants, key=lambda other: other.recency, reverse=True)
        self.variants = (variant, *kept[: call.options.cache_size - 1])
        return variant
