"""Walks a graph in order and writes its plain loop form: a nest for each stored tensor, and the control flow."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from clearwing.analysis.aliasing import Aliasing
from clearwing.analysis.masks import counted_mask, picking_masks
from clearwing.ir import ops
from clearwing.ir.builder import constant_of
from clearwing.ir.elementwise import COMBINERS
from clearwing.ir.graph import Graph, Node, Region, Value
from clearwing.ir.types import Opaque, Ref, Tensor, dims_of
from clearwing.loops import statements as st
from clearwing.loops import terms
from clearwing.loops.arrays import Array, Kind, View
from clearwing.loops.dependence import Dependences
from clearwing.loops.nests import fresh_indices
from clearwing.loops.reductions import as_step
from clearwing.loops.terms import Term
from clearwing.schedule import forms, masks, searches, stages
from clearwing.schedule.factorisations import lower_factorisation
from clearwing.schedule.fourier import lower_fourier
from clearwing.schedule.linalg import lower_linalg
from clearwing.schedule.machine import Machine
from clearwing.schedule.overlaps import write_safely
from clearwing.schedule.plan import make_plan
from clearwing.schedule.products import call_blas, lower_contract
from clearwing.schedule.protection import Protection
from clearwing.schedule.sorts import is_direct_sort, lower_sort
from clearwing.schedule.workspace import Workspace
from clearwing.symbolic import Dim, Symbol, dense_strides

_HUGE_BYTES = 1 << 26
_OBJECT = np.dtype(object)

_ACCESSES = (*ops.VIEWS, ops.Read, ops.Write, ops.Scatter)

_STAGES = {
    ops.Reduce: stages.lower_reduce,
    ops.ArgReduce: searches.lower_arg_reduce,
    ops.Scan: stages.lower_scan,
    ops.Concatenate: stages.lower_concatenate,
    ops.Expand: masks.lower_expand,
    ops.Scatter: stages.lower_scatter,
}


def lower(graph: Graph, aliasing: Aliasing, machine: Machine) -> st.Program:
    lowering = _Lowering(graph, aliasing, machine)
    parameters = tuple(lowering.slot(value) for value in graph.body.parameters)

    def body() -> None:
        lowering.region(graph.body)
        lowering.space.add(st.Return(tuple(lowering.passed(value) for value in graph.body.results)))

    return st.Program(graph, parameters, lowering.space.block(body))


class _Lowering:
    def __init__(self, graph: Graph, aliasing: Aliasing, machine: Machine) -> None:
        self.aliasing, self.machine = aliasing, machine
        self.dependences = Dependences(aliasing)
        self.plan = make_plan(graph, aliasing, machine)
        self.space = Workspace(machine)
        self.views = self.space.views
        self.cold: dict[Node, list[Node]] = defaultdict(list)
        self.uses = Counter(value for node in graph.body.walk() for value in node.inputs)
        self.uses.update(value for node in graph.body.walk() for region in node.regions for value in region.results)
        self.protection = Protection(graph)
        self.picking = picking_masks(graph)
        self.accessed = {n.inputs[0] for n in graph.body.walk() if isinstance(n.op, _ACCESSES)}

    def region(self, region: Region) -> None:
        for node in region.nodes:
            if node in self.plan.cold:
                self.cold[self.plan.cold[node]].append(node)
            else:
                self.node(node)

    def node(self, node: Node) -> None:
        self.space.spans = node.spans
        if len(node.outputs) == 1 and node.output in self.plan.homes:
            self.space.homes[node.output] = self._home(node.output, self.plan.homes[node.output])
        if forms.is_inlinable(node) and node not in self.plan.by_rows:
            self._inlinable(node)
            return
        match node.op:
            case ops.Reduce() if (mask := counted_mask(node)) and mask in self.picking:
                masks.lower_count(self.space, node, mask)
            case ops.Reduce() | ops.ArgReduce() if node in self.plan.extremes:
                searches.lower_with(self.space, node, self.plan.extremes[node])
            case ops.Compress() if node is (group := self.plan.picks.get(node, [node]))[-1]:
                masks.lower_compresses(self.space, group)  # The last of a group picks for all of it.
            case ops.Reinterpret() if node in self.plan.by_rows:
                stages.lower_reinterpret(self.space, node)
            case op if type(op) in _STAGES:
                _STAGES[type(op)](self.space, node)
            case ops.Contract():
                (call_blas if node in self.plan.for_blas else lower_contract)(self.space, node)
            case ops.Reindex(index_map):
                self.views[node.output] = self.views[node.inputs[0]].reindex(index_map)
            case ops.Reshape() | ops.Reinterpret():
                out = node.output
                self.views[out] = self.views[node.inputs[0]].recast(out.dtype, out.shape, out.strides)
            case ops.Undefined() if node.output in self.accessed:  # By code that never runs, but must be lowered.
                self.space.declare(self.slot(node.output))
                self._hand_over([node.output], [Value(node.output.type)], ())
            case ops.Allocate() if node.output not in self.views and _is_huge_and_zero(node):
                self.space.add(st.Allocate(self.space.declare(self.slot(node.output)), zeroed=True))
            case ops.Allocate() if node.output not in self.views:
                buffer = self._buffer(node.output)
                if node.inputs:
                    self.space.copy(buffer.whole(), node.inputs[0])
            case ops.Write():
                self._write(self.views[node.inputs[0]], node.inputs[1])
            case ops.Bind():
                self.space.add(st.Assign(node.symbols[0], self.scalar(node.inputs[0])))
            case ops.Check():
                self._check(node)
            case ops.Call() if is_direct_sort(node, self.machine):
                lower_sort(self.space, node)
            case ops.Call() if not lower_linalg(self.space, node, self.plan.loops[node] > 0, self._call_numpy):
                self._call_numpy(node)
            case ops.If():
                self._if(node)
            case ops.Loop():
                self._loop(node)

    def _call_numpy(self, node: Node) -> None:
        """Through Python, unless an inner loop will do."""
        space, is_repeated = self.space, self.plan.loops[node] > 0
        if self.machine.has_gufuncs and (lower_factorisation(space, node, is_repeated) or lower_fourier(space, node)):
            return
        inputs = tuple(self.passed(value) for value in node.inputs)
        outputs = tuple(self.space.declare(self.slot(value, handle=True)) for value in node.outputs)
        self.space.add(st.HostCall(node, inputs, outputs))  # type: ignore[arg-type]

    # Tensors and buffers

    def _inlinable(self, node: Node) -> None:
        out = node.output
        match node.op:
            case ops.Read():
                self.views[out] = self.views[node.inputs[0]]
            case ops.Constant(dtype, shape, data) if shape:
                self.views[out] = Array("table", dtype, shape, dense_strides(shape), Kind.CONSTANT, data=data).whole()
            case _ if forms.needs_memory(node):
                self.views[out] = self.space.dense(node.inputs[0]).recast(
                    out.dtype, out.shape, dense_strides(out.shape)
                )
        if out not in self.plan.stored:
            return
        if out in self.plan.flattened:
            self.space.store(out, range(len(out.shape)))
        elif forms.is_shuffled(out) and out not in self.plan.homes:
            self.space.store_distinct(out)
        else:
            self.space.store(out)

    def _buffer(self, ref: Value) -> Array:
        array = self.space.declare(replace(self.slot(ref), kind=Kind.OWNED))
        self.views[ref] = array.whole()
        return array

    def _home(self, tensor: Value, allocate: Node) -> Array:
        buffer = self._buffer(allocate.output)
        if allocate.inputs[0] is tensor:
            return buffer
        return buffer.whole().recast(tensor.dtype, tensor.shape, dense_strides(tensor.shape)).array

    def _write(self, target: View, value: Value) -> None:
        if 0 in target.shape:
            return
        indices = fresh_indices(target.shape)
        place, term = target.at(*indices), self.space.elements()(value, indices)
        if not target.shape:
            self.space.add(as_step(st.Store(place, term)))
        else:
            write_safely(self.space, self.dependences, indices, st.Store(place, term))

    def _check(self, node: Node) -> None:
        assert isinstance(node.op, ops.Check)
        check, (holds, *details) = node.op, node.inputs

        def fail() -> None:
            for needed in self.cold.pop(node, []):
                self.node(needed)
            reported = tuple(self.scalar(value) for value in details)
            self.space.add(st.Fail(check, reported, self.protection.is_needed(check, holds), spans=node.spans))

        self.space.add(st.If(self.scalar(holds), st.Block(), self.space.block(fail)))

    def scalar(self, value: Value) -> Term:
        return self.space.elements()(value)

    def passed(self, value: Value) -> Term | View | None:
        """A value as it crosses to Python. An undefined ref or object is nothing."""
        if not isinstance(value.type, Tensor):
            return self.views.get(value)
        if not value.shape:
            return self.scalar(value)
        view = self.space.in_memory(value)
        return view if view.array.dtype.isnative else self.space.native(view)

    def slot(self, value: Value, handle: bool = False) -> Array:
        """The array that stands for a value that arrives from elsewhere. With `handle`, a tensor's memory does too."""
        name = value.name or "t"
        match value.type:
            case Ref(dtype, shape, strides):
                array = Array(name, dtype, shape, strides, Kind.HANDLE, value, self.aliasing.shows_writes(value))
                array = replace(array, may_be_absent=self.aliasing.may_be_undefined(value))
            case Tensor(dtype, shape):
                array = Array(name, dtype, shape, dense_strides(shape), Kind.HANDLE if handle and shape else Kind.OWNED)
            case Opaque():
                array = Array(name, _OBJECT, kind=Kind.HANDLE)
        self.views[value] = array.whole()
        return array

    # Control flow

    def _if(self, node: Node) -> None:
        for value in node.outputs:
            self.space.declare(self.slot(value))

        def branch(region: Region) -> None:
            self.region(region)
            self.space.spans = node.spans
            self._hand_over(node.outputs, region.results, node.symbols)

        then, otherwise = (self.space.block(lambda region=region: branch(region)) for region in node.regions)  # type: ignore[misc]
        self.space.add(st.If(self.scalar(node.inputs[0]), then, otherwise))

    def _loop(self, node: Node) -> None:
        assert isinstance(node.op, ops.Loop)
        (region,), space = node.regions, self.space
        for value in region.parameters:
            space.declare(self.slot(value))
        endless = constant_of(node.inputs[0]) and constant_of(region.results[0]) and node.op.count is not None
        proceed = None if endless else space.variable(self.scalar(node.inputs[0]), "proceed")
        self._hand_over(region.parameters, node.inputs[1:], region.symbols)

        def body() -> None:
            self.region(region)
            space.spans = node.spans
            if proceed:
                space.add(st.Store(proceed, self.scalar(region.results[0])))
            self._carry(region)

        block, test = space.block(body), terms.load(proceed) if proceed else None
        if node.op.index is not None and node.op.count is not None:
            space.add(st.For(node.op.index, 0, node.op.count, block, test, written=True))
        else:
            space.add(st.While(test or terms.literal(True, np.dtype(bool)), block))
        handles = [pair for pair in zip(node.outputs, region.parameters, strict=True) if not _is_tensor(pair[0])]
        self.views |= {a: self.views[b] for a, b in zip(node.outputs, region.parameters, strict=True) if _is_tensor(a)}
        for output, _ in handles:
            space.declare(self.slot(output))
        self._hand_over([output for output, _ in handles], [carried for _, carried in handles], node.symbols)

    def _carry(self, region: Region) -> None:
        """Computes every carried tensor before any changes, since each may depend on all."""
        space = self.space
        pairs = [(old, new) for old, new in zip(region.parameters, region.results[1:], strict=True) if old is not new]
        updates = []
        for old, new in pairs:
            if (step := self._reduction_step(old, new)) is not None:
                space.add(step)
            elif _is_tensor(old):
                held = space.temporary(old.dtype, old.shape, name=old.name or "t").whole()
                space.copy(held, new)
                updates.append((self.views[old], held))
        for target, held in updates:
            space.fill(target, lambda at, held=held: terms.load(held.at(*at)))  # type: ignore[misc]
        handles = [(old, new) for old, new in pairs if not _is_tensor(old)]
        self._hand_over([old for old, _ in handles], [new for _, new in handles], region.symbols, replaces=True)

    def _reduction_step(self, old: Value, new: Value) -> st.Store | None:
        """`old = combine(old, x)` as a step of a reduction, if its order cannot show in the result."""
        if not old.is_scalar or self.uses[old] != 1 or self.uses[new] != 1 or new in self.views:
            return None
        if not isinstance(new.op, ops.Elementwise) or new.op.name not in COMBINERS or old not in new.operands:
            return None
        if old.dtype.kind in "fc" and new.op.name in ("add", "multiply") and not self.machine.reorders_sums:
            return None
        assert new.node is not None
        (other,) = (operand for operand in new.operands if operand is not old)
        return st.Store(self.views[old].at(), self.scalar(other), new.op.name, spans=new.node.spans)

    def _hand_over(
        self, targets: Sequence[Value], sources: Sequence[Value], symbols: Sequence[Symbol], replaces: bool = False
    ) -> None:
        """Gives the targets their values where paths meet, and the symbols in their types too."""
        moved: dict[Array, View | None] = {}
        bound: dict[Symbol, Dim] = {}
        for target, source in zip(targets, sources, strict=True):
            if _is_tensor(target):
                self.space.copy(self.views[target], source)
                continue
            moved[self.views[target].array] = self.views.get(source)
            for wanted, given in zip(dims_of(target.type), dims_of(source.type), strict=True):
                if isinstance(wanted, Symbol) and wanted in symbols:
                    bound.setdefault(wanted, given)
        if moved:
            self.space.add(st.Move(tuple(moved), tuple(moved.values()), tuple(bound), tuple(bound.values()), replaces))


def _is_tensor(value: Value) -> bool:
    return isinstance(value.type, Tensor)


def _is_huge_and_zero(allocate: Node) -> bool:
    match allocate.inputs:
        case [Value(op=ops.Reindex(), operands=[Value(op=ops.Constant(data=data))]) as zeros]:
            return not any(data) and forms.typical_size(zeros) * zeros.dtype.itemsize >= _HUGE_BYTES
    return False
