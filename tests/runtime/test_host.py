import sys
import traceback
import weakref

import numpy as np
import pytest

from clearwing.backends.llvm import abi
from clearwing.ir.ops import Call, Check, Operand
from clearwing.ir.types import FLOAT64, INT64, Opaque, Ref, Tensor
from clearwing.runtime.dsl import I64, count, return_, stack
from clearwing.runtime.host_results import conform_array, conform_scalar
from clearwing.runtime.native import calls, host, memory
from clearwing.runtime.native.state import BLOCK
from clearwing.support.spans import Span
from clearwing.symbolic import Symbol
from tests.oracle import check
from tests.runtime.bodies import INTEGER, executable, or_fail, put, vector

SPAN = Span("model.py", 41, 4, 41, 9, "step", Span("model.py", 50, 0, 50, 6, "main"))


def site(function, inputs, outputs, **attributes):
    op = Call(function, tuple(Operand(position) for position in range(len(inputs))), **attributes)
    return abi.HostSite(op, tuple(inputs), (), tuple(outputs), (SPAN,))


def apply_to_vector(function, **attributes):
    @executable([vector()], 1, [vector()], [site(function, [vector()], [vector()], **attributes)])
    def apply(call, frame):
        slots = stack(I64, 8)
        put(slots, 0, frame[0], frame[1], frame[2], 8)
        or_fail(host.cw_host(call, 0, slots))
        put(frame, 3, *(slots[position] for position in range(4, 8)))

    return lambda x: apply([x], [len(x)])[0]


def frames(error):
    return [(frame.name, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]


def test_a_failed_check_raises_at_the_users_line():
    check = abi.CheckSite(Check(IndexError, "index {} is out of bounds for size {}"), (INT64, INT64), (SPAN,))

    @executable([INTEGER, INTEGER], sites=[check])
    def fail(call, frame):
        calls.cw_fail(call, 0, 2, frame)
        return_(1)

    with pytest.raises(IndexError, match="index 7 is out of bounds for size 3") as raised:
        fail([7, 3])
    assert frames(raised.value)[-2:] == [("main", 50), ("step", 41)]


def test_arrays_go_both_ways_as_themselves():
    x = np.array([3.0, 1.0, 2.0])
    assert apply_to_vector(np.sort, effects=False)(x).tolist() == [1, 2, 3]
    assert apply_to_vector(lambda same: same)(x) is x
    copy = apply_to_vector(lambda same: same, effects=False)(x)
    assert copy.tolist() == x.tolist() and not np.shares_memory(copy, x)


def test_a_plain_call_runs_no_python_of_ours():
    double, x, entered = apply_to_vector(lambda x: 2 * x, effects=False), np.ones(3), []
    sys.setprofile(lambda frame, event, _: entered.append(frame.f_code.co_filename))
    try:
        result = double(x)
    finally:
        sys.setprofile(None)
    assert result.tolist() == [2, 2, 2] and not any("runtime/host" in file for file in entered)


@pytest.mark.parametrize("part", [lambda x: x, lambda x: x[::2], lambda x: np.broadcast_to(x[0], 3)])
def test_a_pure_result_never_shares_memory_with_an_argument(part):
    x = np.arange(5.0)
    result = apply_to_vector(part, effects=False)(x)
    assert result.tolist() == part(x).tolist() and not np.shares_memory(result, x) and result.flags.writeable


def test_keywords_and_constants_reach_the_callee_and_do_not_leak():
    def callee(x, fixed, *, number, fail):
        if number == fail:
            raise KeyError(fixed)
        return (x + number) * len(fixed), number > 1

    fixed = (object(), slice(2))
    op = Call(callee, (Operand(0), fixed), {"number": Operand(1, python=True), "fail": 7}, unpacks=True)
    outputs = (INTEGER, Tensor(np.dtype(bool)))

    @executable([INTEGER] * 2, 0, outputs, [abi.HostSite(op, (INTEGER,) * 2, (), outputs)])
    def apply(call, frame):
        or_fail(host.cw_host(call, 0, frame))

    before = sys.getrefcount(fixed)
    assert [apply([3, number]) for number in (1, 2)] == [[8, False], [10, True]]
    with pytest.raises(KeyError):
        apply([3, 7])
    assert sys.getrefcount(fixed) == before


def test_an_exception_comes_out_with_its_frames():
    def refuse(x):
        raise KeyError("no")

    with pytest.raises(KeyError) as raised:
        apply_to_vector(refuse)(np.ones(2))
    assert [name for name, _ in frames(raised.value)][-3:] == ["main", "step", "refuse"]


def test_a_host_call_can_call_compiled_code():
    inner = apply_to_vector(np.cumsum)
    assert apply_to_vector(lambda x: inner(inner(x)))(np.ones(3)).tolist() == [1, 3, 6]


@pytest.mark.parametrize("length", [1, 100_000])
def test_a_temporary_stays_valid_if_the_callee_keeps_it(length):
    kept = []

    @executable(sites=[site(kept.append, [vector(np.int64)], [])])
    def snapshots(call, frame):
        for step in count(5):
            owner, slots = memory.cw_allocate(call, 8 * length), stack(I64, 4)
            owner.data.to(slots.type)[0] = step
            put(slots, 0, owner.data, owner, length, 8)
            or_fail(host.cw_host(call, 0, slots))
            memory.cw_release(call, owner)

    snapshots([])
    assert [array[0] for array in kept] == [0, 1, 2, 3, 4]


def test_objects_do_not_pile_up():
    class Thing:
        pass

    alive, most = weakref.WeakSet(), []

    def make():
        most.append(len(alive))
        alive.add(thing := Thing())
        return thing

    @executable(sites=[site(make, [], [Opaque()])])
    def churn(call, frame):
        for _ in count(100):
            slots = stack(I64, 1)
            or_fail(host.cw_host(call, 0, slots))
            memory.cw_release(call, slots[0].to(BLOCK))

    churn([])
    assert most == [0] * 100 and not alive


def test_scalars_and_several_outputs():
    @executable([INTEGER] * 2, 0, [INTEGER] * 2, [site(divmod, [INTEGER] * 2, [INTEGER] * 2, unpacks=True)])
    def divide(call, frame):
        or_fail(host.cw_host(call, 0, frame))

    assert divide([17, 5]) == [3, 2]


PURE, EFFECTFUL = Call(np.sort, (), effects=False), Call(np.sort, ())
ROWS, COLUMNS = Symbol("rows"), Symbol("columns")


@pytest.mark.parametrize(
    ("declared", "strides"),
    [
        (Ref(FLOAT64, (ROWS, COLUMNS), (COLUMNS, 1)), (24, 8)),
        (Ref(FLOAT64, (2, 3), (1, 2)), (8, 16)),
        (Ref(FLOAT64, (2, 3), (ROWS, COLUMNS)), (-48, 16)),
        (Tensor(FLOAT64, (2, COLUMNS)), (24, 8)),
    ],
)
def test_results_get_the_declared_layout(declared, strides):
    value = np.arange(12.0).reshape(2, 6)[::-1, ::2]
    result = conform_array(PURE, declared, value, [], {})
    assert result.strides == strides and (result == value).all()


@pytest.mark.parametrize(
    "value", [np.ones(3, np.float32), np.ones(4), np.ones((3, 1)), np.ma.ones(3), [1.0] * 3, None, np.ones(6)[::2]]
)
def test_a_result_of_another_type_is_refused(value):
    with pytest.raises(TypeError, match="`sort` returned"):
        conform_array(EFFECTFUL, Ref(FLOAT64, (ROWS,), (1,)), value, [], {ROWS: 3})


def test_scalar_results_are_never_converted():
    assert conform_scalar(PURE, FLOAT64, 1.5) == 1.5
    for value in (1, np.float32(1), 1j, np.ones(1)):
        with pytest.raises(TypeError):
            conform_scalar(PURE, FLOAT64, value)


@pytest.mark.parametrize("number", [2**63, -(2**70)])
def test_a_python_int_must_fit(number):
    @executable(outputs=[INTEGER], sites=[site(lambda: number, [], [INTEGER])])
    def fetch(call, frame):
        or_fail(host.cw_host(call, 0, frame))

    with pytest.raises(OverflowError):
        fetch([])


def test_extents_are_checked_against_run_time_values():
    length = Symbol("length")
    output = Tensor(FLOAT64, (length + 1,))
    op = Call(np.ones, (), {"shape": (Operand(0, python=True),)}, effects=False)

    @executable([INTEGER], 1, [vector()], [abi.HostSite(op, (INTEGER,), (length,), (output,))])
    def ones(call, frame):
        or_fail(host.cw_host(call, 0, frame))

    assert ones([3], [2])[0].tolist() == [1, 1, 1]
    with pytest.raises(TypeError, match=r"shape \(4,\)"):
        ones([3], [3])


def test_a_result_whose_extent_is_an_expression_is_taken_without_python(monkeypatch):
    def middle(a, bounds):
        return np.sort(a[bounds[0] : bounds[1]]) * 2

    monkeypatch.setattr("clearwing.runtime.host._accept", lambda *_: pytest.fail("Python took the result"))
    check(middle, np.arange(100.0)[::-1].copy(), np.array([10, 90]), cache=False)
