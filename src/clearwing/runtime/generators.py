"""Finds the C functions behind NumPy's random generators, which NumPy exports for the use of extensions."""

from __future__ import annotations

import ctypes
import platform
import random
from typing import Any

import numpy as np

from clearwing.backends.llvm import abi


def lease(generator: Any) -> tuple[Any, ...]:
    """How to lock a generator's bits, how to unlock them, where they are, and what keeps them alive."""
    bits = generator._bit_generator
    return bits.lock.acquire, bits.lock.release, bits.capsule, bits


def library() -> ctypes.Array[ctypes.c_int64]:
    """The words of a `native.draws.Library`. A function that this NumPy lacks is null, and left to host calls."""
    exported = ctypes.CDLL(np.random._generator.__file__)
    names = ["random_bounded_uint64_fill" if name == "integers" else f"random_{name}" for name in abi.DISTRIBUTIONS]
    found = [getattr(exported, name, None) for name in names]
    functions = [function and ctypes.cast(function, ctypes.c_void_p).value for function in found]
    # On other processors, NumPy's build may fuse the multiply-adds of the legacy formulas.
    offset = _legacy_offset() if platform.machine() == "x86_64" else 0
    objects = lease, np.random.Generator, np.random.RandomState, random.Random, random.Random.random
    words = [*map(id, objects), offset, *functions]
    return (ctypes.c_int64 * len(words))(*(word or 0 for word in words))


def _legacy_offset() -> int:
    """Where a `RandomState` holds its `aug_bitgen_t`: a pointer into itself, a flag, and a spare normal variate."""
    sample = np.random.RandomState(0)
    sample.standard_normal()
    start, size = id(sample), type(sample).__basicsize__
    spare = np.float64(sample.get_state()[4]).view(np.int64)  # type: ignore[index]
    words = (ctypes.c_int64 * (size // abi.SLOT_BYTES)).from_address(start)[:]
    for position, (pointer, flag, variate) in enumerate(zip(words, words[1:], words[2:])):
        if start < pointer < start + size and flag & 0xFFFFFFFF == 1 and variate == spare:
            return position * abi.SLOT_BYTES
    return 0
