"""The tables that the native entry interprets, which `plans` writes and `machine` reads.

A plan is a list of steps over registers, which hold Python objects. The first registers hold the call's
arguments, and each step that makes an object puts it in the next one. Every field is one word.
"""

from __future__ import annotations

from enum import IntEnum, auto

from clearwing.runtime.dsl import I64, PTR, Pointer, Struct
from clearwing.runtime.native.arrays import SIZE


class Op(IntEnum):
    """What a step does with `subject`, which is a register."""

    # Sources.
    CONSTANT = auto()  # `pointer`.
    ITEM = auto()  # `subject[pointer]`.
    INDEX = auto()  # The same, where the key is the integer `number`.
    ATTRIBUTE = auto()  # The attribute named `pointer`, looked up generically if `number`.
    COMPUTE = auto()  # `pointer()`.
    APPLY = auto()  # `pointer(subject)`, which results use too.

    # Guards.
    IS = auto()  # It is `pointer`.
    HAS_TYPE = auto()
    EQUALS = auto()  # It has the type of `pointer`, and compares equal to it.
    HAS_BITS = auto()  # It is a float with the bits `number`.
    HAS_LENGTH = auto()
    HAS_KEYS = auto()  # Its keys are the very items of the tuple `pointer`, or it satisfies the predicate at `number`.
    SATISFIES = auto()  # `pointer(subject)` is True.
    SAME = auto()  # It is the object in the register `number`.
    INTEGER = auto()  # It is an `int` that fits the `SIZE` at `pointer`.
    ARRAY = auto()  # It fits the `LAYOUT` at `pointer`.
    DISTINCT = auto()  # The `number` registers listed at `pointer` hold different objects.
    APART = auto()  # Its memory is apart from that of each of the `number` registers listed at `pointer`.

    # Inputs, which go to the frame slot `number`.
    PASS_ARRAY = auto()
    PASS_OBJECT = auto()
    PASS_SCALAR = auto()  # `pointer` is how many bytes it has.

    # Results.
    BOX = auto()  # Of a value in the frame, by the `BOX` at `pointer`.
    TUPLE = auto()  # Of the `number` registers listed at `pointer`.


STEP = Struct(op=I64, subject=I64, number=I64, pointer=PTR)

STRIDE = Struct(axis=I64, packed=I64, size=Pointer(SIZE))
LAYOUT = Struct(
    kind=PTR,
    dtype=PTR,
    itemsize=I64,
    flags=I64,
    nested=I64,
    rank=I64,
    extents=Pointer(SIZE),
    steps=I64,
    strides=Pointer(STRIDE),
)

PLAN = Struct(
    last_used=I64,
    positional=I64,
    keywords=PTR,
    registers=I64,
    slots=I64,
    main=PTR,  # If this is null, `handler` is a function that takes the whole call.
    handler=PTR,
    is_brief=I64,
    steps=Pointer(STEP),
    before=I64,  # How many steps come before the compiled code runs.
    length=I64,
    result=I64,
)

STATE = Struct(
    hits=Pointer(I64),
    count=I64,
    plans=Pointer(Pointer(PLAN)),
    slow_path=PTR,
    threads=I64,
    # The plans hold while the two context `variables` have the values listed in `context`, or if `accept_context()`.
    variables=PTR,
    context=PTR,
    accept_context=PTR,
    missing=PTR,
    item_of=PTR,
    retry_errors=PTR,
)
