"""A tensor as a function from indices to a scalar term."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import reduce

from clearwing.analysis.reach import reach_of
from clearwing.ir import ops
from clearwing.ir.builder import constant_of
from clearwing.ir.graph import Node, Value
from clearwing.loops import terms
from clearwing.loops.arrays import View
from clearwing.loops.terms import Let, Term
from clearwing.schedule.sums import summands, summed_extents
from clearwing.schedule.windows import Indices, concatenated, patched, splitting
from clearwing.simplify.folding.broadcasts import varying_axes
from clearwing.support.errors import InvalidIR
from clearwing.support.spans import Spans
from clearwing.symbolic import Dim, Shape, Symbol, at_most, hint


class Elements:
    """Builds the terms of one statement, sharing each element that it meets twice. `views` are in memory."""

    def __init__(self, views: Mapping[Value, View]) -> None:
        self.views = views
        self.built: dict[tuple[Value, Indices], Term] = {}
        self.positions: dict[tuple[Term, Dim], Term] = {}

    def __call__(self, value: Value, indices: Indices = ()) -> Term:
        key = value, indices if value.shape else ()
        if key not in self.built:
            if value in self.views:
                self.built[key] = terms.load(self.views[value].at(*key[1]), value.node.spans if value.node else ())
            else:
                assert value.node is not None
                self.built[key] = self._compute(value.node, key[1])
        return self.built[key]

    def _compute(self, node: Node, indices: Indices) -> Term:
        inputs, spans = node.inputs, node.spans
        match node.op:
            case ops.Constant(dtype) as constant:
                return terms.Literal(dtype, constant.array[()])
            case ops.Undefined():
                return terms.literal(0, node.output.dtype)
            case ops.Iota(index_map):
                return terms.index(index_map(*indices)[0], spans)
            case ops.Elementwise("power") if _shares_an_exponent(*inputs):
                return terms.apply("shared_power", *[self(operand, indices) for operand in inputs], spans=spans)
            case ops.Elementwise(name):
                return terms.apply(name, *[self(operand, indices) for operand in inputs], spans=spans)
            case ops.Cast(dtype):
                return terms.cast(self(inputs[0], indices), dtype, spans)
            case ops.Reinterpret(dtype):
                return terms.Apply(dtype, "reinterpret", (self(inputs[0], indices),), spans=spans)
            case ops.Reindex(index_map):
                return self(inputs[0], index_map(*indices))
            case ops.Reshape(shape) if split := splitting(inputs[0].shape, shape):
                return self(inputs[0], split(*indices))
            case ops.Concatenate(along):
                return self._concatenate(node, along, indices)
            case ops.Update():
                return self._update(node, indices)
            case ops.Gather():
                return self._gather(node, indices)
            case ops.Contract() | ops.Reduce():
                parts = [self._summand(node, places) for places in summands(node, indices)]
                start = [terms.literal(0, node.output.dtype)] if summed_extents(node) else []
                return reduce(lambda a, b: terms.apply("add", a, b, spans=spans), [*start, *parts])
        raise InvalidIR(f"{node.op} cannot be inlined")

    def _summand(self, node: Node, places: list[Indices]) -> Term:
        """One term of a sum or a contraction, given the indices of each operand."""
        factors = [self(operand, at) for operand, at in zip(node.inputs, places, strict=True)]
        return reduce(lambda a, b: terms.apply("multiply", a, b, spans=node.spans), factors)

    def _concatenate(self, node: Node, along: int, indices: Indices) -> Term:
        parts = [part for part in node.inputs if part.shape[along] != 0]
        options = []
        for part, window in zip(parts, concatenated(parts, along, indices), strict=True):
            if (bounds := terms.open_bounds(window.bounds)) is not None:
                options.append((bounds, self(part, window.indices)))
                if not bounds:
                    break
        term = options.pop()[1] if options else terms.literal(0, node.output.dtype)
        for bounds, inside in reversed(options):
            term = terms.choose(bounds, inside, term, spans=node.spans)
        return term

    def _update(self, node: Node, indices: Indices) -> Term:
        assert isinstance(node.op, ops.Update)
        base, patch = node.inputs
        window = patched(node.op.map, indices)
        bounds = terms.open_bounds(window.bounds) if 0 not in patch.shape else None
        if bounds is None:
            return self(base, indices)
        inside = self(patch, window.indices)
        equalities = [bound for at, bound in enumerate(bounds) if -bound in bounds[at + 1 :]]
        if equalities and len(bounds) == 2 * len(equalities) and _is_everywhere_valid(inside):
            # One line through the array: a select costs less than splitting the loop there.
            tests = [terms.apply("equal", terms.index(gap), terms.literal(0), spans=node.spans) for gap in equalities]
            hit = reduce(lambda a, b: terms.apply("bitwise_and", a, b, spans=node.spans), tests)
            return terms.apply("where", hit, inside, self(base, indices), spans=node.spans)
        return terms.choose(bounds, inside, self(base, indices), True, node.spans) if bounds else inside

    def _gather(self, node: Node, indices: Indices) -> Term:
        source, *pickers = node.inputs
        rank, extents = len(pickers[0].shape), source.shape[: len(pickers)]
        nothing = terms.literal(0, source.dtype)
        if 0 in extents:
            return nothing
        picked, positions = self.picked(pickers, extents, indices[:rank], node.spans)
        term = self(source, picked + indices[rank:])
        for symbol, position in positions.items():
            term = Let(term.dtype, symbol, position, term, spans=node.spans)
        return terms.choose([extent - 1 for extent in extents], term, nothing, spans=node.spans)

    def picked(
        self, pickers: Sequence[Value], extents: Shape, indices: Indices, spans: Spans
    ) -> tuple[Indices, dict[Symbol, Term]]:
        """Where arrays of indices point, and what the symbols in that stand for.

        The rows of `a[np.arange(n), j]` need no symbol, so it shows that each trip keeps to its own.
        """
        picked: list[Dim] = []
        positions: dict[Symbol, Term] = {}
        for picker, extent in zip(pickers, extents, strict=True):
            index, (low, high) = self(picker, indices), reach_of(picker)
            position = terms.position(index, terms.index(extent), spans, at_most(0, low) and at_most(high, extent - 1))
            position = self.positions.setdefault((index, extent), position)
            if (at := terms.as_dim(position)) is None or at not in indices:
                at = Symbol("at", 0, extent - 1, hint(extent) // 2)
                positions[at] = position
            picked.append(at)
        return tuple(picked), positions


def _shares_an_exponent(base: Value, exponent: Value) -> bool:
    """A scalar probably does too, with the other trips of a loop."""
    is_repeated = not exponent.shape or not {*varying_axes(base)} <= {*varying_axes(exponent)}
    return base.dtype.kind == "f" and is_repeated and constant_of(exponent) is None


def _is_everywhere_valid(term: Term) -> bool:
    return not any(isinstance(part, terms.Load) and part.place.indices for part in terms.subterms([term]))
