"""OpenCL devices that take SPIR-V, through pyopencl."""

from __future__ import annotations

import functools
import importlib
import os
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from clearwing.backends.llvm.device import spirv
from clearwing.runtime.devices import Bytes, NoDevice
from clearwing.runtime.devices.arrays import DeviceArray
from clearwing.support.errors import Unsupported

_RUNTIMES = "Install the driver of your GPU, or for an x86 CPU `pip install intel-opencl-rt intel-cmplr-lib-rt`."
_NEEDS = {
    spirv.FLOAT64: ("float64", "cl_khr_fp64", "Python's own floats are float64 too: write `np.float32(x)`."),
    spirv.FLOAT16: ("float16", "cl_khr_fp16", "Use float32."),
}


def _pyopencl() -> Any:
    try:
        return importlib.import_module("pyopencl")
    except ImportError:
        raise NoDevice("OpenCL needs pyopencl: install it with `pip install 'clearwing[opencl]'`") from None


@functools.cache
def found() -> list[Any]:
    """pyopencl's devices that take SPIR-V, with GPUs first."""
    wheel = Path(sys.prefix, "lib", "libintelocl.so")  # Intel's wheel does not tell the loader where it is.
    if wheel.exists():
        os.environ.setdefault("OCL_ICD_FILENAMES", str(wheel))
    cl, devices = _pyopencl(), []
    try:
        platforms = cl.get_platforms()
    except cl.Error:
        platforms = []
    for platform in platforms:
        try:
            devices += [device for device in platform.get_devices() if "SPIR-V" in device.il_version]
        except cl.Error:  # It has no devices, or is older than SPIR-V.
            continue
    if not devices:
        raise NoDevice(f"there is no OpenCL device that takes SPIR-V. {_RUNTIMES}")
    return sorted(devices, key=lambda device: not device.type & cl.device_type.GPU)


@functools.cache
def numbered(number: int) -> OpenClDevice:
    if number >= len(found()):
        raise NoDevice(f"there is no device 'opencl:{number}': this machine has {len(found())}, from 'opencl:0' on")
    return OpenClDevice(_pyopencl().Context([found()[number]]), None)


def device_array(value: Any) -> DeviceArray | None:
    module = sys.modules.get("pyopencl.array")
    if module is None or not isinstance(value, module.Array):
        return None
    return DeviceArray(value, value.base_data, value.offset, value.dtype, value.shape, value.strides)


def device_for(number: int | None, arrays: Sequence[DeviceArray]) -> OpenClDevice:
    """Arrays that are on a device decide where the kernel runs."""
    if not arrays:
        return numbered(number or 0)
    first = arrays[0].owner
    if any(array.owner.context != first.context for array in arrays):
        raise ValueError("the arrays of a launch must all be in one OpenCL context")
    device = _device_of(first.context, first.queue)
    if number is not None and device.queue.device != numbered(number).queue.device:
        raise ValueError(f"the arrays are on {device.name}, and not on 'opencl:{number}'")
    return device


@functools.lru_cache(maxsize=16)
def _device_of(context: Any, queue: Any) -> OpenClDevice:
    return OpenClDevice(context, queue)


class OpenClDevice:
    def __init__(self, context: Any, queue: Any) -> None:
        self.cl, self.context = _pyopencl(), context
        self.queue = queue or self.cl.CommandQueue(context)
        device = self.queue.device
        self.name = f"the OpenCL device {device.name.strip()}"
        self.largest_group, self.local_bytes = device.max_work_group_size, device.local_mem_size
        self.largest_extents, self.extensions = device.max_work_item_sizes, device.extensions.split()
        self._arguments = threading.Lock()  # A kernel holds those of one launch at a time.

    def load(self, code: bytes, name: str) -> Any:
        cl, device = self.cl, self.queue.device
        for dtype, extension, advice in (_NEEDS[need] for need in spirv.capabilities(code) & _NEEDS.keys()):
            if extension not in self.extensions:
                raise Unsupported(f"it uses {dtype}, which {self.name} does not have", advice=advice)
        rounds = device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT
        with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
            program = cl.Program(self.context, code)
            program.build(["-cl-fp32-correctly-rounded-divide-sqrt"] if rounds else [], [device])
        return cl.Kernel(program, name)

    def largest_group_of(self, kernel: Any) -> int:
        return int(kernel.get_work_group_info(self.cl.kernel_work_group_info.WORK_GROUP_SIZE, self.queue.device))

    @contextmanager
    def using(self, arrays: Sequence[DeviceArray]) -> Iterator[None]:
        for array in arrays:
            array.owner.finish()
        yield

    def allocate(self, size: int) -> Any:
        return self.cl.Buffer(self.context, self.cl.mem_flags.READ_WRITE, size)

    def upload(self, buffer: Any, offset: int, source: Bytes) -> None:
        self.cl.enqueue_copy(self.queue, buffer, source, dst_offset=offset)

    def download(self, buffer: Any, offset: int, target: Bytes) -> None:
        self.cl.enqueue_copy(self.queue, target, buffer, src_offset=offset)

    def run(
        self,
        kernel: Any,
        shape: tuple[int, ...],
        group: tuple[int, ...] | None,
        arguments: Sequence[Any],
        local_bytes: Sequence[int],
    ) -> None:
        local = group and group[::-1]
        if local and any(size > most for size, most in zip(local, self.largest_extents)):
            limits = tuple(self.largest_extents[: len(local)][::-1])
            raise ValueError(f"the local size {group} exceeds the {limits} that {self.name} allows")
        with self._arguments:
            for position, argument in enumerate([*arguments, *map(self.cl.LocalMemory, local_bytes)]):
                kernel.set_arg(position, argument)
            event = self.cl.enqueue_nd_range_kernel(self.queue, kernel, shape[::-1], local)
        event.wait()
