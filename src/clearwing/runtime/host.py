"""What Python does for compiled code: host calls, and raising the exceptions of failed checks."""

from __future__ import annotations

from ctypes import c_int64
from dataclasses import dataclass
from typing import Any

import numpy as np

from clearwing.backends.llvm import abi
from clearwing.ir.types import Opaque, Ref, Tensor, Type
from clearwing.runtime.host_results import conform_array, conform_scalar
from clearwing.runtime.native.state import Event
from clearwing.runtime.slots import Core, Slots, data_address, scalar_at
from clearwing.support.tracebacks import is_own_file, located


@dataclass(frozen=True, slots=True)
class Handler:
    """Called by the native runtime, with the GIL. What it raises, the compiled function raises."""

    core: Core
    sites: tuple[abi.Site, ...]

    def __call__(self, call: int, event: int, subject: int, address: int) -> None:
        if event == Event.OUT_OF_MEMORY:
            raise MemoryError(f"Unable to allocate {subject:,} bytes" if subject >= 0 else "array is too big")
        if event == Event.NOTHING:
            raise SystemError("compiled code failed without saying why")
        site = self.sites[subject]
        try:
            if isinstance(site, abi.CheckSite):
                raise _failure(site, address)
            self._host_call(call, site, (c_int64 * site.layout.size).from_address(address))
        except Exception as error:
            located(_without_own_frames(error), site.spans)
            raise

    def _host_call(self, call: int, site: abi.HostSite, slots: Slots) -> None:
        layout = site.layout
        inputs = [self._input(call, slots, *pair) for pair in zip(layout.inputs, site.inputs, strict=True)]
        returned = site.op.invoke(inputs)
        if not site.outputs:
            return
        known = {symbol: slots[start] for symbol, start in zip(site.symbols, layout.symbols, strict=True)}
        values = returned if site.op.unpacks else (returned,)
        for start, type_, value in zip(layout.outputs, site.outputs, values, strict=True):
            match type_:
                case Opaque():
                    slots[start] = self._owner(call, value, 0)
                case Tensor(shape=()):
                    scalar_at(slots, start, type_.dtype)[0] = conform_scalar(site.op, type_.dtype, value)
                case Tensor() | Ref():
                    array = conform_array(site.op, type_, value, inputs, known)
                    ref = [data_address(array), self._owner(call, array, array.nbytes), *array.shape, *array.strides]
                    slots[start : start + len(ref)] = ref

    def _input(self, call: int, slots: Slots, start: int, type_: Type) -> Any:
        value = self.core.read(call, slots, start, type_)
        on_the_stack = isinstance(value, np.ndarray) and not isinstance(type_, Opaque) and not slots[start + 1]
        return value.copy(order="K") if on_the_stack else value  # A traceback could keep it.

    def _owner(self, call: int, value: object, size: int) -> int:
        owner = self.core.wrap(call, value, size)
        if not owner:
            raise MemoryError
        return owner


def _failure(site: abi.CheckSite, address: int) -> BaseException:
    slots = (c_int64 * (abi.SCALAR_SLOTS * abi.MAX_DETAILS)).from_address(address)
    details = [scalar_at(slots, abi.SCALAR_SLOTS * position, dtype)[0] for position, dtype in enumerate(site.details)]
    message = site.op.message.format(*details)
    return site.op.error(message) if message else site.op.error()


def _without_own_frames(error: Exception) -> Exception:
    traceback = error.__traceback__
    while traceback is not None and is_own_file(traceback.tb_frame.f_code.co_filename):
        traceback = traceback.tb_next
    return error.with_traceback(traceback)
