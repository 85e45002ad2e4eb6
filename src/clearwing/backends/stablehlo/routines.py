"""The host calls that have a StableHLO form. Any other is refused, since a module cannot call Python."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from clearwing.backends.stablehlo import tensors
from clearwing.backends.stablehlo.elementwise import cast
from clearwing.backends.stablehlo.extents import Extents, is_fixed
from clearwing.backends.stablehlo.fourier import FOURIER
from clearwing.backends.stablehlo.linalg import ALGEBRA, Algebra
from clearwing.backends.stablehlo.sorting import SORTING
from clearwing.backends.stablehlo.terms import Term
from clearwing.ir import ops
from clearwing.ir.graph import Node
from clearwing.support.errors import Unsupported


def require_routine(call: ops.Call) -> None:
    if call.effects or not any(call.function is known for known in (*SORTING, *FOURIER, *ALGEBRA)):
        raise Unsupported(
            f"`{_name(call)}` has to run in Python, which a StableHLO module cannot call",
            advice="Move the call outside the function, or use the native back end.",
        )


def lower_routine(node: Node, operands: Sequence[Term], extents: Extents, algebra: Algebra) -> list[Term]:
    """The outputs of a call that `require_routine` has accepted."""
    assert isinstance(node.op, ops.Call)
    function, shape = node.op.function, node.inputs[0].shape
    lower: Callable[..., list[Term]]
    if function in SORTING:
        lower = functools.partial(SORTING[function], extents.valid(shape), algebra.require)
    elif all(is_fixed(value.shape) for value in (*node.inputs, *node.outputs)):
        lower = FOURIER.get(function) or functools.partial(ALGEBRA[function], algebra)
    else:
        raise Unsupported(
            f"`{_name(node.op)}` is given an array whose size depends on the data, and XLA needs fixed shapes"
        )
    results = replace(node.op, function=lower).invoke(operands)
    pairs = zip(results, node.outputs, strict=True)
    return [tensors.reshape(cast(term, output.dtype), extents.sizes(output.shape)) for term, output in pairs]


def _name(call: ops.Call) -> Any:
    return getattr(call.function, "__name__", type(call.function).__name__)
