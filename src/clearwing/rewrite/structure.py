"""What the rewriter needs to know about each value: what it is made of, and how often it is computed."""

from __future__ import annotations

from clearwing.analysis.aliasing import Aliasing
from clearwing.ir import ops
from clearwing.ir.builder import constant_of, primitive_of
from clearwing.ir.graph import Graph, Node, Region, Value
from clearwing.ir.types import Tensor
from clearwing.simplify.folding.broadcasts import varying_axes
from clearwing.symbolic import Dim, IndexMap, Shape, Symbol

_UNKNOWN_TRIPS = 16
_LINEAR = ("add", "subtract", "multiply", "divide", "negative", "where", "bitwise_and")


def viewed(value: Value) -> Value:
    """The tensor whose elements a value only rearranges."""
    return viewed(value.operands[0]) if isinstance(value.op, ops.Reindex) else value


def index_gap(value: Value) -> Dim | None:
    """For a comparison of indices, such as `np.eye`, the expression that is zero where the value is one."""
    match value.op, [operand.op for operand in value.operands]:
        case ops.Cast(), _:
            return index_gap(value.operands[0])
        case ops.Reindex(index_map), _ if (gap := index_gap(value.operands[0])) is not None:
            return IndexMap(value.operands[0].shape, (gap,)).after(index_map).targets[0]
        case ops.Elementwise("equal"), [ops.Iota(left), ops.Iota(right)] if left.shape == right.shape:
            return left.targets[0] - right.targets[0]
    return None


def masked_diagonal(value: Value) -> tuple[Value, Value] | None:
    """The mask and the contents of a `where` that is zero off a diagonal, as `np.diag` makes, or of a cast of one."""
    chosen = value.operands[0] if isinstance(value.op, ops.Cast) else value
    if primitive_of(chosen) == "bitwise_and" and chosen.dtype.kind == "b":  # What a `where` of booleans is folded to.
        pairs = (chosen.operands[0], chosen.operands[1]), (chosen.operands[1], chosen.operands[0])
        return next((pair for pair in pairs if index_gap(pair[0]) is not None), None)
    if primitive_of(chosen) != "where":
        return None
    mask, contents, rest = chosen.operands
    return (mask, contents) if index_gap(mask) is not None and constant_of(viewed(rest)) == 0 else None


def is_diagonal(value: Value, depth: int = 6) -> bool:
    """Whether a value looks diagonal. This only guides the search: the rules prove it for themselves."""
    value = viewed(value)
    if index_gap(value) is not None or masked_diagonal(value):
        return True
    verdicts = (is_diagonal(operand, depth - 1) for operand in value.operands)
    if depth and primitive_of(value) in ("add", "subtract"):
        return all(verdicts)
    return bool(depth) and primitive_of(value) in ("multiply", "divide", "negative") and any(verdicts)


def is_product_of_difference(value: Value, depth: int = 4) -> bool:
    """Whether a value has a sum or a difference among its factors, as centring by `(eye - ones / n) @ x` does."""
    if not depth or not (isinstance(value.op, ops.Contract) or primitive_of(value) in ("multiply", "divide")):
        return False
    factors = [factor for factor in map(viewed, value.operands) if factor.shape]
    has_sum = any(primitive_of(each) in ("add", "subtract") for each in factors)
    return has_sum or any(is_product_of_difference(each, depth - 1) for each in factors)


def share_a_factor(left: Value, right: Value) -> bool:
    """Whether two sums of matrix products have a factor in common, as `a @ b` and `2 * a @ c` do."""
    return not _factors(left).isdisjoint(_factors(right))


def _factors(value: Value, depth: int = 4) -> set[Value]:
    value = viewed(value)
    if not depth or not (isinstance(value.op, ops.Contract) or primitive_of(value) in _LINEAR):
        return set()
    own = {viewed(operand) for operand in value.operands} if isinstance(value.op, ops.Contract) else set()
    return own.union(*(_factors(operand, depth - 1) for operand in value.operands))


def product_bearing(graph: Graph) -> set[Value]:
    """The tensors that are made, by linear steps, of contractions, outer products or diagonal matrices."""
    found: set[Value] = set()
    for node in graph.body.walk():
        if len(node.outputs) == 1 and isinstance(node.output.type, Tensor):
            inherits = any(operand in found and operand.shape for operand in node.inputs)
            if (inherits and _is_linear(node.op)) or _is_product(node.output):
                found.add(node.output)
    return found


def _is_linear(op: ops.Op) -> bool:
    match op:
        case ops.Reindex() | ops.Reduce("add") | ops.Cast():
            return True
    return isinstance(op, ops.Elementwise) and op.name in _LINEAR


def _is_product(value: Value) -> bool:
    if primitive_of(value) == "multiply":
        left, right = (set(varying_axes(operand)) for operand in value.operands)
        return bool(left - right and right - left)
    return isinstance(value.op, ops.Contract) or (primitive_of(value) == "equal" and index_gap(value) is not None)


class Repetitions:
    """For each value, the trip counts of the loops out of which it cannot be hoisted, outermost first."""

    def __init__(self, graph: Graph) -> None:
        self._aliasing = Aliasing(graph)
        self._trips: dict[Value | Symbol | None, Shape] = {}
        self._visit(graph.body, (), ())

    def __getitem__(self, item: Value | Symbol) -> Shape:
        return self._trips.get(item, ())

    def _visit(self, region: Region, loops: tuple[Node, ...], trips: Shape) -> None:
        self._trips.update(dict.fromkeys((*region.parameters, *region.symbols), trips))
        for node in region.nodes:
            if loops:
                self._trips.update(dict.fromkeys((*node.outputs, *node.symbols), self._of_node(node, loops, trips)))
            if isinstance(node.op, ops.Loop):
                inner = (*trips, _UNKNOWN_TRIPS if node.op.count is None else node.op.count)
                self._trips[node.op.index] = inner
                self._visit(node.regions[0], (*loops, node), inner)
            else:
                for branch in node.regions:
                    self._visit(branch, loops, trips)

    def _of_node(self, node: Node, loops: tuple[Node, ...], trips: Shape) -> Shape:
        needs: list[Value | Symbol] = [*node.inputs, *node.used_symbols()]
        depth = max((len(self[item]) for item in needs), default=0)
        if isinstance(node.op, ops.Read):
            while depth < len(loops) and self._aliasing.may_write(loops[depth], node.inputs[0]):
                depth += 1
        elif not node.op.pure:
            return trips
        return trips[:depth]
