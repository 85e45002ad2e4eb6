"""The structure of a program: values, the nodes that make them, and regions of ordered nodes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from clearwing.ir.ops import Loop, Op
from clearwing.ir.types import DType, Opaque, Ref, Tensor, Type, dims_of
from clearwing.support.frozen import frozen
from clearwing.support.spans import Span, Spans
from clearwing.symbolic import Dim, Expr, IndexMap, Shape, Symbol, free_symbols
from clearwing.symbolic.index_map import AXES


@dataclass(eq=False, slots=True, repr=False)
class Value:
    """An output of `node`, or a region's parameter if there is none. `name` is the user's, for display."""

    type: Type
    node: Node | None = None
    name: str | None = None

    @property
    def dtype(self) -> DType:
        assert not isinstance(self.type, Opaque)
        return self.type.dtype

    @property
    def shape(self) -> Shape:
        assert not isinstance(self.type, Opaque)
        return self.type.shape

    @property
    def strides(self) -> Shape:
        assert isinstance(self.type, Ref)
        return self.type.strides

    @property
    def op(self) -> Op | None:
        return self.node.op if self.node else None

    @property
    def operands(self) -> tuple[Value, ...]:
        return self.node.inputs if self.node else ()

    @property
    def is_scalar(self) -> bool:
        return isinstance(self.type, Tensor) and not self.type.shape

    def __repr__(self) -> str:
        return f"<{self.name or type(self.op).__name__}: {self.type}>"


@dataclass(eq=False, slots=True, repr=False)
class Node:
    """One operation. It defines its `outputs` and its `symbols` for the rest of its region."""

    op: Op
    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...] = ()
    regions: tuple[Region, ...] = ()
    symbols: tuple[Symbol, ...] = ()
    spans: Spans = ()

    @property
    def output(self) -> Value:
        (only,) = self.outputs
        return only

    @property
    def span(self) -> Span | None:
        """The first of its spans, which is where an error points."""
        return self.spans[0] if self.spans else None

    def sources(self, position: int) -> tuple[Value, ...]:
        """What may arrive at an output of an `If` (from each branch) or a `Loop` (on entry, and from its body)."""
        if isinstance(self.op, Loop):
            return self.inputs[position + 1], self.regions[0].results[position + 1]
        return tuple(region.results[position] for region in self.regions)

    def defined_symbols(self) -> list[Symbol]:
        """Its own, and those that it defines for its regions."""
        index = [self.op.index] if isinstance(self.op, Loop) and self.op.index is not None else []
        return [*self.symbols, *index, *(symbol for region in self.regions for symbol in region.symbols)]

    def used_symbols(self) -> frozenset[Symbol]:
        """The symbols that its op and its output types need from outside, its regions aside."""
        dims = [dim for output in self.outputs for dim in dims_of(output.type)]
        attributes: tuple[str, ...] = self.op.__match_args__
        for attribute in attributes:
            value = getattr(self.op, attribute)
            if isinstance(value, IndexMap):
                dims += value.shape + value.targets
            elif isinstance(value, Expr):
                dims.append(value)
        used = free_symbols(*dims)
        return used and used.difference(AXES, self.symbols, [self.op.index] if isinstance(self.op, Loop) else [])

    def __repr__(self) -> str:
        return f"<{self.op}>"


@frozen(eq=False, slots=True)
class Region:
    """Nodes in the order that they run. They may use the values and symbols of enclosing regions."""

    parameters: tuple[Value, ...]
    nodes: tuple[Node, ...]
    results: tuple[Value, ...]
    symbols: tuple[Symbol, ...] = ()

    def walk(self) -> Iterator[Node]:
        return walk(self.nodes)


@frozen(eq=False, slots=True)
class Graph:
    """A whole function.

    Parameters and results are refs, scalars and objects. The caller passes an integer for each of
    `body.symbols`. Ref parameters share no memory, but for the pairs of positions in `overlaps`.
    """

    name: str
    body: Region
    overlaps: frozenset[tuple[int, int]] = field(default_factory=frozenset)

    def all_regions(self) -> list[Region]:
        return [self.body, *(region for node in self.body.walk() for region in node.regions)]


def walk(nodes: Iterable[Node]) -> Iterator[Node]:
    """Every node in order, each before the nodes of its regions."""
    for node in nodes:
        yield node
        for region in node.regions:
            yield from walk(region.nodes)


def arriving_dims(sources: Sequence[Value], targets: Sequence[Value], symbols: Sequence[Symbol]) -> dict[Symbol, Dim]:
    """What each symbol of a merge is when `sources` arrive at `targets`. Its first place in their types decides."""
    arrived: dict[Symbol, Dim] = {}
    for source, target in zip(sources, targets, strict=True) if symbols else ():
        for dim, wanted in zip(dims_of(source.type), dims_of(target.type), strict=False):
            if isinstance(wanted, Symbol) and wanted in symbols:
                arrived.setdefault(wanted, dim)
    return arrived
