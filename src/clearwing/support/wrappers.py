"""What the compiler's own decorators return, as the stages below the driver see it."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any


class Compiled:
    """A callable that means the same as `py_func`, so that capture may inline that instead."""

    __slots__ = ()
    py_func: Callable[..., Any]

    if TYPE_CHECKING:

        def __call__(self, *args: Any, **kwargs: Any) -> Any: ...
