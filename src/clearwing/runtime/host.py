"""What Python does for compiled code: it describes host calls to `native.host`, and raises the errors of checks."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Sequence
from ctypes import c_int64
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from clearwing.backends.llvm import abi
from clearwing.ir.ops import Call, Operand
from clearwing.ir.private import Private
from clearwing.ir.types import Opaque, Ref, Tensor, Type
from clearwing.runtime.host_results import PYTHON_TYPES, Known, conform_array, conform_scalar
from clearwing.runtime.native.arrays import C_CONTIGUOUS, F_CONTIGUOUS, NO_SLOT, SIZE
from clearwing.runtime.native.boxes import BOX, Form
from clearwing.runtime.native.host import ONLY_IN_PYTHON, OUTPUT, SITE, Expected
from clearwing.runtime.native.state import Event
from clearwing.runtime.records import Memory, record
from clearwing.runtime.shared_routines import Shared
from clearwing.runtime.slots import Core, data_address, scalar_at
from clearwing.support.spans import Spans
from clearwing.support.tracebacks import is_own_file, located
from clearwing.symbolic import LARGEST_EXTENT, Dim, Expr, Symbol, dense_strides


class Handler(NamedTuple):
    """All that the native runtime needs to serve the sites of some code. It reads the first two items by position."""

    raise_failure: Callable[[int, int, int], None]
    tables: bytes  # The address of the `SITE` of each host call.
    memory: Memory

    @staticmethod
    def of(core: Core, sites: Sequence[abi.Site]) -> Handler:
        memory = Memory()
        tables = [_describe(core, site, memory) if isinstance(site, abi.HostSite) else 0 for site in sites]
        return Handler(partial(_raise_failure, tuple(sites)), array("q", tables).tobytes(), memory)


# Errors


def _raise_failure(sites: Sequence[abi.Site], event: int, subject: int, address: int) -> None:
    if event == Event.OUT_OF_MEMORY:
        raise MemoryError(f"Unable to allocate {subject:,} bytes" if subject >= 0 else "array is too big")
    if event != Event.FAILED_CHECK or not isinstance(site := sites[subject], abi.CheckSite):
        raise SystemError("compiled code failed without saying why")
    try:
        raise failure(site, address)
    except Exception as error:
        _locate(site.spans, error)
        raise  # A bare `raise` adds no frame.


def failure(site: abi.CheckSite, address: int) -> BaseException:
    """The exception of a check whose details are in the slots at an address."""
    slots = (c_int64 * (abi.SCALAR_SLOTS * abi.MAX_DETAILS)).from_address(address)
    details = [scalar_at(slots, abi.SCALAR_SLOTS * position, dtype)[0] for position, dtype in enumerate(site.details)]
    message = site.op.message.format(*details)
    return site.op.error(message) if message else site.op.error()


def _locate(spans: Spans, error: BaseException) -> None:
    """Puts the user's frames in the place of our own."""
    traceback = error.__traceback__
    while traceback is not None and is_own_file(traceback.tb_frame.f_code.co_filename):
        traceback = traceback.tb_next
    located(error.with_traceback(traceback), spans)


# Tables


def _describe(core: Core, site: abi.HostSite, memory: Memory) -> int:
    op, slots = site.op, site.layout.inputs
    if _is_direct(site):
        function, templates, keywords = op.function, (*op.arguments, *op.keywords.values()), tuple(op.keywords)
    else:
        function, templates, keywords = _assembler(op), tuple(map(Operand, range(len(slots)))), ()
    arguments = [
        memory.box(site.inputs[item.position], slots[item.position], python=item.python)
        if isinstance(item, Operand)
        else memory.constant_box(item)
        for item in templates
    ]
    if isinstance(op.function, Shared):
        function, arguments = partial(_invoke_shared, op), [*arguments, record(BOX, form=Form.THREADS)]
    symbols = dict(zip(site.known, site.layout.symbols, strict=True))
    outputs = [_output(op, *pair, symbols, memory) for pair in zip(site.outputs, site.layout.outputs, strict=True)]
    table = record(
        SITE,
        function=memory.keep(function.function if isinstance(function, Private) else function),
        arguments=memory.table(arguments),
        length=len(arguments),
        positional=len(arguments) - len(keywords),
        keywords=memory.keep(keywords) if keywords else 0,
        outputs=memory.table(filter(None, outputs)),
        results=len(outputs) if all(outputs) else ONLY_IN_PYTHON,
        unpacks=op.unpacks,
        accept=memory.keep(partial(_accept, core, site)),
        locate=memory.keep(partial(_locate, site.spans)),
    )
    return memory.words(table)


def _is_direct(site: abi.HostSite) -> bool:
    """Whether each argument is a constant or an input of its own, so that no Python need put them together."""
    templates = (*site.op.arguments, *site.op.keywords.values())
    operands = [item for item in templates if isinstance(item, Operand)]
    numbers = [site.inputs[operand.position] for operand in operands if operand.python]
    return (
        not isinstance(site.op.function, Shared)
        and all(isinstance(item, Operand) or _is_constant(item) for item in templates)
        and len({operand.position for operand in operands}) == len(operands)
        and all(isinstance(number, Tensor) and not number.shape and number.dtype in PYTHON_TYPES for number in numbers)
    )


def _is_constant(template: Any) -> bool:
    if type(template) is slice:
        template = template.start, template.stop, template.step
    if type(template) is tuple:
        return all(map(_is_constant, template))
    return type(template) not in (Operand, list, dict)


def _assembler(op: Call) -> Callable[..., Any]:
    """`op.invoke` as one expression, which is many times quicker than a walk over the templates."""
    constants: list[Any] = []

    def spelt(template: Any) -> str:
        if isinstance(template, Operand):
            return f"inputs[{template.position}]" + ".item()" * template.python
        if _is_constant(template):
            constants.append(template)
            return f"constants[{len(constants) - 1}]"
        if type(template) is slice:
            return f"slice{spelt((template.start, template.stop, template.step))}"
        if type(template) is dict:
            return f"dict({spelt(list(template.items()))})"
        return f"[{listed(template)}]" if type(template) is list else f"({listed(template)})"

    def listed(templates: Sequence[Any]) -> str:
        return "".join(f"{spelt(template)}, " for template in templates)

    keywords = f"**{spelt(op.keywords)}" if op.keywords else ""
    code = compile(f"lambda *inputs: function({listed(op.arguments)}{keywords})", __file__, "eval")
    return eval(code, {"function": op.function, "constants": constants})  # type: ignore[no-any-return]


def _invoke_shared(op: Call, *inputs: Any) -> Any:
    """The last input is the number of threads."""
    return replace(op, keywords={**op.keywords, "threads": inputs[-1]}).invoke(inputs)


def _output(op: Call, type_: Type, slot: int, symbols: dict[Expr, int], memory: Memory) -> list[int] | None:
    """The `OUTPUT`, if one can describe the type. `symbols` has the slot of each so far, and gains the type's own."""
    if isinstance(type_, Opaque):
        return record(OUTPUT, expected=Expected.OBJECT, slot=slot)
    dtype, shape = type_.dtype, type_.shape
    if type_ == Tensor(dtype):
        kinds = {"kind": id(dtype.type), "python": id(PYTHON_TYPES.get(dtype, dtype.type))}
        return record(OUTPUT, expected=Expected.SCALAR, slot=slot, size=dtype.itemsize, **kinds)
    extents = [_extent(extent, slot + 2 + axis, symbols) for axis, extent in enumerate(shape)]
    flags = _contiguity(type_) if isinstance(type_, Ref) else C_CONTIGUOUS
    strides = [_stride(stride, symbols) for stride in type_.strides] if isinstance(type_, Ref) and not flags else []
    if not all(extents + strides):
        return None
    fields = {"kind": memory.keep(dtype), "size": len(shape), "extents": memory.table(filter(None, extents + strides))}
    expected = Expected.ARRAY if op.effects and isinstance(type_, Ref) else Expected.NEW_ARRAY
    return record(OUTPUT, expected=expected, slot=slot, flags=flags, **fields)


def _extent(extent: Dim, slot: int, symbols: dict[Expr, int]) -> list[int] | None:
    if isinstance(extent, int):
        return record(SIZE, low=extent, high=extent, slot=NO_SLOT)
    defines = extent not in symbols
    if (defines and not isinstance(extent, Symbol)) or symbols.get(extent) == NO_SLOT:
        return None
    return record(SIZE, high=LARGEST_EXTENT, slot=symbols.setdefault(extent, slot), defines=defines)


def _stride(stride: Dim, symbols: dict[Expr, int]) -> list[int] | None:
    """In elements. A new symbol gets no slot, since slots hold strides in bytes."""
    if isinstance(stride, int):
        return record(SIZE, low=stride, high=stride, slot=NO_SLOT)
    if symbols.get(stride) == NO_SLOT or (stride not in symbols and not isinstance(stride, Symbol)):
        return None
    return record(SIZE, low=-LARGEST_EXTENT, high=LARGEST_EXTENT, slot=symbols.setdefault(stride, NO_SLOT))


def _contiguity(type_: Ref) -> int:
    """The flag that shows an array to have the type's strides, or 0 if none does."""
    axes = range(len(type_.shape))
    orders = {C_CONTIGUOUS: axes, F_CONTIGUOUS: axes[::-1]}
    return next((flag for flag, order in orders.items() if type_.strides == dense_strides(type_.shape, order)), 0)


# Results that are not plainly as declared


def _accept(core: Core, site: abi.HostSite, call: int, address: int, returned: Any, *arguments: Any) -> None:
    op, layout = site.op, site.layout
    slots = (c_int64 * layout.size).from_address(address)
    known: Known = {dim: slots[slot] for dim, slot in zip(site.known, layout.symbols) if isinstance(dim, Symbol)}
    for start, type_, value in zip(layout.outputs, site.outputs, returned if op.unpacks else [returned], strict=True):
        match type_:
            case Opaque():
                slots[start] = core.own(call, value, 0)
            case Tensor(dtype, ()):
                scalar_at(slots, start, dtype)[0] = conform_scalar(op, dtype, value)
            case Tensor() | Ref():
                result = conform_array(op, type_, value, arguments, known)
                ref = [data_address(result), core.own(call, result, result.nbytes), *result.shape, *result.strides]
                slots[start : start + len(ref)] = ref
