"""Reads and binds names: locals, the variables of enclosing functions, cells and globals."""

from __future__ import annotations

import builtins
import operator
from collections.abc import Callable
from typing import Any

from clearwing.array.scalars import PythonScalar, Scalar
from clearwing.array.tracer import Tracer
from clearwing.capture.boundary import MISSING, Live
from clearwing.capture.branches import bound
from clearwing.capture.context import Context
from clearwing.capture.heap import DEAD, UNBOUND, Scope
from clearwing.capture.objects import store_outside
from clearwing.capture.signals import Raised
from clearwing.capture.values import Variant
from clearwing.ir.graph import Value
from clearwing.support.errors import Unsupported


def _scope_of(scope: Scope | None, name: str) -> Scope | None:
    while scope is not None and name not in scope.routine.locals:
        scope = None if name in scope.routine.globals else scope.parent
    return scope


def read(context: Context, name: str) -> Any:
    holder = _scope_of(context.scope, name)
    if holder is None:
        return _read_outer(context, name)
    value = holder.variables.get(name, UNBOUND)
    if value is DEAD:
        raise Unsupported(f"`{name}` is read at a time that could not be foreseen")
    if value is not UNBOUND and not isinstance(value, Variant):
        return value
    kind = UnboundLocalError if holder is context.scope else NameError
    return bound(context, value, lambda: kind(f"cannot access variable '{name}' where it has no value"))


def _outer_place(context: Context, name: str) -> tuple[Any, Callable[[], Any]]:
    """The real cell or namespace that holds a name, and a function that reads it or gives `MISSING`."""
    function, boundary = context.scope.function, context.boundary
    free = function.__code__.co_freevars
    index = free.index(name) if name in free and name not in context.scope.routine.globals else None

    def earlier() -> Any:
        try:
            return boundary.read_global(function, name) if index is None else boundary.read_cell(function, index)
        except NameError:
            return MISSING

    return function.__globals__ if index is None else (function.__closure__ or ())[index], earlier


def _read_outer(context: Context, name: str) -> Any:
    function = context.scope.function
    if context.scope.routine.internal:
        return function.__globals__[name] if name in function.__globals__ else getattr(builtins, name)
    place, earlier = _outer_place(context, name)
    value = context.outside.variables.get((id(place), name), UNBOUND)
    if value is UNBOUND and (value := earlier()) is MISSING:
        raise Raised(NameError(f"name '{name}' is not defined"))
    return bound(context, value, lambda: NameError(f"name '{name}' is not defined"))


def bind(context: Context, name: str, value: Any) -> None:
    holder = _scope_of(context.scope, name)
    _label(context, name, value)
    if holder is not None:
        context.assign(name, value, holder)
        return
    place, earlier = _outer_place(context, name)
    call: tuple[Any, ...]
    if isinstance(place, dict):
        call = (operator.setitem, Live(context.boundary.opaque(place), dict), name, value)
    else:
        context.boundary.pin(context.scope.function)
        call = (setattr, Live(context.boundary.opaque(place)), "cell_contents", value)
    store_outside(context, (id(place), name), earlier, call)


def unbind(context: Context, name: str) -> None:
    read(context, name)
    holder = _scope_of(context.scope, name)
    if holder is None:
        raise Unsupported(f"`{name}` is deleted, and outlives the call")
    context.assign(name, UNBOUND, holder)


def _label(context: Context, name: str, value: Any) -> None:
    """Gives a graph value the first name that the user gives it."""
    held = value.ref if isinstance(value, Tracer) else value.held if isinstance(value, PythonScalar) else None
    held = value.value if held is None and isinstance(value, Scalar | Live) else held
    if isinstance(held, Value) and held.name is None and not context.scope.routine.internal:
        held.name = name
