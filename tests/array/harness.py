"""Runs a function on tracers alone, evaluates the graph, and compares all that a caller sees with NumPy.

No other stage takes part, so a comparison costs about a millisecond and sweeps can be broad.
"""

import itertools
import warnings
from contextvars import ContextVar

import numpy as np

from clearwing.array.registry import call
from clearwing.array.scalars import PYTHON_DTYPES, NumpyScalar, PythonScalar
from clearwing.array.trace import Trace
from clearwing.array.traced import Traced
from clearwing.array.tracer import Tracer
from clearwing.ir.evaluate import evaluate
from clearwing.ir.graph import Graph, Value
from clearwing.ir.types import Ref, Tensor
from clearwing.ir.verify import verify
from clearwing.support.errors import IntegerOverflow, Unsupported
from clearwing.symbolic import Symbol, dense_strides
from tests.oracle import clone

DTYPES = [np.dtype(code) for code in "? i1 u1 i2 i4 i8 u8 f2 f4 f8 c8 c16".split()]

_TRACING = ContextVar("tracing", default=False)


def via(function):
    """A function that NumPy cannot dispatch, swapped as capture swaps it."""
    return lambda *args, **kwargs: call(function, *args, **kwargs) if _TRACING.get() else function(*args, **kwargs)


def numbers(*shape, dtype=float):
    """Distinct small values in no order."""
    return (np.random.default_rng(0).permutation(int(np.prod(shape))).reshape(shape) + 1).astype(dtype)


def special(dtype):
    """The values of a dtype on which implementations tend to differ."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return np.array([0, 1, 2, 7, 70, limits.max, *([-1, -6, limits.min] if limits.min else [])], dtype)
    if dtype.kind == "c":
        return np.array([0, 1, -2.5 + 0.5j, 3j, 1.5 - 4j, complex(np.nan, 1)], dtype)
    limits = np.finfo(dtype)
    return np.array([0.0, -0.0, 1, -1, 0.5, 2.5, -3.7, limits.smallest_subnormal, np.inf, -np.inf, np.nan], dtype)


class Traces:
    """The graph of one call. With `symbolic`, each extent and each `int` is a symbol of its own."""

    def __init__(self, function, args, symbolic=False):
        self.symbolic, self.symbols, self.parameters, self.inputs = symbolic, {}, [], []
        trace, token = Trace(), _TRACING.set(True)
        trace.is_for_cpu = True
        try:
            with trace.active():
                self.arguments = [self._parameter(position, arg) for position, arg in enumerate(args)]
                self.result = function(*self.arguments)
                self.leaves = [leaf for leaf in _leaves(self.result) if isinstance(leaf, Traced)]
                results = [leaf.ref if isinstance(leaf, Tracer) else leaf.read() for leaf in self.leaves]
        finally:
            _TRACING.reset(token)
        self.graph = Graph("test", trace.builder.blocks[0].finish(results, self.parameters, list(self.symbols)))
        verify(self.graph)

    def ops(self):
        return [node.op for node in self.graph.body.walk()]

    def _symbol(self, number, low):
        symbol = Symbol("n", low, 2**40, number)
        self.symbols[symbol] = number
        return symbol

    def _parameter(self, position, arg):
        if type(arg) is int and self.symbolic and abs(arg) < 2**40:
            return PythonScalar(self._symbol(arg, -(2**40)))
        if not isinstance(arg, np.ndarray | np.generic | int | float | complex):
            return arg
        self.inputs.append(position)
        if not isinstance(arg, np.ndarray):
            self.parameters.append(Value(Tensor(PYTHON_DTYPES.get(type(arg)) or arg.dtype)))
            return (NumpyScalar if isinstance(arg, np.generic) else PythonScalar)(self.parameters[-1])
        shape, strides = arg.shape, tuple(stride // arg.itemsize for stride in arg.strides)
        order = sorted(range(arg.ndim), key=lambda axis: -abs(strides[axis]))
        if self.symbolic:
            dense = strides == dense_strides(shape, order)
            shape = tuple(self._symbol(extent, 0 if extent < 2 else 2) for extent in shape)
            strides = dense_strides(shape, order) if dense else [s and self._symbol(s, -(2**40)) for s in strides]
        self.parameters.append(Value(Ref(arg.dtype, shape, tuple(strides))))
        return Tracer(self.parameters[-1], arg.flags.writeable, order)

    def run(self, args):
        outputs = iter(evaluate(self.graph, [args[position] for position in self.inputs], self.symbols))
        return [
            self._real(leaf, next(outputs), args) if isinstance(leaf, Traced) else leaf for leaf in _leaves(self.result)
        ]

    def _real(self, leaf, output, args):
        if not isinstance(leaf, Tracer):
            return output.item() if isinstance(leaf, PythonScalar) else output
        for argument, arg in zip(self.arguments, args):
            if leaf is argument:
                return arg
        output = output.view()
        output.flags.writeable = leaf.writeable and output.flags.writeable
        return output


def _leaves(value):
    return [leaf for item in value for leaf in _leaves(item)] if isinstance(value, tuple | list) else [value]


def _outcome(function):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return function()
        except (ArithmeticError, ValueError, TypeError, IndexError, AttributeError) as error:
            return error


def agree(function, *args, modes=(False, True), layout=True, may_refuse=False, exact=False):
    """Compares results, layouts, aliasing, writes and errors, with fixed sizes and with symbolic ones.

    With `may_refuse`, a host call or a rerun in Python is as good as the right answer.
    """
    plain = clone(args)
    expected = _outcome(lambda: _leaves(function(*plain)))
    for symbolic in modes:
        own = clone(args)
        try:
            actual = _outcome(lambda: Traces(function, own, symbolic).run(own))
        except Unsupported:
            if may_refuse:
                continue
            raise
        if may_refuse and isinstance(actual, IntegerOverflow):
            continue
        try:
            _compare(actual, expected, own, plain, layout, exact)
        except AssertionError as error:
            error.add_note(f"{symbolic=} {args=}\n{actual=}\n{expected=}")
            raise


def _compare(actual, expected, own, plain, layout, exact):
    if isinstance(actual, Exception) or isinstance(expected, Exception):
        if type(actual) is not type(expected):
            raise AssertionError("the errors differ") from (actual if isinstance(actual, Exception) else None)
        actual = expected = []
    assert len(actual) == len(expected)
    pairs = [*zip(actual, expected), *((a, b) for a, b in zip(own, plain) if isinstance(a, np.ndarray))]
    for got, wanted in pairs:
        _same_value(got, wanted, exact)
    arrays = [(got, wanted) for got, wanted in pairs if isinstance(wanted, np.ndarray)]
    for got, wanted in arrays:
        assert got.flags.writeable == wanted.flags.writeable
        assert not layout or _strides(got) == _strides(wanted), "the layouts differ"
    for (one, first), (other, second) in itertools.combinations(arrays, 2):
        assert np.shares_memory(one, other) == np.shares_memory(first, second), "the aliasing differs"


def _strides(array):
    return [stride for stride, extent in zip(array.strides, array.shape) if extent > 1 and array.size]


def _same_value(got, wanted, exact):
    if not isinstance(wanted, np.ndarray | np.generic | float | complex):
        assert type(got) is type(wanted) and got == wanted
        return
    assert type(got) is type(wanted) or (isinstance(got, np.integer) and isinstance(wanted, np.integer))
    got, wanted = np.asarray(got), np.asarray(wanted)
    assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
    if wanted.dtype.kind not in "fc":
        assert np.array_equal(got, wanted)
        return
    limits = np.finfo(wanted.dtype)
    with np.errstate(all="ignore"):
        near = np.isclose(got, wanted, 0 if exact else 4 * limits.eps, 0 if exact else limits.smallest_subnormal, True)
    assert near.all(), "the values differ"
    if wanted.dtype.kind == "f":
        zeros = wanted == 0
        assert np.array_equal(np.signbit(got[zeros]), np.signbit(wanted[zeros])), "the signs of zeros differ"


def layouts(*shape, dtype=float):
    """The same numbers in C order, in Fortran order, permuted, reversed with gaps, and broadcast."""
    base = numbers(*shape, dtype=dtype)
    rolled = np.moveaxis(np.ascontiguousarray(np.moveaxis(base, 0, -1)), -1, 0)
    gappy = np.repeat(base, 2, axis=-1)[..., ::-2]
    return [base, np.asfortranarray(base), rolled, gappy, np.broadcast_to(base[0], shape)]
