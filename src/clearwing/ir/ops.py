"""The operations of the graph IR. An op holds a node's attributes, and its docstring is its meaning.

Tensors are pure values. Buffers are reached through refs, by reads and writes whose order is that of
their region. Nothing here checks its operands at run time: the tracer puts a `Check` first. So a node
may always move later, but may move above a `Check`, or out of its region, only if that cannot make it
index out of range.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import field
from typing import Any, ClassVar

import numpy as np

from clearwing.ir.types import DType
from clearwing.support.frozen import frozen
from clearwing.symbolic import Dim, IndexMap, Shape, Symbol


@frozen(slots=True)
class Op:
    pure: ClassVar[bool] = True  # Its results depend on its inputs alone, and it can be shared or dropped.


# Tensors


@frozen(slots=True)
class Constant(Op):
    """`() -> tensor`, from its bytes in C order."""

    dtype: DType
    shape: tuple[int, ...]
    data: bytes

    @property
    def array(self) -> np.ndarray[Any, Any]:
        return np.frombuffer(self.data, self.dtype).reshape(self.shape)


@frozen(slots=True)
class Iota(Op):
    """`() -> int64 tensor` that holds the map's one target. With no axes, it makes a scalar of a `Dim`."""

    map: IndexMap


@frozen(slots=True)
class Bind(Op):
    """`(int64 scalar) -> ()`: defines the node's one symbol as the scalar, so that a `Dim` can use it."""


@frozen(slots=True)
class Elementwise(Op):
    """`(*tensors) -> tensor`: a row of `PRIMITIVES`. Each operand has the result's shape or is a scalar."""

    name: str


@frozen(slots=True)
class Cast(Op):
    """`(tensor) -> tensor`, as `astype` does."""

    dtype: DType


@frozen(slots=True)
class Reindex(Op):
    """`(tensor) -> tensor` or `(ref) -> ref`: `out[i] = x[map(i)]`. The map of a ref is strided."""

    map: IndexMap


@frozen(slots=True)
class Reshape(Op):
    """`(tensor) -> tensor` or `(ref) -> ref`, in C order. A ref's result type has strides that need no copy."""

    shape: Shape


@frozen(slots=True)
class Reinterpret(Op):
    """`(tensor) -> tensor` or `(ref) -> ref`: the same bytes as another dtype.

    A narrower dtype adds a last axis, and a wider one removes a last axis, which in a ref is dense.
    """

    dtype: DType


VIEWS = (Reindex, Reshape, Reinterpret)
"""The ops that make one ref of another."""


@frozen(slots=True)
class Concatenate(Op):
    """`(*tensors) -> tensor`."""

    axis: int


@frozen(slots=True)
class Update(Op):
    """`(base, patch) -> tensor`: a copy of `base` with `out[map(i)] = patch[i]`.

    Each target is free of axes, or is plus or minus one axis and an offset. Each axis longer than 1
    is in some target.
    """

    map: IndexMap


@frozen(slots=True)
class Gather(Op):
    """`(x, *indices) -> tensor`: `x[indices]`, for `int64` tensors of one shape on the leading axes.

    Negative indices count from the end. One that is out of range gives some value, without fault.
    """


@frozen(slots=True)
class Reduce(Op):
    """`(tensor) -> tensor` without the sorted `axes`, by one of `COMBINERS`, in the operand's dtype."""

    combiner: str
    axes: tuple[int, ...]


@frozen(slots=True)
class ArgReduce(Op):
    """`(tensor) -> int64 tensor`: where along `axis` the first NaN, or else the first extreme, is. 0 if empty."""

    combiner: str  # "maximum" or "minimum"
    axis: int


@frozen(slots=True)
class Scan(Op):
    """`(tensor) -> tensor`: as `ufunc.accumulate` for a binary primitive, strictly from left to right."""

    combiner: str
    axis: int


@frozen(slots=True)
class Contract(Op):
    """`(*tensors) -> tensor` of one dtype: `einsum`, with integers as labels.

    No operand repeats a label, and a label has one extent.
    """

    operands: tuple[tuple[int, ...], ...]
    result: tuple[int, ...]


@frozen(slots=True)
class Compress(Op):
    """`(x, mask) -> tensor`: `x[mask]`, for a mask on the leading axes with `count` true elements."""

    count: Dim


@frozen(slots=True)
class Expand(Op):
    """`(x, mask) -> tensor`: the inverse of `Compress`, with any value where the mask is false."""


@frozen(slots=True)
class Undefined(Op):
    """`() -> scalar, ref or object` that no running code reads: what a path gives for a name it never bound."""


# Buffers


@frozen(slots=True)
class Allocate(Op):
    """`() -> ref` or `(tensor) -> ref`: a fresh dense buffer, unset or holding the tensor."""

    pure = False
    order: tuple[int, ...]  # Axes from the slowest to the fastest.


@frozen(slots=True)
class Read(Op):
    """`(ref) -> tensor`: the contents now, which later writes do not change."""

    pure = False


@frozen(slots=True)
class Write(Op):
    """`(ref, tensor) -> ()`, of the same shape and dtype."""

    pure = False


@frozen(slots=True)
class Scatter(Op):
    """`(ref, tensor, *indices) -> ()`: `ref[indices] = tensor`, or `ufunc.at` for a binary primitive.

    Indices are as in `Gather`, but known to be in range. Elements are written in C order, unless they are
    the terms of sums and may come in `any_order`.
    """

    pure = False
    combiner: str | None = None
    any_order: bool = False


# Effects


@frozen(slots=True)
class Check(Op):
    """`(bool scalar, *scalars) -> ()`: if false, raises `error(message.format(*scalars))`."""

    pure = False
    error: type[BaseException]
    message: str


@frozen(slots=True)
class Operand:
    """Stands for an input of a `Call` among its arguments. With `python`, a scalar goes as `item()`."""

    position: int
    python: bool = False


@frozen(slots=True, eq=False)
class Call(Op):
    """`(*values) -> values`: calls a Python function, in order, and may raise what that raises.

    `Operand`s may be nested in tuples, lists, dicts and slices. A ref goes as an array that shares its
    memory, a scalar as a NumPy scalar, and any other tensor as an array that the callee must not keep or
    change. The function returns its one output, or a sequence of them if `unpacks`. The node's symbols
    stand for extents and strides of the outputs.

    With no `effects` the function uses only its arguments, writes nothing and returns nothing that
    shares their memory. Back ends know such routines (`np.linalg.solve`, `np.sort`) by identity, and
    may supply their own. With `effects`, it may write or alias any buffer that a call was ever given.

    It is `early` if the caller has seen no effect by the time that it returns, so that a result of
    another type than expected can be left to Python.
    """

    pure = False
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    keywords: dict[str, Any] = field(default_factory=dict)
    effects: bool = True
    unpacks: bool = False
    early: bool = False

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def invoke(self, inputs: Sequence[Any]) -> Any:
        return self.function(*_fill(self.arguments, inputs), **_fill(self.keywords, inputs))


def _fill(template: Any, inputs: Sequence[Any]) -> Any:
    if isinstance(template, Operand):
        value = inputs[template.position]
        return value.item() if template.python else value
    if type(template) in (tuple, list):
        return type(template)(_fill(item, inputs) for item in template)
    if type(template) is dict:
        return {key: _fill(item, inputs) for key, item in template.items()}
    if type(template) is slice:
        return slice(*_fill((template.start, template.stop, template.step), inputs))
    return template


# Control flow
#
# Where paths meet, an extent or stride on which they differ is a fresh symbol: one of the node's in an
# output type, or one of the region's in a parameter type. It stands alone in that type, and takes its
# value from whatever arrives there.


@frozen(slots=True)
class If(Op):
    """`(bool scalar) -> values`: the results of the first region if true, else those of the second."""

    pure = False


@frozen(slots=True)
class Loop(Op):
    """`(proceed, *carried) -> carried`: repeats its region while the bool scalar `proceed` is true.

    The region takes `carried` and gives `(proceed, *carried)`. With a `count`, it runs at most that
    many times (never, if that is negative), and `index` goes 0, 1, 2... within it.
    """

    pure = False
    index: Symbol | None = None
    count: Dim | None = None
