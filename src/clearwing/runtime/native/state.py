"""The records that the parts of the native runtime share."""

from __future__ import annotations

from enum import IntEnum

from clearwing.backends.llvm import abi
from clearwing.runtime.dsl import I64, PTR, Array, Pointer, Struct

SIZE_CLASSES = 48


class Event(IntEnum):
    """Why compiled code stopped."""

    NOTHING = 0
    FAILED_CHECK = 1
    OUT_OF_MEMORY = 2
    EXCEPTION = 3  # It is already set in the calling thread.


Block = Struct()
"""What an owner points to. It lies just before its data."""
BLOCK = Pointer(Block)
Block.define(
    references=I64,
    data=PTR,
    capacity=I64,
    size_class=I64,
    origin=PTR,  # What `malloc` returned.
    object=PTR,  # The Python object that it stands for, or the array that has taken over its memory.
    next=BLOCK,
    link=Pointer(BLOCK),  # What points to it in the list of live blocks.
)
assert Block.size == abi.ALIGNMENT and Block.offset("data") == abi.DATA_OFFSET

Failure = Struct(event=I64, subject=I64, details=Array(I64, abi.SCALAR_SLOTS * abi.MAX_DETAILS))
"""The subject is the number of a site, or the bytes that could not be had."""

Call = Struct()
"""What one thread knows of the call that it is working on."""
CALL = Pointer(Call)
Call.define(
    live=BLOCK,
    dead=BLOCK,  # Released, but holding objects that only a thread with the GIL can drop.
    root=CALL,  # That of the thread which Python called on.
    threads=I64,
    handler=PTR,  # A `runtime.host.Handler`.
    thread_state=PTR,  # CPython's, while the GIL is released. A worker has none.
    next_signal_check=I64,
    task=I64,
    earliest_failure=Pointer(I64),  # Of the `cw_parallel` that `task` belongs to, or null.
    restore_blas=PTR,  # A function to call before Python runs again, or null.
    generator=PTR,  # The random generator whose lock this call holds, or null.
    lease=PTR,  # What `runtime.generators.lease` gave for it.
    bits=PTR,  # Its `bitgen_t`.
    reserve=PTR,  # A `twister.Reserve`, or null.
    next=CALL,
    failure=Failure,
    spare=Array(BLOCK, SIZE_CLASSES),
)
