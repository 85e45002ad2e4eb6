"""Stable sorts by packed ranks against NumPy's own."""

import numpy as np
import pytest

from clearwing.ir import ops
from clearwing.runtime import stable_sorts
from tests.oracle import check

LENGTH = 2500
RNG = np.random.default_rng(3)
KEYS = {
    "labels": RNG.integers(-5, 40, LENGTH),
    "narrow": RNG.integers(-(2**31), 2**31, LENGTH, dtype=np.int32),
    "whole range": RNG.choice(np.array([-(2**63), 2**63 - 1, 0, 7, 2**62]), LENGTH),
    "high": RNG.integers(2**64 - 9, 2**64, LENGTH, dtype=np.uint64),
    "astride the sign": RNG.integers(2**63 - 9, 2**63 + 9, LENGTH, dtype=np.uint64),
    "just too wide": RNG.choice(np.array([0, 1, 2**51 - 1, 2**51]), LENGTH),
    "distinct": RNG.standard_normal(LENGTH),
    "special": RNG.choice(np.array([np.nan, -np.nan, 0.0, -0.0, np.inf, -np.inf, 1.5], np.float32), LENGTH),
    "truths": RNG.random(LENGTH) < 0.5,
    "sorted": np.arange(LENGTH) // 7,
}


@pytest.mark.parametrize("name", KEYS)
def test_argsort(name):
    key = KEYS[name]
    for a, axis in ((key, 0), (np.stack([key, key[::-1]]), 1), (np.stack([key, key[::-1]], 1), 0)):
        np.testing.assert_array_equal(stable_sorts.argsort(a, axis), np.argsort(a, axis, "stable"), strict=True)


@pytest.mark.parametrize("first", KEYS)
def test_lexsort(first):
    for rest in (["labels"], ["special", "truths"], ["narrow", "labels", "whole range", "high"]):
        keys = [KEYS[name] for name in (first, *rest)]
        np.testing.assert_array_equal(stable_sorts.lexsort(keys, -1), np.lexsort(keys), strict=True)


def test_compiled_code_uses_them_and_leaves_its_arguments_alone(monkeypatch):
    packed, original = [], stable_sorts._packed_sort
    monkeypatch.setattr(stable_sorts, "_packed_sort", lambda *parts: packed.append(1) or original(*parts))
    table = np.asfortranarray(KEYS["labels"].repeat(2).reshape(2, -1))
    check(lambda a, b: (np.argsort(a, kind="stable"), np.lexsort((b, a[0]))), table, KEYS["special"], backend="native")
    assert len(packed) == 4


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint16])
def test_narrow_integers_get_the_radix_sort(dtype):
    lines = np.random.default_rng(0).integers(-999, 999, (3000, 3)).astype(dtype)
    jitted = check(lambda a: np.sort(a, axis=0, kind="heapsort"), lines, backend="native")
    (variant,) = jitted.dispatcher.variants
    calls = [node.op for node in variant.compilation.product("routines").body.walk() if isinstance(node.op, ops.Call)]
    assert [call.keywords["kind"] for call in calls] == ["stable"]


def test_keys_in_the_other_byte_order_are_left_to_numpy():
    check(lambda z: np.lexsort((z, z)), np.array([1 + 2j, 2 + 1j, 3], np.dtype("c8").newbyteorder()))
