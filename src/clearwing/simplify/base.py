"""What the passes share: a copier that applies the algebraic identities to all that it builds."""

from __future__ import annotations

from clearwing.ir import ops
from clearwing.ir.graph import Graph, Node, Value
from clearwing.ir.rebuild import Rebuilder
from clearwing.simplify.folding import FoldingBuilder


class Pass(Rebuilder):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph, FoldingBuilder())
        self.changed = False

    def run_if_useful(self) -> Graph:
        """For a pass that learns only while copying whether it has anything to do, and then sets `changed`."""
        copied = self.run()
        return copied if self.changed else self.graph

    def view_of(self, ref: Value, base: Value, contents: Value) -> Value:
        """What an old `ref` would read, if the old ref `base` that it is a view of held the tensor `contents`."""
        if ref is base:
            return contents
        assert ref.node is not None
        return self.apply(ref.node, self.view_of(ref.operands[0], base, contents))

    def zeros(self, like: Value) -> Value:
        """A tensor for contents that were never set, of the shape and dtype of an old value."""
        return self.builder.broadcast(self.builder.constant(0, like.dtype), self.dims(like.shape))

    def unroll(self, loop: Node, trips: int) -> None:
        """Replaces a loop that is known to run `trips` times by that many copies of its body."""
        assert isinstance(loop.op, ops.Loop)
        (body,) = loop.regions
        carried = self.operands(loop)[1:]
        for trip in range(trips):
            self.pass_along(carried, body.parameters, body.symbols)
            if loop.op.index is not None:
                self.substitution[loop.op.index] = trip
            carried = self.inline(body)[1:]
        self.pass_along(carried, loop.outputs, loop.symbols)


def bases(ref: Value) -> list[Value]:
    """A ref and those that it is a view of, as far as the same views can be taken of their contents."""
    chain = [ref] if ref.dtype.isnative else []
    while chain and isinstance(ref.op, ops.VIEWS) and ref.operands[0].dtype.isnative:
        ref = ref.operands[0]
        chain.append(ref)
    return chain
