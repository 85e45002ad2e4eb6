"""`match` statements."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from typing import Any

from clearwing.capture import operators, variables
from clearwing.capture.boundary import Live
from clearwing.capture.branches import branch, each_option
from clearwing.capture.context import Context
from clearwing.capture.expressions import condition
from clearwing.capture.flow import choose
from clearwing.capture.lists import made
from clearwing.capture.values import Symbolic, Variant
from clearwing.support.errors import Unsupported

_SELF_MATCHING = (bool, bytes, dict, float, frozenset, int, list, set, str, tuple)


def run_match(context: Context, node: ast.Match) -> None:
    subject = context.evaluate(node.subject)

    def try_cases(cases: Sequence[ast.match_case]) -> None:
        if not cases:
            return
        case, guard = cases[0], cases[0].guard
        holds = _matches(context, case.pattern, subject)
        if guard is not None:
            holds = branch(context, holds, lambda: condition(context, guard), lambda: False)
        choose(context, holds, lambda: context.execute(case.body), lambda: try_cases(cases[1:]), node)

    try_cases(node.cases)


def _matches(context: Context, pattern: ast.pattern, subject: Any) -> Any:
    context.at(pattern)
    match pattern:
        case ast.MatchValue(value):
            return context.truth(operators.binary(context, "eq", subject, context.evaluate(value)))
        case ast.MatchSingleton(constant):
            return operators.identical(context, subject, constant)
        case ast.MatchAs(inner, name):
            if name is not None and inner is None:
                variables.bind(context, name, subject)
            holds = inner is None or _matches(context, inner, subject)
            if name is not None and inner is not None:
                branch(context, holds, lambda: variables.bind(context, name, subject), lambda: None)
            return holds
        case ast.MatchOr([first, *others]):
            rest = ast.copy_location(ast.MatchOr(others), pattern)
            holds = _matches(context, first, subject)
            return branch(context, holds, lambda: True, lambda: bool(others) and _matches(context, rest, subject))
    if isinstance(subject, Variant):
        return each_option(context, subject, lambda option: _matches(context, pattern, option))
    if isinstance(subject, Live | Symbolic):
        raise Unsupported("a pattern takes apart an object whose structure is known only at run time")
    pairs = _parts(context, pattern, subject)
    return pairs is not None and _all_match(context, pairs)


def _all_match(context: Context, pairs: Sequence[tuple[ast.pattern, Any]]) -> Any:
    if not pairs:
        return True
    return branch(context, _matches(context, *pairs[0]), lambda: _all_match(context, pairs[1:]), lambda: False)


def _parts(context: Context, pattern: ast.pattern, subject: Any) -> list[tuple[ast.pattern, Any]] | None:
    """The inner patterns with the parts that they must match, or None if the subject has another form."""
    match pattern:
        case ast.MatchSequence(patterns) if isinstance(subject, Sequence) and not isinstance(subject, str | bytes):
            return _sequence_parts(context, patterns, list(subject))
        case ast.MatchMapping(key_nodes, patterns, rest) if isinstance(subject, dict):
            keys = [context.evaluate(key) for key in key_nodes]
            if not all(key in subject for key in keys):
                return None
            others = made(context, {key: item for key, item in subject.items() if key not in keys})
            return [*zip(patterns, [subject[key] for key in keys]), (_capture(rest, pattern), others)]
        case ast.MatchClass(class_node, patterns, names, named_patterns):
            kind = context.evaluate(class_node)
            if not context.call(isinstance, subject, kind):
                return None
            if kind in _SELF_MATCHING and len(patterns) == 1 and not names:
                return [(patterns[0], subject)]
            names = [*getattr(kind, "__match_args__", ())[: len(patterns)], *names]
            if len(names) != len(patterns) + len(named_patterns):
                raise Unsupported(f"the pattern has too many parts for `{kind.__name__}`")
            if not all(context.call(hasattr, subject, name) for name in names):
                return None
            return list(zip([*patterns, *named_patterns], [context.attribute(subject, name) for name in names]))
    return None


def _sequence_parts(
    context: Context, patterns: list[ast.pattern], items: list[Any]
) -> list[tuple[ast.pattern, Any]] | None:
    for position, star in enumerate(patterns):
        if isinstance(star, ast.MatchStar) and len(items) >= len(patterns) - 1:
            end = len(items) - (len(patterns) - position - 1)
            items = [*items[:position], made(context, items[position:end]), *items[end:]]
            patterns = [*patterns[:position], _capture(star.name, star), *patterns[position + 1 :]]
    return list(zip(patterns, items)) if len(items) == len(patterns) else None


def _capture(name: str | None, origin: ast.pattern) -> ast.pattern:
    return ast.copy_location(ast.MatchAs(None, name), origin)
