"""Device functions: the decorator, and the choice of a signature. `specialise` compiles them."""

from __future__ import annotations

import functools
import importlib
import inspect
from collections.abc import Callable, Mapping, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from clearwing.driver.settings import CacheInfo, Settings
from clearwing.kernels.primitives import WORKER
from clearwing.kernels.signatures import ArgumentType, Signature, type_of
from clearwing.support.wrappers import Staged


class DeviceFunction(Staged):
    """A function of numbers and arrays that kernels, jitted functions and Python can call.

    With no `signatures` it is a template, which takes arguments of any types.
    """

    def __init__(self, function: FunctionType, signatures: Sequence[Signature], settings: Settings) -> None:
        functools.update_wrapper(self, function)
        self.py_func, self.name = function, function.__name__
        self.signatures, self.settings = tuple(signatures), settings
        self._parameters = inspect.signature(function)
        self.cache_clear()
        for signature in () if settings.options().disable else self.signatures:
            try:
                self._parameters.bind(*signature.parameters)
            except TypeError as error:
                raise TypeError(f"`{self.name}` cannot have the signature {signature}: {error}") from None
            self.specialisations.prepare(signature)

    @functools.cached_property
    def specialisations(self) -> Any:
        return importlib.import_module("clearwing.kernels.specialise").Specialisations(self)

    def cache_info(self) -> CacheInfo:
        """How many uses found a compiled form (`hits`) or had to make one (`misses`), and how many are kept."""
        return self.specialisations.info() if "specialisations" in vars(self) else CacheInfo()

    def cache_clear(self) -> None:
        vars(self).pop("specialisations", None)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        arguments = self.positional(args, kwargs)
        if WORKER.get() is not None or self.settings.options().disable:
            return self._interpret(arguments)
        types = [type_of(argument, type(argument)) for argument in arguments]
        signature = self.choose(types, map(type, arguments))
        if None in types:
            given = _listed(types, map(type, arguments))
            raise TypeError(f"`{self.name}` takes numbers and NumPy arrays from Python, but was given ({given})")
        return self.specialisations.run(signature, tuple(types), arguments)

    def stage(self, context: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        return importlib.import_module("clearwing.kernels.linking").stage_call(context, self, arguments, keywords)

    def positional(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Any, ...]:
        if not kwargs and len(args) == len(self._parameters.parameters):
            return tuple(args)
        bound = self._parameters.bind(*args, **kwargs)
        bound.apply_defaults()
        return bound.args

    def choose(self, types: Sequence[ArgumentType | None], kinds: Any) -> Signature | None:
        """The signature that has just these types, or None for a template. `kinds` are the arguments' Python types."""
        chosen = next((signature for signature in self.signatures if signature.admits(types)), None)
        if chosen is None and self.signatures:
            raise TypeError(
                f"`{self.name}` was given ({_listed(types, kinds)}), but offers only "
                f"{' and '.join(map(str, self.signatures))}. Arguments are never cast: convert them yourself."
            )
        return chosen

    def _interpret(self, arguments: Sequence[Any]) -> Any:
        """Runs the Python function, as the simulator does, with the types that compiled code would have."""
        kinds = [getattr(argument, "python_type", type(argument)) for argument in arguments]
        signature = self.choose(list(map(type_of, arguments, kinds)), kinds)
        if signature is None:
            return self.py_func(*arguments)
        pairs = zip(arguments, signature.parameters)
        result = self.py_func(*(value if kind.axes else kind.dtype.type(value) for value, kind in pairs))
        return None if signature.result is None else np.asarray(result).astype(signature.result)[()]

    def __repr__(self) -> str:
        return f"<device function {self.name}>"


def _listed(types: Sequence[ArgumentType | None], kinds: Any) -> str:
    return ", ".join(str(type_) if type_ else getattr(kind, "__name__", "object") for type_, kind in zip(types, kinds))


def func(fn: Any = None, *, debug: bool | None = None, cache: bool | None = None) -> Any:
    """Makes a device function. Use it as `@func`, `@func(...)`, `@func("float32(float32)")` or `@func([...])`.

    With signatures it is compiled at once, and takes exactly those types. Without, it is compiled for each set of
    argument types that it meets.

    Args:
        debug: Emit line tables for debuggers and profilers.
        cache: Whether to keep what is compiled, in memory and on disk.
    """
    settings = Settings(strict=True, cache=cache, debug=debug)
    if callable(fn):
        return _wrap(fn, (), settings)
    texts = [] if fn is None else fn if isinstance(fn, list | tuple) else [fn]
    signatures = [Signature.parse(text) for text in texts]
    if fn is not None and (not signatures or len({each.parameters for each in signatures}) < len(signatures)):
        raise ValueError(f"the signatures {fn!r} must be at least one, and differ in their parameters")
    return functools.partial(_wrap, signatures=signatures, settings=settings)


def _wrap(function: Callable[..., Any], signatures: Sequence[Signature], settings: Settings) -> DeviceFunction:
    if not isinstance(function, FunctionType):
        raise TypeError(f"`func` takes a Python function, not {function!r}")
    if function.__code__.co_kwonlyargcount or function.__code__.co_flags & inspect.CO_VARKEYWORDS:
        raise TypeError(f"`{function.__name__}` has keyword-only parameters, which a device function cannot have")
    return DeviceFunction(function, signatures, settings)
