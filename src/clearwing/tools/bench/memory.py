"""The peak resident memory of one call, as Linux accounts for it."""

from __future__ import annotations

import ctypes
import gc
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

Result = TypeVar("Result")


def with_peak_bytes(run: Callable[[], Result]) -> tuple[Result, int | None]:
    """Return the result of `run`, and how far it raised resident memory at its peak (`None` where unknown)."""
    _release_idle_memory()
    try:
        Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark to the present size.
    except OSError:
        return run(), None
    before = _status_bytes("VmRSS")
    return run(), max(_status_bytes("VmHWM") - before, 0)


def _release_idle_memory() -> None:
    """Give freed memory back to the system: a call that reused it would seem to need none."""
    gc.collect()
    # Importing the runtime here would load LLVM ahead of the first call, whose time must include that.
    if loader := sys.modules.get("clearwing.runtime.loader"):
        loader.release_memory()
    if trim := getattr(ctypes.pythonapi, "malloc_trim", None):
        trim(0)


def _status_bytes(key: str) -> int:
    fields = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(fields[key].split()[0]) * 1024
