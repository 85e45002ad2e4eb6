"""Blocks, `if`, loops, and the statements that leave them early.

`break`, `continue` and `return` set flags, and what follows runs only where those are clear. At the
end of each path the variables that nothing will read are dropped, so that they need not merge.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from typing import Any

from clearwing.array.tracer import Tracer
from clearwing.capture import limits
from clearwing.capture.branches import branch
from clearwing.capture.context import Context
from clearwing.capture.expressions import condition
from clearwing.capture.heap import BROKE, DEAD, LEFT, RESULT, RETURNED, RUNNING, Scope, Variable
from clearwing.capture.iteration import Body, iterate, repeat
from clearwing.capture.lists import GrowingList
from clearwing.capture.names import Names, bound_in, own_nodes, read_in
from clearwing.capture.values import PYTHON_NUMBERS
from clearwing.symbolic import Dim

_ON_NUMBERS_ALONE = (
    *(ast.Assign, ast.AugAssign, ast.If, ast.Break, ast.Continue, ast.Name, ast.Constant, ast.Tuple, ast.IfExp),
    *(ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.operator, ast.unaryop, ast.boolop, ast.cmpop),
    ast.expr_context,
)


def run_block(context: Context, block: Sequence[ast.stmt], run_one: Callable[[ast.stmt], None]) -> None:
    variables = context.scope.variables
    for position, statement in enumerate(block):
        if variables[LEFT] is not False:
            if variables[LEFT] is not True:
                _run_unless_left(context, block[position:])
            return
        context.spend()
        if not isinstance(statement, ast.If):
            run_one(statement)
        elif _run_if(context, statement, block[position + 1 :]):
            return


def resume(context: Context, block: Sequence[ast.stmt]) -> None:
    """Runs a block on a path that is known not to have left its loop or its function."""
    for name, value in RUNNING.items():
        context.assign(name, value)
    context.execute(block)


def choose(context: Context, holds: Any, first: Callable[[], Any], second: Callable[[], Any], last: ast.stmt) -> None:
    """A branch between pieces of code, both of which end where the statement `last` does."""
    if isinstance(holds, bool):
        (first if holds else second)()
        return
    live = context.scope.routine.liveness.after[last]

    def pruned(run: Callable[[], Any]) -> Callable[[], None]:
        def side() -> None:
            run()
            _prune(context, live)

        return side

    branch(context, holds, pruned(first), pruned(second))


def _run_unless_left(context: Context, block: Sequence[ast.stmt]) -> None:
    scope = context.scope
    left = scope.variables[LEFT]

    def skip() -> None:
        for flag in (LEFT, BROKE, RETURNED):
            if scope.variables[flag] is left or not scope.loops:
                context.assign(flag, True)

    choose(context, left, skip, lambda: resume(context, block), block[-1])


def _run_if(context: Context, node: ast.If, rest: Sequence[ast.stmt]) -> bool:
    """Says whether it has run the rest of the block too, which it does within one side if the other always leaves."""
    holds = condition(context, node.test)
    sides = [node.body, node.orelse]
    takes_rest = not isinstance(holds, bool) and bool(rest) and any(map(_always_leaves, sides))
    if takes_rest:
        sides = [side if _always_leaves(side) else [*side, *rest] for side in sides]
    context.at(node.test)
    last = rest[-1] if takes_rest else node
    choose(context, holds, lambda: context.execute(sides[0]), lambda: context.execute(sides[1]), last)
    return takes_rest


def _always_leaves(block: Sequence[ast.stmt]) -> bool:
    match block:
        case [*_, ast.If(_, body, orelse)]:
            return _always_leaves(body) and _always_leaves(orelse)
        case [*_, ast.Return() | ast.Break() | ast.Continue()]:
            return True
    return False


def _prune(context: Context, live_if_running: Names) -> None:
    scope = context.scope
    variables, liveness = scope.variables, scope.routine.liveness
    live = liveness.always if variables[LEFT] is True else liveness.always | live_if_running
    if scope.loops and variables[LEFT] is not False and variables[RETURNED] is not True:
        names = liveness.loops[scope.loops[-1]]
        live |= frozenset() if variables[BROKE] is False else names.end
        live |= frozenset() if variables[BROKE] is True else names.head
    for name in [name for name, value in variables.items() if name not in live and value is not DEAD]:
        if name not in RUNNING:
            context.assign(name, DEAD)


def leave(context: Context, node: ast.Return | ast.Break | ast.Continue) -> None:
    if isinstance(node, ast.Return):
        context.assign(RESULT, node.value and context.evaluate(node.value))
    context.assign(LEFT, True)
    context.assign(BROKE, not isinstance(node, ast.Continue))
    context.assign(RETURNED, isinstance(node, ast.Return))


def run_for(context: Context, node: ast.For, bind: Callable[[ast.expr, Any], None]) -> None:
    iterable = context.evaluate(node.iter)
    body = _body_of(context, node, lambda item: bind(node.target, item))
    context.at(node.iter)
    sequence = iterate(context, iterable, body)
    _finish(context, node, lambda: None if sequence is None else sequence.finish(context))


def run_while(context: Context, node: ast.While) -> None:
    is_endless = True

    def test() -> Any:
        nonlocal is_endless
        holds = condition(context, node.test)
        is_endless &= holds is True
        return holds

    body = _body_of(context, node, lambda item: None)
    context.at(node.test)
    repeat(context, test, body)
    if is_endless:
        context.assign(BROKE, True)
        if not _breaks(node.body):
            context.assign(RETURNED, True)
    _finish(context, node, lambda: None)


def _breaks(block: Sequence[ast.AST]) -> bool:
    """Whether a loop's body holds a `break` of that very loop."""
    return any(
        isinstance(node, ast.Break)
        or _breaks(node.orelse if isinstance(node, ast.For | ast.While) else list(ast.iter_child_nodes(node)))
        for node in block
        if not isinstance(node, ast.expr)
    )


def _finish(context: Context, node: ast.For | ast.While, at_end: Callable[[], None]) -> None:
    variables = context.scope.variables
    broke = variables[BROKE]

    def after_break() -> None:
        for flag in (LEFT, BROKE):
            context.assign(flag, variables[RETURNED])

    def otherwise() -> None:
        at_end()
        resume(context, node.orelse)

    if node.orelse:
        choose(context, broke, after_break, otherwise, node)
    else:
        branch(context, broke, lambda: None, at_end)
        after_break()


def _body_of(context: Context, node: ast.For | ast.While, take: Callable[[Any], None]) -> Body:
    scope = context.scope
    liveness = scope.routine.liveness
    names = liveness.loops[node]

    def run(item: Any) -> Any:
        scope.loops.append(node)
        try:
            take(item)
            resume(context, node.body)
            _prune(context, names.head)
        finally:
            scope.loops.pop()
        context.assign(LEFT, False)
        return scope.variables[BROKE]

    parts = [node.target if isinstance(node, ast.For) else node.test, *node.body]
    syntax = list(own_nodes(parts))
    updated = {inner.target for inner in syntax if isinstance(inner, ast.AugAssign)}
    rebound = {n.id for n in syntax if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store) and n not in updated}
    assigned = sorted(bound_in(parts) & scope.routine.locals)
    read = names.start | liveness.always
    # `array += 1` binds the name to the array that it already had.
    changed = [name for name in assigned if name in rebound or not isinstance(scope.variables.get(name), Tracer)]
    used = frozenset().union(*map(read_in, parts))
    uses_item = isinstance(node, ast.For) and not used.isdisjoint(bound_in([node.target]))
    return Body(
        run,
        free_trips=limits.PATIENT_TRIPS if _computes_constants(scope, node, syntax, used) else 1,
        short_trips=limits.SHORT_TRIPS if uses_item else 1,
        rebound=tuple(Variable(scope, name) for name in changed if name in read),
        unread=tuple(Variable(scope, name) for name in (*assigned, *RUNNING) if name not in read),
        expect=lambda count: _expect(context, scope, node, count),
    )


def _computes_constants(scope: Scope, node: ast.For | ast.While, syntax: Sequence[ast.AST], used: Names) -> bool:
    """Whether a loop does nothing but arithmetic on known numbers, so that its results can stay known."""
    match node:
        case ast.While() | ast.For(iter=ast.Call(ast.Name("range"))):
            inputs = used & scope.routine.liveness.loops[node].head
            are_known = all(type(scope.variables.get(name)) in PYTHON_NUMBERS for name in inputs)
            return are_known and all(isinstance(inner, _ON_NUMBERS_ALONE) for inner in syntax)
    return False


def _expect(context: Context, scope: Scope, node: ast.For | ast.While, count: Dim) -> None:
    """Makes room in the lists to which every trip appends."""
    if any(isinstance(inner, ast.Break | ast.Return) for inner in own_nodes(node.body)):
        return
    for statement in node.body:
        match statement:
            case ast.Expr(ast.Yield()):
                scope.consumer.expect(count)
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), "append"))):
                if isinstance(target := scope.variables.get(name), GrowingList):
                    target.reserve(context, count)
