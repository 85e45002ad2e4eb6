"""Part of a graph as one line of NumPy, for reports."""

from __future__ import annotations

from clearwing.backends.numpy_source.arrays import HELPERS, Arrays
from clearwing.backends.numpy_source.code import Code, text
from clearwing.backends.numpy_source.preamble import Preamble
from clearwing.backends.numpy_source.source import Writer
from clearwing.ir import ops
from clearwing.ir.graph import Value
from clearwing.rewrite import Formula
from clearwing.symbolic import Symbol

_MOST_NODES = 120
_STATEMENTS = (ops.Update, ops.Expand)


class _Symbols(dict[Symbol, Code]):
    def __missing__(self, symbol: Symbol) -> Code:
        return text(symbol.name)


def format_formula(formula: Formula) -> str:
    """A given is shown by the user's name for it, or written out if it has none.

    Where a rewrite leaves the choice to the run, it shows the first way.
    """
    arrays = Arrays(Preamble(HELPERS), _Symbols())
    pending: list[tuple[Value, bool]] = [(formula.value, False)]
    first_ways: dict[Value, Value] = {}
    for position, (value, is_given) in enumerate(pending):
        is_given = is_given or value in formula.givens
        op = value.op
        is_expression = op is not None and (op.pure or isinstance(op, ops.Read)) and not isinstance(op, _STATEMENTS)
        is_named = is_given and value.name and not isinstance(op, ops.Read)
        if is_expression and not is_named and position < _MOST_NODES:
            pending += [(operand, is_given) for operand in value.operands]
        elif value.node and isinstance(op, ops.If) and not is_given:
            first_ways[value] = value.node.sources(value.node.outputs.index(value))[0]
            pending.append((first_ways[value], False))
        else:
            arrays.variables[value] = text(value.name or _nameless(value))
    for value, way in reversed(first_ways.items()):
        arrays.variables[value] = arrays.code(way)
    writer = Writer(lambda variable: "")
    writer.line(0, arrays.code(formula.value))
    return writer.lines[0]


def _nameless(value: Value) -> str:
    if isinstance(value.op, ops.Call):
        return f"{getattr(value.op.function, '__name__', 'call')}(...)"
    return "(...)"
