"""Kernels as plain Python, with every access to memory watched."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from clearwing.driver.settings import CacheInfo
from clearwing.kernels.devices import LARGEST_GROUP
from clearwing.kernels.launch import Kernel
from clearwing.kernels.primitives import LocalAccessor
from clearwing.kernels.simulator.groups import simulate
from clearwing.kernels.spaces import NdRange, Space, require_group_fits


def describe() -> list[str]:
    return ["plain Python, for debugging"]


@dataclass(frozen=True)
class Launcher:
    kernel: Kernel
    device: str
    number: None

    def prepare(self, space: Space, args: Sequence[Any]) -> Callable[[], None]:
        require_group_fits(space, LARGEST_GROUP, "the simulator")
        if not isinstance(space, NdRange) and any(isinstance(argument, LocalAccessor) for argument in args):
            raise TypeError("local memory belongs to a work-group: launch the kernel over an `NdRange`")
        return functools.partial(simulate, self.kernel.py_func, space, args)

    def info(self) -> CacheInfo:
        return CacheInfo()
