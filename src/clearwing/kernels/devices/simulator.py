"""Kernels as plain Python, with every access to memory watched."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from clearwing.driver.settings import CacheInfo
from clearwing.kernels.devices import LARGEST_GROUP
from clearwing.kernels.launch import Kernel
from clearwing.kernels.primitives import require_groups_for
from clearwing.kernels.simulator.groups import simulate
from clearwing.kernels.spaces import Space, require_group_fits


def describe() -> list[str]:
    return ["plain Python, for debugging"]


@dataclass(frozen=True)
class Launcher:
    kernel: Kernel
    device: str
    number: None

    def prepare(self, space: Space, args: Sequence[Any]) -> Callable[[], None]:
        require_group_fits(space, LARGEST_GROUP, "the simulator")
        require_groups_for(space, args)
        return functools.partial(simulate, self.kernel.py_func, space, args)

    def info(self) -> CacheInfo:
        return CacheInfo()
