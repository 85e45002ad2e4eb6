"""Decides which values get a statement and a variable, and which are written out where they are used.

An expression is evaluated by the statement that holds it, which may be later than its place in the graph. That is
harmless but for a `Read`, which must then be kept in a variable if the memory may have been written meanwhile.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from clearwing.analysis.aliasing import Aliasing
from clearwing.analysis.uses import Uses
from clearwing.ir import ops
from clearwing.ir.graph import Graph, Node, Region, Value
from clearwing.ir.types import Ref
from clearwing.support.frozen import frozen

_LONGEST = 9  # Operations in one expression, beyond which it is hard to read.
_STATEMENTS = (ops.Update, ops.Expand, ops.Bind)


def is_view(value: Value) -> bool:
    """Whether NumPy may give a value without copying its operand."""
    if isinstance(value.op, ops.Contract):
        return len(value.operands) == 1
    return isinstance(value.op, ops.VIEWS) or value.op in (ops.Elementwise("real"), ops.Elementwise("imag"))


@frozen(slots=True)
class _Site:
    """A statement: its `region`, and its position in that and each enclosing region."""

    region: Region
    positions: Mapping[Region, int]
    reads_first: bool = True  # Whether it has used its operands by the time that it writes.


class Placement:
    """`may_inline(value, users)` lets a dialect keep more values in variables."""

    def __init__(self, graph: Graph, may_inline: Callable[[Value, Sequence[Node]], bool]) -> None:
        self.aliasing, self.uses, self.may_inline = Aliasing(graph), Uses(graph), may_inline
        self.inlined: set[Value] = set()
        self._sites: dict[Value, list[_Site]] = defaultdict(list)
        self._positions: dict[Node, int] = {}
        self._aliased: set[Value] = set()  # Tensors that a second variable may refer to.
        self._long = self._too_long(graph)
        self._place(graph.body, {})

    def may_overwrite(self, tensor: Value, user: Node) -> bool:
        """Whether `user` may take over an array that was made for a tensor, since nothing else needs it any more."""
        home = self.uses.home(user)
        if tensor in self._aliased or self.uses.home(tensor) is not home:
            return False
        return all(site.positions[home] <= self._positions[user] for site in self._sites[tensor])

    def may_share(self, tensor: Value, allocation: Node) -> bool:
        """Whether a buffer may be the very array of a tensor, which is so if nothing writes it."""
        return self.uses.home(tensor) is self.uses.home(allocation) and self.aliasing.is_constant(allocation.output)

    def shows_memory(self, tensor: Value) -> bool:
        """Whether a tensor's expression is a view of memory that may change."""
        while is_view(tensor) and tensor.operands[0] in self.inlined:
            tensor = tensor.operands[0]
        is_read = isinstance(tensor.op, ops.Read) and tensor in self.inlined
        return is_read and not self.aliasing.is_constant(tensor.operands[0])

    def _too_long(self, graph: Graph) -> set[Value]:
        lengths: dict[Value, int] = {}
        long = set()
        for node in graph.body.walk():
            if len(node.outputs) == 1 and not node.regions:
                length = (not _is_free(node.output)) + sum(lengths.get(value, 0) for value in node.inputs)
                if length >= _LONGEST and not _is_free(node.output):
                    long.add(node.output)
                elif _is_free(node.output) or (not node.output.name and len(self.uses.users(node.output)) == 1):
                    lengths[node.output] = length
        return long

    def _place(self, region: Region, outer: Mapping[Region, int]) -> None:
        writers = [position for position, node in enumerate(region.nodes) if self.aliasing.writes(node)]
        for result in region.results:
            self._sites[result].append(_Site(region, {**outer, region: len(region.nodes)}))
        self._aliased.update(region.results)
        for position, node in reversed(list(enumerate(region.nodes))):
            self._positions[node] = position
            positions = {**outer, region: position}
            for inner in node.regions:
                self._place(inner, positions)
            sites = [_Site(region, positions, not isinstance(node.op, ops.Scatter | ops.Call))]
            if self._inlines(node, region, writers[bisect_right(writers, position) :]):
                self.inlined.add(node.output)
                sites = self._sites[node.output]
            for value in node.inputs:
                self._sites[value] += sites
            if node.regions or (node.outputs and is_view(node.outputs[0]) and self._is_kept(node.output)):
                self._aliased.update(node.inputs)

    def _is_kept(self, view: Value) -> bool:
        return view in self._aliased or view not in self.inlined

    def _inlines(self, node: Node, region: Region, later_writers: list[int]) -> bool:
        if not (node.op.pure or isinstance(node.op, ops.Read)) or isinstance(node.op, _STATEMENTS):
            return False
        value, sites = node.output, self._sites[node.output]
        if not self.may_inline(value, self.uses.users(value)):
            return False
        last = max(
            (site.positions[region] + (site.region is not region or not site.reads_first) for site in sites), default=0
        )
        passed = (region.nodes[position] for position in later_writers[: bisect_right(later_writers, last - 1)])
        if isinstance(node.op, ops.Read):
            (ref,) = node.inputs
            if not ref.dtype.isnative or any(self.aliasing.may_write(each, ref) for each in passed):
                return False
        elif not _is_free(value) and next(passed, None) is not None:
            return False
        if _is_free(value):
            return not (value.name and isinstance(value.type, Ref) and value.shape and len(sites) > 1)
        return len(sites) == 1 and sites[0].region is region and not value.name and value not in self._long


def _is_free(value: Value) -> bool:
    """Whether a value takes so little time and text that each user can have its own."""
    match value.op:
        case ops.Constant() | ops.Iota():
            return not value.shape
        case ops.Read():
            return bool(value.shape)
        case ops.Reindex() if value.is_scalar:
            return not value.name
    return isinstance(value.op, ops.Reindex | ops.Undefined)
