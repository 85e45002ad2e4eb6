"""What the compiler's own decorators return, as the stages below the driver see it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any


class Compiled:
    """A callable that means the same as `py_func`, so that capture may inline that instead."""

    __slots__ = ()
    py_func: Callable[..., Any]

    if TYPE_CHECKING:

        def __call__(self, *args: Any, **kwargs: Any) -> Any: ...


class Staged(Compiled):
    """A `Compiled` that adds its own nodes to the graph when capture meets a call of it."""

    __slots__ = ()

    def stage(self, context: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        raise NotImplementedError


class Native:
    """An object that holds traced values, whose attributes and methods capture runs as they are."""

    __slots__ = ()
