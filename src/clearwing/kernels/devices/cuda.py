"""Kernels as PTX, on a CUDA device."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from clearwing.backends.llvm.device.ptx import Ptx, compile_ptx
from clearwing.kernels.devices.offload import OffloadLauncher
from clearwing.runtime.devices import Device, cuda
from clearwing.runtime.devices.arrays import DeviceArray, cuda_array


def describe() -> list[str]:
    return [
        f"{device.name.removeprefix('the CUDA device ')}, compute capability {'.'.join(map(str, device.capability))}, "
        f"groups of up to {device.largest_group}, {device.local_bytes // 1024} KiB of local memory"
        for device in map(cuda.numbered, range(max(cuda.count(), 1)))
    ]


class Launcher(OffloadLauncher):
    target = "cuda"
    dialect = Ptx()

    def translate(self, text: str) -> bytes:
        return compile_ptx(text).encode()

    def device_array(self, value: Any) -> DeviceArray | None:
        return cuda_array(value)

    def device_for(self, arrays: Sequence[DeviceArray]) -> Device:
        return cuda.device_for(self.number, arrays)
