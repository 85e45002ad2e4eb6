"""The modules of the native runtime, each compiled once for a machine and kept in the disk cache."""

from __future__ import annotations

from dataclasses import dataclass

from clearwing.backends.llvm.target import Effort, compile_object, host_target
from clearwing.runtime import disk_cache
from clearwing.runtime.dsl import Function, assemble
from clearwing.support.options import current_options


@dataclass(eq=False)
class RuntimeModule:
    """The first call waits for these, and LLVM's passes triple the wait, so only some are worth any `effort`."""

    name: str
    exports: tuple[Function, ...]
    hot: tuple[Function, ...] | None = ()  # None stands for all.
    effort: Effort = Effort.AS_WRITTEN
    _object_code: bytes | None = None

    def text(self) -> str:
        return assemble(*self.exports, hot=self.hot)

    def is_ready(self, cache: bool) -> bool:
        if self._object_code is None and cache and current_options().cache:
            self._object_code = disk_cache.load(self._key)
        return self._object_code is not None

    def compile(self, text: str, cache: bool) -> bytes:
        self._object_code = compile_object(text, host_target(), self.effort)
        if cache and current_options().cache:
            disk_cache.store(self._key, self._object_code)
        return self._object_code

    def object_code(self, cache: bool) -> bytes:
        self.is_ready(cache)
        return self._object_code or self.compile(self.text(), cache)

    @property
    def _key(self) -> str:
        return disk_cache.make_key("runtime", self.name)
