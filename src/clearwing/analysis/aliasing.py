"""Which refs can share memory, and what each node may write.

A ref is a view of a *root*. A root is either an *origin* (an argument, an `Allocate`, an output of a
`Call`, an `Undefined`) or a *merge* (a loop's parameter or output, an output of an `If`), which stands
for whichever of its sources arrived.

Two refs are compared as they are at one moment: within a loop, in the same iteration. To compare
different iterations, use `may_ever_share`.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable, Iterator

from clearwing.analysis.ranges import disjoint
from clearwing.ir import ops
from clearwing.ir.graph import Graph, Node, Region, Value
from clearwing.ir.types import Ref
from clearwing.support.frozen import frozen
from clearwing.symbolic import IndexMap

_MOST_PAIRS = 500  # A search that visits more pairs of roots than this assumes that they share.


@frozen(slots=True)
class _Merge:
    node: Node
    sources: tuple[Value, ...]  # One for each path: the two branches, or a loop's entry and its back edge.


def base_of(ref: Value) -> Value:
    """The root of a ref."""
    while ref.node is not None and isinstance(ref.node.op, ops.VIEWS):
        ref = ref.node.inputs[0]
    return ref


class Aliasing:
    """The answers for one graph. No argument that is written may overlap itself.

    Sets of origins are integers with a bit for each, which keeps long chains of merges cheap.
    """

    def __init__(self, graph: Graph) -> None:
        self._clock = 0
        self._born: dict[Value, int] = {}
        self._lifetimes: dict[Node, tuple[int, int]] = {}
        self._merges: dict[Value, _Merge] = {}
        self._origins: list[Value] = []
        self._bits: dict[Value, int] = {}
        self._stores: list[Node] = []
        self._calls: list[Node] = []
        self._callers: set[Node] = set()  # The calls with effects, and the nodes that hold one.
        parameters = graph.body.parameters
        self._note_roots(parameters, None)
        self._record(graph.body)
        self._trace_origins()
        self._overlaps = [self._union([parameters[a], parameters[b]]) for a, b in graph.overlaps]
        self._undefined = self._union(origin for origin in self._origins if isinstance(origin.op, ops.Undefined))
        self._foreign = self._union(output for call in self._calls for output in call.outputs)
        given = self._union(value for call in self._calls for value in call.inputs)
        self._exposed = (self._union(parameters) | given | self._foreign) & ~self._undefined
        self._returned = self._union(graph.body.results)
        self._changing = self._reach(self._union(store.inputs[0] for store in self._stores))
        self._changing |= self._exposed if self._calls else 0
        self._shared: dict[tuple[Value, Value], bool] = {}
        self._stored: dict[Node, tuple[Value, ...]] = {}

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
        return frozenset(self._members(self._bits_of(ref)))

    def is_exposed(self, ref: Value) -> bool:
        """Whether the caller or a host call can see the memory while the graph runs, or after it raises."""
        return bool(self._bits_of(ref) & self._exposed)

    def shows_writes(self, ref: Value) -> bool:
        """Whether anyone could see how far the writes to it had got, were the graph to raise."""
        return not all(map(self._is_finished_first, self._members(self._bits_of(ref) & self._exposed)))

    def _is_finished_first(self, origin: Value) -> bool:
        """Whether it is a fresh buffer that is never written once a call has been given it."""
        bit, born = self._bits[origin], self._born[origin]
        earlier = (root for root in self._merges if self._born[root] < born)  # They may hold that of another trip.
        if not isinstance(origin.op, ops.Allocate) or any(self._bits[root] & bit for root in earlier):
            return False
        shown = min(self._lifetimes[call][0] for call in self._calls if self._union(call.inputs) & bit)
        loops = (self._lifetimes[node] for node in self._callers if isinstance(node.op, ops.Loop))
        shown = min([shown, *(start for start, end in loops if born <= start < shown <= end)])
        return all(self._lifetimes[store][0] < shown for store in self._stores if self._bits_of(store.inputs[0]) & bit)

    def is_returned(self, ref: Value) -> bool:
        return bool(self._bits_of(ref) & self._returned)

    def escapes(self, ref: Value) -> bool:
        """Whether the memory may outlive the call."""
        return self.is_exposed(ref) or self.is_returned(ref)

    def may_be_undefined(self, ref: Value) -> bool:
        return bool(self._bits_of(ref) & self._undefined)

    # Sharing

    def may_ever_share(self, left: Value, right: Value) -> bool:
        """Whether two refs may be views of one buffer, even in different iterations."""
        return bool(self._reach(self._bits_of(left)) & self._bits_of(right))

    def may_share(self, left: Value, right: Value) -> bool:
        """Whether two refs may be views of one buffer at one moment."""
        if not self.may_ever_share(left, right):
            return False
        pair = base_of(left), base_of(right)
        if pair not in self._shared:
            self._shared[pair] = self._search(pair)
        return self._shared[pair]

    def may_overlap(self, left: Value, right: Value) -> bool:
        """Whether two refs may have an element in common at one moment."""
        if base_of(left) is not base_of(right):
            return self.may_share(left, right)
        ours, theirs = self.root(left)[1], self.root(right)[1]
        return ours is None or theirs is None or not disjoint(ours, theirs)

    # Writes

    def written(self, node: Node) -> tuple[Value, ...]:
        """Refs that cover all that a node may write of the memory that exists before it.

        Their roots are defined outside the node, though a view may be one that is made inside it.
        """
        if node not in self._callers:
            return self._stored_by(node)
        exposed = (origin for origin in self._members(self._exposed) if self._born[origin] <= self._lifetimes[node][0])
        return (*self._stored_by(node), *exposed)

    def writes(self, node: Node) -> bool:
        """Whether a node may write any memory that exists before it."""
        return node in self._callers or bool(self._stored_by(node))

    def may_write(self, node: Node, ref: Value) -> bool:
        """Whether a node may change the contents of a ref that is defined before it."""
        if node in self._callers and self.is_exposed(ref):
            return True
        return any(self.may_overlap(target, ref) for target in self._stored_by(node))

    def is_constant(self, ref: Value) -> bool:
        """Whether nothing in the graph writes the ref's buffer once it has been allocated."""
        return not self._bits_of(ref) & self._changing

    def _stored_by(self, node: Node) -> tuple[Value, ...]:
        """What a node may write, host calls aside."""
        if not node.regions:
            return node.inputs[:1] if isinstance(node.op, ops.Write | ops.Scatter) else ()
        if node not in self._stored:
            inside = [ref for region in node.regions for inner in region.nodes for ref in self._stored_by(inner)]
            self._stored[node] = tuple(dict.fromkeys(self._seen_from_outside(inside, node)))
        return self._stored[node]

    def _seen_from_outside(self, refs: list[Value], node: Node) -> Iterator[Value]:
        start, end = self._lifetimes[node]
        pending, expanded = refs[::-1], set()
        while pending:
            ref = pending.pop()
            root = base_of(ref)
            if not start < self._born[root] <= end:
                yield ref
            elif root not in expanded:
                expanded.add(root)
                pending += map(base_of, self.sources(root))

    # Sets of origins

    def _bits_of(self, ref: Value) -> int:
        return self._bits[base_of(ref)]

    def _union(self, values: Iterable[Value]) -> int:
        return functools.reduce(operator.or_, (self._bits_of(ref) for ref in values if isinstance(ref.type, Ref)), 0)

    def _members(self, bits: int) -> Iterator[Value]:
        while bits:
            lowest = bits & -bits
            yield self._origins[lowest.bit_length() - 1]
            bits ^= lowest

    def _reach(self, bits: int) -> int:
        """The origins that may share memory with one of these. A call may return any memory that it can see."""
        reach = bits & ~self._undefined
        for pair in self._overlaps:
            reach |= pair if bits & pair else 0
        if bits & self._exposed:
            reach |= self._exposed if bits & self._foreign else self._foreign
        return reach

    # Construction

    def _record(self, region: Region) -> None:
        for node in region.nodes:
            if node.op.pure and not isinstance(node.op, ops.Undefined):
                continue
            start, calls = self._clock, len(self._calls)
            self._clock += 1
            for inner in node.regions:
                self._note_roots(inner.parameters, node)
                self._record(inner)
            self._lifetimes[node] = start, self._clock
            self._clock += 1
            self._note_roots(node.outputs, node)
            if isinstance(node.op, ops.Write | ops.Scatter):
                self._stores.append(node)
            elif isinstance(node.op, ops.Call) and node.op.effects:
                self._calls.append(node)
            if len(self._calls) > calls:
                self._callers.add(node)

    def _note_roots(self, values: tuple[Value, ...], node: Node | None) -> None:
        for position, value in enumerate(values):
            if not isinstance(value.type, Ref):
                continue
            self._born[value] = self._clock
            if node is not None and node.regions:
                self._merges[value] = _Merge(node, node.sources(position))
                self._bits[value] = 0
            else:
                self._bits[value] = 1 << len(self._origins)
                self._origins.append(value)

    def _trace_origins(self) -> None:
        """Merges are in program order, so only what flows round a loop needs another sweep."""
        changed = True
        while changed:
            changed = False
            for root, merge in self._merges.items():
                bits = self._union(merge.sources)
                changed = changed or bits != self._bits[root]
                self._bits[root] = bits

    def _search(self, start: tuple[Value, Value]) -> bool:
        """Follows the younger root back to its sources until the two meet.

        A pair that comes round again adds nothing, which is why a rotation of distinct buffers stays distinct.
        """
        pending, seen = [start], {start}
        while pending:
            pair = pending.pop()
            if self._shared.get(pair) is False or not self.may_ever_share(*pair):
                continue
            earlier = self._earlier_pairs(*sorted(pair, key=self._born.__getitem__))
            if earlier is None or pair in self._shared or len(seen) > _MOST_PAIRS:
                return True
            for left, right in earlier:
                if (roots := (base_of(left), base_of(right))) not in seen:
                    seen.add(roots)
                    pending.append(roots)
        self._shared.update(dict.fromkeys(seen, False))
        return False

    def _earlier_pairs(self, older: Value, younger: Value) -> list[tuple[Value, Value]] | None:
        """The pairs of which one must share for these two to, or None if these two simply may."""
        merge = self._merges.get(younger)
        if older is younger:
            return None
        if merge is None:
            return None if younger.node is None or self._bits[younger] & self._foreign else []
        if self._born[older] == self._born[younger]:
            return list(zip(self._merges[older].sources, merge.sources, strict=True))
        if isinstance(merge.node.op, ops.Loop) and self._born[older] > self._lifetimes[merge.node][0]:
            return None  # The loop's output may be the older root of any iteration.
        return [(older, source) for source in merge.sources]
