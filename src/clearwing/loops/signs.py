"""Finds the terms that are equal or opposite, as `a - b` and `b - a` are, so that one of them can serve for both.

Rounding treats both signs alike, so no bit of a number changes. A zero or a NaN may get the other sign, and so
what could tell takes its operands as they were written.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import replace

from clearwing.loops import terms
from clearwing.loops.terms import Apply, Index, Literal, Load, Term
from clearwing.support.frozen import frozen

_ODD = {"rint", "trunc", "sin", "tan", "sinh", "tanh", "arcsin", "arctan", "arcsinh", "arctanh", "cbrt"}
_EVEN = {"absolute", "cos", "cosh", "hypot"}
_COMMUTING = {"add", "multiply", "equal", "not_equal", "bitwise_and", "bitwise_or", "bitwise_xor", "hypot"}
_TESTS = {"equal", "not_equal", "less", "less_equal", "greater", "greater_equal", "isnan", "isinf", "isfinite"}
_TOLERANT = {"exp", "exp2", "log", "sqrt", "floor", "ceil", "maximum", "minimum", "where", "cast", *_TESTS}


@frozen
class _Signed:
    """`term`, or if `negated` its opposite. If it is `loose`, a zero or a NaN may have the wrong sign."""

    term: Term
    negated: bool = False
    loose: bool = False


class Signs:
    """Copies terms that have no choices or gathers, and builds each distinct part once."""

    def __init__(self) -> None:
        self.built: dict[Hashable, Term] = {}
        self.signed: dict[Term, _Signed] = {}
        self.exacts: dict[Term, Term] = {}

    def loosely(self, term: Term) -> Term:
        """The same number, but for the sign of a zero or a NaN."""
        found = self._signed(term)
        return self._build(terms.apply("negative", found.term, spans=term.spans)) if found.negated else found.term

    def exactly(self, term: Term) -> Term:
        if term not in self.exacts:
            is_loose = self._signed(term).loose
            self.exacts[term] = self._on(term, *map(self.exactly, term.operands)) if is_loose else self.loosely(term)
        return self.exacts[term]

    def _signed(self, term: Term) -> _Signed:
        if term not in self.signed:
            is_real = isinstance(term, Apply) and term.arguments[-1].dtype.kind == "f"
            found = self._of_reals(term) if isinstance(term, Apply) and is_real else None
            self.signed[term] = found or _Signed(self._on(term, *map(self.exactly, term.operands)))
        return self.signed[term]

    def _of_reals(self, term: Apply) -> _Signed | None:
        parts = list(map(self._signed, term.arguments))
        bare, loose = [part.term for part in parts], any(part.loose or part.negated for part in parts)
        match term.name, parts:
            case "negative", [a]:
                return replace(a, negated=not a.negated)
            case "add" | "subtract", [a, b]:
                return self._sum(term, a, replace(b, negated=b.negated != (term.name == "subtract")))
            case "multiply", [a, b]:
                is_square = self._exactly_alike(*term.arguments)
                return _Signed(self._on(term, *bare), a.negated != b.negated, loose and not is_square)
            case "divide", [a, b]:
                b = _Signed(self.exactly(term.arguments[1])) if b.loose else b
                return _Signed(self._on(term, a.term, b.term), a.negated != b.negated, loose)
            case "where", [_, a, b] if (a.negated and (b.negated or _is_zero(b))) or (b.negated and _is_zero(a)):
                return _Signed(self._on(term, *bare), negated=True, loose=True)
            case name, [a] if name in _ODD:
                return _Signed(self._on(term, a.term), a.negated, loose)
            case name, _ if name in _EVEN:
                return _Signed(self._on(term, *bare))
            case name, _ if name in _TOLERANT:
                has_signs = term.dtype.kind in "fc"
                return _Signed(self._on(term, *map(self.loosely, term.arguments)), loose=loose and has_signs)
        return None

    def _exactly_alike(self, a: Term, b: Term) -> bool:
        return a is b or (self._signed(a) == self._signed(b) and self.exactly(a) is self.exactly(b))

    def _sum(self, like: Apply, a: _Signed, b: _Signed) -> _Signed:
        """An opposite that is built already, or else the sum itself."""

        def forms(negated: bool) -> Iterator[Apply]:
            for first, second in (a, b), (b, a):
                if first.negated == negated:
                    name = "add" if second.negated == negated else "subtract"
                    yield replace(like, name=name, arguments=(first.term, second.term))

        same, opposite = next(forms(False), None), next(forms(True), None)
        if same is None or (opposite and _key(opposite) in self.built and _key(same) not in self.built):
            assert opposite is not None
            return _Signed(self._build(opposite), negated=True, loose=True)
        return _Signed(self._build(same), loose=any(part.loose or part.negated for part in (a, b)))

    def _on(self, term: Term, *operands: Term) -> Term:
        return self._build(replace(term, arguments=operands) if isinstance(term, Apply) else term)

    def _build(self, term: Term) -> Term:
        return self.built.setdefault(_key(term), term)


def _key(term: Term) -> Hashable:
    match term:
        case Literal(dtype, number):
            return dtype, bytes(number.tobytes())
        case Index(_, dim):
            return Index, dim
        case Load(_, place):
            return place
        case Apply(dtype, name, arguments):
            return dtype, name, frozenset(arguments) if name in _COMMUTING and dtype.kind != "c" else arguments
    raise TypeError(f"a {type(term).__name__} has no sign of its own")


def _is_zero(part: _Signed) -> bool:
    return isinstance(part.term, Literal) and bool(part.term.number == 0)
