"""The types of a device function's arguments, and signatures such as `float32(float32[:], int64)`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

_NAMES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64 complex64 complex128"
_DTYPES = {name: np.dtype(name) for name in _NAMES.split()}
_PYTHON: dict[Any, np.dtype[Any]] = {kind: np.dtype(kind) for kind in (bool, int, float, complex)}
_TYPE = r"(\w+)(?:\[(:(?:,:)*)\])?"
_SIGNATURE = re.compile(rf"(\w+)\(((?:{_TYPE}(?:,(?!\))|(?=\))))*)\)")


@dataclass(frozen=True, slots=True)
class ArgumentType:
    """An array with `axes`, or else a number, which is Python's own if it is `weak`."""

    dtype: np.dtype[Any]
    axes: int | None = None
    weak: bool = False

    def __str__(self) -> str:
        name = self.dtype.name if self.dtype.isnative else self.dtype.str
        return name if self.axes is None else f"{name}[{', '.join(':' * self.axes) or '()'}]"


Types = tuple[ArgumentType, ...]


def type_of(value: Any, kind: type | None) -> ArgumentType | None:
    """The type of a real or a traced value whose Python type is `kind`, unless it is neither number nor array."""
    if kind in _PYTHON:
        return ArgumentType(_PYTHON[kind], weak=True)
    if kind is None or not (kind in (np.ndarray, np.memmap) or issubclass(kind, np.generic)):
        return None
    found = ArgumentType(value.dtype, None if issubclass(kind, np.generic) else value.ndim)
    return found if found.dtype.name in _DTYPES else None


@dataclass(frozen=True, slots=True)
class Signature:
    """With no `result`, the function returns None."""

    result: np.dtype[Any] | None
    parameters: Types

    @staticmethod
    def parse(text: object) -> Signature:
        if not isinstance(text, str):
            raise TypeError(f"a signature is a string such as 'float32(float32[:], int64)', not {text!r}")
        if (match := _SIGNATURE.fullmatch("".join(text.split()))) is None:
            raise ValueError(f"{text!r} is not a signature: write one like 'float32(float32[:], int64)'")

        def dtype(name: str) -> np.dtype[Any]:
            if name not in _DTYPES:
                raise ValueError(f"{name!r} in the signature {text!r} is not one of the types {', '.join(_DTYPES)}")
            return _DTYPES[name]

        parameters = (ArgumentType(dtype(name), axes.count(":") or None) for name, axes in re.findall(_TYPE, match[2]))
        return Signature(None if match[1] in ("void", "None") else dtype(match[1]), tuple(parameters))

    def admits(self, types: Sequence[ArgumentType | None]) -> bool:
        """A Python number counts as the NumPy scalar that holds it exactly."""
        return tuple(given and replace(given, weak=False) for given in types) == self.parameters

    def __str__(self) -> str:
        return f"{'void' if self.result is None else self.result}({', '.join(map(str, self.parameters))})"
