"""Keeps an order chosen for some run-time sizes from being used on sizes that reverse the choice.

Sizes are rounded to powers of two before the rewriter sees them, and a guard always passes sizes that round alike.
So code that is stored under its `size_class` suits every call that finds it.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial, reduce

from clearwing.ir import ops
from clearwing.ir.builder import Builder
from clearwing.ir.graph import Graph, Value
from clearwing.ir.types import FLOAT64
from clearwing.rewrite.costs import Sizes
from clearwing.rewrite.structure import product_bearing
from clearwing.support.errors import GuardFailed
from clearwing.support.frozen import frozen
from clearwing.symbolic import Shape, Symbol, evaluate, free_symbols, substitute

_SLACK = 3.0  # How many times a rival's operations a plan may take, before it is worth compiling again,
_NEGLIGIBLE = 2.0**20  # and how many operations beyond that.
_FAR = 1024
_MOST_PROBED = 8

SIZE_GUARD = ops.Check(GuardFailed, "these sizes call for another order of the products")
"""The op of these guards. Only speed depends on them."""


def size_class(graph: Graph, sizes: Sizes) -> tuple[int, ...]:
    """All that rewriting a graph takes from the sizes of a call."""
    if not graph.body.symbols or not product_bearing(graph):
        return ()
    return tuple(_magnitude(sizes.get(symbol, symbol.hint)) for symbol in graph.body.symbols)


def rounded(graph: Graph, sizes: Sizes) -> dict[Symbol, int]:
    """A size from the middle of each symbol's class."""
    return {symbol: 3 << _magnitude(sizes.get(symbol, symbol.hint)) >> 2 for symbol in graph.body.symbols}


def _magnitude(size: int) -> int:
    return max(size, 1).bit_length()


def probes(sizes: Sizes, symbols: Sequence[Symbol]) -> Iterator[Sizes]:
    """Sizes at which other plans may win: each symbol in turn is made far smaller and far larger than the rest."""
    largest = max(sizes[symbol] for symbol in symbols)
    for symbol in symbols[:_MOST_PROBED]:
        yield {**sizes, symbol: 2}
        yield {**sizes, symbol: largest * _FAR}
    if len(symbols) > 1:
        yield {**sizes, **dict.fromkeys(symbols, 2)}
        yield {**sizes, **dict.fromkeys(symbols, largest * _FAR)}


@frozen(slots=True)
class Guard:
    """Says that the `chosen` work is not far beyond a `rival`'s. Each is a sum of products of dims."""

    chosen: tuple[Shape, ...]
    rival: tuple[Shape, ...]

    @staticmethod
    def between(chosen: Sequence[Shape], rival: Sequence[Shape], sizes: Sizes) -> Guard | None:
        """None if the plans do the same work. Symbols that are not known on entry count as their hints."""
        unknown = free_symbols(*(dim for dims in (*chosen, *rival) for dim in dims)).difference(sizes)
        hints = {symbol: symbol.hint for symbol in unknown}
        ours, theirs = (
            tuple(tuple(substitute(dim, hints) for dim in dims) for dims in work) for work in (chosen, rival)
        )
        return Guard(ours, theirs) if Counter(ours) - Counter(theirs) else None

    def emit(self, builder: Builder, sizes: Sizes) -> None:
        apply = builder.elementwise
        slack = _SLACK * max(1.0, _count(self.chosen, sizes) / max(_count(self.rival, sizes), 1))
        allowed = apply("multiply", _counted(builder, self.rival), builder.constant(slack))
        holds = apply("less", _counted(builder, self.chosen), apply("add", allowed, builder.constant(_NEGLIGIBLE)))
        mentioned = free_symbols(*(dim for dims in (*self.chosen, *self.rival) for dim in dims))
        alike = [_rounds_alike(builder, symbol, size) for symbol, size in sizes.items() if symbol in mentioned]
        holds = apply("bitwise_or", holds, reduce(partial(apply, "bitwise_and"), alike, builder.constant(True)))
        builder.check(holds, SIZE_GUARD.error, SIZE_GUARD.message)


def _count(work: Sequence[Shape], sizes: Sizes) -> int:
    return sum(math.prod(max(int(evaluate(dim, sizes.__getitem__)), 1) for dim in dims) for dims in work)


def _counted(builder: Builder, work: Sequence[Shape]) -> Value:
    """The count of operations, in floating point since it may not fit an integer."""
    one = builder.constant(1.0)
    total = builder.constant(0.0)
    for dims in work:
        factors = [builder.elementwise("maximum", builder.cast(builder.index(dim), FLOAT64), one) for dim in dims]
        total = builder.elementwise("add", total, reduce(partial(builder.elementwise, "multiply"), factors, one))
    return total


def _rounds_alike(builder: Builder, symbol: Symbol, size: int) -> Value:
    bits, given = _magnitude(size), builder.index(symbol)
    holds = builder.elementwise("less_equal", given, builder.index(2**bits - 1))
    if bits == 1:
        return holds
    return builder.elementwise(
        "bitwise_and", holds, builder.elementwise("greater_equal", given, builder.index(2 ** (bits - 1)))
    )
