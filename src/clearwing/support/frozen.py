"""Frozen dataclasses that are quick to define, since the first compile waits for some hundreds of them.

`dataclass` compiles each method anew for each class. Here all share one `repr`, and it is mypy that forbids assignment.
"""

from __future__ import annotations

import dataclasses
import reprlib
from collections.abc import Callable
from typing import Any, TypeVar, dataclass_transform, overload

Class = TypeVar("Class", bound=type)


@overload
def frozen(cls: Class, /) -> Class: ...
@overload
def frozen(*, eq: bool = True, repr: bool = True, slots: bool = False) -> Callable[[Class], Class]: ...
@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field,))
def frozen(cls: Any = None, /, *, eq: bool = True, repr: bool = True, slots: bool = False) -> Any:
    """As `dataclass(frozen=True)`."""

    def define(cls: Any) -> Any:
        if repr and "__repr__" not in vars(cls):
            cls.__repr__ = _by_fields
        needs_hash = eq and "__hash__" not in vars(cls)
        return dataclasses.dataclass(cls, eq=eq, repr=False, slots=slots, unsafe_hash=needs_hash)

    return define if cls is None else define(cls)


@reprlib.recursive_repr()
def _by_fields(self: Any) -> str:
    shown = (f"{field.name}={getattr(self, field.name)!r}" for field in dataclasses.fields(self) if field.repr)
    return f"{type(self).__qualname__}({', '.join(shown)})"
