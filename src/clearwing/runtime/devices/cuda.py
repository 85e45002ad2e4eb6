"""CUDA devices, through the driver's own interface. Kernels run in the primary context, as CuPy's and PyTorch's do."""

from __future__ import annotations

import functools
import importlib
import math
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from clearwing.runtime.devices import Bytes, NoDevice
from clearwing.runtime.devices.arrays import DeviceArray
from clearwing.runtime.slots import data_address
from clearwing.support.frozen import frozen

_OLDEST = (7, 5)
_STATIC_SHARED_BYTES = 48 * 1024
_MOST_BLOCKS = 2**31 - 1


@functools.cache
def _driver() -> Any:
    try:
        driver = importlib.import_module("cuda.bindings.driver")
    except ImportError:
        raise NoDevice("CUDA needs cuda-bindings: install it with `pip install 'clearwing[cuda]'`") from None
    try:
        (status,) = driver.cuInit(0)
    except (RuntimeError, OSError):
        raise NoDevice("there is no CUDA driver. It needs an NVIDIA GPU, and comes with the driver of that.") from None
    if status != 0:
        raise NoDevice(f"there is no CUDA device: the driver says {status.name}")
    return driver


def _call(name: str, *arguments: Any) -> Any:
    status, *results = getattr(_driver(), name)(*arguments)
    if status != 0:
        raise (MemoryError if status.name.endswith("OUT_OF_MEMORY") else RuntimeError)(f"{name} gave {status.name}")
    return results[0] if results else None


def count() -> int:
    return int(_call("cuDeviceGetCount"))


def device_for(number: int | None, arrays: Sequence[DeviceArray]) -> CudaDevice:
    """Arrays that are on a device decide where the kernel runs."""
    homes = {_home(int(array.buffer)) for array in arrays if array.buffer} | ({number} if number is not None else set())
    if len(homes) > 1:
        raise ValueError(f"a launch and its arrays must be on one CUDA device, but are on {sorted(homes)}")
    return numbered(min(homes, default=0))


def _home(address: int) -> int:
    attribute = _driver().CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    return int(_call("cuPointerGetAttribute", attribute, address))


@functools.cache
def numbered(number: int) -> CudaDevice:
    if number >= count():
        raise NoDevice(f"there is no device 'cuda:{number}': this machine has {count()}, from 'cuda:0' on")
    return CudaDevice(number)


@frozen(eq=False)
class _Kernel:
    function: Any


class CudaDevice:
    """A buffer is its address, as a NumPy scalar."""

    def __init__(self, number: int) -> None:
        self.handle = _call("cuDeviceGet", number)
        self.name = "the CUDA device " + _call("cuDeviceGetName", 256, self.handle).partition(b"\0")[0].decode()
        self.capability = self._attribute("COMPUTE_CAPABILITY_MAJOR"), self._attribute("COMPUTE_CAPABILITY_MINOR")
        self.largest_group, self.local_bytes = self._attribute("MAX_THREADS_PER_BLOCK"), _STATIC_SHARED_BYTES
        self._launch = threading.local()

    def _attribute(self, name: str) -> int:
        attribute = getattr(_driver().CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(_call("cuDeviceGetAttribute", attribute, self.handle))

    @functools.cached_property
    def _context(self) -> Any:
        if self.capability < _OLDEST:
            raise NoDevice(f"{self.name} is too old: kernels need compute capability {_OLDEST[0]}.{_OLDEST[1]}")
        return _call("cuDevicePrimaryCtxRetain", self.handle)

    @contextmanager
    def _current(self) -> Iterator[None]:
        _call("cuCtxPushCurrent", self._context)
        try:
            yield
        finally:
            _driver().cuCtxPopCurrent()

    def load(self, code: bytes, name: str) -> _Kernel:
        with self._current():
            module = _call("cuModuleLoadData", code + b"\0")
            kernel = _Kernel(_call("cuModuleGetFunction", module, name.encode()))
        weakref.finalize(kernel, self._unload, module).atexit = False
        return kernel

    def _unload(self, module: Any) -> None:
        with self._current():
            _driver().cuModuleUnload(module)

    def largest_group_of(self, kernel: _Kernel) -> int:
        attribute = _driver().CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK
        with self._current():
            return int(_call("cuFuncGetAttribute", attribute, kernel.function))

    @contextmanager
    def using(self, arrays: Sequence[DeviceArray]) -> Iterator[None]:
        with self._current():
            if arrays:  # Not every library says which stream it has used.
                _call("cuCtxSynchronize")
            self._launch.buffers = []
            try:
                yield
            finally:
                for buffer in self._launch.buffers:
                    _driver().cuMemFree(buffer)

    def allocate(self, size: int) -> np.uint64:
        self._launch.buffers.append(_call("cuMemAlloc", size))
        return np.uint64(int(self._launch.buffers[-1]))

    def upload(self, buffer: np.uint64, offset: int, source: Bytes) -> None:
        _call("cuMemcpyHtoD", int(buffer) + offset, data_address(source), source.size)

    def download(self, buffer: np.uint64, offset: int, target: Bytes) -> None:
        _call("cuMemcpyDtoH", data_address(target), int(buffer) + offset, target.size)

    def run(
        self,
        kernel: _Kernel,
        shape: tuple[int, ...],
        group: tuple[int, ...] | None,
        arguments: Sequence[Any],
        local_bytes: Sequence[int],
    ) -> None:
        assert group is not None
        blocks = math.prod(-(-extent // size) for extent, size in zip(shape, group, strict=True))
        if blocks > _MOST_BLOCKS:
            raise ValueError(f"the range {shape} has {blocks} work-groups, which exceeds what {self.name} allows")
        values = np.frombuffer(b"".join(argument.tobytes().ljust(8, b"\0") for argument in arguments), np.uint64)
        addresses = data_address(values) + 8 * np.arange(len(arguments))
        sizes = blocks, 1, 1, math.prod(group), 1, 1
        _call("cuLaunchKernel", kernel.function, *sizes, 0, 0, data_address(addresses), 0)
        _call("cuStreamSynchronize", 0)
