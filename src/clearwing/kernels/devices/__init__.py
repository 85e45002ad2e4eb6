"""The table of devices. Each kind is a module here, imported on first use.

A module has a class `Launcher(kernel, device, number)`, and a function `describe()` that gives a line for each of the
machine's devices of that kind, or raises `NoDevice`.
"""

from __future__ import annotations

import importlib
import re
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from clearwing.driver.settings import CacheInfo
from clearwing.kernels.launch import Kernel
from clearwing.kernels.spaces import Space

KINDS = ("cpu", "simulator", "opencl", "cuda")
LARGEST_GROUP = 8192
"""The most work-items that a group may have on the CPU and in the simulator."""


class Launcher(Protocol):
    """Launches one kernel on one device."""

    def prepare(self, space: Space, args: Sequence[Any]) -> Callable[[], None]:
        """What runs a launch. Compiling, and the errors of a bad launch, come before it."""

    def info(self) -> CacheInfo: ...


def module_of(kind: str) -> Any:
    return importlib.import_module(f"{__name__}.{kind}")


def launcher_for(kernel: Kernel, device: object) -> Launcher:
    match = re.fullmatch(r"(cpu|simulator)|(opencl|cuda)(?::(\d+))?", device) if isinstance(device, str) else None
    if match is None:
        raise ValueError(
            f"there is no device {device!r}: it must be one of {', '.join(map(repr, KINDS))}, or have a number as "
            "'cuda:1' does. `clearwing devices` lists them."
        )
    launcher: Launcher = module_of(match[1] or match[2]).Launcher(kernel, device, match[3] and int(match[3]))
    return launcher
