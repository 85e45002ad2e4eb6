"""Decides which choices and shuffles are staged as `sampling` writes them. All others are host calls."""

from __future__ import annotations

import inspect
import random
from collections.abc import Callable
from typing import Any

import numpy as np

from clearwing.array.tracer import Tracer
from clearwing.capture import sampling
from clearwing.capture.builtins.table import handles
from clearwing.capture.callees import Invoke
from clearwing.capture.context import Arguments, Context, Keywords
from clearwing.capture.host import call_host
from clearwing.capture.layouts import Number
from clearwing.capture.lists import GrowingList, refuse_growth
from clearwing.capture.sequences import Range, table_of
from clearwing.capture.values import is_number, type_of
from clearwing.symbolic import hint, product

_FEW_SAMPLES = 5  # For more, `random.sample` keeps a larger pool.
_FEW_DISTINCT = 64  # Past 200, a `Generator` may use another algorithm.
_FEW_OPTIONS = 4  # Of any kind, among which a branch chooses.
_FEW_ELEMENTS = 1024  # For more, NumPy shuffles in place sooner than a permutation is gathered.


def staged_draw(context: Context, generator: Any, name: str, arguments: Arguments, keywords: Keywords) -> Any:
    """The result of a generator's method, or `NotImplemented` to leave the call to the host."""
    stage = _STAGES.get((type_of(generator), name))
    if stage is None or not context.is_for_cpu:
        return NotImplemented
    try:
        inspect.signature(stage).bind(context, generator, *arguments, **keywords)
    except TypeError:
        return NotImplemented
    return stage(context, generator, *arguments, **keywords)


def _is_integer(value: Any) -> bool:
    return is_number(value) and type_of(value) in (int, np.int64, np.int32)


def _is_vector(value: Any) -> bool:
    return isinstance(value, Tracer) and value.ndim == 1


def _is_buffer(value: Any) -> bool:
    return isinstance(value, GrowingList) and not value.is_hosted


def _is_shuffled_natively(context: Context, value: Any) -> bool:
    """Whether it is a buffer. A list that the call has made, and that could be one, is captured again as one."""
    if type(value) is list and id(value) in context.sites and table_of(value) is not None:
        refuse_growth(context, value, value, "is shuffled", patience=0)
    return _is_buffer(value)


def _is_indexable(items: Any) -> bool:
    """Whether an index that is known only at run time reaches an item cheaply."""
    if type(items) in (list, tuple):
        return len(items) <= _FEW_OPTIONS or table_of(items) is not None
    return isinstance(items, range | Range) or _is_buffer(items) or (isinstance(items, Tracer) and items.ndim > 0)


def _as_vector(context: Context, items: Any) -> Any:
    """The array of a flat sequence of numbers, or else None. That of an empty one may not have NumPy's dtype."""
    if isinstance(items, GrowingList) and items.is_flat and isinstance(items.layout, Number):
        items = items.stretch(items.columns[0], items.length)
    elif isinstance(items, range | Range):
        items = context.call(np.arange, *(context.attribute(items, name) for name in ("start", "stop", "step")))
    elif type(items) in (list, tuple) and all(map(is_number, items)):
        items = context.call(np.asarray, items)
    return items if _is_vector(items) else None


# The standard library.


def _standard_choice(context: Context, generator: Any, /, seq: Any) -> Any:
    return context.call(sampling.one_of, generator, seq) if _is_indexable(seq) else NotImplemented


def _standard_sample(context: Context, generator: Any, /, population: Any, k: Any) -> Any:
    is_few = type(k) is int and 0 <= k <= _FEW_SAMPLES
    if not is_few or not _is_indexable(population) or isinstance(population, Tracer):
        return NotImplemented
    return context.call(sampling.distinct_of, generator, population, k)


def _standard_choices(context: Context, generator: Any, /, population: Any, weights: Any = None, *, k: Any = 1) -> Any:
    if not _is_integer(k) or not _is_indexable(population):
        return NotImplemented
    if weights is None:
        return context.call(sampling.several_of, generator, population, k)
    vector = _as_vector(context, weights)
    if vector is None or vector.dtype not in (np.int64, np.float64) or _holds_narrow_numbers(weights):
        return NotImplemented
    return context.call(sampling.weighted_of, generator, population, vector, k)


def _holds_narrow_numbers(weights: Any) -> bool:
    """Python adds those up in their own type, whatever an array of them all would have."""
    return type(weights) in (list, tuple) and not {*map(type_of, weights)} <= {int, float, np.int64, np.float64}


def _standard_bits(context: Context, generator: Any, k: Any, /) -> Any:
    fits = type(k) is int and 0 <= k < 64
    return call_host(context, Invoke("getrandbits"), generator, k, kind=int) if fits else NotImplemented


def _standard_shuffle(context: Context, generator: Any, /, x: Any) -> Any:
    is_native = _is_shuffled_natively(context, x) or _is_vector(x)
    return context.call(sampling.swap_items, generator, x) if is_native else NotImplemented


# NumPy.


def _choice(context: Context, generator: Any, /, a: Any, size: Any = None, replace: Any = True, p: Any = None) -> Any:
    takes_some = size is None or (type(size) is int and size > 0)  # An empty list then raises, whatever its dtype.
    if not takes_some and not (_is_integer(size) and (_is_integer(a) or _is_vector(a))):
        return NotImplemented
    if replace is not True and not (replace is False and p is None and _suits_distinct(generator, size)):
        return NotImplemented
    items, chances = a if _is_integer(a) else _as_vector(context, a), _as_vector(context, p)
    if items is None or (p is not None and (chances is None or chances.dtype.kind != "f")):
        return NotImplemented
    if chances is not p:
        chances = chances.astype(np.float64)  # Only an array of narrower floats may stray further from a sum of 1.
    return context.call(sampling.choice, generator, items, size, replace, chances)


def _suits_distinct(generator: Any, size: Any) -> bool:
    if type_of(generator) is np.random.RandomState:
        return size is not None
    return type(size) is int and 0 < size <= _FEW_DISTINCT


def _permutation(context: Context, generator: Any, /, x: Any) -> Any:
    is_native = _is_vector(x) and hint(x.dims[0]) <= _FEW_ELEMENTS
    return context.call(sampling.permuted, generator, x) if is_native else NotImplemented


def _shuffle(context: Context, generator: Any, /, x: Any) -> Any:
    if isinstance(x, Tracer) and x.ndim > 0 and x.writeable and hint(product(x.dims)) <= _FEW_ELEMENTS:
        return context.call(sampling.shuffle_array, generator, x)
    return context.call(sampling.shuffle_list, generator, x) if _is_shuffled_natively(context, x) else NotImplemented


_STAGES: dict[tuple[type | None, str], Callable[..., Any]] = {
    (random.Random, "choice"): _standard_choice,
    (random.Random, "choices"): _standard_choices,
    (random.Random, "getrandbits"): _standard_bits,
    (random.Random, "sample"): _standard_sample,
    (random.Random, "shuffle"): _standard_shuffle,
    **{
        (kind, name): stage
        for kind in (np.random.RandomState, np.random.Generator)
        for name, stage in (("choice", _choice), ("permutation", _permutation), ("shuffle", _shuffle))
    },
}


@handles(sampling.rehearse_choice)
def _rehearse_choice(context: Context, *arguments: Any) -> None:
    call_host(context, sampling.rehearse_choice, *arguments, kind=type(None))
