"""What a term costs at given sizes. The unit is the time of one multiply-add within a large `gemm`."""

from __future__ import annotations

import math
from collections.abc import Mapping

from clearwing.ir import ops
from clearwing.ir.elementwise import PRIMITIVES
from clearwing.ir.graph import Value
from clearwing.rewrite.expressions import Expression, Leaf
from clearwing.rewrite.structure import Repetitions, viewed
from clearwing.rewrite.terms import Term, members
from clearwing.symbolic import Dim, Shape, Symbol, evaluate, free_symbols, interval, substitute

Sizes = Mapping[Symbol, int]

_IN_LOOP = 4  # An arithmetic operation in a generated loop.
_TRAFFIC = 16  # An element read from memory, or written to it.
_FUSIBLE_TRAFFIC = 8  # The same for an elementwise result, which is stored only if a `gemm` needs it.
_STEP = 32  # Starting a loop.
_LEAST_GEMM_SIDE = 4
_UNKNOWN_LENGTH = 128


class Costs:
    """The costs of one expression's terms. Symbols that `sizes` lacks count as their hints."""

    def __init__(self, expression: Expression, repetitions: Repetitions, sizes: Sizes) -> None:
        self.expression, self.repetitions, self.sizes = expression, repetitions, sizes
        self._extents = [self.typical(extent) for extent in expression.extents]
        self._volumes: dict[int, int] = {}
        self._trips: dict[Term, Shape] = {}

    def typical(self, dim: Dim) -> int:
        """Where the data decide both ends, as in `a[lo:hi]`, their hints cancel and say nothing of the length."""
        guess = int(evaluate(dim, lambda symbol: self.sizes.get(symbol, symbol.hint)))
        if guess <= 0 and not free_symbols(dim) <= self.sizes.keys():
            guess = min(interval(substitute(dim, self.sizes))[1], _UNKNOWN_LENGTH)
        return max(guess, 1)

    def volume(self, indices: int) -> int:
        if indices not in self._volumes:
            self._volumes[indices] = math.prod(self._extents[index] for index in members(indices))
        return self._volumes[indices]

    def total(self, term: Term | None) -> int:
        """The cost of a term, or of the expression as written. A step that occurs twice counts once."""
        if term is None and self.expression.is_one_loop:
            (dims,) = self.work(None)
            return math.prod(map(self.typical, dims)) * _IN_LOOP * len(self.expression.value.operands)
        return sum(self.step(step) or 0 for step in self._steps(term))

    def work(self, term: Term | None) -> list[Shape]:
        """For each step, the dims whose product is its count of operations."""
        extents, always = self.expression.extents, self.repetitions[self.expression.value]
        if term is None and self.expression.is_one_loop:
            return [(*always, *(extents[index] for index in members(self.expression.space)))]
        steps = (step for step in self._steps(term) if step.operands and (step.head != "Select" or self._sums(step)))
        return [(*self._repeats(step), *(extents[index] for index in members(self._space(step)))) for step in steps]

    def step(self, term: Term) -> int | None:
        """The cost of a term's last step, or None if it cannot be done."""
        once = self._once(term)
        return once and (once + _STEP) * math.prod(map(self.typical, self._repeats(term)))

    def _steps(self, term: Term | None) -> list[Term]:
        return list(dict.fromkeys((term or self.expression.written).walk()))

    def _once(self, term: Term) -> int | None:
        divisors = sum(self._is_divisor(operand) for operand in term.operands)
        if divisors:
            is_quotient = divisors == 1 and term.head == "Product" and not term.summed
            return self._elementwise(term, PRIMITIVES["divide"].cost) if is_quotient else None
        match term.head:
            case "Leaf":
                return 0
            case "Select":
                return self.volume(self._space(term)) * (_IN_LOOP + _TRAFFIC) if self._sums(term) else 0
            case "Sum" | "Product" if term.summed:
                traffic = sum(self.volume(part.indices) for part in (term, *term.operands))
                return self._arithmetic(term) + traffic * _TRAFFIC
            case "Sum":
                return 0
        return self._elementwise(term, 1)

    def _elementwise(self, term: Term, operations: int) -> int:
        return self.volume(term.indices) * (operations * _IN_LOOP + _FUSIBLE_TRAFFIC)

    def _arithmetic(self, term: Term) -> int:
        operations = self.volume(term.space)
        left, right = term.operands[0].indices, term.operands[-1].indices
        if term.summed & ~(left & right):  # It multiplies each element of a sum, where once would do.
            return 2 * operations * _IN_LOOP
        sides = (left & ~right & term.indices, right & ~left & term.indices, left & right & term.summed)
        if min(map(self.volume, sides)) < _LEAST_GEMM_SIDE or self.expression.value.dtype.kind not in "fc":
            return operations * _IN_LOOP
        memory = [self._memory(operand) for operand in term.operands]
        is_symmetric = memory[0] is not None and memory[0] is memory[1] and self.volume(left) == self.volume(right)
        return operations // 2 if is_symmetric else operations

    def _space(self, term: Term) -> int:
        """A `Select` runs along its diagonal, so one of the two indices costs nothing."""
        if term.head != "Select":
            return term.space
        return (term.operands[0].indices | term.detail) & ~(1 << members(term.detail & ~term.indices)[0])

    def _sums(self, select: Term) -> bool:
        return self._space(select) != select.indices

    def _leaf(self, term: Term) -> Leaf | None:
        return self.expression.leaves[term.detail] if term.head == "Leaf" else None

    def _is_divisor(self, term: Term) -> bool:
        return term.head == "Leaf" and self.expression.leaves[term.detail].divides

    def _memory(self, term: Term) -> Value | None:
        leaf = self._leaf(term)
        if leaf is None or not isinstance(leaf.source, Value):
            return None
        return viewed(leaf.source.operands[0]) if isinstance(leaf.source.op, ops.Read) else leaf.source

    def _repeats(self, term: Term) -> Shape:
        """Sums are hoisted out of the loops that they do not depend on. Cheaper steps stay where they are used."""
        return self._dependence(term) if term.summed else self.repetitions[self.expression.value]

    def _dependence(self, term: Term) -> Shape:
        if term not in self._trips:
            trips = [self._dependence(operand) for operand in term.operands]
            dims = [self.expression.extents[index] for index in members(term.indices)]
            if (leaf := self._leaf(term)) is not None:
                trips += [self.repetitions[leaf.source]] if isinstance(leaf.source, Value) else []
                dims += leaf.targets
            trips += [self.repetitions[symbol] for symbol in free_symbols(*dims)]
            self._trips[term] = max(trips, key=len, default=())
        return self._trips[term]
