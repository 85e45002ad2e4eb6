"""What all traced values share: Python's operators and NumPy's protocols, which go to the registry."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from clearwing.array.registry import NotNative, call, lookup
from clearwing.array.trace import current_trace
from clearwing.ir.builder import constant_of
from clearwing.ir.graph import Value
from clearwing.ir.types import DType
from clearwing.support.errors import Unsupported
from clearwing.symbolic import Shape


def forward(function: Any) -> Callable[..., Any]:
    return lambda *arguments: call(function, *arguments)


def _both_ways(function: Any) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return forward(function), lambda right, left: call(function, left, right)


class Traced:
    """An array or a number whose contents are known only at run time."""

    __slots__ = ()

    @property
    def python_type(self) -> type:
        """What `type` gives for the real thing."""
        raise NotImplementedError

    @property
    def dims(self) -> Shape:
        return ()

    @property
    def element(self) -> DType:
        """The dtype of what `read` gives."""
        raise NotImplementedError

    def read(self) -> Value:
        """The tensor that it holds now."""
        raise NotImplementedError

    def concrete(self) -> Any:
        """The real thing, as it is in this call. Unless that is a constant, capture must guard it."""
        value = self.read()
        known = constant_of(value)
        return current_trace().demand(value) if known is None else known

    __add__, __radd__ = _both_ways(operator.add)
    __sub__, __rsub__ = _both_ways(operator.sub)
    __mul__, __rmul__ = _both_ways(operator.mul)
    __truediv__, __rtruediv__ = _both_ways(operator.truediv)
    __floordiv__, __rfloordiv__ = _both_ways(operator.floordiv)
    __mod__, __rmod__ = _both_ways(operator.mod)
    __divmod__, __rdivmod__ = _both_ways(divmod)
    __pow__, __rpow__ = _both_ways(pow)
    __matmul__, __rmatmul__ = _both_ways(operator.matmul)
    __lshift__, __rlshift__ = _both_ways(operator.lshift)
    __rshift__, __rrshift__ = _both_ways(operator.rshift)
    __and__, __rand__ = _both_ways(operator.and_)
    __or__, __ror__ = _both_ways(operator.or_)
    __xor__, __rxor__ = _both_ways(operator.xor)
    __lt__, __gt__ = forward(operator.lt), forward(operator.gt)
    __le__, __ge__ = forward(operator.le), forward(operator.ge)
    __neg__, __pos__ = forward(operator.neg), forward(operator.pos)
    __abs__, __invert__ = forward(abs), forward(operator.invert)
    __round__, __trunc__ = forward(round), forward(math.trunc)
    __floor__, __ceil__ = forward(math.floor), forward(math.ceil)

    def __eq__(self, other: object) -> Any:
        return call(operator.eq, self, other)

    def __ne__(self, other: object) -> Any:
        return call(operator.ne, self, other)

    def __hash__(self) -> int:
        return hash(self.concrete())

    def __bool__(self) -> bool:
        return bool(concrete(call(bool, self)))

    def __int__(self) -> int:
        return int(concrete(call(int, self)))

    def __index__(self) -> int:
        return int(concrete(call(operator.index, self)))

    def __float__(self) -> float:
        return float(concrete(call(float, self)))

    def __complex__(self) -> complex:
        return complex(concrete(call(complex, self)))

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        raise Unsupported("a traced value was handed to code that needs a real array")

    def __array_ufunc__(self, ufunc: np.ufunc, name: str, *arguments: Any, **keywords: Any) -> Any:
        return call(ufunc if name == "__call__" else getattr(ufunc, name), *arguments, **keywords)

    def __array_function__(self, function: Any, types: Any, arguments: Any, keywords: Any) -> Any:
        return call(function, *arguments, **keywords)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name in ("python_type", "dims", "element"):
            raise AttributeError(name)
        owner = self.python_type
        if not hasattr(owner, name):
            raise AttributeError(f"'{owner.__name__}' object has no attribute '{name}'")
        member = getattr(owner, name)
        if lookup(member) is None and issubclass(owner, np.generic):
            member = getattr(np.ndarray, name, member)
        return functools.partial(call, member, self) if callable(member) else call(member, self)

    def __repr__(self) -> str:
        return f"<traced {self.python_type.__name__}: {self.element}{list(self.dims)}>"


def concrete(value: Any) -> Any:
    """A value with all that is traced in it made real, within lists and tuples too."""
    if type(value) in (tuple, list):
        return type(value)(concrete(item) for item in value)
    return value.concrete() if isinstance(value, Traced) else value


def numeric_dtype(dtype: Any) -> DType:
    """A dtype that compiled code can hold."""
    result: DType = np.dtype(dtype)
    if result.kind not in "biufc" or result.char in "gG":
        raise NotNative(f"arrays of dtype {result} are not compiled", advice="Use a boolean or numeric dtype.")
    return result
