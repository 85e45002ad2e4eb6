"""Finds the syntax tree of a function. A tree counts only if it compiles to the function's own bytecode."""

from __future__ import annotations

import ast
import functools
import inspect
import linecache
import sys
import warnings
from collections.abc import Iterator
from types import CodeType
from typing import Any, TypeAlias

from clearwing.support.errors import Unsupported

Definition: TypeAlias = ast.FunctionDef | ast.Lambda

_MEANINGFUL_FLAGS = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS | inspect.CO_GENERATOR | inspect.CO_COROUTINE
_FIRST_MARK = 10_000_000


def find_definition(code: CodeType, namespace: dict[str, Any]) -> Definition:
    """The `def` or `lambda` that `code` was compiled from. `namespace` is its module's, which may have a loader."""
    if code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        raise Unsupported(f"`{code.co_name}` is an `async` function")
    text = ""
    for _ in range(2):  # The cached text may be older or newer than the function.
        text = "".join(linecache.getlines(code.co_filename, namespace))
        if text and (definition := _search(text, code)) is not None:
            return definition
        linecache.checkcache(code.co_filename)
    if text and code.co_filename != "<string>":  # Python 3.13 keeps the text of `-c` under the name that `eval` uses.
        raise Unsupported(
            f"the source of `{code.co_name}` has changed since it was imported", advice="Import it again."
        )
    raise Unsupported(f"the source of `{code.co_name}` cannot be found", advice="Define it in a file or a notebook.")


def _search(text: str, code: CodeType) -> Definition | None:
    wanted = _fingerprint(code)
    is_lambda = code.co_name == "<lambda>"
    is_rewritten = any("@pytest_ar" in inner.co_names for inner in _codes_in(code))
    # A notebook compiles each statement of a cell alone, which changes the bytecode of calls on imported names.
    for separately in (False, True):
        index = _index(text, is_lambda, is_rewritten, separately)
        found = [node for candidate, node in index.get(code.co_name, ()) if _fingerprint(candidate) == wanted]
        if found:
            return min(found, key=lambda node: _distance(node, code))
    return None


def _distance(node: Definition, code: CodeType) -> tuple[int, int]:
    """Definitions with equal bytecode mean the same, so this only chooses the place to report."""
    columns = [column for _, _, column, end in code.co_positions() if column is not None and end]
    gap = min(columns, default=0) - node.col_offset
    return abs(_first_line(node) - code.co_firstlineno), gap if gap >= 0 else sys.maxsize


@functools.lru_cache(maxsize=32)
def _index(text: str, lambdas: bool, rewritten: bool, separately: bool) -> dict[str, list[tuple[CodeType, Definition]]]:
    """The functions or the lambdas of a file by name, each with the code that it compiles to."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
            compiled = ast.parse(text) if lambdas or rewritten else tree
            by_line = _mark_lambdas(tree, compiled) if lambdas else _definitions_by_line(tree)
            if rewritten:
                sys.modules["_pytest.assertion.rewrite"].rewrite_asserts(compiled, text.encode())
            parts = [ast.Module([statement], []) for statement in compiled.body] if separately else [compiled]
            flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
            modules = [compile(part, "<source>", "exec", flags, dont_inherit=True) for part in parts]
    except (SyntaxError, ValueError, KeyError):
        return {}
    _mangle_private_names(tree.body, "")
    index: dict[str, list[tuple[CodeType, Definition]]] = {}
    for code in (code for module in modules for code in _codes_in(module)):
        node = by_line.get(code.co_firstlineno)
        if node is not None and code.co_name == getattr(node, "name", "<lambda>"):
            index.setdefault(code.co_name, []).append((code, node))
    return index


def _definitions_by_line(tree: ast.Module) -> dict[int, Definition]:
    return {_first_line(node): node for node in _statements_in(tree) if isinstance(node, ast.FunctionDef)}


def _statements_in(node: ast.AST) -> Iterator[ast.AST]:
    for field in ("body", "orelse", "handlers", "finalbody", "cases"):
        for child in getattr(node, field, ()):
            yield child
            yield from _statements_in(child)


def _mark_lambdas(tree: ast.Module, twin: ast.Module) -> dict[int, Definition]:
    """Moves each lambda of the twin to a line of its own, by which its code can be told from a neighbour's."""
    marked: dict[int, Definition] = {}
    for node, copy in zip(ast.walk(tree), ast.walk(twin)):
        if isinstance(node, ast.Lambda) and isinstance(copy, ast.Lambda):
            # Its body moves with it, since bytecode can depend on whether two nodes share a line.
            ast.increment_lineno(copy, _FIRST_MARK + len(marked) - copy.lineno)
            marked[copy.lineno] = node
    return marked


def _first_line(node: Definition) -> int:
    return min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))


def _codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes_in(constant)


def _fingerprint(item: Any) -> object:
    """All that decides what code does, and nothing about where it stands in its file."""
    if isinstance(item, CodeType):
        signature = item.co_argcount, item.co_posonlyargcount, item.co_kwonlyargcount, item.co_flags & _MEANINGFUL_FLAGS
        names = item.co_names, item.co_varnames, item.co_freevars, item.co_cellvars
        return signature, names, item.co_code, item.co_exceptiontable, _fingerprint(item.co_consts)
    if isinstance(item, tuple | frozenset):
        return type(item)(map(_fingerprint, item))
    return type(item), item if isinstance(item, int | str | bytes) else repr(item)


def _mangle_private_names(statements: list[Any], owner: str) -> None:
    """Spells `__name` within a class as the compiler does."""
    for node in statements:
        if isinstance(node, ast.ClassDef):
            _mangle_private_names(node.body, node.name.lstrip("_"))
        elif owner:
            field = {ast.Attribute: "attr", ast.Name: "id", ast.arg: "arg"}.get(type(node), "")
            name = getattr(node, field, "")
            if name.startswith("__") and not name.endswith("__"):
                setattr(node, field, f"_{owner}{name}")
            _mangle_private_names(list(ast.iter_child_nodes(node)), owner)
        elif not isinstance(node, ast.expr):
            _mangle_private_names(list(ast.iter_child_nodes(node)), owner)
