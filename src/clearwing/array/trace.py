"""The state of one capture: the graph under construction, and the questions that only capture can answer."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from clearwing.array.reads import KnownContents
from clearwing.ir import ops
from clearwing.ir.builder import Block, Builder
from clearwing.ir.graph import Value
from clearwing.support.errors import IntegerOverflow, Unsupported

_CURRENT: ContextVar[Trace] = ContextVar("clearwing_trace")


class Trace:
    """Traced values add their nodes to the active trace. Capture overrides the methods that come first."""

    is_for_cpu = False
    """Whether the graph will become the CPU's loops, where scalar loops, branches and host calls are all cheap."""

    def __init__(self, builder: Builder | None = None) -> None:
        self.builder = builder or Builder()
        self.tokens = itertools.count(1)  # For views.
        self._contents: WeakKeyDictionary[Block, KnownContents] = WeakKeyDictionary()

    def lift(self, array: np.ndarray[Any, Any]) -> Any:
        """The `Tracer` of a real array that outlives the call, or None to take its contents as a constant."""
        return None

    def demand(self, value: Value) -> Any:
        """What a tensor holds in this call, as a NumPy scalar or array."""
        raise Unsupported("a value that is known only at run time is needed while compiling")

    def assume(self, holds: Value, reason: str) -> bool:
        """Keeps the code from the sizes for which a condition on them fails, and says whether it could.

        For sizes that come from the data it cannot in a loop, in a branch, or after an effect.
        """
        self.check_representable(holds, reason)
        return True

    def seems_steady(self, value: Value) -> bool:
        """Whether a tensor is probably the same in each trip of a loop around it. Only speed may depend on this."""
        return False

    def select(self, condition: Any, if_true: Any, if_false: Any) -> Any:
        """One of two values that differ in type, by a traced boolean scalar."""
        return if_true if condition else if_false

    def slice_bound(self, bound: Any) -> Any:
        """A bound of a slice, which a trace may prefer to know now."""
        return bound

    @contextmanager
    def active(self) -> Iterator[None]:
        token = _CURRENT.set(self)
        try:
            yield
        finally:
            _CURRENT.reset(token)

    def read(self, ref: Value) -> Value:
        known = self._known_beside(ref)
        if ref in known:
            return known[ref]
        contents = self._read_anew(ref, known)
        self.remember(ref, contents)  # Which follows the new node, and so will notice if that is taken back.
        return contents

    def remember(self, ref: Value, contents: Value) -> None:
        """States what a ref holds now."""
        self._known_beside(ref)[ref] = contents

    def check_representable(self, holds: Value, message: str) -> None:
        """Checks that a Python number fits its traced type. Python runs the call again, if it still can."""
        self.builder.check(holds, IntegerOverflow, message)

    def _read_anew(self, ref: Value, known: dict[Value, Value]) -> Value:
        """Reading around a ref that a branch chose lets the branch be dropped, if nothing writes to it."""
        if isinstance(ref.op, ops.Reindex) and isinstance(ref.operands[0].op, ops.If) and ref.operands[0] in known:
            return self.builder.reindex(known[ref.operands[0]], ref.op.map)
        return self.builder.read(ref)

    def _known_beside(self, ref: Value) -> dict[Value, Value]:
        block = self.builder.blocks[-1]
        if block not in self._contents:
            self._contents[block] = KnownContents()
        return self._contents[block].beside(ref, block.nodes)


def is_tracing() -> bool:
    return _CURRENT.get(None) is not None


def current_trace() -> Trace:
    trace = _CURRENT.get(None)
    if trace is None:
        raise Unsupported("a traced value was used after the call that made it")
    return trace


def builder() -> Builder:
    return current_trace().builder
