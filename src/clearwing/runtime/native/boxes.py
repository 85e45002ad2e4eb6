"""Makes Python objects of the values in slots. It needs the GIL."""

from __future__ import annotations

from collections.abc import Callable
from enum import IntEnum, auto

from clearwing.runtime.dsl import F64, I64, PTR, Pointer, Struct, Value, function, return_, when
from clearwing.runtime.native import arrays, objects, system
from clearwing.runtime.native.objects import OBJECTS, PAYLOAD, WORDS, items_of, retained


class Form(IntEnum):
    """What a `BOX` makes, and what its other fields then mean."""

    ARRAY = auto()  # Of the dtype `kind` and the rank `size`. If `same`, it may be one that exists already.
    BYTES = auto()  # A scalar of the type `kind`, which has `size` bytes.
    FLOAT = auto()
    INTEGER = auto()
    BOOL = auto()  # An item of the pair `kind`.
    OBJECT = auto()
    THREADS = auto()  # How many a host call may use, which only `cw_host` knows.
    CONSTANT = auto()  # `kind` itself.


BOX = Struct(form=I64, slot=I64, kind=PTR, size=I64, same=I64)


def _scalar(box: Value, data: Value) -> Value:
    made = objects.new_instance(box.kind, 0)
    with when(~made.is_null):
        system.memcpy(made.advance(PAYLOAD), data, box.size)
    return made


@function(PTR, Pointer(BOX), WORDS)
def cw_box(box: Value, slots: Value) -> Value:
    """A new reference, or null with an exception set."""
    data = slots.advance(box.slot)
    rules: dict[Form, Callable[[], Value]] = {
        Form.ARRAY: lambda: arrays.array_of(data, box.kind, box.size, box.same),
        Form.BYTES: lambda: _scalar(box, data),
        Form.FLOAT: lambda: objects.new_float(data.to(Pointer(F64)).load()),
        Form.INTEGER: lambda: objects.new_int(data.load()),
        Form.BOOL: lambda: retained(items_of(box.kind)[(data.to(PTR).load() != 0).to(I64)]),
        Form.OBJECT: lambda: arrays.object_or_none(data.to(OBJECTS).load()),
    }
    for form, rule in rules.items():
        with when(box.form == int(form)):
            return_(rule())
    return retained(box.kind)
