"""Calls of elementwise ufuncs: promotion, broadcasting, `out` and `where`."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from clearwing.analysis.magnitudes import bounds_of
from clearwing.array.broadcasting import broadcast_shapes, require_broadcast, stretch, stretch_operand
from clearwing.array.checks import any_element, any_of, check, elementwise, is_equal, negated
from clearwing.array.convert import Operand, as_array, as_operand, as_tensor, dims_of, native, weak_type
from clearwing.array.formulas import FORMULAS, IN_SINGLE_PRECISION
from clearwing.array.layout import named_order, result_order
from clearwing.array.powers import array_power, multiply
from clearwing.array.registry import NotNative, implements
from clearwing.array.scalars import NumpyScalar, PythonScalar
from clearwing.array.trace import builder
from clearwing.array.traced import numeric_dtype
from clearwing.array.tracer import Tracer, array_or_scalar
from clearwing.ir.elementwise import PRIMITIVES
from clearwing.ir.graph import Value
from clearwing.ir.types import BOOL, FLOAT32, DType
from clearwing.symbolic import IndexMap, Shape, product

COMPARISONS = frozenset({np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal})
UFUNCS = frozenset(FORMULAS) | {ufunc for name in PRIMITIVES if isinstance(ufunc := getattr(np, name, None), np.ufunc)}

_LOGICAL = frozenset({np.logical_and, np.logical_or, np.logical_xor})
_BAD_OUTPUT = "operand with shape {} cannot be broadcast to the output's shape {}"


def apply_ufunc(
    ufunc: np.ufunc,
    /,
    *arguments: Any,
    out: Any = None,
    where: Any = True,
    dtype: Any = None,
    casting: Any = "same_kind",
    order: str | None = "K",
    subok: bool = True,
) -> Any:
    if not ufunc.nin <= len(arguments) <= ufunc.nargs:
        raise TypeError(f"{ufunc.__name__}() takes from {ufunc.nin} to {ufunc.nargs} positional arguments")
    operands = [as_operand(argument) for argument in arguments[: ufunc.nin]]
    outputs = _outputs(ufunc, arguments[ufunc.nin :] or out)
    mask = None if where is True else as_mask(where)
    values, result_dtypes = loop_operands(ufunc, operands, outputs, dtype, casting)
    everything = [*operands, *([] if mask is None else [mask])]
    shape = _result_shape([dims_of(operand) for operand in everything], outputs)
    chosen = None if mask is None else stretch_operand(as_tensor(mask), shape)
    if ufunc is np.power:
        require_natural_exponent(values[1], shape, chosen)
        if product(values[1].shape) == 1 and product(shape) != 1:  # NumPy sees one element, repeated, as a scalar.
            values[1] = builder().reindex(values[1], IndexMap((), (0,) * len(values[1].shape)))
    results = _compute(ufunc, [stretch_operand(value, shape) for value in values], result_dtypes)
    layout = _layout(order, [*everything, *outputs], len(shape))
    delivered = [
        array_or_scalar(stretch(result, shape), layout) if output is None else _store(output, result, chosen)
        for result, output in zip(results, outputs, strict=True)
    ]
    return tuple(delivered) if ufunc.nout > 1 else delivered[0]


def as_mask(where: Any) -> Operand:
    mask = as_operand(where)
    if isinstance(where, Tracer | np.ndarray) and weak_type(mask) != BOOL:
        raise TypeError(f"Cannot cast array data from {where.dtype!r} to dtype('bool') according to the rule 'safe'")
    return mask if weak_type(mask) == BOOL else as_array(mask, BOOL)


def as_output(out: Any) -> Tracer | None:
    """An `out` argument, which may come as a tuple of one."""
    if isinstance(out, tuple):
        (out,) = out
    if out is None:
        return None
    if out is Ellipsis:
        raise NotNative("`out=...` is not compiled")
    if not isinstance(out, Tracer | np.ndarray):
        raise TypeError("return arrays must be of ArrayType")
    output = as_array(out)
    output.require_writeable("output array")
    return output


def _outputs(ufunc: np.ufunc, out: Any) -> list[Tracer | None]:
    given = out if isinstance(out, tuple) else (out,)
    return [*map(as_output, given), *[None] * (ufunc.nout - len(given))]


def _result_shape(shapes: Sequence[Shape], outputs: Sequence[Tracer | None]) -> Shape:
    wanted = {output.dims for output in outputs if output is not None}
    if len(wanted) > 1:
        raise NotNative("the outputs of a ufunc may differ in shape")
    for shape in wanted:
        for source in shapes:
            require_broadcast(source, shape, _BAD_OUTPUT)
        return shape
    return broadcast_shapes(shapes)


def _layout(order: str | None, operands: Sequence[Any], rank: int) -> Sequence[int]:
    if order in ("K", None):
        return result_order(operands, rank)
    if order == "A":
        raise NotNative("a ufunc with order 'A' is not compiled")
    return named_order(order, rank)


def _store(output: Tracer, result: Value, chosen: Value | None) -> Tracer:
    contents = builder().cast(result, output.element)
    if chosen is not None:
        contents = builder().elementwise("where", chosen, contents, output.read())
    output.write(stretch(contents, output.dims))
    return output


def loop_operands(
    ufunc: np.ufunc,
    operands: Sequence[Operand],
    outputs: Sequence[Tracer | None] = (None,),
    dtype: Any = None,
    casting: Any = "same_kind",
) -> tuple[list[Value], tuple[DType, ...]]:
    """The operands in the dtypes of the loop that NumPy would choose, and the dtypes of its results."""
    if ufunc in COMPARISONS:
        operands = [_comparable(operands[0], operands[1]), _comparable(operands[1], operands[0])]
    if ufunc in _LOGICAL or len(operands) == 1:
        operands = [NumpyScalar(as_tensor(operand)) if _is_weak(operand) else operand for operand in operands]
    # A dtype equals the Python type that it stands for, so the cache's key must say which are weak.
    kinds = tuple((kind, isinstance(kind, type)) for kind in map(weak_type, operands))
    if casting in ("no", "equiv") and any(weak for _, weak in kinds):  # `resolve_dtypes` can crash on these.
        raise NotNative(f"casting {casting!r} is not compiled for Python numbers")
    wanted = tuple(None if output is None else output.element for output in outputs)
    dtypes = _resolve(ufunc, kinds, wanted, None if dtype is None else native(dtype), casting)
    return [as_tensor(*pair) for pair in zip(operands, dtypes, strict=False)], dtypes[ufunc.nin :]


def _is_weak(operand: Operand) -> bool:
    return isinstance(weak_type(operand), type)


@functools.lru_cache(maxsize=4096)
def _resolve(
    ufunc: np.ufunc, kinds: tuple[Any, ...], outputs: tuple[Any, ...], dtype: DType | None, casting: Any
) -> tuple[DType, ...]:
    options: dict[str, Any] = {} if dtype is None else {"signature": (None,) * ufunc.nin + (dtype,) * ufunc.nout}
    found = ufunc.resolve_dtypes((*(kind for kind, _ in kinds), *outputs), casting=casting, **options)
    return tuple(numeric_dtype(item) for item in found)


def _comparable(operand: Any, other: Operand) -> Any:
    """A Python integer compares rightly with any integer dtype, so one that may not fit it stays wide."""
    dtype = weak_type(other)
    if weak_type(operand) is not int or not (dtype is int or (isinstance(dtype, np.dtype) and dtype.kind in "iu")):
        return operand
    low, high = bounds_of(operand.read()) if isinstance(operand, PythonScalar) else (operand, operand)
    if dtype is not int and np.iinfo(dtype).min <= low and high <= np.iinfo(dtype).max:
        return operand
    if isinstance(operand, int) and not -(2**63) <= operand < 2**64:
        return NumpyScalar(as_tensor(np.inf if operand > 0 else -np.inf))
    return NumpyScalar(as_tensor(operand))


def require_natural_exponent(exponent: Value, shape: Shape, chosen: Value | None = None) -> None:
    if exponent.dtype.kind == "i" and bounds_of(exponent)[0] < 0:
        negative = elementwise("less", exponent, 0)
        if chosen is not None:
            negative = elementwise("bitwise_and", stretch_operand(negative, shape), chosen)
        allowed = any_of(negated(any_element(negative)), is_equal(product(shape), 0))
        check(allowed, ValueError, "Integers to negative integer powers are not allowed.")


def _compute(ufunc: np.ufunc, values: Sequence[Value], dtypes: Sequence[DType]) -> list[Value]:
    dtype = values[0].dtype
    if ufunc is np.power:
        return [array_power(*values)]
    if ufunc is np.multiply:
        return [multiply(*values)]
    primitive = PRIMITIVES.get(ufunc.__name__)
    if primitive and dtype.kind in primitive.kinds and values[-1].dtype == dtype:
        return [builder().elementwise(primitive.name, *values)]
    if dtype == np.float16 and ufunc in IN_SINGLE_PRECISION:
        values = [builder().cast(value, FLOAT32) for value in values]
    results = FORMULAS[ufunc](*map(array_or_scalar, values))
    return [as_tensor(*pair) for pair in zip(results if ufunc.nout > 1 else [results], dtypes, strict=True)]


for _ufunc in UFUNCS:
    implements(_ufunc)(functools.partial(apply_ufunc, _ufunc))
