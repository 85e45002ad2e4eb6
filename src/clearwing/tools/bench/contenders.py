"""The ways to run an unmodified NumPy function: as it is, with Clearwing, and with other compilers."""

from __future__ import annotations

import importlib
import importlib.util
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np

import clearwing as cw
from clearwing.tools.scripts import Call, UsageError


@dataclass(frozen=True)
class Runner:
    """What is timed, and the untimed step that puts the arguments where it wants them."""

    run: Callable[..., Any]
    place: Callable[[Any], Any] = lambda arguments: arguments


@dataclass(frozen=True)
class Contender:
    """One column of a benchmark. `prepare` is pickled, and runs in the measuring process."""

    name: str
    label: str
    prepare: Callable[[Call], Runner]
    needs: tuple[str, ...] = ()
    is_clearwing: bool = False
    fuses_arithmetic: bool = False

    @property
    def installed(self) -> bool:
        return all(importlib.util.find_spec(package) for package in self.needs)


def _plain(call: Call) -> Runner:
    return Runner(call.function)


def _clearwing(call: Call, **options: Any) -> Runner:
    return Runner(cw.jit(call.function, strict=True, **options))


def _numba(call: Call) -> Runner:
    """`njit` on the function and on its helpers."""
    return Runner(_rebuild(call.function, wrap=importlib.import_module("numba").njit))


def _jax(call: Call) -> Runner:
    """`jax.jit` with `jax.numpy` for NumPy, 64-bit types, static integers, and the inputs already on the device."""
    jax = importlib.import_module("jax")
    jax.config.update("jax_enable_x64", True)
    compiled = jax.jit(
        _rebuild(call.function, numpy=jax.numpy),
        static_argnums=[index for index, value in enumerate(call.args) if isinstance(value, int | str)],
        static_argnames=[name for name, value in call.kwargs.items() if isinstance(value, int | str)],
    )

    def to_device(value: Any) -> Any:
        return jax.device_put(value).block_until_ready() if isinstance(value, np.ndarray) else value

    return Runner(
        lambda *args, **kwargs: jax.block_until_ready(compiled(*args, **kwargs)), partial(jax.tree.map, to_device)
    )


def _rebuild(function: Any, wrap: Callable[[Any], Any] = lambda helper: helper, numpy: Any = np) -> Any:
    """Copy a function into a copy of its module, in which each function is wrapped and `numpy` stands for NumPy."""
    namespace: dict[str, Any] = {}

    def clone(original: FunctionType) -> Any:
        copy = FunctionType(original.__code__, namespace, None, original.__defaults__, original.__closure__)
        copy.__kwdefaults__ = original.__kwdefaults__
        return wrap(copy)

    namespace.update(function.__globals__)
    for name, value in function.__globals__.items():
        helper = getattr(value, "py_func", value) if callable(value) else None
        if value is np:
            namespace[name] = numpy
        elif isinstance(helper, FunctionType) and helper.__globals__ is function.__globals__:
            namespace[name] = clone(helper)
    return clone(function)


NUMPY = Contender("numpy", "NumPy", _plain)
CLEARWING = Contender("clearwing", "Clearwing", _clearwing, is_clearwing=True)
FAST = Contender("fast", "Clearwing fast", partial(_clearwing, math="fast"), is_clearwing=True, fuses_arithmetic=True)
XLA = Contender(
    "xla", "Clearwing XLA", partial(_clearwing, backend="xla"), ("jax",), is_clearwing=True, fuses_arithmetic=True
)
NUMBA = Contender("numba", "Numba", _numba, ("numba",))
JAX = Contender("jax", "JAX", _jax, ("jax",), fuses_arithmetic=True)
CONTENDERS = {contender.name: contender for contender in (NUMPY, CLEARWING, FAST, XLA, NUMBA, JAX)}


def choose(names: Iterable[str] | None, known: Mapping[str, Contender] = CONTENDERS) -> list[Contender]:
    """Return the named contenders, or all that are installed. NumPy, the yardstick, always comes first."""
    if names is None:
        return [contender for contender in known.values() if contender.installed]
    chosen = {NUMPY.name: NUMPY}
    for name in names:
        if name not in known:
            raise UsageError(f"no contender is called {name!r}; choose from {', '.join(known)}")
        if not known[name].installed:
            raise UsageError(f"the contender {name!r} needs: pip install {' '.join(known[name].needs)}")
        chosen[name] = known[name]
    return list(chosen.values())
