"""Random draws without Python, by NumPy's own C functions on the user's own bit generator.

A call takes the generator's lock at its first draw, and keeps it until it next needs Python or checks for signals.
"""

from __future__ import annotations

import math

from clearwing.backends.llvm import abi
from clearwing.runtime.dsl import (
    BOOL,
    F64,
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
    as_value,
    call_pointer,
    count,
    external,
    function,
    loop,
    maximum,
    otherwise,
    return_,
    select,
    stack,
    string,
    when,
)
from clearwing.runtime.native import arrays, memory, objects, system, twister, ziggurat
from clearwing.runtime.native.state import BLOCK, CALL, Event

FEW_DRAWS = 1024  # For more, NumPy's own loop repays a host call.
LARGEST_RATE = 1e18  # NumPy refuses a Poisson rate that is close to the largest integer.
_NORMAL = abi.DISTRIBUTIONS.index("normal")

Library = Struct(
    lease=PTR,  # `runtime.generators.lease`.
    generator_type=PTR,
    legacy_type=PTR,
    standard_type=PTR,  # `random.Random`, or null if that is no `twister.Twister`.
    standard_random=PTR,  # Its method `random`.
    legacy_offset=I64,  # Where a `RandomState` holds its `LegacyState`, or 0 if that is not known.
    functions=Array(PTR, len(abi.NUMPY_DISTRIBUTIONS)),
)
_library = Global("random_library", Library)
LegacyState = Struct(bits=ziggurat.BITS, has_spare=I32, spare=F64)
LEGACY = Pointer(LegacyState)

_log, _exp, _sqrt = (external(name, F64, F64) for name in ("log", "exp", "sqrt"))


@function(VOID, Pointer(Library), ziggurat.BITS)
def cw_start_draws(library: Value, spare: Value) -> None:
    system.memcpy(_library, library, Library.size)
    twister.advance[0] = _library.standard_random
    normal = _library.functions[_NORMAL]
    with when(~normal.is_null):
        ziggurat.measure_layers(normal, spare)


# A `RandomState` has formulas of its own, which NumPy does not export and promises never to change.


def _next_double(state: Value) -> Value:
    return call_pointer(state.bits.next_double, F64, state.bits.state)


@function(F64, LEGACY, F64, F64)
def _legacy_normal(state: Value, mean: Value, deviation: Value) -> Value:
    """Marsaglia's polar method, which makes two at a time."""
    with when(state.has_spare != 0):
        spare = state.spare
        state.has_spare, state.spare = 0, 0.0
        return_(mean + deviation * spare)
    x, y, square = Variable(0.0), Variable(0.0), Variable(0.0)
    with loop(lambda: (square >= 1.0) | (square == 0.0)):
        x.set(2.0 * _next_double(state) - 1.0)
        y.set(2.0 * _next_double(state) - 1.0)
        square.set(x * x + y * y)
    factor = _sqrt(-2.0 * _log(square) / square)
    state.has_spare, state.spare = 1, factor * x
    return mean + deviation * (factor * y)


@function(F64, LEGACY, F64, F64)
def _legacy_lognormal(state: Value, mean: Value, deviation: Value) -> Value:
    return _exp(_legacy_normal(state, mean, deviation))


@function(F64, LEGACY, F64)
def _legacy_exponential(state: Value, scale: Value) -> Value:
    return scale * (-1.0 * _log(1.0 - _next_double(state)))


_LEGACY = {"normal": _legacy_normal, "lognormal": _legacy_lognormal, "exponential": _legacy_exponential}
_COMMON = ("uniform", "integers", "poisson", "permutation")  # To both kinds of generator.


def _call_item(lease: Value, position: int) -> Value:
    """Calls an item of a lease, and says whether that worked."""
    result = system.PyObject_Vectorcall(system.PyTuple_GetItem(lease, position), None, 0, None)
    system.Py_DecRef(result)
    return ~result.is_null


@function(VOID, CALL)
def end_lease(call: Value) -> None:
    """Needs the GIL."""
    twister.give_back(call.reserve)
    with when(~call.lease.is_null):
        _call_item(call.lease, 1)
        system.Py_DecRef(call.lease)
        call.lease = call.generator = None


@function(BOOL, CALL, PTR)
def _begin_lease(call: Value, generator: Value) -> Value:
    system.PyEval_RestoreThread(call.thread_state)
    end_lease(call)
    argument = stack(PTR)
    argument[0] = generator
    lease = system.PyObject_Vectorcall(_library.lease, argument, 1, None)
    with when(~lease.is_null):
        with when(_call_item(lease, 0)):
            call.lease, call.generator = lease, generator
            call.bits = system.PyCapsule_GetPointer(system.PyTuple_GetItem(lease, 2), string("BitGenerator"))
        with otherwise():
            system.Py_DecRef(lease)
    system.PyEval_SaveThread()
    with when(call.lease.is_null):
        call.failure.event = Event.EXCEPTION
    return ~call.lease.is_null


def _is_ordinary(name: str, parameters: Value) -> Value:
    """Whether NumPy would pass these parameters straight to its C function. Python sees to all others."""
    if name == "integers":
        return parameters[0] < parameters[1]
    if name == "permutation":
        return parameters[0] > 0
    first, second = (parameters.to(Pointer(F64))[position] for position in range(2))
    match name:
        case "uniform":
            return (second - first > 0.0) & (second - first < math.inf)
        case "normal" | "lognormal":
            return second > 0.0
        case "exponential" | "poisson":
            return (first > 0.0) & (first < LARGEST_RATE)
    return (first > 0.0) & (second > 0.0)


def _permute(up_to: Value, bits: Value, length: Value, out: Value) -> None:
    """`up_to` is NumPy's `random_interval`."""
    for index in count(length):
        out[index] = index
    for done in count(length, 1):
        last = length - done
        other = call_pointer(up_to, I64, bits, last)
        out[last], out[other] = out[other], out[last]


def _fill(call: Value, name: str, draw: Value, is_legacy: Value, parameters: Value, length: Value, out: Value) -> None:
    if name == "integers":
        low = parameters[0]
        call_pointer(draw, VOID, call.bits, low, parameters[1] - 1 - low, length, is_legacy.to(I32), out)
        return
    if name == "permutation":
        _permute(draw, call.bits, length, out.to(Pointer(I64)))
        return
    first, second = (parameters.to(Pointer(F64))[position] for position in range(2))
    numbers = {"uniform": (first, second - first), "exponential": (first,), "poisson": (first,)}
    state = call.bits
    if name in _LEGACY:
        draw = select(is_legacy, _LEGACY[name], draw)
        state = select(is_legacy, call.generator.advance(_library.legacy_offset), state)
    result = I64 if name == "poisson" else F64
    for index in count(length):
        out.to(Pointer(result))[index] = call_pointer(draw, result, state, *numbers.get(name, (first, second)))


@function(I32, CALL, I64, BLOCK, Pointer(I64), I64, PTR)
def cw_draw(call: Value, distribution: Value, owner: Value, parameters: Value, length: Value, output: Value) -> Value:
    generator = arrays.object_of(owner)
    with when(generator.is_null | (length == 0) | (length > abi.MOST_DRAWS)):
        return_(abi.DECLINED)
    kind = objects.type_of(generator)
    with when((kind == _library.standard_type) & (length < 0)):
        return_(twister.draw(call, distribution, generator, parameters, output))
    with when(distribution >= len(abi.NUMPY_DISTRIBUTIONS)):
        return_(abi.DECLINED)
    is_legacy = kind == _library.legacy_type
    draw = _library.functions[distribution]
    with when(draw.is_null | ~(is_legacy | (kind == _library.generator_type))):
        return_(abi.DECLINED)
    is_quick = (distribution == _NORMAL) & ~is_legacy
    with when(~is_quick & (length > FEW_DRAWS)):
        return_(abi.DECLINED)
    for number, name in enumerate(abi.NUMPY_DISTRIBUTIONS):
        with when(distribution == number):
            is_known = ~is_legacy | (_library.legacy_offset != 0 if name in _LEGACY else name in _COMMON)
            with when(~(is_known & _is_ordinary(name, parameters))):
                return_(abi.DECLINED)
    with when(call.generator != generator), when(~_begin_lease(call, generator)):
        return_(1)
    out = Variable(output, Pointer(I8))
    with when(length > 0):
        block = memory.cw_allocate(call, length * I64.size)
        with when(block.is_null):
            return_(1)
        ref = output.to(Pointer(arrays.FullRef))
        ref.data, ref.owner = block.data, block
        out.set(block.data)
    with when(is_quick):
        mean, deviation = (parameters.to(Pointer(F64))[position] for position in range(2))
        ziggurat.fill_normal(draw, call.bits, mean, deviation, maximum(length, 1), out)
        return_(0)
    for number, name in enumerate(abi.NUMPY_DISTRIBUTIONS):
        with when(distribution == number):
            _fill(call, name, draw, is_legacy, parameters, maximum(length, 1), out)
    return as_value(0, I32)


EXPORTS = (cw_start_draws, cw_draw)
HOT = (cw_draw, arrays.object_of, _legacy_normal, ziggurat.fill_normal, *twister.HOT)
