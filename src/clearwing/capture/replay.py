"""Evaluates a value of the graph so far on the real inputs. Before any effect, that cannot be noticed.

Small results are kept from one value to the next. Large ones are dropped after their last use and computed again
if need be, so that compiling takes no more memory than the plain call does.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from clearwing.array.reads import root_of
from clearwing.capture import limits
from clearwing.capture.boundary import Boundary
from clearwing.capture.boundary.lazy import handler_of
from clearwing.capture.signals import Raised
from clearwing.ir import ops
from clearwing.ir.evaluate import Evaluator
from clearwing.ir.graph import Node, Value, walk
from clearwing.ir.types import Ref, Tensor
from clearwing.support.errors import GuardFailed, InvalidIR, Rerun, Unsupported
from clearwing.symbolic import Symbol, free_symbols

_KEPT_BYTES = 1 << 16


class Replay(Evaluator):
    def __init__(self, boundary: Boundary) -> None:
        super().__init__()
        self.boundary = boundary
        self.checked: set[Node] = set()
        self.steps = 0

    def value_of(self, value: Value, nodes: Sequence[Node]) -> Any:
        """Also runs the checks among the nodes, on which the others may rely."""
        self.values = {known: contents for known, contents in self.values.items() if _is_kept(known, contents)}
        for parameter, real in self.boundary.values.items():
            self.define(parameter, real)
        self.symbols.update(self.boundary.symbols)
        self.steps = 0
        try:
            for node, last_used in reversed(list(self._plan(value, nodes))):
                self.run(node)
                self.checked.add(node)
                for used in last_used:
                    self._release(used)
        except (Rerun, GuardFailed) as error:
            raise Unsupported(str(error)) from None
        except (Unsupported, InvalidIR):
            raise
        except Exception as error:
            raise Raised(error, is_by_chance=True) from None
        return self.values[value]

    def run(self, node: Node) -> None:
        self.steps += 1
        if self.steps > limits.DEMAND_STEPS:
            raise Unsupported("a value that is needed while compiling takes too long to compute")
        if any(handler_of(self.values.get(value)) for value in node.inputs):
            reason = "it needs the contents of a lazy array while compiling"
            raise Unsupported(reason, advice="Compute that value first, and pass it in.")
        if isinstance(node.op, ops.Read) and root_of(node.inputs[0]) in self.boundary.values:
            self.define(node.output, self.values[node.inputs[0]])  # Nothing has written to an input.
        else:
            super().run(node)

    def _plan(self, value: Value, nodes: Sequence[Node]) -> Iterator[tuple[Node, set[Value]]]:
        """The nodes to run, from the last to the first, each with the values that no later one uses."""
        wanted: set[Value | Symbol] = set()
        buffers: set[Value] = set()

        def want(items: set[Value | Symbol]) -> set[Value]:
            new = {item for item in items - wanted if item not in self.values and item not in self.symbols}
            wanted.update(new)
            values = {item for item in new if isinstance(item, Value)}
            buffers.update(root_of(item) for item in values if isinstance(item.type, Ref))
            return values

        want({value})
        for node in reversed(nodes):
            is_due = isinstance(node.op, ops.Check) and node.op.error is not GuardFailed and node not in self.checked
            if is_due or not wanted.isdisjoint((*node.outputs, *node.symbols)) or self._may_write(node, buffers):
                unused = set(node.outputs) - wanted
                yield node, want(_uses(node)) | unused

    def _may_write(self, node: Node, buffers: set[Value]) -> bool:
        """A root that is not an allocation, such as the result of a branch, may be any buffer."""
        writes = (part for part in walk([node]) if isinstance(part.op, ops.Write | ops.Scatter))
        targets = {root_of(write.inputs[0]) for write in writes}
        if not targets or not (local := buffers - self.boundary.values.keys()):
            return False
        return bool(targets & local) or not all(isinstance(root.op, ops.Allocate) for root in targets | local)

    def _release(self, value: Value) -> None:
        contents = self.values.pop(value, None)
        if contents is not None and _is_kept(value, contents):
            self.values[value] = contents.copy()  # A view would keep its base alive.


def _is_kept(value: Value, contents: Any) -> bool:
    return isinstance(value.type, Tensor) and bool(contents.nbytes <= _KEPT_BYTES)


def _uses(node: Node) -> set[Value | Symbol]:
    """The values and symbols that a node and its regions take from outside."""
    parts = list(walk([node]))
    regions = [region for part in parts for region in part.regions]
    used: set[Value | Symbol] = set()
    for part in parts:
        used.update(part.inputs, part.used_symbols(), *(free_symbols(s.low, s.high) for s in part.symbols))
    used.update(result for region in regions for result in region.results)
    for part in parts:
        used.difference_update(part.outputs, part.symbols)
    for region in regions:
        used.difference_update(region.parameters, region.symbols)
    return used
