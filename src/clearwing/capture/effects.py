"""Finds where a call may first have had an effect that its caller can see. Before that, it can be run again."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from clearwing.array.reads import root_of
from clearwing.ir import ops
from clearwing.ir.graph import Node, Value
from clearwing.support.errors import IntegerOverflow


class Private:
    """Marks the function of a host call whose effects stay among objects that the call itself has made."""

    def __init__(self, function: Any) -> None:
        self.function = function
        self.__name__ = self.__qualname__ = function.__name__

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)


class Effects:
    """`parameters` are the graph's, and `nodes` those of its outermost region."""

    def __init__(self, parameters: Iterable[Value], nodes: Sequence[Node]) -> None:
        self._nodes = nodes
        self._visible = set(parameters)
        self._known: dict[Node, bool] = {}
        size = -1
        while size != len(self._visible):
            size = len(self._visible)
            self._spread(nodes)

    def any(self) -> bool:
        return any(map(self._has_effect, self._nodes))

    def settle_overflows(self) -> None:
        """Makes a Python integer that outgrows 64 bits an `OverflowError` wherever a rerun would come too late."""
        self._settle(self._nodes, False)

    def _spread(self, nodes: Sequence[Node]) -> None:
        """Marks the refs that may show the caller's memory."""
        for node in nodes:
            match node.op:
                case ops.Call(effects=True):
                    self._visible.update(node.outputs)
                case ops.If():
                    for region in node.regions:
                        self._spread(region.nodes)
                        self._pass_on(region.results, node.outputs)
                case ops.Loop():
                    (body,) = node.regions
                    self._pass_on(node.inputs[1:], body.parameters)
                    self._spread(body.nodes)
                    self._pass_on(body.results[1:], body.parameters)
                    self._pass_on(body.parameters, node.outputs)

    def _pass_on(self, sources: Sequence[Value], targets: Sequence[Value]) -> None:
        pairs = zip(sources, targets)
        self._visible.update(to for source, to in pairs if not to.is_scalar and root_of(source) in self._visible)

    def _has_effect(self, node: Node) -> bool:
        match node.op:
            case ops.Write() | ops.Scatter():
                return root_of(node.inputs[0]) in self._visible
            case ops.Call(function, effects=effects):
                return effects and not isinstance(function, Private)
        if node.regions and node not in self._known:
            self._known[node] = any(self._has_effect(inner) for region in node.regions for inner in region.nodes)
        return self._known.get(node, False)

    def _settle(self, nodes: Sequence[Node], is_late: bool) -> None:
        for node in nodes:
            if is_late and isinstance(node.op, ops.Check) and node.op.error is IntegerOverflow:
                node.op = replace(node.op, error=OverflowError)
            for region in node.regions:
                self._settle(region.nodes, is_late or (isinstance(node.op, ops.Loop) and self._has_effect(node)))
            is_late = is_late or self._has_effect(node)
