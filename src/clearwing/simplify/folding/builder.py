"""The builder that tries the rules, and the table of them.

A rule takes the builder, an op and its operands, and gives an equal value of the same type, or None.
"""

from __future__ import annotations

from collections.abc import Callable

from clearwing.ir import ops
from clearwing.ir.builder import Builder
from clearwing.ir.graph import Value
from clearwing.simplify.folding import arithmetic, broadcasts, constants, integers, layout, reductions
from clearwing.symbolic import Shape

_RULES: dict[type[ops.Op], tuple[Callable[..., Value | None], ...]] = {
    ops.Constant: (broadcasts.uniform_constant,),
    ops.Iota: (broadcasts.uniform_iota,),
    ops.Elementwise: (
        integers.on_indices,
        integers.within_bounds,
        integers.on_extremes,
        broadcasts.before_broadcasting,
        constants.of_constants,
        arithmetic.identities,
    ),
    ops.Cast: (broadcasts.before_broadcasting, constants.of_constants, arithmetic.cast_of_cast),
    ops.Reindex: (
        layout.needless_stretch,
        layout.part_of_constant,
        layout.part_of_update,
        layout.part_of_concatenation,
    ),
    ops.Reshape: (layout.reshape,),
    ops.Reinterpret: (layout.reinterpret,),
    ops.Concatenate: (layout.concatenate,),
    ops.Update: (layout.update,),
    ops.Gather: (layout.gather, layout.gather_in_stretches),
    ops.Reduce: (
        constants.of_constants,
        reductions.of_reshape,
        reductions.of_broadcast,
        reductions.of_widened,
        reductions.of_small_integers,
    ),
    ops.Scan: (constants.of_constants,),
    ops.Contract: (reductions.product_of_reshapes,),
}


class FoldingBuilder(Builder):
    def apply(self, op: ops.Op, *inputs: Value) -> Value:
        for rule in _RULES.get(type(op), ()):
            folded = rule(self, op, *inputs)
            if folded is not None:
                return folded
        return super().apply(op, *inputs)

    def reshape_ref(self, ref: Value, shape: Shape, strides: Shape) -> Value:
        if isinstance(ref.op, ops.Reshape):
            ref = ref.operands[0]
        view = layout.with_unit_axes(self, ref, shape)
        # Within a branch, strides may be equal for a reason that their expressions do not show.
        if view and all(n == 1 or a == b for n, a, b in zip(shape, view.strides, strides, strict=True)):
            return view
        return super().reshape_ref(ref, shape, strides)
