"""The rules, as data. They are written in egglog, over the language in `terms`.

`a`, `b` and `c` are terms, and `A`, `B` and `C` are their sets of indices. No rule looks at an extent, so one
saturation serves for all sizes.
"""

from __future__ import annotations

from clearwing.ir.types import DType
from clearwing.support.frozen import frozen
from clearwing.support.options import Math


@frozen(slots=True)
class Rule:
    """`pattern` equals `result` where all the `conditions` hold. `math` is the least mode that allows it on floats."""

    name: str
    pattern: str
    result: str
    math: Math
    conditions: tuple[str, ...] = ()


def permitted(math: Math, dtype: DType) -> Math:
    """The mode whose rules apply to a dtype. Wrapping integers and booleans obey every rule bit for bit."""
    return Math.FAST if math > Math.EXACT and dtype.kind in "biu" else math


def _none(indices: str) -> str:
    return f"(= 0 {indices})"


def _some(indices: str) -> str:
    return f"(!= 0 {indices})"


def _without(indices: str, others: str) -> str:
    return f"(& {indices} (not-i64 {others}))"


_NESTED = "(Product k (Product j a b) c)"
_REGROUPED = "(Product k a (Product (& (| B C) (| k A)) b c))"
_NO_CAPTURE = _none(f"(& C {_without('(| A B)', 'j')})")

_TIMES_SUM = "(Product k (Add j sign a b) c)"
_DISTRIBUTED = "(Add k sign (Product (& k (| A C)) a c) (Product (& k (| B C)) b c))"
# A term that is constant along a summed index would have to be multiplied by its extent.
_BOTH_SUM_ALIKE = _none(_without("(^ A B)", "(| k C)"))

RULES = (
    Rule(
        "skip-zeros",
        "(Product k (Delta m) a)",
        "(Select k m a)",
        Math.DEFAULT,
        (_some(_without("m", "k")), _some("(& m A)")),
    ),
    Rule("sum-of-product", "(Sum k (Product j a b))", "(Product k a b)", Math.DEFAULT),
    Rule(
        "sum-first",
        "(Product k a b)",
        "(Product k (Sum (& A (| k B)) a) b)",
        Math.DEFAULT,
        (_some(_without("A", "(| k B)")),),
    ),
    Rule("sum-of-sum", "(Sum k (Sum j a))", "(Sum k a)", Math.DEFAULT),
    # Factors with no index in common are never paired: their outer product is no way to save work.
    Rule("reorder-products", _NESTED, _REGROUPED, Math.DEFAULT, (_NO_CAPTURE, _some("(& B C)"))),
    Rule("move-scalar", _NESTED, _REGROUPED, Math.DEFAULT, (_NO_CAPTURE, _none("(min B C)"))),
    # Just one index of the diagonal is summed, as in a matrix product. In `((q.T @ q - eye) ** 2).sum()` both are,
    # and the difference has to be taken first.
    Rule(
        "distribute-over-diagonal",
        _TIMES_SUM,
        _DISTRIBUTED,
        Math.DEFAULT,
        ("(has-diagonal a b m)", _BOTH_SUM_ALIKE, _some(_without("(& m C)", "k")), _some(_without("m", "C"))),
    ),
    Rule("distribute", _TIMES_SUM, _DISTRIBUTED, Math.FAST, (_BOTH_SUM_ALIKE,)),
    Rule(
        "factor",
        "(Add k sign (Product i a c) (Product j b c))",
        "(Product k (Add (| A B) sign a b) c)",
        Math.FAST,
        (f"(= {_without('(| A C)', 'i')} {_without('(| B C)', 'j')})",),  # Both sum over the same indices.
    ),
    Rule(
        "sum-of-terms",
        "(Sum k (Add j sign a b))",
        "(Add k sign (Sum (& k A) a) (Sum (& k B) b))",
        Math.FAST,
        (_none(_without("(^ A B)", "k")),),
    ),
    Rule("commute", "(Product k a b)", "(Product k b a)", Math.DEFAULT),
)

FACTS = (
    "(relation diagonal (Term i64))",
    "(relation has-diagonal (Term Term i64))",
    "(rule ((= e (Delta m))) ((diagonal e m)) :ruleset facts)",
    f"(rule ((= e (Product k a b)) (diagonal a m) {_none(_without('m', 'k'))}) ((diagonal e m)) :ruleset facts)",
    "(rule ((= e (Add k sign a b)) (diagonal a m) (diagonal b m)) ((diagonal e m)) :ruleset facts)",
    "(rule ((Add k sign a b) (diagonal a m)) ((has-diagonal a b m)) :ruleset facts)",
    "(rule ((Add k sign a b) (diagonal b m)) ((has-diagonal a b m)) :ruleset facts)",
)
"""What conditions can ask: `(diagonal a m)` says that `a` is zero wherever the two indices in `m` differ."""
