"""Works out what one trip of a loop does to an element, in a form that shows when it does nothing."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import cache

from clearwing.ir.types import BOOL
from clearwing.loops import terms
from clearwing.loops.arrays import Place
from clearwing.loops.statements import Block, Store
from clearwing.loops.terms import Apply, Literal, Load, Term


class Trip:
    """What a block of stores leaves in each place, in terms of the state before it. Equal terms are one object.

    An element that it writes must have just one place. The state may be what an `earlier` block left.
    """

    def __init__(self, steps: Block, earlier: Trip | None = None) -> None:
        self.after: dict[Place, Term] = dict(earlier.after) if earlier else {}
        self.masks: dict[Term, tuple[int, Term]] = {}  # What it chooses by, with a step that does and its term there.
        self._known: dict[Hashable, Term] = earlier._known if earlier else {}
        for position, step in enumerate(steps.statements):
            assert isinstance(step, Store)
            value = terms.apply(step.combiner, terms.load(step.place), step.value) if step.combiner else step.value
            for test in (term.arguments[0] for term in _applications(value) if term.name == "where"):
                self.masks.setdefault(self.now(test), (position, test))
            self.after[step.place] = self.now(value)

    def before(self, place: Place) -> Term:
        return self._interned(terms.load(place))

    def now(self, term: Term) -> Term:
        """What a term gives after the steps."""

        def current(part: Term) -> Term | None:
            if isinstance(part, Load):
                return self.after.get(part.place)
            return None if isinstance(part, Apply | Literal) else replace(part)  # Which is then equal to no other.

        return self._substitution(current)(term)

    def given(self, mask: Term, truth: bool) -> Callable[[Term], Term]:
        """Simplifies its terms, if that one has this truth."""
        known = self._interned(terms.literal(truth, BOOL))
        copy = self._substitution(lambda part: known if part is mask else None)
        return lambda term: copy(copy(term))  # What is left may hold the mask again.

    def _substitution(self, replacement: Callable[[Term], Term | None]) -> Callable[[Term], Term]:
        @cache
        def copy(term: Term) -> Term:
            if isinstance(term, Apply) and not replacement(term):
                return self._interned(_folded(term, tuple(map(copy, term.arguments))))
            return self._interned(replacement(term) or term)

        return copy

    def _interned(self, term: Term) -> Term:
        match term:
            case Literal(dtype, number):
                return self._known.setdefault((dtype, number.tobytes()), term)
            case Load(_, place):
                return self._known.setdefault(place, term)
            case Apply(dtype, name, arguments):
                return self._known.setdefault((dtype, name, arguments), term)
        return term


def _applications(term: Term) -> list[Apply]:
    """Those that are evaluated whenever the term is."""
    found = [term] if isinstance(term, Apply) else []
    for application in found:
        parts = dict.fromkeys(application.arguments)
        found += [part for part in parts if isinstance(part, Apply) and part not in found]
    return found


def _folded(term: Apply, arguments: tuple[Term, ...]) -> Term:
    match term.name, arguments:
        case "cast", [Literal(dtype, number)] if dtype.kind in "biu":
            return terms.literal(number, term.dtype)
        case name, _ if name in terms.CONVERSIONS:
            return replace(term, arguments=arguments)
        case "not_equal", [other, Literal(number=0)]:
            return terms.cast(other, BOOL)
        case "add" | "subtract", [other, Literal(number=0)] if term.dtype.kind in "iu":
            return other
    return terms.apply(term.name, *arguments)
