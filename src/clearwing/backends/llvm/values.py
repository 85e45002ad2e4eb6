"""The terms of one statement as instructions. A term is a vector if its lanes differ, and else a scalar."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from clearwing.backends.llvm.assembler import Complex, Operand, Value, constant, constant_operand, constant_vector
from clearwing.backends.llvm.dims import emit_dim, emit_narrow_dim, from_the_end
from clearwing.backends.llvm.division import emit_relieved
from clearwing.backends.llvm.elementwise import emit_cast, emit_primitive, emit_squared_modulus
from clearwing.backends.llvm.math import avx512
from clearwing.backends.llvm.memory import Memory
from clearwing.backends.llvm.roots import Length, compare_lengths, is_root
from clearwing.backends.llvm.scope import Scope
from clearwing.backends.llvm.usage import Usage
from clearwing.backends.llvm.weaving import joined
from clearwing.ir.elementwise import ORDERINGS, neutral_of
from clearwing.ir.types import BOOL, INT32
from clearwing.loops.lookups import mostly_counts_up
from clearwing.loops.terms import Apply, Choose, Index, Let, Literal, Load, Position, Prefix, Term, Threads, as_dim
from clearwing.support.errors import InvalidIR
from clearwing.symbolic import hint, interval, maximum, minimum, split_linear

_PREDICATES = {
    "less": "slt",
    "less_equal": "sle",
    "equal": "eq",
    "not_equal": "ne",
    "greater_equal": "sge",
    "greater": "sgt",
}


def parts_of(operand: Operand) -> list[Value]:
    return [operand.real, operand.imag] if isinstance(operand, Complex) else [operand]


def from_parts(parts: Sequence[Value]) -> Operand:
    return Complex(*parts) if len(parts) == 2 else parts[0]


def each_part(operand: Operand, change: Callable[[Value], Value]) -> Operand:
    return from_parts([change(part) for part in parts_of(operand)])


class Values:
    def __init__(self, scope: Scope, memory: Memory, terms: Sequence[Term] = ()) -> None:
        self.scope, self.memory, self.function = scope, memory, scope.function
        self.known: dict[Term, Operand] = {}
        self.usage = Usage(terms)

    def __call__(self, term: Term) -> Operand:
        if term not in self.known:
            outer = self.scope.spans
            self.scope.locate(term.spans)
            self.known[term] = self._emit(term)
            self.scope.locate(outer)
        return self.known[term]

    def real(self, term: Term) -> Value:
        value = self(term)
        assert isinstance(value, Value)
        return value

    def primitive(self, name: str, *operands: Operand) -> Operand:
        return emit_primitive(self.function, name, self.spread(operands), self.scope.unit.fast)

    def spread(self, operands: Sequence[Operand]) -> list[Operand]:
        lanes = max(operand.lanes for operand in operands)
        return [each_part(operand, lambda part: self.function.splat(part, lanes)) for operand in operands]

    def multiply_add(self, *operands: Operand) -> Operand:
        """`a * b + c` with no rounding between, as in BLAS."""
        f, (a, b, c) = self.function, map(parts_of, self.spread(operands))
        total = [f.intrinsic("fmuladd", a[0], part, before) for part, before in zip(b, c, strict=True)]
        if len(a) == 2:
            turned = [f.emit(f"fneg {b[1]}", b[1].dtype, b[1].lanes), b[0]]
            total = [f.intrinsic("fmuladd", a[1], part, before) for part, before in zip(turned, total, strict=True)]
        return from_parts(total)

    def across_lanes(self, combiner: str, vector: Operand) -> Operand:
        """Combines the lanes pairwise, by folding the vector in half."""
        f, odd = self.function, []
        if combiner == "bitwise_or" and isinstance(vector, Value) and vector.dtype == BOOL:
            with self.scope.masked(f.splat(vector, self.scope.lanes)) as active:
                return f.any_lane(active)
        while (half := vector.lanes // 2) > 0:
            if vector.lanes % 2:
                odd.append(each_part(vector, lambda part: f.extract(part, part.lanes - 1)))
            low, high = (from_parts([f.shuffle(p, range(n, n + half)) for p in parts_of(vector)]) for n in (0, half))
            vector = self.primitive(combiner, low, high)
        for rest in odd:
            vector = self.primitive(combiner, vector, rest)
        return vector

    def _emit(self, term: Term) -> Operand:
        match term:
            case Literal(dtype, number):
                return constant_operand(number, dtype)
            case Index(_, dim):
                return emit_dim(self.scope, dim)
            case Load(_, place):
                return self.memory.load(place)
            case Apply(dtype, "cast", (Index(_, dim),)) if dtype == INT32:
                return emit_narrow_dim(self.scope, dim)
            case Apply(dtype, "cast", (argument,)):
                return self._by_register(term, lambda value: emit_cast(self.function, value, dtype), self(argument))
            case Apply(dtype, "reinterpret", (argument,)):
                return self.function.convert("bitcast", self.real(argument), dtype)
            case Apply(_, name, (left, right)) if name in _PREDICATES and (
                test := self._compare_lanes(name, left, right)
            ):
                return test
            case Apply(_, name, (left, right)) if name in ORDERINGS and (
                test := self._compare_roots(name, left, right)
            ):
                return test
            case Apply(_, "multiply", (Apply(_, "absolute", (z,)) as a, b)) if a is b and z.dtype.kind == "c":
                return emit_squared_modulus(self.function, Complex(*parts_of(self(z))))
            case Apply(_, _, arguments) if term in self.scope.relief and any(self(x).lanes > 1 for x in arguments):
                return emit_relieved(self.function, self.scope.relief[term], [self.real(x) for x in arguments])
            case Apply(dtype, "power" | "shared_power" as name, arguments) if dtype.char in "fd":
                return emit_primitive(self.function, name, list(map(self, arguments)), self.scope.unit.fast)
            case Apply(_, "where", (condition, *arms)):
                chosen = [self._if_taken(arm, condition, when) for arm, when in zip(arms, (True, False), strict=True)]
                if (test := self.real(condition)).lanes == 1:  # LLVM would spread it over the lanes one by one.
                    pairs = zip(*map(parts_of, self.spread(chosen)), strict=True)
                    return from_parts([self.function.select(test, a, b) for a, b in pairs])
                return self._by_register(term, partial(self.primitive, "where"), test, *chosen)
            case Apply(_, name, arguments):
                return self._by_register(term, partial(self.primitive, name), *map(self, arguments))
            case Position(_, index, is_plain=True):
                return self(index)
            case Position(_, index, extent):
                return self._position(*self.scope.spread([self.real(index), self.real(extent)]))
            case Threads(dtype):
                return self.scope.runtime("cw_threads", dtype)
            case Prefix(_, combiner, element):
                return self._prefix(combiner, self.function.splat(self.real(element), self.scope.lanes))
            case Let(_, symbol, value, body):
                self.scope.symbols[symbol] = self.real(value)
                lane = self.scope.lane
                if lane is not None and mostly_counts_up(value, lane, lambda at: not self.memory.is_uniform(at)):
                    self.scope.counting.add(symbol)
                return self(body)
            case Choose():
                return self._choose(term)
        raise InvalidIR(f"unknown term {term}")

    def _prefix(self, combiner: str, vector: Value) -> Value:
        """Each round doubles the stretch of lanes that a lane has taken in."""
        lanes, neutral = vector.lanes, constant(neutral_of(combiner, vector.dtype), vector.dtype, vector.lanes)
        for reach in (1 << bit for bit in range(lanes.bit_length() - 1)):
            earlier = self.function.shuffle(neutral, range(lanes - reach, 2 * lanes - reach), vector)
            (vector,) = parts_of(self.primitive(combiner, earlier, vector))
        return vector

    def _position(self, index: Value, extent: Value) -> Value:
        """One test finds that it is neither negative nor too large, as nearly all are."""
        f, lanes = self.function, index.lanes
        last = f.binary("sub", extent, constant(1, lanes=lanes))

        def clamped() -> Value:
            return f.intrinsic("umin", from_the_end(f, index, extent), last)

        if lanes == 1:
            is_outside = f.compare("uge", index, extent)
        elif f.module.target.vector_bytes == avx512.REGISTER_BYTES:  # Which clamps as quickly as it tests.
            return clamped()
        else:
            index = f.emit(f"freeze {index}", index.dtype, lanes)  # Idle lanes may be unset.
            signs = f.binary("or", index, f.binary("sub", last, index))
            while signs.lanes * signs.dtype.itemsize > f.module.target.vector_bytes:
                halves = (f.shuffle(signs, range(first, first + signs.lanes // 2)) for first in (0, signs.lanes // 2))
                signs = f.binary("or", *halves)
            is_outside = f.any_lane(f.compare("slt", signs, constant(0, lanes=signs.lanes)))
        return f.choose(is_outside, lambda: [clamped()], lambda: [index], likely=False)[0]

    def _by_register(self, term: Term, compute: Callable[..., Operand], *operands: Operand) -> Operand:
        """LLVM packs and unpacks a vector of truths that spans registers, unless it gets each one's share apart."""
        f, lanes = self.function, max(operand.lanes for operand in operands)
        step = lanes // self.scope.truth_registers
        if step in (0, lanes) or all(part.dtype != BOOL for part in (term, *term.operands)):
            return compute(*operands)

        def share(operand: Operand, first: int) -> Operand:
            return (
                each_part(operand, lambda part: f.shuffle(part, range(first, first + step)))
                if operand.lanes > 1
                else operand
            )

        pieces = [parts_of(compute(*(share(x, first) for x in operands))) for first in range(0, lanes, step)]
        return from_parts([joined(f, [f.splat(part, step) for part in column]) for column in zip(*pieces, strict=True)])

    def _compare_lanes(self, name: str, left: Term, right: Term) -> Value | None:
        """A comparison of indices that step with the lane, as one of small lane numbers with a scalar."""
        f, scope = self.function, self.scope
        a, b = as_dim(left), as_dim(right)
        parts = split_linear(a - b, scope.lane) if a is not None and b is not None and scope.lane is not None else None
        if parts is None or parts[0] not in (1, -1) or max(map(abs, interval(parts[1]))) >= 2**62:
            return None
        limit = emit_dim(scope, maximum(minimum(-parts[1], scope.lanes), -scope.lanes))
        steps = constant_vector([lane * hint(parts[0]) for lane in range(scope.lanes)], INT32)
        return f.compare(_PREDICATES[name], *scope.spread([steps, f.convert("trunc", limit, INT32)]))

    def _compare_roots(self, name: str, left: Term, right: Term) -> Value | None:
        """A comparison of vectors in which some root serves nothing else. A test against zero is never clear."""
        sign, slack = ORDERINGS[name]
        if not self._is_spare_root(left):
            left, right, sign = right, left, -sign
        if not self._is_spare_root(left) or (isinstance(right, Literal) and right.number <= 0):
            return None
        root, bound = self._length(left), self._length(right)
        return compare_lengths(root, bound, greater=sign > 0, strict=bool(slack)) if root.lanes > 1 else None

    def _is_spare_root(self, term: Term) -> bool:
        return is_root(term) and self.usage.has_one_use(term)

    def _length(self, term: Term) -> Length:
        is_spare = self._is_spare_root(term)
        parts = [part for operand in (term.operands if is_spare else [term]) for part in parts_of(self(operand))]
        return Length(self.function, self.scope.spread(parts), is_spare)

    def _choose(self, term: Choose) -> Operand:
        f, scope = self.function, self.scope
        self.memory.flush()
        if term.eager:
            self(term.outside)
        signs = scope.spread([emit_dim(scope, bound) for bound in term.bounds])
        for sign in signs[1:]:
            signs[0] = f.binary("or", signs[0], sign)
        inside = f.compare("sge", signs[0], constant(0, lanes=signs[0].lanes))
        if inside.lanes == 1:
            return self._branch(inside, lambda: self(term.inside), lambda: self(term.outside))
        outside = f.binary("xor", inside, constant(True, inside.dtype, inside.lanes))
        return self.primitive(
            "where", inside, self._in_lanes(inside, term.inside), self._in_lanes(outside, term.outside)
        )

    def _if_taken(self, arm: Term, condition: Term, when: bool) -> Operand:
        """An arm of a `where`. One that is costly gives zeros, unless the condition is `when` in some lane."""
        shared = None if self.memory.waiting else self.usage.prerequisites(arm)
        if shared is None:
            return self(arm)
        for term in shared:
            self(term)
        f, truths = self.function, self.real(condition)
        truths = f.emit(f"freeze {truths}", BOOL, truths.lanes)  # Those of idle lanes may be unset.
        taken = f.any_lane(truths if when else f.binary("xor", truths, constant(True, BOOL, truths.lanes)))
        return self._branch(taken, lambda: self(arm), lambda: constant_operand(0, arm.dtype))

    def _in_lanes(self, condition: Value, term: Term) -> Operand:
        """A term that is valid only in some lanes. With none of them active, even a scalar load may be out of range."""
        if term in self.known or isinstance(term, Literal):
            return self(term)
        with self.scope.masked(condition) as active:
            return self._branch(
                self.function.any_lane(active), lambda: self(term), lambda: constant_operand(0, term.dtype)
            )

    def _branch(self, condition: Value, *arms: Callable[[], Operand]) -> Operand:
        """Whether the result is a vector shows only once both arms are written, so each ends in a later block."""
        f, known = self.function, self.known
        starts, ends, after = [f.fresh("arm") for _ in arms], [f.fresh("join") for _ in arms], f.fresh("after")
        f.branch(condition, *starts)
        results = []
        for arm, start, end in zip(arms, starts, ends, strict=True):
            f.start(start)
            self.known = dict(known)
            results.append(arm())
            f.jump(end)
        self.known = known
        lanes, columns = max(result.lanes for result in results), []
        for result, end in zip(results, ends, strict=True):
            f.start(end)
            columns.append([(f.splat(part, lanes), end) for part in parts_of(result)])
            f.jump(after)
        f.start(after)
        return from_parts([f.phi(pair[0][0].dtype, lanes, pair).value for pair in zip(*columns, strict=True)])
