"""`with`. A manager acts while compiling, or lives on the host, or has its own methods interpreted."""

from __future__ import annotations

import contextlib
import io
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from clearwing.capture.boundary import Live
from clearwing.capture.catching import Exit, any_exception, left_to_python, new_exit
from clearwing.capture.context import Context
from clearwing.capture.effects import CATCHING_ADVICE
from clearwing.capture.host import call_host
from clearwing.capture.iteration import Progress
from clearwing.capture.objects import special_method
from clearwing.capture.values import Symbolic, type_of
from clearwing.support.errors import Unsupported

# Managers whose exit does the same with an exception as without.
_INDIFFERENT = (io.IOBase, warnings.catch_warnings, np.lib.npyio.NpzFile)


@dataclass(eq=False, repr=False)
class Manager(Symbolic):
    """A context manager that matters only while compiling, where `real` is entered around the block."""

    real: contextlib.AbstractContextManager[Any]

    description = "a context manager"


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
        entry = new_exit(context)
        target = call_host(context, Exit.enter, entry, manager, kind=type_of(manager) if _is_file(manager) else None)
        run(manager if isinstance(manager, Progress) else target)
        call_host(context, Exit.leave, entry, kind=type(None))
    else:
        enter, leave = (special_method(context, manager, name) for name in ("__enter__", "__exit__"))
        if enter is None or leave is None:
            raise Unsupported("this context manager may act on an exception, which compiled code cannot show it")
        target = context.call(enter)
        with left_to_python(context, any_exception, "the context manager's `__exit__`"):
            run(target)
        context.call(leave, None, None, None)


def _is_file(manager: Any) -> bool:
    return issubclass(type_of(manager) or object, io.IOBase)


def _is_indifferent(manager: Any) -> bool:
    kind = type_of(manager) or object
    is_bar = kind.__module__.startswith("tqdm.")
    return issubclass(kind, _INDIFFERENT) or (isinstance(manager, Live) and is_bar) or kind.__module__ == "_thread"
