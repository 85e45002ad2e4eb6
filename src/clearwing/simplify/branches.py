"""Removes branches and checks whose outcome is known, and turns small branches into selects."""

from __future__ import annotations

from collections.abc import Sequence

from clearwing.analysis.aliasing import Aliasing
from clearwing.analysis.magnitudes import bounds_of
from clearwing.analysis.totality import is_total
from clearwing.ir import ops
from clearwing.ir.builder import constant_of, dim_of
from clearwing.ir.elementwise import PRIMITIVES
from clearwing.ir.graph import Graph, Node, Region, Value
from clearwing.ir.types import Tensor
from clearwing.simplify.base import Pass
from clearwing.simplify.facts import Facts
from clearwing.simplify.sizes import is_small, typical_size
from clearwing.symbolic import IndexMap, Symbol

_BUDGET = 24  # The work, in additions, that may be wasted to avoid a branch that might be mispredicted.
_NARROW = 1 << 31


def simplify_branches(graph: Graph) -> Graph:
    if not any(isinstance(node.op, ops.If | ops.Check) for node in graph.body.walk()):
        return graph
    return _Branches(graph).run_if_useful()


class _Branches(Pass):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.aliasing = Aliasing(graph)
        self.facts = Facts()  # About new values.
        self.skipped: Value | None = None  # While a branch runs regardless: true if it should not have run.

    def visit(self, node: Node) -> None:
        match node.op:
            case ops.Check(error, message):
                holds, *details = self.operands(node)
                if self.skipped is not None:
                    holds = self.builder.elementwise("bitwise_or", self.skipped, holds)
                if self.facts.truth(holds):
                    self.changed = True
                else:
                    self.builder.check(holds, error, message, *details)
                    self.facts.assume(holds, True)
            case ops.Elementwise("where") if (truth := self.facts.truth(self.value(node.inputs[0]))) is not None:
                chosen = self.value(node.inputs[1 if truth else 2])
                self.define(node.output, self.builder.broadcast(chosen, self.dims(node.output.shape)))
                self.changed = True
            case ops.Reindex() if self.facts.margins:
                self._unwrap(node)
            case ops.Bind():
                self._bind(node)
                self.facts.assume_bound(self.dim(node.symbols[0]), self.value(node.inputs[0]))
            case ops.If():
                self._visit_if(node)
            case _:
                self.copy(node)

    def copy_region(
        self, owner: Node, region: Region, results: Sequence[Value], parameters: Sequence[Value] = ()
    ) -> Region:
        outer, self.facts = self.facts, self.facts.nested()
        if isinstance(owner.op, ops.If):
            self.facts.assume(self.value(owner.inputs[0]), region is owner.regions[0])
        copied = super().copy_region(owner, region, results, parameters)
        self.facts = outer
        return copied

    def _bind(self, node: Node) -> None:
        """How a number was made may show now that buffers no longer hide it, and bound its symbol more closely."""
        (scalar,), (symbol,) = self.operands(node), node.symbols
        if dim_of(scalar) is not None or not isinstance(symbol.low, int) or not isinstance(symbol.high, int):
            return self.copy(node)
        least, most = bounds_of(scalar)
        low, high = max(symbol.low, least), min(symbol.high, most)
        if low > high or high - low > min((symbol.high - symbol.low) // 2, _NARROW):
            return self.copy(node)
        self.substitution[symbol] = self.builder.bind(
            scalar, Symbol(symbol.name, low, high, min(max(symbol.hint, low), high))
        )
        self.changed = True
        return None

    def _unwrap(self, node: Node) -> None:
        op = self.op(node.op)
        assert isinstance(op, ops.Reindex)
        direct = IndexMap(op.map.shape, tuple(map(self.facts.unwrap, op.map.targets)))
        self.define(node.output, self.builder.reindex(self.value(node.inputs[0]), direct))
        self.changed = self.changed or direct != op.map

    def _visit_if(self, node: Node) -> None:
        condition = self.value(node.inputs[0])
        truth = self.facts.truth(condition)
        if truth is not None or _are_equal(node.regions[0], node.regions[1]):
            self.pass_along(self.inline(node.regions[1 if truth is False else 0]), node.outputs, node.symbols)
        elif self.skipped is not None or (self._can_select(node) and _wasted_work(node) <= _BUDGET):
            self._select(node, condition)
        else:
            return self._copy_with_fewer_outputs(node, condition)
        self.changed = True
        return None

    def _can_select(self, node: Node) -> bool:
        """Whether both branches can run whatever the condition, and `where` can choose between their results."""
        if not isinstance(node.op, ops.If):
            return isinstance(node.op, ops.Check) or is_total(node, self.aliasing)
        inside = (inner for region in node.regions for inner in region.nodes)
        return all(_can_choose(node, k) for k in range(len(node.outputs))) and all(map(self._can_select, inside))

    def _select(self, node: Node, condition: Value) -> None:
        outer, results = self.skipped, []
        negation = self.builder.elementwise("invert", condition)
        for region, skipped in zip(node.regions, [negation, condition], strict=True):
            self.skipped = skipped if outer is None else self.builder.elementwise("bitwise_or", outer, skipped)
            results.append(self.inline(region))
        self.skipped = outer
        chosen = [self._choose(condition, *pair) for pair in zip(*results, strict=True)]
        self.pass_along(chosen, node.outputs, node.symbols)

    def _choose(self, condition: Value, if_true: Value, if_false: Value) -> Value:
        return if_true if if_true is if_false else self.builder.elementwise("where", condition, if_true, if_false)

    def _copy_with_fewer_outputs(self, node: Node, condition: Value) -> None:
        """An output for which both branches give something from outside needs no branch."""
        inside = {value for region in node.regions for inner in region.nodes for value in inner.outputs}
        kept = []
        for position, output in enumerate(node.outputs):
            sources = node.sources(position)
            defines_symbols = self.merged_symbols(node.symbols, [output])
            if defines_symbols or not _can_choose(node, position) or any(map(_is_computed, inside & set(sources))):
                kept.append(position)
                continue
            pair = [self.apply(old.node) if old.node and old in inside else self.value(old) for old in sources]
            self.define(output, self._choose(condition, *pair))
            self.changed = True
        self.copy_if(node, kept)


def _is_computed(value: Value) -> bool:
    return not isinstance(value.op, ops.Constant)


def _can_choose(node: Node, position: int) -> bool:
    if_true, if_false = node.sources(position)
    return if_true is if_false or (
        isinstance(if_true.type, Tensor) and if_true.type == if_false.type and is_small(if_true)
    )


def _wasted_work(node: Node) -> int:
    """The cost of the nodes that only one of the two branches has."""
    numbers: dict[Value, object] = {}
    table: dict[object, int] = {}
    costs: list[dict[int, int]] = []
    for region in node.regions:
        costs.append({})
        for inner in region.walk():
            meaning = inner if inner.regions else (inner.op, *(numbers.get(value, value) for value in inner.inputs))
            number = table.setdefault(meaning, len(table))
            numbers.update(dict.fromkeys(inner.outputs, number))
            costs[-1][number] = _cost(inner)
    return sum(cost for own, other in (costs, costs[::-1]) for number, cost in own.items() if number not in other)


def _cost(node: Node) -> int:
    if isinstance(node.op, ops.Constant | ops.Undefined | ops.Iota | ops.Reindex | ops.Reshape):
        return 0
    if node.regions:
        return len(node.outputs)
    values = (*node.inputs, *node.outputs)
    if not all(is_small(value) for value in values):
        return _BUDGET + 1
    vectors = (max(map(typical_size, values)) + 3) // 4
    if not isinstance(node.op, ops.Elementwise):
        return vectors
    by_constant = node.op.name in ("floor_divide", "remainder") and constant_of(node.inputs[1]) is not None
    return vectors * (3 if by_constant and node.output.dtype.kind in "iu" else PRIMITIVES[node.op.name].cost)


def _are_equal(left: Region, right: Region) -> bool:
    """Whether two regions do the same, node for node."""
    twins: dict[Value, Value] = {}

    def same(ours: Sequence[Value], theirs: Sequence[Value]) -> bool:
        return [twins.get(value, value) for value in ours] == list(theirs)

    if len(left.nodes) != len(right.nodes):
        return False
    for a, b in zip(left.nodes, right.nodes, strict=True):
        if a.op != b.op or a.regions or a.symbols != b.symbols or not same(a.inputs, b.inputs):
            return False
        if [output.type for output in a.outputs] != [output.type for output in b.outputs]:
            return False
        twins.update(zip(a.outputs, b.outputs, strict=True))
    return same(left.results, right.results)
