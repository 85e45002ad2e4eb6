import math

import numpy as np
import pytest

from clearwing.array.creation import zeros
from clearwing.array.registry import NotNative, call, lookup
from clearwing.array.scalars import PythonScalar
from clearwing.array.trace import Trace
from clearwing.array.tracer import Tracer
from clearwing.ir import ops
from clearwing.ir.graph import Value
from clearwing.ir.types import FLOAT64, INT64, Ref, Tensor
from clearwing.support.errors import IntegerOverflow, Unsupported


def argument():
    return Tracer(Value(Ref(FLOAT64, (3,), (1,))))


@pytest.fixture
def trace():
    trace = Trace()
    with trace.active():
        yield trace


def test_a_read_is_shared_until_something_may_write(trace):
    a, b, local = argument(), argument(), zeros(3)
    first, fresh = a.read(), local.read()
    assert a.read() is first
    b[0] = 1
    assert a.read() is not first and local.read() is fresh
    trace.builder.emit(ops.Call(print, ()), [local.ref])
    assert local.read() is not fresh


def test_reads_do_not_cross_the_edge_of_a_block(trace):
    a = argument()
    outer = a.read()
    with trace.builder.block():
        dropped = a.read()
    with trace.builder.block():
        assert a.read() not in (outer, dropped)
    assert a.read() is outer


def test_a_write_through_a_merged_ref_may_reach_any_buffer(trace):
    local = zeros(3)
    merged = Tracer(trace.builder.emit(ops.If(), [], [local.ref.type]).output)
    later = zeros(3)
    before = local.read(), later.read()
    merged[0] = 1
    assert local.read() not in before and later.read() not in before


def test_only_python_conversions_demand_a_value():
    class Recording(Trace):
        demands = 0

        def demand(self, value):
            self.demands += 1
            return value.dtype.type(1)

    trace = Recording()
    with trace.active():
        element = argument()[0]
        for function in (bool, int, float, round, math.floor):
            assert isinstance(call(function, element), PythonScalar)
        assert trace.demands == 0
        assert (bool(element), int(element), float(element), [5, 6][element.astype(int)]) == (True, 1, 1.0, 6)
        assert trace.demands == 4


def test_a_python_integer_is_checked_for_overflow(trace):
    PythonScalar(Value(Tensor(INT64))) + 1
    checks = [node.op for node in trace.builder.blocks[0].nodes if isinstance(node.op, ops.Check)]
    assert [check.error for check in checks] == [IntegerOverflow]


def test_real_arrays_are_lifted(trace):
    real, hidden = np.ones(3), argument()
    trace.lift = lambda array: hidden if array is real else None
    assert hidden.read() in (real + argument()).read().operands
    with pytest.raises(Unsupported, match="MaskedArray"):
        argument() + np.ma.ones(3)


def test_what_is_not_native_says_so(trace):
    assert lookup(print) is None and lookup([]) is None
    for attempt in (lambda a: a.tofile("x"), lambda a: np.add(a, a, signature="dd->d"), lambda a: a.astype(str)):
        with pytest.raises(NotNative):
            attempt(argument())


@pytest.mark.parametrize("attempt", [lambda a: a.base, lambda a: a.resize(9), lambda a: setattr(a, "dtype", int)])
def test_no_host_call_stands_in_for_the_array_object(trace, attempt):
    with pytest.raises(Unsupported) as raised:
        attempt(argument())
    assert not isinstance(raised.value, NotNative)


def test_a_tracer_is_useless_after_its_call():
    with pytest.raises(Unsupported, match="after the call"):
        argument() + 1
