"""Python integers that are masked to 64 bits or fewer stay compiled, however large they get on the way."""

import numpy as np
import pytest

import clearwing as cw
from tests.capture.programs import WHOLE, refusal_of
from tests.oracle import check

MASK = 0xFFFFFFFFFFFFFFFF


def fnv(data):
    h = 0xCBF29CE484222325
    for byte in data:
        h ^= int(byte)
        h *= 0x100000001B3
        h &= MASK
    return h, h % 1000, h // 3, h > 2**63, hex(h), np.uint64(h), bool(h)


def congruential(data):
    x, out, raw = int(data[0]), np.empty(len(data)), np.empty(len(data), np.uint64)
    for i in range(len(data)):
        x = (6364136223846793005 * x + 1442695040888963407) % 2**64
        out[i], raw[i] = x / 2**64, x
    return out, raw


def rotated(x, k):
    return ((x << k) | (x >> (64 - k))) & MASK


def splitmix(data):
    state, total = 42, 0.0
    for value in data:
        z = state = (state + 0x9E3779B97F4A7C15) & MASK
        z = ((z ^ (z >> 30)) * 0xBF58476D1CE4E5B9) & MASK
        z ^= (z << 13) & MASK
        if value > 2:
            z = rotated(~z & MASK, int(value))
        total += (z >> 11) * 2.0**-53 + float(-z & MASK)
    return total, state


def narrow_mask_of_a_wide_product(data):
    h = 1
    for value in data:
        h = (h * 6364136223846793005 + int(value)) & 0xFFFFFFFF
    return h


def product_is_also_needed_whole(data):
    total = 0
    for value in data:
        product = int(value) * int(value)
        total += (product & 0xFFFF) + product // 7
    return total


def xorshift(data):
    x = 88172645463325252
    for i in range(len(data)):
        x ^= (x << 13) & MASK
        x ^= x >> 7
        x ^= (x << 17) & MASK
        data[i] = x % 251
    return x


@pytest.mark.parametrize(
    "function", [fnv, xorshift, congruential, splitmix, narrow_mask_of_a_wide_product, product_is_also_needed_whole]
)
def test_agrees_with_python_without_a_rerun(function):
    assert check(function, WHOLE.astype(np.uint8), exact=True).cache_info().fallbacks == 0


def test_a_negative_operand_is_left_to_python():
    check(lambda data: (int(data[0]) & MASK) ^ int(data[1]), -WHOLE)
    assert cw.jit(lambda data: int(data[0]) & MASK, strict=True)(-WHOLE) == 2**64 - 3


def test_a_negative_operand_is_no_obstacle_if_the_result_is_masked():
    def checksum(data):
        data[0], h = 1, 0
        for value in data:
            h = (((h ^ int(value)) & MASK) ^ int(value)) * 3 & MASK
        return h

    assert check(checksum, -WHOLE).cache_info().fallbacks == 0


def test_an_unmasked_result_is_refused():
    assert "64 bits" in refusal_of(lambda data: (int(data[0]) & MASK) * 3, WHOLE)[0]
