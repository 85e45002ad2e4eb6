"""Decides which divisions and roots of a vector loop leave a slow divider for the other units. No bit changes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from enum import Flag, auto

from clearwing.backends.llvm.assembler import Function, Value
from clearwing.backends.llvm.math import avx512, divisors, quotients
from clearwing.backends.llvm.math import terms as registers
from clearwing.backends.llvm.target import Target
from clearwing.backends.llvm.weaving import joined
from clearwing.ir.elementwise import ORDERINGS
from clearwing.loops.costs import term_cost
from clearwing.loops.statements import Block, For, Lanes
from clearwing.loops.summary import lasts_through
from clearwing.loops.terms import Apply, Literal, Load, Term
from clearwing.loops.variance import Variance

# The plain operations that fit in the time that the divider takes, where it is slow and where it is not.
_SLOW_DIVIDER = {("divide", "f"): 22, ("divide", "d"): 32, ("sqrt", "f"): 38, ("sqrt", "d"): 38}
_QUICK_DIVIDER = {("divide", "f"): 8, ("divide", "d"): 12, ("sqrt", "f"): 12, ("sqrt", "d"): 24}
_BY_PARTS = 6  # Those that stand for a division by a number that lasts,
_REPLACEMENT = 9  # for one by any other, given the reciprocal,
_ESTIMATE = 20  # and for a division or a root, given nothing.
_LEAST_GAIN = 1.15
_NOTICEABLE = 0.5  # The divider's time over that of the other units, from which a test for a power of two pays.
_MOST_TESTED = 6  # With more divisions and roots than this, their branches crowd the registers.
_HOT = 4096  # Fewer elements do not repay the longer code.
_LEAST_DIVIDENDS = 512  # Nor do fewer repay the study of their divisor.


class Relief(Flag):
    """`SCALING` tests for a power of two, and can come before any one of the others."""

    NONE = 0
    SCALING = auto()
    PARTS = auto()
    RECIPROCAL = auto()
    ESTIMATE = auto()
    HALF = auto()  # Half of the lanes start from an estimate, and the divider takes the rest meanwhile.


def emit_relieved(function: Function, relief: Relief, operands: Sequence[Value]) -> Value:
    """The root of one operand, or the quotient of two."""
    lanes = max(operand.lanes for operand in operands)
    given = [registers.Term(function, operand) for operand in operands]

    def part(first: int, last: int) -> list[registers.Term]:
        return [term.wrap(function.shuffle(term.spread(lanes).value, range(first, last))) for term in given]

    def plain(a: registers.Term, b: registers.Term | None = None) -> Value:
        return (registers.sqrt(a) if b is None else a / b).value

    by_estimate = quotients.sqrt_by_estimate if len(operands) == 1 else quotients.divide_by_estimate
    match relief:
        case Relief.NONE:
            return plain(*part(0, lanes))
        case Relief.PARTS:
            return divisors.divide_by_parts(*given).value
        case Relief.RECIPROCAL:
            return quotients.divide_by_reciprocal(given[0].spread(lanes), given[1]).value
        case Relief.ESTIMATE:
            return by_estimate(*part(0, lanes)).value
        case Relief.HALF:
            # The plain half comes last. LLVM would move it past the other's branch anyway, and lose its source line.
            estimated = by_estimate(*part(lanes // 2, lanes))
            return joined(function, [plain(*part(0, lanes // 2)), estimated.value])
    a, b = given
    return divisors.scale_or(a, b, lambda: emit_relieved(function, relief ^ Relief.SCALING, operands))


def plan_relief(lanes: Lanes, loops: Sequence[For], runs: int, target: Target, fast: bool) -> dict[Term, Relief]:
    """For enough terms that the divider has no more to do than the other units.

    The lanes are within these `loops` of their function, and have about so many `runs`. Under `fast` math, LLVM takes
    the reciprocals itself, and corrects nothing.
    """
    if not target.is_x86 or not any(_kind(term) for part in lanes.body.walk() for term in part.terms):
        return {}
    varying, is_hot = Variance(lanes.index, lanes.body).terms, runs * lanes.width >= _HOT
    stretch = _long_stretch(loops, lanes.width) if is_hot and not fast else None
    plan: dict[Term, Relief] = {}
    for block in [lanes.body, *(block for statement in lanes.body.walk() for block in statement.blocks.values())]:
        balance = _Balance(block, varying, _SLOW_DIVIDER if target.divides_slowly else _QUICK_DIVIDER)
        lasting = balance.by_lasting_numbers(stretch) if stretch else []
        if target.has("fma"):
            plan |= dict.fromkeys(balance.by_parts(lasting), Relief.PARTS)
        if target.divides_slowly:
            shared: dict[Term, Relief] = dict.fromkeys(balance.by_reciprocal(), Relief.RECIPROCAL)
            plan |= {} if fast else shared
            if target.vector_bytes == avx512.REGISTER_BYTES and is_hot:
                plan |= balance.by_estimate(lanes.width)
        unknown = (term for term in lasting if not isinstance(term.arguments[1], Literal))
        plan |= {term: plan.get(term, Relief.NONE) | Relief.SCALING for term in unknown}
    return plan


def _long_stretch(loops: Sequence[For], elements: int) -> For | None:
    """The innermost of the loops that has elements enough."""
    for loop in reversed(loops):
        if (elements := elements * loop.typical_trips) >= _LEAST_DIVIDENDS:
            return loop
    return None


class _Balance:
    """How long one run of a block keeps the `divider` busy with its `slow` terms, and how long the `others`."""

    def __init__(self, block: Block, varying: set[Term], table: dict[tuple[str, str], int]) -> None:
        self.varying = varying
        work = dict.fromkeys(term for statement in block.statements for term in statement.terms if term in varying)
        tests = (term for term in work if isinstance(term, Apply) and term.name in ORDERINGS)
        compared = {root for test in tests for root in test.operands if isinstance(root, Apply) and root.name == "sqrt"}
        self.waits = {term: table[kind] for term in work if isinstance(term, Apply) and (kind := _kind(term))}
        self.slow = [term for term in self.waits if term not in compared]
        self.divider: float = sum(self.waits[term] for term in self.slow)
        self.others: float = sum(term_cost(term) for term in work if term not in self.waits)

    def by_lasting_numbers(self, loop: For) -> list[Apply]:
        if self.divider < _NOTICEABLE * self.others or len(self.slow) > _MOST_TESTED:
            return []
        return [term for term in self.slow if term.name == "divide" and lasts_through(term.arguments[1], loop)]

    def by_parts(self, lasting: list[Apply]) -> Iterator[Apply]:
        """Constants come first, since they need no test for a power of two."""
        for term in sorted(lasting, key=lambda term: not isinstance(term.arguments[1], Literal)):
            if self.divider - self.others > _BY_PARTS:
                yield from self._relieve([term], self.waits[term], _BY_PARTS)

    def by_reciprocal(self) -> Iterator[Apply]:
        by_vector: dict[Hashable, list[Apply]] = defaultdict(list)
        for term in [term for term in self.slow if term.name == "divide"]:
            if term.arguments[1] in self.varying:
                by_vector[_identity(term.arguments[1])].append(term)
            elif self.divider - self.others > _REPLACEMENT:
                yield from self._relieve([term], self.waits[term], _REPLACEMENT)
        for group in sorted(by_vector.values(), key=len, reverse=True):
            if len(group) > 1 and self.divider - self.others > _REPLACEMENT * len(group):
                # The reciprocal itself takes a division.
                yield from self._relieve(group, sum(self.waits[term] for term in group[1:]), _REPLACEMENT)

    def _relieve(self, divisions: list[Apply], saved: int, cost: int) -> list[Apply]:
        self.slow = [term for term in self.slow if term not in divisions]
        self.divider -= saved
        self.others += cost * len(divisions)
        return divisions

    def by_estimate(self, width: int) -> dict[Term, Relief]:
        plan, before = dict[Term, Relief](), max(self.divider, self.others)
        for term in sorted(self.slow, key=self.waits.__getitem__, reverse=True):
            filled, wait = width * term.dtype.itemsize // avx512.REGISTER_BYTES, self.waits[term]
            shares = {Relief.NONE: 0, Relief.ESTIMATE: min(filled, 1), Relief.HALF: min(filled // 2, 1) / 2}
            loads = {way: (self.divider - s * wait, self.others + s * _ESTIMATE) for way, s in shares.items()}
            if way := min(loads, key=lambda way: max(loads[way])):
                plan[term], (self.divider, self.others) = way, loads[way]
        return plan if _LEAST_GAIN * max(self.divider, self.others) <= before else {}


def _identity(divisor: Term) -> Hashable:
    """LLVM sees that two loads are one value only if they are of a variable."""
    return divisor.place if isinstance(divisor, Load) and divisor.place.array.per_lane else divisor


def _kind(term: Term) -> tuple[str, str] | None:
    """Its name and type, if it is for the divider."""
    return kind if isinstance(term, Apply) and (kind := (term.name, term.dtype.char)) in _SLOW_DIVIDER else None
