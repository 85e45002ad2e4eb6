"""The statements of the loop IR. They are immutable: a transform builds new ones."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import field, replace
from functools import cached_property
from typing import Any

from clearwing.ir.graph import Graph, Node
from clearwing.ir.ops import Check
from clearwing.loops.arrays import Array, Place, View, typical_extent
from clearwing.loops.terms import Term, subterms
from clearwing.support.frozen import frozen
from clearwing.support.spans import Spans
from clearwing.symbolic import Dim, Symbol

UNKNOWN_TRIPS = 32


@frozen(eq=False, repr=False)
class Statement:
    spans: Spans = field(default=(), kw_only=True)

    @property
    def parts(self) -> list[Any]:
        """Its fields in order, spans aside."""
        names: tuple[str, ...] = self.__match_args__
        return [getattr(self, name) for name in names]

    @cached_property
    def blocks(self) -> dict[str, Block]:
        """The blocks within it, by field."""
        return {name: value for name, value in vars(self).items() if isinstance(value, Block)}

    @cached_property
    def terms(self) -> list[Term]:
        """Its own terms and all those under them, its blocks aside."""
        items = (item for value in self.parts for item in (value if isinstance(value, tuple) else (value,)))
        return subterms(item for item in items if isinstance(item, Term))

    def map_blocks(self, transform: Callable[[Block], Block]) -> Statement:
        changed = {name: transform(block) for name, block in self.blocks.items()}
        return self if changed == self.blocks else replace(self, **changed)  # type: ignore[arg-type]


@frozen(eq=False, repr=False)
class Block:
    """Statements in order, and the arrays whose scope they are."""

    statements: tuple[Statement, ...] = ()
    arrays: tuple[Array, ...] = ()

    @staticmethod
    def of(*parts: Statement | Block, arrays: Iterable[Array] = ()) -> Block:
        """Joins statements and blocks in one scope."""
        blocks = [part if isinstance(part, Block) else Block((part,)) for part in parts]
        declared = dict.fromkeys([*arrays, *(array for block in blocks for array in block.arrays)])
        return Block(tuple(statement for block in blocks for statement in block.statements), tuple(declared))

    @property
    def fails(self) -> bool:
        """Whether it ends in an error, or gives up to let other code find one."""
        return bool(self.statements) and isinstance(self.statements[-1], Fail | Abandon)

    def map(self, transform: Callable[[Statement], Statement | Block]) -> Block:
        parts = tuple(transform(statement) for statement in self.statements)
        return self if parts == self.statements else Block.of(*parts, arrays=self.arrays)

    def replacing(self, substitutes: Mapping[Statement, Statement | Block]) -> Block:
        """With others in the stead of some statements, however deep those lie."""
        return self.map(lambda part: substitutes.get(part) or part.map_blocks(lambda b: b.replacing(substitutes)))

    def walk(self) -> Iterator[Statement]:
        """Every statement in order, each before those of its blocks."""
        for statement in self.statements:
            yield statement
            for block in statement.blocks.values():
                yield from block.walk()


@frozen(eq=False, repr=False)
class Store(Statement):
    """`place = value`, or with a `combiner`, one step of a reduction whose order is free.

    If `contracts`, the value is a product within a matrix product, and may be fused with the sum.
    """

    place: Place
    value: Term
    combiner: str | None = None
    contracts: bool = False


@frozen(eq=False, repr=False)
class Assign(Statement):
    """Defines a symbol for the rest of the block."""

    symbol: Symbol
    value: Term


@frozen(eq=False, repr=False)
class For(Statement):
    """Runs `body` for `index` in `range(start, stop)`, testing `proceed` before each trip.

    It is `free` if its trips may run in any order or at once, reductions aside. It is `written` if it is
    the user's own loop and not one over the axis of an array. A `parallel` loop runs on the pool. A `cold`
    one runs so seldom that it is left as it is, and a `lean` one is worth a vector but little code.

    Later transforms trust these marks, so whatever changes the trips of a loop must see that they still hold.
    """

    index: Symbol
    start: Dim
    stop: Dim
    body: Block
    proceed: Term | None = None
    free: bool = False
    written: bool = False
    parallel: bool = False
    cold: bool = False
    lean: bool = False

    @property
    def trips(self) -> Dim:
        return self.stop - self.start

    @property
    def typical_trips(self) -> int:
        return typical_extent(self.trips)


@frozen(eq=False, repr=False)
class Lanes(Statement):
    """Runs `body` in lockstep for `index` in `range(width)`, or only for the first `active`, at least one.

    A reduction into a place that all lanes share combines them. The lanes fill about this many `registers`.
    """

    index: Symbol
    width: int
    body: Block
    active: Dim | None = None
    registers: int = 1


@frozen(eq=False, repr=False)
class While(Statement):
    proceed: Term
    body: Block


@frozen(eq=False, repr=False)
class If(Statement):
    condition: Term
    then: Block
    otherwise: Block = field(default_factory=Block)

    @property
    def is_check(self) -> bool:
        """Whether one way ends in an error."""
        return self.then.fails or self.otherwise.fails


@frozen(eq=False, repr=False)
class Fail(Statement):
    """Ends the call with a check's error. Unless it `protects`, no later load relies on it to be in range."""

    check: Check
    details: tuple[Term, ...] = ()
    protects: bool = True


@frozen(eq=False, repr=False)
class Attempt(Statement):
    """Runs `body` until it ends or meets an `Abandon`, after which what it wrote means nothing."""

    body: Block


@frozen(eq=False, repr=False)
class Abandon(Statement):
    """Leaves the `Attempt` around it. Other tasks of a parallel loop in that may run on."""


@frozen(eq=False, repr=False)
class Move(Statement):
    """Points each handle at its source, or at nothing, and sets each symbol, all at once.

    If it `replaces`, the handles let go of what they held. It inherits the reference of each source that it `takes`.
    """

    handles: tuple[Array, ...]
    sources: tuple[View | None, ...]
    symbols: tuple[Symbol, ...] = ()
    dims: tuple[Dim, ...] = ()
    replaces: bool = False
    takes: tuple[Array, ...] = ()

    @cached_property
    def whole_sources(self) -> dict[Array, Array]:
        """What each handle gets, of those that get all of an array of their own shape and strides."""
        pairs = ((handle, view) for handle, view in zip(self.handles, self.sources, strict=True) if view)
        return {
            handle: view.array
            for handle, view in pairs
            if view == view.array.whole() and (view.shape, view.array.strides) == (handle.shape, handle.strides)
        }


@frozen(eq=False, repr=False)
class HostCall(Statement):
    """The graph's `Call` node. A scalar goes in as a term and comes out in a variable; other outputs are handles."""

    node: Node
    inputs: tuple[Term | View, ...]
    outputs: tuple[Array, ...]


@frozen(eq=False, repr=False)
class Routine(Statement):
    """A function of the runtime or of NumPy, which reads `inputs` and writes `outputs`.

    `gemm` takes `(a, b)` and sets `(c,)`. `gesv` updates `(a, b, singular)` and `potrf` updates
    `(a, singular)`, for dense matrices in Fortran order and a boolean variable.
    """

    name: str
    inputs: tuple[View, ...]
    outputs: tuple[View, ...]


@frozen(eq=False, repr=False)
class Sort(Routine):
    """`sort` puts a dense `(line,)` in order, and `argsort` rearranges `(positions,)`. Each has a `stable_` form."""


@frozen(eq=False, repr=False)
class Gufunc(Routine):
    """The inner loop of a generalised ufunc, along the first axis of each view.

    The last output is no operand of it, but a variable that says whether LAPACK failed.
    """


@frozen(eq=False, repr=False)
class Transpose(Statement):
    """Within `Lanes` that are all active, loads `vectors[k, lane]` from `rows[lane, k]`, or `stores` it there."""

    rows: View
    vectors: View
    stores: bool


@frozen(eq=False, repr=False)
class Pack(Statement):
    """Copies the `elements` whose `bits` are set to `kept`, which has room for just those. Both are dense."""

    elements: View
    bits: Term
    kept: View


@frozen(eq=False, repr=False)
class Atomic(Statement):
    """An `intrinsics.Atomic`, whose outputs go to variables. If it is `exclusive`, no other thread has the place."""

    place: Place
    operation: str
    operands: tuple[Term, ...]
    results: tuple[Place, ...]
    exclusive: bool = False


@frozen(eq=False, repr=False)
class Fence(Statement):
    """No access to memory moves across it."""


@frozen(eq=False, repr=False)
class Barrier(Statement):
    """Waits for all the work-items of a kernel's group."""


@frozen(eq=False, repr=False)
class Return(Statement):
    results: tuple[Term | View | None, ...]


@frozen(eq=False, repr=False)
class Allocate(Statement):
    """Takes an array's memory from the heap. If it is `zeroed`, pages that nothing writes may never be touched."""

    array: Array
    zeroed: bool = False


@frozen(eq=False, repr=False)
class Release(Statement):
    array: Array


@frozen(eq=False, repr=False)
class Poll(Statement):
    """Counts `work` done, and now and then looks for Ctrl-C."""

    work: int


@frozen(eq=False, repr=False)
class Program:
    """A graph as loops. `parameters` holds a handle or a variable for each of the graph's.

    `scalar_reasons` says why a loop is not a vector, by its index. `may_share` says if two arrays may overlap.
    """

    graph: Graph
    parameters: tuple[Array, ...]
    body: Block
    scalar_reasons: Mapping[Symbol, str] = field(default_factory=dict)
    may_share: Callable[[Array, Array], bool] = lambda first, second: True
