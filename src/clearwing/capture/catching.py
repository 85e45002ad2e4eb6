"""`try`. Where a simple statement may raise what a handler catches, the two become the sides of a branch.

An exception from within a loop or a branch has no such place to go, and is left to Python.
"""

from __future__ import annotations

import ast
import contextlib
import functools
from collections.abc import Sequence
from dataclasses import replace
from types import CodeType
from typing import Any

from clearwing.array.scalars import NumpyScalar, python_scalar
from clearwing.capture import variables
from clearwing.capture.boundary import Live
from clearwing.capture.branches import branch
from clearwing.capture.context import Context, Path
from clearwing.capture.effects import Caught, Kinds
from clearwing.capture.flow import choose, resume
from clearwing.capture.heap import LEFT, RUNNING, UNBOUND, Variable
from clearwing.capture.names import bound_in, own_nodes, read_in
from clearwing.capture.signals import NeedsUnrolling, Raised
from clearwing.capture.unwinding import for_cleanup, may_raise, protect, rerun_on
from clearwing.capture.values import Failure, Text
from clearwing.ir import ops
from clearwing.ir.graph import Node, walk
from clearwing.ir.private import Private
from clearwing.ir.types import INT64, Opaque, Tensor
from clearwing.support.errors import Unsupported
from clearwing.support.frozen import frozen

_MOST_WAYS_IN = 6
"""From how many places the handlers of one statement may be reached, since each place gets a copy of them."""


def run_try(context: Context, node: ast.Try) -> None:
    context.at(node)
    scope = context.scope
    yields = any(isinstance(inner, ast.Yield | ast.YieldFrom) for inner in own_nodes([node]))
    if yields and not scope.consumer.throws:
        raise Unsupported("`yield` inside `try` is not compiled")
    if any(isinstance(inner, ast.Return | ast.Break | ast.Continue) for inner in own_nodes(node.finalbody)):
        raise Unsupported("leaving a `finally` block by `return`, `break` or `continue` is not compiled")
    if not node.finalbody:
        _Handlers(context, node).run()
        return
    protect(context, _Handlers(context, node).run, _cleanup_of(context, node), "`finally`")
    flow = {name: scope.variables[name] for name in RUNNING}
    resume(context, node.finalbody)
    for name, value in flow.items():
        context.assign(name, value)


def _cleanup_of(context: Context, node: ast.Try) -> list[Any] | None:
    """A `finally` block as a real function and its arguments, if those are settled before the statement starts."""
    scope, routine = context.scope, context.scope.routine
    used = frozenset().union(*map(read_in, node.finalbody))
    shares = any(isinstance(inner, ast.Nonlocal) for statement in routine.body for inner in ast.walk(statement))
    is_rebound = not used.isdisjoint(bound_in([*node.body, *node.handlers, *node.orelse]))
    if scope.parent is not None or shares or is_rebound or "super" in used:
        return None
    own = (name for name in routine.locals if scope.variables.get(name, UNBOUND) is not UNBOUND)
    names = tuple(sorted(used & {*own, *scope.function.__code__.co_freevars}))
    if (arguments := for_cleanup(context, [variables.read(context, name) for name in names])) is None:
        return None
    namespace: dict[str, Any] = {}
    exec(_cleanup_code(node, names, routine.globals, routine.file), scope.function.__globals__, namespace)
    return [namespace["cleanup"], *arguments]


@functools.lru_cache(maxsize=64)
def _cleanup_code(node: ast.Try, parameters: tuple[str, ...], shared: frozenset[str], file: str) -> CodeType:
    """A module that defines the statement's `finally` block as the function `cleanup`."""
    declaration = f"global {', '.join(shared)}" if shared else "pass"
    module = ast.parse(f"def cleanup({', '.join(parameters)}): {declaration}")
    module.body[0].body += node.finalbody  # type: ignore[attr-defined]
    return compile(module, file, "exec", dont_inherit=True)


class _NoBranch(Exception):
    """A statement cannot be cut at the places where it may raise."""


class _Handlers:
    """All of a `try` statement but its `finally` block."""

    def __init__(self, context: Context, node: ast.Try) -> None:
        self.context, self.node, self.scope = context, node, context.scope
        self.ways_in = 0

    @functools.cached_property
    def kinds(self) -> tuple[Kinds, ...]:
        """What each handler catches."""
        with self.context.entered(self.scope):
            named = [self.context.evaluate(h.type) if h.type else BaseException for h in self.node.handlers]
        return tuple(kinds if isinstance(kinds, tuple) else (kinds,) for kinds in named)

    def caught(self) -> Kinds:
        return sum(self.kinds, ())

    def run(self) -> None:
        context, node = self.context, self.node
        if node.handlers and all(map(_is_simple, node.body)):
            with contextlib.suppress(_NoBranch, NeedsUnrolling, Unsupported), context.attempt():
                return self._branching(node.body)
            context.at(node)
        try:
            with rerun_on(context, self.caught, "`except`"):
                context.execute(node.body)
        except Raised as raised:
            kind = raised.error.kind if isinstance(raised.error, Failure) else type(raised.error)
            if not issubclass(kind, self.caught()):
                raise
            return self._handle(_position_of(kind, self.kinds), raised.error)
        return self._run_else()

    def _run_else(self) -> None:
        if self.node.orelse:
            branch(
                self.context, self.scope.variables[LEFT], lambda: None, lambda: resume(self.context, self.node.orelse)
            )

    def _handle(self, position: int, error: Any) -> None:
        context, scope, handler = self.context, self.scope, self.node.handlers[position]
        outer, scope.handling = scope.handling, error
        try:
            if handler.name:
                context.assign(handler.name, error)
            context.execute(handler.body)
            if handler.name:
                context.assign(handler.name, UNBOUND)
        finally:
            scope.handling = outer

    def _branching(self, block: Sequence[ast.stmt]) -> None:
        """Runs simple statements, and then the `else` block, on the path on which none of them raises."""
        if not block or self.scope.variables[LEFT] is True:
            return self._run_else()
        path = self.context.trace_path(lambda: self.context.execute(block[:1]))
        raising = [node for node in walk(path.block.nodes) if may_raise(node, self.caught)]
        self.ways_in += len(raising)
        only_binds = all(isinstance(place, Variable) and place.holder is self.scope for place in path.changes)
        if path.fails or self.ways_in > _MOST_WAYS_IN or not set(raising) <= set(path.block.nodes):
            raise _NoBranch
        if raising and not only_binds:
            raise _NoBranch
        return self._replay(path, path.block.nodes, block[1:])

    def _replay(self, path: Path, nodes: Sequence[Node], rest: Sequence[ast.stmt]) -> None:
        """Emits what is left of a traced statement, with a branch at the first node that may raise."""
        context = self.context
        for position, node in enumerate(nodes):
            if may_raise(node, self.caught):
                proceed = functools.partial(self._replay, path, nodes[position + 1 :], rest)
                split = self._at_check if isinstance(node.op, ops.Check) else self._at_call
                return split(node, proceed)
            context.builder.blocks[-1].nodes.append(node)
        for location, value in path.changes.items():
            context.heap.store(location, value)
        return self._branching(rest)

    def _at_check(self, node: Node, proceed: Any) -> None:
        assert isinstance(node.op, ops.Check)
        position = _position_of(node.op.error, self.kinds)
        if _looks_at_error(self.node.handlers[position]):  # Its message may be worded otherwise than NumPy's.
            raise _NoBranch
        message = Text(node.op.message, tuple(map(NumpyScalar, node.inputs[1:])))
        handle = functools.partial(self._handle, position, Failure(node.op.error, (message,), {}))
        choose(self.context, python_scalar(node.inputs[0]), proceed, handle, self.node)

    def _at_call(self, node: Node, proceed: Any) -> None:
        """One host call tries the function, and says which handler is due. Another unwraps its result."""
        context, op = self.context, node.op
        assert isinstance(op, ops.Call)
        if isinstance(op.function.function if isinstance(op.function, Private) else op.function, Caught):
            raise _NoBranch  # An inner `try` has first claim.
        attempt: Any = _Attempt(op.function, self.kinds)
        trying = replace(op, function=Private(attempt) if isinstance(op.function, Private) else attempt, unpacks=True)
        with context.builder.located(node.spans):
            due, outcome = context.builder.emit(trying, node.inputs, [Tensor(INT64), Opaque()]).outputs

        def succeed() -> None:
            if node.outputs:
                node.op = ops.Call(Private(_unwrap), (ops.Operand(0),), effects=op.effects, unpacks=op.unpacks)
                node.inputs = (outcome,)
                context.builder.blocks[-1].nodes.append(node)
            proceed()

        def dispatch(position: int) -> None:
            if position == len(self.kinds):
                return succeed()
            handle = functools.partial(self._handle, position, Live(outcome))
            return choose(context, python_scalar(due) == position, handle, lambda: dispatch(position + 1), self.node)

        dispatch(0)


def _is_simple(statement: ast.stmt) -> bool:
    """Whether a statement binds no name until it can no longer raise."""
    match statement:
        case ast.Assign([ast.Tuple(targets)]) if not all(isinstance(target, ast.Name) for target in targets):
            return False
        case ast.Assign([_]) | ast.AugAssign() | ast.AnnAssign() | ast.Expr() | ast.Return():
            return not any(isinstance(part, ast.NamedExpr | ast.Yield | ast.YieldFrom) for part in ast.walk(statement))
    return isinstance(statement, ast.Break | ast.Continue | ast.Pass)


def _looks_at_error(handler: ast.ExceptHandler) -> bool:
    nodes = list(ast.walk(handler))
    causes = {node.cause for node in nodes if isinstance(node, ast.Raise)}
    return any(isinstance(node, ast.Name) and node.id == handler.name and node not in causes for node in nodes)


def _position_of(kind: type[BaseException], handlers: Sequence[Kinds]) -> int:
    return next(position for position, kinds in enumerate(handlers) if issubclass(kind, kinds))


# What host calls run.


@frozen(eq=False)
class _Attempt:
    """Gives the position of the handler that catches what a function raises and the exception, or -1 and the result."""

    function: Any
    handlers: tuple[Kinds, ...]

    @property
    def __name__(self) -> str:
        return getattr(self.function, "__name__", "call")

    def __call__(self, /, *arguments: Any, **keywords: Any) -> tuple[int, Any]:
        try:
            return -1, self.function(*arguments, **keywords)
        except sum(self.handlers, ()) as error:
            return _position_of(type(error), self.handlers), error


def _unwrap(result: Any) -> Any:
    return result
