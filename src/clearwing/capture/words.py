"""Python integers that are cut to a machine word, as in hashes and random generators.

The low 64 bits of a sum, a product, a left shift or a bitwise operation depend only on those of its operands. So
where such a result is only ever masked, it may outgrow 64 bits with no check, and what a mask leaves is exact again.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np

from clearwing.array.checks import check, elementwise
from clearwing.array.python_numbers import range_of
from clearwing.array.scalars import INT64_MAX, INT64_MIN, NumpyScalar, PythonScalar, python_scalar
from clearwing.array.traced import Traced
from clearwing.capture.branches import branch
from clearwing.capture.context import Context, Site
from clearwing.capture.host import NO_KEYWORDS, HostCall
from clearwing.capture.natives import apply, natively
from clearwing.capture.signals import Restart
from clearwing.capture.values import Symbolic, Variant, type_of
from clearwing.ir import ops
from clearwing.ir.graph import Value
from clearwing.ir.types import FLOAT64, INT64
from clearwing.support.errors import Rerun, Unsupported

_UINT64 = np.dtype(np.uint64)
_ALL_ONES = 2**64 - 1
_WRAPPING = {"add": "add", "sub": "subtract", "mul": "multiply", "lshift": "left_shift"}
_BITWISE = {"and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor"}
_SHRINKING = {"rshift": "right_shift", "floordiv": "floor_divide", "mod": "remainder"}
_LEAST_MASK = 2**16 - 1  # A smaller one tests parity or the like, of a number that has other uses.


@dataclass(eq=False, repr=False)
class Word(Symbolic):
    """A Python `int` from 0 to `2**64 - 1`. Unless `is_exact`, it is any integer with these low `bits`.

    `sites` are the operations that dropped the high bits on the guess that nothing would need them.
    """

    bits: NumpyScalar
    is_exact: bool = True
    sites: frozenset[Site] = frozenset()

    python_type = int

    def parts(self) -> Sequence[Any]:
        return [self.bits]

    def pieces(self) -> tuple[tuple[Any, ...], Sequence[Any]] | None:
        return ((), [self.bits]) if self.is_exact else None

    @classmethod
    def assemble(cls, fixed: tuple[Any, ...], parts: Sequence[Any]) -> Word:
        return Word(*parts)

    def exact(self, context: Context) -> NumpyScalar:
        if not self.is_exact:
            self.refuse(context, "is needed whole")
        return self.bits

    def as_object(self, context: Context) -> Any:
        return HostCall(context, int, (self.exact(context),), NO_KEYWORDS, True).emit_object(int, effects=False)

    def example(self, dummies: Any) -> int:
        return _ALL_ONES

    def as_float(self, context: Context) -> Any:
        return python_scalar(context.builder.cast(self.exact(context).value, FLOAT64))

    def beside(self, context: Context, other: Any) -> Any:
        """What stands for it in arithmetic with a float or with something of NumPy's."""
        dtype = other.element if isinstance(other, Traced) else np.result_type(other)
        if dtype == _UINT64:
            return self.exact(context)
        if dtype.kind not in "fc":
            self.refuse(context, "meets a narrower integer")
        return self.as_float(context)

    def refuse(self, context: Context, what_happens: str) -> NoReturn:
        if self.sites:
            context.lessons.wrapping.update(dict.fromkeys(self.sites, False))
            raise Restart
        raise Unsupported(f"a Python integer of 64 bits or more {what_happens}", advice="Mask it, or use `np.uint64`.")


def is_wide(value: Any) -> bool:
    """Whether a value is a Python integer that `int64` may not hold."""
    return isinstance(value, Word) or _is_huge(value) or may_be_word(value)


def may_be_word(value: Any) -> bool:
    return isinstance(value, Variant) and any(map(is_wide, value.options))


def is_integer(value: Any) -> bool:
    return isinstance(value, int | PythonScalar | Word) and type_of(value) in (int, bool)


def binary(context: Context, name: str, function: Callable[..., Any], left: Any, right: Any) -> Any:
    """An operator on two Python integers, of which at least one is known only at run time."""
    if name == "and" and isinstance(left, int):
        left, right = right, left
    mask = _mask_of(name, right)
    if mask is not None and mask >= _LEAST_MASK:
        _learn_to_wrap(context, left)
    if mask is not None and (isinstance(left, Word) or mask >= INT64_MAX):
        return _whole(context, elementwise("bitwise_and", _bits(context, left), mask), mask)
    if name in _SHRINKING and _is_huge(left) and 0 < left <= _ALL_ONES:
        left = _whole(context, _bits(context, left), left)
    if name in _WRAPPING and context.lessons.wrapping.get(context.site):
        return _wrapped(context, name, left, right, {context.site})
    if name in _WRAPPING | _BITWISE and (is_wide(left) or is_wide(right)):
        return _wrapped(context, name, left, right) if name in _WRAPPING else _bitwise(context, name, left, right)
    has_word = isinstance(left, Word) or isinstance(right, Word)
    return (_on_exact if has_word else _checked)(context, name, function, left, right)


def _checked(context: Context, name: str, function: Callable[..., Any], left: Any, right: Any) -> Any:
    """The operator on `int64`. It notes which checks for overflow a mask on the result would make needless."""
    nodes = context.builder.blocks[-1].nodes
    start = len(nodes)
    result = apply(context, function, (left, right))
    if name in _WRAPPING | _BITWISE:
        sites = _overflow_sites(context, left) | (_overflow_sites(context, right) if name != "lshift" else set())
        if name in _WRAPPING and any(isinstance(node.op, ops.Check) for node in nodes[start:]):
            sites |= {context.site}
        if sites:
            context.overflows[id(result)] = result, sites
    return result


def _overflow_sites(context: Context, number: Any) -> frozenset[Site]:
    return context.overflows.get(id(number), (None, frozenset()))[1] if isinstance(number, Traced) else frozenset()


def _learn_to_wrap(context: Context, number: Any) -> None:
    for site in _overflow_sites(context, number) - context.lessons.wrapping.keys():
        context.lessons.wrapping[site] = True
        context.has_learnt = True


def _mask_of(name: str, number: Any) -> int | None:
    """The bits that `& number` or `% number` keeps, if that is a constant which keeps only low ones."""
    if type(number) is not int or name not in ("and", "mod"):
        return None
    mask = number if name == "and" else number - 1 if number.bit_count() == 1 else -1
    return mask if 0 <= mask <= _ALL_ONES else None


def _is_huge(number: Any) -> bool:
    return isinstance(number, int) and not INT64_MIN <= number <= INT64_MAX


def _bits(context: Context, number: Any) -> Value:
    if isinstance(number, int):
        return context.builder.constant(number & _ALL_ONES, _UINT64)
    return number.bits.value if isinstance(number, Word) else context.builder.cast(number.read(), _UINT64)


def _whole(context: Context, bits: Value, most: int) -> Any:
    """The integer that the bits spell, which is at most `most`."""
    return Word(NumpyScalar(bits)) if most > INT64_MAX else python_scalar(context.builder.cast(bits, INT64))


def _most(context: Context, number: Any) -> int | None:
    """A bound of a number that its bits spell, or None for any other. A run-time one is checked not to be negative."""
    if isinstance(number, Word):
        return _ALL_ONES if number.is_exact else None
    low, high = range_of(number)
    if isinstance(number, int):
        return high if 0 <= number <= _ALL_ONES else None
    if low < 0:
        holds = elementwise("greater_equal", number.read(), 0)
        context.builder.check(holds, Rerun, "a Python integer that may be negative meets one of 64 bits")
    return high


def _wrapped(context: Context, name: str, left: Any, right: Any, sites: set[Site] | None = None) -> Word:
    if name == "lshift":
        right = _count(context, right)
    bits = elementwise((_WRAPPING | _BITWISE)[name], _bits(context, left), _bits(context, right))
    earlier = (side.sites for side in (left, right) if isinstance(side, Word))
    return Word(NumpyScalar(bits), False, frozenset(sites or ()).union(*earlier))


def _bitwise(context: Context, name: str, left: Any, right: Any) -> Any:
    result = _wrapped(context, name, left, right)
    if any(isinstance(side, Word) and not side.is_exact for side in (left, right)) and (name != "and" or result.sites):
        return result
    whole = [side for side in (left, right) if name == "and" and isinstance(side, Word) and side.is_exact]
    may_be_negative = any(isinstance(side, PythonScalar) and range_of(side)[0] < 0 for side in (left, right))
    if may_be_negative and not whole and context.lessons.wrapping.get(context.site, True):
        return replace(result, sites=result.sites | {context.site})
    signed, other = (left, right) if isinstance(left, PythonScalar) else (right, left)
    if may_be_negative and name != "and" and _most(context, other) is not None:
        return branch(context, signed < 0, lambda: _negative(context, result.bits.value), lambda: Word(result.bits))
    bounds = [_most(context, side) for side in whole or (left, right)]
    known = [bound for bound in bounds if bound is not None]
    if name == "and" and known:
        return _whole(context, result.bits.value, min(known))
    return Word(result.bits) if len(known) == 2 else result


def _negative(context: Context, bits: Value) -> Any:
    """The integer whose high bits are all set, and whose low ones are these."""
    number = context.builder.cast(bits, INT64)
    context.check_representable(elementwise("less", number, 0), "a Python integer outgrew 64 bits in compiled code")
    return python_scalar(number)


def _count(context: Context, count: Any) -> Any:
    if isinstance(count, Word):
        count.exact(context)
        return count
    natively(check, count >= 0, ValueError, "negative shift count")
    return min(count, 64) if isinstance(count, int) else count


def _on_exact(context: Context, name: str, function: Callable[..., Any], left: Any, right: Any) -> Any:
    """An operator that needs all the bits of its operands, of which one is a `Word`."""
    word: Word = left if isinstance(left, Word) else right
    operands = [side.exact(context) if isinstance(side, Word) else side for side in (left, right)]
    if name == "truediv":
        return apply(context, function, [s.as_float(context) if isinstance(s, Word) else s for s in (left, right)])
    if name in ("pow", "matmul"):
        word.refuse(context, "is used with an operator that is not compiled for it")
    if name not in _SHRINKING:
        return context.truth(apply(context, function, operands))
    if name == "rshift":
        right = _count(context, right)
    else:
        natively(check, operands[1] != 0, ZeroDivisionError, "division by zero")
    most, limit = _most(context, left), 0 if name == "rshift" else _most(context, right)
    if most is None or limit is None:
        word.refuse(context, "meets a negative or a larger one")
    if name == "mod":
        most = limit - 1
    elif isinstance(right, int):
        most = function(most, right)
    return _whole(context, elementwise(_SHRINKING[name], _bits(context, left), _bits(context, right)), most)
