"""Guards: what a compiled variant assumes about its sources, as data.

Guards are tested in order, and each may rely on those before it. `holds` is their meaning, and the native
entry is a faster way to the same answer.
"""

from __future__ import annotations

import reprlib
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from clearwing.capture.boundary.layouts import Layout, Symbols, matches
from clearwing.capture.boundary.sources import MISSING, Fetcher, Source, describe
from clearwing.support.frozen import frozen
from clearwing.symbolic import Expr, interval


@frozen(slots=True, eq=False)
class HasType:
    source: Source
    type: type

    def holds(self, fetch: Fetcher, symbols: Symbols) -> bool:
        return type(fetch(self.source)) is self.type

    def __str__(self) -> str:
        return f"`{describe(self.source)}` is of type {self.type.__name__}"


@frozen(slots=True, eq=False)
class Is:
    source: Source
    value: Any

    def holds(self, fetch: Fetcher, symbols: Symbols) -> bool:
        return fetch(self.source) is self.value

    def __str__(self) -> str:
        expected = "is not defined" if self.value is MISSING else f"is {reprlib.repr(self.value)}"
        return f"`{describe(self.source)}` {expected}"


@frozen(slots=True, eq=False)
class Equals:
    """The value cannot be told from `value`: `0.0`, `-0.0` and `0` all differ, and a NaN equals itself."""

    source: Source
    value: Any

    def holds(self, fetch: Fetcher, symbols: Symbols) -> bool:
        return indistinguishable(fetch(self.source), self.value)

    def __str__(self) -> str:
        return f"`{describe(self.source)}` is {reprlib.repr(self.value)}"


@frozen(slots=True, eq=False)
class HasLength:
    source: Source
    length: int

    def holds(self, fetch: Fetcher, symbols: Symbols) -> bool:
        return len(fetch(self.source)) == self.length

    def __str__(self) -> str:
        return f"`{describe(self.source)}` has {self.length} items"


@frozen(slots=True, eq=False)
class HasKeys:
    """The dict has these keys, in this order."""

    source: Source
    keys: tuple[Any, ...]

    def holds(self, fetch: Fetcher, symbols: Symbols) -> bool:
        return has_keys(self.keys, fetch(self.source))

    def __str__(self) -> str:
        return f"`{describe(self.source)}` has the keys {reprlib.repr(self.keys)}"


@frozen(slots=True, eq=False)
class IsSymbol:
    """The value is an `int` that the symbol, which may have a constant added, can take."""

    source: Source
    symbol: Expr

    def holds(self, fetch: Fetcher, symbols: Symbols) -> bool:
        value = fetch(self.source)
        return type(value) is int and matches(self.symbol, value, symbols)

    def __str__(self) -> str:
        low, high = interval(self.symbol)
        return f"`{describe(self.source)}` is the integer {self.symbol}, from {low} to {high}"


@frozen(slots=True, eq=False)
class IsArray:
    source: Source
    type: type
    layout: Layout

    def holds(self, fetch: Fetcher, symbols: Symbols) -> bool:
        return type(fetch(self.source)) is self.type and self.layout.fits(fetch(self.source), symbols)

    def __str__(self) -> str:
        return f"`{describe(self.source)}` is {self.layout}"


@frozen(slots=True, eq=False)
class Same:
    source: Source
    other: Source

    def holds(self, fetch: Fetcher, symbols: Symbols) -> bool:
        return fetch(self.source) is fetch(self.other)

    def __str__(self) -> str:
        return f"`{describe(self.source)}` is `{describe(self.other)}`"


@frozen(slots=True, eq=False)
class Distinct:
    """No two of the sources give the same object."""

    sources: tuple[Source, ...]

    def holds(self, fetch: Fetcher, symbols: Symbols) -> bool:
        return len({id(fetch(source)) for source in self.sources}) == len(self.sources)

    def __str__(self) -> str:
        return f"{_listed(self.sources)} are different objects"


@frozen(slots=True, eq=False)
class Apart:
    """The array's memory lies wholly before or after that of each of the others."""

    source: Source
    others: tuple[Source, ...]

    def holds(self, fetch: Fetcher, symbols: Symbols) -> bool:
        array = fetch(self.source)
        return not any(np.may_share_memory(array, fetch(other)) for other in self.others)

    def __str__(self) -> str:
        return f"`{describe(self.source)}` shares no memory with {_listed(self.others)}"


Guard: TypeAlias = HasType | Is | Equals | HasLength | HasKeys | IsSymbol | IsArray | Same | Distinct | Apart


def first_failure(guards: Sequence[Guard], fetch: Fetcher, symbols: Symbols) -> Guard | None:
    """The first guard that does not hold. If there is none, `symbols` has received every symbol's value."""
    return next((guard for guard in guards if not guard.holds(fetch, symbols)), None)


def has_keys(keys: tuple[Any, ...], container: Any) -> bool:
    return indistinguishable(tuple(container), keys)


def equality_suffices(value: Any) -> bool:
    """Whether any equal value of the same type is indistinguishable from this one."""
    return not isinstance(value, float | complex | np.generic | tuple | set | frozenset | range)


def indistinguishable(value: Any, expected: Any) -> bool:
    if value is expected:
        return True
    if type(value) is not type(expected):
        return False
    if isinstance(value, float | complex | np.generic):
        first, second = np.asarray(value), np.asarray(expected)
        return first.dtype == second.dtype and first.tobytes() == second.tobytes()
    if isinstance(value, tuple | set | frozenset):
        return len(value) == len(expected) and all(map(indistinguishable, value, expected))
    if isinstance(value, range):
        return (value.start, value.stop, value.step) == (expected.start, expected.stop, expected.step)
    return bool(value == expected)


def _listed(sources: Sequence[Source]) -> str:
    return ", ".join(f"`{describe(source)}`" for source in sources[:6]) + ("..." if len(sources) > 6 else "")
