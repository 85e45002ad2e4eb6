"""Turns refs into NumPy arrays without a copy. Everything here needs the GIL.

The first array made of a block takes over its memory, by way of a NumPy memory handler. So a result owns
its data as NumPy's would, and stays valid for as long as Python keeps it.
"""

from __future__ import annotations

from clearwing.backends.llvm.abi import BORROWED
from clearwing.runtime.dsl import (
    BOOL,
    I8,
    I32,
    I64,
    PTR,
    VOID,
    Array,
    Global,
    Pointer,
    Struct,
    Value,
    Variable,
    count,
    external,
    function,
    minimum,
    require,
    return_,
    select,
    stack,
    string,
    when,
)
from clearwing.runtime.native import memory, objects, system
from clearwing.runtime.native.state import BLOCK

NumpyArray = Struct(
    references=I64,
    kind=PTR,
    data=PTR,
    rank=I32,
    extents=Pointer(I64),
    strides=Pointer(I64),
    base=PTR,
    descr=PTR,
    flags=I32,
    weak_references=PTR,
    buffer_info=PTR,
    memory_handler=PTR,
)
"""`PyArrayObject_fields`, which is part of the ABI of NumPy 2."""
ARRAY = Pointer(NumpyArray)

C_CONTIGUOUS, F_CONTIGUOUS, OWNDATA, ALIGNED, WRITEABLE = 0x1, 0x2, 0x4, 0x100, 0x400
NPY_UBYTE = 2

NUMPY_API = {
    "PyArray_Type": 2,
    "PyArray_DescrFromType": 45,
    "PyArray_NewCopy": 85,
    "PyArray_NewFromDescr": 94,
    "PyArray_EquivTypes": 182,
    "PyArray_SetBaseObject": 282,
}
"""Positions in the table of NumPy's C API, by which the loader resolves these names."""

PyArray_Type = Global("PyArray_Type", I8, external=True)
PyArray_DescrFromType = external("PyArray_DescrFromType", PTR, I32)
PyArray_NewCopy = external("PyArray_NewCopy", PTR, PTR, I32)
PyArray_NewFromDescr = external("PyArray_NewFromDescr", ARRAY, PTR, PTR, I32, PTR, PTR, PTR, I32, PTR)
PyArray_EquivTypes = external("PyArray_EquivTypes", I8, PTR, PTR)
PyArray_SetBaseObject = external("PyArray_SetBaseObject", I32, PTR, PTR)

FullRef = Struct(data=PTR, owner=BLOCK, extents=Array(I64, 1))

NO_SLOT = -1
SIZE = Struct(low=I64, high=I64, slot=I64, defines=I64, offset=I64)
"""An integer within bounds. If it is a symbol plus `offset`, it either `defines` the symbol's `slot` or must agree."""

_handler = Global(
    "memory_handler",
    Struct(name=Array(I8, 127), version=I8, context=PTR, malloc=PTR, calloc=PTR, realloc=PTR, free=PTR),
)
_handler_capsule = Global("memory_handler_capsule", PTR)


# The memory handler


def _block_of(data: Value) -> Value:
    return data.to(BLOCK).advance(-1)


def _data_of(block: Value) -> Value:
    return select(block.is_null, None, block.advance(1))


@function(PTR, PTR, I64)
def _handler_malloc(context: Value, size: Value) -> Value:
    return _data_of(memory.new_block(size, False))


@function(PTR, PTR, I64, I64)
def _handler_calloc(context: Value, elements: Value, size: Value) -> Value:
    return _data_of(memory.new_block(elements * size, True))


@function(VOID, PTR, PTR, I64)
def _handler_free(context: Value, data: Value, size: Value) -> None:
    with when(~data.is_null):
        memory.free_block(_block_of(data))


@function(PTR, PTR, PTR, I64)
def _handler_realloc(context: Value, data: Value, size: Value) -> Value:
    moved = _handler_malloc(context, size)
    with when(~moved.is_null & ~data.is_null):
        system.memcpy(moved, data, minimum(size, _block_of(data).capacity))
        _handler_free(context, data, 0)
    return moved


@function(VOID, I64)
def cw_start(huge_pages: Value) -> None:
    """Runs once, before anything else."""
    memory.cache.huge_pages = huge_pages
    system.memcpy(_handler.name, string("clearwing"), len("clearwing"))
    _handler.version = 1
    _handler.malloc, _handler.calloc = _handler_malloc, _handler_calloc
    _handler.realloc, _handler.free = _handler_realloc, _handler_free
    _handler_capsule[0] = system.PyCapsule_New(_handler, string("mem_handler"), None)


# Arrays


@function(PTR, BLOCK)
def object_of(owner: Value) -> Value:
    with when(owner.is_null):
        return_(None)
    with when(memory.is_borrowed(owner)):
        return_(owner.to(PTR).advance(-BORROWED))
    return owner.object


@function(PTR, BLOCK)
def object_or_none(owner: Value) -> Value:
    """A new reference to the object of an owner. A null owner, which was never bound, gives `None`."""
    found = object_of(owner)
    return objects.retained(select(found.is_null, objects.NONE, found))


@function(BOOL, Pointer(SIZE), I64, Pointer(I64))
def fits_size(size: Value, value: Value, slots: Value) -> bool:
    require((value >= size.low) & (value <= size.high))
    with when(size.defines != 0):
        slots[size.slot] = value - size.offset
    with when(size.slot != NO_SLOT):
        return_(slots[size.slot] == value - size.offset)
    return True


@function(BOOL, ARRAY, Pointer(FullRef), PTR, I64)
def _is_whole(array: Value, ref: Value, descr: Value, rank: Value) -> Value:
    with when((array.data != ref.data) | (array.rank.to(I64) != rank)):
        return_(False)
    empty, same_strides = Variable(False), Variable(True)
    for axis in count(rank):
        extent = ref.extents[axis]
        with when(array.extents[axis] != extent):
            return_(False)
        empty.set(empty | (extent == 0))
        same_strides.set(same_strides & ((extent == 1) | (array.strides[axis] == ref.extents[rank + axis])))
    return (empty | same_strides) & (PyArray_EquivTypes(array.descr, descr) != 0)


@function(VOID, ARRAY, BLOCK)
def _take_over(array: Value, block: Value) -> None:
    """The block gets one reference to the array, which it drops when compiled code has finished with it."""
    system.Py_IncRef(_handler_capsule[0])
    array.memory_handler = _handler_capsule[0]
    array.flags |= OWNDATA
    block.object = array


@function(ARRAY, BLOCK)
def _array_of_bytes(block: Value) -> Value:
    extent = stack(I64)
    extent[0] = block.capacity
    descr = PyArray_DescrFromType(NPY_UBYTE)
    array = PyArray_NewFromDescr(PyArray_Type, descr, 1, extent, None, block.data, WRITEABLE, None)
    with when(~array.is_null):
        _take_over(array, block)
    return array


@function(PTR, Pointer(FullRef), PTR, I64, I64)
def array_of(ref: Value, descr: Value, rank: Value, same: Value) -> None:
    """A new reference to an array, or null with an exception set.

    With `same`, a ref that is the whole of an existing array gives that array rather than a view of it.
    """
    owner = ref.owner
    base, flags = Variable(object_of(owner), ARRAY), Variable(WRITEABLE, I32)
    with when(~base.is_null):
        with when(same != 0), when(_is_whole(base, ref, descr, rank)):
            system.Py_IncRef(base)
            return_(base)
        flags.set(base.flags & WRITEABLE)
    system.Py_IncRef(descr)
    strides = ref.extents.advance(rank)
    array = PyArray_NewFromDescr(PyArray_Type, descr, rank.to(I32), ref.extents, strides, ref.data, flags, None)
    with when(array.is_null | owner.is_null):
        return_(array)
    with when(base.is_null):
        with when((ref.data == owner.data) & ((array.flags & (C_CONTIGUOUS | F_CONTIGUOUS)) != 0)):
            _take_over(array, owner)
            system.Py_IncRef(array)
            return_(array)
        base.set(_array_of_bytes(owner))
    with when(~base.is_null):
        system.Py_IncRef(base)
        with when(PyArray_SetBaseObject(array, base) == 0):
            return_(array)
    system.Py_DecRef(array)
    return_(None)
