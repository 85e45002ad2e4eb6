"""Finds the C functions behind NumPy's random generators, which NumPy exports for the use of extensions."""

from __future__ import annotations

import ctypes
import platform
import random
from typing import Any

import numpy as np

from clearwing.backends.llvm import abi

_FUNCTIONS = {"integers": "random_bounded_uint64_fill", "permutation": "random_interval"}


def lease(generator: Any) -> tuple[Any, ...]:
    """How to lock a generator's bits, how to unlock them, where they are, and what keeps them alive."""
    bits = generator._bit_generator
    return bits.lock.acquire, bits.lock.release, bits.capsule, bits


def library() -> ctypes.Array[ctypes.c_int64]:
    """The words of a `native.draws.Library`. A function that this NumPy lacks is null, and left to host calls."""
    exported = ctypes.CDLL(np.random._generator.__file__)
    names = [_FUNCTIONS.get(name, f"random_{name}") for name in abi.NUMPY_DISTRIBUTIONS]
    found = [getattr(exported, name, None) for name in names]
    functions = [function and ctypes.cast(function, ctypes.c_void_p).value for function in found]
    # On other processors, NumPy's build may fuse the multiply-adds of the legacy formulas.
    offset = _legacy_offset() if platform.machine() == "x86_64" else 0
    standard_type = id(random.Random) if _is_twister_known() else 0
    objects = map(id, (lease, np.random.Generator, np.random.RandomState))
    words = [*objects, standard_type, id(random.Random.random), offset, *functions]
    return (ctypes.c_int64 * len(words))(*(word or 0 for word in words))


def _is_twister_known() -> bool:
    """Whether a `random.Random` holds its position and then its words, right after its type."""
    sample = random.Random(0)
    sample.random()
    *words, position = sample.getstate()[1]
    numbers = (ctypes.c_uint32 * (1 + len(words))).from_address(id(sample) + 2 * abi.SLOT_BYTES)
    return numbers[:] == [position, *words]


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
