"""One call into a library: on tracers if the library stays within the Array API, and otherwise on the host."""

from __future__ import annotations

import inspect
from collections.abc import Collection
from functools import partial
from types import MethodType
from typing import Any

from clearwing.array.registry import NotNative
from clearwing.array.traced import Traced
from clearwing.array.tracer import Tracer
from clearwing.capture.boundary import ProgramRaises
from clearwing.capture.context import Arguments, Context, Keywords
from clearwing.capture.libraries import objects, settings
from clearwing.capture.libraries.demands import LibraryTrace
from clearwing.capture.libraries.special import formula_of
from clearwing.capture.libraries.table import SEEDS, Library, library_of
from clearwing.capture.signals import NeedsUnrolling
from clearwing.capture.values import reachable
from clearwing.support.errors import Unsupported
from clearwing.support.frames import running_spans


def call_library(context: Context, function: Any, arguments: Arguments, keywords: Keywords) -> Any:
    """The result of a library's function, class or method, or `NotImplemented` to leave the call to the host."""
    if settings.is_configuration(function) and not arguments:
        return settings.configured(context, function, keywords)
    if (formula := formula_of(function, arguments, keywords)) is not None:
        return formula()
    library = library_of(function)
    if isinstance(function, MethodType) and objects.is_library_object(function.__self__):
        library = library_of(type(function.__self__))
        function, arguments = function.__func__, (function.__self__, *arguments)
    if library is None or context.site in context.lessons.host_calls:
        return NotImplemented
    try:
        with context.attempt():
            return _traced(context, library, function, arguments, keywords)
    except (NotNative, NeedsUnrolling):
        return NotImplemented


def _traced(context: Context, library: Library, function: Any, arguments: Arguments, keywords: Keywords) -> Any:
    given = objects.Arguments(context, library)
    try:
        objects.refuse_effectful_options(dict(keywords))
        arguments, keywords = given.prepared((tuple(arguments), dict(keywords)))
    except Unsupported as refusal:
        raise NotNative(refusal.reason) from None
    _refuse_departures(library, function, arguments, keywords)
    snapshot = objects.Snapshot([arguments, keywords])
    try:
        result = _run(context, library, function, arguments, keywords)
        made_earlier = [holder for holder in snapshot.holders if id(holder) in context.library_objects]
        result, _ = objects.adopted((result, made_earlier), given.stand_ins, {})
        made = list(reachable([result, made_earlier], lambda value: False))
    finally:
        changes = snapshot.undo()
    if {id(location.holder) for location in changes} & set(map(id, given.lent())):
        raise NotNative("the library changes an object that outlives the call")
    for location, value in changes.items():
        context.before_change(location)
        location.put(value)
    for value in filter(objects.is_library_object, made):
        context.library_objects.setdefault(id(value), (value, context.site))
    context.boundary.specialise(*given.sizes)
    return result


def _refuse_departures(library: Library, function: Any, arguments: Arguments, keywords: Keywords) -> None:
    """Refuses the calls in which a library would not do on tracers what it does on NumPy's arrays."""
    traced = [value for value in reachable([arguments, keywords], lambda value: False) if isinstance(value, Traced)]
    if not traced and not library.fixes_numbers:
        raise NotNative("a call on constants needs no tracers")
    settings.require_array_api(library, function, bool(traced))
    if any(name in _parameters(function) and keywords.get(name) is None for name in SEEDS):
        raise NotNative("the library draws fresh entropy")
    dtypes = {array.element for array in traced if isinstance(array, Tracer)}
    if function.__module__ == "sklearn.metrics.pairwise" and len(dtypes) > 1:
        raise NotNative("the library promotes these dtypes in another way for tracers")


def _parameters(function: Any) -> Collection[str]:
    try:
        return inspect.signature(function).parameters
    except ValueError:  # Older versions of NumPy give a ufunc no signature.
        return ()


def _run(context: Context, library: Library, function: Any, arguments: Arguments, keywords: Keywords) -> Any:
    trace = LibraryTrace(context, inspect.currentframe())
    located = context.builder.refining(partial(running_spans, trace.base))
    try:
        with settings.running(context, library), trace.active(), located:
            return trace.finish(function(*arguments, **keywords))
    except Exception as error:
        if isinstance(error, ValueError) and trace.has_seen_data and trace.refusal is None:
            raise ProgramRaises(repr(error)) from error
        raise NotNative(f"`{function.__qualname__}` does not stay within the Array API ({error})") from error
