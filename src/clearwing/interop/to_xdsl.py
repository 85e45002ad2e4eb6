"""A call as an xDSL function. xDSL has no StableHLO dialect, so the ops are its generic, unregistered ones."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import optree
from xdsl.context import Context
from xdsl.dialects.builtin import Builtin
from xdsl.dialects.func import Func
from xdsl.parser import Parser

from clearwing.backends.stablehlo import standalone_module
from clearwing.driver.reporting import reporting
from clearwing.interop.closed import close_call
from clearwing.support.errors import Unsupported


def call(fn: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Any, Any]:
    with reporting(fn):
        closed = close_call(fn, args, kwargs)
        for parameter, (name, span) in closed.written.items():
            if parameter not in closed.graph.body.results:
                reason = f"it writes to the argument `{name}` and does not return it, so the write would be lost"
                raise Unsupported(reason, span, f"Return `{name}` too, or write to a copy.")
        module = standalone_module(closed.graph, closed.constants)
    context = Context(allow_unregistered=True)
    context.load_dialect(Builtin)
    context.load_dialect(Func)
    return Parser(context, module.function_text()).parse_op(), optree.tree_structure(closed.result)
