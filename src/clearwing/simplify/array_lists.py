"""Finds the lists of like arrays that could hold copies of their items, and nobody would tell."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

from clearwing.analysis.aliasing import Aliasing, base_of
from clearwing.analysis.invariance import full_trips
from clearwing.analysis.uses import Uses
from clearwing.ir import ops
from clearwing.ir.builder import dim_of
from clearwing.ir.graph import Graph, Node, Value, walk
from clearwing.ir.private import item_of_column, new_column, put_in_column, stack_column
from clearwing.ir.types import Ref, Tensor
from clearwing.support.frozen import frozen
from clearwing.symbolic import Dim, at_most, dense_strides, free_symbols, nonnegative, substitute

_MODEST_BYTES = 1 << 28

Paths = dict[Node, tuple[Node, ...]]
"""The branches and loops around each node, from the outermost."""


def _calls(node: Node | None, *functions: Callable[..., Any]) -> bool:
    return node is not None and isinstance(node.op, ops.Call) and any(node.op.function is f for f in functions)


def row_of(access: Node) -> Dim | None:
    """The index at which an item is put or got."""
    assert isinstance(access.op, ops.Call)
    index = access.op.arguments[1]
    return dim_of(access.inputs[index.position]) if isinstance(index, ops.Operand) else int(index)


@frozen
class ArrayList:
    """A list that only `puts` fill, and that only `gets` and `stacks` read.

    Its `life` is the nodes of its own region, from the first that uses it to the last.
    """

    column: Value
    item: Tensor
    puts: list[Node]
    gets: list[Node]
    stacks: list[Node]
    life: Sequence[Node]
    paths: Paths

    @cached_property
    def accesses(self) -> set[Node]:
        return {*self.puts, *self.gets, *self.stacks}

    def around(self, access: Node) -> tuple[Node, ...]:
        """The branches and loops that hold a use of the list, but not the whole of its life."""
        return self.paths[access][len(self.paths[self.life[0]]) :]

    def is_put_within(self, node: Node) -> bool:
        return any(node in self.around(put) for put in self.puts)

    @cached_property
    def most_rows(self) -> Dim | None:
        """A length that is known before its life begins, and that it will reach but not outgrow."""
        rows = [row for put in self.puts if (row := row_of(put)) is not None]
        guesses = [stack.output.shape[0] for stack in self.stacks] + list(map(self._last_length, self.puts))
        early = (guess for guess in guesses if _are_early([guess], self.life) and self._may_allocate_ahead(guess))
        return next((guess for guess in early if all(at_most(row, guess - 1) for row in rows)), None)

    def _may_allocate_ahead(self, rows: Dim) -> bool:
        """An error may end a loop long before its last trip. Only a list that is merely stacked takes that risk."""
        may_raise = any(isinstance(node.op, ops.Check | ops.Call) for node in set(walk(self.life)) - self.accesses)
        is_modest = at_most(rows * self.item.size * self.item.dtype.itemsize, _MODEST_BYTES)
        return is_modest or not may_raise or (not self.gets and self.ends_as_stack(rows))

    def _last_length(self, put: Node) -> Dim:
        """How long a put leaves the list in the last trips of the loops that are sure to make them."""
        row = row_of(put)
        assert row is not None
        for outer in reversed(self.around(put)):
            index = outer.op.index if isinstance(outer.op, ops.Loop) else None
            if index is not None and full_trips(outer) is not None:
                row = substitute(row, {index: index.high})
        return row + 1

    def ends_as_stack(self, rows: Dim | None) -> bool:
        """Whether its last use, and its only stack, takes that many rows once."""
        if len(self.stacks) != 1 or self.stacks[0].output.shape[0] != rows:
            return False
        last = set(walk(self.life[-1:]))
        is_repeated = any(isinstance(outer.op, ops.Loop) for outer in self.around(self.stacks[0]))
        return not is_repeated and last.isdisjoint(self.puts + self.gets)


def find_array_lists(graph: Graph) -> list[ArrayList]:
    columns = [node.output for node in graph.body.walk() if _calls(node, new_column)]
    if not columns:
        return []
    uses, aliasing, paths = Uses(graph), Aliasing(graph), _paths(graph.body.nodes)
    found = (_array_list(column, uses, paths) for column in columns)
    return [each for each in found if each and _Copies(each, graph, aliasing).are_faithful()]


def _paths(nodes: Sequence[Node], around: tuple[Node, ...] = ()) -> Paths:
    paths = dict.fromkeys(nodes, around)
    for node in nodes:
        for region in node.regions:
            paths |= _paths(region.nodes, (*around, node))
    return paths


def _array_list(column: Value, uses: Uses, paths: Paths) -> ArrayList | None:
    users = uses.users(column)
    puts, gets, stacks = ([n for n in users if _calls(n, f)] for f in (put_in_column, item_of_column, stack_column))
    refs = [*(put.inputs[-1] for put in puts), *(output for get in gets for output in get.outputs)]
    if uses.is_result(column) or not puts or len(puts) + len(gets) + len(stacks) < len(users):
        return None
    if not all(isinstance(ref.type, Ref) for ref in refs) or any(row_of(access) is None for access in puts + gets):
        return None
    if not all(get.output.dtype.isnative and get.output.strides == dense_strides(get.output.shape) for get in gets):
        return None
    item, *others = {Tensor(ref.dtype.newbyteorder("="), ref.shape) for ref in refs[: len(puts)]}
    assert column.node is not None
    nodes, depth = uses.home(column).nodes, len(paths[column.node])
    places = [nodes.index((*paths[user], user)[depth]) for user in users]
    life = nodes[min(places) : max(places) + 1]
    is_sized = not others and _are_early(item.shape, life)
    return ArrayList(column, item, puts, gets, stacks, life, paths) if is_sized else None


def _are_early(extents: Sequence[Dim], life: Sequence[Node]) -> bool:
    late = {symbol for node in walk(life) for symbol in node.defined_symbols()}
    return all(map(nonnegative, extents)) and late.isdisjoint(free_symbols(*extents))


class _Copies:
    """What would happen to copies of a list's items. One that is got may be read at any later time."""

    def __init__(self, listed: ArrayList, graph: Graph, aliasing: Aliasing) -> None:
        self.listed, self.graph, self.aliasing = listed, graph, aliasing
        self.nodes = list(graph.body.walk() if listed.gets else walk(listed.life))
        others = [node for node in graph.body.walk() if isinstance(node.op, ops.Call) and node not in listed.accesses]
        self.calls = [call for call in others if isinstance(call.op, ops.Call) and call.op.effects]
        self.writes = [node for node in self.nodes if isinstance(node.op, ops.Write | ops.Scatter)]
        self.got = {get.output for get in listed.gets}
        self.given = self._origins(value for call in others for value in call.inputs)  # Any may ask where it lies.

    def are_faithful(self) -> bool:
        return self._are_only_read() and not self._may_change_on_the_host() and self._stay_as_put()

    def _origins(self, values: Iterable[Value]) -> set[Value]:
        return {origin for value in values if isinstance(value.type, Ref) for origin in self.aliasing.origins(value)}

    def _are_only_read(self) -> bool:
        kept_or_changed = self._origins([*self.graph.body.results, *(write.inputs[0] for write in self.writes)])
        return self.got.isdisjoint(kept_or_changed | self.given)

    def _may_change_on_the_host(self) -> bool:
        items = self._origins(put.inputs[-1] for put in self.listed.puts) - self.got
        is_private = items.isdisjoint(self.given) and all(isinstance(origin.op, ops.Allocate) for origin in items)
        others = (
            call for call in self.calls if not _calls(call, new_column, put_in_column, item_of_column, stack_column)
        )
        return not is_private and not set(self.nodes).isdisjoint(others)

    def _stay_as_put(self) -> bool:
        return all(
            self.nodes.index(write) < self.nodes.index(put) and self._is_for_one_put(write, put)
            for put in self.listed.puts
            for write in self.writes
            if self.aliasing.may_ever_share(write.inputs[0], put.inputs[-1])
        )

    def _is_for_one_put(self, write: Node, put: Node) -> bool:
        """Whether a write that comes before a put is sure to miss the arrays that earlier trips have put."""
        paths = self.listed.paths
        loops = [n for n in paths[write] if isinstance(n.op, ops.Loop) and n in paths[put] and n in self.nodes]
        root = base_of(put.inputs[-1])
        is_own = base_of(write.inputs[0]) is root and isinstance(root.op, ops.Allocate)
        return not loops or (is_own and root.node is not None and loops[-1] in paths[root.node])
