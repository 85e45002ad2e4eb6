"""Integer expressions for extents, strides and indices, with proofs about their ranges."""

from clearwing.symbolic.expr import (
    Atom,
    Compound,
    Dim,
    Expr,
    Operator,
    Polynomial,
    Shape,
    Symbol,
    evaluate,
    format_dim,
    free_symbols,
    hint,
    split_linear,
    subexpressions,
)
from clearwing.symbolic.growth import slopes
from clearwing.symbolic.index_map import LARGEST_EXTENT, IndexMap, axes_in, axis, dense_strides, dot, product
from clearwing.symbolic.proofs import at_most, fits_32_bits, interval, nonnegative
from clearwing.symbolic.simplify import floor_divide, maximum, minimum, modulo, substitute, wrap

__all__ = [
    "LARGEST_EXTENT",
    "Atom",
    "Compound",
    "Dim",
    "Expr",
    "IndexMap",
    "Operator",
    "Polynomial",
    "Shape",
    "Symbol",
    "at_most",
    "axes_in",
    "axis",
    "dense_strides",
    "dot",
    "evaluate",
    "fits_32_bits",
    "floor_divide",
    "format_dim",
    "free_symbols",
    "hint",
    "interval",
    "maximum",
    "minimum",
    "modulo",
    "nonnegative",
    "product",
    "slopes",
    "split_linear",
    "subexpressions",
    "substitute",
    "wrap",
]
