"""Makes a copy of a function's code in which a site of its own stands between each likely call and its callee.

`f(x)` becomes `f(x) if site.is_idle else site.route(f)(x)`. The copy has the globals, cells and line numbers of the
original, and no other code can see the difference.
"""

from __future__ import annotations
import __future__

import ast
import builtins
import copy
import warnings
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from clearwing.capture import is_user_function
from clearwing.capture.callees import CONTAINER_METHODS
from clearwing.capture.source import Definition, find_definition
from clearwing.support.errors import Unsupported

_MARKER = "the site of a routed call, number "  # Starts a constant that holds its place until the code is compiled.
_COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")
_SCOPES = (ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_MOST_REPEATED = 200  # Nodes of syntax in a call that is written twice, which nested calls would double again.


class _RouteCalls(ast.NodeTransformer):
    """Routing a call takes as long as a small step of Python does, so only likely calls of helpers are routed."""

    def __init__(self, function: FunctionType) -> None:
        code = function.__code__
        own = {*code.co_varnames, *code.co_cellvars, *code.co_freevars}
        self.function = function
        self.known = {name: value for name, value in (vars(builtins) | function.__globals__).items() if name not in own}
        self.markers: list[str] = []

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        if not self._may_be_helper(node.func):
            return node
        self.markers.append(f"{_MARKER}{len(self.markers)}")
        site = ast.Constant(self.markers[-1])
        callee = ast.copy_location(ast.Call(ast.Attribute(site, "route", ast.Load()), [node.func], []), node.func)
        routed = ast.copy_location(ast.Call(callee, node.args, node.keywords), node)
        parts = list(ast.walk(node))
        if len(parts) > _MOST_REPEATED or any(isinstance(part, _SCOPES) for part in parts):
            return routed
        return ast.copy_location(ast.IfExp(ast.Attribute(site, "is_idle", ast.Load()), node, routed), node)

    def _may_be_helper(self, callee: ast.expr) -> bool:
        match callee:
            case ast.Name(name) if name in self.known:
                value = self.known[name]
                return type(value) is MethodType or (is_user_function(value) and value is not self.function)
            case ast.Attribute(ast.Name(name), attribute) if type(module := self.known.get(name)) is ModuleType:
                return is_user_function(vars(module).get(attribute))
            case ast.Attribute(owner, attribute):
                return attribute not in CONTAINER_METHODS or getattr(owner, "id", None) == "self"
        return True


def routed_code(function: FunctionType, make_site: Callable[[], object]) -> CodeType:
    """The function's code with its calls routed, or as it is if that cannot be done."""
    original = function.__code__
    try:
        definition, router = copy.deepcopy(find_definition(original, function.__globals__)), _RouteCalls(function)
        router.generic_visit(definition)
        if not router.markers:
            return original
        module = _enclosed(definition, original.co_freevars)
        flags = original.co_flags & __future__.annotations.compiler_flag
        with warnings.catch_warnings(action="ignore"):
            (enclosure,) = _inner(compile(module, original.co_filename, "exec", flags, dont_inherit=True))
        return _adopt(list(_inner(enclosure))[-1], original, {marker: make_site() for marker in router.markers})
    except (Unsupported, SyntaxError, ValueError, RecursionError):
        return original


def _enclosed(definition: Definition, free_variables: tuple[str, ...]) -> ast.Module:
    """A module that has the definition inside a function that binds its free variables."""
    module = ast.parse(f"def enclosure({', '.join(free_variables)}): pass")
    if isinstance(definition, ast.FunctionDef):
        definition.name = "<routed>"  # Its own name stays a global, or a free variable, within it.
    enclosure = module.body[0]
    assert isinstance(enclosure, ast.FunctionDef)
    enclosure.body = [definition if isinstance(definition, ast.FunctionDef) else ast.Expr(definition)]
    return ast.fix_missing_locations(module)


def _adopt(code: CodeType, original: CodeType, sites: dict[str, object]) -> CodeType:
    """The routed code under the original's names. Nested functions get their own code back, which has source."""
    nested = dict(zip(map(id, _inner(code)), _inner(original), strict=True))
    if code.co_freevars != original.co_freevars:
        raise ValueError("the routed code needs other cells")

    def adopted(constant: Any) -> Any:
        if isinstance(constant, CodeType):
            twin = nested[id(constant)]
            if (constant.co_name, constant.co_freevars) != (twin.co_name, twin.co_freevars):
                raise ValueError("the routed code has other nested functions")
            return _adopt(constant, twin, sites) if twin.co_name in _COMPREHENSIONS else twin
        return sites.get(constant, constant) if isinstance(constant, str) else constant

    constants = tuple(map(adopted, code.co_consts))
    return code.replace(co_consts=constants, co_name=original.co_name, co_qualname=original.co_qualname)


def _inner(code: CodeType) -> Iterator[CodeType]:
    return (constant for constant in code.co_consts if isinstance(constant, CodeType))
