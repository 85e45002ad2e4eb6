"""Lowers a graph's nodes in order, with its regions as `while` and `if`.

StableHLO cannot raise. A `Check` that fails leaves its number in `failure`, which stops the loops that might
otherwise never end, and makes the results meaningless.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Hashable, Mapping, Sequence

from clearwing.analysis.uses import Uses
from clearwing.backends.stablehlo import reductions, selection, tensors, views
from clearwing.backends.stablehlo.buckets import Stretch, stretch_from
from clearwing.backends.stablehlo.buffers import Buffers
from clearwing.backends.stablehlo.capacities import UNBOUNDED
from clearwing.backends.stablehlo.elementwise import Rounding, as_written, cast
from clearwing.backends.stablehlo.extents import Extents
from clearwing.backends.stablehlo.linalg import Algebra, Library
from clearwing.backends.stablehlo.routines import lower_routine
from clearwing.backends.stablehlo.sharing import Sharing
from clearwing.backends.stablehlo.terms import Assembler, Term, broadcast, maximum, where
from clearwing.ir import ops
from clearwing.ir.graph import Graph, Node, Region, Value, arriving_dims
from clearwing.ir.types import INT32, DType, Ref, Tensor
from clearwing.support.errors import Unsupported
from clearwing.symbolic import Symbol

_FAILURE = "failure"
_MOST_WASTED = 2**20  # How many iterations a loop may go on for after a check has failed.


def element_of(value: Value) -> DType:
    """The dtype of a value's term."""
    return value.type.contents.dtype if isinstance(value.type, Ref) else value.dtype


class Lowering:
    """The term of each value so far. `failure` is 0, or the place in `checks`, from 1, of the first that failed."""

    def __init__(
        self, code: Assembler, graph: Graph, sharing: Sharing, library: Library | None, rounding: Rounding
    ) -> None:
        self._uses, self._rounding = Uses(graph), rounding
        self.code, self.sharing = code, sharing
        code.node = next((node for node in graph.body.walk() if node.spans), None)
        self.algebra = Algebra(library, self.require)
        self.extents = Extents(code, graph)
        self.buffers = Buffers(graph, self.extents, sharing)
        self.terms: dict[Value, Term] = {}
        self.checks: list[Node | None] = []
        self._loops = 0

    def begin(self, inputs: Mapping[Value, Term]) -> None:
        """Starts the function, whose block must be open."""
        self.buffers.begin()
        self.buffers.state[_FAILURE] = self.code.constant(0)
        for value, term in inputs.items():
            self.define(value, term)

    @property
    def failure(self) -> Term:
        return self.buffers.state[_FAILURE]

    def require(self, holds: Term) -> None:
        """Fails at the current node unless a boolean scalar holds."""
        if holds.known:
            return
        self.checks.append(self.code.node)
        self.buffers.state[_FAILURE] = where(holds | self.failure.differs(0), self.failure, len(self.checks))

    def define(self, value: Value, term: Term) -> None:
        if isinstance(value.type, Ref):
            self.buffers.state[value] = term
        else:
            self.terms[value] = term

    def contents(self, value: Value) -> Term:
        return self.buffers.read(value) if isinstance(value.type, Ref) else self.terms[value]

    def run(self, region: Region) -> None:
        done = 0
        while done < len(region.nodes):
            stretch = stretch_from(region, done, self.extents.capacities) if self._loops else None
            if stretch is None:
                self._run_node(region.nodes[done])
            else:
                self._run_stretch(stretch)
            done += 1 if stretch is None else len(stretch.nodes)

    def _run_node(self, node: Node) -> None:
        """A node with no span of its own passes for the one before."""
        owner = self.code.node = node if node.spans or self.code.node is None else self.code.node
        try:
            self._lower(node)
        except Unsupported as refusal:
            refusal.span = refusal.span or owner.span
            raise

    def _run_stretch(self, stretch: Stretch) -> None:
        extents, state, failure = self.extents, self.buffers.state, self.failure
        outputs = [value for node in stretch.nodes for value in node.outputs if isinstance(value.type, Tensor)]
        kept = [value for value in outputs if not stretch.is_padded(value)]
        symbols = [symbol for node in stretch.nodes for symbol in node.symbols]

        def at_most(size: int) -> list[Term]:
            extents.limits = {extent: min(size, extents.capacities.of(extent)) for extent in stretch.extents}
            state[_FAILURE] = failure
            for node in stretch.nodes:
                self._run_node(node)
            extents.limits = {}
            return [self.failure, *(self.terms[value] for value in kept), *map(extents.term, symbols)]

        longest = functools.reduce(maximum, map(extents.term, stretch.extents))
        bucket = functools.reduce(operator.add, ((longest > size).convert(INT32) for size in stretch.sizes))
        branches = [functools.partial(at_most, size) for size in (*stretch.sizes, UNBOUNDED)]
        state[_FAILURE], *merged = tensors.choose(bucket, branches)
        self.terms.update(zip(kept, merged, strict=False))
        extents.symbols.update(zip(symbols, merged[len(kept) :], strict=True))

    def _lower(self, node: Node) -> None:
        match node.op, node.inputs:
            case ops.Call(), _:
                self._call(node)
            case ops.If(), _:
                self._branch(node)
            case ops.Loop() as loop, _:
                self._loop(loop, node)
            case ops.Bind(), [scalar]:
                self.extents.symbols[node.symbols[0]] = self.terms[scalar]
            case ops.Check(), [holds, *_]:
                self.require(self.terms[holds])
            case ops.Allocate(), given:
                contents = self.terms[given[0]] if given else self._zeros(node.output)
                self.buffers.allocate(node.output, contents, may_repeat=self._loops > 0)
            case ops.Undefined(), _ if isinstance(node.output.type, Ref):
                self.buffers.allocate(node.output, self._zeros(node.output), may_repeat=False)
            case ops.Write(), [_, tensor]:
                self.buffers.write(node, self.terms[tensor])
            case ops.Scatter(combiner), [ref, tensor, *indices]:
                old, places = self.buffers.read(ref), [self.terms[index] for index in indices]
                valid, values = self.extents.valid(indices[0].shape), self.terms[tensor]
                new = selection.scatter(self.extents, old, ref.shape, places, valid, values, combiner)
                self.buffers.write(node, new)
            case _ if not isinstance(node.output.type, Ref):  # A view of a ref is looked through where it is used.
                self.terms[node.output] = self._compute(node, [self.contents(value) for value in node.inputs])

    def _zeros(self, value: Value) -> Term:
        return self.code.full(self.extents.sizes(value.shape), 0, element_of(value))

    def _compute(self, node: Node, terms: list[Term]) -> Term:
        extents, shapes, shape = self.extents, [value.shape for value in node.inputs], node.output.shape
        match node.op, terms:
            case ops.Constant() as constant, _:
                return self.code.constant(constant.array, constant.dtype)
            case ops.Undefined(), _:
                return self._zeros(node.output)
            case ops.Iota(index_map), _:
                return extents.positions(index_map.shape, index_map.targets)[0]
            case ops.Read(), [contents]:
                return contents
            case ops.Elementwise(name), _:
                return broadcast(as_written(self._rounding_of(node), name, *terms), extents.sizes(shape))
            case ops.Cast(dtype), [x]:
                return cast(x, dtype)
            case ((ops.Reindex() | ops.Reshape() | ops.Reinterpret()), [x]):
                return self.buffers.view(node, x)
            case ops.Concatenate(along), _:
                return views.concatenate(extents, terms, shapes, along, shape)
            case ops.Update(index_map), [base, patch]:
                return views.update(extents, base, index_map, patch)
            case ops.Gather(), [x, *indices]:
                return selection.gather(extents, x, shapes[0], indices)
            case ops.Compress(), [x, mask]:
                return selection.compress(extents, x, mask, shapes[1], shape)
            case ops.Expand(), [x, mask]:
                return selection.expand(extents, x, mask, shapes[1])
            case ops.Reduce() as op, [x]:
                return reductions.reduce(extents, op, x, shapes[0])
            case ops.ArgReduce() as op, [x]:
                return reductions.arg_reduce(extents, op, x, shapes[0])
            case ops.Scan() as op, [x]:
                return reductions.scan(op, x)
            case ops.Contract() as op, _:
                return reductions.contract(extents, op, terms, shapes)
        raise NotImplementedError(f"{node.op} has no StableHLO form")

    def _rounding_of(self, node: Node) -> Rounding:
        """A product that is only summed may be fused into the sum, as it is in BLAS."""
        user = self._uses.only_user(node.output)
        is_summed = node.op == ops.Elementwise("multiply") and user is not None and isinstance(user.op, ops.Reduce)
        return Rounding.FREE if is_summed else self._rounding

    def _call(self, node: Node) -> None:
        results = lower_routine(node, [self.contents(value) for value in node.inputs], self.extents, self.algebra)
        for output, term in zip(node.outputs, results, strict=True):
            if isinstance(output.type, Ref):
                self.buffers.allocate(output, term, may_repeat=self._loops > 0)
            else:
                self.terms[output] = term

    # Control flow
    #
    # Where paths meet they pass the whole state, and then the merged values with their symbols and addresses.
    # `tensors.choose` and `tensors.loop` drop whatever does not change.

    def _leave(
        self, keys: Sequence[Hashable], sources: Sequence[Value], targets: Sequence[Value], symbols: Sequence[Symbol]
    ) -> list[Term]:
        pairs, extents = list(zip(sources, targets, strict=True)), self.extents
        arriving = arriving_dims(sources, targets, symbols)
        return [
            *(self.buffers.state[key] for key in keys),
            *(tensors.fit(self.contents(source), extents.sizes(target.shape)) for source, target in pairs),
            *(extents.term(arriving.get(symbol, 0)) for symbol in symbols),
            *(extents.term(self.buffers.address(source)) for source, target in pairs if self._is_located(target)),
        ]

    def _enter(
        self, keys: Sequence[Hashable], terms: Sequence[Term], targets: Sequence[Value], symbols: Sequence[Symbol]
    ) -> None:
        remaining = iter(terms)
        self.buffers.state = dict(zip(keys, remaining, strict=False))
        for target in targets:
            self.define(target, next(remaining))
        self.extents.symbols.update(zip(symbols, remaining, strict=False))
        for target in targets:
            if isinstance(target.type, Ref):
                self.buffers.place(target, next(remaining) if self._is_located(target) else None)

    def _is_located(self, value: Value) -> bool:
        return isinstance(value.type, Ref) and self.sharing.is_located(value)

    def _branch(self, node: Node) -> None:
        before = self.buffers.state

        def take(region: Region) -> list[Term]:
            self.buffers.state = dict(before)
            self.run(region)
            return self._leave(list(before), region.results, node.outputs, node.symbols)

        merged = tensors.choose(self.terms[node.inputs[0]], [functools.partial(take, path) for path in node.regions])
        self._enter(list(before), merged, node.outputs, node.symbols)

    def _loop(self, loop: ops.Loop, node: Node) -> None:
        (body,), keys = node.regions, list(self.buffers.state)
        count = None if loop.count is None else self.extents.term(loop.count)

        def test(index: Term, proceed: Term, *state: Term) -> Term:
            if count is not None:
                proceed &= index < count
            # A fixed count ends the loop anyway, and XLA does better with a loop whose count it knows.
            may_not_end = not isinstance(loop.count, int) or loop.count > _MOST_WASTED
            return proceed & state[keys.index(_FAILURE)].equals(0) if may_not_end else proceed

        def step(index: Term, proceed: Term, *state: Term) -> list[Term]:
            self._enter(keys, state, body.parameters, body.symbols)
            if loop.index is not None:
                self.extents.symbols[loop.index] = index
            self._loops += 1
            self.run(body)
            self._loops -= 1
            is_counted = loop.index is not None or count is not None
            following = self._leave(keys, body.results[1:], body.parameters, body.symbols)
            return [index + 1 if is_counted else index, self.terms[body.results[0]], *following]

        entering = self._leave(keys, node.inputs[1:], body.parameters, body.symbols)
        _, _, *final = tensors.loop(test, step, [self.code.constant(0), self.terms[node.inputs[0]], *entering])
        self._enter(keys, final, body.parameters, body.symbols)
        self._enter(keys, self._leave(keys, body.parameters, node.outputs, node.symbols), node.outputs, node.symbols)
