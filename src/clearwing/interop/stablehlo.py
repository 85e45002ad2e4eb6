"""`trace` and `to_jax`, which cost nothing to import and say so in one line when their extra is missing."""

from __future__ import annotations

import functools
import importlib
import importlib.util
from collections.abc import Callable
from typing import Any

from clearwing.driver.backends import BACKENDS, MissingExtra


def _calling(module: str, fn: Callable[..., Any]) -> Callable[..., Any]:
    if not callable(fn):
        raise TypeError(f"expected a function, not {fn!r}")
    call = importlib.import_module(f"{__package__}.{module}").call

    @functools.wraps(fn, updated=())
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return call(fn, args, kwargs)

    return wrapper


def trace(fn: Callable[..., Any]) -> Callable[..., tuple[Any, Any]]:
    """Makes a function that takes `fn`'s arguments, and gives an xDSL `FuncOp` and the `PyTreeSpec` of the result.

    The op holds StableHLO. Its parameters are the arrays, NumPy scalars, floats and complex numbers among
    `optree.tree_leaves((args, kwargs))`, and its results are the leaves of `fn`'s result. All else is a constant.
    """
    if importlib.util.find_spec("xdsl") is None:
        raise MissingExtra("this needs xdsl: install it with `pip install 'clearwing[xla]'`")
    return _calling("to_xdsl", fn)


def to_jax(fn: Callable[..., Any]) -> Callable[..., Any]:
    """Makes a function of JAX arrays from a NumPy one. Under `jax.jit` it becomes part of the surrounding module.

    It cannot be differentiated, and must not write to its arguments.
    """
    BACKENDS["xla"].load()
    return _calling("to_primitive", fn)
