"""The functions of the `Call` nodes that only kernels and device functions make. Back ends supply them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from clearwing.ir.graph import Graph
from clearwing.support.frozen import frozen


@frozen
class Intrinsic:
    @property
    def __name__(self) -> str:
        return type(self).__qualname__.lower()

    def __call__(self, *inputs: Any) -> Any:
        raise RuntimeError(f"`{self.__name__}` has a meaning only in a kernel")


@frozen
class Launch(Intrinsic):
    """`(*refs) -> ()`: starts a kernel. The refs are the memory that a work-group shares.

    The node's symbols are the work-item's ids, each of which ranges over its bounds. If the launch is `grouped`, the
    first half of them number the work-group and the second half the item within it.
    """

    grouped: bool

    @property
    def __name__(self) -> str:
        return "launch_groups" if self.grouped else "launch"


@frozen
class Barrier(Intrinsic):
    """`() -> ()`: waits for the whole work-group, whose earlier writes are then visible."""


@frozen
class Fence(Intrinsic):
    """`() -> ()`: no access to memory moves across it."""

    def __call__(self, *inputs: Any) -> None:
        """Host calls are in order already."""


UPDATES: dict[str, Callable[[Any, Any], Any]] = {
    "exchange": lambda old, new: new,
    "add": np.add,
    "subtract": np.subtract,
    "fmin": np.fmin,
    "fmax": np.fmax,
    "bitwise_and": np.bitwise_and,
    "bitwise_or": np.bitwise_or,
    "bitwise_xor": np.bitwise_xor,
}


@frozen
class Atomic(Intrinsic):
    """`(ref with no axes, *scalars) -> what it held`: one of `UPDATES`, `load` or `compare_exchange`.

    The last takes `(expected, desired)`, compares bits, and has a second output that says whether it stored.
    """

    operation: str

    @property
    def __name__(self) -> str:
        return f"atomic_{self.operation}"

    def __call__(self, *inputs: Any) -> Any:
        cell, *operands = inputs
        old = cell[()]
        if self.operation == "compare_exchange":
            if matches := old.tobytes() == operands[0].tobytes():
                cell[()] = operands[1]
            return old, np.bool_(matches)
        if self.operation != "load":
            cell[()] = UPDATES[self.operation](old, *operands)
        return old


@frozen(eq=False)
class Subroutine(Intrinsic):
    """`(*parameters, *symbols) -> results` of a device function, which writes the parameters at `written`."""

    graph: Graph
    written: frozenset[int]
    debug: bool = False

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    @property
    def __name__(self) -> str:
        return self.graph.name
