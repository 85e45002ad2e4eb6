"""Sources: how to fetch again, on a later call, a value that capture read.

Fetching never raises for a value that is gone. It gives `MISSING`, which the value's guard then rejects.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import field
from enum import Enum
from typing import Any, TypeAlias

from clearwing.support.frozen import frozen


class Missing(Enum):
    MISSING = "missing"


MISSING = Missing.MISSING


@frozen(slots=True)
class Argument:
    """One of the call's positional arguments, or after them one of its keyword arguments."""

    position: int
    label: str = field(default="", compare=False)


@frozen(slots=True, eq=False)
class Fixed:
    """An object that is the same in every call."""

    value: Any
    label: str = ""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fixed) and other.value is self.value

    def __hash__(self) -> int:
        return id(self.value)


@frozen(slots=True)
class Item:
    """An item of a sequence or a dict, such as a global in its module's namespace."""

    base: Source
    key: Hashable
    label: str = field(default="", compare=False)


@frozen(slots=True)
class Attribute:
    """An attribute. With `generic`, it is looked up as `object` does it, so that no `__getattr__` runs."""

    base: Source
    name: str
    generic: bool = True
    label: str = field(default="", compare=False)


@frozen(slots=True)
class Computed:
    """The result of a pure function of no arguments, such as a library's configuration."""

    function: Callable[[], Any]
    label: str = field(default="", compare=False)


@frozen(slots=True)
class Converted:
    """What a pure function, which never raises, makes of another source's value."""

    base: Source
    function: Callable[[Any], Any]
    label: str = field(default="", compare=False)


Source: TypeAlias = Argument | Fixed | Item | Attribute | Computed | Converted


def describe(source: Source) -> str:
    """The source as the user would write it."""
    if source.label:
        return source.label
    match source:
        case Argument(position):
            return f"argument {position}"
        case Fixed(value):
            return str(getattr(value, "__name__", type(value).__name__))
        case Item(base, key):
            return f"{describe(base)}[{key!r}]"
        case Attribute(base, name):
            return f"{describe(base)}.{name}"
        case Computed(function):
            return f"{function.__name__}()"
        case Converted(base):
            return describe(base)


def item_of(container: Any, key: Any) -> Any:
    """An item as it is stored, whatever a subclass does on access."""
    try:
        if isinstance(container, dict):
            return dict.get(container, key, MISSING)
        return tuple.__getitem__(container, key) if isinstance(container, tuple) else container[key]
    except (LookupError, TypeError):
        return MISSING


def attribute_of(owner: Any, name: str, generic: bool) -> Any:
    try:
        return object.__getattribute__(owner, name) if generic else getattr(owner, name)
    except (AttributeError, ValueError):  # An empty cell raises `ValueError`.
        return MISSING


class Fetcher:
    """The values of sources in one call, each fetched once."""

    def __init__(self, arguments: Sequence[Any]) -> None:
        self.arguments = arguments
        self.fetched: dict[Source, Any] = {}

    def __call__(self, source: Source) -> Any:
        match source:
            case Argument(position):
                return self.arguments[position]
            case Fixed(value):
                return value
        if source not in self.fetched:
            self.fetched[source] = self._fetch(source)
        return self.fetched[source]

    def _fetch(self, source: Item | Attribute | Computed | Converted) -> Any:
        match source:
            case Item(base, key):
                return item_of(self(base), key)
            case Attribute(base, name, generic):
                return attribute_of(self(base), name, generic)
            case Computed(function):
                return function()
            case Converted(base, convert):
                return convert(self(base))
