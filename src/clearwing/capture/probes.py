"""Calls a function that capture cannot trace. What it returns is learnt by trying it on dummies, where that is safe."""

from __future__ import annotations

import random
import re
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import PurePath
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided, sliding_window_view

from clearwing.array.convert import as_dim, constant
from clearwing.array.scalars import PYTHON_DTYPES, NumpyScalar, PythonScalar, Scalar, python_scalar
from clearwing.array.traced import Traced
from clearwing.array.tracer import Tracer
from clearwing.capture import limits
from clearwing.capture.boundary import Live
from clearwing.capture.boundary.inputs import is_constant
from clearwing.capture.callees import Conduct, Invoke, conduct_of, is_numerical, qualified_name
from clearwing.capture.context import Arguments, Context, Keywords
from clearwing.capture.host import HostCall
from clearwing.capture.signals import Raised
from clearwing.capture.sparse import guard_form
from clearwing.capture.values import Symbolic, Text, type_of
from clearwing.ir.graph import Value
from clearwing.ir.types import DType, Opaque, Ref, Tensor, Type
from clearwing.symbolic import LARGEST_EXTENT, Dim, Expr, Symbol, dense_strides, evaluate, maximum

UNCHANGING = (np.finfo, np.iinfo, PurePath, re.Pattern)
"""Objects that may be made once, while compiling."""

# Functions whose result has a dtype or a rank that depends on the data.
_FICKLE = re.compile(
    r"eig|eigvals|.*roots|poly|real_if_close|sqrtm|logm|funm|schur|fractional_matrix_power|squeeze|min_scalar_type"
)
_NONE = type(None)
_RESULT_KINDS: dict[Any, type] = {
    **dict.fromkeys([print, time.sleep, warnings.warn, warnings.simplefilter, warnings.filterwarnings], _NONE),
    **dict.fromkeys([np.save, np.savez, np.savez_compressed, np.savetxt, np.random.seed], _NONE),
    **dict.fromkeys([time.time, time.perf_counter, time.monotonic, time.process_time, time.thread_time, float], float),
    **dict.fromkeys([time.time_ns, time.perf_counter_ns, time.monotonic_ns, int, len], int),
    **dict.fromkeys([str, repr, ascii, format], str),
    **{kind: kind for kind in (bool, complex, list, dict, set, tuple, np.random.RandomState, random.Random)},
    np.random.Generator: np.random.Generator,
    np.random.default_rng: np.random.Generator,
    sorted: list,
}
_METHOD_KINDS = {"shuffle": _NONE, "seed": _NONE}
_FLAVOURS = ("generic", "ordered", "even")


class NoDummy(Exception):
    """Nothing can stand in for this value."""


class Dummies:
    """Real stand-ins for traced values. Each flavour satisfies another kind of function.

    With `distinct`, every run-time size gets a number of its own, by which it can be recognised in a result.
    """

    def __init__(self, context: Context, flavour: str, writeable: bool = True, distinct: bool = False) -> None:
        self.context = context
        self.flavour = flavour
        self.writeable = writeable
        self.sizes: dict[Dim, int] | None = {} if distinct else None
        self.arrays: list[tuple[np.ndarray[Any, Any], Any]] = []
        self.is_traced = self.keeps_gaps = self.has_lists = self.has_shapes = False
        self._length = 3
        self._random = np.random.default_rng(0)

    def of(self, value: Any) -> Any:
        self.is_traced |= isinstance(value, Traced | Symbolic)
        match value:
            case Scalar():
                number = self._number(value)
                return number.item() if isinstance(value, PythonScalar) else number
            case Traced():
                return self._array(value)
            case Text():
                return value.template.format(*map(self.of, value.numbers))
            case Symbolic() if (example := getattr(value, "example", None)) is not None:
                return example(self)
            case slice():
                return slice(self.of(value.start), self.of(value.stop), self.of(value.step))
            case _ if type(value) in (tuple, list):
                return type(value)(map(self.of, value))
            case _ if type(value) is dict:
                return {key: self.of(item) for key, item in value.items()}
            case _ if is_constant(value) or isinstance(value, (np.ufunc, *UNCHANGING)) or _is_pure_callable(value):
                return value
            case _ if is_numerical(value):
                guard_form(self.context, value)
                self.is_traced = True  # It may change between calls, so nothing that it gives is a constant.
                return value
        raise NoDummy

    def list_length(self, may_be_shape: bool) -> int:
        """For a list whose length only the run knows."""
        self.has_lists, self.has_shapes = True, self.has_shapes or may_be_shape
        return self._length

    def is_by_length(self, result: Any, function: Any, arguments: Arguments, keywords: Keywords) -> bool:
        """Whether the ranks in a result may follow from the length of such a list."""
        if not self.has_shapes:
            return False
        shorter = Dummies(self.context, self.flavour, self.writeable, distinct=self.sizes is not None)
        shorter._length -= 1
        try:
            return _ranks(shorter.call(function, arguments, keywords)) != _ranks(result)
        except Exception:
            return True

    def size(self, dim: Dim) -> int:
        if not isinstance(dim, Expr):
            return dim
        if self.sizes is not None:
            step = -1 if self.flavour == "ordered" else 1
            return self.sizes.setdefault(dim, 157 + 2 * step * len(self.sizes))
        known = self.context.boundary.symbols
        return int(evaluate(dim, lambda symbol: known.get(symbol, max(symbol.hint, 2))))

    def _number(self, number: Scalar) -> Any:
        dtype, given = number.element, self.context.boundary.values
        if dtype.kind in "iu" and (self.sizes is not None or isinstance(getattr(number, "held", None), Expr)):
            return np.array(self.size(as_dim(number))).astype(dtype)[()]
        return dtype.type(given.get(number.value, 0.5 if dtype.kind in "fc" else self.flavour != "even"))

    def _array(self, array: Traced) -> np.ndarray[Any, Any]:
        shape = tuple(max(self.size(extent), 0) for extent in array.dims)
        order = array.order if isinstance(array, Tracer) else tuple(range(len(shape)))
        dtype = array.dtype if isinstance(array, Tracer) else array.element  # Many results keep the byte order.
        dummy = self.filled(shape, dtype, order)
        if self.keeps_gaps and self._has_gaps(array):
            dummy = np.moveaxis(np.stack([dummy.transpose(order)] * 2, axis=-1)[..., 0], range(len(order)), order)
        dummy.flags.writeable = self.writeable and getattr(array, "writeable", True)
        self.arrays.append((dummy, array))
        return dummy

    def filled(self, shape: tuple[int, ...], dtype: DType, order: Sequence[int]) -> np.ndarray[Any, Any]:
        dummy = np.empty([shape[axis] for axis in order], dtype).transpose(np.argsort(order).astype(int))
        dummy[...] = self._contents(shape, dtype)
        return dummy

    def _contents(self, shape: tuple[int, ...], dtype: DType) -> Any:
        is_whole = dtype.kind in "biu"
        if self.flavour == "even":
            return 0 if is_whole else 1 / max((1, *shape[-1:]))
        if self.flavour == "ordered":
            return (np.arange(np.prod(shape, dtype=int)) + (not is_whole)).reshape(shape).astype(dtype)
        if is_whole:
            return self._random.integers(0, 2, shape)
        values = self._random.uniform(0.1, 0.9, shape)
        is_square = len(shape) > 1 and shape[-1] == shape[-2]
        return values + values.swapaxes(-1, -2) + 2 * shape[-1] * np.eye(shape[-1]) if is_square else values

    def lacks_gaps_for(self, result: Any) -> bool:
        """Whether a fresh result may owe its order to a dummy that is dense, where the real array is not."""
        if type(result) is not np.ndarray or any(np.may_share_memory(result, dummy) for dummy, _ in self.arrays):
            return False
        return not result.flags.c_contiguous and any(self._has_gaps(array) for _, array in self.arrays)

    def _has_gaps(self, array: Traced) -> bool:
        if not isinstance(array, Tracer):
            return False
        shape = tuple(map(self.size, array.dims))
        axes = zip(shape, array.ref.strides, dense_strides(shape, array.order), strict=True)
        return any(extent > 1 and self.size(stride) != dense for extent, stride, dense in axes)

    def call(self, function: Any, arguments: Arguments, keywords: Keywords) -> Any:
        with warnings.catch_warnings(action="ignore"):
            return function(*self.of(tuple(arguments)), **self.of(dict(keywords)))


def _ranks(result: Any) -> list[int | None]:
    return [getattr(part, "ndim", None) for part in (result if isinstance(result, tuple) else (result,))]


def _is_pure_callable(value: Any) -> bool:
    is_function = callable(value) and not isinstance(value, Symbolic) and not is_numerical(value)
    return is_function and conduct_of(value) is Conduct.PURE


def raises_too(context: Context, error: Exception, function: Any, arguments: Arguments, keywords: Keywords) -> bool:
    """Whether the real function raises on dummies what its implementation raised on traced values."""
    try:
        Dummies(context, "even").call(function, arguments, keywords)
    except Exception as real:
        return type(real) is type(error) or isinstance(real, type(error))
    return False


def call_untraced(context: Context, function: Any, arguments: Arguments, keywords: Keywords) -> Any:
    """Folds a pure call on constants, and makes a host call of any other."""
    conduct = conduct_of(function, arguments[0] if arguments else None)
    if conduct is Conduct.PURE and (found := _call_pure(context, function, arguments, keywords)) is not None:
        return found[0]
    if conduct is Conduct.DRAWS and (found := _call_draw(context, function, arguments, keywords)) is not None:
        return found[0]
    if isinstance(function, Invoke):
        is_generator = conduct_of(Invoke("random"), arguments[0]) is Conduct.DRAWS
        kind = _METHOD_KINDS.get(function.name) if is_generator else None
    else:
        kind = _RESULT_KINDS.get(function)
    return HostCall(context, function, arguments, keywords, borrows=conduct is not Conduct.UNKNOWN).result(kind)


def _call_pure(context: Context, function: Any, arguments: Arguments, keywords: Keywords) -> tuple[Any] | None:
    name = qualified_name(function)
    is_fickle = _FICKLE.fullmatch(name.rpartition(".")[2]) or re.search(
        r"scimath|emath|^statistics\.(?!fmean|p?stdev)", name
    )
    for dummies in (Dummies(context, flavour, writeable) for flavour in _FLAVOURS for writeable in (False, True)):
        try:
            result = dummies.call(function, arguments, keywords)
        except NoDummy:
            return None
        except Exception as error:
            if not dummies.is_traced:
                raise Raised(error) from None
            continue
        if not dummies.is_traced and _is_foldable(result):
            return (_folded(result),)
        if (is_fickle and dummies.is_traced) or dummies.is_by_length(result, function, arguments, keywords):
            return None
        writes = dummies.writeable
        if not writes and (_holds_read_only(result) or function is np.require):
            # Read-only dummies show that the function writes nothing, but may have changed what it returns.
            dummies = Dummies(context, dummies.flavour)
            result = dummies.call(function, arguments, keywords)
        if dummies.lacks_gaps_for(result):
            spaced = Dummies(context, dummies.flavour, dummies.writeable)
            spaced.keeps_gaps = True
            with suppress(Exception):
                result = np.empty_like(spaced.call(function, arguments, keywords), result.dtype, shape=result.shape)
        call = HostCall(context, function, arguments, keywords, borrows=True)
        return (Outputs(dummies, _extent_rule(function, dummies, keywords)).emit(call, result, writes),)
    return None


def _holds_read_only(result: Any) -> bool:
    parts = result if isinstance(result, tuple) else (result,)
    return any(isinstance(part, np.ndarray) and not part.flags.writeable for part in parts)


def _extent_rule(function: Any, dummies: Dummies, keywords: Keywords) -> Callable[[int, int], Dim | None]:
    """For an axis of the result, counted from the end, and its extent on dummies: its extent in any call, if known."""
    if not dummies.is_traced:
        return lambda axis, extent: extent
    shapes = {array.dims for _, array in dummies.arrays}
    if isinstance(function, np.ufunc) and function.signature is None and len(shapes) == 1:
        (shape,) = shapes
        is_whole = all(dummies.size(dim) != 1 or dim == 1 for dim in shape)
        return lambda axis, extent: shape[axis] if is_whole and -axis <= len(shape) and shape[axis] != 1 else None
    return lambda axis, extent: 1 if extent == 1 and keywords.get("keepdims") is True else None


def _call_draw(context: Context, function: Invoke, arguments: Arguments, keywords: Keywords) -> tuple[Any] | None:
    """The shape of a draw consists of numbers that its arguments hold, so distinct dummies reveal it."""
    kind = type_of(arguments[0])
    picks_objects = kind is random.Random and function.name in ("choice", "choices", "sample", "getrandbits")
    for dummies in (Dummies(context, flavour, distinct=True) for flavour in _FLAVOURS if not picks_objects):
        spare = np.random.default_rng(0) if kind is np.random.Generator else kind(0)  # type: ignore[misc]
        with suppress(Exception):
            result = dummies.call(getattr(spare, function.name), arguments[1:], keywords)
            break
    else:
        return None
    if dummies.is_by_length(result, getattr(spare, function.name), arguments[1:], keywords):
        return None
    sizes = {number: maximum(dim, 0) for dim, number in (dummies.sizes or {}).items()}
    is_clear = not dummies.has_lists and sizes.keys().isdisjoint(_integers_in([*arguments[1:], *keywords.values()]))
    is_clear &= not any(_may_be_size(dummy, result) for dummy, _ in dummies.arrays)
    outputs = Outputs(dummies, lambda axis, extent: sizes.get(extent, extent) if is_clear else None)
    return (outputs.emit(HostCall(context, function, arguments, keywords, borrows=True), result, True),)


def _may_be_size(dummy: np.ndarray[Any, Any], result: Any) -> bool:
    shape = getattr(result, "shape", ())
    return dummy.dtype.kind in "iu" and dummy.size <= len(shape) and set(dummy.flat) <= set(shape)


def _integers_in(value: Any) -> Iterator[int]:
    if isinstance(value, tuple | list):
        yield len(value)
        for item in value:
            yield from _integers_in(item)
    elif isinstance(value, int | np.integer | Traced):
        yield from (int(n) for n in (value.dims if isinstance(value, Traced) else [value]) if not isinstance(n, Expr))


def _is_numeric(value: Any) -> bool:
    is_numpy = type(value) is np.ndarray or isinstance(value, np.generic)
    return is_numpy and value.dtype.kind in "biufc" and value.dtype.char not in "gG"


def _is_foldable(result: Any) -> bool:
    if isinstance(result, tuple | list):
        return all(map(_is_foldable, result))
    if isinstance(result, np.ndarray):
        is_plain = _is_numeric(result) and result.dtype.isnative and result.flags.writeable
        return is_plain and result.size <= limits.FOLDED_ITEMS
    return is_constant(result) or isinstance(result, UNCHANGING)


def _folded(result: Any) -> Any:
    if isinstance(result, tuple | list):
        parts = list(map(_folded, result))
        return parts if isinstance(result, list) else tuple.__new__(type(result), parts)
    return constant(result) if isinstance(result, np.ndarray) else result


class Outputs:
    """Declares a host call's outputs after what the function returned on dummies."""

    def __init__(self, dummies: Dummies, extent: Callable[[int, int], Dim | None]) -> None:
        self.dummies = dummies
        self.extent = extent
        self.symbols: list[Symbol] = []
        self.aliases = False

    def emit(self, call: HostCall, result: Any, effects: bool) -> Any:
        if result is None:
            return call.result(_NONE, effects)
        for dummy, array in self.dummies.arrays:
            if result is dummy and effects:
                call.emit([])
                return array
        is_record = type(result) is tuple or (isinstance(result, tuple) and hasattr(result, "_make"))
        parts = list(result) if is_record else [result]
        types = [self._type_of(part) for part in parts]
        values = call.emit(types, self.symbols, effects or self.aliases, unpacks=is_record)
        traced = list(map(_wrapped, parts, values))
        for part, value, held in zip(parts, values, traced):
            if _holds_read_only(part) or call.function in (as_strided, sliding_window_view):
                call.context.boundary.inputs.unsafe_to_write.add(value)
            if self.aliases and isinstance(held, Tracer) and self._is_new_view(part):
                held.token = next(call.context.tokens)
        return tuple.__new__(type(result), traced) if is_record else traced[0]

    def _is_new_view(self, part: np.ndarray[Any, Any]) -> bool:
        return part.base is not None and all(part is not dummy for dummy, _ in self.dummies.arrays)

    def _type_of(self, part: Any) -> Type:
        if type(part) in PYTHON_DTYPES:
            return Tensor(PYTHON_DTYPES[type(part)])
        if not _is_numeric(part):
            self.aliases |= not isinstance(part, str)
            return Opaque()
        if isinstance(part, np.generic):
            return Tensor(part.dtype)
        known = [self.extent(axis - part.ndim, extent) for axis, extent in enumerate(part.shape)]
        shape = tuple(self._fresh("n", 0, n) if dim is None else dim for dim, n in zip(known, part.shape))
        if not any(np.may_share_memory(part, dummy) for dummy, _ in self.dummies.arrays):
            return Ref(part.dtype, shape, dense_strides(shape, _order_of(part)))
        self.aliases = True
        steps = (stride // part.itemsize for stride in part.strides)
        return Ref(part.dtype, shape, tuple(self._fresh("stride", -LARGEST_EXTENT, step) for step in steps))

    def _fresh(self, name: str, low: int, typical: int) -> Symbol:
        self.symbols.append(Symbol(name, low, LARGEST_EXTENT, typical))
        return self.symbols[-1]


def _order_of(array: np.ndarray[Any, Any]) -> list[int]:
    return sorted(range(array.ndim), key=lambda axis: 0 if array.flags.c_contiguous else -abs(array.strides[axis]))


def _wrapped(example: Any, value: Value) -> Any:
    match value.type:
        case Ref():
            # Where dummies give a read-only view, the real arrays may give a copy.
            is_writeable = example.flags.writeable or (example.base is not None and 0 not in example.strides)
            return Tracer(value, is_writeable, _order_of(example))
        case Tensor():
            return NumpyScalar(value) if isinstance(example, np.generic) else python_scalar(value)
    return Live(value, type(example))
