"""Native tests of Python objects and arrays, each the twin of a guard's `holds`."""

from __future__ import annotations

from clearwing.runtime.dsl import (
    BOOL,
    I32,
    I64,
    PTR,
    Pointer,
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
from clearwing.runtime.entry.tables import LAYOUT
from clearwing.runtime.native import objects
from clearwing.runtime.native.arrays import ALIGNED, ARRAY, SIZE, WRITEABLE, fits_size
from clearwing.runtime.native.objects import DTYPE, OBJECTS, WORDS, items_of, type_of


def _magnitude(value: Value) -> Value:
    return select(value < 0, -value, value)


@function(BOOL, PTR, Pointer(SIZE), WORDS)
def fits_integer(item: Value, size: Value, frame: Value) -> Value:
    require(type_of(item) == objects.INT_TYPE)
    overflow = stack(I32)
    value = objects.as_int64(item, overflow)
    require(overflow.load() == 0)
    return fits_size(size, value, frame)


@function(BOOL, PTR, Pointer(LAYOUT), WORDS)
def fits_layout(item: Value, layout: Value, frame: Value) -> bool:
    require(type_of(item) == layout.kind)
    array = item.to(ARRAY)
    flags = array.flags.to(I64) & (ALIGNED | WRITEABLE)
    require((array.rank.to(I64) == layout.rank) & (flags == layout.flags))
    with when(array.descr != layout.dtype):
        big_endian = [dtype.to(Pointer(DTYPE)).byte_order == ord(">") for dtype in (array.descr, layout.dtype)]
        require((type_of(array.descr) == type_of(layout.dtype)) & (big_endian[0] == big_endian[1]))
    for axis in count(layout.rank):
        require(fits_size(layout.extents[axis], array.extents[axis], frame))
    packed, reach = Variable(layout.itemsize), Variable(0)
    for position in count(layout.steps):
        expected = layout.strides[position]
        stride, extent = array.strides[expected.axis], array.extents[expected.axis]
        require((stride == packed) == (expected.packed != 0))
        with when(expected.packed == 0):
            require((stride % layout.itemsize == 0) & fits_size(expected.size, stride // layout.itemsize, frame))
            require((layout.nested == 0) | (stride == 0) | (_magnitude(stride) > reach))
        packed.set(stride * extent)
        reach.set(reach + _magnitude(stride) * (extent - 1))
    return True


@function(BOOL, PTR, PTR)
def equals(item: Value, expected: Value) -> Value:
    with when(item == expected):
        return_(True)
    require(type_of(item) == type_of(expected))
    return objects.compare(item, expected, objects.EQUAL) == 1


@function(BOOL, PTR, PTR)
def satisfies(item: Value, predicate: Value) -> Value:
    answer = objects.call_with(predicate, item)
    objects.release(answer)
    return answer == objects.TRUE


@function(BOOL, PTR, PTR)
def has_very_keys(item: Value, keys: Value) -> bool:
    require(type_of(item) == objects.DICT_TYPE)
    require(objects.length(item) == objects.size_of(keys))
    position, key = stack(I64), stack(PTR)
    position.store(0)
    for index in count(objects.size_of(keys)):
        objects.next_in_dict(item, position, key, None)
        require(key.load() == items_of(keys)[index])
    return True


@function(BOOL, OBJECTS, WORDS, I64)
def are_distinct(registers: Value, listed: Value, length: Value) -> bool:
    for first in count(length):
        for second in count(first):
            require(registers[listed[first]] != registers[listed[second]])
    return True


def _bounds(item: Value) -> tuple[Value, Value]:
    """The first address of an array's memory and the one past its last, which are both 0 if it is empty."""
    array = item.to(ARRAY)
    low = Variable(array.data.to(I64))
    high, is_empty = Variable(low + array.descr.to(Pointer(DTYPE)).itemsize), Variable(False)
    for axis in count(array.rank.to(I64)):
        span = array.strides[axis] * (array.extents[axis] - 1)
        is_empty.set(is_empty | (array.extents[axis] == 0))
        with when(span < 0):
            low.set(low + span)
        with otherwise():
            high.set(high + span)
    return select(is_empty, 0, low.get()), select(is_empty, 0, high.get())


@function(BOOL, PTR, OBJECTS, WORDS, I64)
def lies_apart(item: Value, registers: Value, listed: Value, length: Value) -> bool:
    low, high = _bounds(item)
    for index in count(length):
        other_low, other_high = _bounds(registers[listed[index]])
        require((high <= other_low) | (other_high <= low))
    return True
