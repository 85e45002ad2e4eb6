"""Moves what does not change out of loops, when that is safe and saves work."""

from __future__ import annotations

from clearwing.analysis.aliasing import Aliasing, base_of
from clearwing.analysis.totality import is_total
from clearwing.ir import ops
from clearwing.ir.elementwise import PRIMITIVES
from clearwing.ir.graph import Graph, Node, Value
from clearwing.ir.rebuild import Rebuilder
from clearwing.ir.types import Opaque, Ref, Tensor
from clearwing.simplify.loops import always_enters
from clearwing.simplify.sizes import is_small, typical_size
from clearwing.symbolic import Symbol

_WORTH_STORING = 4  # Additions for each element, beyond which loading a result beats computing it again.
_REPEATS = 4
_DEEPEST = 4  # Each round lifts nodes by one level.


def hoist_invariants(graph: Graph) -> Graph:
    for _ in range(_DEEPEST):
        loops = [node for node in graph.body.walk() if isinstance(node.op, ops.Loop)]
        if not loops:
            break
        aliasing = Aliasing(graph)
        lifted = {loop: _worthwhile(_movable(loop, aliasing), _read_repeatedly(loop)) for loop in loops}
        if not any(lifted.values()):
            break
        graph = _Hoist(graph, lifted).run()
        inner = {node for loop in loops for node in loop.regions[0].nodes}
        if not any(lifted[loop] for loop in loops if loop in inner):
            break
    return graph


def _movable(loop: Node, aliasing: Aliasing) -> list[Node]:
    """The nodes of a loop's body that mean the same before the loop."""
    assert isinstance(loop.op, ops.Loop)
    (body,) = loop.regions
    varying: set[Value | Symbol | None] = {*body.parameters, *body.symbols, loop.op.index}
    certain = always_enters(loop)  # Whether the first iteration is sure to get this far,
    unobserved = True  # and whether an error here would look the same as one before the loop.
    movable = []
    for node in body.nodes:
        moves = varying.isdisjoint(node.inputs) and varying.isdisjoint(node.used_symbols() | _bounds(node))
        if isinstance(node.op, ops.Check) or _is_pure_call(node):
            moves = moves and certain and unobserved
        elif node.op.pure or isinstance(node.op, ops.Read):
            moves = moves and (certain or is_total(node, aliasing))
            moves = moves and (node.op.pure or not aliasing.may_write(loop, node.inputs[0]))
        elif node.regions:
            moves = moves and _is_invariant(node, loop, varying, aliasing)
            moves = moves and ((certain and unobserved) or _is_harmless(node, certain, aliasing))
        else:
            moves = False
        if moves:
            movable.append(node)
            continue
        varying.update(node.outputs, node.symbols)
        certain = certain and not _may_stop(node)
        unobserved = unobserved and not any(map(aliasing.is_exposed, aliasing.written(node)))
    return movable


def _is_invariant(node: Node, loop: Node, varying: set[Value | Symbol | None], aliasing: Aliasing) -> bool:
    """Whether a branch or an inner loop has no effect, reads nothing that changes, and gives what is only read."""
    if aliasing.writes(node):
        return False
    inside = _with_inside(node)
    regions = [region for each in inside for region in each.regions]
    used = {x for each in inside for x in each.inputs} | {x for region in regions for x in region.results}
    own = {x for each in inside for x in each.outputs} | {x for region in regions for x in region.parameters}
    symbols = {symbol for each in inside for symbol in each.used_symbols() | _bounds(each)}
    return (
        varying.isdisjoint(used | symbols)
        and not any(isinstance(x.type, Opaque) for x in used | own)
        and not any(isinstance(x.type, Ref) and aliasing.may_write(loop, x) for x in used - own)
        and _are_only_read({x for x in node.outputs if isinstance(x.type, Ref)}, loop)
    )


def _are_only_read(roots: set[Value], loop: Node) -> bool:
    inside = _with_inside(loop) if roots else []
    passed = [x for node in inside if not isinstance(node.op, (ops.Read, *ops.VIEWS)) for x in node.inputs]
    passed += [x for node in inside for region in node.regions for x in region.results]
    return roots.isdisjoint(map(base_of, passed))


def _is_harmless(node: Node, certain: bool, aliasing: Aliasing) -> bool:
    """Whether a branch or an inner loop is sure to end well. Unless `certain`, it may lose the checks before it."""
    inside = _with_inside(node)
    if _may_stop(node) or any(isinstance(each.op, ops.Loop) and each.op.count is None for each in inside):
        return False
    return certain or all(isinstance(each.op, ops.If) or is_total(each, aliasing) for each in inside)


def _with_inside(node: Node) -> list[Node]:
    return [node, *(inner for region in node.regions for inner in region.walk())]


def _is_pure_call(node: Node) -> bool:
    values = (*node.inputs, *node.outputs)
    return isinstance(node.op, ops.Call) and not node.op.effects and all(isinstance(x.type, Tensor) for x in values)


def _bounds(node: Node) -> set[Symbol]:
    symbols = [*node.symbols, *(symbol for region in node.regions for symbol in region.symbols)]
    bounds = [bound for symbol in symbols for bound in (symbol.low, symbol.high)]
    return {symbol for bound in bounds if not isinstance(bound, int) for symbol in bound.symbols}


def _may_stop(node: Node) -> bool:
    return any(isinstance(each.op, ops.Check | ops.Call) for each in _with_inside(node))


def _read_repeatedly(loop: Node) -> set[Value]:
    """What one trip broadcasts, or multiplies by a matrix."""
    nodes = loop.regions[0].nodes
    views = (node for node in nodes if isinstance(node.op, ops.Reindex) and not node.inputs[0].is_scalar)
    products = (node for node in nodes if isinstance(node.op, ops.Contract) and len(node.output.shape) > 1)
    factors = {factor for node in products for factor in node.inputs if _meets_a_matrix(factor, node)}
    return factors | {v.inputs[0] for v in views if typical_size(v.output) >= _REPEATS * typical_size(v.inputs[0])}


def _meets_a_matrix(factor: Value, product: Node) -> bool:
    assert isinstance(product.op, ops.Contract)
    own = product.op.operands[product.inputs.index(factor)]
    return len(own) > 1 and not set(product.op.result) <= set(own)


def _worthwhile(movable: list[Node], repeated: set[Value]) -> list[Node]:
    """Those that save work, and those that they need. A large, cheap array is left to fuse, unless `repeated`."""
    costs: dict[Value, int] = {}
    wanted = set()
    for node in movable:
        cost = _cost(node) + sum(costs.get(value, 0) for value in set(node.inputs))
        if cost >= (_WORTH_STORING if repeated.isdisjoint(node.outputs) else 1) or (
            node.inputs and all(map(is_small, node.outputs)) and not isinstance(node.op, ops.VIEWS)
        ):
            wanted.add(node)
        else:
            costs.update(dict.fromkeys(node.outputs, cost))
    definers = {symbol: node for node in movable for symbol in node.symbols}
    for node in reversed(movable):
        if node in wanted:
            inside = _with_inside(node)
            results = (x for each in inside for region in each.regions for x in region.results)
            used = (*results, *(x for each in inside for x in each.inputs))
            wanted.update(value.node for value in used if value.node is not None)
            wanted.update(definers[s] for each in inside for s in each.used_symbols() | _bounds(each) if s in definers)
    return [node for node in movable if node in wanted]


def _cost(node: Node) -> int:
    match node.op:
        case ops.Elementwise(name):
            return PRIMITIVES[name].cost
        case ops.Reduce() | ops.ArgReduce() | ops.Scan() | ops.Contract() | ops.Compress() | ops.Expand():
            return _WORTH_STORING
        case ops.Call() | ops.If() | ops.Loop():
            return _WORTH_STORING
        case ops.Reinterpret(dtype) if isinstance(node.output.type, Tensor):
            return _WORTH_STORING * (dtype.itemsize != node.inputs[0].dtype.itemsize)  # Its operand is stored anyway.
        case ops.Gather():
            return _WORTH_STORING - 1
    return 0


class _Hoist(Rebuilder):
    def __init__(self, graph: Graph, lifted: dict[Node, list[Node]]) -> None:
        super().__init__(graph)
        self.lifted = lifted
        self.moved = {node for nodes in lifted.values() for node in nodes}

    def visit(self, node: Node) -> None:
        if node not in self.moved:
            self._place(node)

    def _place(self, node: Node) -> None:
        for early in self.lifted.get(node, ()):
            with self.builder.located(early.spans):
                self._place(early)
        self.copy(node)
