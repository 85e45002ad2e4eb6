"""Allocation and reference counts.

Small blocks are recycled by the thread that freed them, with no lock. Large ones go to one cache, which
saves the page faults of a temporary that every call needs again. Before the process asks the system for
more, the cache shrinks so that it and the blocks in use come to little more than was ever in use at once.
"""

from __future__ import annotations

import mmap

from clearwing.backends.llvm.abi import ALIGNMENT, BORROWED
from clearwing.runtime.dsl import (
    BOOL,
    I64,
    PTR,
    VOID,
    Global,
    Pointer,
    Struct,
    Value,
    Variable,
    atomic,
    atomic_load,
    break_,
    count,
    external,
    function,
    loop,
    maximum,
    otherwise,
    return_,
    select,
    when,
)
from clearwing.runtime.native import system
from clearwing.runtime.native.state import BLOCK, CALL, Block, Event

MEGABYTE = 2**20
LARGEST_SMALL = 2**16
LARGEST = 2**56
CACHED_BYTES = 256 * MEGABYTE
CACHED_BLOCKS = 64
HUGE_PAGES_FROM = 4 * MEGABYTE  # As in NumPy.

# Loads stall behind stores whose addresses agree modulo 4096, so large blocks start at scattered offsets.
ALIASING_PERIOD = 4096
COLOUR_STEP = 25 * ALIGNMENT

LARGE, WRAPPER = -1, 0  # Size classes. A wrapper has no data, and stands for a Python object.

cache = Global("cache", Struct(lock=I64, newest=BLOCK, bytes=I64, in_use=I64, peak=I64, colour=I64, huge_pages=I64))
_leading_zeros = external("llvm.ctlz.i64", I64, I64, BOOL)


def _log2(number: Value) -> Value:
    return 63 - _leading_zeros(number, True)


def _round_up(number: Value, power_of_two: Value | int) -> Value:
    return (number + power_of_two - 1) & -power_of_two


def _classify(size: Value) -> tuple[Value, Value]:
    """The size class and its capacity: multiples of 64 up to 512, and then four to each doubling."""
    last = maximum(size, 1) - 1
    shift = _log2(last | 256) - 2
    return 4 * (shift - 6) + (last >> shift) + 1, ((last >> shift) + 1) << shift


# Blocks from the system and the cache


@function(BLOCK, I64, I64, BOOL)
def _fresh_block(capacity: Value, size_class: Value, zeroed: Value) -> Value:
    large = size_class == LARGE
    period = select(large, ALIASING_PERIOD, ALIGNMENT)
    total = capacity + Block.size + period
    origin, colour = Variable(None), Variable(0)
    with when(zeroed):
        origin.set(system.calloc(total, 1))
    with otherwise():
        origin.set(system.malloc(total))
    with when(origin.is_null):
        return_(None)
    with when(large):
        colour.set(atomic("add", cache.address("colour"), COLOUR_STEP) + COLOUR_STEP)
    if hasattr(mmap, "MADV_HUGEPAGE"):
        with when((capacity >= HUGE_PAGES_FROM) & (cache.huge_pages != 0)):
            page = origin.to(I64) & -mmap.PAGESIZE
            system.madvise(page.to(PTR), origin.to(I64) + total - page, mmap.MADV_HUGEPAGE)
    block = origin.advance((colour - origin.to(I64) - Block.size) & (period - 1)).to(BLOCK)
    block.data, block.origin = block.advance(1), origin
    block.capacity, block.size_class = capacity, size_class
    return block


@function(BOOL)
def _lock_cache() -> Value:
    """Gives up in the end, so that a holder which was descheduled, or lost in a fork, costs only a miss."""
    for _ in count(200):
        with when(system.try_lock(cache.address("lock"))):
            return_(True)
        system.pause()
    return system.try_lock(cache.address("lock"))


@function(VOID, I64)
def cw_trim(limit: Value) -> None:
    """Frees all of the cache but the newest blocks that fit in `limit` bytes."""
    evicted = Variable(None, BLOCK)
    with when(_lock_cache()):
        link, kept, blocks = Variable(cache.address("newest")), Variable(0), Variable(0)
        with loop(lambda: ~link[0].is_null):
            block = link[0]
            with when((kept + block.capacity <= limit) & (blocks < CACHED_BLOCKS)):
                kept.set(kept + block.capacity)
                blocks.set(blocks + 1)
                link.set(block.address("next"))
            with otherwise():
                link[0] = block.next
                block.next = evicted
                evicted.set(block)
        cache.bytes = kept
        system.unlock(cache.address("lock"))
    with loop(lambda: ~evicted.is_null):
        origin = evicted.origin
        evicted.set(evicted.next)
        system.free(origin)


@function(BLOCK, I64)
def _cached_block(size: Value) -> Value:
    found = Variable(None, BLOCK)
    with when(_lock_cache()):
        link = Variable(cache.address("newest"))
        with loop(lambda: ~link[0].is_null):
            block = link[0]
            with when((block.capacity >= size) & (block.capacity <= size + (size >> 2))):
                link[0] = block.next
                cache.bytes -= block.capacity
                found.set(block)
                break_()
            link.set(block.address("next"))
        system.unlock(cache.address("lock"))
    return found


@function(BLOCK, I64, BOOL)
def _large_block(size: Value, zeroed: Value) -> Value:
    block = Variable(_cached_block(size))
    with when(block.is_null):
        capacity = _round_up(size, 1 << (_log2(size) - 4))
        in_use = atomic_load(cache.address("in_use")) + capacity
        peak = maximum(cache.peak, in_use)
        cw_trim(peak + (peak >> 3) + 2 * MEGABYTE - in_use)
        block.set(_fresh_block(capacity, LARGE, zeroed))
        with when(block.is_null):
            cw_trim(0)
            block.set(_fresh_block(size, LARGE, zeroed))
        with when(block.is_null):
            return_(None)
    with otherwise(), when(zeroed):
        system.memset(block.data, 0, size)
    atomic("max", cache.address("peak"), atomic("add", cache.address("in_use"), block.capacity) + block.capacity)
    return block


@function(BLOCK, I64, BOOL)
def new_block(size: Value, zeroed: Value) -> Value:
    """A block that belongs to no call, or null."""
    with when((size < 0) | (size > LARGEST)):
        return_(None)
    with when(size > LARGEST_SMALL):
        return_(_large_block(size, zeroed))
    size_class, capacity = _classify(size)
    return _fresh_block(capacity, size_class, zeroed)


@function(VOID, BLOCK)
def free_block(block: Value) -> None:
    with when(block.size_class == LARGE):
        atomic("sub", cache.address("in_use"), block.capacity)
        with when(block.capacity <= CACHED_BYTES), when(_lock_cache()):
            block.next = cache.newest
            cache.newest = block
            cache.bytes += block.capacity
            system.unlock(cache.address("lock"))
            cw_trim(CACHED_BYTES)
            return_()
    system.free(block.origin)


# The blocks of a call


def _take_spare(call: Value, size_class: Value | int, block: Variable) -> None:
    block.set(call.spare[size_class])
    with when(~block.is_null):
        call.spare[size_class] = block.next


@function(BLOCK, CALL, BLOCK, I64)
def _adopt(call: Value, block: Value, size: Value) -> Value:
    """Makes the block live, or records that there was none of that size."""
    with when(block.is_null):
        call.failure.event, call.failure.subject = Event.OUT_OF_MEMORY, size
        return_(None)
    first = call.live
    block.references, block.object = 1, None
    block.next, block.link = first, call.address("live")
    with when(~first.is_null):
        first.link = block.address("next")
    call.live = block
    return block


@function(BLOCK, CALL, I64)
def cw_allocate(call: Value, size: Value) -> Value:
    block = Variable(None, BLOCK)
    with when((size >= 0) & (size <= LARGEST_SMALL)):
        _take_spare(call, _classify(size)[0], block)
    with when(block.is_null):
        block.set(new_block(size, False))
    return _adopt(call, block, size)


@function(BLOCK, CALL, I64)
def cw_allocate_zeroed(call: Value, size: Value) -> Value:
    with when(size > LARGEST_SMALL):
        return_(_adopt(call, new_block(size, True), size))
    block = cw_allocate(call, size)
    with when(~block.is_null):
        system.memset(block.data, 0, size)
    return block


@function(BLOCK, CALL, PTR, I64)
def cw_wrap(call: Value, python_object: Value, size: Value) -> Value:
    """An owner of an object that holds about `size` bytes, or null. It needs the GIL."""
    block = Variable(None, BLOCK)
    _take_spare(call, WRAPPER, block)
    with when(block.is_null):
        block.set(_fresh_block(0, WRAPPER, False))
    with when(~_adopt(call, block, Block.size).is_null):
        system.Py_IncRef(python_object)
        block.object, block.capacity = python_object, size
    return block


def is_borrowed(owner: Value) -> Value:
    return (owner.to(I64) & BORROWED) != 0


def _count(call: Value, owner: Value, change: int) -> Value:
    """Gives the count before. Other threads can touch it only during a shared task, so only then is it atomic."""
    before = Variable(atomic_load(owner.address("references")))
    with when(call.earliest_failure.is_null):
        owner.references = before + change
    with otherwise():
        before.set(atomic("add", owner.address("references"), change))
    return before


@function(VOID, CALL, BLOCK)
def cw_retain(call: Value, owner: Value) -> None:
    with when(~owner.is_null & ~is_borrowed(owner)):
        _count(call, owner, 1)


@function(VOID, CALL, BLOCK)
def cw_release(call: Value, owner: Value) -> None:
    with when(owner.is_null | is_borrowed(owner)):
        return_()
    # Nobody can be racing with the holder of the only reference.
    with when(atomic_load(owner.address("references")) > 1), when(_count(call, owner, -1) > 1):
        return_()
    worth_the_gil = ~owner.object.is_null & (owner.capacity > LARGEST_SMALL)
    _retire(call, owner)
    with when(worth_the_gil):
        system.PyEval_RestoreThread(call.thread_state)
        drop_dead(call)
        system.PyEval_SaveThread()


def _recycle(call: Value, block: Value) -> None:
    block.next = call.spare[block.size_class]
    call.spare[block.size_class] = block


@function(VOID, CALL, BLOCK)
def _retire(call: Value, block: Value) -> None:
    following = block.next
    block.link[0] = following
    with when(~following.is_null):
        following.link = block.link
    with when(~block.object.is_null):
        block.next = call.dead
        call.dead = block
        return_()
    with when(block.size_class == LARGE):
        free_block(block)
    with otherwise():
        _recycle(call, block)


@function(VOID, CALL)
def cw_release_all(call: Value) -> None:
    with loop(lambda: ~call.live.is_null):
        _retire(call, call.live)


@function(VOID, CALL)
def drop_dead(call: Value) -> None:
    """Needs the GIL. A block that an array has taken over is freed with that array."""
    with loop(lambda: ~call.dead.is_null):
        block = call.dead
        python_object = block.object
        call.dead = block.next
        with when(block.size_class == WRAPPER):
            _recycle(call, block)
        system.Py_DecRef(python_object)


@function(VOID, Pointer(I64))
def cw_memory_usage(usage: Value) -> None:
    """Gives the bytes of the large blocks that are in use, and of those that are cached."""
    usage[0], usage[1] = cache.in_use, cache.bytes


HOT = (cw_allocate, _adopt, cw_retain, cw_release, _retire)
