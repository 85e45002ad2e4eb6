"""One launch on a device, with NumPy's arrays copied there, and those that the kernel writes copied back."""

from __future__ import annotations

import ctypes
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from clearwing.backends.llvm import abi
from clearwing.backends.llvm.device.emit import DeviceModule
from clearwing.backends.llvm.device.statements import STATUS_WORDS
from clearwing.backends.llvm.memory import stored_dtype
from clearwing.ir.graph import Graph
from clearwing.ir.types import Ref
from clearwing.runtime.devices import Bytes, Device
from clearwing.runtime.devices.arrays import DeviceArray
from clearwing.runtime.host import failure
from clearwing.runtime.slots import data_address
from clearwing.support.frozen import frozen
from clearwing.support.tracebacks import located

Array = np.ndarray[Any, Any]

_ALIGNMENT = 16


@frozen
class Loaded:
    """A kernel on one device. It may write the graph's parameters at `written`."""

    device: Device
    kernel: Any
    module: DeviceModule
    graph: Graph
    written: Collection[int]

    def run(self, shape: tuple[int, ...], inputs: Sequence[Any], symbols: Sequence[int]) -> None:
        device, module, parameters = self.device, self.module, self.graph.body.parameters
        status = np.zeros(STATUS_WORDS * module.has_status, np.int32)
        with device.using([value for value in inputs if isinstance(value, DeviceArray)]):
            copies = _Copies(device, [value for value in (*inputs, status) if isinstance(value, np.ndarray)])
            arguments: list[Any] = []
            for value, parameter in zip(inputs, parameters, strict=True):
                part = stored_dtype(parameter.dtype)
                if isinstance(parameter.type, Ref):
                    buffer, offset = (value.buffer, value.offset) if isinstance(value, DeviceArray) else copies[value]
                    arguments += [buffer, np.int64(offset // part.itemsize)]
                else:
                    arguments += list(np.array([value], parameter.dtype).view(part))
            arguments += [*map(np.int64, symbols), *([copies[status][0]] if module.has_status else [])]
            device.run(self.kernel, shape, module.group, arguments, module.local_bytes)
            for value in (*(inputs[position] for position in self.written), status):
                if isinstance(value, np.ndarray):
                    copies.bring_back(value)
        if module.has_status and status[0]:
            site = module.sites[status[0] - 1]
            assert isinstance(site, abi.CheckSite)
            raise located(failure(site, data_address(status[2:])), site.spans)


class _Copies:
    """Each array goes with the gaps between its elements, and arrays that may overlap share one buffer."""

    def __init__(self, device: Device, arrays: Sequence[Array]) -> None:
        self.device = device
        stretches: list[list[int]] = []
        for low, high in sorted(byte_bounds(array) for array in arrays if array.size):
            if stretches and low < stretches[-1][1]:
                stretches[-1][1] = max(stretches[-1][1], high)
            else:
                stretches.append([low, high])
        self.buffers = []
        for low, high in stretches:
            start = low - low % _ALIGNMENT if _is_mixed(arrays, low, high) else low
            self.buffers.append((low, high, start, device.allocate(high - start)))
            device.upload(self.buffers[-1][-1], low - start, _bytes_at(low, high))

    def __getitem__(self, array: Array) -> tuple[Any, int]:
        """The buffer of an array, and the offset of its first element."""
        address = data_address(array)
        for low, high, start, buffer in self.buffers if array.size else ():
            if low <= address < high:
                return buffer, address - start
        return self.device.allocate(_ALIGNMENT), 0

    def bring_back(self, array: Array) -> None:
        """Stores nothing in the gaps, which may belong to an array that another thread is writing."""
        if not array.size:
            return
        (buffer, offset), (low, high) = self[array], byte_bounds(array)
        before, is_dense = data_address(array) - low, high - low == array.nbytes
        target = _bytes_at(low, high) if is_dense else np.empty(high - low, np.uint8)
        self.device.download(buffer, offset - before, target)
        if not is_dense:
            array[...] = np.ndarray(array.shape, array.dtype, target, before, array.strides)


def _is_mixed(arrays: Sequence[Array], low: int, high: int) -> bool:
    """Whether a stretch holds numbers of several sizes, each of which must stay aligned."""
    return len({array.itemsize for array in arrays if low <= data_address(array) < high}) > 1


def _bytes_at(low: int, high: int) -> Bytes:
    return np.ctypeslib.as_array(ctypes.cast(low, ctypes.POINTER(ctypes.c_uint8)), (high - low,))
