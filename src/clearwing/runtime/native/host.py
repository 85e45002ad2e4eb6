"""`cw_host`, which makes a host call by a table that `runtime.host` has written for its site.

It boxes the arguments and calls the function itself. A result that is plainly of the declared type goes straight
into the slots, and any other is left to Python, which converts or refuses it.
"""

from __future__ import annotations

from enum import IntEnum, auto

from clearwing.runtime.dsl import (
    BOOL,
    I32,
    I64,
    PTR,
    VOID,
    Pointer,
    Struct,
    Value,
    Variable,
    count,
    function,
    otherwise,
    require,
    return_,
    select,
    stack,
    when,
)
from clearwing.runtime.native import arrays, calls, memory, objects, pool, system
from clearwing.runtime.native.arrays import ALIGNED, ARRAY, OWNDATA, SIZE, WRITEABLE, FullRef
from clearwing.runtime.native.boxes import BOX, Form, cw_box
from clearwing.runtime.native.objects import DTYPE, OBJECTS, PAYLOAD, WORDS, is_unshared, items_of, type_of
from clearwing.runtime.native.state import CALL, Event


class Expected(IntEnum):
    """What an `OUTPUT` must be, and what its other fields then mean."""

    OBJECT = auto()
    SCALAR = auto()  # Of the NumPy type `kind` or the Python type `python`, with `size` bytes.
    # Of the dtype `kind` and the rank `size`, with all of `flags`. Its extents fit `extents`, as without flags do its
    # strides after them.
    ARRAY = auto()
    NEW_ARRAY = auto()  # The same, and nothing else can reach its memory.


OUTPUT = Struct(expected=I64, slot=I64, kind=PTR, python=PTR, size=I64, flags=I64, extents=Pointer(SIZE))

ONLY_IN_PYTHON = -1
SITE = Struct(
    function=PTR,
    arguments=Pointer(BOX),
    length=I64,  # Of `arguments`, those with keywords included.
    positional=I64,
    keywords=PTR,  # A tuple of names, or null.
    outputs=Pointer(OUTPUT),
    results=I64,  # How many `outputs` there are, or `ONLY_IN_PYTHON`.
    unpacks=I64,
    accept=PTR,  # `accept(call, slots, returned, *arguments)` fills the slots, or raises.
    locate=PTR,  # `locate(error)` gives an error the user's frames.
)

_BEFORE_ARGUMENTS = 3  # What `accept` takes first.
_KEEP_ORDER = 2


# Results


@function(BOOL, PTR, Pointer(OUTPUT), WORDS)
def _takes_scalar(item: Value, output: Value, data: Value) -> bool:
    kind = type_of(item)
    require((kind == output.kind) | (kind == output.python))
    with when(kind == objects.INT_TYPE):
        overflow = stack(I32)
        data.store(objects.as_int64(item, overflow))
        return_(overflow.load() == 0)
    with when(kind == objects.BOOL_TYPE):
        data.store((item == objects.TRUE).to(I64))
    with otherwise():
        system.memcpy(data, item.advance(PAYLOAD), output.size)
    return True


@function(BOOL, ARRAY)
def _is_fresh(array: Value) -> Value:
    """Whether nothing else can reach the array's memory."""
    require((type_of(array) == arrays.PyArray_Type) & is_unshared(array))
    require(array.weak_references.is_null)
    with when(array.base.is_null):
        return_((array.flags & OWNDATA) != 0)
    return _is_fresh(array.base)


@function(BOOL, ARRAY, Pointer(OUTPUT), WORDS)
def _takes_array(array: Value, output: Value, slots: Value) -> bool:
    require(type_of(array) == arrays.PyArray_Type)
    flags, rank = output.flags | ALIGNED | WRITEABLE, output.size
    require(((array.flags.to(I64) & flags) == flags) & (array.rank.to(I64) == rank))
    require(arrays.PyArray_EquivTypes(array.descr, output.kind) != 0)
    ref = slots.advance(output.slot).to(Pointer(FullRef))
    ref.data = array.data
    for axis in count(rank):
        extent, stride = array.extents[axis], array.strides[axis]
        require(arrays.fits_size(output.extents[axis], extent, slots) & (stride % _itemsize(array) == 0))
        ref.extents[axis], ref.extents[rank + axis] = extent, stride
    with when(output.flags == 0):
        for axis in count(rank):
            require(arrays.fits_size(output.extents[rank + axis], array.strides[axis] // _itemsize(array), slots))
    return True


def _is_array(output: Value) -> Value:
    return (output.expected == int(Expected.ARRAY)) | (output.expected == int(Expected.NEW_ARRAY))


def _itemsize(array: Value) -> Value:
    return array.descr.to(Pointer(DTYPE)).itemsize


def _item(site: Value, returned: Value, position: Value) -> Value:
    item = Variable(returned)
    with when(site.unpacks != 0):
        item.set(items_of(returned)[position])
    return item.get()


@function(BOOL, Pointer(SITE), PTR, WORDS)
def _takes(site: Value, returned: Value, slots: Value) -> bool:
    """Whether every output is plainly as declared. If so, the slots lack only the owners."""
    require(site.results != ONLY_IN_PYTHON)
    with when((site.unpacks != 0) & (site.results > 0)):
        require(objects.has_flag(returned, objects.IS_TUPLE))
        require(objects.size_of(returned) == site.results)
    for position in count(site.results):
        output, item = site.outputs[position], _item(site, returned, position)
        with when(output.expected == int(Expected.SCALAR)):
            require(_takes_scalar(item, output, slots.advance(output.slot)))
        with when(output.expected == int(Expected.NEW_ARRAY)):
            require(is_unshared(returned) & _is_fresh(item))
        with when(_is_array(output)):
            require(_takes_array(item, output, slots))
    return True


@function(BOOL, CALL, Pointer(SITE), PTR, WORDS)
def _own(call: Value, site: Value, returned: Value, slots: Value) -> bool:
    """Puts an owner of each array and object in the slots, or fails with an exception set."""
    for position in count(site.results):
        output, item = site.outputs[position], _item(site, returned, position)
        is_array, size = _is_array(output), Variable(0)
        with when(is_array):
            size.set(_itemsize(item.to(ARRAY)))
            for axis in count(output.size):
                size.set(size * item.to(ARRAY).extents[axis])
        with when(output.expected != int(Expected.SCALAR)):
            owner = memory.cw_wrap(call, item, size)
            with when(owner.is_null):
                system.PyErr_NoMemory()
                return_(False)
            slots[output.slot + is_array.to(I64)] = owner.to(I64)
    return True


@function(BOOL, CALL, Pointer(SITE), OBJECTS, WORDS)
def _accept_in_python(call: Value, site: Value, given: Value, slots: Value) -> Value:
    given[0], given[1] = objects.new_int(call.to(I64)), objects.new_int(slots.to(I64))
    answer = Variable(None)
    with when(~given[0].is_null & ~given[1].is_null):
        answer.set(objects.vectorcall(site.accept, given, _BEFORE_ARGUMENTS + site.length, None))
    for made in (given[0], given[1], answer):
        objects.release(made)
    return ~answer.is_null


# The call


@function(PTR, CALL, Pointer(BOX), WORDS)
def _argument(call: Value, box: Value, slots: Value) -> Value:
    """Memory with no owner is on the stack, and the callee or a traceback could keep an array of it."""
    with when(box.form == int(Form.THREADS)):
        return_(objects.new_int(pool.cw_threads(call)))
    made = cw_box(box, slots)
    with when(~made.is_null & (box.form == int(Form.ARRAY))), when(slots[box.slot + 1] == 0):
        copy = arrays.PyArray_NewCopy(made, _KEEP_ORDER)
        objects.release(made)
        return_(copy)
    return made


@function(VOID, Pointer(SITE))
def _locate_error(site: Value) -> None:
    kind, error, traceback = (stack(PTR) for _ in range(3))
    objects.fetch_error(kind, error, traceback)
    objects.normalise_error(kind, error, traceback)
    objects.set_traceback(error.load(), select(traceback.load().is_null, objects.NONE, traceback.load()))
    objects.release(traceback.load())
    objects.release(objects.call_with(site.locate, error.load()))
    objects.restore_error(kind.load(), error.load(), objects.get_traceback(error.load()))


@function(I32, CALL, I64, WORDS)
def cw_host(call: Value, number: Value, slots: Value) -> Value:
    calls.cw_enter_python(call)
    site = items_of(call.handler)[1].advance(objects.BYTES_PAYLOAD).to(Pointer(Pointer(SITE)))[number]
    given = stack(PTR, _BEFORE_ARGUMENTS + site.length)
    arguments, succeeded = given.advance(_BEFORE_ARGUMENTS), Variable(True)
    for position in count(site.length):
        arguments[position] = None
        with when(succeeded):
            arguments[position] = _argument(call, site.arguments[position], slots)
            succeeded.set(~arguments[position].is_null)
    with when(succeeded):
        given[2] = returned = objects.vectorcall(site.function, arguments, site.positional, site.keywords)
        succeeded.set(~returned.is_null)
        with when(succeeded):
            with when(_takes(site, returned, slots)):
                succeeded.set(_own(call, site, returned, slots))
            with otherwise():
                succeeded.set(_accept_in_python(call, site, given, slots))
            objects.release(returned)
    for position in count(site.length):
        objects.release(arguments[position])
    with when(~succeeded):
        _locate_error(site)
        call.failure.event = Event.EXCEPTION
    system.PyEval_SaveThread()
    return (~succeeded).to(I32)


EXPORTS = (cw_host,)
