"""Which refs can share memory, and what each node may write.

A ref is a view of a *root*. A root is either an *origin* (an argument, an `Allocate`, an output of a
`Call`, an `Undefined`) or a *merge* (a loop's parameter or output, an output of an `If`), which stands
for whichever of its sources arrived.

Two refs are compared as they are at one moment: within a loop, in the same iteration. To compare
different iterations, use `may_ever_share`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from clearwing.analysis.ranges import disjoint
from clearwing.ir import ops
from clearwing.ir.graph import Graph, Node, Region, Value
from clearwing.ir.types import Ref
from clearwing.symbolic import IndexMap

_MOST_PAIRS = 1000  # A search that visits more pairs of roots than this assumes that they share.


@dataclass(frozen=True, slots=True)
class _Merge:
    node: Node
    sources: tuple[Value, ...]  # One for each path: the two branches, or a loop's entry and its back edge.


def base_of(ref: Value) -> Value:
    """The root of a ref."""
    while isinstance(ref.op, ops.VIEWS):
        ref = ref.operands[0]
    return ref


class Aliasing:
    """The answers for one graph. No argument that is written may overlap itself."""

    def __init__(self, graph: Graph) -> None:
        parameters = graph.body.parameters
        self._arguments = [value for value in parameters if isinstance(value.type, Ref)]
        self._overlapping = {(parameters[a], parameters[b]) for pair in graph.overlaps for a, b in (pair, pair[::-1])}
        self._clock = 0
        self._born: dict[Value, int] = dict.fromkeys(self._arguments, 0)
        self._lifetimes: dict[Node, tuple[int, int]] = {}
        self._merges: dict[Value, _Merge] = {}
        self._writers: list[Node] = []
        self._record(graph.body)
        self._origins = self._trace_origins()
        self._calls = [node for node in self._writers if isinstance(node.op, ops.Call)]
        given = (value for node in self._calls for value in (*node.inputs, *node.outputs))
        self._exposed = dict.fromkeys([*self._arguments, *sorted(self._all_origins(given), key=self._born.__getitem__)])
        self._returned = self._all_origins(graph.body.results)
        self._changing = self._all_origins(ref for node in self._writers for ref in self._targets(node))
        self._shared: dict[tuple[Value, Value], bool] = {}
        self._written: dict[Node, tuple[Value, ...]] = {}

    # Roots

    def root(self, ref: Value) -> tuple[Value, IndexMap | None]:
        """The root of a ref, and the map into it, which is None past a `Reshape` or a `Reinterpret`."""
        index_map = None
        while isinstance(ref.op, ops.Reindex):
            index_map = ref.op.map if index_map is None else ref.op.map.after(index_map)
            ref = ref.operands[0]
        if isinstance(ref.op, ops.VIEWS):
            return base_of(ref), None
        return ref, index_map or IndexMap.identity(ref.shape)

    def sources(self, root: Value) -> tuple[Value, ...]:
        """What may arrive at a merge. Any other ref has none."""
        return self._merges[root].sources if root in self._merges else ()

    def origins(self, ref: Value) -> frozenset[Value]:
        """Every origin whose memory the ref may ever be a view of."""
        root = base_of(ref)
        return self._origins.get(root) or frozenset([root])

    def is_exposed(self, ref: Value) -> bool:
        """Whether the caller or a host call can see the memory while the graph runs, or after it raises."""
        return any(origin in self._exposed for origin in self.origins(ref))

    def is_returned(self, ref: Value) -> bool:
        return not self._returned.isdisjoint(self.origins(ref))

    def escapes(self, ref: Value) -> bool:
        """Whether the memory may outlive the call."""
        return self.is_exposed(ref) or self.is_returned(ref)

    def may_be_undefined(self, ref: Value) -> bool:
        return any(isinstance(origin.op, ops.Undefined) for origin in self.origins(ref))

    # Sharing

    def may_ever_share(self, left: Value, right: Value) -> bool:
        """Whether two refs may be views of one buffer, even in different iterations."""
        ours, theirs = self.origins(left), self.origins(right)
        if any(not isinstance(origin.op, ops.Undefined) for origin in ours & theirs):
            return True
        if not self._calls and not self._overlapping:
            return False
        return any(self._origins_share(a, b) for a in ours for b in theirs)

    def may_share(self, left: Value, right: Value) -> bool:
        """Whether two refs may be views of one buffer at one moment."""
        pair = base_of(left), base_of(right)
        if pair not in self._shared:
            self._shared[pair] = self._search(*pair)
        return self._shared[pair]

    def may_overlap(self, left: Value, right: Value) -> bool:
        """Whether two refs may have an element in common at one moment."""
        if not self.may_share(left, right):
            return False
        (root, ours), (other, theirs) = self.root(left), self.root(right)
        return root is not other or ours is None or theirs is None or not disjoint(ours, theirs)

    # Writes

    def written(self, node: Node) -> tuple[Value, ...]:
        """Refs that cover all that a node may write of the memory that exists before it.

        Their roots are defined outside the node, though a view may be one that is made inside it.
        """
        if not node.regions:
            return self._targets(node)
        if node not in self._written:
            inside = (ref for region in node.regions for inner in region.nodes for ref in self.written(inner))
            self._written[node] = tuple(dict.fromkeys(self._seen_from_outside(inside, node)))
        return self._written[node]

    def may_write(self, node: Node, ref: Value) -> bool:
        """Whether a node may change the contents of a ref that is defined before it."""
        return any(self.may_overlap(target, ref) for target in self.written(node))

    def is_constant(self, ref: Value) -> bool:
        """Whether nothing in the graph writes the ref's buffer once it has been allocated."""
        origins = self.origins(ref)
        partners = (right for left, right in self._overlapping if left in origins)
        return self._changing.isdisjoint(origins) and self._changing.isdisjoint(partners)

    def _targets(self, node: Node) -> tuple[Value, ...]:
        match node.op:
            case ops.Write() | ops.Scatter():
                return node.inputs[:1]
            case ops.Call(effects=True):
                return tuple(self._exposed)
        return ()

    def _seen_from_outside(self, refs: Iterable[Value], node: Node) -> Iterator[Value]:
        start, end = self._lifetimes[node]
        pending = list(refs)[::-1]
        expanded = set()
        while pending:
            ref = pending.pop()
            root = base_of(ref)
            if not start < self._born[root] <= end:
                yield ref
            elif root in self._merges and root not in expanded:
                expanded.add(root)
                pending += [base_of(source) for source in self._merges[root].sources]
            elif _is_foreign(root):
                yield from (origin for origin in self._exposed if not start < self._born[origin] <= end)

    # Construction

    def _record(self, region: Region) -> None:
        for node in region.nodes:
            start = self._clock
            self._clock += 1
            for inner in node.regions:
                self._note_roots(inner.parameters, node)
                self._record(inner)
            if node.regions:
                self._lifetimes[node] = start, self._clock
                self._clock += 1
            if node.outputs and not isinstance(node.op, ops.VIEWS):
                self._note_roots(node.outputs, node)
            if isinstance(node.op, ops.Write | ops.Scatter) or (isinstance(node.op, ops.Call) and node.op.effects):
                self._writers.append(node)

    def _note_roots(self, values: tuple[Value, ...], node: Node) -> None:
        for position, value in enumerate(values):
            if isinstance(value.type, Ref):
                self._born[value] = self._clock
                if node.regions:
                    self._merges[value] = _Merge(node, node.sources(position))

    def _trace_origins(self) -> dict[Value, frozenset[Value]]:
        followers: dict[Value, list[Value]] = defaultdict(list)
        for root, merge in self._merges.items():
            for source in merge.sources:
                followers[base_of(source)].append(root)
        origins = {root: frozenset([] if root in self._merges else [root]) for root in self._born}
        pending = [root for root in followers if root not in self._merges][::-1]
        while pending:
            root = pending.pop()
            for follower in followers.get(root, ()):
                if not origins[root] <= origins[follower]:
                    origins[follower] |= origins[root]
                    pending.append(follower)
        return origins

    def _all_origins(self, values: Iterable[Value]) -> set[Value]:
        return {
            origin for value in dict.fromkeys(values) if isinstance(value.type, Ref) for origin in self.origins(value)
        }

    def _origins_share(self, left: Value, right: Value) -> bool:
        if left is right:
            return not isinstance(left.op, ops.Undefined)
        if _is_foreign(left) or _is_foreign(right):
            return left in self._exposed and right in self._exposed
        return (left, right) in self._overlapping

    def _search(self, left: Value, right: Value) -> bool:
        """Follows the younger root back to its sources until the two meet.

        A pair that comes round again adds nothing, which is why a rotation of distinct buffers stays distinct.
        """
        pending, seen = [(left, right)], {(left, right)}
        while pending:
            older, younger = sorted(pending.pop(), key=self._born.__getitem__)
            if not self.may_ever_share(older, younger):
                continue
            pairs = self._earlier_pairs(older, younger)
            if pairs is None or len(seen) > _MOST_PAIRS:
                return True
            fresh = {(base_of(a), base_of(b)) for a, b in pairs} - seen
            pending += fresh
            seen |= fresh
        return False

    def _earlier_pairs(self, older: Value, younger: Value) -> list[tuple[Value, Value]] | None:
        """The pairs of which one must share for these two to, or None if these two simply may."""
        merge = self._merges.get(younger)
        if older is younger:
            return None
        if merge is None:
            return None if younger.node is None or _is_foreign(younger) else []
        if self._born[older] == self._born[younger] and older in self._merges:
            return list(zip(self._merges[older].sources, merge.sources, strict=True))
        if isinstance(merge.node.op, ops.Loop) and self._born[older] > self._lifetimes[merge.node][0]:
            return None  # The loop's output may be the older root of any iteration.
        return [(older, source) for source in merge.sources]


def _is_foreign(origin: Value) -> bool:
    """Whether an origin may be any memory that a host call can reach."""
    return isinstance(origin.op, ops.Call) and origin.op.effects
