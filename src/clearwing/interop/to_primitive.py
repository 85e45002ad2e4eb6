"""A call on JAX's arrays or tracers, as one primitive whose lowering is the function's own module."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np

from clearwing.backends.stablehlo import standalone_module
from clearwing.driver.backends.xla_bridge import Embedded
from clearwing.driver.reporting import reporting
from clearwing.interop.closed import Closed, close, distinct_copy
from clearwing.ir import ops
from clearwing.ir.types import DType
from clearwing.support.errors import GuardFailed, Unsupported


def call(fn: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    leaves, structure = jax.tree.flatten((tuple(args), dict(kwargs)))
    operands = {k: jax.numpy.asarray(leaf) for k, leaf in enumerate(leaves) if isinstance(leaf, jax.Array | np.ndarray)}
    stand_ins = {k: _stand_in(operand) for k, operand in operands.items()}
    blank_args, blank_kwargs = structure.unflatten([stand_ins.get(k, leaf) for k, leaf in enumerate(leaves)])
    with reporting(fn):
        closed = close(fn, blank_args, blank_kwargs, list(stand_ins.values()), jax.tree.leaves)
        _refuse_what_jax_cannot_do(closed)
        exchanged: dict[DType, DType] = {dtype: jax.dtypes.canonicalize_dtype(dtype) for dtype in _WIDE}
        make = partial(standalone_module, closed.graph, closed.constants, exchanged=exchanged)
        has_routines = any(isinstance(node.op, ops.Call) for node in closed.graph.body.walk())
        program = Embedded(make(), make if has_routines else None)
    return jax.tree.structure(closed.result).unflatten(program(*operands.values()))


_WIDE = tuple(map(np.dtype, ("int64", "uint64", "float64", "complex128")))
"""The dtypes that JAX narrows unless its 64-bit types are on."""


def _stand_in(operand: Any) -> Any:
    """A float that JAX has made of Python's is Python's again, so that it does not widen what it meets."""
    blank = np.zeros(operand.shape, operand.dtype)
    if operand.shape or blank.dtype.kind == "b":
        return blank
    is_python = jax.typeof(operand).weak_type and blank.dtype.kind in "fc"
    return distinct_copy(blank.item() if is_python else blank[()])


def _refuse_what_jax_cannot_do(closed: Closed) -> None:
    for name, span in closed.written.values():
        reason = f"it writes to the argument `{name}`, and JAX's arrays cannot change"
        raise Unsupported(reason, span, f"Write to `{name}.copy()`, and return that.")
    for node in closed.graph.body.walk():
        if isinstance(node.op, ops.Check) and node.op.error is GuardFailed:
            reason = "it needs a value here while compiling, and JAX has only shapes then"
            raise Unsupported(reason, node.span, "Make the argument that it comes from static.")
