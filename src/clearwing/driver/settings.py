"""The options that `jit` takes, and the counters that it reports."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from clearwing.driver.backends import BACKENDS
from clearwing.driver.workers import in_worker_task
from clearwing.support.options import Options, current_options, validated

Observer = Callable[[Any], object]


class CacheInfo(NamedTuple):
    """What a jitted function has done since it was made, or since `cache_clear`."""

    hits: int = 0  # Calls that compiled code in memory answered.
    misses: int = 0  # Calls that had to be captured.
    compiles: int = 0  # Misses that were compiled.
    disk_hits: int = 0  # Misses that were loaded from the disk cache.
    fallbacks: int = 0  # Calls that ran as plain Python.
    size: int = 0  # Compiled variants in memory.


@dataclass(frozen=True, slots=True)
class Settings:
    """The arguments of one use of `jit`. Those that are None follow `cw.options`."""

    backend: str = "native"
    math: str | None = None
    strict: bool = False
    cache: bool | None = None
    debug: bool | None = None
    xla_options: Mapping[str, Any] | None = None
    on_traced: Observer | None = None
    on_optimized: Observer | None = None

    def __post_init__(self) -> None:
        self.options()
        if not isinstance(self.backend, str) or self.backend not in BACKENDS:
            names = ", ".join(repr(name) for name in BACKENDS if not name.startswith("_"))
            raise ValueError(f"backend={self.backend!r} is not allowed: it must be one of {names}")
        if not isinstance(self.strict, bool):
            raise ValueError(f"strict={self.strict!r} is not allowed: it must be True or False")
        if self.xla_options is not None and (self.backend != "xla" or not isinstance(self.xla_options, Mapping)):
            raise ValueError(f"xla_options={self.xla_options!r} is not allowed: it must be a dict, with backend='xla'")
        for name, observer in (("on_traced", self.on_traced), ("on_optimized", self.on_optimized)):
            if observer is not None and not callable(observer):
                raise TypeError(f"{name}={observer!r} is not allowed: it must be a function of one argument")

    def options(self) -> Options:
        """The options of a call that is made now."""
        own = validated({"math": self.math, "cache": self.cache, "debug": self.debug})
        options = current_options()
        if options.threads is None and in_worker_task():
            own["threads"] = 1
        return replace(options, **own) if own else options
