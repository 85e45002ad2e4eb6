"""Buffers as values: each root's contents are a term, and a write through a view gives it a new one.

An *address* tells memory apart where only the run can. It counts bytes, and each buffer starts at its own
multiple of `SPACING`: the argument at position `k` at `k * SPACING`, and the others above or below those.
"""

from __future__ import annotations

import itertools
from collections.abc import Hashable

from clearwing.analysis.aliasing import base_of
from clearwing.backends.stablehlo import tensors, views
from clearwing.backends.stablehlo.extents import Extents
from clearwing.backends.stablehlo.sharing import Sharing
from clearwing.backends.stablehlo.terms import Term, where
from clearwing.ir import ops
from clearwing.ir.graph import Graph, Node, Value
from clearwing.ir.types import Ref
from clearwing.support.errors import Unsupported
from clearwing.symbolic import Dim, Expr, IndexMap, Symbol, dot, product

SPACING = 2**40
_ALLOCATIONS = "allocations"  # In the state, the address of the latest buffer that needed one at run time.


class Buffers:
    """`state` has all that changes as the program runs: the contents of each root, and whatever the caller adds."""

    def __init__(self, graph: Graph, extents: Extents, sharing: Sharing) -> None:
        self.extents, self.sharing = extents, sharing
        parameters = graph.body.parameters
        self._addresses: dict[Value, Dim] = {ref: position * SPACING for position, ref in enumerate(parameters)}
        self._spare = itertools.count(-SPACING, -SPACING)
        self.state: dict[Hashable, Term] = {}

    def begin(self) -> None:
        self.state[_ALLOCATIONS] = self.extents.code.constant(len(self._addresses) * SPACING)

    # Addresses

    def address(self, ref: Value) -> Dim:
        if not isinstance(ref.op, ops.VIEWS):
            return self._addresses[ref]
        (source,) = ref.operands
        view = ref.op.map.strides(source.strides) if isinstance(ref.op, ops.Reindex) else None
        return self.address(source) + (view[0] * ref.dtype.itemsize if view else 0)

    def place(self, root: Value, address: Term | None) -> None:
        """Gives a root its address. One with none is like no other."""
        self._addresses[root] = next(self._spare)
        if address is not None:
            self._addresses[root] = symbol = Symbol("address")
            self.extents.symbols[symbol] = address

    def allocate(self, root: Value, contents: Term, may_repeat: bool) -> None:
        """If the node `may_repeat`, buffers that it made earlier may still be in use."""
        self.state[root] = contents
        if may_repeat and self.sharing.is_located(root):
            self.state[_ALLOCATIONS] += SPACING
            self.place(root, self.state[_ALLOCATIONS])
        else:
            self.place(root, None)

    # Contents

    def view(self, node: Node, source: Term) -> Term:
        """What a view op gives for the contents of its operand."""
        (operand,) = node.inputs
        match node.op:
            case ops.Reindex(index_map):
                return views.reindex(self.extents, source, index_map)
            case ops.Reshape(shape):
                return views.reshape(self.extents, source, operand.shape, shape)
        return views.reinterpret(source, operand.dtype, node.output.dtype)

    def read(self, ref: Value) -> Term:
        if ref.node is not None and isinstance(ref.op, ops.VIEWS):
            return self.view(ref.node, self.read(ref.operands[0]))
        return self.state[ref]

    def write(self, node: Node, contents: Term) -> None:
        """Gives new contents to the ref that a node writes, and to all that shares its memory."""
        ref = node.inputs[0]
        while isinstance(ref.op, ops.VIEWS):
            ref, contents = ref.operands[0], self._written_through(ref, contents)
        self.state[ref] = contents
        for other in self.sharing.sharers[node]:
            self.state[other] = self._refreshed(other, ref)

    def _written_through(self, view: Value, contents: Term) -> Term:
        (source,) = view.operands
        match view.op:
            case ops.Reindex(index_map):
                return views.update(self.extents, self.read(source), index_map, contents)
            case ops.Reshape(shape):
                return views.reshape(self.extents, contents, shape, source.shape)
        return views.reinterpret(contents, view.dtype, source.dtype)

    def _refreshed(self, root: Value, written: Value) -> Term:
        """A root's contents, with those of another wherever the two are the same memory."""
        if root.dtype != written.dtype:
            raise Unsupported("this writes memory that is also in use as another dtype, and XLA has only values")
        old, new = self.state[root], self.state[written]
        gap = self.extents.term(self.address(written) - self.address(root))
        if old.rank == new.rank and self.sharing.is_whole(root) and self.sharing.is_whole(written):
            return where(gap.equals(0), tensors.fit(new, old.shape), old)
        reach = max(map(self._reach, self.sharing.aliasing.origins(root)))
        ours, theirs = self._offsets(root) + reach, self._offsets(written) + (gap / root.dtype.itemsize + reach)
        memory = old.code.full((2 * reach + 1,), 0, old.dtype)
        for ref, offsets, contents in ((root, ours, old), (written, theirs, new)):
            inside = self.extents.valid(ref.shape) & (offsets >= 0) & (offsets <= 2 * reach)
            memory = tensors.scatter(memory, [where(inside, offsets, -1)], contents)
        return tensors.gather(memory, [ours])

    def _offsets(self, root: Value) -> Term:
        return self.extents.positions(root.shape, [dot(IndexMap.identity(root.shape).targets, root.strides)])[0]

    def _reach(self, origin: Value) -> int:
        """A bound on how many elements apart two of a buffer's can be."""
        assert isinstance(origin.type, Ref) and base_of(origin) is origin
        if isinstance(origin.op, ops.Undefined):
            return 0
        sizes = self.extents.sizes(origin.shape)
        steps = [abs(stride) for stride in origin.strides if not isinstance(stride, Expr)]
        reach = dot(sizes, steps) if origin.node is None else product(sizes)
        assert isinstance(reach, int)
        return reach
