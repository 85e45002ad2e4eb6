"""`reshape` and `ravel`, which give a view exactly when NumPy's do."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from clearwing.array.checks import (
    Condition,
    all_of,
    allocatable,
    any_of,
    as_value,
    check,
    is_at_most,
    is_equal,
    negated,
)
from clearwing.array.convert import as_array, as_extents
from clearwing.array.layout import is_contiguous, named_order
from clearwing.array.registry import NotNative, implements, method, setter
from clearwing.array.scalars import NumpyScalar
from clearwing.array.trace import builder, current_trace
from clearwing.array.tracer import NO_TOKEN, Tracer, new_array
from clearwing.ir import ops
from clearwing.ir.graph import Value
from clearwing.ir.types import BOOL, INT64, Ref
from clearwing.support.errors import Unsupported
from clearwing.symbolic import (
    Dim,
    IndexMap,
    Shape,
    Symbol,
    at_most,
    axis,
    dense_strides,
    dot,
    floor_divide,
    free_symbols,
    hint,
    maximum,
    minimum,
    modulo,
    product,
)

Group = tuple[list[int], list[int]]
"""Axes of the old shape and of the new one that hold the same elements."""

_NEGATIVE = "an extent of a reshape is negative"
_TWO_UNKNOWNS = "can only specify one unknown dimension"


def permuted(array: Tracer, order: Sequence[int]) -> Tracer:
    return array.reindexed(IndexMap.transpose(array.dims, order))


def _reversed(array: Tracer) -> Tracer:
    return permuted(array, range(array.ndim)[::-1])


def reshape(a: Any, /, shape: Any, order: str | None = "C", *, copy: bool | None = None) -> Tracer:
    array = as_array(a)
    extents = _resolved(shape, product(array.dims))
    if order in ("K", "k"):
        raise ValueError("order 'K' is not permitted for reshaping")
    if named_order(order, 2, array) != (0, 1):
        return _reversed(_reshaped(_reversed(array), extents[::-1], copy))
    return _reshaped(array, extents, copy)


@implements(np.reshape)
def _reshape_function(a: Any, /, shape: Any, order: str | None = "C", *, copy: bool | None = None) -> Any:
    result = reshape(a, shape, order, copy=copy)
    return result[()] if isinstance(a, NumpyScalar | np.generic) and not result.dims else result


@implements(method("reshape"))
def _reshape_method(array: Any, first: Any, *others: Any, order: str | None = "C", copy: bool | None = None) -> Tracer:
    return reshape(array, (first, *others) if others else first, order, copy=copy)


@implements(setter("shape"))
def _set_shape(array: Tracer, shape: Any) -> None:
    # Any other array is the caller's own object, or is also known to code that this block does not follow.
    if array.ref.node not in builder().blocks[-1].nodes or array.ref.node.regions:
        raise Unsupported("`shape` is assigned to an array made elsewhere", advice="Use `reshape`.")
    extents = _resolved(shape, product(array.dims))
    message = "Incompatible shape for in-place modification. Use `.reshape()` to make a copy with the desired shape."
    check(_needs_no_copy(array, extents), AttributeError, message)
    view = _view(array, extents)
    array.ref, array.order = view.ref, view.order


@implements(np.ravel, method("ravel"))
def ravel(a: Any, order: str | None = "C") -> Tracer:
    """It may branch between a view and a copy at run time, so a function that only reads should `flatten`."""
    array = _in_order(as_array(a), order)
    shape = (product(array.dims),)
    contiguous = is_contiguous(array, range(array.ndim))
    if contiguous is True:
        return _view(array, shape)
    return view_or_copy(
        contiguous, lambda: builder().reshape_ref(array.ref, shape, (1,)), array, reshaped(array.read(), shape)
    )


@implements(method("flatten"))
def flatten(a: Any, order: str | None = "C") -> Tracer:
    array = _in_order(as_array(a), order)
    return new_array(reshaped(array.read(), (product(array.dims),)), None, array.dtype)


def _in_order(array: Tracer, order: str | None) -> Tracer:
    if order == "K" and array.ndim > 1 and 0 in array.ref.strides:
        raise NotNative("the order 'K' of a broadcast array is not compiled")
    return permuted(array, named_order(order, array.ndim, array))


def _resolved(wanted: Any, size: Dim) -> Shape:
    """The shape with its unknown extent worked out, after a check that it holds `size` elements."""
    extents = as_extents(wanted)
    flags = _unknown_flags(extents, are_data=isinstance(wanted, Tracer))
    given = [maximum(extent, 0) for extent in extents]
    known = product(extent + flag for extent, flag in zip(given, flags, strict=True))
    rest = floor_divide(size, known) if known != 0 else 0
    shape = tuple(extent + flag * rest for extent, flag in zip(given, flags, strict=True))
    fits = all_of(is_equal(product(shape), size), any_of(is_equal(sum(flags), 0), negated(is_equal(known, 0))))
    if fits is not True and len(flags) - flags.count(1) > 1:  # A product that has wrapped around could look right.
        allocatable(shape, BOOL)
    fields = ",".join("{}" for _ in extents)
    check(fits, ValueError, f"cannot reshape array of size {{}} into shape ({fields})", size, *extents)
    return shape


def _unknown_flags(extents: Shape, are_data: bool) -> list[Dim]:
    """1 for the extent that is negative, and 0 for the others. A flag known only at run time hinders proofs."""
    flags: list[Dim] = [int(at_most(extent, -1)) for extent in extents]
    natural = all_of(*(is_at_most(0, extent) for extent, flag in zip(extents, flags, strict=True) if not flag))
    if any(flags):
        check(all_of(natural, sum(flags) == 1), ValueError, _TWO_UNKNOWNS)
    elif natural is not True and (are_data or not current_trace().assume(as_value(natural), _NEGATIVE)):
        flags = [-minimum(maximum(extent, -1), 0) for extent in extents]
        check(is_at_most(sum(flags), 1), ValueError, _TWO_UNKNOWNS)
    return flags


def _reshaped(array: Tracer, shape: Shape, copy: bool | None) -> Tracer:
    possible = not copy and _needs_no_copy(array, shape)
    if copy is False:
        check(possible, ValueError, "Unable to avoid creating a copy while reshaping.")
    if possible is True or copy is False:
        return _view(array, shape)
    if len(shape) > 1 and (is_permuted_view := all_of(possible, _is_permuted(array))) is not False:
        if _is_typically_view(array, shape):
            NumpyScalar(as_value(possible)).concrete()  # The order of such a view can be told only from fixed sizes.
        current_trace().assume(as_value(negated(is_permuted_view)), "a reshape gives a view that is not in C order")
    return view_or_copy(possible, lambda: _view(array, shape).ref, array, reshaped(array.read(), shape))


def _is_permuted(array: Tracer) -> Condition:
    """Whether two axes of several elements each are out of C order."""
    pairs = [(outer, inner) for outer, inner in itertools.combinations(array.order, 2) if outer > inner]
    swapped = any_of(*(all_of(*(is_at_most(2, array.dims[position]) for position in pair)) for pair in pairs))
    return all_of(swapped, is_at_most(1, product(array.dims)))


def _is_typically_view(array: Tracer, shape: Shape) -> bool:
    """Whether a reshape gives a view at the sizes to be expected."""
    dims, strides, wanted = (tuple(map(hint, part)) for part in (array.dims, array.ref.strides, shape))
    return product(dims) == product(wanted) and _groups_join(dims, strides, _groups(dims, wanted))


def reshaped(tensor: Value, shape: Shape) -> Value:
    index_map = _splitting(tensor.shape, shape)
    return builder().reindex(tensor, index_map) if index_map else builder().apply(ops.Reshape(shape), tensor)


def view_or_copy(
    is_view: Condition,
    view: Callable[[], Value] | None,
    source: Tracer,
    contents: Value,
    order: Sequence[int] | None = None,
) -> Tracer:
    """A view of `source` if a condition holds at run time, and otherwise a fresh array. Both hold `contents`.

    With no `view`, it is `source` itself.
    """
    if is_view is False:
        return new_array(contents, order, source.dtype)
    if not source.writeable:
        raise NotNative("whether a result is a view or a copy is known only at run time")
    with builder().block() as first:
        shared = view() if view else source.ref
    with builder().block() as second:
        fresh = new_array(contents, order, source.dtype)
    pairs = list(zip(shared.strides, fresh.ref.strides, strict=True))
    strides = tuple(one if one == other else Symbol("stride", hint=hint(other)) for one, other in pairs)
    symbols = [stride for stride, (one, other) in zip(strides, pairs, strict=True) if one != other]
    regions = [first.finish([shared]), second.finish([fresh.ref])]
    merged = Ref(source.dtype, contents.shape, strides)
    ref = builder().emit(ops.If(), [as_value(is_view)], [merged], regions, symbols).output  # type: ignore[arg-type]
    current_trace().remember(ref, contents)
    result = Tracer(ref, True, fresh.order)
    result.token = next(current_trace().tokens) if view else _token_if(is_view, source)
    return result


def _token_if(holds: Condition, array: Tracer) -> int | Value:
    if array.token == NO_TOKEN:
        return NO_TOKEN
    return builder().elementwise("where", as_value(holds), array.traced_token, builder().constant(NO_TOKEN, INT64))


def _groups(old: Shape, new: Shape) -> list[Group]:
    """Cuts both shapes wherever they provably have as many elements behind them. Axes of one element are left out."""
    cuts = set(itertools.accumulate(old, operator.mul)) & set(itertools.accumulate(new, operator.mul))
    groups: list[Group] = [([], []) for _ in range(len(cuts) + 1)]
    for side, shape in enumerate((old, new)):
        number, size = 0, 1
        for position, extent in enumerate(shape):
            if extent != 1:
                groups[number][side].append(position)
                size = size * extent  # type: ignore[assignment]
                number = min(number + (size in cuts), len(cuts))
    return [group for group in groups if group != ([], [])]


def _splitting(old: Shape, new: Shape) -> IndexMap | None:
    """The map of a reshape that merges no axes, which is affine."""
    groups = _groups(old, new)
    if old == new:
        return IndexMap.identity(new)
    if 0 in old or any(len(sources) != 1 for sources, _ in groups):
        return None
    targets: list[Dim] = [0] * len(old)
    for (source,), parts in groups:
        targets[source] = dot(map(axis, parts), dense_strides(tuple(new[part] for part in parts)))
    return IndexMap(new, tuple(targets))


def _joins(array: Tracer, outer: int, inner: int) -> Condition:
    return is_equal(array.ref.strides[outer], array.ref.strides[inner] * array.dims[inner])


def _groups_join(dims: Shape, strides: Shape, groups: Sequence[Group]) -> bool:
    pairs = (pair for sources, _ in groups for pair in itertools.pairwise(sources))
    return all(strides[outer] == strides[inner] * dims[inner] for outer, inner in pairs)


def _needs_no_copy(array: Tracer, shape: Shape) -> Condition:
    """Each gap between neighbouring axes must fall where the new shape has a cut too."""
    dims = array.dims
    if 0 in dims or _groups_join(dims, array.ref.strides, _groups(dims, shape)):
        return True
    cuts = list(itertools.accumulate(shape, operator.mul))
    conditions = [
        any_of(
            is_equal(dims[outer], 1),
            is_equal(dims[inner], 1),
            *(negated(is_equal(between, 1)) for between in dims[outer + 1 : inner]),
            _joins(array, outer, inner),
            *(is_equal(product(dims[: outer + 1]), cut) for cut in cuts),
        )
        for outer, inner in itertools.combinations(range(array.ndim), 2)
    ]
    return any_of(all_of(*conditions), is_equal(product(dims), 0))


def _view(array: Tracer, shape: Shape) -> Tracer:
    """A reshape that is known to need no copy."""
    if index_map := _splitting(array.dims, shape):
        return array.reindexed(index_map)
    if 0 in array.dims:
        return Tracer(builder().reshape_ref(array.ref, shape, dense_strides(shape)), array.writeable, range(len(shape)))
    groups = _groups(array.dims, shape)
    if not _groups_join(array.dims, array.ref.strides, groups):
        strides = tuple(_offset(array, step) for step in dense_strides(shape))
        return Tracer(builder().reshape_ref(array.ref, shape, strides), array.writeable, range(len(shape)))
    paces = dict.fromkeys(range(len(shape)), 0)
    steps: list[Dim] = [0] * len(shape)
    for sources, parts in groups:
        for part, step in zip(parts, dense_strides(tuple(shape[part] for part in parts)), strict=True):
            if sources:
                steps[part], paces[part] = step * array.ref.strides[sources[-1]], array.order.index(sources[-1])
    order = sorted(paces, key=paces.__getitem__) if free_symbols(*steps) else None
    return Tracer(builder().reshape_ref(array.ref, shape, tuple(steps)), array.writeable, order)


def unravelled(position: Dim, shape: Shape) -> list[Dim]:
    """The index of the element at a position in C order."""
    steps = dense_strides(shape)
    return [modulo(floor_divide(position, step), extent) for step, extent in zip(steps, shape, strict=True)]


def _offset(array: Tracer, position: Dim) -> Dim:
    return dot(unravelled(position, array.dims), array.ref.strides)
