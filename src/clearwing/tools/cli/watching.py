"""Runs a whole script for `explain` and `dump`, and examines the calls that it makes of jitted functions."""

from __future__ import annotations

import argparse
import itertools
import re
import sys
import threading
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path
from types import ModuleType
from typing import Any, Generic, TypeVar

import numpy as np

from clearwing.driver.backends import MissingExtra
from clearwing.driver.jit import WATCHERS
from clearwing.support.errors import Unsupported
from clearwing.support.options import current_options
from clearwing.support.tracebacks import is_own_file
from clearwing.tools.scripts import UsageError, run_as_main
from clearwing.tools.sourcemaps.registry import EVERY_PASS, filter_passes

Made = TypeVar("Made")
Examine = Callable[[Any, tuple[Any, ...], dict[str, Any]], Made]

_GROWTH = 2  # A function is examined again for a call this many times larger, so not often.


def add_script(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("script", type=Path, metavar="script.py", help="the script's own arguments follow --")
    parser.add_argument("--passes", default=EVERY_PASS, metavar="REGEX", help="the stages to include (default: all)")


def watch_script(options: argparse.Namespace, examine: Examine[Made]) -> tuple[dict[Any, Made], int]:
    """What `examine` made of each function's largest call, and 1 if it or the script failed, or else 0."""
    if not options.script.is_file():
        raise UsageError(f"no such script: {options.script}")
    if current_options().disable:
        raise UsageError("CLEARWING_DISABLE is set, so nothing would be compiled")
    watcher = _Watcher(examine)
    WATCHERS.append(watcher)
    try:
        succeeded = _run(options.script.resolve(), options.script_argv)
    finally:
        WATCHERS.remove(watcher)
    try:
        filter_passes(options.passes)  # Only now, since the script may register passes.
    except ValueError as error:
        raise UsageError(str(error)) from None
    for jitted, failure in watcher.failures.items():
        if isinstance(failure, MissingExtra):
            raise UsageError(str(failure))
        raised = f"`{_name(jitted)}`: {type(failure).__name__}: {failure}"
        print(failure if isinstance(failure, Unsupported) else raised, file=sys.stderr)
    if succeeded and not watcher.made and not watcher.failures:
        raise UsageError(f"{options.script.name} calls no jitted function; put `@cw.jit` on one, and call it")
    return watcher.made, int(not succeeded or bool(watcher.failures))


def file_name(name: str) -> str:
    return re.sub(r"\W+", "-", name).strip("-") or "function"


def file_names(functions: Iterable[Any]) -> dict[Any, str]:
    """A name for each function, which differs from the others even where case does not count."""
    names: dict[Any, str] = {}
    for function in functions:
        stem, taken = file_name(_name(function)), {name.casefold() for name in names.values()}
        candidates = itertools.chain([stem], (f"{stem}-{serial}" for serial in itertools.count(2)))
        names[function] = next(name for name in candidates if name.casefold() not in taken)
    return names


class _Watcher(Generic[Made]):
    """Looks before each call, while the arguments and the globals are as the call will find them."""

    def __init__(self, examine: Examine[Made]) -> None:
        self.examine = examine
        self.made: dict[Any, Made] = {}
        self.failures: dict[Any, Exception] = {}
        self.sizes: dict[Any, int] = {}
        self.busy = threading.Lock()  # Timing a function may call a jitted one, on the host.

    def __call__(self, jitted: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        size = sum(value.nbytes for value in (*args, *kwargs.values()) if isinstance(value, np.ndarray))
        if size <= _GROWTH * self.sizes.get(jitted, -1) or not self.busy.acquire(blocking=False):
            return
        self.sizes[jitted] = size
        try:
            self.made[jitted] = self.examine(jitted, args, kwargs)
            self.failures.pop(jitted, None)
        except Exception as error:  # The script must go on as it would have.
            if jitted not in self.made:
                self.failures[jitted] = error
        finally:
            self.busy.release()


def _run(script: Path, argv: Iterable[str]) -> bool:
    try:
        run_as_main(ModuleType("__main__"), script, argv)
    except SystemExit as stop:
        if stop.code:
            print(f"{script.name} exited ({stop.code})", file=sys.stderr)
        return not stop.code
    except Exception as error:
        frames = error.__traceback__
        while frames is not None and is_own_file(frames.tb_frame.f_code.co_filename):
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)
        return False
    return True


def _name(function: Any) -> str:
    return str(getattr(function, "__name__", "function"))
