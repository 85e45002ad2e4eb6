"""The draws of the standard library's `random.Random`, from the words of its own Mersenne Twister.

Only the GIL guards that state. So a call takes the GIL once to reserve what is left of the current 624 words, and gives
back those that it has not used when it next needs Python. Another thread that draws meanwhile gets later words.
"""

from __future__ import annotations

import math
import random
from collections.abc import Callable

from clearwing.backends.llvm import abi
from clearwing.runtime.dsl import (
    BOOL,
    F64,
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
    external,
    function,
    loop,
    return_,
    string,
    when,
)
from clearwing.runtime.native import objects, system
from clearwing.runtime.native.state import CALL

_WORDS = 624

Twister = Struct(references=I64, kind=PTR, numbers=Array(I32, 1 + _WORDS))
"""A `random.Random`. Its numbers are the position of the next word, and then the words."""

Reserve = Struct(generator=PTR, name=PTR, spare=F64, has_spare=I64, position=I64, words=Array(I32, _WORDS))
"""The generator is null if nothing is reserved. `spare` is taken from its attribute `name`, where `gauss` keeps it."""
RESERVE = Pointer(Reserve)

advance = Global("twister_advance", PTR)  # The method `random`.

_log, _sqrt, _sin, _cos = (external(name, F64, F64) for name in ("log", "sqrt", "sin", "cos"))
_leading_zeros = external("llvm.ctlz.i64", I64, I64, BOOL)
_compare = external("memcmp", I32, PTR, PTR, I64)
_intern = external("PyUnicode_InternFromString", PTR, PTR)
_set_attribute = external("PyObject_SetAttr", I32, PTR, PTR, PTR)


def _unused(reserve: Value) -> tuple[Value, Value, Value]:
    """Where the words that are left lie in the reserve and in the generator, and their bytes."""
    position, numbers = reserve.position, reserve.generator.to(Pointer(Twister)).numbers
    return reserve.words.advance(position), numbers.advance(1 + position), (_WORDS - position) * I32.size


@function(VOID, RESERVE)
def give_back(reserve: Value) -> None:
    """Needs the GIL. If another thread has drawn or set a seed meanwhile, the words are dropped."""
    with when(reserve.is_null):
        return_()
    generator = reserve.generator
    with when(generator.is_null):
        return_()
    numbers = generator.to(Pointer(Twister)).numbers
    with when((numbers[0] == _WORDS) & (_compare(*_unused(reserve)) == 0)):
        numbers[0] = reserve.position.to(I32)
    with when(reserve.has_spare != 0):
        spare = objects.new_float(reserve.spare)
        _set_attribute(generator, reserve.name, spare)
        objects.release(spare)
    reserve.generator = None
    objects.release(generator)


@function(VOID, CALL, PTR, BOOL)
def _reserve(call: Value, generator: Value, needs_word: Value) -> None:
    reserve, numbers = call.reserve.to(RESERVE), generator.to(Pointer(Twister)).numbers
    system.PyEval_RestoreThread(call.thread_state)
    give_back(reserve)
    with when(needs_word & (numbers[0] >= _WORDS)):
        objects.release(objects.call_with(advance[0], generator))  # It makes the next words.
        numbers[0] = 0
    reserve.generator, reserve.position = objects.retained(generator), numbers[0].to(I64)
    system.memcpy(*_unused(reserve))
    numbers[0] = _WORDS
    with when(reserve.name.is_null):
        reserve.name = _intern(string("gauss_next"))
    spare = objects.get_attribute(generator, reserve.name)
    reserve.has_spare = (~spare.is_null & (spare != objects.NONE)).to(I64)
    with when(reserve.has_spare != 0):
        reserve.spare = system.PyFloat_AsDouble(spare)
        _set_attribute(generator, reserve.name, objects.NONE)
    objects.release(spare)
    objects.clear_error()
    system.PyEval_SaveThread()


@function(I64, CALL)
def _word(call: Value) -> Value:
    reserve = call.reserve.to(RESERVE)
    with when(reserve.position >= _WORDS):
        _reserve(call, reserve.generator, True)
    word = reserve.words[reserve.position].to(I64) & 0xFFFFFFFF
    reserve.position += 1
    word ^= word >> 11
    word ^= (word << 7) & 0x9D2C5680
    word ^= (word << 15) & 0xEFC60000
    return word ^ (word >> 18)


@function(F64, CALL)
def _fraction(call: Value) -> Value:
    return (((_word(call) >> 5) << 26) | (_word(call) >> 6)).to(F64) * 2.0**-53


@function(I64, CALL, I64)
def _bits(call: Value, count: Value) -> Value:
    """From 1 to 63 of them. The low word comes first, and the last is cut short."""
    word = _word(call)
    with when(count <= 32):
        return_(word >> (32 - count))
    return word | ((_word(call) >> (64 - count)) << 32)


@function(I64, CALL, I64)
def _below(call: Value, limit: Value) -> Value:
    """Tries numbers with as many bits as the limit has."""
    number = Variable(limit)
    with loop(lambda: number >= limit):
        number.set(_bits(call, 64 - _leading_zeros(limit, True)))
    return number


@function(F64, CALL)
def _gauss(call: Value) -> Value:
    """The method of Box and Muller, which makes two at a time."""
    reserve = call.reserve.to(RESERVE)
    with when(reserve.has_spare != 0):
        reserve.has_spare = 0
        return_(reserve.spare)
    angle = _fraction(call) * math.tau
    radius = _sqrt(-2.0 * _log(1.0 - _fraction(call)))
    reserve.has_spare, reserve.spare = 1, _sin(angle) * radius
    return _cos(angle) * radius


@function(F64, CALL)
def _normal(call: Value) -> Value:
    """Kinderman and Monahan's ratio of uniform draws."""
    ratio, divisor = Variable(math.inf), Variable(1.0)
    with loop(lambda: ratio * ratio / 4.0 > -1.0 * _log(divisor)):
        dividend = random.NV_MAGICCONST * (_fraction(call) - 0.5)  # type: ignore[attr-defined]
        divisor.set(1.0 - _fraction(call))
        ratio.set(dividend / divisor)
    return ratio


@function(I32, CALL, I64, PTR, Pointer(I64), Pointer(I64))
def draw(call: Value, distribution: Value, generator: Value, parameters: Value, output: Value) -> Value:
    """As `cw_draw`, for one number."""

    def is_named(name: str) -> Value:
        return distribution == abi.DISTRIBUTIONS.index(name)

    with when(call.reserve.is_null):
        call.reserve = system.calloc(Reserve.size, 1)
        with when(call.reserve.is_null):
            return_(abi.DECLINED)
    with when(call.reserve.to(RESERVE).generator != generator):
        _reserve(call, generator, False)
    first, second = (parameters.to(Pointer(F64))[position] for position in range(2))
    reals: dict[str, Callable[[], Value]] = {
        "uniform": lambda: first + (second - first) * _fraction(call),
        "gauss": lambda: first + _gauss(call) * second,
        "normalvariate": lambda: first + _normal(call) * second,
        "expovariate": lambda: -1.0 * _log(1.0 - _fraction(call)) / first,
    }
    with when(is_named("expovariate") & (first == 0.0)):
        return_(abi.DECLINED)
    for name, formula in reals.items():
        with when(is_named(name)):
            output.to(Pointer(F64))[0] = formula()
            return_(0)
    with when(is_named("getrandbits") & (parameters[0] > 0) & (parameters[0] < 64)):
        output[0] = _bits(call, parameters[0])
        return_(0)
    low, stop = parameters[0], parameters[1] + is_named("integers").to(I64)  # Here `randint` includes its end.
    with when((is_named("integers") | is_named("randrange")) & (low < stop) & (stop - low > 0)):
        output[0] = low + _below(call, stop - low)
        return_(0)
    return as_value(abi.DECLINED, I32)


HOT = (draw, _word, _fraction, _bits, _below, _normal)
