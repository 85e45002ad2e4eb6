"""StableHLO's structural ops as functions on terms: slices, gathers, reductions, products and control flow."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Sequence

from clearwing.backends.stablehlo.terms import Block, Kind, Sizes, Term, aligned, broadcast, integers
from clearwing.ir.types import BOOL

Combine = Callable[[Term, Term], Term]
Step = Callable[..., Sequence[Term]]


def replaced(sizes: Sizes, axis: int, size: int) -> Sizes:
    return (*sizes[:axis], size, *sizes[axis + 1 :])


def _listed(**lists: Iterable[int]) -> str:
    return ", ".join(f"{name} = {numbers}" for name, given in lists.items() if (numbers := list(given)))


# Layout


def reshape(x: Term, shape: Sizes) -> Term:
    return x if x.shape == shape else x.derive("reshape", shape)


def flatten(x: Term, axes: int | None = None) -> Term:
    """`x` with its first `axes`, or all, as one."""
    axes = x.rank if axes is None else axes
    return reshape(x, (math.prod(x.shape[:axes]), *x.shape[axes:]))


def transpose(x: Term, order: Sequence[int]) -> Term:
    if list(order) == sorted(order):
        return x
    return x.derive("transpose", [x.shape[k] for k in order], integers("permutation", order))


def move_axis(x: Term, source: int, target: int) -> Term:
    order = [k for k in range(x.rank) if k != source % x.rank]
    order.insert(target % x.rank, source % x.rank)
    return transpose(x, order)


def reverse(x: Term, axes: Sequence[int]) -> Term:
    return x.derive("reverse", x.shape, integers("dimensions", axes)) if axes else x


def concatenate(parts: Sequence[Term], axis: int) -> Term:
    first, *others = [part for part in parts if part.shape[axis]] or parts[:1]
    shape = replaced(first.shape, axis, sum(part.shape[axis] for part in parts))
    return first.derive("concatenate", shape, f"dimension = {axis} : i64", *others) if others else first


def sliced(x: Term, ranges: Sequence[range]) -> Term:
    """A static slice, by an ascending range for each axis."""
    shape = tuple(map(len, ranges))
    if shape == x.shape:
        return x
    starts = integers("start_indices", [chosen.start for chosen in ranges])
    limits = integers("limit_indices", [chosen[-1] + 1 if chosen else chosen.start for chosen in ranges])
    return x.derive("slice", shape, f"{starts}, {limits}, {integers('strides', [chosen.step for chosen in ranges])}")


def along(x: Term, axis: int, chosen: range) -> Term:
    return sliced(x, [chosen if k == axis else range(size) for k, size in enumerate(x.shape)])


def fit(x: Term, shape: Sizes) -> Term:
    """`x` cut, or padded with zeros, at the end of each axis."""
    x = sliced(x, [range(min(sizes)) for sizes in zip(x.shape, shape, strict=True)])
    if x.shape == shape:
        return x
    none, high = [0] * x.rank, [wanted - size for size, wanted in zip(x.shape, shape, strict=True)]
    padding = map(integers, ("edge_padding_low", "edge_padding_high", "interior_padding"), (none, high, none))
    return x.derive("pad", shape, ", ".join(padding), x.code.constant(0, x.dtype))


def window(x: Term, starts: Sequence[Term | int], sizes: Sizes) -> Term:
    """A box of `x`, which is moved inside if it sticks out."""
    fixed = [start for start in starts if isinstance(start, int)]
    if len(fixed) < len(starts):
        return x.derive("dynamic_slice", sizes, integers("slice_sizes", sizes), *_indices(x, starts))
    inside = [max(0, min(start, whole - size)) for start, whole, size in zip(fixed, x.shape, sizes, strict=True)]
    return sliced(x, [range(start, start + size) for start, size in zip(inside, sizes, strict=True)])


def with_window(x: Term, starts: Sequence[Term | int], patch: Term) -> Term:
    if patch.shape == x.shape or 0 in patch.shape:
        return patch if patch.shape == x.shape else x
    return x.derive("dynamic_update_slice", x.shape, "", patch, *_indices(x, starts))


def _indices(x: Term, starts: Sequence[Term | int]) -> list[Term]:
    return [start if isinstance(start, Term) else x.code.constant(start) for start in starts]


def item(x: Term, index: Term | int, axis: int = 0) -> Term:
    """`x` at one index of an axis, which stays with a size of 1."""
    return window(x, [index if k == axis else 0 for k in range(x.rank)], replaced(x.shape, axis, 1))


def with_item(x: Term, index: Term | int, patch: Term, axis: int = 0) -> Term:
    starts = [index if k == axis else 0 for k in range(x.rank)]
    return with_window(x, starts, reshape(patch, replaced(x.shape, axis, 1)))


# Indexing by tensors


def _stacked(indices: Sequence[Term]) -> Term:
    return concatenate([reshape(index, (*index.shape, 1)) for index in aligned(*indices)], _rank_of(indices))


def _rank_of(indices: Sequence[Term]) -> int:
    return max(index.rank for index in indices)


def gather(x: Term, indices: Sequence[Term], first: int = 0) -> Term:
    """`x` indexed on consecutive axes from `first`. Indices are clamped."""
    stacked, rank, last = _stacked(indices), _rank_of(indices), first + len(indices)
    shape = (*x.shape[:first], *stacked.shape[:-1], *x.shape[last:])
    if 0 in x.shape or 0 in shape:
        return x.code.full(shape, 0, x.dtype)
    numbers = _listed(
        offset_dims=[*range(first), *range(first + rank, len(shape))],
        collapsed_slice_dims=range(first, last),
        start_index_map=range(first, last),
    )
    sizes = integers("slice_sizes", [1 if first <= k < last else size for k, size in enumerate(x.shape)])
    attributes = f"dimension_numbers = #stablehlo.gather<{numbers}, index_vector_dim = {rank}>, {sizes}"
    return x.derive("gather", shape, attributes, stacked)


def scatter(x: Term, indices: Sequence[Term], values: Term, combine: Combine = lambda old, new: new) -> Term:
    """`x` with `values` combined into its leading axes, in no set order. Indices out of range are skipped."""
    if 0 in x.shape or 0 in values.shape:
        return x
    rank = _rank_of(indices)
    numbers = _listed(
        update_window_dims=range(rank, values.rank),
        inserted_window_dims=range(len(indices)),
        scatter_dims_to_operand_dims=range(len(indices)),
    )
    attribute = f"scatter_dimension_numbers = #stablehlo.scatter<{numbers}, index_vector_dim = {rank}>"
    return x.code.emit("scatter", [x, _stacked(indices), values], [x.kind], attribute, [_combiner(x, combine)])[0]


# Reductions


def _combiner(x: Term, combine: Combine) -> Block:
    return x.code.block([Kind(x.dtype)] * 2, lambda left, right: [combine(left, right)], isolated=True)


def reduce_together(xs: Sequence[Term], initial: Sequence[Term], axes: Sequence[int], combine: Step) -> Sequence[Term]:
    """Reduces tensors of one shape. `combine` takes an element of each, and then another of each."""
    code, shape = xs[0].code, tuple(size for k, size in enumerate(xs[0].shape) if k not in axes)
    if 0 in xs[0].shape:
        return [broadcast(start, shape) for start in initial]
    body = code.block([start.kind for start in initial] * 2, combine, isolated=True)
    return code.emit(
        "reduce", [*xs, *initial], [Kind(x.dtype, shape) for x in xs], integers("dimensions", axes), [body]
    )


def reduce(x: Term, initial: object, axes: Sequence[int], combine: Combine) -> Term:
    if not axes:
        return x
    return reduce_together([x], [x.code.constant(initial, x.dtype)], axes, lambda a, b: [combine(a, b)])[0]


def total(x: Term, axes: Sequence[int] | None = None) -> Term:
    """The sum, or for booleans whether any is true."""
    return reduce(x, 0, range(x.rank) if axes is None else axes, operator.or_ if x.dtype == BOOL else operator.add)


def accumulate(x: Term, initial: object, axis: int, combine: Combine) -> Term:
    """The running reduction by an associative function."""
    size = x.shape[axis]
    if size <= 1 or 0 in x.shape:
        return x
    padding = [[size - 1 if k == axis else 0, 0] for k in range(x.rank)]
    sizes = integers("window_dimensions", replaced((1,) * x.rank, axis, size))
    attributes = f"padding = dense<{padding}> : tensor<{x.rank}x2xi64>, {sizes}"
    operands = [x, x.code.constant(initial, x.dtype)]
    return x.code.emit("reduce_window", operands, [x.kind], attributes, [_combiner(x, combine)])[0]


def dot(left: Term, right: Term, summed: Sequence[tuple[int, int]], batch: Sequence[tuple[int, int]] = ()) -> Term:
    """A product over pairs of axes. The result has the batch axes, the left's others, and then the right's."""
    shape = [left.shape[k] for k, _ in batch]
    for side, x in enumerate((left, right)):
        shape += [size for k, size in enumerate(x.shape) if all(pair[side] != k for pair in (*summed, *batch))]
    if 0 in left.shape or 0 in right.shape:
        return left.code.full(tuple(shape), 0, left.dtype)
    numbers = _listed(
        lhs_batching_dimensions=[k for k, _ in batch],
        rhs_batching_dimensions=[k for _, k in batch],
        lhs_contracting_dimensions=[k for k, _ in summed],
        rhs_contracting_dimensions=[k for _, k in summed],
    )
    precision = "[#stablehlo<precision HIGHEST>, #stablehlo<precision HIGHEST>]"  # GPUs round float32 otherwise.
    attributes = f"dot_dimension_numbers = #stablehlo.dot<{numbers}>, precision_config = {precision}"
    return left.derive("dot_general", shape, attributes, right)


def sort(xs: Sequence[Term], axis: int, before: Callable[[Sequence[Term], Sequence[Term]], Term]) -> Sequence[Term]:
    """Sorts tensors of one shape together, stably. `before` compares an element of each with another of each."""
    code, kinds = xs[0].code, [Kind(x.dtype) for x in xs for _ in range(2)]
    body = code.block(kinds, lambda *pairs: [before(pairs[::2], pairs[1::2])], isolated=True)
    return code.emit("sort", xs, [x.kind for x in xs], f"dimension = {axis} : i64, is_stable = true", [body])


# Control flow


def loop(test: Callable[..., Term], step: Step, initial: Sequence[Term]) -> list[Term]:
    """A `while`, which carries only the terms that `step` changes."""
    code = initial[0].code
    body = code.block([term.kind for term in initial], step)
    carried = [k for k, result in enumerate(body.results) if result not in (body.parameters[k], initial[k])]
    for k in set(range(len(initial))) - set(carried):
        body.parameters[k].alias = initial[k]
    body.parameters, body.results = [body.parameters[k] for k in carried], [body.results[k] for k in carried]

    def completed(changed: Sequence[Term]) -> list[Term]:
        by_position = dict(zip(carried, changed, strict=True))
        return [by_position.get(k, term) for k, term in enumerate(initial)]

    kinds = [initial[k].kind for k in carried]
    condition = code.block(kinds, lambda *changed: [test(*completed(changed))])
    return completed(code.emit("while", [initial[k] for k in carried], kinds, "", [condition, body]))


def repeat(count: int, step: Step, initial: Sequence[Term]) -> list[Term]:
    """Replaces the terms with `step(index, *terms)`, for each index below `count`."""
    start = initial[0].code.constant(0)
    return loop(lambda k, *_: k < count, lambda k, *state: [k + 1, *step(k, *state)], [start, *initial])[1:]


def choose(selector: Term, branches: Sequence[Step]) -> list[Term]:
    """An `if` on a boolean, or a `case` on an `int32`, which gives only the terms on which the branches differ."""
    blocks = [selector.code.block([], branch) for branch in branches]
    results = list(blocks[0].results)
    merged = [k for k, term in enumerate(results) if any(block.results[k] is not term for block in blocks)]
    for block in blocks:
        block.results = [block.results[k] for k in merged]
    name, kinds = "if" if selector.dtype == BOOL else "case", [results[k].kind for k in merged]
    for k, term in zip(merged, selector.code.emit(name, [selector], kinds, "", blocks), strict=True):
        results[k] = term
    return results
