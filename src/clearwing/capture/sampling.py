"""Choices and shuffles as Python and NumPy make them, from simpler draws. The interpreter stages this code."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

_POOL = 21  # `random.sample` takes a few of up to so many from a pool, and else draws again after a repeat.


# The standard library.


def one_of(generator: Any, items: Any) -> Any:
    if len(items) == 0:
        raise IndexError("Cannot choose from an empty sequence")
    return items[generator.randrange(len(items))]


def swap_items(generator: Any, items: Any) -> None:
    for last in range(len(items) - 1, 0, -1):
        other = generator.randrange(last + 1)
        items[last], items[other] = items[other], items[last]


def distinct_of(generator: Any, items: Any, count: int) -> list[Any]:
    length = len(items)
    if length < count:
        raise ValueError("Sample larger than population or is negative")
    places = np.empty(count, np.int64)
    if length <= _POOL:
        pool = np.arange(_POOL)
        for done in range(count):
            place = generator.randrange(length - done)
            places[done], pool[place] = pool[place], pool[length - done - 1]
    else:
        done = 0
        while done < count:
            places[done] = generator.randrange(length)
            if not (places[:done] == places[done]).any():
                done += 1
    return [items[int(place)] for place in places]


def several_of(generator: Any, items: Any, count: int) -> list[Any]:
    return [items[math.floor(generator.random() * len(items))] for _ in range(count)]


def weighted_of(generator: Any, items: Any, weights: Any, count: int) -> list[Any]:
    if len(weights) != len(items):
        raise ValueError("The number of weights does not match the population")
    if len(weights) == 0:
        raise IndexError("list index out of range")
    totals = np.cumsum(weights, dtype=np.float64)
    if totals[-1] <= 0:
        raise ValueError("Total of weights must be greater than zero")
    if not np.isfinite(totals[-1]):
        raise ValueError("Total of weights must be finite")
    return [items[_bisected(totals, generator.random() * totals[-1])] for _ in range(count)]


def _bisected(totals: Any, key: Any) -> int:
    """Step for step as `bisect`, since negative weights leave the totals out of order."""
    low, high = 0, len(totals) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if key < totals[middle] else (middle + 1, high)
    return low


# NumPy.


def choice(generator: Any, items: Any, size: Any, replace: bool, chances: Any) -> Any:
    """`items` is an integer or a vector."""
    is_legacy = isinstance(generator, np.random.RandomState)
    is_range = not isinstance(items, np.ndarray)
    length = int(items) if is_range else len(items)
    is_right = length > 0 and (size is None or (size >= 0 and (replace or size <= length)))
    if chances is not None:
        totals = np.cumsum(chances.astype(np.float64))
        slack = 1e-4 if chances.dtype == np.float32 else 1e-8  # A little less than NumPy's.
        is_right = is_right and len(chances) == length and bool(abs(totals[-1] - 1) < slack and chances.min() >= 0)
    if not is_right:
        rehearse_choice(is_legacy, items, size, replace, chances)
    if chances is not None:
        places = _searched(totals / totals[-1], generator.random(size))
    elif replace:
        places = generator.randint(0, length, size) if is_legacy else generator.integers(0, length, size)
    else:
        places = generator.permutation(length)[:size] if is_legacy else _distinct_places(generator, length, size)
    if is_range:
        return int(places) if size is None else places
    return items[places]


def rehearse_choice(is_legacy: bool, *arguments: Any) -> None:
    """Runs on the host, where NumPy raises its own error if there is one."""
    (np.random.RandomState(0) if is_legacy else np.random.default_rng(0)).choice(*arguments)


def _searched(bounds: Any, fractions: Any) -> Any:
    if isinstance(fractions, np.ndarray):
        return np.searchsorted(bounds, fractions, side="right")
    return np.count_nonzero(bounds <= fractions)


def _distinct_places(generator: Any, length: int, size: int) -> Any:
    """Floyd's algorithm, and then a shuffle."""
    places = np.empty(size, np.int64)
    for done in range(size):
        highest = length - size + done
        place = generator.integers(highest + 1)
        places[done] = highest if (places[:done] == place).any() else place
    for last in range(size - 1, 0, -1):
        other = generator.integers(last + 1)
        places[last], places[other] = places[other], places[last]
    return places


def permuted(generator: Any, vector: Any) -> Any:
    return vector[generator.permutation(len(vector))]


def shuffle_list(generator: Any, items: list[Any]) -> None:
    for place, item in enumerate([items[int(source)] for source in generator.permutation(len(items))]):
        items[place] = item


def shuffle_array(generator: Any, array: Any) -> None:
    if array.size > 0:
        array[...] = array[generator.permutation(len(array))]
