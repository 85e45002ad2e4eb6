"""Finds what only one part of a statement needs, such as a costly arm of a `where`, which may then be left out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from clearwing.loops.costs import term_cost
from clearwing.loops.terms import Term

_COSTLY = 20  # A branch that is never predicted costs about half of this.


class Usage:
    """For the `terms` of one statement."""

    def __init__(self, terms: Sequence[Term]) -> None:
        self.terms = terms

    @cached_property
    def _uses(self) -> Counter[Term]:
        return Counter(operand for term in self.terms for operand in term.operands)

    def has_one_use(self, term: Term) -> bool:
        return self._uses[term] == 1

    def prerequisites(self, arm: Term) -> list[Term] | None:
        """What an arm shares with the rest of the statement. None if the arm's own work is not worth a branch."""
        if not self.has_one_use(arm):
            return None
        own, seen = [arm], Counter[Term]()
        for term in own:
            for operand in term.operands:
                seen[operand] += 1
                if seen[operand] == self._uses[operand]:
                    own.append(operand)
        if sum(map(term_cost, own)) < _COSTLY:
            return None
        sure, shared = {arm}, []
        for term in own:  # Each comes after all its users.
            if term in sure:
                sure.update(term.sure_operands)
                shared += [operand for operand in term.sure_operands if seen[operand] < self._uses[operand]]
        return shared
