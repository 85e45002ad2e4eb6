"""Finds where a call may first have had an effect that its caller can see. Before that, it can be run again."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NoReturn

from clearwing.array.reads import root_of
from clearwing.ir import ops
from clearwing.ir.graph import Node, Value
from clearwing.ir.private import Private
from clearwing.support.errors import IntegerOverflow, Rerun, Unsupported

Kinds = tuple[type[BaseException], ...]

CATCHING_ADVICE = "Test for the condition with `if`, or move the statement outside the function."


class Caught:
    """The function of a host call, some of whose exceptions the program catches. Only Python can do that."""

    def __init__(self, function: Any, kinds: Kinds, reason: str) -> None:
        self.function, self.kinds, self.reason = function, kinds, reason
        self.__name__ = self.__qualname__ = getattr(function, "__name__", "call")

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        try:
            return self.function(*arguments, **keywords)
        except self.kinds as error:
            if not isinstance(error, Exception):
                raise
            raise Rerun(self.reason) from None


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

    def settle_reruns(self) -> None:
        """Leaves to Python what comes before any effect. After one, an overflow is an error and `except` is refused."""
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
            if is_late or (not node.regions and self._has_effect(node)):
                _settle_late(node)
            elif isinstance(node.op, ops.Call):
                node.op = replace(node.op, early=True)
            for region in node.regions:
                self._settle(region.nodes, is_late or (isinstance(node.op, ops.Loop) and self._has_effect(node)))
            is_late = is_late or self._has_effect(node)


def _settle_late(node: Node) -> None:
    match node.op:
        case ops.Check(error) if error is IntegerOverflow:
            node.op = replace(node.op, error=OverflowError)
        case ops.Check(error, reason) if error is Rerun:
            _refuse_catching(node, reason)
        case ops.Call(Caught(reason=reason) | Private(function=Caught(reason=reason))):
            _refuse_catching(node, reason)


def _refuse_catching(node: Node, reason: str) -> NoReturn:
    span = node.spans[0] if node.spans else None
    raise Unsupported(f"{reason}, after the call has had an effect", span, CATCHING_ADVICE)
