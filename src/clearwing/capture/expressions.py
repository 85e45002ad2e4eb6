"""Evaluates expressions. Each sets the builder's span after its operands and before its own operation."""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from clearwing.array.scalars import Scalar
from clearwing.array.traced import Traced
from clearwing.capture import calls, operators, subscripts, tables, variables
from clearwing.capture.branches import branch, negation
from clearwing.capture.containers import is_known, items_of
from clearwing.capture.context import Context
from clearwing.capture.heap import BROKE, LEFT, RETURNED
from clearwing.capture.host import NO_KEYWORDS, HostCall, escaped
from clearwing.capture.lists import made
from clearwing.capture.natives import natively
from clearwing.capture.objects import special_method
from clearwing.capture.operators import OPERATOR_NAMES, UNARY_NAMES
from clearwing.capture.routines import OUTERMOST_ITERABLE, Comprehension
from clearwing.capture.signals import Raised
from clearwing.capture.source import Definition
from clearwing.capture.unzipped import unzipped
from clearwing.capture.values import Closure, Text, is_number, type_of
from clearwing.support.errors import Unsupported

_COLLECTORS = {ast.ListComp: list, ast.SetComp: set, ast.DictComp: dict}
_CONVERSIONS: dict[int, Callable[[Any], str]] = {ord("s"): str, ord("r"): repr, ord("a"): ascii}


def _name(context: Context, node: ast.Name) -> Any:
    context.at(node)
    return variables.read(context, node.id)


def _attribute(context: Context, node: ast.Attribute) -> Any:
    owner = context.evaluate(node.value)
    context.at(node)
    return context.attribute(owner, node.attr)


def _subscript(context: Context, node: ast.Subscript) -> Any:
    owner, key = context.evaluate(node.value), context.evaluate(node.slice)
    context.at(node)
    return subscripts.get_item(context, owner, key)


def _slice(context: Context, node: ast.Slice) -> slice:
    return slice(*(part and context.evaluate(part) for part in (node.lower, node.upper, node.step)))


def _binary(context: Context, node: ast.BinOp) -> Any:
    left, right = context.evaluate(node.left), context.evaluate(node.right)
    context.at(node)
    return operators.binary(context, OPERATOR_NAMES[type(node.op)], left, right)


def _unary(context: Context, node: ast.UnaryOp) -> Any:
    if isinstance(node.op, ast.Not):
        return condition(context, node)
    operand = context.evaluate(node.operand)
    context.at(node)
    return operators.unary(context, UNARY_NAMES[type(node.op)], operand)


def condition(context: Context, node: ast.expr) -> Any:
    """The truth of an expression, as a `bool` or a traced one. The operands' own values never have to merge."""
    match node:
        case ast.UnaryOp(ast.Not(), operand):
            holds = condition(context, operand)
            context.at(node)
            return negation(context, holds)
        case ast.BoolOp():
            return _boolean(context, node, condition)
    value = context.evaluate(node)
    context.at(node)
    return context.truth(value)


def _boolean(
    context: Context, node: ast.BoolOp, evaluate: Callable[[Context, ast.expr], Any] | None = None, position: int = 0
) -> Any:
    operand = node.values[position]
    value = evaluate(context, operand) if evaluate else context.evaluate(operand)
    if position == len(node.values) - 1:
        return value
    context.at(node)
    decides = isinstance(node.op, ast.Or)
    sides = [
        lambda: decides if type_of(value) is bool else value,
        lambda: _boolean(context, node, evaluate, position + 1),
    ]
    return branch(context, context.truth(value), *(sides if decides else sides[::-1]))  # type: ignore[arg-type]


def _conditional(context: Context, node: ast.IfExp) -> Any:
    holds = condition(context, node.test)
    context.at(node)
    return branch(context, holds, lambda: context.evaluate(node.body), lambda: context.evaluate(node.orelse))


def _compare(context: Context, node: ast.Compare) -> Any:
    def link(position: int, left: Any) -> Any:
        right = context.evaluate(node.comparators[position])
        context.at(node)
        result = _comparison(context, node.ops[position], left, right)
        if position == len(node.ops) - 1:
            return result
        return branch(context, context.truth(result), lambda: link(position + 1, right), lambda: result)

    return link(0, context.evaluate(node.left))


def _comparison(context: Context, op: ast.cmpop, left: Any, right: Any) -> Any:
    if type(op) in OPERATOR_NAMES:
        return operators.binary(context, OPERATOR_NAMES[type(op)], left, right)
    is_identity = isinstance(op, ast.Is | ast.IsNot)
    holds = operators.identical(context, left, right) if is_identity else operators.contains(context, right, left)
    return negation(context, holds) if isinstance(op, ast.IsNot | ast.NotIn) else holds


def _elements(context: Context, nodes: Sequence[ast.expr]) -> list[Any]:
    elements: list[Any] = []
    for node in nodes:
        if isinstance(node, ast.Starred):
            iterable = context.evaluate(node.value)
            context.at(node)
            elements += items_of(context, iterable)
        else:
            elements.append(context.evaluate(node))
    return elements


def _mapping(context: Context, node: ast.expr) -> dict[Any, Any]:
    mapping = context.evaluate(node)
    if not isinstance(mapping, dict):
        raise Unsupported("`**` is compiled only for a dict whose keys are known")
    return mapping


def _call(context: Context, node: ast.Call) -> Any:
    function = context.evaluate(node.func)
    if function is zip and len(node.args) == 1 and isinstance(node.args[0], ast.Starred) and not node.keywords:
        rows = context.evaluate(node.args[0].value)
        context.at(node)
        return unzipped(context, rows)
    makes_array = (function is np.array or function is np.asarray) and len(node.args) == 1 and not node.keywords
    arguments = _elements(context, [_by_rows(node.args[0])] if makes_array else node.args)
    keywords: dict[str, Any] = {}
    for keyword in node.keywords:
        given = {keyword.arg: context.evaluate(keyword.value)} if keyword.arg else _mapping(context, keyword.value)
        if repeated := keywords.keys() & given.keys():
            raise Raised(TypeError(f"got multiple values for keyword argument '{repeated.pop()}'"))
        keywords |= given
    context.at(node)
    return calls.call(context, function, arguments, keywords)


@functools.lru_cache(maxsize=256)
def _by_rows(node: ast.expr) -> ast.expr:
    """A comprehension of comprehensions as one of arrays, which `np.array` takes alike and a loop can collect."""
    if not (isinstance(node, ast.ListComp) and isinstance(node.elt, ast.ListComp)):
        return node
    convert: Any = np.array
    row = ast.Call(ast.copy_location(ast.Constant(convert), node.elt), [node.elt], [])
    return ast.copy_location(ast.ListComp(ast.copy_location(row, node.elt), node.generators), node)


def _list(context: Context, node: ast.List | ast.Set) -> Any:
    elements = _elements(context, node.elts)
    context.at(node)
    return made(context, elements) if isinstance(node, ast.List) else context.call(set, tuple(elements))


def _dict(context: Context, node: ast.Dict) -> Any:
    pairs: list[tuple[Any, Any]] = []
    for key, value in zip(node.keys, node.values):
        pairs += [(context.evaluate(key), context.evaluate(value))] if key else _mapping(context, value).items()
    context.at(node)
    are_known = all(is_known(key) for key, _ in pairs)
    return made(context, natively(dict, pairs)) if are_known else context.call(dict, tuple(pairs))


def _comprehension(context: Context, node: Comprehension) -> Any:
    if any(loop.is_async for loop in node.generators):
        raise Unsupported("`async` is not compiled")
    scope = context.scope
    iterable = context.evaluate(node.generators[0].iter)
    context.at(node)
    form = tables.wanted_form(context, node, iterable)
    routine = scope.routine.nested(node if form is None else form.cells)
    items = calls.run(context, routine, scope.function, scope, {OUTERMOST_ITERABLE: iterable})
    if form is not None:
        return tables.filled(context, form, iterable, items)
    return items if isinstance(node, ast.GeneratorExp) else context.call(_COLLECTORS[type(node)], items)


def closure(context: Context, node: Definition) -> Closure:
    signature = node.args
    positional = [*signature.posonlyargs, *signature.args]
    given = [*zip(positional[len(positional) - len(signature.defaults) :], signature.defaults)]
    defaults = {
        parameter.arg: context.evaluate(default)
        for parameter, default in (*given, *zip(signature.kwonlyargs, signature.kw_defaults))
        if default is not None
    }
    return Closure(context.scope.routine.nested(node), context.scope, defaults)


def _walrus(context: Context, node: ast.NamedExpr) -> Any:
    value = context.evaluate(node.value)
    variables.bind(context, node.target.id, value)
    return value


def _formatted(context: Context, node: ast.JoinedStr) -> Any:
    """A string if every field is known, a `Text` if the others are numbers, and otherwise a host call."""
    template = ""
    fields: list[Any] = []
    for part in node.values:
        if not isinstance(part, ast.FormattedValue):
            template += escaped(context.evaluate(part))
            continue
        value = context.evaluate(part.value)
        form = context.evaluate(part.format_spec) if part.format_spec else ""
        context.at(part)
        if part.conversion in _CONVERSIONS and not (is_number(value) and part.conversion == ord("s") and form == ""):
            value = context.call(_CONVERSIONS[part.conversion], value)
        elif (method := special_method(context, value, "__format__")) is not None:
            value, form = context.call(method, form), ""
        elif any(special_method(context, value, name) is not None for name in ("__str__", "__repr__")):
            value = context.call(str, value)
        if is_known([value, form]):
            template += escaped(natively(format, value, form))
        elif isinstance(value, Scalar) and isinstance(form, str) and "{" not in form and "}" not in form:
            natively(format, value.python_type(0), form)
            template, fields = f"{template}{{:{form}}}" if form else template + "{}", [*fields, value]
        else:
            # Formatted at once, since a later field may change it.
            text = HostCall(context, format, (value, form), NO_KEYWORDS, True).result(str, effects=False)
            template, fields = template + "{}", [*fields, text]
    context.at(node)
    if all(isinstance(field, Traced) for field in fields):
        return Text(template, tuple(fields)) if fields else template.format()
    return HostCall(context, str.format, (template, *fields), NO_KEYWORDS, True).result(str, effects=False)


def hand_over(context: Context, item: Any) -> Any:
    """Runs the loop that consumes this generator on one item. If that loop stops, the generator returns."""
    stop = context.scope.consumer.run(item)
    for flag in (LEFT, BROKE, RETURNED):
        context.assign(flag, stop)
    return stop


EXPRESSIONS: dict[type, Callable[[Context, Any], Any]] = {
    ast.Constant: lambda context, node: node.value,
    ast.Name: _name,
    ast.Attribute: _attribute,
    ast.Subscript: _subscript,
    ast.Slice: _slice,
    ast.BinOp: _binary,
    ast.UnaryOp: _unary,
    ast.BoolOp: _boolean,
    ast.IfExp: _conditional,
    ast.Compare: _compare,
    ast.Call: _call,
    ast.Tuple: lambda context, node: tuple(_elements(context, node.elts)),
    ast.List: _list,
    ast.Set: _list,
    ast.Dict: _dict,
    **dict.fromkeys((ast.GeneratorExp, *_COLLECTORS), _comprehension),
    ast.Lambda: closure,
    ast.NamedExpr: _walrus,
    ast.JoinedStr: _formatted,
}
