"""Decides which tensors are stored. Every other one is inlined where it is used, as a function of its indices.

A tensor is stored if it cannot be inlined, if a write would change it before its last use, or if
computing it again for each use would cost more. Fusion later shrinks most of them to a row or a scalar.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

from clearwing.analysis.aliasing import Aliasing
from clearwing.ir import ops
from clearwing.ir.graph import Graph, Node, Region, Value
from clearwing.ir.types import Tensor
from clearwing.loops.arrays import typical_extent
from clearwing.schedule import forms
from clearwing.schedule.forms import typical_size
from clearwing.schedule.machine import Machine
from clearwing.schedule.products import suits_blas, suits_registers
from clearwing.schedule.searches import found_extremes, goes_by_vectors
from clearwing.schedule.sorts import is_direct_sort
from clearwing.schedule.sums import label_extents, summed_extents
from clearwing.schedule.windows import Indices
from clearwing.symbolic import IndexMap, axes_in, axis, dense_strides, free_symbols, hint, split_linear

_MAX_DEPTH = 40  # Of an inlined expression, which bounds the recursion of every later pass.
_MANY_WAYS = 32
_MAX_COST = 10**6
_CACHED_ELEMENTS = 1 << 15
_STORE_COST = {True: 2, False: 10}  # By whether the tensor fits in cache.
_LOAD_COST = {True: 1, False: 3}
_GATHERED_READS = 0.5  # How often the elements of joined parts must be gathered for a copy to pay.
_SCALAR_READS = 4  # What it counts for to compute an element alone, and not in a vector.
_FEWEST_LANES = 4
_LIGHT_SUM = 24
_STRETCHED = 8  # How often a broadcast repeats each element.
_MOSTLY = 0.5  # The share of its elements that loops must read, for a tensor to be stored in place of its parts.
_FEWEST_PARTS = 3
_LONG_CODE, _MANY_READS = 100, 4
_ROW_COPY_COST = 6  # For each vector of a row, in reads of single elements.
_PACKING_READS = 8  # How often strided elements must be read for a dense copy to pay.


@dataclass
class Plan:
    stored: set[Value] = field(default_factory=set)
    homes: dict[Value, Node] = field(default_factory=dict)  # The `Allocate` whose buffer a tensor is computed in.
    cold: dict[Node, Node] = field(default_factory=dict)  # The `Check` whose message alone needs a node.
    flattened: set[Value] = field(default_factory=set)  # If stored, each must be in C order.
    by_rows: set[Node] = field(default_factory=set)  # Each `Reinterpret` that stores its result, and not its operand.
    for_blas: set[Node] = field(default_factory=set)
    extremes: dict[Node, Node] = field(default_factory=dict)  # The search that finds a `min` or a `max` on its way.
    picks: dict[Node, list[Node]] = field(default_factory=dict)  # Each `Compress`, and those that share its walk.
    loops: dict[Node, int] = field(default_factory=dict)  # How many are around each node.


def make_plan(graph: Graph, aliasing: Aliasing, machine: Machine) -> Plan:
    return _Planner(graph, aliasing, machine).plan


class _Planner:
    def __init__(self, graph: Graph, aliasing: Aliasing, machine: Machine) -> None:
        self.aliasing, self.machine = aliasing, machine
        self.plan = Plan(extremes=found_extremes(graph), loops=dict(_loop_depths(graph.body)))
        self.users: dict[Value, list[Node | None]] = defaultdict(list)  # None stands for a region's result.
        self.costs: dict[Value, int] = {}
        self.depths: dict[Value, int] = {}
        self.ways: dict[Value, int] = {}  # Through the joins that it is made of. Each has its own code.
        self.leaves: dict[Value, frozenset[Value]] = {}
        self.inherited: dict[Region, list[Value]] = {}  # The inlined tensors that are live as a branch starts.
        # How often each tensor's elements are computed, for each consumer and each way that it indexes them.
        self.reads: dict[Value, dict[tuple[Hashable, Indices], float]] = defaultdict(dict)
        self.from_data = {node.symbols[0] for node in graph.body.walk() if isinstance(node.op, ops.Bind)}

        regions = graph.all_regions()
        for region in regions:
            for user, operands in [*((node, node.inputs) for node in region.nodes), (None, region.results)]:
                for operand in operands:
                    self.users[operand].append(user)
        for region in regions:
            self._store_what_cannot_be_inlined(region)
            self._find_cold_nodes(region)
            self._find_homes(region)
            self._store_before_writes(region)
        for node in graph.body.walk():
            self._measure(node)
        self._store_what_is_shared(graph.body, 1)
        for region in regions:
            self._group_picks(region)

    def _is_inlined(self, value: Value) -> bool:
        return value.node is not None and value not in self.plan.stored and forms.is_inlinable(value.node)

    def _store_what_cannot_be_inlined(self, region: Region) -> None:
        for node in region.nodes:
            if is_direct_sort(node, self.machine):
                self.plan.stored.add(node.output)
            elif node.op.pure and node.outputs and isinstance(node.output.type, Tensor):
                if not forms.is_inlinable(node):
                    self.plan.stored.add(node.output)
                elif forms.needs_memory(node):
                    self._give_memory(node, region)

    def _give_memory(self, look: Node, region: Region) -> None:
        source = look.inputs[0]
        while self._is_a_look(source):
            source = source.operands[0]
        self.plan.flattened.add(source)
        if self._is_in_memory(source):
            return
        if forms.suits_rows(look) and source.node in region.nodes:  # Further in, it might be computed many times.
            self.plan.by_rows.add(look)
            source = look.output
        self.plan.stored.add(source)

    def _is_a_look(self, value: Value) -> bool:
        return forms.keeps_bytes(value) and value.node not in self.plan.by_rows

    def _is_in_memory(self, value: Value) -> bool:
        if isinstance(value.op, ops.Reindex):
            return self._is_in_memory(value.operands[0])
        return not self._is_inlined(value) or isinstance(value.op, ops.Read | ops.Constant)

    def _find_cold_nodes(self, region: Region) -> None:
        cold, here = self.plan.cold, set(region.nodes)
        for node in reversed(region.nodes):
            if node.op.pure and node.outputs and isinstance(node.output.type, Tensor):
                checks = {self._check_served(user, node.output) for user in self.users[node.output]}
                if len(checks) == 1 and (check := checks.pop()) in here and check is not None:
                    cold[node] = check

    def _check_served(self, user: Node | None, value: Value) -> Node | None:
        if user is None:
            return None
        return user if isinstance(user.op, ops.Check) and user.inputs[0] is not value else self.plan.cold.get(user)

    def _find_homes(self, region: Region) -> None:
        """A buffer that stays as it was filled can be the storage of the tensor that fills it."""
        written_later: dict[Value, None] = {}
        here = set(region.nodes)
        for node in reversed(region.nodes):
            if isinstance(node.op, ops.Allocate) and node.inputs and (tensor := node.inputs[0]).node in here:
                tensor = self._under_reshapes(tensor, node.output, here)
                alone = len(self.users[tensor]) == 1
                unchanged = not any(self.aliasing.may_share(node.output, root) for root in written_later)
                if (alone and tensor in self.plan.stored) or (unchanged and not alone and self._is_computed(tensor)):
                    self.plan.homes[tensor] = node
                    self.plan.stored.add(tensor)
            written_later |= dict.fromkeys(self.aliasing.root(ref)[0] for ref in self.aliasing.written(node))

    def _under_reshapes(self, tensor: Value, buffer: Value, here: set[Node]) -> Value:
        """The stored tensor of which this one is another look, if the buffer can hold it as it is. Else this one."""
        source = tensor
        while source.node in here and self._is_a_look(source) and len(self.users[source]) == 1:
            source = source.operands[0]
        is_free = source.node in here and source in self.plan.stored and len(self.users[source]) == 1
        is_sized = free_symbols(*buffer.shape) <= free_symbols(*source.shape)
        return source if is_free and is_sized and buffer.strides == dense_strides(buffer.shape) else tensor

    def _is_computed(self, value: Value) -> bool:
        return bool(value.node and value.node.op.pure) and not isinstance(value.op, ops.Reindex | ops.Constant)

    def _store_before_writes(self, region: Region) -> None:
        """Stores each tensor that is still needed after a write to a buffer that it reads."""
        order = {node: position for position, node in enumerate(region.nodes)}
        last_use: dict[Value, float] = {}
        for node in region.nodes:
            # A `Write` sees to its own operand, but these nodes write while they still read.
            overlaps = isinstance(node.op, ops.Scatter | ops.Call | ops.If | ops.Loop)
            when = order[self.plan.cold.get(node, node)] + overlaps / 2
            for value in _all_operands(node):
                last_use[value] = max(last_use.get(value, 0), when)
        last_use |= dict.fromkeys(region.results, len(order))
        live = [value for value in self.inherited.pop(region, []) if value in last_use]
        for position, node in enumerate(region.nodes):
            if written := self.aliasing.written(node):
                live = [value for value in live if last_use[value] > position and self._is_inlined(value)]
                if isinstance(node.op, ops.If):  # A branch runs once, so it can see to what only it still needs.
                    self.inherited |= dict.fromkeys(node.regions, live)
                    live = [value for value in live if last_use[value] >= position + 1]
                for value in live:
                    if any(self.aliasing.may_overlap(a, b) for a in self._leaves(value) for b in written):
                        self._store_smallest_part(value)
            if node not in self.plan.cold:
                live += [value for value in node.outputs if value in last_use and self._is_inlined(value)]

    def _group_picks(self, region: Region) -> None:
        """A `Compress` waits for the next with the same mask, unless something writes or needs its elements first."""
        group: list[Node] = []
        waiting: set[Value] = set()  # What the group gives, and all that is made of that without any work.
        for node in (node for node in region.nodes if node not in self.plan.cold):
            is_held = not waiting.isdisjoint(node.inputs)
            if isinstance(node.op, ops.Compress):
                if is_held or not group or group[0].inputs[1] is not node.inputs[1]:
                    group, waiting = [], set()
                group.append(node)
                waiting.add(node.output)
                self.plan.picks[node] = group
            elif is_held and self._takes_no_work(node):
                waiting.add(node.output)
            elif is_held or node.regions or isinstance(node.op, ops.Write | ops.Scatter | ops.Call):
                group, waiting = [], set()

    def _takes_no_work(self, node: Node) -> bool:
        if isinstance(node.op, ops.Allocate):
            return self.plan.homes.get(node.inputs[0]) is node
        return len(node.outputs) == 1 and self._is_inlined(node.output) and not forms.needs_memory(node)

    def _leaves(self, value: Value) -> frozenset[Value]:
        """The refs that inlining the value would read."""
        pending = [value]
        while pending:
            top = pending[-1]
            operands = top.operands if self._is_inlined(top) and not isinstance(top.op, ops.Read) else ()
            if missing := [operand for operand in operands if operand not in self.leaves]:
                pending += missing
                continue
            own = top.operands if self._is_inlined(top) and isinstance(top.op, ops.Read) else ()
            self.leaves[pending.pop()] = frozenset(own).union(*(self.leaves[operand] for operand in operands))
        return self.leaves[value]

    def _store_smallest_part(self, value: Value) -> None:
        while isinstance(value.op, ops.Reindex) and typical_size(value.operands[0]) < typical_size(value):
            value = value.operands[0]
        self.plan.stored.add(value)
        self.leaves.clear()

    def _measure(self, node: Node) -> None:
        if len(node.outputs) == 1 and self._is_inlined(node.output):
            operands = [value for value in node.inputs if isinstance(value.type, Tensor)]
            depth = 1 + max((self.depths.get(value, 0) for value in operands), default=0)
            ways = [self.ways.get(value, 1) for value in operands] or [1]
            is_joined = isinstance(node.op, ops.Concatenate)
            if depth > _MAX_DEPTH or (is_joined and max(ways) >= _MANY_WAYS and sum(ways) >= 2 * _MANY_WAYS):
                self.plan.stored.add(node.output)
                return
            self.depths[node.output] = depth
            self.ways[node.output] = sum(ways) if is_joined else max(ways)
            self.costs[node.output] = self._cost(node, operands)

    def _cost(self, node: Node, operands: list[Value]) -> int:
        """Of one element. Where that is read again and again, a smaller source would be stored in its stead."""
        costs = [self.costs.get(value, 1) * bool(value.shape or not node.output.shape) for value in operands]
        if isinstance(node.op, ops.Gather) and typical_size(operands[0]) <= typical_size(node.output):
            costs[0] = min(costs[0], _LOAD_COST[False])
        elif isinstance(node.op, ops.Reindex) and _STRETCHED * typical_size(operands[0]) <= typical_size(node.output):
            costs[0] = min(costs[0], _LOAD_COST[True])
        return min(forms.element_cost(node, costs), _MAX_COST)

    def _store_what_is_shared(self, region: Region, runs: float) -> None:
        """Works backwards, so that all the uses of a tensor are known when its turn comes."""
        for result in region.results:
            self._read_whole(result, region, runs)
        for node in reversed(region.nodes):
            node_runs = 0 if node in self.plan.cold else runs
            if not forms.is_inlinable(node):
                for inner in node.regions:
                    self._store_what_is_shared(inner, runs * forms.typical_trips(node))
                self._read_operands(node, node_runs)
                continue
            value = node.output
            if value in self.plan.stored or self._is_worth_storing(value, runs):
                self.plan.stored.add(value)
                self.reads[value] = {(node, _whole(value)): node_runs * forms.distinct_size(value)}
            for (consumer, indices), count in self.reads.pop(value, {}).items():
                for operand, at, share in forms.operand_reads(node, indices):
                    key = (consumer, at) if at is not None else ((consumer, node, indices), _whole(operand))
                    times = count * share * (_SCALAR_READS if self._is_read_alone(operand, node) else 1)
                    self.reads[operand][key] = max(self.reads[operand].get(key, 0), times)

    def _is_read_alone(self, operand: Value, user: Node) -> bool:
        """Whether one element is picked, and either the data say which or a copy of all would stay in the cache."""
        if user.output.shape or (size := typical_size(operand)) <= _FEWEST_LANES:
            return False
        return size <= _CACHED_ELEMENTS or not self.from_data.isdisjoint(user.used_symbols())

    def _read_operands(self, node: Node, runs: float) -> None:
        if isinstance(node.op, ops.Contract) and suits_blas(node, self.machine, runs):
            self.plan.for_blas.add(node)
        for position, operand in enumerate(node.inputs):
            if isinstance(operand.type, Tensor):
                count = 0 if isinstance(node.op, ops.Check) and position else runs * self._times_read(node, operand)
                self.reads[operand][node, _whole(operand)] = count * typical_size(operand)

    def _times_read(self, node: Node, operand: Value) -> float:
        match node.op:
            case ops.Contract() if node not in self.plan.for_blas:
                return math.prod(map(typical_extent, label_extents(node).values())) / typical_size(operand)
            case ops.ArgReduce(_, along) if self.machine.reorders_sums and len(self.users[operand]) > 1:
                # Fast math may round two copies differently.
                return _MAX_COST if goes_by_vectors(operand, along) else 1
            case ops.Reduce() if node in self.plan.extremes:
                return 0
            case ops.Compress() | ops.Expand() if operand is not node.inputs[0]:
                return 0  # The mask is kept as bits when it is counted.
            case ops.Compress() | ops.Expand() if len(node.inputs[0].shape) <= len(node.inputs[1].shape):
                return _SCALAR_READS / 2  # About half are picked.
            case ops.Scan(_, along) if typical_size(operand) < _FEWEST_LANES * typical_extent(operand.shape[along]):
                return _SCALAR_READS
            case ops.Scatter():
                return max(typical_size(value) for value in node.inputs[1:]) / typical_size(operand)
        return 1

    def _read_whole(self, value: Value, consumer: Hashable, runs: float) -> None:
        if isinstance(value.type, Tensor):
            self.reads[value][consumer, _whole(value)] = runs * typical_size(value)

    def _is_worth_storing(self, value: Value, runs: float) -> bool:
        size, cost = typical_size(value), self.costs[value]
        times = sum(self.reads[value].values()) / (runs * size)
        if not value.shape:
            return cost > 0 and (times > 1 or len(self.reads[value]) > 2)
        if forms.compares_indices(value):
            return False
        if forms.is_shuffled(value):
            distinct = forms.distinct_size(value)
            return times * size >= _PACKING_READS * distinct and distinct <= _CACHED_ELEMENTS
        if isinstance(value.op, ops.Concatenate | ops.Update) and times >= _GATHERED_READS and self._is_gathered(value):
            return True  # Each lane would choose its part, and gather under a mask.
        if isinstance(value.op, ops.Concatenate) and times >= _MOSTLY and self._is_cut_into_rows(value, value.op.axis):
            return True  # Its parts would meet in the middle of some row, which each vector would have to test for.
        if self._has_costly_ends(value, times) or self._would_multiply_code(value, times):
            return True
        if isinstance(value.op, ops.Reindex | ops.Concatenate) or forms.is_framed(value):
            return False  # What it looks at is stored instead.
        if isinstance(value.op, ops.Read) and forms.is_strided(value.operands[0]):
            return times >= _PACKING_READS
        if cost > _LIGHT_SUM and value.node and summed_extents(value.node):
            return True  # Its operands may be stored, and are larger.
        if times >= _MOSTLY and self._is_read_in_loops(value) and self._shared_parts(value) >= _FEWEST_PARTS:
            return True  # Or else they all would be stored, since nothing fuses with the inside of a loop.
        is_cached = size <= _CACHED_ELEMENTS or all(map(_takes_rows_in_turn, self.users[value]))
        return times * cost > cost + _STORE_COST[is_cached] + times * _LOAD_COST[is_cached]

    def _has_costly_ends(self, padded: Value, times: float) -> bool:
        """Whether to go through the ends of its rows one element at a time would cost more than to copy the rows."""
        if len(padded.shape) < 2 or self.machine.is_work_item:
            return False
        row, lanes = typical_extent(padded.shape[-1]), self.machine.vectors.bytes // padded.dtype.itemsize
        inside = max((typical_extent(part.shape[-1]) for part in forms.between_ends(padded)), default=row)
        return inside >= _FEWEST_LANES and (row - inside) * times * lanes >= _ROW_COPY_COST * row

    def _would_multiply_code(self, joined: Value, times: float) -> bool:
        """Whether one loop reads several stretches of joined parts. Each read would hold the code of all the parts."""
        if not isinstance(joined.op, ops.Concatenate) or times > 1 or self.costs[joined] < _LONG_CODE:
            return False
        return max(Counter(consumer for consumer, _ in self.reads[joined]).values(), default=0) >= _MANY_READS

    def _is_read_in_loops(self, value: Value) -> bool:
        assert value.node is not None
        return all(user and self.plan.loops[user] > self.plan.loops[value.node] for user in self.users[value])

    def _shared_parts(self, value: Value) -> int:
        """How many computed tensors of its own size it is made of, and others are too."""
        inside = [value]
        shared: set[Value] = set()
        for part in inside:
            for operand in part.operands:
                if operand.shape == value.shape and isinstance(operand.op, ops.Elementwise):
                    if len(set(self.users[operand])) > 1:
                        shared.add(operand)
                    elif operand not in inside:
                        inside.append(operand)
        return len(shared)

    def _is_cut_into_rows(self, value: Value, along: int) -> bool:
        maps = (user.op.map for user in self.users[value] if user and isinstance(user.op, ops.Reindex))
        steps = ([split_linear(m.targets[along], axis(k)) for k in axes_in(m.targets[along])] for m in maps)
        return any(len(row) > 1 and any(step and hint(step[0]) >= _FEWEST_LANES for step in row) for row in steps)

    def _is_gathered(self, value: Value) -> bool:
        users = (user for user in self.users[value] if user and user.inputs[0] is value)
        return any(
            isinstance(user.op, ops.Gather) or (isinstance(user.op, ops.Reindex) and self._is_gathered(user.output))
            for user in users
        )


def _takes_rows_in_turn(user: Node | None) -> bool:
    """Whether fusion will leave only a few rows of its operand."""
    return user is not None and isinstance(user.op, ops.Contract) and suits_registers(user)


def _whole(value: Value) -> Indices:
    return IndexMap.identity(value.shape).targets


def _all_operands(node: Node) -> Iterator[Value]:
    yield from node.inputs
    for region in node.regions:
        yield from region.results
        for inner in region.nodes:
            yield from _all_operands(inner)


def _loop_depths(region: Region, depth: int = 0) -> Iterator[tuple[Node, int]]:
    for node in region.nodes:
        yield node, depth
        for inner in node.regions:
            yield from _loop_depths(inner, depth + isinstance(node.op, ops.Loop))
