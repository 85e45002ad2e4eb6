"""Decides whether a contender's results and writes are NumPy's, before it may be timed."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Set
from numbers import Number
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

# By the size of a real number. About the square root of its precision: whole programs accumulate rounding.
TOLERANCES = {2: 1e-2, 4: 1e-4, 8: 1e-8}


def leaves(value: Any, path: str, enclosing: tuple[int, ...] = ()) -> Iterator[tuple[str, Any]]:
    """Yield everything inside nested containers and objects, each with the expression that reaches it."""
    if id(value) in enclosing:
        return
    parts: list[tuple[str, Any]]
    if isinstance(value, Mapping):
        parts = [(f"[{key!r}]", item) for key, item in value.items()]
    elif isinstance(value, tuple | list):
        parts = [(f"[{index}]", item) for index, item in enumerate(value)]
    elif hasattr(value, "__dict__") and not (_is_numeric(value) or callable(value) or isinstance(value, ModuleType)):
        parts = [(f".{name}", item) for name, item in vars(value).items()]
    else:
        yield path, value
        return
    for step, item in parts:
        yield from leaves(item, path + step, (*enclosing, id(value)))


def difference(expected: Mapping[str, Any], actual: Mapping[str, Any], *, rounding_slack: bool = False) -> str | None:
    """Describe the first disagreement between two sets of leaves, or return `None`.

    `rounding_slack` lets one integer in a thousand be off by one, as fused arithmetic ahead of a cast causes.
    """
    if unmatched := sorted(expected.keys() ^ actual.keys()):
        return f"{unmatched[0]} is {'missing' if unmatched[0] in expected else 'unexpected'}"
    for path, want in expected.items():
        got = actual[path]
        if _is_numeric(want) and _is_numeric(got):
            if problem := _array_difference(np.asarray(want), np.asarray(got), rounding_slack):
                return f"{path} {problem}"
        elif type(want) is not type(got) or (isinstance(want, str | bytes | Set) and want != got):
            return f"{path} is {got!r:.40}, not {want!r:.40}"
    return None


def _is_numeric(value: Any) -> bool:
    return isinstance(value, Number | np.generic) or hasattr(type(value), "__array__")


def _array_difference(want: NDArray[Any], got: NDArray[Any], rounding_slack: bool) -> str | None:
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return f"is {got.dtype}{list(got.shape)}, not {want.dtype}{list(want.shape)}"
    if np.array_equal(want, got):
        return None
    wrong = ~_close(want, got) if want.dtype.kind in "fc" else np.asarray(want != got)
    count = np.count_nonzero(wrong)
    if not count:
        return None
    if rounding_slack and want.dtype.kind in "iu" and count * 1000 <= want.size:
        gaps = np.maximum(want[wrong], got[wrong]) - np.minimum(want[wrong], got[wrong])
        if (gaps == 1).all():
            return None
    return f"differs in {count} of {want.size} elements, first {got[wrong][0]} for {want[wrong][0]}"


def _close(want: NDArray[Any], got: NDArray[Any]) -> NDArray[np.bool_]:
    """Compare with each element's own size plus a typical one's, since a sum that cancels has no relative accuracy."""
    tolerance = TOLERANCES[min(want.real.dtype.itemsize, 8)]
    sample = want.ravel()[:: want.size // 10_007 + 1]
    sizes = np.abs(sample[np.isfinite(sample)])
    typical = float(np.median(sizes)) if sizes.size else 0.0
    return np.asarray(np.isclose(got, want, rtol=tolerance, atol=tolerance * typical, equal_nan=True))
