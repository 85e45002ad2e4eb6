"""Runs the statements that are not control flow, and has the table of all of them."""

from __future__ import annotations

import ast
import functools
import importlib
import importlib.util
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

from clearwing.array.tracer import Tracer
from clearwing.capture import flow, managers, objects, operators, subscripts, variables
from clearwing.capture.branches import branch
from clearwing.capture.catching import run_try
from clearwing.capture.containers import items_of, unpack
from clearwing.capture.context import Context
from clearwing.capture.expressions import closure, condition, hand_over
from clearwing.capture.iteration import Body, iterate
from clearwing.capture.lists import made
from clearwing.capture.natives import natively
from clearwing.capture.objects import set_attribute
from clearwing.capture.patterns import run_match
from clearwing.capture.signals import Raised
from clearwing.capture.values import Failure
from clearwing.ir import ops
from clearwing.support.errors import Unsupported


def assign(context: Context, target: ast.expr, value: Any) -> None:
    match target:
        case ast.Name(name):
            context.at(target)
            variables.bind(context, name, value)
        case ast.Attribute(owner_node, name):
            owner = context.evaluate(owner_node)
            context.at(target)
            set_attribute(context, owner, name, value)
        case ast.Subscript(owner_node, key_node):
            owner, key = context.evaluate(owner_node), context.evaluate(key_node)
            context.at(target)
            subscripts.set_item(context, owner, key, value)
        case ast.Tuple(targets) | ast.List(targets):
            context.at(target)
            for inner, item in zip(targets, _spread(context, targets, value)):
                assign(context, inner.value if isinstance(inner, ast.Starred) else inner, item)


def _spread(context: Context, targets: Sequence[ast.expr], value: Any) -> Sequence[Any]:
    star = next((position for position, target in enumerate(targets) if isinstance(target, ast.Starred)), None)
    if star is None:
        return value if type(value) is tuple and len(value) == len(targets) else unpack(context, value, len(targets))
    items = items_of(context, value)
    end = len(items) - (len(targets) - star - 1)
    if end < star:
        raise Raised(ValueError(f"not enough values to unpack (expected at least {len(targets) - 1})"))
    return [*items[:star], made(context, items[star:end]), *items[end:]]


def _assign(context: Context, node: ast.Assign | ast.AnnAssign) -> None:
    if node.value is not None:
        value = context.evaluate(node.value)
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            assign(context, target, value)


def _augment(context: Context, node: ast.AugAssign) -> None:
    def updated(old: Any) -> Any:
        operand = context.evaluate(node.value)
        context.at(node)
        return operators.binary(context, operators.OPERATOR_NAMES[type(node.op)], old, operand, in_place=True)

    match node.target:
        case ast.Name(name):
            context.at(node.target)
            variables.bind(context, name, updated(variables.read(context, name)))
        case ast.Attribute(owner_node, name):
            owner = context.evaluate(owner_node)
            context.at(node.target)
            set_attribute(context, owner, name, updated(context.attribute(owner, name)))
        case ast.Subscript(owner_node, key_node):
            owner, key = context.evaluate(owner_node), context.evaluate(key_node)
            context.at(node.target)
            old = subscripts.get_item(context, owner, key)
            new = updated(old)
            # A view that was updated in place has nothing left to store.
            is_view = isinstance(owner, Tracer) and isinstance(old, Tracer) and not isinstance(old.ref.op, ops.Allocate)
            if not (is_view and new is old and _is_basic(key)):
                subscripts.set_item(context, owner, key, new)


def _is_basic(key: Any) -> bool:
    parts = key if isinstance(key, tuple) else (key,)
    return all(
        part is None or part is ... or type(part) in (slice, int) or getattr(part, "python_type", 0) is int
        for part in parts
    )


def _delete(context: Context, node: ast.Delete | ast.Tuple | ast.List) -> None:
    for target in node.targets if isinstance(node, ast.Delete) else node.elts:
        context.at(target)
        match target:
            case ast.Name(name):
                variables.unbind(context, name)
            case ast.Subscript(owner, key):
                subscripts.delete_item(context, context.evaluate(owner), context.evaluate(key))
            case ast.Tuple() | ast.List():
                _delete(context, target)
            case ast.Attribute(owner, name):
                holder = context.evaluate(owner)
                context.at(target)
                objects.delete_attribute(context, holder, name)


def _expression(context: Context, node: ast.Expr) -> None:
    match node.value:
        case ast.Yield(value):
            hand_over(context, value and context.evaluate(value))
        case ast.YieldFrom(source):
            iterate(context, context.evaluate(source), Body(functools.partial(hand_over, context)))
        case expression:
            context.evaluate(expression)


def _raise(context: Context, node: ast.Raise) -> None:
    error = context.scope.handling if node.exc is None else context.evaluate(node.exc)
    if node.cause is not None:
        context.evaluate(node.cause)
    context.at(node)
    if isinstance(error, type) and issubclass(error, BaseException):
        error = Failure(error, (), {})
    if not isinstance(error, Failure | BaseException):
        raise Unsupported("what is raised here is known only at run time")
    raise Raised(error)


def _assert(context: Context, node: ast.Assert) -> None:
    def fail() -> None:
        arguments = () if node.msg is None else (context.evaluate(node.msg),)
        context.at(node)
        raise Raised(Failure(AssertionError, arguments, {}))

    if __debug__:
        branch(context, condition(context, node.test), lambda: None, fail)


def _define(context: Context, node: ast.FunctionDef) -> None:
    decorators = [context.evaluate(decorator) for decorator in node.decorator_list]
    function: Any = closure(context, node)
    for decorator in reversed(decorators):
        function = context.call(decorator, function)
    variables.bind(context, node.name, function)


def _module(context: Context, name: str) -> ModuleType:
    """Imports happen while compiling. The plain function would run each one once too."""
    return context.boundary.module(natively(importlib.import_module, name))


def _import(context: Context, node: ast.Import) -> None:
    context.at(node)
    for alias in node.names:
        module, top = _module(context, alias.name), alias.name.partition(".")[0]
        variables.bind(context, alias.asname or top, module if alias.asname else _module(context, top))


def _import_from(context: Context, node: ast.ImportFrom) -> None:
    context.at(node)
    package = context.scope.function.__globals__.get("__package__")
    name = natively(importlib.util.resolve_name, "." * node.level + (node.module or ""), package)
    module = _module(context, name)
    for alias in node.names:
        if not hasattr(module, alias.name):
            _module(context, f"{name}.{alias.name}")
        variables.bind(context, alias.asname or alias.name, context.attribute(module, alias.name))


def _with(context: Context, node: ast.With, position: int = 0) -> None:
    if position == len(node.items):
        context.execute(node.body)
        return
    item = node.items[position]

    def inside(target: Any) -> None:
        if item.optional_vars is not None:
            assign(context, item.optional_vars, target)
        _with(context, node, position + 1)

    manager = context.evaluate(item.context_expr)
    context.at(item.context_expr)
    managers.run_with(context, manager, inside)


STATEMENTS: dict[type, Callable[[Context, Any], None]] = {
    **dict.fromkeys((ast.Assign, ast.AnnAssign), _assign),
    **dict.fromkeys((ast.Return, ast.Break, ast.Continue), flow.leave),
    **dict.fromkeys((ast.Pass, ast.Global, ast.Nonlocal), lambda context, node: None),
    ast.AugAssign: _augment,
    ast.Delete: _delete,
    ast.Expr: _expression,
    ast.For: lambda context, node: flow.run_for(context, node, functools.partial(assign, context)),
    ast.While: flow.run_while,
    ast.Match: run_match,
    ast.Raise: _raise,
    ast.Assert: _assert,
    ast.FunctionDef: _define,
    ast.Import: _import,
    ast.ImportFrom: _import_from,
    ast.With: _with,
    ast.Try: run_try,
}
