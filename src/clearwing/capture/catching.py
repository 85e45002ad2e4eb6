"""`try`. Compiled code cannot catch, so an exception that arises at run time has to be left to Python.

Before any effect, Python runs the whole call again. After one, only a `finally` block can still run, on the host.
"""

from __future__ import annotations

import ast
import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from clearwing.array.scalars import Scalar
from clearwing.capture import variables
from clearwing.capture.boundary import Live
from clearwing.capture.boundary.inputs import is_constant
from clearwing.capture.branches import branch
from clearwing.capture.context import Context
from clearwing.capture.effects import CATCHING_ADVICE, Caught, Effects, Private, walk
from clearwing.capture.heap import LEFT, RUNNING, UNBOUND
from clearwing.capture.host import NO_KEYWORDS, HostCall, call_host
from clearwing.capture.iteration import Progress
from clearwing.capture.names import bound_in, own_nodes, read_in
from clearwing.capture.signals import Raised, Restart, Unreachable
from clearwing.capture.values import Failure
from clearwing.ir import ops
from clearwing.ir.graph import Node
from clearwing.support.errors import GuardFailed, Rerun, Unsupported

Kinds = tuple[type[BaseException], ...]


class Exit:
    """What happens at the end of a block. If an exception ends the compiled call, dropping this object does it."""

    def __init__(self) -> None:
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


def new_exit(context: Context) -> Any:
    return HostCall(context, Exit, (), NO_KEYWORDS, True).result(Exit)


@contextlib.contextmanager
def left_to_python(context: Context, kinds: Callable[[], Kinds], handler: str) -> Iterator[list[Node]]:
    """Has Python run the call again if the block raises one of the kinds. Gives the nodes that can, afterwards."""
    block, spans = context.builder.blocks[-1], context.builder.spans
    start = len(block.nodes)
    raising: list[Node] = []
    reason = f"{handler} may have to run on an exception from compiled code"

    def divert() -> None:
        for node in walk(block.nodes[start:]):
            match node.op:
                case ops.Check(error) if not issubclass(error, Rerun | GuardFailed) and issubclass(error, kinds()):
                    node.op, node.inputs = ops.Check(Rerun, reason), node.inputs[:1]
                case ops.Call(function) if kinds():
                    caught = Caught(function, kinds(), reason)
                    node.op = replace(node.op, function=Private(caught) if isinstance(function, Private) else caught)
                case ops.Loop() if KeyboardInterrupt in kinds():
                    raise Unsupported("a compiled loop cannot go on after Ctrl-C", spans[0], CATCHING_ADVICE)
                case _:
                    continue
            raising.append(node)

    try:
        yield raising
    except Raised as raised:
        if raised.is_by_chance or handler != "`except`":
            raise Unsupported(reason, spans[0], CATCHING_ADVICE) from None
        divert()
        raise
    except Unreachable:
        divert()
        raise
    divert()


def any_exception() -> Kinds:
    return (BaseException,)


def run_try(context: Context, node: ast.Try) -> None:
    context.at(node)
    if any(isinstance(inner, ast.Yield | ast.YieldFrom) for inner in own_nodes([node])):
        raise Unsupported("`yield` inside `try` is not compiled")
    if any(isinstance(inner, ast.Return | ast.Break | ast.Continue) for inner in own_nodes(node.finalbody)):
        raise Unsupported("leaving a `finally` block by `return`, `break` or `continue` is not compiled")
    if not node.finalbody:
        _run_handled(context, node)
        return
    _run_protected(context, node)
    flow = {name: context.scope.variables[name] for name in RUNNING}
    resume(context, node.finalbody)
    for name, value in flow.items():
        context.assign(name, value)


def _run_protected(context: Context, node: ast.Try) -> None:
    """Runs all of a statement but its `finally` block, which Python runs instead if there is an exception."""
    site, arguments = context.site, _cleanup_arguments(context, node)
    if site in context.lessons.cleanups and arguments is not None:
        scope, pending = context.scope, new_exit(context)
        code = _cleanup_code(node, tuple(arguments), scope.routine.globals, scope.routine.file)
        namespace: dict[str, Any] = {}
        exec(code, scope.function.__globals__, namespace)
        cleanup = functools.partial(namespace["cleanup"])  # A bare function of the user's may not go to the host.
        call_host(context, Exit.prepare, pending, cleanup, *arguments.values(), kind=type(None))
        _run_handled(context, node)
        call_host(context, Exit.cancel, pending, kind=type(None))
        return
    with left_to_python(context, any_exception, "`finally`") as raising:
        _run_handled(context, node)
    if raising and arguments is not None:
        nodes = [node for block in context.builder.blocks for node in block.nodes]
        if context.regions or Effects(context.boundary.values, nodes).any():
            context.lessons.cleanups.add(site)
            raise Restart


def _cleanup_arguments(context: Context, node: ast.Try) -> dict[str, Any] | None:
    """The variables that a `finally` block reads, if the host can be given them before the statement starts."""
    scope, boundary = context.scope, context.boundary
    shares_variables = any(isinstance(inner, ast.Nonlocal) for inner in _all_nodes(scope.routine.body))
    if not context.is_for_cpu or scope.parent is not None or shares_variables:
        return None
    used = frozenset().union(*map(read_in, node.finalbody))
    names = sorted(used & {*scope.routine.locals, *scope.function.__code__.co_freevars})
    rebound = bound_in([*node.body, *node.handlers, *node.orelse])
    arguments: dict[str, Any] = {}
    for name in names:
        if name in rebound or "super" in used or scope.variables.get(name, 0) is UNBOUND:
            return None
        if name in scope.routine.locals and name not in scope.variables:
            continue  # The block binds it itself.
        value = arguments[name] = variables.read(context, name)
        if not (isinstance(value, Scalar | Live | Progress) or is_constant(value)):
            if not boundary.is_external(value):
                return None
            arguments[name] = Live(boundary.opaque(value))
    return arguments


def _all_nodes(block: Sequence[ast.stmt]) -> Iterator[ast.AST]:
    return (node for statement in block for node in ast.walk(statement))


@functools.lru_cache(maxsize=64)
def _cleanup_code(node: ast.Try, parameters: tuple[str, ...], shared: frozenset[str], file: str) -> Any:
    """A module that defines the statement's `finally` block as the function `cleanup`."""
    module = ast.parse(f"def cleanup({', '.join(parameters)}): {'global ' + ', '.join(shared) if shared else 'pass'}")
    module.body[0].body += node.finalbody  # type: ignore[attr-defined]
    return compile(module, file, "exec", dont_inherit=True)


def _run_handled(context: Context, node: ast.Try) -> None:
    def kinds_of(handler: ast.ExceptHandler) -> Kinds:
        named = BaseException if handler.type is None else context.evaluate(handler.type)
        return named if isinstance(named, tuple) else (named,)

    caught = functools.cache(lambda: tuple(kind for handler in node.handlers for kind in kinds_of(handler)))
    try:
        with left_to_python(context, caught, "`except`") if node.handlers else contextlib.nullcontext():
            context.execute(node.body)
    except Raised as raised:
        kind = raised.error.kind if isinstance(raised.error, Failure) else type(raised.error)
        handler = next((handler for handler in node.handlers if issubclass(kind, kinds_of(handler))), None)
        if handler is None:
            raise
        _handle(context, handler.name, handler.body, raised.error)
    else:
        if node.orelse:
            branch(context, context.scope.variables[LEFT], lambda: None, lambda: resume(context, node.orelse))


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
