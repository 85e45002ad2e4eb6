"""Remembers what refs hold within one block, so that reading a ref twice gives one value.

That makes `x[mask] * y[mask]` share one count. Anything subtler is left to `simplify`.
"""

from __future__ import annotations

from clearwing.ir import ops
from clearwing.ir.graph import Node, Value


def root_of(ref: Value) -> Value:
    """The ref of which this one is a view."""
    while isinstance(ref.op, ops.VIEWS):
        ref = ref.operands[0]
    return ref


class KnownContents:
    """Follows a block's nodes, whoever emits them, and forgets what each may overwrite."""

    def __init__(self) -> None:
        self._followed = 0
        self._last: Node | None = None
        self._fresh: dict[Value, dict[Value, Value]] = {}  # By root, for the buffers allocated in this block.
        self._others: dict[Value, Value] = {}

    def beside(self, ref: Value, nodes: list[Node]) -> dict[Value, Value]:
        """The table of known contents in which `ref` belongs, as it stands after `nodes`."""
        if self._followed and nodes[self._followed - 1 : self._followed] != [self._last]:
            self._forget_all()
            self._followed = len(nodes)
        for node in nodes[self._followed :]:
            self._follow(node)
        self._followed, self._last = len(nodes), nodes[-1] if nodes else None
        return self._fresh.get(root_of(ref), self._others)

    def _follow(self, node: Node) -> None:
        match node.op:
            case ops.Allocate():
                self._fresh[node.output] = {node.output: node.inputs[0]} if node.inputs else {}
            case ops.Write() | ops.Scatter():
                self._overwrite(root_of(node.inputs[0]))
            case ops.Read() | ops.Check() | ops.Call(effects=False):
                pass
            case op if not op.pure:
                self._forget_all()

    def _overwrite(self, root: Value) -> None:
        self._others.clear()
        if root in self._fresh:
            self._fresh[root].clear()
        elif root.node is not None and not isinstance(root.op, ops.Allocate):
            self._forget_all()  # The result of a region or a call may be any buffer.

    def _forget_all(self) -> None:
        self._fresh.clear()
        self._others.clear()
