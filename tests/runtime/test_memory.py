import ctypes
import pickle
import resource
import sys
from pathlib import Path

import numpy as np
import pytest

import clearwing as cw
from clearwing.ir.types import Opaque, Tensor
from clearwing.runtime import loader
from clearwing.runtime.dsl import I64, count, return_, when
from clearwing.runtime.native import memory
from clearwing.runtime.native.state import BLOCK
from tests.runtime.bodies import INTEGER, executable, put, vector

MEGABYTE = 2**20


def usage():
    numbers = (ctypes.c_int64 * 2)()
    loader.bind(memory.cw_memory_usage, None, ctypes.c_void_p)(numbers)
    return {"in use": numbers[0], "cached": numbers[1]}


def allocate(call, size, function=memory.cw_allocate):
    owner = function(call, size)
    with when(owner.is_null):
        return_(1)
    return owner


@pytest.fixture(scope="module")
def zeros():
    @executable(symbols=1, outputs=[vector(np.uint8)])
    def zeros(call, frame):
        owner = allocate(call, frame[0], memory.cw_allocate_zeroed)
        put(frame, 1, owner.data, owner, frame[0], 1)

    return lambda size: zeros([], [size])[0]


@pytest.fixture(scope="module")
def view():
    @executable([vector()], symbols=3, outputs=[vector()])
    def view(call, frame):
        memory.cw_retain(call, frame[1].to(BLOCK))
        put(frame, 5, frame[0] + 8 * frame[2], frame[1], frame[3], 8 * frame[4])

    return view


@pytest.mark.parametrize("size", [0, 1, 64, 65, 513, 4097, 2**16, 2**16 + 1, 5 * MEGABYTE])
def test_results_are_ordinary_arrays(zeros, size):
    for _ in range(2):
        first, second = zeros(size), zeros(size)
        assert first.flags.owndata and first.flags.writeable and first.base is None
        assert first.ctypes.data % 64 == 0 and not first.any()
        first[:] = 1
        assert not second.any()
        del first, second


def test_a_result_can_be_resized_and_pickled(zeros):
    result = zeros(10)
    result[:] = range(10)
    result.resize(200_000, refcheck=False)
    assert pickle.loads(pickle.dumps(result))[:12].tolist() == [*range(10), 0, 0]


@pytest.mark.parametrize("size", [-1, 2**50, 2**63 - 1])
def test_an_impossible_size_is_a_memory_error(zeros, size):
    with pytest.raises(MemoryError):
        zeros(size)
    assert zeros(3).size == 3


def test_views_of_an_argument(view):
    x = np.arange(10.0)
    references = sys.getrefcount(x)
    assert view([x], [0, 10, 1])[0] is x
    assert view([x], [0, 10, 1], views={0})[0].base is x
    (reverse,) = view([x], [9, 5, -2])
    assert reverse.base is x and reverse.tolist() == [9, 7, 5, 3, 1]
    x.flags.writeable = False
    assert not view([x], [1, 2, 1])[0].flags.writeable
    del reverse
    assert sys.getrefcount(x) == references


def test_results_that_share_a_block_keep_it_alive():
    @executable(outputs=[vector(np.int64)] * 2)
    def halves(call, frame):
        owner = allocate(call, MEGABYTE)
        memory.cw_retain(call, owner)
        put(frame, 0, owner.data.advance(8), owner, 3, 16, owner.data, owner, 6, 8)

    before = usage()["in use"]
    odd, whole = halves([])
    whole[:] = range(6)
    del whole
    assert odd.tolist() == [1, 3, 5] and usage()["in use"] > before
    del odd
    assert usage()["in use"] == before


def test_scalars_and_objects_pass_through():
    types = [Tensor(np.dtype(np.complex128)), Tensor(np.dtype(bool)), Opaque()]

    @executable(types, outputs=types)
    def identity(call, frame):
        put(frame, 5, *(frame[position] for position in range(5)))

    marker = object()
    number, flag, same = identity([1 + 2j, True, marker])
    assert type(number) is np.complex128 and number == 1 + 2j and flag is np.True_ and same is marker


@pytest.mark.parametrize("size", [100, 3 * MEGABYTE])
def test_a_loop_reuses_its_temporary(size):
    @executable(symbols=1, outputs=[INTEGER])
    def moves(call, frame):
        first = allocate(call, frame[0])
        memory.cw_release(call, first)
        for _ in count(100):
            owner = allocate(call, frame[0])
            frame[1] += (owner != first).to(I64)
            memory.cw_release(call, owner)

    assert moves([], [size]) == [0]


def test_a_large_temporary_is_paged_in_only_once():
    def smooth(x):
        total = np.cumsum(x)
        return (total[::-1] * total).max()

    jitted, x = cw.jit(smooth, strict=True), np.ones(6_000_000)  # Beyond what `malloc` would ever keep.
    faults = []
    for _ in range(4):
        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        jitted(x)
        faults.append(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
    assert usage()["cached"] >= x.nbytes and min(faults[1:]) < 10  # It has 23 pages even if they are huge.


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_code_is_unmapped_when_nothing_holds_it():
    def is_executable(address):
        mappings = [line.split()[:2] for line in Path("/proc/self/maps").read_text().splitlines()]
        spans = [[int(end, 16) for end in span.split("-")] for span, rights in mappings if "x" in rights]
        return any(low <= address < high for low, high in spans)

    code = executable()(lambda call, frame: None)
    address = code.address
    assert is_executable(address)
    del code
    assert not is_executable(address)


def test_a_failed_call_frees_what_was_live():
    @executable()
    def greedy(call, frame):
        allocate(call, MEGABYTE)
        allocate(call, -1)

    before = usage()["in use"]
    with pytest.raises(MemoryError):
        greedy([])
    assert usage()["in use"] == before


def test_the_cache_is_bounded_and_can_be_emptied(zeros):
    for megabytes in (*range(1, 200, 9), 300):
        zeros(megabytes * MEGABYTE)
        assert usage()["cached"] <= memory.CACHED_BYTES
    zeros(MEGABYTE)
    assert usage()["cached"] > 0
    loader.release_memory()
    assert usage()["cached"] == 0


def test_large_arrays_start_at_different_offsets_in_a_page(zeros):
    loader.release_memory()
    arrays = [zeros(MEGABYTE) for _ in range(8)]
    assert len({array.ctypes.data % 4096 for array in arrays}) == 8
