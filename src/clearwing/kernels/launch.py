"""The `kernel` decorator, and the two ways to launch one."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable, Iterable
from types import FunctionType
from typing import TYPE_CHECKING, Any

from clearwing.driver.settings import CacheInfo, Settings
from clearwing.kernels.spaces import Space, require_valid

if TYPE_CHECKING:
    from clearwing.kernels.devices import Launcher
    from clearwing.kernels.events import Event


class Kernel:
    """A function that runs once for each work-item. `entries` has what takes the next launch on each device."""

    def __init__(self, function: FunctionType, settings: Settings) -> None:
        functools.update_wrapper(self, function)
        self.py_func, self.settings = function, settings
        self.cache_clear()

    def cache_info(self) -> CacheInfo:
        """The counts of a jitted function, over all devices."""
        return CacheInfo(*map(sum, zip(*(launcher.info() for launcher in self._launchers.values()))))

    def cache_clear(self) -> None:
        self._launchers: dict[str, Launcher] = {}
        self.entries: dict[str, Callable[..., None]] = {}

    def launcher(self, device: str) -> Launcher:
        if not isinstance(device, str) or device not in self._launchers:
            made = importlib.import_module("clearwing.kernels.devices").launcher_for(self, device)
            self._launchers.setdefault(device, made)
        return self._launchers[device]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        name = self.py_func.__name__
        raise TypeError(f"`{name}` is a kernel: launch it with `call_kernel({name}, Range(n), ...)`")

    def __repr__(self) -> str:
        return f"<kernel {self.py_func.__name__}>"


def kernel(fn: Any = None, *, math: str | None = None, debug: bool | None = None, cache: bool | None = None) -> Any:
    """Makes a kernel of a function whose first parameter is the work-item. The options are those of `jit`."""
    settings = Settings(math=math, strict=True, cache=cache, debug=debug)

    def wrap(function: Any) -> Kernel:
        if not isinstance(function, FunctionType):
            raise TypeError(f"`kernel` takes a Python function, and its options by keyword, not {function!r}")
        return Kernel(function, settings)

    return wrap if fn is None else wrap(fn)


def call_kernel(kernel: Kernel, space: Space, *args: Any, device: str = "cpu") -> None:
    """Runs a kernel once for each work-item of a `Range` or an `NdRange`, and waits for all of them.

    `device` is "cpu", "simulator", "opencl" or "cuda". `clearwing devices` lists those of this machine.
    """
    try:
        entry = kernel.entries[device] if space.runs else None
    except (AttributeError, KeyError, TypeError):
        entry = None
    if entry is None:
        _prepared(kernel, space, args, device)()
    else:
        entry(space, *args)


def call_kernel_async(
    kernel: Kernel, space: Space, *args: Any, device: str = "cpu", depends_on: Iterable[Any] = ()
) -> Event:
    """Like `call_kernel`, but returns an event as soon as the kernel is compiled.

    The launch starts once the events that it `depends_on`, and the device's earlier asynchronous launches, are done.
    """
    submit: Callable[..., Event] = importlib.import_module("clearwing.kernels.events").submit
    return submit(device, _prepared(kernel, space, args, device), depends_on)


def _prepared(kernel: Kernel, space: Space, args: tuple[Any, ...], device: str) -> Callable[[], None]:
    if not isinstance(kernel, Kernel):
        raise TypeError(f"{kernel!r} is not a kernel: decorate it with `@kernel`")
    require_valid(space)
    launcher = kernel.launcher(device)
    return launcher.prepare(space, args) if space.runs else lambda: None
