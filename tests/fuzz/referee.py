"""Decides whether a call has one right answer, to the bit, by watching NumPy run it.

It has none if the order of a sum can show, if a cast is undefined, or if a Python `int` outgrows 64 bits.
Such calls are never made, so that the rest can be compared without a tolerance.
"""

import ast
import operator
import warnings
from dataclasses import dataclass
from functools import lru_cache, partial, reduce

import numpy as np

from tests.fuzz.program import ROUNDING_SCALE, define

_MOST_STEPS = 40_000
_ELEMENTS_PER_STEP = 200
_REUSED_BYTES = 256 * 1024
_FINEST = 2.0**-12
_KINDS = {kind: np.dtype(kind).kind for kind in (float, complex, *np.sctypeDict.values())}
_HEADROOM = 3  # In bits, for the partial results of a chain of products that is taken in another order.
_PRODUCTS = {"dot", "matmul", "einsum", "tensordot", "convolve", "outer"}
_ORDER_FREE = {"sum", "mean", "prod", "trace", "bincount", "reduceat", *_PRODUCTS}
_SOLVERS = {"solve", "inv", "cholesky"}
_APPROXIMATE = {"sin", "exp", "tanh", "log1p", *_SOLVERS}
_TIES = {"max", "min", "maximum", "minimum", "clip", "sort", "accumulate", "at", "reduce", "median", "nanmedian"}
_OPERATORS = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv"}
_OPERATORS |= {ast.Mod: "mod", ast.Pow: "pow", ast.MatMult: "matmul", ast.LShift: "lshift", ast.RShift: "rshift"}
_OPERATORS |= {ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor"}


class Ambiguous(BaseException):
    """The contract allows more than one outcome, or the call takes too long."""


@dataclass(frozen=True)
class Ruling:
    error: Exception | None
    signed_zeros: bool  # Whether the sign of each zero is settled too.
    needs_exact_math: bool  # Whether a divisor that rounds, or an infinity, could move across a product.


class Referee:
    def __init__(self, source):
        tree, watcher = ast.parse(source), _Watcher(source)
        for function in tree.body:
            if function.name != "arguments":
                watcher.visit(function)
        self.namespace = define(compile(tree, "<watched>", "exec"), referee=self)
        self.namespace["print"] = lambda *values: self.shown.extend(values)

    def rule(self, sizes, most_steps=_MOST_STEPS):
        self.steps_left, self.signed_zeros, self.shows_signs, self.shown = most_steps, True, False, []
        self.multiplies_matrices = self.is_inexact = False
        self.approximations = 0  # Those that have not been `rounded`.
        np.random.seed(7)
        arguments, error = self.namespace["arguments"](*sizes), None
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            try:
                self.namespace["program"](*arguments)
            except Exception as raised:
                error = raised
        if self.approximations:
            raise Ambiguous("an approximation shows")
        if not self.signed_zeros and (self.shows_signs or any(value == 0 for value in self.shown)):
            raise Ambiguous("the sign of a zero shows")
        return Ruling(error, self.signed_zeros, self.multiplies_matrices and self.is_inexact)

    def step(self, count=1):
        self.steps_left -= count
        if self.steps_left < 0:
            raise Ambiguous("too long")

    def value(self, value):
        self.step(3 + value.size // _ELEMENTS_PER_STEP if type(value) is np.ndarray else 1)
        if type(value) is int and abs(value) >= 2**62:
            raise Ambiguous("a huge integer")
        if _kind(value) == "c":
            self.signed_zeros = False
            _require_exact(np.abs(_in_units(value)), np.asarray(value).dtype, spare=10)
        return value

    def binary(self, name, left, right):
        if name == "matmul":
            return self.call(np.matmul, name, left, right)
        if name in ("floordiv", "ifloordiv", "truediv"):
            self.shows_signs |= not (right.all() if type(right) is np.ndarray else right)
            is_rough = not (type(right) is int and right in (2, 4))
            self.is_inexact |= is_rough and name == "truediv"
            if is_rough and "c" in (_kind(left), _kind(right)):
                raise Ambiguous("a complex quotient")
        result = getattr(operator, f"__{name}__")(left, right)
        if name.endswith("pow") and _kind(result) == "f" and type(result) is not np.ndarray:
            _require_one_square(result, left, right)
        if name == "mul" and type(left) is type(right) is np.ndarray and result.shape not in (left.shape, right.shape):
            self.multiplies_matrices = True  # An outer product, by broadcasting.
            self.is_inexact |= not np.isfinite(result).all()
        if type(result) is np.ndarray and result.nbytes >= _REUSED_BYTES:
            _require_one_layout(result, left, right)
        return self.value(result)

    def call(self, function, name, /, *arguments, **keywords):
        owner = getattr(function, "__self__", None)
        operands = (owner, *arguments) if isinstance(owner, np.ndarray | np.generic) else arguments
        if name in ("abs", "sqrt", "sign") and _kind(operands[0]) == "c":
            raise Ambiguous("a complex root")
        if name == "bincount" and "weights" in keywords and not np.size(arguments[0]):
            raise Ambiguous("weights that NumPy counts in integers")
        if function is sum:  # Its running total is a temporary like any other.
            arguments = (list(arguments[0]), *arguments[1:])
            reduce(partial(self.binary, "add"), (item for item in arguments[0] if type(item) is np.ndarray), 0)
        if function is range:
            arguments = [self.value(operator.index(bound)) for bound in arguments]
        if name in _SOLVERS:
            _require_well_conditioned(arguments[0])
        if name == "at" and (np.ndim(arguments[1]) > 1 or np.may_share_memory(*arguments[:2])):
            raise Ambiguous("indices with which NumPy's `at` reads stray memory, or what it has just written")
        if name == "view" and _kind(owner) == "f":
            self.shows_signs = True
            if np.isnan(owner).any():
                raise Ambiguous("the bits of a NaN")
        result = function(*arguments, **keywords)
        self.approximations += (name in _APPROXIMATE) - (name == "rounded" and self.approximations > 0)
        if name == "rounded":
            _require_clear_of_ties(np.asarray(arguments[0]))
        self.multiplies_matrices |= name in _PRODUCTS
        self.is_inexact |= name == "mean"
        if name in ("astype", "int32", "int64", "uint8"):
            _require_castable(operands[0], result.dtype)
        if name in _ORDER_FREE and function is not sum and _kind(result) in "fc":  # Python's own sum has one order.
            self.step(30 + sum(getattr(operand, "size", 0) for operand in operands) // (_ELEMENTS_PER_STEP // 8))
            _require_any_order(name, operands, keywords, result.dtype)
        if name in _ORDER_FREE | _TIES:
            outcome = operands[0] if name == "at" else result
            self.signed_zeros &= _kind(outcome) != "f" or bool(np.all(outcome))
        return self.value(result)

    def load(self, source, index):
        if (
            type(index) is np.ndarray
            and index.dtype == bool
            and index.size == 0
            and index.shape != source.shape[: index.ndim]
        ):
            raise Ambiguous("an empty mask of the wrong shape")
        return source[index]

    def update(self, name, target, index, value):
        self.store(self.binary(name, self.load(target, index), value), target, index)

    def store(self, value, target, index):
        """NumPy misses some overlaps of one-dimensional slices and masks, and then reads what it has just written."""
        overlaps = isinstance(value, np.ndarray) and np.may_share_memory(value, target)
        held = value.copy() if overlaps else value
        target[index] = value
        self.load(target, index)
        _require_castable(held, target.dtype)
        if overlaps:
            written = target.tobytes()
            target[index] = held
            if target.tobytes() != written:
                raise Ambiguous("an overlap that NumPy misses")


def _kind(value):
    return _KINDS.get(type(value)) or (value.dtype.kind if type(value) is np.ndarray else "-")


def _require_one_layout(result, *operands):
    """Where its build and the interpreter allow, NumPy writes a large result over an operand that has no name."""
    for operand in operands:
        fits = type(operand) is np.ndarray and (operand.shape, operand.dtype.name) == (result.shape, result.dtype.name)
        if fits and operand.flags.owndata and (operand.strides, operand.dtype) != (result.strides, result.dtype):
            raise Ambiguous("a layout or byte order that depends on whether NumPy reuses a temporary")


def _require_one_square(result, base, exponent):
    """A scalar's power comes from the C library, which may round a square otherwise than a product does."""
    if exponent == 2 and abs(result - type(result)(base) * type(result)(base)) > 0:
        raise Ambiguous("a square that NumPy rounds in two ways")


def _require_well_conditioned(matrices):
    if matrices.size and not (np.isfinite(matrices).all() and np.all(np.linalg.cond(matrices) < 100)):
        raise Ambiguous("an ill-conditioned matrix")


def _require_clear_of_ties(value):
    """The error of a float64 function, or of a well-conditioned solve, is far below this margin."""
    scaled = value[np.isfinite(value)] * ROUNDING_SCALE
    if value.dtype != np.float64 or np.any(abs(scaled % 1 - 0.5) < 1e-10 * abs(scaled).max(initial=1)):
        raise Ambiguous("a rounding that could go either way")


def _require_castable(value, dtype):
    if dtype.kind in "iu" and _kind(value) in "fc" and not (isinstance(value, float) and 0 <= value < 127):
        real, limits = np.real(value) * np.float64(1), np.iinfo(dtype)
        if not np.all((real >= limits.min) & (real < limits.max)):
            raise Ambiguous("an undefined cast")


def _in_units(value):
    """Magnitudes, as multiples of the largest power of two, up to 1, that divides them all."""
    parts = np.abs([np.real(value), np.imag(value)] if _kind(value) == "c" else [value], dtype=float, casting="unsafe")
    steps = parts / _FINEST
    if not np.all((steps == np.rint(steps)) & (steps < 2.0**62)):
        raise Ambiguous("a value that is not a short binary fraction")
    bits = int(np.bitwise_or.reduce(steps.astype(np.int64), axis=None)) | int(1 / _FINEST)
    return steps.sum(axis=0) / (bits & -bits)


def _require_exact(bound, dtype, spare):
    if not np.all(bound <= 2.0 ** (np.finfo(dtype).nmant + 1 - spare)):
        raise Ambiguous("a result that may be rounded")


def _require_any_order(name, operands, keywords, dtype):
    """Repeats a sum or a product on magnitudes, which bounds each partial result in any order."""

    def magnitudes(value):
        if not isinstance(value, np.ndarray | np.generic):
            return value
        if name in ("sum", "mean") and value.dtype.kind == "f":
            value = np.where(np.isfinite(value), value, 0)
        return np.maximum(_in_units(value), 1) if name == "prod" else _in_units(value)

    if name == "bincount":
        bound = magnitudes(keywords["weights"]).sum()
    elif name == "reduceat":
        bound = magnitudes(operands[0]).sum(axis=0)
    else:
        keywords = {key: value for key, value in keywords.items() if key != "dtype"}
        bound = getattr(np, "sum" if name == "mean" else name)(*map(magnitudes, operands), **keywords)
    _require_exact(bound, dtype, _HEADROOM if name in _PRODUCTS else 0)


class _Watcher(ast.NodeTransformer):
    """Sends operations, calls, stores and the trips of loops through the referee."""

    def __init__(self, source):
        self.lines = source.splitlines()

    def visit(self, node):
        if isinstance(node, ast.stmt) and node.lineno == node.end_lineno:
            return _watched(self.lines[node.lineno - 1].strip())
        result = super().visit(node)
        return ast.fix_missing_locations(result) if result is not node else node

    def visit_BinOp(self, node):
        self.generic_visit(node)
        return _ask("binary", ast.Constant(_OPERATORS[type(node.op)]), node.left, node.right)

    def visit_Call(self, node):
        self.generic_visit(node)
        name = node.func.attr if isinstance(node.func, ast.Attribute) else getattr(node.func, "id", "")
        return _ask("call", node.func, ast.Constant(name), *node.args, keywords=node.keywords)

    def visit_Subscript(self, node):
        self.generic_visit(node)
        return _ask("load", node.value, _index_of(node)) if isinstance(node.ctx, ast.Load) else node

    def visit_Assign(self, node):
        match node.value:
            case ast.BinOp(_, ast.BitAnd(), ast.Constant(0xFFFFFFFF | 0xFFFFFFFFFFFFFFFF)):
                return ast.Assign(node.targets, self._under_mask(node.value))
        self.generic_visit(node)
        if not isinstance(target := node.targets[0], ast.Subscript):
            return ast.Assign(node.targets, _ask("value", node.value))
        return ast.Expr(_ask("store", node.value, target.value, _index_of(target)))

    def _under_mask(self, node):
        """Arithmetic under a mask that the compiler knows may outgrow 64 bits. Its operands may not."""
        if isinstance(node, ast.BinOp):
            return ast.BinOp(self._under_mask(node.left), node.op, self._under_mask(node.right))
        return self.visit(node)

    def visit_AugAssign(self, node):
        self.generic_visit(node)
        name = ast.Constant(f"i{_OPERATORS[type(node.op)]}")
        if isinstance(target := node.target, ast.Name):
            return ast.Assign([target], _ask("binary", name, ast.Name(target.id, ast.Load()), node.value))
        if not isinstance(target, ast.Subscript):
            raise Ambiguous("a target that is not watched")
        return ast.Expr(_ask("update", name, target.value, _index_of(target), node.value))

    def visit_For(self, node):
        self.generic_visit(node)
        node.body.insert(0, _STEP)
        return node

    visit_While = visit_For


_STEP = ast.parse("referee.step()").body[0]


@lru_cache(maxsize=256)
def _watched(line):
    """A simple statement. The generator asks again for all the earlier lines each time that it tries one."""
    return ast.fix_missing_locations(ast.NodeTransformer.visit(_Watcher(line), ast.parse(line).body[0]))


def _index_of(subscript):
    return ast.Subscript(ast.parse("np.s_", mode="eval").body, subscript.slice, ast.Load())


def _ask(method, *arguments, keywords=()):
    return ast.Call(ast.Attribute(ast.Name("referee", ast.Load()), method, ast.Load()), [*arguments], [*keywords])
