"""Decides which divisions and roots of a vector loop leave a slow divider for the other units. No bit changes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from enum import Enum, auto

from clearwing.backends.llvm.assembler import Function, Value
from clearwing.backends.llvm.math import avx512, quotients
from clearwing.backends.llvm.math import terms as registers
from clearwing.backends.llvm.target import Target
from clearwing.backends.llvm.weaving import joined
from clearwing.loops.costs import term_cost
from clearwing.loops.statements import Block, Lanes
from clearwing.loops.terms import Apply, Load, Term
from clearwing.loops.variance import Variance
from clearwing.simplify.facts import ORDERINGS

# The plain operations that fit in the time that the divider takes.
_DIVIDER = {("divide", "f"): 22, ("divide", "d"): 32, ("sqrt", "f"): 38, ("sqrt", "d"): 38}
_REPLACEMENT = 9  # Those that stand for a division, given the reciprocal.
_ESTIMATE = 20  # And those that stand for either, given nothing.
_LEAST_GAIN = 1.15
_LEAST_ESTIMATED = 4096  # Fewer elements do not repay the longer code.


class Relief(Enum):
    RECIPROCAL = auto()
    ESTIMATE = auto()
    HALF = auto()  # Half of the lanes start from an estimate, and the divider takes the rest meanwhile.


def emit_relieved(function: Function, relief: Relief, operands: Sequence[Value]) -> Value:
    """The root of one operand, or the quotient of two."""
    lanes = max(operand.lanes for operand in operands)
    if relief is Relief.RECIPROCAL:
        dividend, divisor = (registers.Term(function, x) for x in (function.splat(operands[0], lanes), operands[1]))
        return quotients.divide_by_reciprocal(dividend, divisor).value

    def part(first: int, last: int) -> list[registers.Term]:
        return [
            registers.Term(function, function.shuffle(function.splat(x, lanes), range(first, last))) for x in operands
        ]

    by_estimate = quotients.sqrt_by_estimate if len(operands) == 1 else quotients.divide_by_estimate
    if relief is Relief.ESTIMATE:
        return by_estimate(*part(0, lanes)).value
    # The plain half comes last. LLVM would move it past the other's branch anyway, and lose its source line.
    estimated, (a, *b) = by_estimate(*part(lanes // 2, lanes)), part(0, lanes // 2)
    return joined(function, [(a / b[0] if b else registers.sqrt(a)).value, estimated.value])


def plan_relief(lanes: Lanes, runs: int, target: Target, fast: bool) -> dict[Term, Relief]:
    """For enough terms that the divider has no more to do than the other units. The lanes have about so many `runs`.

    Under `fast` math, LLVM takes the reciprocals itself, and corrects nothing.
    """
    if not target.divides_slowly or not any(_wait(term) for part in lanes.body.walk() for term in part.terms):
        return {}
    varying = Variance(lanes.index, lanes.body).terms
    plan: dict[Term, Relief] = {}
    for block in [lanes.body, *(block for statement in lanes.body.walk() for block in statement.blocks.values())]:
        balance = _Balance(block, varying)
        shared: dict[Term, Relief] = dict.fromkeys(balance.by_reciprocal(), Relief.RECIPROCAL)
        plan |= {} if fast else shared
        if target.vector_bytes == avx512.REGISTER_BYTES and runs * lanes.width >= _LEAST_ESTIMATED:
            plan |= balance.by_estimate(lanes.width)
    return plan


class _Balance:
    """How long one run of a block keeps the `divider` busy with its `slow` terms, and how long the `others`."""

    def __init__(self, block: Block, varying: set[Term]) -> None:
        self.varying = varying
        work = dict.fromkeys(term for statement in block.statements for term in statement.terms if term in varying)
        tests = (term for term in work if isinstance(term, Apply) and term.name in ORDERINGS)
        compared = {root for test in tests for root in test.operands if isinstance(root, Apply) and root.name == "sqrt"}
        self.slow = [term for term in work if isinstance(term, Apply) and _wait(term) and term not in compared]
        self.divider: float = sum(map(_wait, self.slow))
        self.others: float = sum(term_cost(term) for term in work if not _wait(term))

    def by_reciprocal(self) -> Iterator[Apply]:
        by_vector: dict[Hashable, list[Apply]] = defaultdict(list)
        for term in [term for term in self.slow if term.name == "divide"]:
            if term.arguments[1] in self.varying:
                by_vector[_identity(term.arguments[1])].append(term)
            elif self.divider - self.others > _REPLACEMENT:
                yield from self._relieve([term], _wait(term))
        for group in sorted(by_vector.values(), key=len, reverse=True):
            if len(group) > 1 and self.divider - self.others > _REPLACEMENT * len(group):
                yield from self._relieve(group, sum(map(_wait, group[1:])))  # The reciprocal itself takes a division.

    def _relieve(self, divisions: list[Apply], saved: int) -> list[Apply]:
        self.slow = [term for term in self.slow if term not in divisions]
        self.divider -= saved
        self.others += _REPLACEMENT * len(divisions)
        return divisions

    def by_estimate(self, width: int) -> dict[Term, Relief]:
        plan, before = dict[Term, Relief](), max(self.divider, self.others)
        for term in sorted(self.slow, key=_wait, reverse=True):
            filled = width * term.dtype.itemsize // avx512.REGISTER_BYTES
            shares = {None: 0, Relief.ESTIMATE: min(filled, 1), Relief.HALF: min(filled // 2, 1) / 2}
            loads = {way: (self.divider - s * _wait(term), self.others + s * _ESTIMATE) for way, s in shares.items()}
            if (way := min(loads, key=lambda way: max(loads[way]))) is not None:
                plan[term], (self.divider, self.others) = way, loads[way]
        return plan if _LEAST_GAIN * max(self.divider, self.others) <= before else {}


def _identity(divisor: Term) -> Hashable:
    """LLVM sees that two loads are one value only if they are of a variable."""
    return divisor.place if isinstance(divisor, Load) and divisor.place.array.per_lane else divisor


def _wait(term: Term) -> int:
    return _DIVIDER.get((term.name, term.dtype.char), 0) if isinstance(term, Apply) else 0
