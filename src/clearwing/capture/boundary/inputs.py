"""Lifts real values into what the interpreter holds, and records the inputs and guards that this takes."""

from __future__ import annotations

import enum
import functools
import math
import re
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Sequence
from pathlib import PurePath
from types import BuiltinMethodType, CodeType, FunctionType, MethodType, MethodWrapperType, ModuleType
from typing import Any

import numpy as np

from clearwing.array.scalars import PYTHON_DTYPES, NumpyScalar, PythonScalar, python_int
from clearwing.array.tracer import Tracer
from clearwing.capture.boundary import guards
from clearwing.capture.boundary.array_lists import ArrayForm, Extents, Form, form_of, is_numeric
from clearwing.capture.boundary.history import History, Place, Sizes
from clearwing.capture.boundary.layouts import Array, Layout, layout_of
from clearwing.capture.boundary.lazy import LazyArray, handler_of
from clearwing.capture.boundary.number_lists import LONG, number_type, packer_of
from clearwing.capture.boundary.sources import MISSING, Attribute, Converted, Fetcher, Fixed, Item, Source, describe
from clearwing.ir.graph import Value
from clearwing.ir.types import Opaque, Ref, Tensor
from clearwing.support.errors import Unsupported
from clearwing.support.frozen import frozen
from clearwing.support.wrappers import Compiled
from clearwing.symbolic import Dim, Expr, dense_strides

MOST_ITEMS = 8192
"""How many items of lists, tuples and dicts one call may read from outside itself."""

MOST_ARRAYS = 1024
"""How many arrays it may take one by one. The tests that they share no memory grow with the square of this."""

_DEEPEST = 32
_MAPPINGS = (dict, OrderedDict, defaultdict, Counter)
_BUILT_IN = (int, float, complex, str, bytes, tuple, list, dict, set, frozenset, deque)
_UNIQUE = (type(None), bool, type(...), type(NotImplemented), enum.Enum, type, ModuleType, CodeType, Compiled)
_ARRAY_PROTOCOLS = ("__array__", "__array_ufunc__", "__array_function__", "__array_interface__", "__array_namespace__")


@frozen(slots=True, eq=False)
class Live:
    """An object that only host calls touch. `value` is opaque, and `kind` is its type, if that is known."""

    value: Value
    kind: type | None = None


@frozen(slots=True, eq=False)
class Origin:
    """Where something that the interpreter holds came from."""

    held: Any
    real: Any
    source: Source


def is_constant(value: Any) -> bool:
    """Whether a value is immutable, and stands for any that is equal to it."""
    if type(value) in (tuple, frozenset):
        return all(map(is_constant, value))
    if isinstance(value, np.generic):
        return not isinstance(value, np.void)
    return type(value) in (int, float, complex, str, bytes, range) or isinstance(value, (np.dtype, *_UNIQUE))


class Inputs:
    """The inputs of one capture. `values` has the real value of each graph parameter, in order."""

    def __init__(self, fetch: Fetcher, history: History, general: bool) -> None:
        self.fetch = fetch
        self.history = history
        self.sizes = Sizes(history, general)
        self.guards: list[guards.Guard] = []
        self.values: dict[Value, Any] = {}
        self.sources: dict[Value, Source] = {}
        self.layouts: dict[Value, Layout] = {}
        self.scalars: dict[Value, Place] = {}
        self.distinct: list[Source] = []
        self.copies: list[tuple[Origin, list[Any]]] = []
        self.unsafe_to_write: set[Value] = set()  # Results of host calls.
        self.make_table: Callable[..., Any] | None = None  # From the cells, shape, type and source of a list.
        self.make_fetched: Callable[..., Any] | None = None  # From a list of arrays, its length, items and source.
        self.tables: list[Source] = []
        self._held: dict[Source, Any] = {}
        self._origins: dict[int, Origin] = {}  # By the identity of what is held, and of the real thing too.
        self._opaque: dict[Source, Value] = {}
        self._pinned: set[Source] = set()
        self._shared: set[int] = set()
        self._items = 0
        self._depth = 0

    def read(self, source: Source, steady: bool = False) -> Any:
        """What the interpreter holds for a source. A `steady` float is a constant until it has changed."""
        if source not in self._held:
            self._held[source] = self._lift(self.fetch(source), source, steady)
        return self._held[source]

    def has_read(self, source: Source) -> bool:
        return source in self._held

    def forget(self) -> None:
        self.fetch = Fetcher(())
        for holder in (self.values, self.copies, self._held, self._origins):
            holder.clear()

    def origin(self, held: Any) -> Origin | None:
        return self._origins.get(id(held))

    def is_shared(self, held: Any) -> bool:
        """Whether the object was read from outside the call, and is guarded by its identity."""
        return id(held) in self._shared

    def source_of(self, held: Any) -> Source:
        """An object that came through no source can only be the same in every call."""
        origin = self.origin(held)
        return origin.source if origin and origin.source not in self._pinned else Fixed(origin.real if origin else held)

    def require(self, guard: guards.Guard) -> None:
        """Adds a guard on one source, unless the source is fixed and so cannot change its type or identity."""
        if not (isinstance(guard, guards.HasType | guards.Is) and isinstance(guard.source, Fixed)):
            self.guards.append(guard)

    def pin(self, held: Any) -> None:
        origin = self.origin(held)
        if origin is not None and origin.source not in self._pinned:
            self._pinned.add(origin.source)
            is_made_afresh = isinstance(origin.real, MethodType | BuiltinMethodType | MethodWrapperType)
            self.require((guards.Equals if is_made_afresh else guards.Is)(origin.source, origin.real))

    def opaque(self, source: Source) -> Value:
        if source not in self._opaque:
            self._opaque[source] = self._parameter(Value(Opaque(), name=_name(source)), source)
        return self._opaque[source]

    def _parameter(self, parameter: Value, source: Source) -> Value:
        self.values[parameter] = self.fetch(source)
        self.sources[parameter] = source
        return parameter

    def _note(self, held: Any, real: Any, source: Source) -> Origin:
        origin = self._origins[id(held)] = self._origins[id(real)] = Origin(held, real, source)
        return origin

    def _lift(self, real: Any, source: Source, steady: bool) -> Any:
        kind = type(real)
        if real is MISSING or issubclass(kind, _UNIQUE) or _is_singular(real):
            self.require(guards.Is(source, real))
            self._shared.add(id(real))
            return real
        if kind is int:
            return self._lift_integer(real, source)
        if kind in (float, complex) or (issubclass(kind, np.generic) and is_numeric(real.dtype, kind)):
            return self._lift_scalar(real, source, steady)
        if issubclass(kind, PurePath) or kind is str:
            return self._lift_label(real, source)
        if kind is not tuple and is_constant(real):
            self.require(guards.Equals(source, real))
            return real
        if (known := self.origin(real)) is not None and not issubclass(kind, tuple):
            self.require(guards.Same(source, known.source))
            return known.held
        if kind in (np.ndarray, np.memmap):
            return self._lift_array(real, source)
        self.require(guards.HasType(source, kind))
        if handler := handler_of(real):
            return self._lift_lazy(real, source, handler)
        return self._lift_object(real, source, steady)

    def _lift_lazy(self, real: Any, source: Source, handler: str) -> Tracer:
        """A lazy array is traced as a dense one. No guard covers it, so the graph serves this call alone."""
        name = describe(source)
        if not self.history.takes_lazy_arrays:
            raise LazyArray(name, handler)
        if not all(type(extent) is int for extent in real.shape):
            raise Unsupported(f"the shape of `{name}` is not known", advice="Call `compute_chunk_sizes()` on it first.")
        if not is_numeric(real.dtype):
            raise Unsupported(f"the dtype of `{name}` is {real.dtype}", advice="Use a boolean or numeric dtype.")
        ref = Ref(real.dtype, real.shape, dense_strides(real.shape))
        tracer = Tracer(self._parameter(Value(ref, name=_name(source)), source), True)
        self._note(tracer, real, source)
        return tracer

    def _lift_object(self, real: Any, source: Source, steady: bool) -> Any:
        kind = type(real)
        if any(getattr(kind, protocol, None) is not None for protocol in _ARRAY_PROTOCOLS):
            name = f"{kind.__module__.partition('.')[0]}.{kind.__name__}"
            raise Unsupported(
                f"`{describe(source)}` is a {name}, whose operators are not those of a plain array",
                advice="Convert it with `np.asarray` before the call, if that keeps its meaning.",
            )
        if kind in (tuple, list, deque, set, slice, *_MAPPINGS) or is_named_tuple(kind):
            return self._lift_container(real, source, steady)
        if kind in (MethodType, BuiltinMethodType, MethodWrapperType):
            return self._lift_method(real, source)
        if kind is FunctionType:
            self.read(Attribute(source, "__code__"))
            self.require(guards.Is(Attribute(source, "__globals__"), real.__globals__))
        self.distinct.append(source)
        # A subclass of a built-in value holds more than attributes, and may give any operator its own meaning.
        return self._live(real, source) if issubclass(kind, _BUILT_IN) else self._note(real, real, source).held

    def _live(self, real: Any, source: Source) -> Any:
        return self._note(Live(self.opaque(source), type(real)), real, source).held

    def _lift_label(self, real: str | PurePath, source: Source) -> Any:
        """A string that takes a few values chooses what to do. One that takes many is only passed on."""
        if self.sizes.keeps_changing((source, None), real):
            self.require(guards.HasType(source, type(real)))
            return Live(self.opaque(source), type(real))
        self.require(guards.Equals(source, real))
        return real

    def _lift_integer(self, real: int, source: Source) -> Any:
        return python_int(self._guarded(source, self.sizes.integer((source, None), real, _name(source))))

    def _guarded(self, source: Source, size: Dim) -> Dim:
        self.require(guards.IsSymbol(source, size) if isinstance(size, Expr) else guards.Equals(source, size))
        return size

    def _lift_scalar(self, real: Any, source: Source, steady: bool) -> Any:
        place = (source, None)
        if place in self.history.constant or (steady and not self.history.has_changed(place, repr(real))):
            self.require(guards.Equals(source, real))
            return real
        self.require(guards.HasType(source, type(real)))
        is_numpy = isinstance(real, np.generic)
        dtype = real.dtype if is_numpy else PYTHON_DTYPES[type(real)]
        parameter = self._parameter(Value(Tensor(dtype), name=_name(source)), source)
        self.scalars[parameter] = place
        return NumpyScalar(parameter) if is_numpy else PythonScalar(parameter)

    def _lift_array(self, real: Array, source: Source) -> Tracer:
        name, rank = _name(source), real.ndim
        if len(self.layouts) >= MOST_ARRAYS:
            raise Unsupported(
                f"it takes more than {MOST_ARRAYS:,} arrays, such as `{describe(source)}`",
                advice="Stack them into fewer arrays.",
            )
        try:
            if not is_numeric(real.dtype):
                raise Unsupported(f"its dtype is {real.dtype}", advice="Use a boolean or numeric dtype.")
            layout = layout_of(
                real,
                lambda axis, extent: self.sizes.extent((source, (rank, axis)), extent, f"{name}_n{axis}", rank),
                lambda axis, step, floor: self.sizes.stride((source, (rank, ~axis)), step, f"{name}_s{axis}", floor),
            )
        except Unsupported as refusal:
            self.require(guards.HasType(source, type(real)))
            self.require(guards.Equals(Attribute(source, "dtype"), real.dtype))
            self.require(guards.Equals(Attribute(source, "strides"), real.strides))
            self.require(guards.Is(Attribute(Attribute(source, "flags"), "aligned"), real.flags.aligned))
            reason = f"the array `{describe(source)}` is not compiled, because {refusal.reason}"
            raise Unsupported(reason, advice=refusal.advice) from None
        self.require(guards.IsArray(source, type(real), layout))
        parameter = self._parameter(Value(layout.ref, name=name), source)
        self.layouts[parameter] = layout
        self.distinct.append(source)
        tracer = Tracer(parameter, layout.writeable)
        self._note(tracer, real, source)
        return tracer

    def _lift_container(self, real: Any, source: Source, steady: bool) -> Any:
        kind = type(real)
        if kind is slice:
            return slice(*(self.read(Attribute(source, part)) for part in ("start", "stop", "step")))
        if not issubclass(kind, tuple):
            self.distinct.append(source)
        if source in self.history.live:
            return self._live(real, source)
        if kind is list and (table := self._lift_numbers(real, source)) is not None:
            return table
        if kind is list and len(real) > LONG and (fetched := self._lift_arrays(real, source)) is not None:
            return fetched
        steady |= len(real) > LONG
        keys = tuple(real) if kind in (set, *_MAPPINGS) else range(len(real))
        self._items += len(keys)
        if self._items > MOST_ITEMS or self._depth >= _DEEPEST or not all(map(is_constant, keys)):
            return self._live(real, source)
        self.require(guards.HasKeys(source, keys) if isinstance(keys, tuple) else guards.HasLength(source, len(keys)))
        if issubclass(kind, tuple):
            items = self._read_items(source, keys, steady)
            return self._note(tuple.__new__(kind, items), real, source).held if items else real
        copy = real.copy()
        origin = self._note(copy, real, source)  # Before its items, one of which may be the container itself.
        if kind is not set:
            for key, item in zip(keys, self._read_items(source, keys, steady), strict=True):
                copy[key] = item
        if kind in (deque, defaultdict):
            name = "maxlen" if kind is deque else "default_factory"
            self.require(guards.Equals(Attribute(source, name), getattr(real, name)))
        self.copies.append((origin, contents_of(copy)))
        return copy

    def _lift_numbers(self, real: list[Any], source: Source) -> Any:
        kind = number_type(real)
        if self.make_table is None or kind is None or not self.sizes.may_vary((source, None)):
            return None
        packed = Converted(source, packer_of(kind))
        if self.fetch(packed) is None:
            return None
        self.sizes.has_generalised = True
        self.tables.append(source)
        cells = self.read(packed)
        self.require(guards.HasType(Item(source, 0), type(real[0])))
        rows = (source, Item(source, 0)) if type(real[0]) is list else ()
        shape = [self.read(Converted(row, len)) for row in rows] or cells.shape
        return self._note(self.make_table(cells, shape, kind, source), real, source).held

    def _lift_arrays(self, real: list[Any], source: Source) -> Any:
        if self.make_fetched is None or not self.sizes.may_vary((source, None)) or (form := form_of(real)) is None:
            return None
        self.sizes.has_generalised = True
        self.require(guards.Equals(Converted(source, form_of), form))
        length, items = self._extent(Converted(source, len)), self._sized(form, real, Item(source, 0))
        fetched = self.make_fetched(Live(self.opaque(source), list), python_int(length), items, source)
        return self._note(fetched, real, source).held

    def _sized(self, form: Form, items: Sequence[Any], first: Source) -> Any:
        """The form with `Extents` for its arrays. Those that are alike are read from the `first` item."""
        if isinstance(form, tuple):
            return tuple(self._sized(form[k], column, Item(first, k)) for k, column in enumerate(zip(*items)))
        if not isinstance(form, ArrayForm):
            return form
        shape = Attribute(first, "shape")
        known = (self._extent(Item(shape, k)) if is_alike else None for k, is_alike in enumerate(form.alike))
        typical = np.mean([item.shape for item in items], axis=0)
        return Extents(form.dtype, tuple(known), tuple(map(math.ceil, typical)))

    def _extent(self, source: Source) -> Dim:
        return self._guarded(source, self.sizes.extent((source, None), self.fetch(source), _name(source)))

    def _read_items(self, source: Source, keys: Any, steady: bool) -> list[Any]:
        self._depth += 1
        try:
            return [self.read(Item(source, key), steady) for key in keys]
        finally:
            self._depth -= 1

    def _lift_method(self, real: Any, source: Source) -> Any:
        owner = self.read(Attribute(source, "__self__"))
        if isinstance(real, MethodType):
            held: Any = MethodType(self.read(Attribute(source, "__func__")), owner)
        elif isinstance(owner, Live):
            held = Live(self.opaque(source), type(real))
        else:
            self.read(Attribute(source, "__name__"))
            held = real if owner is real.__self__ else MethodType(getattr(type(real.__self__), real.__name__), owner)
        return self._note(held, real, source).held


def is_named_tuple(kind: type) -> bool:
    return issubclass(kind, tuple) and hasattr(kind, "_fields")


def contents_of(container: Any) -> list[Any]:
    return [part for item in container.items() for part in item] if isinstance(container, dict) else list(container)


def _is_singular(real: Any) -> bool:
    """Whether code knows the object by its identity, as it does NumPy's functions, and not by its parts."""
    if isinstance(real, FunctionType):
        return "<" not in real.__qualname__ or hasattr(real, "__wrapped__")
    if isinstance(real, BuiltinMethodType):
        return real.__self__ is None or isinstance(real.__self__, ModuleType)
    if isinstance(real, MethodType | MethodWrapperType | functools.partial | np.ndarray | np.generic | np.dtype):
        return False
    if isinstance(real, np.finfo | np.iinfo | re.Pattern):
        return True
    if isinstance(real, tuple):  # Such as `sys.float_info`.
        return hasattr(real, "n_sequence_fields") and all(map(is_constant, real))
    is_numpy_helper = type(real).__module__.startswith(("numpy.lib._index_tricks", "numpy._globals"))
    return is_numpy_helper or (callable(real) and not isinstance(type(real).__call__, FunctionType))


def _name(source: Source) -> str:
    """An identifier for the source, to show in printed programs."""
    name = "_".join(re.findall(r"\w+", describe(source))[-3:])
    return name if name.isidentifier() else f"input_{name}"
