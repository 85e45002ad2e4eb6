"""Puts off the host calls by which a loop assigns numbers to globals and attributes, until the host could tell.

The loop only notes each number, and which assignment to its place came last. The host makes those before any other
call that has effects, after the loop, and when an exception ends it.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Set
from typing import Any

import numpy as np

from clearwing.ir import ops
from clearwing.ir.graph import Graph, Node, Value
from clearwing.ir.private import Private
from clearwing.ir.rebuild import Rebuilder
from clearwing.ir.types import INT64, Opaque, Tensor
from clearwing.symbolic import IndexMap

_NONE_DUE = -1
_LEAST_TRIPS = 16


class LateStores:
    """`due` has, for each place, the position among the `stores` of the one to make.

    A store is a setter, an owner, a key, an array that holds the number, and whether that is one of Python's.
    """

    def __init__(self, due: np.ndarray[Any, Any], *stores: tuple[Any, ...]) -> None:
        self._due, self._stores = due, stores

    def make(self) -> None:
        for position in self._due.tolist():
            if position != _NONE_DUE:
                setter, owner, key, number, is_python = self._stores[position]
                setter(owner, key, number.item() if is_python else number[()])
        self._due.fill(_NONE_DUE)

    __del__ = make  # Compiled code lets go of all its objects as an exception leaves it.


def put_off_stores(graph: Graph, places: Mapping[ops.Op, Hashable], draws: Set[ops.Op]) -> Graph:
    """`places` has the calls that only assign a run-time number to a part of an input, with that part."""
    is_useful = places and any(_stores_in(node, places) for node in graph.body.walk())
    return _PutOff(graph, places, draws).run() if is_useful else graph


def _stores_in(loop: Node, places: Mapping[ops.Op, Hashable]) -> list[Node]:
    if not isinstance(loop.op, ops.Loop) or (isinstance(loop.op.count, int) and loop.op.count < _LEAST_TRIPS):
        return []
    return [node for node in loop.regions[0].walk() if isinstance(node.op, ops.Call) and node.op in places]


class _PutOff(Rebuilder):
    slots: list[Hashable]  # The places that the current loop assigns to.
    due: Value
    host: Value  # Its `LateStores`.

    def __init__(self, graph: Graph, places: Mapping[ops.Op, Hashable], draws: Set[ops.Op]) -> None:
        super().__init__(graph)
        self.places, self.draws = places, draws
        self.cells: dict[Node, Value] = {}  # For the number of each store in the current loop.

    def visit(self, node: Node) -> None:
        if node in self.cells:
            self._note(node)
        elif not self.cells and (stores := _stores_in(node, self.places)):
            self._begin(stores)
            self.copy(node)
            self._make()
            self.cells = {}
        else:
            if self.cells and _may_tell(node) and node.op not in self.draws:
                self._make_if_due()
            self.copy(node)

    def _begin(self, stores: list[Node]) -> None:
        builder = self.builder
        self.slots = list(dict.fromkeys(self.places[store.op] for store in stores))
        self.due = builder.allocate(builder.constant([_NONE_DUE] * len(self.slots), INT64))
        self.cells = {store: builder.allocate(Tensor(store.inputs[-1].dtype)) for store in stores}
        inputs = [self.due]

        def operand(value: Value) -> ops.Operand:
            inputs.append(value)
            return ops.Operand(len(inputs) - 1)

        def template(store: Node) -> tuple[Any, ...]:
            assert isinstance(store.op, ops.Call)
            owner, key, number = store.op.arguments
            owner = operand(store.inputs[0]) if isinstance(owner, ops.Operand) else owner
            return store.op.function, owner, key, operand(self.cells[store]), number.python

        call = ops.Call(LateStores, (ops.Operand(0), *map(template, stores)))
        self.host = builder.emit(call, inputs, [Opaque()]).output

    def _note(self, store: Node) -> None:
        builder = self.builder
        builder.write(self.cells[store], self.value(store.inputs[-1]))
        slot = builder.reindex(self.due, IndexMap((), (self.slots.index(self.places[store.op]),)))
        builder.write(slot, builder.constant(list(self.cells).index(store), INT64))

    def _make(self) -> None:
        self.builder.emit(ops.Call(LateStores.make, (ops.Operand(0),)), [self.host], [])

    def _make_if_due(self) -> None:
        builder = self.builder
        last = builder.apply(ops.Reduce("maximum", (0,)), builder.read(self.due))
        is_due = builder.elementwise("greater", last, builder.constant(_NONE_DUE, INT64))
        self.branch(is_due, self._make, lambda: None)


def _may_tell(node: Node) -> bool:
    return isinstance(node.op, ops.Call) and node.op.effects and not isinstance(node.op.function, Private)
