"""Raises what stops a compilation, for the callers that have no plain function to fall back to."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from clearwing.capture.boundary import ProgramRaises
from clearwing.driver.fallback import Report
from clearwing.support.errors import Unsupported
from clearwing.support.tracebacks import located


@contextmanager
def reporting(function: Any) -> Iterator[None]:
    """Gives a refusal the user's file and line, and an error of the function's own a traceback that ends there."""
    try:
        yield
    except Unsupported as refusal:
        raise Report(getattr(function, "py_func", function), refusal).error() from refusal.__cause__
    except ProgramRaises as signal:
        error = signal.__cause__ or ValueError(f"the function raises an error: {signal}")
        span = getattr(signal, "span", None)
        raise located(error.with_traceback(None), (span,) if span else ()) from None
