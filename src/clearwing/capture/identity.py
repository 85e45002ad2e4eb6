"""Keeps views apart as objects, which their memory alone cannot: `x`, `x[:]` and another `x[:]` are three."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial

from clearwing.array.tracer import Tracer
from clearwing.capture.context import Context
from clearwing.ir import ops
from clearwing.ir.graph import Value
from clearwing.ir.types import INT64
from clearwing.symbolic import IndexMap


def as_view(context: Context, array: Tracer) -> Tracer:
    """A view of the whole array, with a node that the builder does not fold away."""
    view = context.builder.emit(ops.Reindex(IndexMap.identity(array.dims)), [array.ref], [array.ref.type])
    return Tracer(view.output, array.writeable, array.order)


def renew_tokens(context: Context, carried: Iterable[Tracer]) -> None:
    """Starts a loop's body. Every trip gives out the same tokens, so the views of earlier trips get others.

    Those are the views whose tokens are yet to be given out here. Two that had one token go on sharing one.
    """
    apply, constant = context.builder.elementwise, partial(context.builder.constant, dtype=INT64)
    first = constant(next(context.tokens))
    renewed: list[tuple[Value, Value]] = []
    for array in carried:
        old = array.traced_token
        new = apply("where", apply("greater", old, first), constant(next(context.tokens)), old)
        for other, others_new in renewed:
            new = apply("where", apply("equal", old, other), others_new, new)
        renewed.append((old, new))
        array.token = new
