"""Broadcasting, for extents that may be known only at run time."""

from __future__ import annotations

from collections.abc import Sequence

from clearwing.array.checks import Condition, all_of, any_of, as_value, check, differ, is_equal, shape_template
from clearwing.array.trace import builder
from clearwing.ir.graph import Value
from clearwing.symbolic import Dim, Expr, IndexMap, Shape, Symbol, axis, hint, interval, minimum

MISMATCH = "operands could not be broadcast together with shapes "


def broadcast_shapes(shapes: Sequence[Shape], error: type[Exception] = ValueError, message: str = MISMATCH) -> Shape:
    """The common shape, after a check that there is one."""
    distinct = {shape for shape in shapes if shape}
    if len(distinct) <= 1:
        return next(iter(distinct), ())
    rank = max(map(len, shapes))
    result: list[Dim] = [1] * rank
    conditions: list[Condition] = []
    for shape in shapes:
        for position, extent in enumerate(shape, rank - len(shape)):
            known = result[position]
            if known == 1:
                result[position] = extent
            elif extent not in (known, 1):
                conditions.append(any_of(is_equal(known, extent), is_equal(known, 1), is_equal(extent, 1)))
                result[position] = _common_extent(known, extent)
    extents = [extent for shape in shapes for extent in shape]
    check(all_of(*conditions), error, message + "".join(shape_template(shape) + " " for shape in shapes), *extents)
    return tuple(result)


def _common_extent(left: Dim, right: Dim) -> Dim:
    for extent in sorted((left, right), key=lambda extent: isinstance(extent, Expr)):
        if differ(extent, 1):
            return extent
    chosen = builder().elementwise("where", as_value(is_equal(left, 1)), builder().index(right), builder().index(left))
    (low, high), (least, most) = interval(left), interval(right)
    return builder().bind(chosen, Symbol("n", max(min(low, least), 0), max(high, most), max(hint(left), hint(right))))


def require_broadcast(source: Shape, shape: Shape, message: str) -> None:
    """Checks that `source` stretches to `shape`. The message has a field for each of the two."""
    if source and source != shape:
        pairs = zip(reversed(source), reversed(shape), strict=False)
        fits = all_of(*(old == new or any_of(is_equal(old, new), is_equal(old, 1)) for old, new in pairs))
        message = message.format(shape_template(source), shape_template(shape))
        check(len(source) <= len(shape) and fits, ValueError, message, *source, *shape)


def stretching(source: Shape, shape: Shape) -> IndexMap:
    """The map that broadcasts `source` to `shape`, where each extent is known to be equal or 1."""
    extra = len(shape) - len(source)
    return IndexMap(
        shape,
        tuple(
            axis(position) * (1 if extent == shape[position] else minimum(extent - 1, 1) if extent != 0 else 1)
            for position, extent in enumerate(source, extra)
        ),
    )


def stretch(value: Value, shape: Shape) -> Value:
    return value if value.shape == shape else builder().reindex(value, stretching(value.shape, shape))


def stretch_operand(value: Value, shape: Shape) -> Value:
    """As `stretch`, but leaves a scalar, which elementwise operations take as it is."""
    return stretch(value, shape) if value.shape else value


def assigned(value: Value, shape: Shape, message: str) -> Value:
    """A tensor that broadcasts to `shape` by the rule of assignment, which first drops leading axes of one element."""
    extra = len(value.shape) - len(shape)
    if extra > 0:
        require_broadcast(value.shape, (1,) * extra + shape, message)
        kept = value.shape[extra:]
        return builder().reindex(value, IndexMap(kept, (0,) * extra + IndexMap.identity(kept).targets))
    require_broadcast(value.shape, shape, message)
    return value
