"""Finds what would differ from lane to lane if a loop ran as a vector."""

from __future__ import annotations

from collections.abc import Iterable

from clearwing.loops import statements as st
from clearwing.loops.arrays import Array, Kind, Place
from clearwing.loops.summary import summarise
from clearwing.loops.terms import Choose, Index, Let, Load, Term
from clearwing.symbolic import Dim, Symbol, free_symbols


class Variance:
    """The varying symbols, and the varying arrays among those that the body declares and any given `arrays`."""

    def __init__(self, index: Symbol, body: st.Block, arrays: Iterable[Array] = ()) -> None:
        self.symbols = {index}
        self.arrays = dict.fromkeys(arrays)
        self.terms: set[Term] = set()
        self.diverges = False  # Whether lanes take different branches.
        self.has_ragged_loops = False  # Whether a counted loop has different trips in different lanes.
        self._declared = {array for array in summarise(body).declared if array.kind is not Kind.HANDLE}
        known = -1
        while known < (known := len(self.symbols) + len(self.arrays)):
            self._visit(body, masked=False)

    def of_dims(self, *dims: Dim) -> bool:
        return not self.symbols.isdisjoint(free_symbols(*dims))

    def of_place(self, place: Place) -> bool:
        return place.array.root in self.arrays or not self.symbols.isdisjoint(place.symbols)

    def _visit(self, block: st.Block, masked: bool) -> None:
        for statement in block.statements:
            for term in statement.terms:
                if self._varies(term):
                    self.terms.add(term)
            varies = not self.terms.isdisjoint(statement.terms)
            match statement:
                case st.Store(place) if place.array in self._declared and (masked or varies or self.of_place(place)):
                    self.arrays[place.array] = None
                case st.Assign(symbol) if varies:
                    self.symbols.add(symbol)
                case st.For(_, start, stop) if self.of_dims(start, stop):
                    self.has_ragged_loops = varies = True
                case st.Atomic(results=results):
                    self.arrays |= dict.fromkeys(place.array for place in results)
                case st.HostCall(outputs=outputs):
                    self.arrays |= dict.fromkeys(outputs)
                case st.Move(handles, sources, symbols, dims) if (
                    masked or self.of_dims(*dims) or any(self.of_place(view.place) for view in sources if view)
                ):
                    self.arrays |= dict.fromkeys(handles)
                    self.symbols.update(symbols)
                case st.If(is_check=True):
                    pass
                case st.If() | st.While() | st.For() if varies:
                    self.diverges = True
            for inner in statement.blocks.values():
                self._visit(inner, masked or varies)

    def _varies(self, term: Term) -> bool:
        match term:
            case Load(_, place):
                return self.of_place(place)
            case Index(_, dim):
                return self.of_dims(dim)
            case Choose(_, bounds) if self.of_dims(*bounds):
                return True
            case Let(_, symbol, value) if value in self.terms:
                self.symbols.add(symbol)
        return not self.terms.isdisjoint(term.operands)
