"""Recognises a running best, as in `if x > best: best = x` or `best = max(best, x)`."""

from __future__ import annotations

from collections.abc import Iterator

from clearwing.analysis.flows import Flow, choices_of, flow_of
from clearwing.analysis.uses import Uses
from clearwing.ir import ops
from clearwing.ir.builder import constant_of, primitive_of
from clearwing.ir.graph import Value
from clearwing.support.frozen import frozen

BEATS = {"maximum": "greater", "minimum": "less"}
_OPPOSITE = {"greater": "less", "less": "greater"}
_WHERE = ops.Elementwise("where")
_DEEPEST = 8


@frozen(slots=True)
class Record:
    """Each of the `marks` is the position of another variable, and the constant that it gets with a new best.

    One such says which type the best has, when it starts as Python's `0.0` and the candidates are NumPy's.
    """

    combiner: str
    marks: tuple[tuple[int, Value], ...]
    ignores_zeros: bool  # Whether it, or the record that it continues, starts where no zero can win.


@frozen(slots=True)
class _Contest:
    candidate: Value
    holder: Value


def find_record(flow: Flow, uses: Uses, ignores_zeros: bool) -> Record | None:
    """Python keeps the first of `0.0` and `-0.0`, which no other order does, so they must not both be able to win."""
    for combiner in BEATS:
        contests = _Contests(flow, combiner)
        if not contests.are_all_steps() or (marks := contests.marks(uses)) is None:
            continue
        start = constant_of(flow.initial)
        ignores_zeros |= start is not None and bool(start >= 0 if combiner == "maximum" else start <= 0)
        if ignores_zeros or all(_is_never_minus_zero(contest.candidate) for contest in contests.by_step.values()):
            return Record(combiner, marks, ignores_zeros)
    return None


class _Contests:
    """The steps that take a candidate if it beats the best so far."""

    def __init__(self, flow: Flow, combiner: str) -> None:
        self.flow, self.combiner = flow, combiner
        self.comparisons = {output for node in flow.observers for output in node.outputs}
        self.by_step = {step: contest for step in flow.steps if (contest := self._contest(step))}

    def are_all_steps(self) -> bool:
        """Whether the other steps only choose between steps."""
        others = [choices_of(step) for step in self.flow.steps if step.node and step not in self.by_step]
        return bool(self.by_step) and all(choices and set(choices) <= set(self.flow.steps) for choices in others)

    def marks(self, uses: Uses) -> tuple[tuple[int, Value], ...] | None:
        """None if the outcome of a comparison goes anywhere but to the best and its marks."""
        if not all(isinstance(node.op, ops.Elementwise) and node.op.name in _OPPOSITE for node in self.flow.observers):
            return None
        loop, marks, takers = self.flow.loop, [], set(self.by_step)
        for position, output in enumerate(loop.outputs):
            other = flow_of(loop, position, uses) if output.is_scalar else None
            if other is None or other.observers:
                continue
            given: dict[Value, Value] = {}
            mirrors = self._mirrors(self.flow.following, other.following, {self.flow.steps[0]: other.steps[0]}, given)
            if mirrors and len({constant_of(mark) for mark in given.values()}) == 1:
                marks.append((position, next(iter(given.values()))))
                takers.update(given)
        tests = list(self.comparisons)
        for test in tests:
            for user in uses.users(test):
                if user.op == ops.Elementwise("bitwise_and"):
                    tests.append(user.output)
                elif len(user.outputs) != 1 or user.output not in takers:
                    return None
        return tuple(marks)

    def _contest(self, step: Value) -> _Contest | None:
        name = primitive_of(step)
        if name == self.combiner and step.dtype.kind in "iu":
            candidate, holder = sorted(step.operands, key=self.flow.steps.__contains__)
        elif name == "where":
            _, candidate, holder = step.operands
        else:
            return None
        contest = _Contest(candidate, holder)
        if candidate in self.flow.steps:
            return None
        return contest if name != "where" or self._decides(step.operands[0], contest) else None

    def _decides(self, test: Value, contest: _Contest) -> bool:
        """Whether it holds if the candidate wins, and if conditions hold that have nothing to do with the best."""
        own = [part for part in _conjuncts(test) if part in self.comparisons]
        beats, pair = BEATS[self.combiner], (contest.candidate, contest.holder)
        forms = (beats, pair), (_OPPOSITE[beats], pair[::-1])
        return len(own) == 1 and (primitive_of(own[0]), tuple(own[0].operands)) in forms

    def _mirrors(self, step: Value, twin: Value, twins: dict[Value, Value], given: dict[Value, Value]) -> bool:
        """Whether `twin` takes a constant just when `step` takes a candidate. Those that do go into `given`."""
        if step in twins or step.node is None or twin.node is None:
            return twins.get(step) is twin
        twins[step] = twin
        if contest := self.by_step.get(step):
            if primitive_of(twin) != "where":
                return False
            test, given[twin], kept = twin.operands
            is_plain = test in self.comparisons and self._decides(test, contest)
            agrees = test is step.operands[0] if primitive_of(step) == "where" else is_plain
            is_constant = constant_of(given[twin]) is not None and given[twin].dtype.kind in "iu"
            return agrees and is_constant and self._mirrors(contest.holder, kept, twins, given)
        if isinstance(step.op, ops.Loop) and twin.node is step.node:
            ours, theirs = (step.node.regions[0].parameters[step.node.outputs.index(end)] for end in (step, twin))
            twins[ours] = theirs
        is_alike = twin.node is step.node or (twin.op == step.op == _WHERE and twin.operands[0] is step.operands[0])
        pairs = zip(choices_of(step), choices_of(twin))
        return is_alike and all(self._mirrors(ours, theirs, twins, given) for ours, theirs in pairs)


def _conjuncts(test: Value) -> Iterator[Value]:
    if primitive_of(test) == "bitwise_and":
        for operand in test.operands:
            yield from _conjuncts(operand)
    else:
        yield test


def _is_never_minus_zero(value: Value, depth: int = _DEEPEST) -> bool:
    if value.dtype.kind != "f" or primitive_of(value) in ("absolute", "exp", "hypot"):
        return True
    parts = (depth > 0 and _is_never_minus_zero(part, depth - 1) for part in value.operands)
    match primitive_of(value):
        case "multiply":
            return value.operands[0] is value.operands[1]
        case "add" | "sqrt":
            return any(parts)
        case "subtract":
            return next(parts)
        case "cast":
            return value.operands[0].dtype.itemsize <= value.dtype.itemsize and next(parts)
    return False
