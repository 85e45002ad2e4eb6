"""The lock under which one thread at a time compiles or links."""

from __future__ import annotations

import os
import threading

COMPILER_LOCK = threading.RLock()

# A fork waits for the lock, as a child would otherwise inherit LLVM in mid-work, from a thread that it lacks.
os.register_at_fork(
    before=COMPILER_LOCK.acquire, after_in_parent=COMPILER_LOCK.release, after_in_child=COMPILER_LOCK.release
)
