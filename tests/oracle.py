"""Runs a function plain and jitted, and checks that the two agree on everything in the contract.

    check(lambda a, b: a[1:] + b, np.arange(4.0), 2)
    check(lambda a: a[9], np.arange(4.0), raises=IndexError)

The variable `ORACLE_BACKEND` chooses the back end for the tests that name none.
"""

import contextlib
import copy
import io
import itertools
import os
import random
import warnings
from collections import deque
from dataclasses import dataclass
from types import FunctionType, ModuleType

import numpy as np
from numpy.lib.array_utils import byte_bounds

import clearwing as cw
from clearwing.ir import ops

# The rounding error of a result, in epsilons of its largest element, by the size of its real dtype.
EPSILONS = {2: 4, 4: 32, 8: 256}
EXACT_REAL_PRIMITIVES = frozenset(
    "add subtract multiply divide true_divide sqrt negative positive absolute fabs sign copysign signbit "
    "floor ceil trunc rint where less less_equal equal not_equal greater greater_equal isnan isinf isfinite".split()
)


def check(function, *args, kwargs=None, raises=None, exact=None, strict=True, backend=None, checked=True, **options):
    """Compares a first and a warm jitted call with the plain one, and gives the jitted function.

    Each call gets its own copy of the arguments, with their strides, flags and shared memory. `raises` is the
    error that the plain call must raise, or `...` to allow any or none. Floats must agree bit for bit if `exact`,
    which by default is decided from the operations in the program. `checked` is `cw.options(check=...)`, and
    `options` go to `cw.jit`. Pass a jitted function to keep its variants from earlier checks.
    """
    if not hasattr(function, "py_func"):
        function = cw.jit(function, strict=strict, backend=backend or os.getenv("ORACLE_BACKEND", "native"), **options)
    arguments = args, kwargs or {}
    expected = run(function.py_func, clone(arguments))
    if raises is None and expected.error is not None:
        raise AssertionError("the plain function raises, which the test does not expect") from expected.error
    if raises not in (None, ...):
        assert isinstance(expected.error, raises), f"the plain function gives {expected.error!r}"

    with cw.options(check=checked):
        outcomes = [run(function, clone(arguments)) for _ in range(2)]
    if exact is None:
        exact = _is_exact(function)
    for outcome in outcomes:
        if outcome.error is not None and type(outcome.error) is not type(expected.error):
            raise outcome.error
        _Comparison(function.py_func, arguments, exact).outcomes(outcome, expected)
    for first, second in itertools.product(*(_arrays_in(outcome.result) for outcome in outcomes)):
        if np.shares_memory(first, second):
            assert any(np.shares_memory(first, kept) for kept in _arrays_in(expected.result)), "calls share memory"
    return function


@dataclass
class Outcome:
    """All that a caller can see of a call."""

    arguments: tuple
    result: object
    error: BaseException | None
    printed: str
    draws: tuple


def run(function, arguments):
    """Calls a function with the global generators in a known state, and NumPy's warnings off."""
    np.random.seed(7)
    random.seed(7)
    result = error = None
    with contextlib.redirect_stdout(io.StringIO()) as printed, warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        try:
            result = function(*arguments[0], **arguments[1])
        except Exception as raised:
            error = raised
    return Outcome(arguments, result, error, printed.getvalue(), (np.random.random(), random.random()))


def clone(value):
    """A deep copy in which arrays keep their strides, alignment and flags, and share memory as they did."""
    arrays = [array for array in _arrays_in(value) if type(array) is np.ndarray and not array.dtype.hasobject]
    groups = []
    for array in sorted(arrays, key=byte_bounds):
        low, high = byte_bounds(array)
        if groups and low < groups[-1][1]:
            groups[-1][1] = max(groups[-1][1], high)
            groups[-1][2].append(array)
        else:
            groups.append([low, high, [array]])
    memo = {id(item): item for _, item in _walk(value) if isinstance(item, ModuleType)}
    for low, high, members in groups:
        memory = np.zeros(high - low + 128, np.uint8)
        start = (low - memory.ctypes.data) % 64
        for array in members:
            twin = np.ndarray(array.shape, array.dtype, memory, start + array.ctypes.data - low, array.strides)
            raw = f"V{array.itemsize}"  # Copying as bytes keeps those of a bool that are neither 0 nor 1.
            twin.view(raw)[...] = array.view(raw)
            twin.flags.writeable = array.flags.writeable
            memo[id(array)] = twin
    return copy.deepcopy(value, memo)


def _parts(value):
    """What a container or a plain object holds, by key, or None for a leaf."""
    if isinstance(value, dict):
        return dict(value)
    if isinstance(value, tuple | list | deque):
        return dict(enumerate(value))
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    if isinstance(value, np.ma.MaskedArray):
        return {"data": value.filled(0), "mask": np.ma.getmaskarray(value)}
    if isinstance(value, np.ndarray | type | ModuleType | FunctionType) or not hasattr(value, "__dict__"):
        return None
    return vars(value)


def _walk(value, path="", within=()):
    """Each object within a value, with the path to it."""
    yield path, value
    if id(value) not in within:
        for key, part in (_parts(value) or {}).items():
            yield from _walk(part, f"{path}[{key!r}]", (*within, id(value)))


def _arrays_in(value):
    return [item for _, item in _walk(value) if isinstance(item, np.ndarray)]


def _visible(outcome):
    return dict(
        itertools.chain(
            _walk(outcome.result, "result"), _walk(outcome.arguments[0], "args"), _walk(outcome.arguments[1], "kwargs")
        )
    )


def _is_exact(jitted):
    """Whether the contract promises NumPy's very bits for every operation that was traced."""
    for variant in jitted.dispatcher.variants:
        if str(variant.compilation.options.math) == "fast":
            return False
        for node in variant.compilation.captured.graph.body.walk():
            kinds = {value.dtype.kind for value in (*node.inputs, *node.outputs) if hasattr(value.type, "dtype")}
            match node.op:
                case ops.Elementwise(name) if "c" in kinds or ("f" in kinds and name not in EXACT_REAL_PRIMITIVES):
                    return False
                case ops.Reduce() | ops.Contract() | ops.Scan() | ops.Call() if kinds & {"f", "c"}:
                    return False
    return True


class _Comparison:
    def __init__(self, plain, arguments, exact):
        self.plain, self.arguments, self.exact = plain, arguments, exact
        self.nudged = None

    def outcomes(self, actual, expected):
        assert type(actual.error) is type(expected.error), f"{actual.error!r} is not {expected.error!r}"
        assert actual.printed == expected.printed
        assert actual.draws == expected.draws, "a global generator is left in another state"
        got, wanted = _visible(actual), _visible(expected)
        assert list(got) == list(wanted)
        for path in wanted:
            self.values(path, got[path], wanted[path])
        mutable = [path for path, item in wanted.items() if isinstance(item, np.ndarray | list | dict)]
        for one, other in itertools.combinations(mutable[:64], 2):
            assert (got[one] is got[other]) == (wanted[one] is wanted[other]), f"is {one} {other}?"
            if isinstance(wanted[one], np.ndarray) and isinstance(wanted[other], np.ndarray):
                shares = np.shares_memory(wanted[one], wanted[other])
                assert np.shares_memory(got[one], got[other]) == shares, f"does {one} share memory with {other}?"

    def values(self, path, actual, expected):
        assert type(actual) is type(expected) or _same_scalar_type(actual, expected), (
            f"{path} is {actual!r}, not {expected!r}"
        )
        if _parts(expected) is not None:
            return
        if isinstance(expected, np.ndarray):
            assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), path
            for flag in ("C_CONTIGUOUS", "F_CONTIGUOUS", "WRITEABLE"):
                assert actual.flags[flag] == expected.flags[flag], f"{path} differs in {flag}"
        if not isinstance(expected, np.ndarray | np.generic | float | complex):
            assert actual == expected or type(expected).__eq__ is object.__eq__, (
                f"{path} is {actual!r}, not {expected!r}"
            )
        elif np.asarray(expected).dtype.kind in "fc":
            for part in (np.real, np.imag):
                self.reals(path, part, np.asarray(actual), np.asarray(expected))
        else:
            np.testing.assert_array_equal(actual, expected, err_msg=path)

    def reals(self, path, part, whole_actual, whole_expected):
        actual, expected = part(whole_actual), part(whole_expected)
        ordinary = np.zeros(expected.shape, bool) if self.exact else np.isfinite(expected)
        np.testing.assert_array_equal(actual[~ordinary], expected[~ordinary], err_msg=f"{path} must be exact")
        zeros = (expected == 0) & ~ordinary
        np.testing.assert_array_equal(np.signbit(actual[zeros]), np.signbit(expected[zeros]), f"zeros of {path}")
        if not ordinary.any():
            return
        limits = np.finfo(expected.dtype)
        with np.errstate(all="ignore"):
            scale = max(
                float(np.abs(side(whole_expected)[np.isfinite(side(whole_expected))]).max(initial=0))
                for side in (np.real, np.imag)
            )
            allowed = EPSILONS[expected.itemsize] * float(limits.eps) * max(scale, float(limits.smallest_normal))
            error = np.abs(actual[ordinary].astype(float) - expected[ordinary]).max()
            if not error <= allowed:
                allowed += 16 * self.sensitivity(path, whole_expected)
        assert error <= allowed, f"{path} is off by {error:.3g}, beyond {allowed:.3g}:\n{actual}\nis not\n{expected}"

    def sensitivity(self, path, expected):
        """How far the plain result moves when the inputs move by a rounding error, as they may after any step.

        A jump, as from a comparison that flips, excuses nothing.
        """
        if self.nudged is None:
            self.nudged = [_visible(run(self.plain, _nudge(self.arguments, seed))) for seed in range(4)]
        largest = max(
            [np.abs(array[np.isfinite(array)]).max(initial=0) for array in _floats_in((self.arguments, expected))]
        )
        moves = [
            np.abs(other[path] - expected) for other in self.nudged if np.shape(other.get(path, [[]])) == expected.shape
        ]
        moves = [float(np.max(move, initial=0, where=np.isfinite(move))) for move in moves]
        return max([move for move in moves if move <= 1e-3 * largest], default=0.0)


def _same_scalar_type(actual, expected):
    """NumPy has two names for 64-bit integers, which no operation tells apart."""
    return isinstance(actual, np.integer) and isinstance(expected, np.integer) and actual.dtype == expected.dtype


def _floats_in(value):
    return [array for array in _arrays_in(value) if array.dtype.kind in "fc"]


def _nudge(arguments, seed):
    arguments, rng = clone(arguments), np.random.default_rng(seed)
    for array in _floats_in(arguments):
        writeable, array.flags.writeable = array.flags.writeable, True
        array *= 1 + np.finfo(array.dtype).eps * rng.integers(-2, 3, array.shape)
        array.flags.writeable = writeable
    return arguments
