"""The open list of passes, and `source_maps`, which runs those that match a pattern."""

from __future__ import annotations

import functools
import importlib
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from types import MethodType
from typing import Any

from clearwing.driver.backends import MissingExtra
from clearwing.support.errors import Unsupported
from clearwing.support.wrappers import Compiled
from clearwing.tools.sourcemaps.maps import SourceMapDump

EVERY_PASS = ".*"

Invocation = tuple[Any, Sequence[Any], Mapping[str, Any]]


class NotApplicable(Unsupported):
    """A pass has nothing to show for this kind of function. Only a pattern that asks for the pass sees this."""


@dataclass(frozen=True)
class Pass:
    """A stage that has a source map.

    `compile_fn(work_dir, fn, args, kwargs, **options)` gives any result, and runs once for all the passes that share
    it. `generate_dump(result, **options)` makes a `SourceMapDump` of that.
    """

    name: str
    compile_fn: Callable[..., Any]
    generate_dump: Callable[..., SourceMapDump]


@functools.cache
def _registry() -> dict[str, Pass]:
    return {own.name: own for own in importlib.import_module(f"{__package__}.passes").PASSES}


def register_pass(p: Pass) -> None:
    """Adds a pass to those of `source_maps`, `explain` and `clearwing dump`."""
    if not isinstance(p, Pass):
        raise TypeError(f"expected a `Pass`, not {p!r}")
    if p.name in _registry():
        raise ValueError(f"there is a pass named {p.name!r} already")
    _registry()[p.name] = p


def all_passes() -> list[Pass]:
    """Every pass: Clearwing's in the order of its stages, and then the registered ones."""
    return list(_registry().values())


def filter_passes(regex: str) -> list[Pass]:
    """The passes whose names start with a match of `regex`. If there are none, the `ValueError` lists the names."""
    try:
        pattern = re.compile(regex)
    except (re.error, TypeError) as error:
        raise ValueError(f"{regex!r} is not a regular expression: {error}") from None
    if found := [candidate for candidate in all_passes() if pattern.match(candidate.name)]:
        return found
    raise ValueError(f"no pass matches {regex!r}: the passes are {', '.join(_registry())}")


def source_maps(fn: Any, passes: str = EVERY_PASS, **options: Any) -> Callable[..., list[SourceMapDump]]:
    """Makes a function that takes `fn`'s arguments, and gives a dump of each pass whose name matches `passes`.

    It compiles `fn`, which is plain or jitted, and does not run it. `options` are those of `jit`. The default
    pattern leaves out the passes that do not apply or whose extra is missing, and any other raises an error for them.
    """
    filter_passes(passes)

    def wrapper(*args: Any, **kwargs: Any) -> list[SourceMapDump]:
        return run_passes(passes, unbound(fn, args, kwargs), options)

    return wrapper


def unbound(fn: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Invocation:
    """A call of a jitted method as one of its function, which has the settings and the variants."""
    if isinstance(fn, MethodType) and isinstance(fn.__func__, Compiled):
        return fn.__func__, (fn.__self__, *args), kwargs
    return fn, args, kwargs


def run_passes(
    pattern: str,
    call: Invocation,
    options: Mapping[str, Any],
    compiled: Iterable[tuple[Callable[..., Any], Any]] = (),
) -> list[SourceMapDump]:
    """`compiled` pairs each `compile_fn` that has been run already with its result."""
    results, dumps = dict(compiled), []
    skipped: list[Exception] = []
    tempfile, pathlib = map(importlib.import_module, ("tempfile", "pathlib"))  # A quarter of the time of our import.
    with tempfile.TemporaryDirectory(prefix="clearwing-") as folder:
        for chosen in filter_passes(pattern):
            try:
                if chosen.compile_fn not in results:
                    work_dir = pathlib.Path(tempfile.mkdtemp(dir=folder))
                    results[chosen.compile_fn] = chosen.compile_fn(work_dir, *call, **options)
                dumps.append(chosen.generate_dump(results[chosen.compile_fn], **options))
            except (MissingExtra, NotApplicable) as error:
                if pattern != EVERY_PASS:
                    raise
                skipped.append(error)
    if not dumps:
        raise skipped[0]
    return dumps
