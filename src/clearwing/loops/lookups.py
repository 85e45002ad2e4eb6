"""Says which tables are small enough for a vector to look up in registers."""

from __future__ import annotations

from clearwing.loops.arrays import Array
from clearwing.symbolic import dense_strides

_LEAST_VECTOR_BYTES = 64  # Narrower instruction sets cannot permute two registers as one.
_MOST_REGISTERS = 8


def lookup_cost(array: Array, lanes: int, vector_bytes: int) -> int | None:
    """That of an element for each lane, unless they must be gathered."""
    size, itemsize = array.fixed_size, array.dtype.itemsize
    if vector_bytes < _LEAST_VECTOR_BYTES or not size or size > 256**itemsize or array.dtype.kind == "c":
        return None
    if array.per_lane or array.root.may_be_absent or array.strides != dense_strides(array.shape, array.order):
        return None
    registers = -(-size * itemsize // vector_bytes)
    if registers > min(_MOST_REGISTERS, lanes) or lanes.bit_count() > 1:
        return None
    return (registers + 1) * -(-lanes * itemsize // vector_bytes)
