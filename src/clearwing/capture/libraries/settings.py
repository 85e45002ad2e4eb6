"""The global state of libraries: scikit-learn's configuration, and the global random generators."""

from __future__ import annotations

import contextlib
import os
import random
import sys
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from clearwing.array.registry import NotNative
from clearwing.array.traced import concrete
from clearwing.capture.context import Context, Keywords
from clearwing.capture.libraries.table import SCIKIT_LEARN, SCIPY, Library
from clearwing.capture.managers import Manager
from clearwing.capture.natives import natively
from clearwing.ir import ops
from clearwing.ir.graph import walk
from clearwing.support.errors import Unsupported

_ADVICE = "Set the environment variable `SCIPY_ARRAY_API=1` before SciPy or scikit-learn is imported."


def is_configuration(function: Any) -> bool:
    return function is getattr(sys.modules.get("sklearn"), "config_context", ...)


def _configuration() -> str:
    return repr(sys.modules["sklearn"].get_config())


def configured(context: Context, function: Any, keywords: Keywords) -> Manager:
    """`sklearn.config_context`, which holds while its block is captured."""
    context.boundary.computed(_configuration)
    settings = {name: concrete(value) for name, value in keywords.items()}

    @contextlib.contextmanager
    def entered() -> Iterator[None]:
        nodes = context.builder.blocks[-1].nodes
        start = len(nodes)
        with contextlib.ExitStack() as stack:
            natively(lambda: stack.enter_context(function(**settings)))
            yield
        emitted = walk(nodes[start:])
        # On NumPy's arrays, the dispatch alone changes no answer.
        if settings.keys() - {"array_api_dispatch"} and any(
            isinstance(n.op, ops.Call) and n.op.effects for n in emitted
        ):
            raise Unsupported("a host call within `sklearn.config_context` would not see its settings")

    return Manager(entered())


def require_array_api(library: Library, function: Any, has_arrays: bool) -> None:
    """Says what is missing where the environment variable alone keeps a call from compiling."""
    if library not in (SCIKIT_LEARN, SCIPY) or _is_enabled():
        return
    is_documented = library is SCIKIT_LEARN or "SCIPY_ARRAY_API" in (function.__doc__ or "")
    if is_documented and (has_arrays or isinstance(function, type)):
        raise Unsupported(f"`{function.__qualname__}` is compiled only if `SCIPY_ARRAY_API` is set", advice=_ADVICE)
    raise NotNative(f"`{function.__qualname__}` takes only real arrays")


def _is_enabled() -> bool:
    """SciPy reads the variable once, when it is imported."""
    as_imported = getattr(sys.modules.get("scipy._lib._array_api"), "SCIPY_ARRAY_API", True)
    return os.environ.get("SCIPY_ARRAY_API") == "1" and bool(as_imported)


@contextlib.contextmanager
def running(context: Context, library: Library) -> Iterator[None]:
    """Lets a library take tracers, and refuses it if it draws from a global generator."""
    numpy_state, python_state = np.random.get_state(legacy=False), random.getstate()
    with contextlib.ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", r"(?s).*clearwing\.array\.namespace")
        if library is SCIKIT_LEARN:
            context.boundary.computed(_configuration)
            stack.enter_context(sys.modules["sklearn"].config_context(array_api_dispatch=True))
        try:
            yield
        finally:
            if not _is_equal(np.random.get_state(legacy=False), numpy_state) or random.getstate() != python_state:
                np.random.set_state(numpy_state)
                random.setstate(python_state)
                raise NotNative("the library draws from a global random generator", advice="Give it a seed.")


def _is_equal(left: Any, right: Any) -> bool:
    if isinstance(left, dict):
        return all(_is_equal(left[key], right[key]) for key in left)
    return np.array_equal(left, right)
