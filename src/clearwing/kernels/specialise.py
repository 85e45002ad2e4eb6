"""Compiles a device function for one set of argument types, and keeps the results in a bounded cache.

The graph takes arrays of any extents and strides. Its guards cover the function's code and all that it reads from
outside, callees included, so an entry whose guards fail is a miss.
"""

from __future__ import annotations

import functools
from collections import Counter, OrderedDict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np

from clearwing.analysis.outputs import written_parameters
from clearwing.array.convert import as_tensor
from clearwing.array.scalars import PYTHON_DTYPES, NumpyScalar, PythonScalar
from clearwing.array.tracer import Tracer
from clearwing.capture.boundary import History
from clearwing.capture.boundary.guards import first_failure
from clearwing.capture.boundary.history import LARGEST
from clearwing.capture.boundary.sources import Fetcher, Fixed
from clearwing.capture.branches import each_option
from clearwing.capture.context import Arguments, Context, Keywords
from clearwing.capture.signals import Raised
from clearwing.capture.values import Variant, is_number, type_of
from clearwing.driver.backends import Runner, native
from clearwing.driver.pipeline import Compilation
from clearwing.driver.reporting import reporting
from clearwing.driver.settings import CacheInfo
from clearwing.ir.graph import Graph, Value
from clearwing.ir.intrinsics import Subroutine
from clearwing.ir.types import DType, Ref, Tensor
from clearwing.kernels.compiling import simplified, trace_device_code
from clearwing.kernels.functions import DeviceFunction
from clearwing.kernels.signatures import ArgumentType, Signature, Types
from clearwing.kernels.tracing import device_code, run_body
from clearwing.support.errors import Unsupported
from clearwing.support.locks import COMPILER_LOCK
from clearwing.support.wrappers import Staged
from clearwing.symbolic import Symbol

Form = bool | tuple["Form", ...] | None
"""The structure of a result. For each number in it, whether that is Python's own."""


@dataclass(eq=False)
class Specialisation:
    """The graph takes what the function reads from outside, and then its arguments. Its symbols are their layouts."""

    compilation: Compilation
    form: Form

    @property
    def graph(self) -> Graph:
        return self.compilation.captured.graph

    @functools.cached_property
    def written(self) -> frozenset[int]:
        return written_parameters(self.graph)

    @functools.cached_property
    def subroutine(self) -> Subroutine:
        return Subroutine(simplified(self.graph), self.written, self.compilation.options.debug)

    @functools.cached_property
    def runner(self) -> Runner:
        return native.build(self.compilation)

    def is_current(self, fetch: Fetcher) -> bool:
        return first_failure(self.compilation.captured.guards, fetch, {}) is None


def assemble(form: Form, numbers: Any, python: Any, numpy: Any) -> Any:
    """A result from an iterator over its numbers, each of which goes through `python` or `numpy`."""
    if isinstance(form, tuple):
        return tuple(assemble(part, numbers, python, numpy) for part in form)
    return None if form is None else (python if form else numpy)(next(numbers))


class Specialisations:
    """Those of one function. What its signatures compiled to for the CPU stays, whatever the cache's size."""

    def __init__(self, function: DeviceFunction) -> None:
        self.function = function
        self.declared: dict[Hashable, Specialisation] = {}
        self.recent: OrderedDict[Hashable, Specialisation] = OrderedDict()
        self.counts: Counter[str] = Counter()

    def info(self) -> CacheInfo:
        return CacheInfo(**self.counts, size=len(self.declared) + len(self.recent))

    def prepare(self, signature: Signature) -> None:
        with reporting(self.function.py_func):
            self.get(signature, signature.parameters, "cpu", runs=True)

    def get(self, signature: Signature | None, types: Types, target: str, runs: bool = False) -> Specialisation:
        """If it `runs` by itself, it gets machine code of its own."""
        options = self.function.settings.options()
        types = signature.parameters if signature else types
        key = types, target, options.math, options.debug, options.check
        stays = signature is not None and target == "cpu"
        with COMPILER_LOCK:
            found = self.declared.get(key) if stays else self.recent.get(key) if options.cache else None
            is_new = found is None or not found.is_current(Fetcher(()))
            self.counts["misses" if is_new else "hits"] += 1
            if found is None or is_new:
                found = _Capture(self.function, signature, types).run(Compilation(self.function.settings, options))
            if runs:
                assert found.runner is not None
            self.counts["disk_hits" if found.compilation.from_disk else "compiles"] += is_new
            if stays:
                self.declared[key] = found
            elif options.cache:
                self.recent[key] = found
                self.recent.move_to_end(key)
                while len(self.recent) > options.cache_size:
                    self.recent.popitem(last=False)
        return found

    def run(self, signature: Signature | None, types: Types, arguments: Sequence[Any]) -> Any:
        with reporting(self.function.py_func):
            found = self.get(signature, types, "cpu", runs=True)
        inputs = [*map(Fetcher(()), found.compilation.captured.sources), *arguments]
        if not all(inputs[position].flags.writeable for position in found.written):
            raise ValueError("assignment destination is read-only")
        layouts = [number for array, kind in zip(arguments, types) if kind.axes for number in _layout(array)]
        outputs = found.runner(inputs, layouts, 1)
        return assemble(found.form, iter(outputs), lambda number: number.item(), lambda number: number)


def _layout(array: np.ndarray[Any, Any]) -> list[int]:
    if not array.flags.aligned or any(stride % array.itemsize for stride in array.strides):
        raise ValueError("the elements of an array must be aligned in memory: pass a copy of it")
    return [*array.shape, *(stride // array.itemsize for stride in array.strides)]


class _Capture(Staged):
    """Calls the function on parameters that stand for any arguments of the types."""

    def __init__(self, function: DeviceFunction, signature: Signature | None, types: Types) -> None:
        self.py_func, self.__name__ = function.py_func, function.name
        self.signature, self.types = signature, types
        names = self.py_func.__code__.co_varnames[: self.py_func.__code__.co_argcount]
        self.parameters = [_parameter(kind, name) for kind, name in zip(types, [*names, *["rest"] * len(types)])]
        self.results: list[Value] = []
        self.form: Form = None
        self.forked = False

    def run(self, compilation: Compilation) -> Specialisation:
        captured = trace_device_code(compilation, self, (), History())
        body = captured.graph.body
        parameters = (*body.parameters, *self.parameters)
        arrays = [(at, value.type) for at, value in enumerate(parameters) if isinstance(value.type, Ref)]
        layouts = [dim for at, ref in arrays if at >= len(body.parameters) for dim in (*ref.shape, *ref.strides)]
        symbols = tuple(dim for dim in layouts if isinstance(dim, Symbol))
        body = replace(body, parameters=parameters, results=tuple(self.results), symbols=symbols)
        overlaps = frozenset(combinations([at for at, _ in arrays], 2))
        compilation.captured = replace(captured, graph=Graph(self.__name__, body, overlaps))
        compilation.sizes = {symbol: symbol.hint for symbol in symbols}
        return Specialisation(compilation, self.form)

    def stage(self, context: Context, arguments: Arguments, keywords: Keywords) -> None:
        held = [
            Tracer(value) if kind.axes is not None else PythonScalar(value) if kind.weak else NumpyScalar(value)
            for value, kind in zip(self.parameters, self.types)
        ]
        self.results, self.form = [], None
        with device_code(context):
            result = run_body(context, context.boundary.inputs.read(Fixed(self.py_func)), held, {})
            self.forked = context.forks > 0
            self.form = self._flatten(context, result) if self.signature is None else self._declared(context, result)

    def _flatten(self, context: Context, result: Any) -> Form:
        """Where paths return numbers of different types, the result has the type that NumPy promotes them to."""
        if result is None or type(result) is tuple:
            return result and tuple(self._flatten(context, part) for part in result)
        kinds = _kinds_of(result)
        if None in kinds:
            raise Unsupported("a device function returns numbers, tuples of them or None, and the same on every path")
        dtype = np.result_type(*(kind(0) for kind in kinds if kind))
        self.results.append(_converted(context, result, dtype))
        return all(kind in PYTHON_DTYPES for kind in kinds)

    def _declared(self, context: Context, result: Any) -> Form:
        assert self.signature is not None
        dtype = self.signature.result
        if dtype is None and result is None:
            return None
        if dtype is None or not all(kind and _can_return(kind, dtype) for kind in _kinds_of(result)):
            given = " or ".join(getattr(type_of(option), "__name__", "an object") for option in _options(result))
            raise Raised(TypeError(f"`{self.__name__}` returns {given}, but its signature is {self.signature}"))
        self.results.append(_converted(context, result, dtype))
        return False


def _parameter(kind: ArgumentType, name: str) -> Value:
    if kind.axes is None:
        return Value(Tensor(kind.dtype), name=name)
    shape = tuple(Symbol(f"{name}_n{axis}", 0, LARGEST) for axis in range(kind.axes))
    hints = [64**axis for axis in reversed(range(kind.axes))]
    strides = tuple(Symbol(f"{name}_s{axis}", -LARGEST, LARGEST, hint) for axis, hint in enumerate(hints))
    return Value(Ref(kind.dtype, shape, strides), name=name)


def _options(result: Any) -> Sequence[Any]:
    return result.options if isinstance(result, Variant) else [result]


def _kinds_of(result: Any) -> list[type | None]:
    """The type of each number that a result may be, and None for anything else."""
    boxed = [
        option.dtype.type if isinstance(option, Tracer) and not option.ndim else None for option in _options(result)
    ]
    return [type_of(option) if is_number(option) else kind for option, kind in zip(_options(result), boxed)]


def _can_return(kind: type, dtype: DType) -> bool:
    """A result is converted to the declared type, unless that would drop a fraction or an imaginary part."""
    ranks = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}
    return ranks[np.dtype(kind).kind] <= ranks[dtype.kind]


def _converted(context: Context, result: Any, dtype: DType) -> Value:
    def convert(number: Any) -> NumpyScalar:
        return NumpyScalar(context.builder.cast(as_tensor(number), dtype))

    return as_tensor(each_option(context, result, convert) if isinstance(result, Variant) else convert(result))
