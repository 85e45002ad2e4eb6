"""Cuts a failing program down while it keeps failing in the same way."""

import ast
from dataclasses import replace

from tests.fuzz.referee import Ambiguous, Referee


def reduce(program, fails, most_attempts=150):
    """`fails` is only asked about programs that have one right answer, and raise only what the original did."""
    errors, seen = _errors(program) | {type(None)}, {program}

    def is_better(candidate):
        if candidate is None or candidate in seen or len(seen) > most_attempts:
            return False
        if (raised := _errors(candidate)) is None or not raised <= errors:
            return False
        seen.add(candidate)
        return fails(candidate)

    before = None
    while before != program:
        before = program
        for simpler in (_fewer_calls, _fewer_statements, _fewer_results, _smaller_expressions, _plainer_settings):
            position = 0
            while position < len(candidates := list(simpler(program))):
                if is_better(candidate := candidates[position]()):
                    program = candidate
                else:
                    position += 1
    return program


def _errors(program):
    try:
        referee = Referee(program.source)
        rulings = [referee.rule(sizes) for sizes in program.sizes]
    except (Ambiguous, Exception):
        return None
    is_settled = program.math == "exact" or not any(ruling.needs_exact_math for ruling in rulings)
    return {type(ruling.error) for ruling in rulings} if is_settled else None


def _fewer_calls(program):
    sizes = program.sizes
    options = [(one,) for one in sizes] + [sizes[:at] + sizes[at + 1 :] for at in reversed(range(len(sizes)))]
    return [lambda kept=kept: replace(program, sizes=kept) for kept in options if kept]


def _plainer_settings(program):
    changes = [{"vector_bytes": None}, {"math": "default"}, {"checked": True}, {"eager": ()}]
    changes += [{"eager": (name,)} for name in program.eager]
    changes.append({"sizes": tuple(tuple(min(size, 5 + size % 4) for size in sizes) for sizes in program.sizes)})
    return [lambda change=change: replace(program, **change) for change in changes]


def _edits(program, replacements):
    """For each node outside `arguments`, a way to make the program with each of its replacements."""

    def nodes(tree):
        return [node for function in tree.body[1:] for node in ast.walk(function)]

    def edited(position, choice):
        tree = ast.parse(program.source)
        old = nodes(tree)[position]
        _Replacer(old, replacements(old)[choice]).visit(tree)
        return replace(program, source=ast.unparse(tree) + "\n")

    for position, node in enumerate(nodes(ast.parse(program.source))):
        for choice in range(len(replacements(node))):
            yield lambda position=position, choice=choice: edited(position, choice)


class _Replacer(ast.NodeTransformer):
    def __init__(self, old, new):
        self.old, self.new = old, new

    def visit(self, node):
        if node is self.old:
            return self.new
        self.generic_visit(node)
        if getattr(node, "body", None) == []:
            node.body = [ast.Pass()]
        return node


def _fewer_statements(program):
    def replacements(node):
        if isinstance(node, ast.For | ast.While | ast.If):
            return [[], node.body, *[node.orelse] * bool(node.orelse)]
        return [[]] if isinstance(node, ast.stmt) else []

    return reversed(list(_edits(program, replacements)))


def _fewer_results(program):
    def replacements(node):
        results = node.value.elts if isinstance(node, ast.Return) and isinstance(node.value, ast.Tuple) else []
        return [ast.Return(result) for result in results]

    return _edits(program, replacements)


def _smaller_expressions(program):
    def replacements(node):
        match node:
            case ast.BinOp(left, _, right) | ast.Compare(left, _, [right]) | ast.IfExp(_, left, right):
                return [left, right]
            case ast.BoolOp(_, operands):
                return operands
            case ast.UnaryOp(_, inner) | ast.Subscript(inner, _, ast.Load()) | ast.Attribute(inner, "T"):
                return [inner]
            case ast.Call(function, arguments):
                return [*arguments, *([function.value] if isinstance(function, ast.Attribute) else [])]
        return []

    return _edits(program, replacements)
