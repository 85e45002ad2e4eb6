"""`with` and `try`. Compiled code cannot catch, so these compile only where nothing has to be caught at run time."""

from __future__ import annotations

import ast
import contextlib
import io
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from clearwing.capture.boundary import Live
from clearwing.capture.branches import branch
from clearwing.capture.context import Context
from clearwing.capture.heap import LEFT, RUNNING, UNBOUND
from clearwing.capture.host import NO_KEYWORDS, HostCall, call_host
from clearwing.capture.iteration import Progress
from clearwing.capture.names import own_nodes
from clearwing.capture.objects import special_method
from clearwing.capture.signals import Raised, Unreachable
from clearwing.capture.values import Failure, Symbolic, type_of
from clearwing.ir import ops
from clearwing.ir.graph import Region
from clearwing.support.errors import GuardFailed, IntegerOverflow, Unsupported

# Managers whose exit does the same with an exception as without.
_INDIFFERENT = (io.IOBase, warnings.catch_warnings, np.lib.npyio.NpzFile)
_ADVICE = "Test for the condition with `if`, or move the statement outside the function."


@dataclass(eq=False, repr=False)
class Manager(Symbolic):
    """A context manager that matters only while compiling, where `real` is entered around the block."""

    real: contextlib.AbstractContextManager[Any]

    description = "a context manager"


def error_state(context: Context, **settings: Any) -> Manager:
    """Compiled code reports no floating-point error, which is all that ignoring one asks for."""
    if not all(
        isinstance(setting, str | None) and setting in ("ignore", "warn", None) for setting in settings.values()
    ):
        raise Unsupported("`np.errstate` asks for floating-point errors to be acted on", advice=_ADVICE)
    return Manager(contextlib.nullcontext())


def run_with(context: Context, manager: Any, run: Callable[[Any], None]) -> None:
    """`with manager as target: run(target)`."""
    if isinstance(manager, Manager):
        with manager.real as target:
            run(target)
    elif isinstance(manager, Progress) or _is_indifferent(manager):
        entry = HostCall(context, _Entry, (manager,), NO_KEYWORDS, True).result(_Entry)
        target = call_host(context, _Entry.enter, entry, kind=type_of(manager) if _is_file(manager) else None)
        run(manager if isinstance(manager, Progress) else target)
        call_host(context, _Entry.leave, entry, kind=type(None))
    else:
        enter, leave = (special_method(context, manager, name) for name in ("__enter__", "__exit__"))
        if enter is None or leave is None:
            raise Unsupported("this context manager may act on an exception, which compiled code cannot show it")
        target = context.call(enter)
        with _never_raising(context, lambda kind: True, "the context manager's `__exit__`"):
            run(target)
        context.call(leave, None, None, None)


def _is_file(manager: Any) -> bool:
    return issubclass(type_of(manager) or object, io.IOBase)


def _is_indifferent(manager: Any) -> bool:
    kind = type_of(manager) or object
    is_bar = kind.__module__.startswith("tqdm.")
    return issubclass(kind, _INDIFFERENT) or (isinstance(manager, Live) and is_bar) or kind.__module__ == "_thread"


class _Entry:
    """An entered manager. If an exception ends the compiled call, dropping this object exits it."""

    def __init__(self, manager: Any) -> None:
        self._manager = manager
        self._stack = contextlib.ExitStack()

    def enter(self) -> Any:
        return self._stack.enter_context(self._manager)

    def leave(self) -> None:
        self._stack.close()

    __del__ = leave


@contextlib.contextmanager
def _never_raising(context: Context, matters: Callable[[type | None], bool], handler: str) -> Iterator[None]:
    """Refuses code that may raise, at run time, an exception that matters. None stands for any type."""
    block, spans = context.builder.blocks[-1], context.builder.spans
    start = len(block.nodes)

    def refuse_unless_safe(certain: list[type | None]) -> None:
        emitted = [node.op for node in Region((), tuple(block.nodes[start:]), ()).walk()]
        kinds = {
            op.error if isinstance(op, ops.Check) else None for op in emitted if isinstance(op, ops.Check | ops.Call)
        }
        if any(map(matters, [*certain, *kinds - {IntegerOverflow, GuardFailed}])):
            context.builder.spans = spans
            raise Unsupported(f"{handler} may have to run on an exception from compiled code", advice=_ADVICE)

    try:
        yield
    except (Raised, Unreachable) as signal:
        refuse_unless_safe([kind_of(signal.error)] if isinstance(signal, Raised) and handler != "`except`" else [])
        raise
    refuse_unless_safe([])


def kind_of(error: Any) -> type[BaseException]:
    return error.kind if isinstance(error, Failure) else type(error)


def run_try(context: Context, node: ast.Try) -> None:
    if any(isinstance(inner, ast.Yield | ast.YieldFrom) for inner in own_nodes(node.body)):
        raise Unsupported("`yield` inside `try` is not compiled")
    if not node.finalbody:
        _run_handled(context, node)
        return
    with _never_raising(context, lambda kind: True, "`finally`"):
        _run_handled(context, node)
    if any(isinstance(inner, ast.Return | ast.Break | ast.Continue) for inner in own_nodes(node.finalbody)):
        raise Unsupported("leaving a `finally` block by `return`, `break` or `continue` is not compiled")
    flow = {name: context.scope.variables[name] for name in RUNNING}
    for values, block in ((RUNNING, node.finalbody), (flow, [])):
        for name, value in values.items():
            context.assign(name, value)
        context.execute(block)


def _run_handled(context: Context, node: ast.Try) -> None:
    scope = context.scope

    def handler_of(kind: type | None) -> ast.ExceptHandler | None:
        for handler in node.handlers:
            if kind is None or handler.type is None or issubclass(kind, context.evaluate(handler.type)):
                return handler
        return None

    try:
        with _never_raising(context, lambda kind: handler_of(kind) is not None, "`except`"):
            context.execute(node.body)
    except Raised as raised:
        handler = handler_of(kind_of(raised.error))
        if handler is None:
            raise
        _handle(context, handler.name, handler.body, raised.error)
    else:
        if node.orelse:
            branch(context, scope.variables[LEFT], lambda: None, lambda: resume(context, node.orelse))


def resume(context: Context, block: Sequence[ast.stmt]) -> None:
    """Runs a block on a path that is known not to have left its loop or its function."""
    for name, value in RUNNING.items():
        context.assign(name, value)
    context.execute(block)


def _handle(context: Context, name: str | None, block: Sequence[ast.stmt], error: Any) -> None:
    scope = context.scope
    outer, scope.handling = scope.handling, error
    try:
        if name:
            context.assign(name, error)
        context.execute(block)
        if name:
            context.assign(name, UNBOUND)
    finally:
        scope.handling = outer
