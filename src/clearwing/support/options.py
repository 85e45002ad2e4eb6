"""Settings: their allowed values, their defaults from the environment, and `options` to change them for a while."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

_LARGEST_COUNT = 2**31 - 1


class Math(IntEnum):
    """How far arithmetic may depart from the order written. Each mode allows all that those before it do."""

    EXACT = 0
    DEFAULT = 1
    FAST = 2

    def __str__(self) -> str:
        return self.name.lower()


@dataclass(frozen=True, slots=True)
class Options:
    """The settings in force for a call."""

    threads: int | None = None  # None is as many as the process may use.
    math: Math = Math.DEFAULT
    debug: bool = False
    check: bool = False
    disable: bool = False
    cache: bool = True
    cache_dir: str | None = None  # None is the user's cache folder.
    cache_size: int = 128


@dataclass(frozen=True, slots=True)
class _Kind:
    """The values of one setting. `parse` reads a variable's text, and `accept` gives None for a bad value."""

    allowed: str
    accept: Callable[[Any], Any]
    parse: Callable[[str], Any] = str
    allowed_text: str = ""


def _accept_count(value: Any) -> int | None:
    is_integer = hasattr(value, "__index__") and not isinstance(value, bool)
    return int(value) if is_integer and 1 <= value <= _LARGEST_COUNT else None


def _accept_math(value: Any) -> Math | None:
    return {str(mode): mode for mode in Math}.get(str(value)) if isinstance(value, str | Math) else None


_SWITCH_WORDS = {"0": False, "1": True, "false": False, "true": True, "off": False, "on": True}
_SWITCH = _Kind(
    "True or False",
    lambda value: value if isinstance(value, bool) else None,
    lambda text: _SWITCH_WORDS.get(text.lower()),
    "one of " + ", ".join(_SWITCH_WORDS),
)
_COUNT = _Kind(
    f"a whole number from 1 to {_LARGEST_COUNT}", _accept_count, lambda text: int(text) if text.isdecimal() else None
)
_KINDS = {
    "threads": _COUNT,
    "math": _Kind("'exact', 'default' or 'fast'", _accept_math),
    "debug": _SWITCH,
    "check": _SWITCH,
    "disable": _SWITCH,
    "cache": _SWITCH,
    "cache_dir": _Kind("a path", lambda value: os.fspath(value) if isinstance(value, str | os.PathLike) else None),
    "cache_size": _COUNT,
}


def validated(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings as `Options` holds them, without those that are None."""
    accepted = {}
    for name, value in settings.items():
        if name not in _KINDS:
            raise TypeError(f"unknown option {name!r}: the options are {', '.join(_KINDS)}")
        if value is not None:
            accepted[name] = _KINDS[name].accept(value)
            if accepted[name] is None:
                raise ValueError(f"{name}={value!r} is not allowed: it must be {_KINDS[name].allowed}")
    return accepted


def from_environment() -> Options:
    """The defaults, as the `CLEARWING_*` variables set them. An empty variable counts as unset."""
    settings = {}
    for name, kind in _KINDS.items():
        variable = f"CLEARWING_{name.upper()}"
        if text := os.environ.get(variable, "").strip():
            settings[name] = kind.accept(kind.parse(text))
            if settings[name] is None:
                raise ValueError(f"{variable}={text!r} is not allowed: it must be {kind.allowed_text or kind.allowed}")
    return Options(**settings)


OVERRIDES: ContextVar[Options | None] = ContextVar("clearwing_options", default=None)
"""What the innermost `options` block set, or None outside any."""


def current_options() -> Options:
    return OVERRIDES.get() or from_environment()


@contextmanager
def options(**settings: Any) -> Iterator[None]:
    """Changes settings inside a `with` block, for this thread or task alone.

    The settings are `threads`, `math`, `debug`, `check`, `disable`, `cache`, `cache_dir` and
    `cache_size`. Each takes its default from the variable `CLEARWING_<NAME>`.
    """
    token = OVERRIDES.set(replace(current_options(), **validated(settings)))
    try:
        yield
    finally:
        OVERRIDES.reset(token)
