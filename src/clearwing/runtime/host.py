"""What Python does for compiled code: host calls, and raising the exceptions of failed checks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from ctypes import c_int64
from typing import Any

from clearwing.backends.llvm import abi
from clearwing.ir.ops import Call, Operand
from clearwing.ir.types import Opaque, Ref, Tensor, Type
from clearwing.runtime.host_results import Known, conform_array, conform_scalar
from clearwing.runtime.native.state import Event
from clearwing.runtime.slots import Core, data_address, scalar_at
from clearwing.support.tracebacks import is_own_file, located

_MAX_PREPARED = 4096


class Handler:
    """Called by the native runtime, with the GIL. What it raises, the compiled function raises."""

    def __init__(self, core: Core, sites: Sequence[abi.Site]) -> None:
        self._core, self.sites = core, tuple(sites)
        self._prepared: dict[tuple[int, int], _HostCall] = {}

    def __call__(self, call: int, event: int, subject: int, address: int) -> None:
        if event == Event.OUT_OF_MEMORY:
            raise MemoryError(f"Unable to allocate {subject:,} bytes" if subject >= 0 else "array is too big")
        if event == Event.NOTHING:
            raise SystemError("compiled code failed without saying why")
        site = self.sites[subject]
        try:
            if isinstance(site, abi.CheckSite):
                raise failure(site, address)
            host_call = self._prepared.get((subject, address))
            if host_call is None:
                if len(self._prepared) >= _MAX_PREPARED:
                    self._prepared.clear()
                host_call = self._prepared[subject, address] = _HostCall(self._core, site, address)
            host_call.run(call)
        except Exception as error:
            located(_without_own_frames(error), site.spans)
            raise


class _HostCall:
    """A site with its slots at one address. A loop comes back to the same, so all else is worked out once."""

    def __init__(self, core: Core, site: abi.HostSite, address: int) -> None:
        layout = site.layout
        self._core, self._site, self._invoke = core, site, _invoker(site.op)
        self._slots = (c_int64 * layout.size).from_address(address)
        self._readers = [self._reader(*pair) for pair in zip(layout.inputs, site.inputs, strict=True)]
        self._writers = [self._writer(*pair) for pair in zip(layout.outputs, site.outputs, strict=True)]

    def run(self, call: int) -> None:
        site, inputs = self._site, [read(call) for read in self._readers]
        returned = self._invoke(inputs)
        known: Known = {}
        if site.symbols:
            known.update(zip(site.symbols, self._slots[site.layout.symbols[0] :]))
        if site.op.unpacks and self._writers:
            for write, value in zip(self._writers, returned, strict=True):
                write(call, value, inputs, known)
        elif self._writers:
            self._writers[0](call, returned, inputs, known)

    def _reader(self, start: int, type_: Type) -> Callable[[int], Any]:
        slots, read = self._slots, self._core.reader(self._slots, start, type_)
        if isinstance(type_, Opaque) or type_ == Tensor(type_.dtype):
            return read
        # Memory with no owner is on the stack, and a traceback could keep an array of it.
        return lambda call: read(call) if slots[start + 1] else read(call).copy(order="K")

    def _writer(self, start: int, type_: Type) -> Callable[[int, Any, Sequence[Any], Known], None]:
        slots, op, own = self._slots, self._site.op, self._core.own
        match type_:
            case Opaque():

                def write(call: int, value: Any, inputs: Sequence[Any], known: Known) -> None:
                    slots[start] = own(call, value, 0)

            case Tensor(dtype, ()):
                cell = scalar_at(slots, start, dtype)

                def write(call: int, value: Any, inputs: Sequence[Any], known: Known) -> None:
                    cell[0] = conform_scalar(op, dtype, value)

            case Tensor() | Ref():

                def write(call: int, value: Any, inputs: Sequence[Any], known: Known) -> None:
                    array = conform_array(op, type_, value, inputs, known)
                    ref = [data_address(array), own(call, array, array.nbytes), *array.shape, *array.strides]
                    slots[start : start + len(ref)] = ref

        return write


def _invoker(op: Call) -> Callable[[Sequence[Any]], Any]:
    """`op.invoke`, or the same at a fraction of the cost where the operands are plain positional arguments."""
    others = [item for item in op.arguments if not isinstance(item, Operand)]
    if any(isinstance(item, Operand | tuple | list | dict | slice) for item in (*others, *op.keywords.values())):
        return op.invoke
    holes = [(place, item) for place, item in enumerate(op.arguments) if isinstance(item, Operand)]

    def invoke(inputs: Sequence[Any]) -> Any:
        arguments = list(op.arguments)
        for place, operand in holes:
            value = inputs[operand.position]
            arguments[place] = value.item() if operand.python else value
        return op.function(*arguments, **op.keywords)

    return invoke


def failure(site: abi.CheckSite, address: int) -> BaseException:
    """The exception of a check whose details are in the slots at an address."""
    slots = (c_int64 * (abi.SCALAR_SLOTS * abi.MAX_DETAILS)).from_address(address)
    details = [scalar_at(slots, abi.SCALAR_SLOTS * position, dtype)[0] for position, dtype in enumerate(site.details)]
    message = site.op.message.format(*details)
    return site.op.error(message) if message else site.op.error()


def _without_own_frames(error: Exception) -> Exception:
    traceback = error.__traceback__
    while traceback is not None and is_own_file(traceback.tb_frame.f_code.co_filename):
        traceback = traceback.tb_next
    return error.with_traceback(traceback)
