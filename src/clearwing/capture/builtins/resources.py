"""Files, progress bars and context managers."""

from __future__ import annotations

import contextlib
import functools
import io
import itertools
import operator
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from clearwing.array.tracer import Tracer
from clearwing.capture.builtins.aggregates import length
from clearwing.capture.builtins.iterators import range_of
from clearwing.capture.builtins.table import HANDLERS
from clearwing.capture.containers import CONTAINERS
from clearwing.capture.context import Context
from clearwing.capture.effects import CATCHING_ADVICE
from clearwing.capture.host import HostCall, call_host
from clearwing.capture.iteration import Progress
from clearwing.capture.lists import made
from clearwing.capture.managers import Manager, error_state
from clearwing.capture.sequences import Generator, Iterator, Sequence, make_range
from clearwing.support.errors import Unsupported


def _host_object(original: Any, kind: type) -> Callable[..., Any]:
    return lambda context, /, *given, **named: HostCall(context, original, given, named, True).result(kind)


def _error_settings(original: Any, context: Context, /, *given: Any, **named: Any) -> Any:
    """`np.seterr` or `np.geterr`, whose result has known keys so that it can be passed back."""
    if any(isinstance(setting, str) and setting not in ("ignore", "warn") for setting in (*given, *named.values())):
        raise Unsupported("`np.seterr` asks for floating-point errors to be acted on", advice=CATCHING_ADVICE)
    old = HostCall(context, original, given, named, True).result(dict)
    return made(context, {kind: call_host(context, operator.getitem, old, kind, kind=str) for kind in np.geterr()})


HANDLERS.update(
    {
        np.seterr: functools.partial(_error_settings, np.seterr),
        np.geterr: functools.partial(_error_settings, np.geterr),
        np.errstate: error_state,
        contextlib.nullcontext: lambda context, result=None: Manager(contextlib.nullcontext(result)),
        open: _host_object(open, io.IOBase),
        warnings.catch_warnings: _host_object(warnings.catch_warnings, warnings.catch_warnings),
    }
)


def progress_bar(context: Context, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """A call of `tqdm` or `trange`. The bar counts on the host, and the loop gets its items from here."""
    if function.__name__ == "trange":
        items = range_of(context, *arguments)
    elif arguments and isinstance(arguments[0], (*CONTAINERS, Tracer, Sequence, Iterator, Generator)):
        items = arguments[0]
        is_sized = not isinstance(items, Iterator | Generator)
        counted = (
            make_range(context, length(context, items)) if is_sized else call_host(context, itertools.repeat, None)
        )
        arguments = (counted, *arguments[1:])
    else:
        bar = HostCall(context, function, arguments, keywords, True).result(None)
        return bar if arguments or "iterable" in keywords else Progress(bar, None)
    return Progress(HostCall(context, function, arguments, keywords, True).result(None), items)
