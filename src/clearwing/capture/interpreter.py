"""Joins the parts of the interpreter, and runs it over one call until it has nothing more to learn."""

from __future__ import annotations

import ast
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from clearwing.capture import calls, flow, limits, lists, objects, operators
from clearwing.capture.boundary import Boundary, Captured, ProgramRaises
from clearwing.capture.branches import branch
from clearwing.capture.context import Arguments, Context, Keywords, Lessons
from clearwing.capture.counters import without_counter_checks
from clearwing.capture.delivery import Delivery
from clearwing.capture.demands import Demands
from clearwing.capture.effects import Effects
from clearwing.capture.expressions import EXPRESSIONS
from clearwing.capture.fetched import Fetched
from clearwing.capture.host import emit_failure
from clearwing.capture.iteration import give_up
from clearwing.capture.late_stores import put_off_stores
from clearwing.capture.libraries.calls import call_library
from clearwing.capture.signals import NeedsUnrolling, Raised, Restart, Unreachable
from clearwing.capture.statements import STATEMENTS
from clearwing.capture.steadiness import Steadiness
from clearwing.capture.tables import Listed
from clearwing.capture.values import Failure
from clearwing.ir.graph import Value
from clearwing.support.errors import Unsupported

_REFUSED = {
    ast.ClassDef: "a class that is defined inside the function",
    ast.Yield: "the value of `yield`",
    ast.YieldFrom: "the value of `yield from`",
    ast.TryStar: "`except*`",
    ast.AsyncFunctionDef: "an `async` function",
}


class Interpreter(Context):
    def __init__(self, boundary: Boundary, lessons: Lessons) -> None:
        super().__init__(boundary, lessons)
        self._demands, self._steadiness = Demands(boundary), Steadiness(self.trip)

    def evaluate(self, expression: ast.expr) -> Any:
        return EXPRESSIONS.get(type(expression), _refuse)(self, expression)

    def execute(self, block: Sequence[ast.stmt]) -> None:
        flow.run_block(self, block, lambda statement: STATEMENTS.get(type(statement), _refuse)(self, statement))

    def call(self, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        return calls.call(self, function, arguments, keywords)

    apply = call

    def call_library(self, function: Any, arguments: Arguments, keywords: Keywords) -> Any:
        return call_library(self, function, arguments, keywords)

    def attribute(self, owner: Any, name: str) -> Any:
        return objects.get_attribute(self, owner, name)

    def truth(self, value: Any) -> Any:
        return operators.truth(self, value)

    def fail(self, error: Any) -> None:
        emit_failure(self, error)

    def refuse_growth(self, container: Any, items: Sequence[Any]) -> NoReturn:
        lists.refuse_growth(self, container, items, "has a length that is known only at run time")

    def lift(self, array: np.ndarray[Any, Any]) -> Any:
        return self.boundary.tracer_of(array)

    def demand(self, value: Value) -> Any:
        return self._demands.value_of(self, value)

    def assume(self, holds: Value, reason: str) -> bool:
        return self._demands.assume(self, holds, reason)

    def seems_steady(self, value: Value) -> bool:
        return self._steadiness.guess(self, value)

    def select(self, condition: Any, if_true: Any, if_false: Any) -> Any:
        return branch(self, self.truth(condition), lambda: if_true, lambda: if_false)

    def run(self, function: Any, arguments: Arguments, keywords: Keywords) -> Captured:
        try:
            result = self.call(function, *arguments, **keywords)
        except Unreachable:
            result = None
        except NeedsUnrolling as request:
            give_up(request)
        finally:
            for location, contents in self.borrowed.items():
                location.put(contents)
        self._steadiness.review(self)
        if self.has_learnt:
            raise Restart
        self.require_modest_size()
        if any(array.ref is not ref or array.writeable != flag for array, ref, flag in self.listed_arrays):
            raise Unsupported("it changes the shape or the flags of an array in a list", advice="Make a view first.")
        convert = Delivery(self, result).convert
        top = self.builder.blocks[0]
        top.nodes = [*self._demands.entry_checks, *without_counter_checks(top.nodes)]
        Effects(self.boundary.values, top.nodes).settle_reruns()
        captured = self.boundary.finish(result, convert)
        if self.lessons.cleanups:  # A `finally` block on the host could come before the stores.
            return captured
        return replace(captured, graph=put_off_stores(captured.graph, self.number_stores, self.draws))


def _refuse(context: Context, node: ast.AST) -> NoReturn:
    context.at(node)
    raise Unsupported(f"{_REFUSED.get(type(node), f'`{type(node).__name__}`')} is not compiled")


def capture(boundary: Boundary, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Captured:
    """The graph of one call. Raises `Unsupported`, or `ProgramRaises` if the plain function is sure to raise."""
    lessons = Lessons()
    if boundary.is_for_cpu:
        boundary.inputs.make_table, boundary.inputs.make_fetched = Listed.of, Fetched.of_items
    entered = boundary.enter(function, args, kwargs)
    for _ in range(limits.RESTARTS):
        interpreter = Interpreter(boundary, lessons)
        try:
            with interpreter.active(), np.errstate(all="ignore"):
                return interpreter.run(*entered)
        except Restart:
            lessons.carried.clear()
        except Raised as raised:
            error: Any = raised.error
            outcome = ProgramRaises(error.kind.__name__ if isinstance(error, Failure) else repr(error))
            vars(outcome)["span"] = interpreter.span
            raise outcome from None if isinstance(error, Failure) else error
        except Unsupported as refusal:
            if interpreter.restricted_lists:  # Real lists can do more.
                lessons.live_containers |= interpreter.restricted_lists
                lessons.carried.clear()
                continue
            refusal.span = refusal.span or interpreter.span
            raise
        except RecursionError:
            raise Unsupported("its expressions, branches or calls nest too deeply", interpreter.span) from None
    raise Unsupported(f"more than {limits.RESTARTS} of its containers and calls have to be left to run time")
