"""Iterables whose length and items can be computed, so that a loop over one is a loop over an index."""

from __future__ import annotations

import functools
import operator
from collections.abc import Hashable
from dataclasses import dataclass
from itertools import islice
from types import FunctionType, GeneratorType
from typing import Any

import numpy as np

from clearwing.array.checks import check, is_equal
from clearwing.array.convert import as_array, as_dim
from clearwing.array.creation import arange, require_countable, steps_across
from clearwing.array.scalars import python_int, python_scalar
from clearwing.array.traced import Traced
from clearwing.capture import limits
from clearwing.capture.branches import branch
from clearwing.capture.context import Context
from clearwing.capture.heap import Scope, Store
from clearwing.capture.host import call_host
from clearwing.capture.natives import apply, natively
from clearwing.capture.routines import Routine
from clearwing.capture.signals import NeedsUnrolling, Raised
from clearwing.capture.values import PYTHON_NUMBERS, Symbolic, Variant, fits_a_word, is_number, type_of
from clearwing.support.errors import Unsupported
from clearwing.support.spans import Span
from clearwing.symbolic import Dim, Expr, maximum, minimum, nonnegative, wrap


class Sequence(Symbolic):
    """`length` may be negative, which means none. One that `unrolls` has items that only a constant index can reach."""

    unrolls = False

    @property
    def length(self) -> Dim:
        raise NotImplementedError

    def item(self, context: Context, index: Dim) -> Any:
        raise NotImplementedError

    def finish(self, context: Context) -> None:
        """Called when a loop has run off the end."""

    def sizes(self) -> tuple[Any, ...]:
        """What was read of its lists before a loop over it, and could be changed by that loop's body."""
        return tuple(size for source in self.inner() for size in source.sizes())

    def inner(self) -> tuple[Sequence, ...]:
        """The sequences that it takes its items from."""
        return ()

    def is_strict(self) -> bool:
        """Whether running off its end may raise."""
        return any(source.is_strict() for source in self.inner())

    def runs_code(self) -> bool:
        """Whether taking an item may have an effect."""
        return any(source.runs_code() for source in self.inner())


@dataclass(eq=False, repr=False)
class Range(Sequence):
    start: Dim
    step: Dim
    count: Dim

    python_type = range

    @property
    def length(self) -> Dim:
        return self.count

    @property
    def bounds(self) -> tuple[Any, Any, Any]:
        stop = self.start + self.step * maximum(self.count, 0)
        return python_int(self.start), python_int(stop), python_int(self.step)

    def item(self, context: Context, index: Dim) -> Any:
        return python_int(self.start + self.step * index)

    def as_operand(self, context: Context) -> Any:
        return arange(*self.bounds)

    def check_fit(self, context: Context, dtype: np.dtype[Any]) -> None:
        if dtype.kind in "iu":
            ends = [self.item(context, index) * (python_int(self.count) > 0) for index in (0, self.count - 1)]
            apply(context, np.array, (ends, dtype))

    def as_object(self, context: Context) -> Any:
        return call_host(context, range, *self.bounds, kind=range)

    def example(self, dummies: Any) -> range:
        return range(*dummies.of(self.bounds))


def make_range(context: Context, *bounds: Any) -> range | Range:
    """As `range`, for integers that may be traced."""
    if not any(isinstance(bound, Traced) for bound in bounds):
        return natively(range, *bounds)  # type: ignore[no-any-return]
    natively(range, *[1] * len(bounds))
    dims = [natively(as_dim, bound) for bound in bounds]
    start, stop, step = (0, dims[0], 1) if len(dims) == 1 else (*dims, 1)[:3]
    natively(check, python_int(step) != 0, ValueError, "range() arg 3 must not be zero")
    natively(require_countable, start, stop, step)
    if nonnegative(step):
        return Range(start, step, steps_across(stop - start, step))
    if nonnegative(-step):
        return Range(start, step, steps_across(start - stop, -step))
    up, down = python_int(steps_across(stop - start, step)), python_int(steps_across(start - stop, -step))
    return Range(start, step, as_dim(branch(context, python_int(step) > 0, lambda: up, lambda: down)))


@dataclass(eq=False, repr=False)
class Rows(Sequence):
    """The items of an array along its first axis. Those of a table made from Python's numbers are Python's again."""

    array: Traced
    python: bool = False

    @property
    def length(self) -> Dim:
        return self.array.dims[0]

    def item(self, context: Context, index: Dim) -> Any:
        item = apply(context, operator.getitem, (self.array, python_int(index)))
        return python_scalar(item.value) if self.python else item


@dataclass(eq=False, repr=False)
class Items(Sequence):
    """A real list or tuple. The length is read anew each time, as Python's own iterator does."""

    items: Any

    unrolls = True

    @property
    def length(self) -> Dim:
        return len(self.items)

    def item(self, context: Context, index: Dim) -> Any:
        if isinstance(index, Expr):
            raise NeedsUnrolling("a Python container is indexed by a value known only at run time", index.symbols)
        return self.items[index]


@dataclass(eq=False, repr=False)
class Members(Items):
    """What a real dict, set or deque held when a loop over it began. The loop sees items that are replaced."""

    container: Any

    def item(self, context: Context, index: Dim) -> Any:
        self.finish(context)
        return super().item(context, index) if isinstance(index, Expr) else next(islice(self.container, index, None))

    def finish(self, context: Context) -> None:
        if len(self.container) != len(self.items):
            raise Raised(RuntimeError("a container changed size during iteration"))


@dataclass(eq=False, repr=False)
class Snapshot(Sequence):
    """A `table` of what a real list or tuple held when a loop over it began."""

    items: Any
    table: Sequence

    @property
    def length(self) -> Dim:
        return self.table.length

    def item(self, context: Context, index: Dim) -> Any:
        return self.table.item(context, index)

    def sizes(self) -> tuple[Any, ...]:
        return tuple(self.items) if isinstance(self.items, list) else ()


@dataclass(eq=False, repr=False)
class Window(Sequence):
    """`count` items of another sequence, from `start` in steps of `step`."""

    source: Sequence
    start: Dim
    step: int
    count: Dim

    def __post_init__(self) -> None:
        self.unrolls = self.source.unrolls

    @property
    def length(self) -> Dim:
        return self.count

    def item(self, context: Context, index: Dim) -> Any:
        return self.source.item(context, self.start + self.step * index)

    def inner(self) -> tuple[Sequence, ...]:
        return (self.source,)


@dataclass(eq=False, repr=False)
class Zipped(Sequence):
    """Tuples of the items of several sequences, or the results of a `function` of them. Some may be `Counting`."""

    sources: tuple[Sequence, ...]
    function: Any = None
    strict: bool = False

    def __post_init__(self) -> None:
        self.unrolls = any(source.unrolls for source in self.sources)

    @property
    def length(self) -> Dim:
        lengths = [source.length for source in self.sources if not isinstance(source, Counting)]
        return functools.reduce(minimum, lengths) if lengths else Counting.length if self.sources else 0

    def item(self, context: Context, index: Dim) -> Any:
        items = tuple(source.item(context, index) for source in self.sources)
        return items if self.function is None else context.call(self.function, *items)

    def inner(self) -> tuple[Sequence, ...]:
        return self.sources

    def is_strict(self) -> bool:
        return self.strict or super().is_strict()

    def runs_code(self) -> bool:
        return self.function is not None or super().runs_code()

    def _take_one_more(self, context: Context, sources: tuple[Sequence, ...]) -> None:
        """Python takes an item from each source that comes before the first to run out."""
        if any(source.runs_code() for source in sources):
            first, done = sources[0], python_int(maximum(self.length, 0))

            def take() -> None:
                first.item(context, int(done) if first.unrolls else as_dim(done))
                self._take_one_more(context, sources[1:])

            branch(context, python_int(first.length) > done, take, lambda: None)

    def finish(self, context: Context) -> None:
        self._take_one_more(context, self.sources[:-1])
        finite = [source for source in self.sources if not isinstance(source, Counting)]
        if len(finite) == 1 or self.strict:
            for source in finite:
                source.finish(context)
        elif any(source.is_strict() for source in finite):
            raise Unsupported("a strict `zip` is walked in step with another iterable")
        for source in self.sources[1:] if self.strict else ():
            equal = is_equal(maximum(source.length, 0), maximum(self.sources[0].length, 0))
            natively(check, equal, ValueError, "zip() arguments have different lengths")


@dataclass(eq=False, repr=False)
class Counting(Sequence):
    """`start`, `start + step` and so on, for longer than any loop runs."""

    start: Dim
    step: Dim = 1

    length = 2**52

    def item(self, context: Context, index: Dim) -> Any:
        return python_int(self.start + self.step * index)


@dataclass(eq=False, repr=False)
class Iterator(Symbolic):
    """Walks a sequence once. Its `state` holds the position, which is None after a loop has had it."""

    source: Sequence
    state: Store

    def position(self) -> Any:
        position = self.state.variables["position"]
        if type_of(position) is not int:
            raise Unsupported("an iterator is used again after a loop over it", advice="Make a new one, or a list.")
        return position

    def rest(self, context: Context) -> Sequence:
        start = as_dim(self.position())
        context.assign("position", None, self.state)
        return self.source if start == 0 else Window(self.source, start, 1, self.source.length - start)


def iterator(context: Context, source: Sequence) -> Iterator:
    return Iterator(source, context.new_store(position=0))


@dataclass(eq=False, repr=False)
class Generator(Symbolic):
    """A generator that has not started. A loop over it runs its body, in which `yield` runs the loop's."""

    routine: Routine
    function: FunctionType
    parent: Scope | None
    caller: Span | None
    bindings: dict[Hashable, Any]
    state: Store

    @property
    def python_type(self) -> type | None:
        """One of the prelude's stands for an iterator of some other class."""
        return None if self.routine.internal else GeneratorType

    def start(self, context: Context) -> Scope:
        if self.state.variables["fresh"] is not True:
            raise Unsupported("a generator is used again after a loop over it", advice="Make a new one, or a list.")
        context.assign("fresh", False, self.state)
        scope = Scope(context.heap.clock, self.routine, self.function, self.parent, self.caller)
        scope.variables.update(self.bindings)
        return scope


@dataclass(eq=False, repr=False)
class Letters(Sequence):
    """A string or a list of them, as the position of each item in an `alphabet`."""

    tags: Rows
    alphabet: tuple[str, ...]

    @property
    def length(self) -> Dim:
        return self.tags.length

    def item(self, context: Context, index: Dim) -> Any:
        return Variant(self.tags.item(context, index).value, self.alphabet)


def table_of(items: Any) -> Sequence | None:
    """A string, a long list of them, or a list of numbers or of tuples of those, as arrays that any index can reach."""
    if isinstance(items, str) or (len(items) > limits.LETTERS and all(type(item) is str for item in items)):
        alphabet = tuple(sorted(set(items)))
        is_small = 1 < len(alphabet) <= limits.LETTERS
        return Letters(Rows(as_array([alphabet.index(letter) for letter in items])), alphabet) if is_small else None
    return _table(items) if _is_regular(items) else None


def _is_regular(items: Any) -> bool:
    """Whether the items are numbers of one type, or equally long tuples whose columns are."""
    if items and all(type(item) is tuple and item and len(item) == len(items[0]) for item in items):
        return all(map(_is_regular, zip(*items)))
    kinds = {type_of(item) if is_number(item) else None for item in items}
    return len(kinds) == 1 and None not in kinds and all(map(fits_a_word, items))


def _table(items: Any) -> Sequence:
    if type(items[0]) is tuple:
        return Zipped(tuple(map(_table, zip(*items))))
    return Rows(as_array(list(items)), type_of(items[0]) in PYTHON_NUMBERS)


def sequence_of(context: Context, iterable: Any) -> Sequence | None:
    """The items of an iterable, unless only running it can tell what they are. An iterator is used up."""
    match iterable:
        case Sequence():
            return iterable
        case Iterator():
            return iterable.rest(context)
        case range():
            if max(abs(iterable.start), abs(iterable.stop)) >= 2**63:
                raise Unsupported("a range needs more than 64 bits")
            return Range(iterable.start, iterable.step, len(iterable))
        case Traced():
            natively(check, bool(iterable.dims), TypeError, f"'{iterable.python_type.__name__}' object is not iterable")
            return Rows(iterable)
        case tuple() | list() | str() | bytes():
            is_steady = not isinstance(iterable, list) or context.boundary.is_external(iterable)
            is_long = is_steady and len(iterable) > 2 * limits.CHEAP_TRIPS
            table = table_of(iterable) if is_long else None
            return Items(iterable) if table is None else Snapshot(iterable, table)
        case _ if type(iterable).__module__ in ("builtins", "collections") and hasattr(iterable, "__len__"):
            return Members(list(iterable), iterable)
    return None


def index_within(index: Any, length: Dim, what: str) -> Dim:
    """The position that an index means in a Python sequence."""
    position = python_int(natively(as_dim, index))
    size = python_int(maximum(length, 0))
    natively(check, (position >= -size) & (position < size), IndexError, f"{what} index out of range")
    return wrap(as_dim(position), maximum(length, 0))
