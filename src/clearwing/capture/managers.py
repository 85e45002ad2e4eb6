"""`with`. A manager acts while compiling, or lives on the host, or has its own methods interpreted."""

from __future__ import annotations

import ast
import contextlib
import io
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import FunctionType
from typing import Any

import numpy as np

from clearwing.capture.boundary import Live
from clearwing.capture.context import Context
from clearwing.capture.effects import CATCHING_ADVICE
from clearwing.capture.host import call_host
from clearwing.capture.iteration import Body, Progress, iterate
from clearwing.capture.layouts import same
from clearwing.capture.names import own_nodes, parameters_of, read_in
from clearwing.capture.objects import special_method
from clearwing.capture.routines import is_user_function, routine_of
from clearwing.capture.unwinding import Exit, for_cleanup, pending_exit, protect
from clearwing.capture.values import Symbolic, type_of
from clearwing.support.errors import Unsupported
from clearwing.support.instances import fields_of, instance_of

# Managers whose exit does the same with an exception as without.
_INDIFFERENT = (io.IOBase, warnings.catch_warnings, np.lib.npyio.NpzFile)
_MANAGER_CODE = contextlib.contextmanager(iter).__code__


@dataclass(eq=False, repr=False)
class Manager(Symbolic):
    """A context manager that matters only while compiling, where `real` is entered around the block."""

    real: contextlib.AbstractContextManager[Any]

    description = "a context manager"


@dataclass(eq=False, repr=False)
class GeneratorManager(Symbolic):
    """What a function under `contextlib.contextmanager` gives. Its `yield` runs the block."""

    generator: Any

    description = "a context manager"


def managing_generator(function: FunctionType) -> FunctionType | None:
    """The user's generator that `contextlib.contextmanager` made a function of, if it plainly yields once."""
    generator: Any = getattr(function, "__wrapped__", None)
    if function.__code__ is not _MANAGER_CODE or not is_user_function(generator):
        return None
    block = routine_of(generator).body
    yields = sum(isinstance(node, ast.Yield | ast.YieldFrom) for node in own_nodes(block))
    returns = sum(isinstance(node, ast.Return) for node in own_nodes(block[:-1]))
    return generator if yields == 1 and not returns and _surely_yields(block) else None


def _surely_yields(block: Sequence[ast.stmt]) -> bool:
    return any(
        _surely_yields(node.body)
        if isinstance(node, ast.Try | ast.With)
        else isinstance(node, ast.Expr) and isinstance(node.value, ast.Yield)
        for node in block
    )


def error_state(context: Context, **settings: Any) -> Manager:
    """Compiled code reports no floating-point error, which is all that ignoring one asks for."""
    if not all(
        isinstance(setting, str | None) and setting in ("ignore", "warn", None) for setting in settings.values()
    ):
        raise Unsupported("`np.errstate` asks for floating-point errors to be acted on", advice=CATCHING_ADVICE)
    return Manager(contextlib.nullcontext())


def run_with(context: Context, manager: Any, run: Callable[[Any], None]) -> None:
    """`with manager as target: run(target)`."""
    if isinstance(manager, Manager):
        with manager.real as target:
            run(target)
    elif isinstance(manager, Progress) or _is_indifferent(manager):
        with pending_exit(context) as entry:
            kind = type_of(manager) if _is_file(manager) else None
            target = call_host(context, Exit.enter, entry, manager, kind=kind)
            run(manager if isinstance(manager, Progress) else target)
        call_host(context, Exit.leave, entry, kind=type(None))
    elif isinstance(manager, GeneratorManager):

        def run_block(target: Any) -> bool:
            run(target)
            return False  # The generator goes on to its end, however the block has ended.

        iterate(context, manager.generator, Body(run_block, throws=True))
    else:
        _run_own(context, manager, run)


def _run_own(context: Context, manager: Any, run: Callable[[Any], None]) -> None:
    """A manager of the user's, whose methods are interpreted."""
    enter, leave = (special_method(context, manager, name) for name in ("__enter__", "__exit__"))
    if enter is None or leave is None:
        raise Unsupported("this context manager may act on an exception, which compiled code cannot show it")
    target = context.call(enter)
    is_external = context.boundary.is_external(manager)
    before = {} if is_external else fields_of(manager)
    held = for_cleanup(context, [manager] if is_external else [*before.values()])
    cleanup = None
    if held is not None and _ignores_exceptions(leave.__func__):
        cleanup = [_exit, *held] if is_external else [_exit_copy, type(manager), tuple(before), *held]
    protect(context, lambda: run(target), cleanup, "the context manager's `__exit__`")
    if cleanup is not None and not is_external and not same(tuple(before.items()), tuple(fields_of(manager).items())):
        raise Unsupported("a context manager is changed within its own block")
    context.call(leave, None, None, None)


def _ignores_exceptions(method: Any) -> bool:
    """Whether an `__exit__` neither looks at an exception nor suppresses it."""
    if not isinstance(method, FunctionType):
        return False
    routine = routine_of(method)
    unused = parameters_of(routine.arguments) - {*method.__code__.co_varnames[:1]}
    results = [node.value for node in own_nodes(routine.body) if isinstance(node, ast.Return) and node.value]
    suppresses = not all(isinstance(result, ast.Constant) and not result.value for result in results)
    return not suppresses and all(unused.isdisjoint(read_in(statement)) for statement in routine.body)


def _exit(manager: Any) -> None:
    manager.__exit__(None, None, None)


def _exit_copy(kind: type, names: tuple[str, ...], *values: Any) -> None:
    _exit(instance_of(kind, names, values))


def _is_file(manager: Any) -> bool:
    return issubclass(type_of(manager) or object, io.IOBase)


def _is_indifferent(manager: Any) -> bool:
    kind = type_of(manager) or object
    is_bar = kind.__module__.startswith("tqdm.")
    return issubclass(kind, _INDIFFERENT) or (isinstance(manager, Live) and is_bar) or kind.__module__ == "_thread"
