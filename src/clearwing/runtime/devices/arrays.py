"""Arrays that are on a device already."""

from __future__ import annotations

import ctypes
import functools
import math
import mmap
from types import SimpleNamespace
from typing import Any

import numpy as np

from clearwing.support.frozen import frozen

_DLPACK_CUDA = (2, 13)  # Its own memory, and managed memory.
_DLPACK_KINDS = {0: "i", 1: "u", 2: "f", 5: "c", 6: "b"}
_DLPACK_LEGACY_STREAM = 1


@frozen(eq=False)
class DeviceArray:
    """Its first element is `offset` bytes into `buffer`, which `owner` keeps alive. Strides count bytes."""

    owner: Any
    buffer: Any
    offset: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    writeable: bool = True

    def stand_in(self) -> np.ndarray[Any, Any]:
        """An array of the same layout for capture and its guards, which never touch the elements.

        All stand-ins lie in one mapping of zeros, so the code is compiled as if any two device arrays overlapped.
        """
        reaches = [stride * max(extent - 1, 0) for extent, stride in zip(self.shape, self.strides, strict=True)]
        zeros = _zeros((sum(map(abs, reaches)) + self.dtype.itemsize).bit_length())
        address = zeros.__array_interface__["data"][0] - sum(min(reach, 0) for reach in reaches)
        layout = {"shape": self.shape, "strides": self.strides, "typestr": self.dtype.str, "version": 3}
        return np.asarray(SimpleNamespace(__array_interface__={**layout, "data": (address, not self.writeable)}))


@functools.cache
def _zeros(bits: int) -> np.ndarray[Any, Any]:
    """Address space that takes no memory. A smaller one is the start of a larger, so that arrays of any size meet."""
    if bits < 32:
        return _zeros(32)
    return np.frombuffer(mmap.mmap(-1, 1 << bits, mmap.MAP_PRIVATE, mmap.PROT_READ), np.uint8)


def _dense(shape: tuple[int, ...], dtype: np.dtype[Any]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) * dtype.itemsize for axis in range(len(shape)))


def cuda_array(value: Any) -> DeviceArray | None:
    """What an object offers through `__cuda_array_interface__` or DLPack, if it is on a CUDA device."""
    if (interface := getattr(value, "__cuda_array_interface__", None)) is not None:
        if interface.get("mask") is not None:
            raise TypeError("a kernel cannot take a masked array")
        dtype, shape, (address, read_only) = (
            np.dtype(interface["typestr"]),
            tuple(interface["shape"]),
            interface["data"],
        )
        strides = tuple(interface.get("strides") or _dense(shape, dtype))
        return DeviceArray(value, np.uint64(address), 0, dtype, shape, strides, not read_only)
    is_on_cuda = hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] in _DLPACK_CUDA
    return from_dlpack(value.__dlpack__(stream=_DLPACK_LEGACY_STREAM)) if is_on_cuda else None


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_uint64),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def from_dlpack(capsule: Any) -> DeviceArray:
    """The capsule is never marked as used, so its own destructor lets go of the tensor."""
    tensor = _Tensor.from_address(_capsule_pointer(capsule, b"dltensor"))
    if tensor.code not in _DLPACK_KINDS or tensor.lanes != 1:
        raise TypeError("a kernel cannot take an array whose dtype NumPy does not have")
    dtype, shape = np.dtype(f"{_DLPACK_KINDS[tensor.code]}{tensor.bits // 8}"), tuple(tensor.shape[: tensor.ndim])
    steps = (
        [step * dtype.itemsize for step in tensor.strides[: tensor.ndim]] if tensor.strides else _dense(shape, dtype)
    )
    return DeviceArray(capsule, np.uint64(tensor.data + tensor.byte_offset), 0, dtype, shape, tuple(steps))
