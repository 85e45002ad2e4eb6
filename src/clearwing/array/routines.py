"""Calls to NumPy's own routines where those are the fastest there are: sorting, FFTs and LAPACK.

The caller states the shapes of the results. NumPy itself gives their dtypes, layouts and container,
and any complaint about the arguments, by running once on miniatures of the operands.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from clearwing.array.scalars import NumpyScalar, PythonScalar
from clearwing.array.trace import builder
from clearwing.array.traced import Traced, numeric_dtype
from clearwing.array.tracer import Tracer, new_array
from clearwing.ir import ops
from clearwing.ir.graph import Value
from clearwing.ir.types import Tensor
from clearwing.symbolic import Shape, Symbol


def routine(
    function: Callable[..., Any],
    arguments: Sequence[Any],
    shapes: Sequence[Shape],
    symbols: Sequence[Symbol] = (),
    **keywords: Any,
) -> Any:
    """What a pure NumPy function returns, given the shape of each result. `symbols` are fresh extents in those."""
    sample = rehearse(function, *arguments, **keywords)
    unpacks = isinstance(sample, tuple)
    samples = sample if unpacks else (sample,)
    types = [Tensor(numeric_dtype(part.dtype), shape) for part, shape in zip(samples, shapes, strict=True)]
    outputs = emit_call(function, arguments, keywords, types, symbols, unpacks)
    results = [modelled_on(part, output) for part, output in zip(samples, outputs, strict=True)]
    return getattr(type(sample), "_make", tuple)(results) if unpacks else results[0]


def emit_call(
    function: Callable[..., Any],
    arguments: Sequence[Any],
    keywords: dict[str, Any],
    types: Sequence[Tensor],
    symbols: Sequence[Symbol] = (),
    unpacks: bool = False,
) -> tuple[Value, ...]:
    inputs: list[Value] = []

    def placeholder(value: Traced) -> ops.Operand:
        inputs.append(value.read())
        return ops.Operand(len(inputs) - 1, python=isinstance(value, PythonScalar))

    template = _replace(placeholder, tuple(arguments))
    named = {name: _replace(placeholder, value) for name, value in keywords.items()}
    op = ops.Call(function, template, named, effects=False, unpacks=unpacks)
    # A routine that has returned once would return the same again.
    key = function, repr((template, named)), *inputs, *types
    earlier = next((block.shared[key] for block in builder().blocks if key in block.shared), None)
    node = earlier or builder().blocks[-1].shared.setdefault(key, builder().emit(op, inputs, types, symbols=symbols))
    return node.outputs


def rehearse(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """Runs a pure function with a miniature in place of each traced value."""
    named = {name: _replace(miniature, value) for name, value in keywords.items()}
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        return function(*_replace(miniature, arguments), **named)


def miniature(value: Traced) -> Any:
    """A real value of the same type and layout, with at most two elements an axis, and matrices of full rank."""
    if not isinstance(value, Tracer):
        return value.python_type(2 if value.element.kind in "iu" else 1)
    shape = [1 if extent == 1 else 2 for extent in value.dims]
    array = np.ones([shape[position] for position in value.order], value.dtype).transpose(np.argsort(value.order))
    if value.ndim >= 2:
        array[...] = np.eye(shape[-2], shape[-1])
    return array


def modelled_on(sample: Any, contents: Value) -> Any:
    """A tensor as a scalar or as an array in some layout, whichever the sample is."""
    if not isinstance(sample, np.ndarray):
        return NumpyScalar(contents)
    return new_array(contents, sorted(range(sample.ndim), key=lambda position: -abs(sample.strides[position])))


def _replace(change: Callable[[Traced], Any], value: Any) -> Any:
    if type(value) in (tuple, list):
        return type(value)(_replace(change, item) for item in value)
    return change(value) if isinstance(value, Traced) else value
