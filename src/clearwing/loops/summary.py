"""What a statement reads, writes, defines and may do, with everything inside it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Flag, auto
from functools import cached_property

from clearwing.ir import ops
from clearwing.loops import statements as st
from clearwing.loops.arrays import Array, Kind, Place, View
from clearwing.loops.terms import Choose, Index, Let, Load, Term
from clearwing.support.frozen import frozen
from clearwing.symbolic import Dim, Symbol, free_symbols
from clearwing.symbolic.index_map import AXES


class Effect(Flag):
    NONE = 0
    FAILS = auto()
    PROTECTS = auto()  # What comes after it relies on it to be in range.
    ASSIGNS = auto()
    MOVES = auto()
    CALLS_HOST = auto()
    CALLS_ROUTINE = auto()
    RETURNS = auto()
    OF_CHECKS = ASSIGNS | FAILS | PROTECTS  # Those of checks and of the indices that they guard.


@frozen
class Access:
    place: Place
    writes: bool = False
    combiner: str | None = None


@dataclass
class Summary:
    """`accesses` and `mentioned` include what is `declared` or `defined` within."""

    accesses: dict[Access, None] = field(default_factory=dict)
    mentioned: set[Symbol] = field(default_factory=set)
    defined: set[Symbol] = field(default_factory=set)
    declared: set[Array] = field(default_factory=set)
    pinned: set[Array] = field(default_factory=set)  # Arrays whose address or layout matters.
    shared: set[Array] = field(default_factory=set)  # Arrays that something else may come to own.
    effects: Effect = Effect.NONE
    has_user_loops: bool = False  # Which may not end, or not soon, if a check before them would fail.

    @cached_property
    def touched(self) -> set[Array]:
        return {access.place.array.root for access in self.accesses}

    @cached_property
    def written(self) -> set[Array]:
        return {access.place.array.root for access in self.accesses if access.writes}

    @cached_property
    def by_array(self) -> dict[Array, list[Access]]:
        groups: dict[Array, list[Access]] = {}
        for access in self.accesses:
            groups.setdefault(access.place.array, []).append(access)
        return groups

    @property
    def writes_visibly(self) -> bool:
        return any(array.visible for array in self.written)

    @property
    def free_symbols(self) -> set[Symbol]:
        return self.mentioned - self.defined - AXES

    def _access(self, place: Place, writes: bool = False, combiner: str | None = None) -> None:
        self.accesses[Access(place, writes, combiner)] = None
        self.mentioned |= place.symbols
        if place.array.parent:
            self.pinned.add(place.array.root)

    def _pass_views(self, parts: Iterable[object], writes: bool = False, share: bool = False) -> None:
        for view in parts:
            if isinstance(view, View):
                self._access(view.place, writes)
                self._mention(*view.shape)
                self.pinned.add(view.array.root)
                if share:
                    self.shared.add(view.array.root)

    def _mention(self, *dims: Dim) -> None:
        self.mentioned |= free_symbols(*dims)

    def _include(self, other: Summary) -> None:
        self.accesses |= other.accesses
        self.mentioned |= other.mentioned
        self.defined |= other.defined
        self.declared |= other.declared
        self.pinned |= other.pinned
        self.shared |= other.shared
        self.has_user_loops |= other.has_user_loops
        if other.effects is not Effect.NONE:
            self.effects |= other.effects


def lasts_through(term: Term, part: st.Statement | st.Block) -> bool:
    """Whether it reads only symbols and variables that `part` leaves alone. Any store might change an element."""
    needs, summary = summarise(st.Return((term,))), summarise(part)
    are_variables = all(array.kind is Kind.OWNED and not array.shape for array in needs.touched)
    return are_variables and needs.touched.isdisjoint(summary.written) and needs.mentioned.isdisjoint(summary.defined)


def combiner_over(index: Symbol, accesses: list[Access]) -> str | None:
    """The combiner, if these accesses to an array are all steps of one reduction over a loop's index."""
    combiner = accesses[0].combiner
    return combiner if all(a.combiner == combiner and index not in a.place.symbols for a in accesses) else None


def summarise(part: st.Statement | st.Block) -> Summary:
    """The summary is kept with the part, which never changes."""
    attributes = vars(part)
    if "summary" not in attributes:
        attributes["summary"] = _of_block(part) if isinstance(part, st.Block) else _of_statement(part)
    summary: Summary = attributes["summary"]
    return summary


def _of_block(block: st.Block) -> Summary:
    if len(block.statements) == 1 and not block.arrays:
        return summarise(block.statements[0])
    summary = Summary(declared=set(block.arrays))
    for statement in block.statements:
        summary._include(summarise(statement))
    return summary


def _of_statement(statement: st.Statement) -> Summary:
    summary = Summary()
    for block in statement.blocks.values():
        summary._include(summarise(block))
    for term in statement.terms:
        match term:
            case Load(_, place):
                summary._access(place)
            case Index(_, dim):
                summary._mention(dim)
            case Choose(_, bounds):
                summary._mention(*bounds)
            case Let(_, symbol):
                summary.defined.add(symbol)
    _add_own_effects(statement, summary)
    return summary


def _add_own_effects(statement: st.Statement, summary: Summary) -> None:
    match statement:
        case st.Store(place, _, combiner):
            summary._access(place, True, combiner)
        case st.Atomic(place, _, _, results):
            summary._access(place)
            for target in (place, *results):
                summary._access(target, True)
        case st.Assign(symbol):
            summary.defined.add(symbol)
            summary.effects |= Effect.ASSIGNS
        case st.For(index, start, stop):
            summary.defined.add(index)
            summary._mention(start, stop)
            summary.has_user_loops |= statement.written
        case st.While():
            summary.has_user_loops = True
        case st.Lanes(index, _, _, active):
            summary.defined.add(index)
            summary._mention(active if active is not None else 0)
        case st.Fail(protects=protects):
            summary.effects |= Effect.FAILS | (Effect.PROTECTS if protects else Effect.NONE)
        case st.Move(handles, sources, symbols, dims):
            summary._pass_views(sources, share=True)
            summary._pass_views([handle.whole() for handle in handles], writes=True)
            summary._mention(*dims)
            summary.defined.update(symbols)
            summary.effects |= Effect.MOVES
        case st.HostCall(node, inputs, outputs):
            assert isinstance(node.op, ops.Call)
            summary._pass_views(inputs, writes=node.op.effects, share=True)
            summary._pass_views([output.whole() for output in outputs], writes=True)
            summary.defined.update(node.symbols)
            summary.effects |= Effect.CALLS_HOST | Effect.FAILS
        case st.Routine(_, inputs, outputs):
            summary._pass_views(inputs)
            summary._pass_views(outputs, writes=True)
            summary.effects |= Effect.CALLS_ROUTINE
        case st.Transpose(rows, vectors, stores):
            summary._pass_views([rows], writes=stores)
            summary._pass_views([vectors], writes=not stores)
            summary.effects |= Effect.CALLS_ROUTINE
        case st.Pack(elements, _, kept):
            summary._pass_views([elements])
            summary._pass_views([kept], writes=True)
            summary.effects |= Effect.CALLS_ROUTINE
        case st.Return(results):
            summary._pass_views(results, share=True)
            summary.effects |= Effect.RETURNS
        case st.Allocate(array) | st.Release(array):
            summary._pass_views([array.whole()], writes=True)
            summary.declared.add(array)
