"""Functions, lambdas and comprehensions in the one form that the interpreter runs."""

from __future__ import annotations

import ast
import functools
import os
import sysconfig
from dataclasses import dataclass, field
from types import CodeType, FunctionType
from typing import Any, TypeAlias, TypeVar
from weakref import WeakKeyDictionary

from clearwing.capture.names import Liveness, Names, bound_in, declared, own_nodes, parameters_of
from clearwing.capture.source import Definition, find_definition

Comprehension: TypeAlias = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
Syntax = TypeVar("Syntax", bound=ast.AST)

LIBRARIES = frozenset(
    {"numpy", "scipy", "matplotlib", "tqdm", "rich", "pandas", "PIL", "imageio", "h5py", "sklearn", "cv2"}
    | {"torch", "jax", "numba", "dask", "xarray", "sympy", "seaborn", "clearwing", "pytest", "_pytest"}
)
"""Packages that are never worth interpreting, in whatever folder they are installed."""

OUTERMOST_ITERABLE = ".0"
INTERPRETED_MODULES = ("clearwing.capture.prelude", "clearwing.capture.sampling", "clearwing.support.control")


@dataclass(eq=False)
class Routine:
    """A body that ends in `return`. An `internal` one is the compiler's own, and takes its caller's span."""

    name: str
    file: str
    arguments: ast.arguments
    body: list[ast.stmt]
    locals: Names
    internal: bool
    _nested: dict[ast.AST, Routine] = field(default_factory=dict)

    @functools.cached_property
    def globals(self) -> Names:
        return declared(self.body, ast.Global)

    @functools.cached_property
    def is_generator(self) -> bool:
        return any(isinstance(node, ast.Yield | ast.YieldFrom) for node in own_nodes(self.body))

    @functools.cached_property
    def liveness(self) -> Liveness:
        return Liveness(self.body)

    def nested(self, node: Definition | Comprehension) -> Routine:
        """The routine of a function or a comprehension that this one contains."""
        if node not in self._nested:
            is_function = isinstance(node, ast.FunctionDef | ast.Lambda)
            self._nested[node] = (_of_definition if is_function else _of_comprehension)(node, self.file, self.internal)  # type: ignore[arg-type]
        return self._nested[node]


# Code objects compare equal across files, so each keeps a routine for each file.
_ROUTINES: WeakKeyDictionary[CodeType, dict[str, Routine]] = WeakKeyDictionary()


def routine_of(function: FunctionType) -> Routine:
    code = function.__code__
    known = _ROUTINES.setdefault(code, {})
    if code.co_filename not in known:
        internal = function.__globals__.get("__name__") in INTERPRETED_MODULES
        definition = find_definition(code, function.__globals__)
        known[code.co_filename] = _of_definition(definition, code.co_filename, internal)
    return known[code.co_filename]


def is_user_function(function: Any) -> bool:
    """Whether a callable is Python code that belongs neither to the standard library nor to an installed package."""
    if not isinstance(function, FunctionType):
        return False
    module = str(function.__globals__.get("__name__"))
    return module.partition(".")[0] not in LIBRARIES and not is_installed(function.__code__.co_filename)


@functools.lru_cache(maxsize=1024)
def is_installed(file: str) -> bool:
    folders = file.split(os.sep)
    if "site-packages" in folders or "dist-packages" in folders:
        return True
    return file.startswith(("<frozen ", sysconfig.get_path("stdlib") + os.sep))


def _of_definition(node: Definition, file: str, internal: bool) -> Routine:
    body: list[ast.stmt]
    if isinstance(node, ast.Lambda):
        name, body = "<lambda>", [_placed(ast.Return(node.body), node.body)]
    else:
        name, body = node.name, [*node.body, _placed(ast.Return(None), node.body[-1])]
    own = (parameters_of(node.args) | bound_in(body)) - declared(body, ast.Global) - declared(body, ast.Nonlocal)
    return Routine(name, file, node.args, body, own, internal)


def _of_comprehension(node: Comprehension, file: str, internal: bool) -> Routine:
    """A generator of the comprehension's items, whose one parameter is the outermost iterable."""
    item = _placed(ast.Tuple([node.key, node.value], ast.Load()), node) if isinstance(node, ast.DictComp) else node.elt
    statement: ast.stmt = _placed(ast.Expr(_placed(ast.Yield(item), item)), item)
    for loop in reversed(node.generators):
        for condition in reversed(loop.ifs):
            statement = _placed(ast.If(condition, [statement], []), condition)
        is_outermost = loop is node.generators[0]
        iterable = _placed(ast.Name(OUTERMOST_ITERABLE, ast.Load()), loop.iter) if is_outermost else loop.iter
        statement = _placed(ast.For(loop.target, iterable, [statement], []), node)
    arguments = ast.arguments([], [ast.arg(OUTERMOST_ITERABLE)], None, [], [], None, [])
    own = bound_in(loop.target for loop in node.generators) | {OUTERMOST_ITERABLE}
    return Routine("<comprehension>", file, arguments, [statement, _placed(ast.Return(None), node)], own, internal)


def _placed(node: Syntax, origin: ast.AST) -> Syntax:
    return ast.copy_location(node, origin)
