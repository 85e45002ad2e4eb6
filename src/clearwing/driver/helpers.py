"""Keeps compiling the helpers of a function that has fallen back.

The function runs from a copy of its code in which each `f(...)` has become `route(f)(...)`. Its globals, cells and
line numbers are its own, and no other code can see the difference.
"""

from __future__ import annotations
import __future__

import ast
import builtins
import copy
import inspect
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import TYPE_CHECKING, Any

from clearwing.capture import is_user_function
from clearwing.capture.source import Definition, find_definition
from clearwing.support.errors import Unsupported

if TYPE_CHECKING:
    from clearwing.driver.dispatch import Dispatcher

_MARKER = "the helpers of this function"  # A constant that holds their place until the code is compiled.
_COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")
_CONTAINER_METHODS = {name for kind in (list, dict, set, deque, str) for name in dir(kind)} - {"update"}
_HOT = 1000  # After so many calls, a helper that is quicker in Python is left to it.
_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class Helpers:
    """Dispatchers by code, each of which takes its function as an argument, so that all its closures share it."""

    def __init__(self, make_dispatcher: Callable[[], Dispatcher]) -> None:
        self._make_dispatcher = make_dispatcher
        # By the identity of the code, since code from different files can be equal.
        self._dispatchers: dict[int, tuple[CodeType, Dispatcher | None]] = {}
        self._routed: dict[int, tuple[CodeType, CodeType]] = {}

    def plain(self, function: Any) -> Any:
        """The function as plain Python, but for the helpers that it calls."""
        if type(function) is MethodType:
            return MethodType(self.plain(function.__func__), function.__self__)
        if type(function) is not FunctionType:
            return function
        original = function.__code__
        if id(original) not in self._routed:
            self._routed[id(original)] = original, _routed_code(function, self)
        if (code := self._routed[id(original)][1]) is original:
            return function
        routed = FunctionType(code, function.__globals__, None, function.__defaults__, function.__closure__)
        routed.__kwdefaults__ = function.__kwdefaults__
        return routed

    def route(self, callee: Any) -> Any:
        """What to call in place of `callee`."""
        function = callee.__func__ if type(callee) is MethodType else callee
        if type(function) is not FunctionType:
            return callee
        code = function.__code__
        if id(code) not in self._dispatchers:
            is_helper = is_user_function(function) and not code.co_flags & _SUSPENDS
            self._dispatchers[id(code)] = code, self._make_dispatcher() if is_helper else None
        dispatcher = self._dispatchers[id(code)][1]
        if dispatcher is None or (dispatcher.is_trivial and dispatcher.hits[0] > _HOT):
            return callee
        # A helper that mostly falls back may be called in a hot loop, where looking for a variant costs too much.
        return self.plain(callee) if dispatcher.mostly_falls_back else partial(dispatcher.entry, callee)


class _RouteCalls(ast.NodeTransformer):
    """Routing a call takes as long as a small step of Python does, so only likely calls of helpers are routed."""

    def __init__(self, function: FunctionType) -> None:
        code = function.__code__
        own = {*code.co_varnames, *code.co_cellvars, *code.co_freevars}
        self.function = function
        self.known = {name: value for name, value in (vars(builtins) | function.__globals__).items() if name not in own}
        self.has_routed = False

    def visit_Call(self, node: ast.Call) -> ast.Call:
        self.generic_visit(node)
        if self._may_be_helper(node.func):
            route = ast.Call(ast.Attribute(ast.Constant(_MARKER), "route", ast.Load()), [node.func], [])
            node.func, self.has_routed = ast.copy_location(route, node.func), True
        return node

    def _may_be_helper(self, callee: ast.expr) -> bool:
        match callee:
            case ast.Name(name) if name in self.known:
                value = self.known[name]
                return type(value) is MethodType or (is_user_function(value) and value is not self.function)
            case ast.Attribute(ast.Name(name), attribute) if type(module := self.known.get(name)) is ModuleType:
                return is_user_function(vars(module).get(attribute))
            case ast.Attribute(owner, attribute):
                return attribute not in _CONTAINER_METHODS or getattr(owner, "id", None) == "self"
        return True


def _routed_code(function: FunctionType, helpers: Helpers) -> CodeType:
    """The function's code with its calls routed, or as it is if that cannot be done."""
    original = function.__code__
    try:
        definition, router = copy.deepcopy(find_definition(original, function.__globals__)), _RouteCalls(function)
        router.generic_visit(definition)
        if not router.has_routed:
            return original
        module = _enclosed(definition, original.co_freevars)
        flags = original.co_flags & __future__.annotations.compiler_flag
        with warnings.catch_warnings(action="ignore"):
            (enclosure,) = _inner(compile(module, original.co_filename, "exec", flags, dont_inherit=True))
        code = _adopt(list(_inner(enclosure))[-1], original, helpers)
    except (Unsupported, SyntaxError, ValueError, RecursionError):
        return original
    return code


def _enclosed(definition: Definition, free_variables: tuple[str, ...]) -> ast.Module:
    """A module that has the definition inside a function that binds its free variables."""
    module = ast.parse(f"def enclosure({', '.join(free_variables)}): pass")
    if isinstance(definition, ast.FunctionDef):
        definition.name = "<routed>"  # Its own name stays a global, or a free variable, within it.
    enclosure = module.body[0]
    assert isinstance(enclosure, ast.FunctionDef)
    enclosure.body = [definition if isinstance(definition, ast.FunctionDef) else ast.Expr(definition)]
    return ast.fix_missing_locations(module)


def _adopt(code: CodeType, original: CodeType, helpers: Helpers) -> CodeType:
    """The routed code under the original's names. Nested functions get their own code back, which has source."""
    nested = dict(zip(map(id, _inner(code)), _inner(original), strict=True))
    if code.co_freevars != original.co_freevars:
        raise ValueError("the routed code needs other cells")

    def adopted(constant: Any) -> Any:
        if isinstance(constant, CodeType):
            twin = nested[id(constant)]
            if (constant.co_name, constant.co_freevars) != (twin.co_name, twin.co_freevars):
                raise ValueError("the routed code has other nested functions")
            return _adopt(constant, twin, helpers) if twin.co_name in _COMPREHENSIONS else twin
        return helpers if isinstance(constant, str) and constant == _MARKER else constant

    constants = tuple(map(adopted, code.co_consts))
    return code.replace(co_consts=constants, co_name=original.co_name, co_qualname=original.co_qualname)


def _inner(code: CodeType) -> Iterator[CodeType]:
    return (constant for constant in code.co_consts if isinstance(constant, CodeType))
