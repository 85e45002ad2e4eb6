"""The table from NumPy's and Python's own callables to their implementations on traced values."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from clearwing.support.errors import Unsupported

Function = TypeVar("Function", bound=Callable[..., Any])

_TABLE: dict[Any, Callable[..., Any]] = {}


class NotNative(Unsupported):
    """These arguments have no native implementation. Nothing has been written, so a host call can stand in."""


def implements(*originals: Any) -> Callable[[Function], Function]:
    """Registers a function that takes what the originals take, with traced values anywhere."""

    def register(function: Function) -> Function:
        for original in originals:
            assert original not in _TABLE, f"{original} has two implementations"
            _TABLE[original] = refusing_other_arguments(function, original)
        return function

    return register


def method(name: str) -> Any:
    """What `implements` takes for a method or an attribute of arrays. The array is the first argument."""
    return getattr(np.ndarray, name)


def setter(name: str) -> Any:
    """What `implements` takes for an assignment to an attribute of arrays."""
    return method(name).__set__


def lookup(original: Any) -> Callable[..., Any] | None:
    """The implementation of a callable, which may still raise `NotNative`, or None."""
    try:
        return _TABLE.get(original)
    except TypeError:
        return None


def call(original: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """Traces a call, whether or not any argument is traced."""
    function = _TABLE.get(original)
    if function is None:
        raise NotNative(f"`{_name(original)}` has no native implementation")
    return function(*arguments, **keywords)


def _name(original: Any) -> str:
    return str(getattr(original, "__name__", original))


def refusing_other_arguments(function: Callable[..., Any], original: Any) -> Callable[..., Any]:
    @functools.wraps(function)
    def checked(*arguments: Any, **keywords: Any) -> Any:
        try:
            return function(*arguments, **keywords)
        except TypeError as error:
            # With no frame below this one, the arguments did not fit the signature.
            if error.__traceback__ is not None and error.__traceback__.tb_next is None:
                raise NotNative(f"`{_name(original)}` has no native implementation for these arguments") from error
            raise

    return checked
