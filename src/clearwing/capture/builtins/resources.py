"""Files, progress bars and context managers."""

from __future__ import annotations

import contextlib
import io
import itertools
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
from clearwing.capture.host import HostCall, call_host
from clearwing.capture.iteration import Progress
from clearwing.capture.managers import Manager, error_state
from clearwing.capture.sequences import Generator, Iterator, Sequence, make_range


def _host_object(original: Any, kind: type) -> Callable[..., Any]:
    return lambda context, /, *given, **named: HostCall(context, original, given, named, True).result(kind)


HANDLERS.update(
    {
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
