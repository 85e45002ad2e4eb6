"""Normal draws in bulk, the very numbers of a `Generator`, without the branch on each sign that NumPy mispredicts.

Nearly every draw takes one word of random bits: eight pick a layer, one is a sign, and 52 scale the layer's width. The
widths are measured by feeding words to NumPy's own function, which also makes all the draws that need more than that.
"""

from __future__ import annotations

from clearwing.runtime.dsl import (
    BOOL,
    F64,
    I64,
    PTR,
    VOID,
    Array,
    Global,
    Pointer,
    Struct,
    Value,
    Variable,
    call_pointer,
    count,
    function,
    loop,
    otherwise,
    select,
    stack,
    when,
)
from clearwing.runtime.native import system

_LAYERS, _SIZE_SHIFT, _SIZES = 256, 9, 2**52
_TRIALS = 4096

Bits = Struct(state=PTR, next_uint64=PTR, next_uint32=PTR, next_double=PTR)
"""The start of NumPy's `bitgen_t`."""
BITS = Pointer(Bits)

Replay = Struct(source=BITS, word=I64, requests=I64)
"""The state of a bit generator that gives `word`, and then goes on as its `source` does."""
REPLAY = Pointer(Replay)

Layers = Struct(signed_widths=Array(F64, 2 * _LAYERS), limits=Array(I64, _LAYERS))
"""One word is enough if its size is under its layer's limit."""
_layers = Global("ziggurat_layers", Layers)


def _next(bits: Value) -> Value:
    return call_pointer(bits.next_uint64, I64, bits.state)


def _size(word: Value) -> Value:
    return (word >> _SIZE_SHIFT) & (_SIZES - 1)


def _is_enough(word: Value) -> Value:
    return _size(word) < _layers.limits[word & (_LAYERS - 1)]


def _scaled(word: Value, mean: Value | float, deviation: Value | float) -> Value:
    return mean + deviation * (_size(word).to(F64) * _layers.signed_widths[word & (2 * _LAYERS - 1)])


@function(I64, REPLAY)
def _replayed_word(replay: Value) -> Value:
    replay.requests += 1
    with when(replay.requests > 1):
        replay.word = _next(replay.source)
    return replay.word


@function(F64, REPLAY)
def _replayed_double(replay: Value) -> Value:
    replay.requests += 1
    return call_pointer(replay.source.next_double, F64, replay.source.state)


def _by_numpy(normal: Value, source: Value, word: Value, *parameters: Value | float) -> tuple[Value, Value]:
    """The draw that starts with a word, and whether that word was enough."""
    replay, bits = stack(Replay), stack(Bits)
    replay.source, replay.word, replay.requests = source, word, 0
    bits.state, bits.next_uint64, bits.next_double = replay, _replayed_word, _replayed_double
    return call_pointer(normal, F64, bits, *parameters), replay.requests == 1


@function(VOID, PTR, BITS, F64, F64, I64, Pointer(F64))
def fill_normal(normal: Value, bits: Value, mean: Value, deviation: Value, length: Value, out: Value) -> None:
    """`normal` is NumPy's `random_normal`."""
    for index in count(length):
        word = _next(bits)
        with when(_is_enough(word)):
            out[index] = _scaled(word, mean, deviation)
        with otherwise():
            out[index] = _by_numpy(normal, bits, word, mean, deviation)[0]


@function(BOOL, PTR, BITS)
def _agrees_with_numpy(normal: Value, spare: Value) -> Value:
    agrees = Variable(True)
    for _ in count(_TRIALS):
        word = _next(spare)
        expected, was_enough = _by_numpy(normal, spare, word, 0.3, 1.7)
        agrees.set(agrees & (~_is_enough(word) | (was_enough & (_scaled(word, 0.3, 1.7) == expected))))
    return agrees


def _limit(normal: Value, spare: Value, layer: Value) -> Value:
    low, high = Variable(0), Variable(_SIZES)
    with loop(lambda: low < high):
        size = (low + high) >> 1
        _, is_enough = _by_numpy(normal, spare, layer | (size << _SIZE_SHIFT), -0.0, 1.0)
        low.set(select(is_enough, size + 1, low))
        high.set(select(is_enough, high, size))
    return low


@function(VOID, PTR, BITS)
def measure_layers(normal: Value, spare: Value) -> None:
    """It uses up some `spare` bits. If this NumPy turns out to draw in another way, no word counts as enough."""
    for layer in count(_LAYERS):
        width, _ = _by_numpy(normal, spare, layer | (1 << _SIZE_SHIFT), -0.0, 1.0)
        _layers.signed_widths[layer], _layers.signed_widths[layer + _LAYERS] = width, -1.0 * width
        _layers.limits[layer] = _limit(normal, spare, layer)
    with when(~_agrees_with_numpy(normal, spare)):
        system.memset(_layers, 0, Layers.size)
