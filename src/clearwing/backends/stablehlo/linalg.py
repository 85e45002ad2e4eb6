"""`np.linalg` on top of a few factorisations, which come from a device's own library or else from plain StableHLO."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from clearwing.backends.stablehlo import tensors
from clearwing.backends.stablehlo.elementwise import cast, elementwise
from clearwing.backends.stablehlo.factorisations import PORTABLE, adjoint, for_each_matrix, identity
from clearwing.backends.stablehlo.terms import Kind, Term, broadcast, exp, where
from clearwing.ir.graph import Node
from clearwing.ir.types import FLOAT64, INT64
from clearwing.support.errors import Unsupported


class Function(NamedTuple):
    """The text of a function and of those that it calls, and the types of its results."""

    text: str
    results: Sequence[Kind]


Library = Callable[[str, str, Sequence[Kind], Mapping[str, bool]], Function]
"""Takes a symbol, a name from `PORTABLE`, the types of the operands and the options, and defines that symbol."""


class Algebra:
    """Each method is the NumPy function of its name, for results that the caller casts to their dtypes.

    As NumPy does, it computes in double precision. Where NumPy would raise `LinAlgError`, it fails a `require`.
    """

    def __init__(self, library: Library | None, require: Callable[[Term], None]) -> None:
        self.library, self.require = library, require
        self.functions: dict[str, tuple[Function, Node | None]] = {}  # By symbol, with the first caller.

    def _factorise(self, name: str, *operands: Term, **options: bool) -> list[Term]:
        if any(0 in x.shape for x in operands):
            raise Unsupported("the XLA back end does not factorise empty matrices")
        doubles = [cast(x, np.result_type(x.dtype, FLOAT64)) for x in operands]
        if self.library is None:
            return for_each_matrix(functools.partial(PORTABLE[name], **options), doubles)
        kinds = [x.kind for x in doubles]
        traits = [
            *(f"{dtype.kind}{'x'.join(map(str, shape))}" for dtype, shape in kinds),
            *filter(options.get, options),
        ]
        symbol = "_".join([name, *traits])
        code = operands[0].code
        if symbol not in self.functions:
            self.functions[symbol] = self.library(symbol, name, kinds, options), code.node
        return list(code.emit("func.call", doubles, self.functions[symbol][0].results, f"callee = @{symbol}"))

    def _of_regular(self, name: str, *operands: Term) -> Term:
        """A singular matrix shows as a result that is not finite, although the operands are."""
        (result,) = self._factorise(name, *operands)
        excused = functools.reduce(operator.or_, (~_is_finite(x, (-2, -1)) for x in operands))
        self.require(~tensors.total(~(excused | _is_finite(result, (-2, -1)))))
        return result

    def _converged(self, name: str, a: Term, **options: bool) -> list[Term]:
        results = self._factorise(name, a, **options)
        values = results[1 if name == "svd" else 0]
        self.require(_is_finite(values, range(values.rank)))
        return results

    def solve(self, a: Term, b: Term) -> list[Term]:
        if b.rank > 1:
            return [self._of_regular("solve", a, b)]
        column = broadcast(tensors.reshape(b, (*b.shape, 1)), (*a.shape[:-1], 1))
        return [tensors.reshape(self._of_regular("solve", a, column), a.shape[:-1])]

    def inv(self, a: Term) -> list[Term]:
        return self.solve(a, broadcast(identity(a, *a.shape[-2:]), a.shape))

    def slogdet(self, a: Term) -> list[Term]:
        return self._factorise("slogdet", a)

    def det(self, a: Term) -> list[Term]:
        sign, logarithm = self.slogdet(a)
        return [sign * cast(exp(logarithm), sign.dtype)]

    def cholesky(self, a: Term, upper: bool = False) -> list[Term]:
        return [adjoint(self._of_regular("cholesky", adjoint(a))) if upper else self._of_regular("cholesky", a)]

    def qr(self, a: Term, mode: str) -> list[Term]:
        return self._factorise("qr", a, complete=mode == "complete")[mode == "r" :]

    def eigh(self, a: Term, UPLO: str) -> list[Term]:
        return self._converged("eigh", a, lower=UPLO == "L")

    def eigvalsh(self, a: Term, UPLO: str) -> list[Term]:
        return self.eigh(a, UPLO)[:1]

    def svd(self, a: Term, full_matrices: bool = True, compute_uv: bool = True) -> list[Term]:
        return self._converged("svd", a, full=full_matrices) if compute_uv else self._converged("singular_values", a)

    def pinv(self, a: Term, hermitian: bool, rcond: Any = None, **rtol: Any) -> list[Term]:
        _refuse_hermitian(hermitian)
        ratio = _first_given(rcond, rtol.get("rtol", 1e-15), _rounding(a))
        left, values, right = self.svd(a, full_matrices=False)
        inverses = cast(where(values > _relative(values, ratio), 1 / values, 0), left.dtype)
        scaled = adjoint(left) * tensors.reshape(inverses, (*values.shape, 1))
        batch = [(k, k) for k in range(a.rank - 2)]
        return [tensors.dot(adjoint(right), scaled, [(a.rank - 1, a.rank - 2)], batch)]

    def matrix_rank(self, a: Term, hermitian: bool, tol: Any, rtol: Any) -> list[Term]:
        _refuse_hermitian(hermitian)
        (values,) = self.svd(a, compute_uv=False)
        least = _relative(values, _first_given(rtol, _rounding(a))) if tol is None else _double(tol)
        return [tensors.total((values > least).convert(INT64), [values.rank - 1])]


def _is_finite(x: Term, axes: Sequence[int]) -> Term:
    return ~tensors.total(~elementwise("isfinite", x), sorted(k % x.rank for k in axes))


def _first_given(*choices: Any) -> Any:
    return next(choice for choice in choices if choice is not None)


def _double(number: Any) -> Any:
    return number.convert(FLOAT64) if isinstance(number, Term) else float(number)


def _rounding(a: Term) -> float:
    return max(a.shape[-2:]) * float(np.finfo(a.dtype if a.dtype.kind in "fc" else FLOAT64).eps)


def _relative(values: Term, ratio: Any) -> Term:
    product: Term = tensors.item(values, 0, values.rank - 1) * _double(ratio)
    return product


def _refuse_hermitian(hermitian: bool) -> None:
    if hermitian:
        raise Unsupported("the XLA back end does not take `hermitian=True`", advice="Leave the option out.")


ALGEBRA = {getattr(np.linalg, name): method for name, method in vars(Algebra).items() if not name.startswith("_")}
