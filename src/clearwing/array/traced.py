"""What all traced values share: Python's operators and NumPy's protocols, which go to the registry."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from clearwing.array.registry import NotNative, call, method
from clearwing.array.trace import current_trace, is_tracing
from clearwing.ir.builder import constant_of
from clearwing.ir.graph import Value
from clearwing.ir.types import DType
from clearwing.support.errors import Unsupported
from clearwing.symbolic import Shape


def forward(name: str) -> Callable[..., Any]:
    """A special method, which is registered as that of `ndarray`."""
    key = method(f"__{name}__")
    return lambda *arguments, **keywords: call(key, *arguments, **keywords)


def _both_ways(name: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
    function = forward(name)
    return function, lambda right, left: function(left, right)


def _builtin(function: Any) -> Callable[..., Any]:
    return lambda *arguments: call(function, *arguments)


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

    __add__, __radd__ = _both_ways("add")
    __sub__, __rsub__ = _both_ways("sub")
    __mul__, __rmul__ = _both_ways("mul")
    __truediv__, __rtruediv__ = _both_ways("truediv")
    __floordiv__, __rfloordiv__ = _both_ways("floordiv")
    __mod__, __rmod__ = _both_ways("mod")
    __divmod__, __rdivmod__ = _both_ways("divmod")
    __pow__, __rpow__ = _both_ways("pow")
    __matmul__, __rmatmul__ = _both_ways("matmul")
    __lshift__, __rlshift__ = _both_ways("lshift")
    __rshift__, __rrshift__ = _both_ways("rshift")
    __and__, __rand__ = _both_ways("and")
    __or__, __ror__ = _both_ways("or")
    __xor__, __rxor__ = _both_ways("xor")
    __lt__, __gt__ = forward("lt"), forward("gt")
    __le__, __ge__ = forward("le"), forward("ge")
    __neg__, __pos__ = forward("neg"), forward("pos")
    __abs__, __invert__ = forward("abs"), forward("invert")
    __round__, __trunc__ = _builtin(round), _builtin(math.trunc)
    __floor__, __ceil__ = _builtin(math.floor), _builtin(math.ceil)

    def __eq__(self, other: object) -> Any:
        return call(method("__eq__"), self, other)

    def __ne__(self, other: object) -> Any:
        return call(method("__ne__"), self, other)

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
        return functools.partial(self._invoke, name) if callable(getattr(owner, name)) else self._invoke(name)

    def _invoke(self, name: str, /, *arguments: Any, **keywords: Any) -> Any:
        return call(getattr(self.python_type, name), self, *arguments, **keywords)

    def __repr__(self) -> str:
        if is_tracing():
            raise Unsupported("a value from the data is made into text in a way that is not compiled")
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
