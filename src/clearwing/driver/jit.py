"""The decorator, and the object that it returns. Nothing here imports the compiler before the first call."""

from __future__ import annotations

import functools
import importlib
import inspect
import itertools
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, Self, TypedDict, TypeVar, Unpack, overload

from clearwing.driver import pickling, workers
from clearwing.driver.settings import CacheInfo, Observer, Settings
from clearwing.support.locks import COMPILER_LOCK
from clearwing.support.options import from_environment
from clearwing.support.python_runtime import collecting_rarely
from clearwing.support.wrappers import Compiled

if TYPE_CHECKING:
    from clearwing.driver.dispatch import Dispatcher

Parameters = ParamSpec("Parameters")
Rest = ParamSpec("Rest")
Result = TypeVar("Result", covariant=True)
Returned = TypeVar("Returned")

WATCHERS: list[Callable[[Any, tuple[Any, ...], dict[str, Any]], None]] = []
"""Each is shown, beforehand, every call of the functions that are jitted while it is here."""


class Jitted(Compiled, Generic[Parameters, Result]):
    """A function that is compiled for each kind of call that it receives."""

    # `__call__` is a slot, so that a call goes straight to whatever it holds: once warm, the native entry.
    __slots__ = ("__call__", "__dict__", "__weakref__", "_dispatcher", "_portable", "py_func", "settings")
    py_func: Callable[Parameters, Result]

    def __init__(self, function: Callable[Parameters, Result], settings: Settings) -> None:
        functools.update_wrapper(self, function, updated=("__dict__",) if isinstance(function, FunctionType) else ())
        self.py_func = function
        self.settings = settings
        self._portable: FunctionType | None = None
        self.cache_clear()

    if TYPE_CHECKING:

        def __call__(self, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Result: ...

    def cache_info(self) -> CacheInfo:
        """Counts of `hits`, `misses`, `compiles`, `disk_hits` and `fallbacks`, and the `size` of the memory cache."""
        return self._dispatcher.info() if self._dispatcher else CacheInfo()

    def cache_clear(self) -> None:
        """Forgets the compiled code in memory, and resets the counts. The disk cache stays."""
        self._dispatcher: Dispatcher | None = None
        self._install(self._first_call)

    @property
    def dispatcher(self) -> Dispatcher:
        if self._dispatcher is None:
            with COMPILER_LOCK, collecting_rarely(), self._head_start():
                dispatch = importlib.import_module("clearwing.driver.dispatch")
                self._dispatcher = self._dispatcher or dispatch.Dispatcher(self.py_func, self.settings, self._install)
        return self._dispatcher

    def _head_start(self) -> AbstractContextManager[None]:
        if self.settings.backend != "native":
            return nullcontext()
        head_start = importlib.import_module("clearwing.runtime.head_start")
        return head_start.compiling_runtime(self.settings.options().cache)  # type: ignore[no-any-return]

    def _first_call(self, /, *args: Any, **kwargs: Any) -> Any:
        if self.settings.options().disable:
            return self.py_func(*args, **kwargs)
        return self.dispatcher.entry(*args, **kwargs)

    def _call_copy(self, calls: Iterator[int], /, *args: Any, **kwargs: Any) -> Any:
        """Each task of a Dask worker brings its own copy of a function, which borrows the code of an equal one."""
        may_borrow = workers.in_worker_task() and next(calls) < workers.MOST_BORROWED_CALLS
        if may_borrow and (first := workers.first_copy(self)) is not self:
            self._dispatcher = first.dispatcher
        elif self._dispatcher is None or self._dispatcher.publish != self._install:
            self.cache_clear()
        return self._first_call(*args, **kwargs)

    def _install(self, entry: Callable[..., Any]) -> None:
        object.__setattr__(self, "__call__", functools.partial(self._watched, entry) if WATCHERS else entry)

    def _watched(self, entry: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        for watcher in WATCHERS:
            watcher(self, args, kwargs)
        return entry(*args, **kwargs)

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...

    @overload
    def __get__(
        self: Jitted[Concatenate[Any, Rest], Returned], instance: object, owner: type | None = None
    ) -> Callable[Rest, Returned]: ...

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        binds = instance is not None and hasattr(type(self.py_func), "__get__") and not inspect.ismethod(self.py_func)
        return MethodType(self, instance) if binds else self

    @property
    def __signature__(self) -> inspect.Signature:
        return inspect.signature(self.py_func)

    def __repr__(self) -> str:
        return f"<jitted {getattr(self, '__qualname__', None) or repr(self.py_func)}>"

    @property
    def portable_func(self) -> Any:
        """What is pickled in place of `py_func`."""
        if not isinstance(self.py_func, FunctionType) or _named_like(self.py_func) is not self:
            return self.py_func
        self._portable = self._portable or pickling.portable_copy(self.py_func)
        return self._portable

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self.portable_func, self.settings, pickling.Sources.of(self.py_func))

    def __deepcopy__(self, memo: object = None) -> Self:
        return self

    __copy__ = __deepcopy__


def _named_like(function: FunctionType) -> Any:
    """What the function's module has under the function's name."""
    found: Any = sys.modules.get(function.__module__)
    for part in function.__qualname__.removesuffix(pickling.SUFFIX).split("."):
        found = getattr(found, part, None)
    return found


def _unpickle(function: Any, settings: Settings, sources: pickling.Sources) -> Any:
    if isinstance(function, FunctionType) and function.__qualname__.endswith(pickling.SUFFIX):
        original = _named_like(function)
        if isinstance(original, Jitted) and original._portable is function:
            return original
        function.__qualname__ = function.__qualname__.removesuffix(pickling.SUFFIX)
    sources.install(function)
    copy = Jitted(function, settings)
    copy._install(functools.partial(copy._call_copy, itertools.count()))
    return copy


class JitOptions(TypedDict, total=False):
    backend: str
    math: str | None
    strict: bool
    cache: bool | None
    debug: bool | None
    xla_options: Mapping[str, Any] | None
    on_traced: Observer | None
    on_optimized: Observer | None


@overload
def jit(fn: Callable[Parameters, Returned], **options: Unpack[JitOptions]) -> Jitted[Parameters, Returned]: ...


@overload
def jit(
    fn: None = None, **options: Unpack[JitOptions]
) -> Callable[[Callable[Parameters, Returned]], Jitted[Parameters, Returned]]: ...


def jit(
    fn: Any = None,
    *,
    backend: str = "native",
    math: str | None = None,
    strict: bool = False,
    cache: bool | None = None,
    debug: bool | None = None,
    xla_options: Mapping[str, Any] | None = None,
    on_traced: Observer | None = None,
    on_optimized: Observer | None = None,
) -> Any:
    """Compiles a NumPy function when it is called. Use it as `@jit`, `@jit(...)` or `jit(fn, ...)`.

    Args:
        backend: What runs the program.
        math: "exact", "default" or "fast": how far arithmetic may depart from the order written.
        strict: Raise `Unsupported` for what cannot be compiled, rather than warn and run it as plain Python.
        cache: Whether to use the disk cache.
        debug: Emit line tables for debuggers and profilers. This skips the disk cache.
        xla_options: Options for XLA's compiler.
        on_traced: Called with the printable program after capture, once for each compile.
        on_optimized: The same, after optimisation.

    `math`, `cache` and `debug` follow `clearwing.options` unless they are given.
    """
    settings = Settings(backend, math, strict, cache, debug, xla_options, on_traced, on_optimized)
    return functools.partial(_wrap, settings=settings) if fn is None else _wrap(fn, settings)


def _wrap(function: Any, settings: Settings) -> Any:
    if isinstance(function, staticmethod | classmethod):
        return type(function)(_wrap(function.__func__, settings))
    if isinstance(function, Jitted):
        function = function.py_func
    if not callable(function):
        raise TypeError(f"`jit` takes a function, and its options by keyword, not {function!r}")
    if from_environment().disable and isinstance(function, FunctionType):
        vars(function).update(py_func=function, cache_info=CacheInfo, cache_clear=_nothing_to_clear)
        return function
    return Jitted(function, settings)


def _nothing_to_clear() -> None:
    """The `cache_clear` of a function that `CLEARWING_DISABLE` has left plain."""
