"""Compiled code that Python can call."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from ctypes import c_int64
from typing import Any

from clearwing.backends.llvm import abi
from clearwing.ir.types import Opaque, Ref, Tensor
from clearwing.runtime import loader
from clearwing.runtime.host import Handler
from clearwing.runtime.records import Memory
from clearwing.runtime.slots import Core, Slots, data_address, scalar_at

_WAITING = (b"cw_host", b"cw_parallel", b"cw_gemm", b"cw_gesv", b"cw_potrf", b"cw_gufunc")
"""The functions of the runtime that may need the GIL, or wait for a thread that does."""


class Executable:
    """A loaded `cw_main`, at `address`, with the `handler` that serves its sites. Its code goes when it does."""

    def __init__(
        self, object_code: bytes, signature: abi.Signature, sites: Sequence[abi.Site] = (), *, cache: bool = True
    ) -> None:
        self.signature = signature
        self.may_wait = any(name in object_code for name in _WAITING)
        self._core = Core.load(cache)
        self._library = loader.load(object_code, [abi.MAIN], cache=cache)
        self.address = self._library[abi.MAIN]
        self.handler = Handler.of(self._core, sites)

    def __call__(
        self, inputs: Sequence[Any], symbols: Sequence[int] = (), threads: int = 0, views: Collection[int] = ()
    ) -> list[Any]:
        """Runs on inputs that are known to have the signature's types. 0 threads means one for each core.

        An output that is the whole of an input, or of an earlier output, is that very array unless
        its position is in `views`.
        """
        core, frame = self._core, self._frame(inputs, symbols)
        memory, outputs = Memory(), enumerate(zip(self.signature.outputs, self.signature.layout.outputs, strict=True))
        boxes = [memory.words(memory.box(*output, same=index not in views)) for index, output in outputs]
        call = core.begin(threads, self.handler)
        try:
            core.run(call, self.address, frame)
            # The first array made of a buffer owns it, and a view must not pass for its base.
            made = {at: core.box(boxes[at], frame) for at in sorted(range(len(boxes)), key=views.__contains__)}
            return [made[at] for at in range(len(boxes))]
        finally:
            core.end(call)

    def _frame(self, inputs: Sequence[Any], symbols: Sequence[int]) -> Slots:
        layout = self.signature.layout
        frame = (c_int64 * layout.size)()
        for start, type_, value in zip(layout.inputs, self.signature.inputs, inputs, strict=True):
            match type_:
                case Ref():
                    frame[start], frame[start + 1] = data_address(value), id(value) + abi.BORROWED
                case Tensor():
                    scalar_at(frame, start, type_.dtype)[0] = value
                case Opaque():
                    frame[start] = id(value) + abi.BORROWED
        for start, number in zip(layout.symbols, symbols, strict=True):
            frame[start] = number
        return frame
