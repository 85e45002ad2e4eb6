"""Leaves to Python an exception that compiled code raises within a block that would act on it.

Before any effect, Python runs the whole call again. After one, the host can still clean up as the exception passes.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from clearwing.array.scalars import Scalar
from clearwing.capture.boundary import Live
from clearwing.capture.boundary.inputs import is_constant
from clearwing.capture.context import Context
from clearwing.capture.effects import CATCHING_ADVICE, Caught, Kinds
from clearwing.capture.host import NO_KEYWORDS, HostCall, call_host
from clearwing.capture.iteration import Progress
from clearwing.capture.signals import Raised, Restart, Unreachable
from clearwing.ir import ops
from clearwing.ir.graph import Node, walk
from clearwing.ir.private import Private
from clearwing.support.errors import GuardFailed, Rerun, Unsupported

_NONE = type(None)


class Exit:
    """What happens at the end of a block. If an exception ends the compiled call, dropping this object does it."""

    def __init__(self, outer: Exit | None = None) -> None:
        self._outer = outer  # Which so cannot be dropped first.
        self._stack = contextlib.ExitStack()

    def enter(self, manager: Any) -> Any:
        return self._stack.enter_context(manager)

    def prepare(self, function: Callable[..., None], *arguments: Any) -> None:
        self._stack.callback(function, *arguments)

    def cancel(self) -> None:
        self._stack.pop_all()

    def leave(self) -> None:
        self._stack.close()

    __del__ = leave


@contextlib.contextmanager
def pending_exit(context: Context) -> Iterator[Live]:
    """An `Exit` on the host, for the block that is traced meanwhile."""
    context.exits.append(HostCall(context, Exit, context.exits[-1:], NO_KEYWORDS, True).result(Exit))
    try:
        yield context.exits[-1]
    finally:
        context.exits.pop()


def may_raise(node: Node, kinds: Callable[[], Kinds]) -> bool:
    """Whether a node itself may raise one of the kinds, which are asked for only if it may raise at all."""
    if isinstance(node.op, ops.Check):
        return not issubclass(node.op.error, Rerun | GuardFailed) and issubclass(node.op.error, kinds())
    return isinstance(node.op, ops.Call) and bool(kinds())


@contextlib.contextmanager
def rerun_on(context: Context, kinds: Callable[[], Kinds], handler: str) -> Iterator[list[Node]]:
    """Has Python run the call again if the block raises one of the kinds. Gives the nodes that may, afterwards."""
    block, span = context.builder.blocks[-1], context.span
    start = len(block.nodes)
    raising: list[Node] = []

    def divert() -> None:
        nodes = list(walk(block.nodes[start:]))
        if any(isinstance(node.op, ops.Loop) for node in nodes) and KeyboardInterrupt in kinds():
            raise Unsupported("a compiled loop cannot go on after Ctrl-C", span, CATCHING_ADVICE)
        raising.extend(node for node in nodes if may_raise(node, kinds))
        for node in raising:
            _divert(node, kinds(), _reason(handler))

    try:
        yield raising
    except (Raised, Unreachable) as signal:
        if isinstance(signal, Raised) and signal.is_by_chance:
            raise Unsupported(_reason(handler), span, CATCHING_ADVICE) from None
        divert()
        raise
    divert()


def _reason(handler: str) -> str:
    return f"{handler} may have to run on an exception from compiled code"


def _divert(node: Node, kinds: Kinds, reason: str) -> None:
    if isinstance(node.op, ops.Call):
        caught = Caught(node.op.function, kinds, reason)
        node.op = replace(node.op, function=Private(caught) if isinstance(node.op.function, Private) else caught)
    else:
        node.op, node.inputs = ops.Check(Rerun, reason), node.inputs[:1]


def protect(context: Context, run: Callable[[], None], cleanup: Sequence[Any] | None, handler: str) -> None:
    """Runs a block after which something must happen. `cleanup`, a function and its arguments, does it on the host."""
    site = context.site
    try:
        if cleanup is not None and site in context.lessons.cleanups:
            with pending_exit(context) as pending:
                function = functools.partial(cleanup[0])  # A bare function of the user's would be refused.
                call_host(context, Exit.prepare, pending, function, *cleanup[1:], kind=_NONE)
                run()
            call_host(context, Exit.cancel, pending, kind=_NONE)
            return
        with rerun_on(context, lambda: (BaseException,), handler) as raising:
            run()
    except Raised:
        raise Unsupported(_reason(handler), site[0], CATCHING_ADVICE) from None
    if raising and cleanup is not None and context.is_for_cpu and context.may_have_had_effects:
        context.lessons.cleanups.add(site)
        raise Restart


def for_cleanup(context: Context, values: Sequence[Any]) -> list[Any] | None:
    """The values as the host can keep them while a block runs, or None if it would get a copy that goes stale."""
    kept = [isinstance(value, Scalar | Live | Progress) or is_constant(value) for value in values]
    if not all(is_kept or context.boundary.is_external(value) for value, is_kept in zip(values, kept)):
        return None
    return [value if is_kept else Live(context.boundary.opaque(value)) for value, is_kept in zip(values, kept)]
