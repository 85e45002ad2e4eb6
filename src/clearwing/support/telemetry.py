"""OpenTelemetry spans around compilations. Without an SDK they do nothing, and a warm call never gets here."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Annotate = Callable[[str, str | int | float | bool], None]


@contextmanager
def telemetry_span(name: str, **attributes: str | int | float | bool) -> Iterator[Annotate]:
    """Opens the span `clearwing.<name>`, and gives a function that adds an attribute to it."""
    # Whoever listens has imported the API already, and everyone else is spared the import.
    trace = sys.modules.get("opentelemetry.trace")
    if trace is None:
        yield lambda key, value: None
        return
    with trace.get_tracer("clearwing").start_as_current_span(f"clearwing.{name}") as span:

        def annotate(key: str, value: str | int | float | bool) -> None:
            span.set_attribute(f"clearwing.{key}", value)

        for key, value in attributes.items():
            annotate(key, value)
        yield annotate
