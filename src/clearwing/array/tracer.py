"""The stand-in for an `ndarray`."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from clearwing.array.registry import call, setter
from clearwing.array.scalars import NumpyScalar, python_int
from clearwing.array.trace import builder, current_trace
from clearwing.array.traced import Traced, forward
from clearwing.ir import ops
from clearwing.ir.graph import Value
from clearwing.ir.types import INT64, DType, Tensor
from clearwing.support.errors import Unsupported
from clearwing.symbolic import Expr, IndexMap, Shape, axis, free_symbols, hint, product

Order = tuple[int, ...]
NO_TOKEN = 0


class Tracer(Traced):
    """An array, which is a ref. `order` lists its axes from the largest stride to the smallest.

    By default the order is that of the strides' typical values, so whoever gives a ref whose strides
    are symbols must make sure of it.

    A view is known as an object by its `token`, which travels with it through branches and loops. An array that
    owns its memory, or that the call received, has `NO_TOKEN`, and is known by that memory.
    """

    __slots__ = ("__weakref__", "order", "ref", "token", "writeable")
    ref: Value
    writeable: bool
    order: Order
    token: int | Value

    def __init__(self, ref: Value, writeable: bool = True, order: Sequence[int] | None = None) -> None:
        if order is None:
            order = sorted(range(len(ref.shape)), key=lambda position: -abs(hint(ref.strides[position])))
        object.__setattr__(self, "ref", ref)
        object.__setattr__(self, "writeable", writeable)
        object.__setattr__(self, "order", _canonical(order, ref.shape))
        object.__setattr__(self, "token", next(current_trace().tokens) if isinstance(ref.op, ops.VIEWS) else NO_TOKEN)

    @property
    def python_type(self) -> type:
        return np.ndarray

    @property
    def dims(self) -> Shape:
        return self.ref.shape

    @property
    def element(self) -> DType:
        dtype = self.ref.dtype
        return dtype if dtype.isnative else dtype.newbyteorder()

    @property
    def dtype(self) -> DType:
        return self.ref.dtype

    @property
    def shape(self) -> tuple[Any, ...]:
        return tuple(python_int(extent) for extent in self.dims)

    @property
    def ndim(self) -> int:
        return len(self.dims)

    @property
    def size(self) -> Any:
        return python_int(product(self.dims))

    @property
    def traced_token(self) -> Value:
        return self.token if isinstance(self.token, Value) else builder().constant(self.token, INT64)

    def read(self) -> Value:
        return current_trace().read(self.ref)

    def write(self, contents: Value) -> None:
        """Stores a tensor of this shape and dtype."""
        self._require_own_elements()
        builder().write(self.ref, contents)

    def scatter(
        self, contents: Value, indices: Sequence[Value], combiner: str | None = None, any_order: bool = False
    ) -> None:
        """Stores a tensor at indices that are known to be in range."""
        self._require_own_elements()
        builder().emit(ops.Scatter(combiner, any_order), [self.ref, contents, *indices])

    def require_writeable(self, role: str = "assignment destination") -> None:
        if not self.writeable:
            raise ValueError(f"{role} is read-only")

    def _require_own_elements(self) -> None:
        self.require_writeable()
        repeats = any(step == 0 and hint(n) > 1 for n, step in zip(self.dims, self.ref.strides, strict=True))
        if repeats and 0 not in self.dims:
            raise Unsupported("this writes to a broadcast view, whose elements share memory", advice="Write to a copy.")

    def reindexed(self, index_map: IndexMap, writeable: bool = True) -> Tracer:
        """The view through a strided map that stays in range."""
        view = builder().reindex(self.ref, index_map)
        if len(view.shape) < 2 or not free_symbols(*view.strides):
            return Tracer(view, self.writeable and writeable)
        slowest_first = [index_map.targets[position] for position in self.order]
        used = [target.symbols if isinstance(target, Expr) else () for target in slowest_first]

        def pace(position: int) -> int:
            return next((rank for rank, symbols in enumerate(used) if axis(position) in symbols), len(used))

        order = sorted(range(len(index_map.shape)), key=pace)
        return Tracer(view, self.writeable and writeable, order)

    def concrete(self) -> Any:
        return np.asarray(super().concrete())

    __array_namespace__ = forward("array_namespace")
    __getitem__ = forward("getitem")
    __setitem__ = forward("setitem")
    __iadd__, __isub__ = forward("iadd"), forward("isub")
    __imul__, __itruediv__ = forward("imul"), forward("itruediv")
    __ifloordiv__, __imod__ = forward("ifloordiv"), forward("imod")
    __ipow__, __imatmul__ = forward("ipow"), forward("imatmul")
    __ilshift__, __irshift__ = forward("ilshift"), forward("irshift")
    __iand__, __ior__, __ixor__ = forward("iand"), forward("ior"), forward("ixor")
    __hash__ = None  # type: ignore[assignment]

    def __len__(self) -> int:
        return operator.index(call(len, self))

    def __iter__(self) -> Iterator[Any]:
        if not self.dims:
            raise TypeError("iteration over a 0-d array")
        return (self[position] for position in range(len(self)))

    def __contains__(self, item: Any) -> bool:
        return bool(call(operator.contains, self, item))

    def __copy__(self) -> Any:
        return call(np.copy, self)

    def __deepcopy__(self, memo: Any) -> Any:
        return call(np.copy, self)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in Tracer.__slots__:
            object.__setattr__(self, name, value)
        else:
            call(setter(name), self, value)


def _canonical(order: Sequence[int], shape: Shape) -> Order:
    """The same order with each axis of one element, whose stride means nothing, left in its own place."""
    if 1 not in shape:
        return tuple(order)
    others = (position for position in order if shape[position] != 1)
    return tuple(position if extent == 1 else next(others) for position, extent in enumerate(shape))


def new_array(contents: Value | Tensor, order: Sequence[int] | None = None, dtype: DType | None = None) -> Tracer:
    """A fresh array that holds a tensor, or an unset one of a tensor type.

    It is in C order by default. `dtype` is the tensor's own, in either byte order.
    """
    order = range(len(contents.shape)) if order is None else _canonical(order, contents.shape)
    if dtype is None or dtype.isnative:
        return Tracer(builder().allocate(contents, order), True, order)
    memory = builder().allocate(Tensor(contents.dtype, contents.shape), order)
    swapped = Tracer(builder().apply(ops.Reinterpret(dtype), memory), True, order)
    if isinstance(contents, Value):
        swapped.write(contents)
    return swapped


def array_or_scalar(contents: Value, order: Sequence[int] | None = None) -> Any:
    """A result as most NumPy functions give it: a fresh array, or a scalar if it has no axes."""
    return new_array(contents, order) if contents.shape else NumpyScalar(contents)
