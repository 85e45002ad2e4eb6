"""Arrays that have a shape and a dtype but no contents yet, and the modules that take over calls on them."""

from __future__ import annotations

import sys
from typing import Any

from clearwing.support.errors import Unsupported

HANDLERS = {("dask.array", "Array"): "clearwing.interop.dask"}
"""For each class, the module with `call(function, settings, args, kwargs)`. A library is never imported to ask."""


class LazyArray(Unsupported):
    """Capture has met a lazy array, so the call is one for the `handler`."""

    def __init__(self, name: str, handler: str) -> None:
        super().__init__(f"`{name}` is a lazy array")
        self.handler = handler


def handler_of(value: Any) -> str | None:
    for (module, name), handler in HANDLERS.items():
        if type(value) is getattr(sys.modules.get(module), name, None):
            return handler
    return None
