"""Kernels as SPIR-V, on an OpenCL device."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from clearwing.backends.llvm.device.spirv import SpirV, compile_spirv
from clearwing.kernels.devices.offload import OffloadLauncher
from clearwing.runtime import disk_cache
from clearwing.runtime.devices import Device, opencl
from clearwing.runtime.devices.arrays import DeviceArray


def describe() -> list[str]:
    return [
        f"{device.name.strip()} ({device.platform.name}), groups of up to {device.max_work_group_size}, "
        f"{device.local_mem_size // 1024} KiB of local memory, {'float64' if device.double_fp_config else 'no float64'}"
        for device in opencl.found()
    ]


class Launcher(OffloadLauncher):
    target = "opencl"
    dialect = SpirV()

    def translate(self, text: str) -> bytes:
        options = self.kernel.settings.options()
        if not options.cache or options.debug:
            return compile_spirv(text)
        key = disk_cache.make_key("SPIR-V", text)
        if (code := disk_cache.load(key)) is None:
            disk_cache.store(key, code := compile_spirv(text))
        return code

    def device_array(self, value: Any) -> DeviceArray | None:
        return opencl.device_array(value)

    def device_for(self, arrays: Sequence[DeviceArray]) -> Device:
        return opencl.device_for(self.number, arrays)
