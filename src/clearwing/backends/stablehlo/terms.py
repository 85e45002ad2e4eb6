"""StableHLO under construction: values with NumPy's operators and broadcasting, and the blocks that hold their ops."""

from __future__ import annotations

import functools
import operator
from collections import ChainMap
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from clearwing.ir.graph import Node
from clearwing.ir.types import BOOL, INT64, DType, real_dtype
from clearwing.support.frozen import frozen

Sizes: TypeAlias = tuple[int, ...]
Operand: TypeAlias = "Term | complex | np.generic"


class Kind(NamedTuple):
    """The type of a term."""

    dtype: DType
    shape: Sizes = ()


def _operator(name: str, reflected: bool = False) -> Callable[[Term, Operand], Term]:
    return lambda term, other: apply(name, other, term) if reflected else apply(name, term, other)


def _comparison(direction: str) -> Callable[[Term, Operand], Term]:
    return lambda term, other: compare(direction, term, other)


@dataclass(eq=False, slots=True)
class Term:
    """A tensor of fixed shape. Its operators mean what StableHLO's ops do, so `/` truncates integers.

    `known` is the value of every element, if that is one constant. A term with an `alias` prints as that one.
    """

    code: Assembler
    dtype: DType
    shape: Sizes
    known: Any = None
    alias: Term | None = None

    __array_ufunc__ = None  # NumPy's scalars leave the operation to the term.
    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", reflected=True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", reflected=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", reflected=True)
    __and__, __or__, __xor__ = _operator("and"), _operator("or"), _operator("xor")
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ("LT", "LE", "GT", "GE"))
    equals, differs = _comparison("EQ"), _comparison("NE")

    def __neg__(self) -> Term:
        return apply("negate", self)

    def __invert__(self) -> Term:
        return apply("not", self)

    def __abs__(self) -> Term:
        return self if self.dtype.kind in "bu" else apply("abs", self, dtype=real_dtype(self.dtype))

    def __bool__(self) -> bool:
        raise TypeError("the truth of a term is not known before run time")

    @property
    def kind(self) -> Kind:
        return Kind(self.dtype, self.shape)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def real(self) -> Term:
        return apply("real", self, dtype=real_dtype(self.dtype)) if self.dtype.kind == "c" else self

    @property
    def imag(self) -> Term:
        return apply("imag", self, dtype=real_dtype(self.dtype)) if self.dtype.kind == "c" else self.like(0)

    def item(self) -> Term:
        """A Python number is a term too, where a host call would take one."""
        return self

    def like(self, number: Any) -> Term:
        """A constant of this term's type."""
        return self.code.full(self.shape, number, self.dtype)

    def convert(self, dtype: DType) -> Term:
        return self if dtype == self.dtype else apply("convert", self, dtype=dtype)

    def derive(self, name: str, shape: Sequence[int], attributes: str = "", *others: Term) -> Term:
        """The result of an op on this term and maybe others, which keeps its dtype."""
        return self.code.emit(name, [self, *others], [Kind(self.dtype, tuple(shape))], attributes)[0]


@frozen(eq=False, slots=True)
class Instruction:
    """One op. A constant has its `literal`, and `node` is what it was lowered from."""

    name: str
    operands: tuple[Term, ...]
    results: tuple[Term, ...]
    attributes: str
    blocks: tuple[Block, ...]
    node: Node | None
    literal: np.ndarray[Any, Any] | None = None


@dataclass(eq=False, slots=True)
class Block:
    parameters: list[Term]
    instructions: list[Instruction] = field(default_factory=list)
    results: list[Term] = field(default_factory=list)


class Assembler:
    """Appends ops to the innermost open block, gives each the current `node`, and shares equal ones."""

    def __init__(self) -> None:
        self.node: Node | None = None
        self._block = Block([])
        self._shared: ChainMap[Hashable, tuple[Term, ...]] = ChainMap()

    def block(self, kinds: Sequence[Kind], build: Callable[..., Sequence[Term]], isolated: bool = False) -> Block:
        """The block in which `build` takes the parameters and gives the results. An isolated one sees no other."""
        outer = self._block, self._shared, self.node
        block = self._block = Block([Term(self, *kind) for kind in kinds])
        self._shared = ChainMap() if isolated else self._shared.new_child()
        block.results = list(build(*block.parameters))
        self._block, self._shared, self.node = outer
        return block

    def emit(
        self,
        name: str,
        operands: Sequence[Term],
        kinds: Sequence[Kind],
        attributes: str = "",
        blocks: Sequence[Block] = (),
        literal: np.ndarray[Any, Any] | None = None,
    ) -> tuple[Term, ...]:
        key = (name, *operands, *kinds, attributes, *blocks, None if literal is None else literal.tobytes())
        if key not in self._shared:
            results = self._shared[key] = tuple(Term(self, *kind) for kind in kinds)
            made = Instruction(name, tuple(operands), results, attributes, tuple(blocks), self.node, literal)
            self._block.instructions.append(made)
        return self._shared[key]

    def constant(self, value: Any, dtype: DType = INT64) -> Term:
        with np.errstate(all="ignore"):
            array = np.asarray(value, dtype)
        if array.size == 0:
            return self.full(array.shape, 0, dtype)
        (term,) = self.emit("constant", [], [Kind(dtype, array.shape)], literal=array)
        term.known = None if array.ndim else array[()]
        return term

    def full(self, shape: Sizes, number: Any, dtype: DType) -> Term:
        return broadcast(self.constant(number, dtype), shape)

    def iota(self, shape: Sizes, axis: int = 0) -> Term:
        return self.emit("iota", [], [Kind(INT64, shape)], f"iota_dimension = {axis} : i64")[0]


def complex_dtype(dtype: DType) -> DType:
    return np.result_type(dtype, np.complex64)


def integers(name: str, numbers: Sequence[int]) -> str:
    """An attribute that lists integers."""
    return f"{name} = array<i64{': ' * bool(numbers)}{', '.join(map(str, numbers))}>"


def broadcast(x: Term, shape: Sizes, axes: Sequence[int] | None = None) -> Term:
    """`x` stretched to `shape`, with its own axes at the ascending `axes`, which by default are the last."""
    if x.shape == shape:
        return x
    axes = range(len(shape) - x.rank, len(shape)) if axes is None else axes
    stretched = x.derive("broadcast_in_dim", shape, integers("broadcast_dimensions", axes))
    stretched.known = x.known
    return stretched


def as_terms(*operands: Operand) -> list[Term]:
    """The operands, with each number as a constant of the first term's dtype."""
    model = next(operand for operand in operands if isinstance(operand, Term))
    return [x if isinstance(x, Term) else model.code.constant(x, model.dtype) for x in operands]


def aligned(*operands: Operand) -> list[Term]:
    """The operands as terms of one shape."""
    terms = as_terms(*operands)
    shape = np.broadcast_shapes(*(term.shape for term in terms))
    return [broadcast(term, shape) for term in terms]


def apply(name: str, *operands: Operand, dtype: DType | None = None) -> Term:
    """An elementwise op."""
    terms = aligned(*operands)
    first = terms[0]
    if name in ("and", "or") and first.dtype == BOOL:
        for term, other in zip(terms, reversed(terms), strict=True):
            if term.known is not None:
                return other if term.known == (name == "and") else term
    return first.code.emit(name, terms, [Kind(first.dtype if dtype is None else dtype, first.shape)])[0]


_DIRECTIONS = {name.upper(): getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}


def compare(direction: str, left: Operand, right: Operand) -> Term:
    a, b = aligned(left, right)
    if a.known is not None and b.known is not None:
        return a.code.full(a.shape, _DIRECTIONS[direction](a.known, b.known), BOOL)
    attribute = f"comparison_direction = #stablehlo<comparison_direction {direction}>"
    return a.code.emit("compare", [a, b], [Kind(BOOL, a.shape)], attribute)[0]


def where(condition: Term, if_true: Operand, if_false: Operand) -> Term:
    condition, first, second = aligned(condition, *as_terms(if_true, if_false))
    if condition.known is not None or first is second:
        return first if condition.known else second
    return first.code.emit("select", [condition, first, second], [first.kind])[0]


def make_complex(real: Operand, imag: Operand) -> Term:
    parts = as_terms(real, imag)
    return apply("complex", *parts, dtype=complex_dtype(parts[0].dtype))


def conjugate(z: Term) -> Term:
    return make_complex(z.real, -z.imag) if z.dtype.kind == "c" else z


def bitcast(x: Term, dtype: DType) -> Term:
    """The same bits. A narrower dtype adds a last axis, and a wider one removes it."""
    ratio = x.dtype.itemsize // dtype.itemsize
    shape = x.shape if ratio == 1 else (*x.shape, ratio) if ratio else x.shape[:-1]
    return x if dtype == x.dtype else x.code.emit("bitcast_convert", [x], [Kind(dtype, shape)])[0]


def _op(name: str) -> Callable[..., Term]:
    return functools.partial(apply, name)


maximum, minimum, remainder, power, atan2 = map(_op, ("maximum", "minimum", "remainder", "power", "atan2"))
floor, ceil, rint, sqrt, log, log1p = map(_op, ("floor", "ceil", "round_nearest_even", "sqrt", "log", "log_plus_one"))
exp, expm1, sin, cos = map(_op, ("exponential", "exponential_minus_one", "sine", "cosine"))
