"""The table from Python's own callables to the handlers that stand in for them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

Handler = TypeVar("Handler", bound=Callable[..., Any])

HANDLERS: dict[Any, Callable[..., Any]] = {}
"""Each takes the context, and then the call's own arguments."""

TAKES_VARIANTS: set[Any] = set()
"""The callables whose handlers need no branch on a variant argument first."""


def handles(*originals: Any, variants: bool = False) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        HANDLERS.update(dict.fromkeys(originals, handler))
        TAKES_VARIANTS.update(originals if variants else ())
        return handler

    return register


def interpreted(function: Callable[..., Any]) -> Callable[..., Any]:
    """The handler that interprets a function of the prelude."""
    return lambda context, /, *arguments, **keywords: context.call(function, *arguments, **keywords)
