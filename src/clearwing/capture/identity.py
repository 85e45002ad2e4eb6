"""Tells an array from a view of the whole of it, which has the same memory but is another object.

A result that comes out of a branch or a loop is taken for the array that it covers, unless it is marked here.
"""

from __future__ import annotations

from clearwing.array.checks import differ
from clearwing.array.reads import root_of
from clearwing.array.tracer import Tracer
from clearwing.capture.boundary import Tagged
from clearwing.capture.context import Context
from clearwing.ir import ops
from clearwing.ir.graph import Value
from clearwing.ir.types import dims_of
from clearwing.symbolic import IndexMap


def as_view(context: Context, array: Tracer) -> Tracer:
    """A view of the whole array, with a node that the builder does not fold away."""
    view = context.builder.emit(ops.Reindex(IndexMap.identity(array.dims)), [array.ref], [array.ref.type])
    return Tracer(view.output, array.writeable, array.order)


def is_whole_view(context: Context, ref: Value) -> bool | Value:
    """Whether a ref is a view that could be taken for its base: known now, or as a boolean scalar."""
    root = root_of(ref)
    if root is ref:
        return context.whole_views.get(ref, False)
    if not context.is_for_cpu or (ref.dtype, len(ref.shape)) != (root.dtype, len(root.shape)):
        return False
    compared = len(ref.shape) if 1 in ref.shape else None  # The stride of an axis of one element means nothing.
    return not any(map(differ, dims_of(ref.type)[:compared], dims_of(root.type)))


def as_result(context: Context, array: Tracer) -> Tracer | Tagged:
    is_view = context.whole_views.get(array.ref, False)
    if is_view is False:
        return array
    view = context.boundary.view_objects.stand_in(as_view(context, array), array.ref)
    if is_view is True:
        return view
    del context.whole_views[array.ref]
    return Tagged(is_view, (Tracer(array.ref, array.writeable, array.order), view))
