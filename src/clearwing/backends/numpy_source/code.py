"""Python expressions and statements whose variables have no names yet."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace
from typing import TypeAlias

from clearwing.support.frozen import frozen
from clearwing.support.spans import Spans

CONDITIONAL, OR, AND, NOT, COMPARISON, BIT_OR, BIT_XOR, BIT_AND, SHIFT, SUM, PRODUCT, UNARY, ATOM = range(13)

_SIGNS = {
    OR: "or",
    AND: "and",
    COMPARISON: "< <= == != >= >",
    BIT_OR: "|",
    BIT_XOR: "^",
    BIT_AND: "&",
    SHIFT: "<< >>",
    SUM: "+ -",
    PRODUCT: "* / // % @",
}
_PRECEDENCES = {sign: precedence for precedence, signs in _SIGNS.items() for sign in signs.split()}


@frozen(slots=True, eq=False)
class Variable:
    """`wish` is the name that it would like. Only variables of one `kind` may share a name."""

    wish: str | None = None
    kind: Hashable = None


@frozen(slots=True)
class Code:
    """An expression, and what is known about the object that it gives."""

    parts: tuple[Part, ...]
    precedence: int = ATOM
    spans: Spans = ()
    is_weak: bool = False  # It may be a Python number, which has no dtype of its own.
    is_fresh: bool = False  # It is a new array, which nothing else refers to.
    is_row_major: bool = False  # Its axes lie in C order, so NumPy's results on it do too.

    def variables(self) -> Iterator[Variable]:
        for part in self.parts:
            if isinstance(part, Variable):
                yield part
            elif isinstance(part, Code):
                yield from part.variables()

    @property
    def variable(self) -> Variable | None:
        """The variable that it is nothing but."""
        only = self.parts[0] if len(self.parts) == 1 else None
        return only.variable if isinstance(only, Code) else only if isinstance(only, Variable) else None

    def fresh(self, is_row_major: bool = False) -> Code:
        return replace(self, is_fresh=True, is_row_major=is_row_major)

    def weak(self, is_weak: bool = True) -> Code:
        return replace(self, is_weak=is_weak)

    def ordered(self, is_row_major: bool) -> Code:
        return replace(self, is_row_major=is_row_major)

    def located(self, spans: Spans) -> Code:
        return replace(self, spans=spans)


Part: TypeAlias = str | Variable | Code


def text(*parts: Part, precedence: int = ATOM) -> Code:
    return Code(parts, precedence)


def tight(code: Code, precedence: int = ATOM) -> Code:
    """The code, in parentheses if it binds less tightly than that."""
    return code if code.precedence >= precedence else text("(", code, ")")


def joined(items: Iterable[Part], separator: str = ", ") -> Code:
    parts = [part for item in items for part in (separator, item)]
    return text(*parts[1:])


def tuple_of(items: Iterable[Part]) -> Code:
    items = list(items)
    return text("(", joined(items), ",)" if len(items) == 1 else ")")


def call(function: Part, /, *arguments: Part, **keywords: Part | None) -> Code:
    named = [text(name, "=", value) for name, value in keywords.items() if value is not None]
    return text(function, "(", joined([*arguments, *named]), ")")


def attribute(owner: Code, name: str) -> Code:
    return text(tight(owner), ".", name)


def method(owner: Code, name: str, /, *arguments: Part, **keywords: Part | None) -> Code:
    return call(attribute(owner, name), *arguments, **keywords)


def subscript(owner: Code, items: Iterable[Part]) -> Code:
    items = list(items)
    return text(tight(owner), "[", joined(items) if items else "()", "]")


def binary(left: Code, sign: str, right: Code) -> Code:
    precedence = _PRECEDENCES[sign]
    least = precedence + (precedence == COMPARISON)  # Comparisons must not chain.
    return text(tight(left, least), f" {sign} ", tight(right, precedence + 1), precedence=precedence)


def unary(sign: str, operand: Code) -> Code:
    precedence = NOT if sign == "not " else UNARY
    return text(sign, tight(operand, precedence + 1), precedence=precedence)


def conditional(test: Code, if_true: Code, if_false: Code) -> Code:
    return text(tight(if_true, OR), " if ", tight(test, OR), " else ", if_false, precedence=CONDITIONAL)


@frozen(slots=True, eq=False)
class Assign:
    """Each target takes its source, all at once, or they unpack a single one. If `is_pure`, it can be dropped."""

    targets: tuple[Variable, ...]
    sources: tuple[Code, ...]
    spans: Spans = ()
    is_pure: bool = True


@frozen(slots=True, eq=False)
class Do:
    """A simple statement that binds no variable. A `break` may only end the body of its loop."""

    code: Code
    spans: Spans = ()


@frozen(slots=True, eq=False)
class Branch:
    test: Code
    body: list[Statement]
    otherwise: list[Statement]
    spans: Spans = ()


@frozen(slots=True, eq=False)
class Repeat:
    """`for index in over`, or with no index, `while over`."""

    index: Variable | None
    over: Code
    body: list[Statement]
    spans: Spans = ()


Statement: TypeAlias = Assign | Do | Branch | Repeat
