"""The two ways to wrap a lowered graph in a function: for a host that keeps NumPy's contract, and to stand alone."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from clearwing.array.definitions import expand_definitions
from clearwing.backends.stablehlo import tensors
from clearwing.backends.stablehlo.elementwise import Rounding, cast
from clearwing.backends.stablehlo.extents import is_fixed
from clearwing.backends.stablehlo.linalg import Library
from clearwing.backends.stablehlo.lowering import Lowering, element_of
from clearwing.backends.stablehlo.printer import Module, quoted
from clearwing.backends.stablehlo.routines import require_routine
from clearwing.backends.stablehlo.sharing import Sharing
from clearwing.backends.stablehlo.terms import Assembler, Kind, Term, where
from clearwing.ir import ops
from clearwing.ir.graph import Graph, Node, Value
from clearwing.ir.types import INT64, DType, Opaque, Ref
from clearwing.support.errors import Unsupported
from clearwing.support.frozen import frozen
from clearwing.support.spans import Span
from clearwing.symbolic import Dim


class Slot(NamedTuple):
    """An integer that only the run can tell, by its position in the status."""

    position: int


@frozen(slots=True)
class Placement:
    """Where a result of the graph is: which of the module's results has its elements, and the view that it is."""

    output: int
    address: int | Slot = 0
    shape: tuple[int | Slot, ...] = ()
    strides: tuple[int | Slot, ...] = ()


@frozen(eq=False)
class Hosted:
    """A module that takes the graph's arrays and scalars, its symbols, and the addresses of `overlapping` arguments.

    `written` has the module's result for each argument that changes, by position. If `has_status`, the last result
    is a vector of integers. `failure` is 0, or the place in `checks`, from 1, of the first that failed.
    """

    module: Module
    overlapping: tuple[int, ...]
    placements: tuple[Placement, ...]
    written: Mapping[int, int]
    failure: int | Slot
    checks: tuple[Node | None, ...]
    has_status: bool


def _span_of(node: Node | None) -> Span | None:
    return node.span if node else None


def _refuse_objects(graph: Graph) -> None:
    nodes = list(graph.body.walk())
    for node in reversed(nodes):  # A call's arguments may be made by other calls, which the user did not write.
        if isinstance(node.op, ops.Call):
            try:
                require_routine(node.op)
            except Unsupported as refusal:
                refusal.span = node.span
                raise
    for value in (*(output for node in nodes for output in node.outputs), *graph.body.results):
        if isinstance(value.type, Opaque):
            raise Unsupported("a Python object is chosen at run time, and XLA has only arrays", _span_of(value.node))


def _kind(lowering: Lowering, value: Value) -> Kind:
    return Kind(element_of(value), lowering.extents.sizes(value.shape))


def _functions(lowering: Lowering) -> list[tuple[str, Node | None]]:
    return [(function.text, caller) for function, caller in lowering.algebra.functions.values()]


def _contents(lowering: Lowering, value: Value) -> Term:
    """Reading a view takes ops, which belong to the node that made it."""
    if value.node is not None and value.node.spans:
        lowering.code.node = value.node
    return lowering.contents(value)


def hosted_module(graph: Graph, library: Library | None, rounding: Rounding) -> Hosted:
    _refuse_objects(graph)
    graph = expand_definitions(graph)
    body, sharing = graph.body, Sharing(graph, locate_results=True)
    lowering = Lowering(Assembler(), graph, sharing, library, rounding)
    parameters = [value for value in body.parameters if not isinstance(value.type, Opaque)]
    outputs: dict[Term, int] = {}
    status: dict[Term, Slot] = {}
    placements: list[Placement] = []
    written: dict[int, int] = {}

    def output(value: Value) -> int:
        return outputs.setdefault(_contents(lowering, value), len(outputs))

    def reported(term: Term) -> int | Slot:
        return status.setdefault(term, Slot(len(status))) if term.known is None else int(term.known)

    def numbers(*dims: Dim) -> tuple[int | Slot, ...]:
        return tuple(reported(lowering.extents.term(dim)) for dim in dims)

    def placement(value: Value) -> Placement:
        if not isinstance(value.type, Ref):
            return Placement(output(value))
        (address,) = numbers(lowering.buffers.address(value))
        return Placement(output(value), address, numbers(*value.shape), numbers(*value.strides))

    def build(*terms: Term) -> list[Term]:
        given = iter(terms)
        lowering.begin(dict(zip(parameters, given, strict=False)))
        lowering.extents.symbols.update(zip(body.symbols, given, strict=False))
        for root in sharing.overlapping:
            lowering.buffers.place(root, next(given))
        lowering.run(body)
        placements.extend(map(placement, body.results))
        written.update({k: output(value) for k, value in enumerate(body.parameters) if value in sharing.writers})
        reported(lowering.failure)
        return [*outputs, *([tensors.concatenate([tensors.reshape(n, (1,)) for n in status], 0)] if status else [])]

    integers = [Kind(INT64)] * (len(body.symbols) + len(sharing.overlapping))
    block = lowering.code.block([*(_kind(lowering, value) for value in parameters), *integers], build)
    overlapping = tuple(map(body.parameters.index, sharing.overlapping))
    module, failure = Module(graph, block, _functions(lowering)), reported(lowering.failure)
    return Hosted(module, overlapping, tuple(placements), written, failure, tuple(lowering.checks), bool(status))


def written_arguments(graph: Graph) -> dict[Value, Span | None]:
    """The parameters that a graph may write, and where it first does."""
    writers = Sharing(graph, locate_results=False).writers
    return {value: writers[value].span for value in graph.body.parameters if value in writers}


def standalone_module(
    graph: Graph,
    constants: Mapping[Value, Any],
    library: Library | None = None,
    exchanged: Mapping[DType, DType] | None = None,
    names: Sequence[str] = (),
) -> Module:
    """A module that takes the graph's parameters but for the `constants`, and gives the contents of its results.

    It has no way to raise, so after a failed check every result is spoilt. `exchanged` has the dtypes that
    parameters and results take in place of others. `names` says what each result is.
    """
    _refuse_objects(graph)
    graph = expand_definitions(graph)
    body = graph.body
    lowering = Lowering(Assembler(), graph, Sharing(graph, locate_results=False), library, Rounding.FREE)
    arrays = [value for value in body.parameters if not isinstance(value.type, Opaque)]
    parameters = [value for value in arrays if value not in constants]
    for value in body.results:
        if not is_fixed(value.shape):
            reason = "the size of this result depends on the data, and a StableHLO result needs a fixed shape"
            raise Unsupported(reason, _span_of(value.node), "Return an array of full size, and a mask or a count.")

    def outside(value: Value) -> Kind:
        dtype, shape = _kind(lowering, value)
        return Kind((exchanged or {}).get(dtype, dtype), shape)

    def build(*terms: Term) -> list[Term]:
        given = {value: cast(term, element_of(value)) for value, term in zip(parameters, terms, strict=True)}
        fixed = {
            value: lowering.code.constant(constants[value], element_of(value)) for value in arrays if value in constants
        }
        lowering.begin(given | fixed)
        lowering.run(body)
        results = (cast(_contents(lowering, value), outside(value).dtype) for value in body.results)
        return [where(lowering.failure.equals(0), term, _spoilt(term.dtype)) for term in results]

    notes = {("parameter", k): _note(value.name) for k, value in enumerate(parameters) if value.name}
    notes |= {("result", k): _note(name) for k, name in enumerate(names)}
    return Module(graph, lowering.code.block(list(map(outside, parameters)), build), _functions(lowering), notes)


def _note(name: str) -> str:
    return f" {{clearwing.name = {quoted(name)}}}"


def _spoilt(dtype: DType) -> Any:
    """A value that is hard to mistake for an answer."""
    if dtype.kind in "iu":
        return np.iinfo(dtype).min if dtype.kind == "i" else np.iinfo(dtype).max
    return {"b": False, "f": math.nan, "c": complex(math.nan, math.nan)}[dtype.kind]
