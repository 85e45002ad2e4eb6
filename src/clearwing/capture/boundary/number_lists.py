"""Long lists of numbers, which enter compiled code as one array rather than as a scalar for each item."""

from __future__ import annotations

import functools
from collections.abc import Callable
from itertools import chain
from typing import Any

import numpy as np

from clearwing.array.scalars import PYTHON_DTYPES

LONG = 64
"""How many numbers a list, or a list of equally long lists, must exceed."""


def number_type(items: list[Any]) -> type | None:
    """The type of the first number, if the list looks long and regular."""
    first, size = items, 1
    for _ in range(2):
        if type(first) is list and first:
            first, size = first[0], size * len(first)
    kind = type(first)
    return kind if size > LONG and kind in (*PYTHON_DTYPES, np.float64, np.int64) else None


@functools.cache
def packer_of(kind: type) -> Callable[[Any], Any]:
    """A function that gives a list's numbers as a flat array if all are of this very type, and otherwise None."""
    dtype = PYTHON_DTYPES.get(kind, kind)

    def packed(items: list[Any]) -> Any:
        kinds = set(map(type, items))
        if kinds == {list} and len(set(map(len, items))) == 1:
            items = list(chain.from_iterable(items))
            kinds = set(map(type, items))
        try:
            return np.fromiter(items, dtype, len(items)) if kinds == {kind} else None
        except OverflowError:
            return None

    return packed
