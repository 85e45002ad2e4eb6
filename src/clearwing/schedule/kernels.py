"""From the graph of a kernel or a device function to the loops of one work-item, and on to those of the CPU."""

from __future__ import annotations

from dataclasses import replace

from clearwing.analysis.aliasing import Aliasing
from clearwing.ir import intrinsics, ops
from clearwing.ir.graph import Graph
from clearwing.loops import statements as st
from clearwing.loops import terms
from clearwing.loops.arrays import Array, Kind, View
from clearwing.loops.kernel import Kernel
from clearwing.loops.memory import plan_memory
from clearwing.loops.parallelise import parallelise
from clearwing.loops.polling import add_polls
from clearwing.loops.summary import summarise
from clearwing.loops.terms import Term
from clearwing.loops.unroll import unroll
from clearwing.loops.vectorise import Vectors
from clearwing.loops.work_groups import as_loops
from clearwing.schedule.lower import lower
from clearwing.schedule.machine import Machine
from clearwing.support.errors import Unsupported

_ONE_ITEM = Machine(Vectors(bytes=16, masks_narrow_lanes=False), has_blas=False, is_work_item=True)


def lower_function(graph: Graph) -> st.Program:
    """Plain loops, in which each intrinsic but a launch or a subroutine is a statement."""
    program = lower(graph, Aliasing(graph), _ONE_ITEM)
    _refuse_growing_temporaries(program.body)
    return replace(program, body=_translated(program.body))


def lower_kernel(graph: Graph) -> Kernel:
    program = lower_function(graph)
    body = program.body
    (launch,) = (part for part in body.statements if isinstance(_intrinsic_of(part), intrinsics.Launch))
    assert isinstance(launch, st.HostCall)
    shared = tuple(view.array for view in launch.inputs if isinstance(view, View))
    statements = tuple(part for part in body.statements if part is not launch and not isinstance(part, st.Return))
    body = st.Block(statements, tuple(array for array in body.arrays if array not in shared))
    ids = launch.node.symbols
    groups = len(ids) // 2 if _intrinsic_of(launch) == intrinsics.Launch(grouped=True) else 0
    return Kernel(replace(program, body=body), ids[:groups], ids[groups:], shared)


def schedule_kernel(graph: Graph, vector_bytes: int) -> st.Program:
    """The whole launch as a program for the CPU."""
    kernel = lower_kernel(graph)
    body = _with_plain_updates(kernel.program.body, set(kernel.shared))
    body = as_loops(replace(kernel, program=replace(kernel.program, body=body)), vector_bytes)
    body = parallelise(body, vector_bytes)
    body = unroll(body)
    body = add_polls(body, vector_bytes)
    return replace(kernel.program, body=plan_memory(body))


def _intrinsic_of(statement: st.Statement) -> object:
    is_call = isinstance(statement, st.HostCall) and isinstance(statement.node.op, ops.Call)
    return statement.node.op.function if is_call else None  # type: ignore[attr-defined]


def _translated(block: st.Block) -> st.Block:
    def translate(statement: st.Statement) -> st.Statement:
        spans = statement.spans
        match statement, _intrinsic_of(statement):
            case _, intrinsics.Barrier():
                return st.Barrier(spans=spans)
            case _, intrinsics.Fence():
                return st.Fence(spans=spans)
            case st.HostCall(_, (View() as cell, *inputs), outputs), intrinsics.Atomic(operation):
                operands = tuple(part for part in inputs if isinstance(part, Term))
                return st.Atomic(cell.at(), operation, operands, tuple(array.at() for array in outputs), spans=spans)
            case st.Store(place, value, str(combiner)), _:  # Work-items do not reduce together.
                return st.Store(place, terms.apply(combiner, terms.load(place), value, spans=spans), spans=spans)
            case st.For(), _:  # Nor does one of them spread over threads.
                statement = replace(statement, free=False)
        return statement.map_blocks(_translated)

    return block.map(translate)


def _with_plain_updates(block: st.Block, shared: set[Array]) -> st.Block:
    """One thread runs a whole group, so nothing can come between its accesses to the group's memory."""

    def relax(statement: st.Statement) -> st.Statement:
        if isinstance(statement, st.Atomic) and statement.place.array.root in shared:
            return replace(statement, exclusive=True)
        return statement.map_blocks(lambda inner: _with_plain_updates(inner, shared))

    return block.map(relax)


def _refuse_growing_temporaries(body: st.Block) -> None:
    summary = summarise(body)
    for array in summary.declared & summary.touched:
        if array.kind is Kind.OWNED and array.fixed_size is None:
            users = (statement for statement in body.walk() if array in summarise(statement).touched)
            raise Unsupported(
                "it has to allocate a temporary array, which device code cannot do",
                next((span for user in reversed(list(users)) for span in user.spans), None),
                "Write a loop over the elements.",
            )
