"""Lets LLVM compile the runtime on another core, while a machine's first call is still importing the compiler."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from contextvars import copy_context

from clearwing.runtime import loader
from clearwing.runtime.entry.machine import ENTRY
from clearwing.support.locks import COMPILER_LOCK


@contextlib.contextmanager
def compiling_runtime(cache: bool) -> Iterator[None]:
    """The lock keeps a fork from happening while the thread is in LLVM."""
    with COMPILER_LOCK:
        jobs = [(module, module.text()) for module in (ENTRY, loader.CORE, loader.POOL) if not module.is_ready(cache)]

        def compile_all() -> None:
            for module, text in jobs:
                module.compile(text, cache)

        if not jobs:
            yield
            return
        thread = threading.Thread(target=copy_context().run, args=[compile_all], name="clearwing-runtime")
        with contextlib.suppress(RuntimeError):  # With no thread to be had, each is compiled when it is needed.
            thread.start()
        try:
            yield
        finally:
            if thread.ident is not None:
                thread.join()
