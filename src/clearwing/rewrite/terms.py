"""The language that is rewritten: sums of products in index notation.

Indices have names, so a term has no order of axes, and transposes and broadcasts are not terms at all. Index `k` is
bit `k` of a set, and `axis(k)` in a `Dim`. Every term starts with the set of indices that it varies along.

    (Leaf k n)          the expression's n-th leaf
    (Delta k)           1 where the two indices are equal, and 0 elsewhere
    (Product k a b)     a * b, summed over the indices that are not in k
    (Sum k a)           a, summed over the indices that are not in k
    (Add k sign a b)    a + b or a - b
    (Select k m a)      the same as (Product k (Delta m) a), done by renaming an index
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

MOST_INDICES = 62

SIGNATURES = {
    "Leaf": (True, 0),
    "Delta": (False, 0),
    "Product": (False, 2),
    "Sum": (False, 1),
    "Add": (True, 2),
    "Select": (True, 1),
}
"""For each constructor, whether it has a `detail` after its indices, and how many operands follow."""


class Term(NamedTuple):
    """Terms are ordered, which settles every tie in the same way."""

    head: str
    indices: int
    detail: int = 0
    operands: tuple[Term, ...] = ()

    @property
    def space(self) -> int:
        """The indices that computing this step runs over."""
        space = self.indices
        for operand in self.operands:
            space |= operand.indices
        return space

    @property
    def summed(self) -> int:
        return self.space & ~self.indices

    def walk(self) -> Iterator[Term]:
        """Every subterm, each after its operands."""
        for operand in self.operands:
            yield from operand.walk()
        yield self

    def __str__(self) -> str:
        detail = [self.detail] if SIGNATURES[self.head][0] else []
        return f"({' '.join(map(str, [self.head, self.indices, *detail, *self.operands]))})"


def make(head: str, indices: int, detail: int, operands: tuple[Term, ...]) -> Term:
    """A term in its one form: the operands of a product are sorted."""
    return Term(head, indices, detail, tuple(sorted(operands)) if head == "Product" else operands)


def product(left: Term, right: Term, summed: int = 0) -> Term:
    return make("Product", (left.indices | right.indices) & ~summed, 0, (left, right))


def total(term: Term, summed: int) -> Term:
    return Term("Sum", term.indices & ~summed, 0, (term,)) if term.indices & summed else term


def members(indices: int) -> list[int]:
    return [index for index in range(indices.bit_length()) if indices >> index & 1]
