"""Looks into classes and their instances, and makes instances, without running any of their code."""

from __future__ import annotations

from collections.abc import Iterable
from types import MemberDescriptorType, SimpleNamespace
from typing import Any

_HEAP_TYPE = 1 << 9


def is_plain_class(kind: type) -> bool:
    """Whether an instance is nothing but its attributes."""
    if kind is SimpleNamespace:
        return True
    is_python = all(base.__flags__ & _HEAP_TYPE and "__new__" not in vars(base) for base in kind.__mro__[:-1])
    return is_python and kind is not object and not kind.__module__.startswith("clearwing.")


def fields_of(instance: Any) -> dict[str, Any]:
    """What an instance has in its `__dict__` and its slots."""
    state: Any = object.__getstate__(instance)
    attributes, slots = state if isinstance(state, tuple) else (state, None)
    return {**(attributes or {}), **(slots or {})}


def is_slot(kind: type, name: str) -> bool:
    return isinstance(getattr(kind, name, None), MemberDescriptorType)


def set_field(instance: Any, name: str, value: Any) -> None:
    if is_slot(type(instance), name):
        object.__setattr__(instance, name, value)
    else:
        vars(instance)[name] = value


def instance_of(kind: Any, names: Iterable[str], values: Iterable[Any]) -> Any:
    """An instance of a plain class with these fields."""
    instance = kind.__new__(kind)
    for name, value in zip(names, values, strict=True):
        set_field(instance, name, value)
    return instance
