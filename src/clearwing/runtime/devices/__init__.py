"""Runs kernels on OpenCL and CUDA devices."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

import numpy as np

from clearwing.runtime.devices.arrays import DeviceArray

Bytes = np.ndarray[Any, np.dtype[np.uint8]]


class NoDevice(RuntimeError):
    """A device is not there. The message says how to get it."""


class Device(Protocol):
    name: str
    largest_group: int
    local_bytes: int

    def load(self, code: bytes, name: str) -> Any:
        """A kernel, ready to launch. Raises `Unsupported` if it needs something that the device lacks."""

    def largest_group_of(self, kernel: Any) -> int: ...

    def using(self, arrays: Sequence[DeviceArray]) -> AbstractContextManager[None]:
        """Waits for the work on the arrays. The methods below are called within, and their buffers last to its end."""

    def allocate(self, size: int) -> Any: ...

    def upload(self, buffer: Any, offset: int, source: Bytes) -> None: ...

    def download(self, buffer: Any, offset: int, target: Bytes) -> None: ...

    def run(
        self,
        kernel: Any,
        shape: tuple[int, ...],
        group: tuple[int, ...] | None,
        arguments: Sequence[Any],
        local_bytes: Sequence[int],
    ) -> None:
        """Launches a kernel on buffers and NumPy scalars, and waits for it."""
