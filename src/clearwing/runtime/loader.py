"""Links object code into the process, along with the parts of the native runtime that it needs.

Each part is compiled when it is first needed, kept in the disk cache, and never unloaded.
"""

from __future__ import annotations

import ctypes
import functools
import itertools
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from numpy._core import _multiarray_umath  # type: ignore[attr-defined]

from clearwing.backends.llvm.target import Effort
from clearwing.runtime import blas, generators, numpy_api
from clearwing.runtime.cores import usable_cores
from clearwing.runtime.dsl import Function
from clearwing.runtime.modules import RuntimeModule
from clearwing.runtime.native import blocks, calls, draws, host, memory, pool, products
from clearwing.support.locks import COMPILER_LOCK


class Library:
    """Linked code, which is unloaded when this object goes."""

    def __init__(self, tracker: Any) -> None:
        self._tracker = tracker

    def __getitem__(self, name: str) -> int:
        """The address of an export."""
        return int(self._tracker[name])


def load(object_code: bytes, exports: Iterable[str], *, cache: bool = True) -> Library:
    """`cache` says whether the parts of the runtime may use the disk cache."""
    with COMPILER_LOCK:
        return Library(_linker.link(object_code, exports, cache))


def bind(function: Function, result: Any, *parameters: Any, cache: bool = True) -> Callable[..., Any]:
    """A function of the runtime that Python can call, with these ctypes and with the GIL held."""
    with COMPILER_LOCK:
        return ctypes.PYFUNCTYPE(result, *parameters)(_linker.resolve(function.name, cache))


def release_memory() -> None:
    """Gives the cache of freed buffers back to the system."""
    if "cw_trim" in _linker.symbols:
        _procedure(_linker.symbols["cw_trim"], 0)


def _procedure(address: int, *numbers: int) -> None:
    ctypes.PYFUNCTYPE(None, *[ctypes.c_int64] * len(numbers))(address)(*numbers)


def _start_core(symbols: Mapping[str, int]) -> None:
    _procedure(symbols["cw_start"], _multiarray_umath._get_madvise_hugepage())


def _start_pool(symbols: Mapping[str, int]) -> None:
    def reset() -> None:
        _procedure(symbols["cw_reset_pool"], usable_cores())

    reset()
    # Python warns about a fork while other threads exist.
    os.register_at_fork(before=lambda: _procedure(symbols["cw_stop_pool"]), after_in_child=reset)


def _start_blas(symbols: Mapping[str, int]) -> None:
    os.register_at_fork(after_in_child=lambda: _procedure(symbols["cw_reset_blas"]))


def _start_draws(symbols: Mapping[str, int]) -> None:
    library, spare = generators.library(), np.random.PCG64(0)
    _procedure(symbols["cw_start_draws"], ctypes.addressof(library), spare.ctypes.bit_generator.value)


CORE = RuntimeModule("core", calls.EXPORTS, memory.HOT)
POOL = RuntimeModule("pool", pool.EXPORTS)
_STARTS = {
    CORE: _start_core,
    POOL: _start_pool,
    RuntimeModule("host", host.EXPORTS): lambda symbols: None,
    RuntimeModule("blas", products.EXPORTS, products.HOT): _start_blas,
    **{RuntimeModule(each.name, (each,), None, Effort.FUNCTIONS): lambda symbols: None for each in blocks.EXPORTS},
    RuntimeModule("draws", draws.EXPORTS, draws.HOT): _start_draws,
}
_PART_OF = {export.name: part for part in _STARTS for export in part.exports}


@functools.cache
def _jit(*, for_debugger: bool) -> Any:
    """JITLink maps a library in one piece, but only LLVM's older linker tells gdb of it.

    That one maps each section by itself. Among the holes of a long-lived process they can land over 2 GiB apart, which
    only the slower, large code model allows.
    """
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.create_lljit_compiler(use_jit_link=not for_debugger, suppress_errors=True)


class _Linker:
    """The addresses that linked code may refer to."""

    def __init__(self) -> None:
        self.symbols = numpy_api.functions() | numpy_api.sorts() | numpy_api.inner_loops() | blas.routines()
        self._serials = itertools.count()

    def resolve(self, name: str, cache: bool) -> int:
        if name not in self.symbols:
            part = _PART_OF[name]
            names = [export.name for export in part.exports]
            tracker = self.link(part.object_code(cache), names, cache)
            tracker.detach()
            symbols = {name: tracker[name] for name in names}
            _STARTS[part](symbols)
            self.symbols.update(symbols)
        return self.symbols[name]

    def link(self, object_code: bytes, exports: Iterable[str], cache: bool) -> Any:
        builder = llvm.JITLibraryBuilder().add_object_img(object_code).add_current_process()
        exported = set(exports)
        for name in exported:
            builder.export_symbol(name)
        for name in (self.symbols.keys() | _PART_OF.keys()) - exported:
            if name.encode() + b"\0" in object_code:  # Its table of symbols holds the names that it needs.
                builder.import_symbol(name, self.resolve(name, cache))
        return builder.link(_jit(for_debugger=b".debug_info\0" in object_code), f"library{next(self._serials)}")


_linker = _Linker()
