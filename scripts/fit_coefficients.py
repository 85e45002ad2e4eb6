"""Derive the polynomials and split constants of the vector math, and write them to `coefficients.py`.

Run `python scripts/fit_coefficients.py` from the repository's root. It needs mpmath, and ruff to format the result.
"""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from mpmath import mp, mpf

OUTPUT = Path("src/clearwing/backends/llvm/math/coefficients.py")
PRECISION = {32: 24, 64: 53}
GRID = 600

mp.prec = 200


@dataclass(frozen=True)
class Fit:
    """A polynomial `p` close to `exact`, where an error in `p` times `weight` is the result's relative error."""

    name: str
    meaning: str
    exact: Callable[[mpf], mpf]
    weight: Callable[[mpf], mpf]
    interval: tuple[float, float]
    terms: dict[int, int]


def odd_series(name: str, function: Callable[[mpf], mpf], reach: float, terms: dict[int, int]) -> Fit:
    def exact(z: mpf) -> mpf:
        return (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z

    meaning = f"{name.lower()}(x) = x + x**3 * p(x**2)"
    return Fit(name, meaning, exact, lambda z: z / (1 + z * exact(z)), (0, reach**2), terms)


def log_series(z: mpf) -> mpf:
    return (2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 2) / z


def exp_series(r: mpf) -> mpf:
    return (mp.expm1(r) - r) / r**2


# A little wider than the exact ranges, because the reductions round.
EXP_RANGE = (-0.3475, 0.3475)
LOG_RANGE = (0, 0.1716**2)
QUARTER_PI = 0.795

FITS = [
    Fit("EXP", "exp(r) = 1 + r + r**2 * p(r)", exp_series, lambda r: r**2 / mp.exp(r), EXP_RANGE, {32: 5, 64: 10}),
    Fit("EXPM1", "expm1(r) = r + r**2 * p(r)", exp_series, lambda r: r**2 / mp.expm1(r), EXP_RANGE, {32: 5, 64: 11}),
    Fit("EXP2", "2**r = 1 + r * p(r)", lambda r: (2**r - 1) / r, lambda r: r / 2**r, (-0.5, 0.5), {32: 6, 64: 11}),
    Fit("LOG", "2 * arctanh(s) = 2s + s**3 * p(s**2)", log_series, lambda z: z / 2, LOG_RANGE, {32: 3, 64: 7}),
    Fit(
        "LOG_TAIL",
        "2 * arctanh(s) = 2s + 2s**3 / 3 + s**5 * p(s**2)",
        lambda z: (log_series(z) - mpf(2) / 3) / z,
        lambda z: z**2 / 2,
        LOG_RANGE,
        {32: 3, 64: 8},
    ),
    Fit(
        "COS",
        "cos(x) = 1 + x**2 * p(x**2)",
        lambda z: (mp.cos(mp.sqrt(z)) - 1) / z,
        lambda z: z / mp.cos(mp.sqrt(z)),
        (0, QUARTER_PI**2),
        {32: 4, 64: 7},
    ),
    odd_series("SIN", mp.sin, QUARTER_PI, {32: 3, 64: 6}),
    odd_series("TAN", mp.tan, QUARTER_PI, {32: 7, 64: 15}),
    odd_series("SINH", mp.sinh, 1, {32: 4, 64: 7}),
    odd_series("ARCSIN", mp.asin, 0.5, {32: 5, 64: 12}),
    odd_series("ARCTAN", mp.atan, 0.5, {32: 5, 64: 12}),
]

# For each width, the bits in each part. A short first part makes its product with an exponent exact.
SPLITS = {
    "LOG_2": (mp.log(2), {32: (15, 24), 64: (41, 53)}),
    "LOG10_2": (mp.log10(2), {32: (15, 24), 64: (41, 53)}),
    "HALF_PI": (mp.pi / 2, {32: (24, 24, 24), 64: (53, 53, 53)}),
    "TWO_THIRDS": (mpf(2) / 3, {32: (24, 24), 64: (53, 53)}),
}


def minimax(columns: list[list[mpf]], target: list[mpf]) -> list[mpf]:
    """The combination of columns with the least greatest error, by Lawson's reweighted least squares.

    Each round solves in doubles for a correction to a residual that is kept in full precision.
    """
    matrix = np.array(columns, dtype=float).T
    scales = abs(matrix).max(axis=0)
    matrix /= scales
    solution = [mpf(0)] * len(columns)
    for rounds in 1, 1, 200:
        residual = np.array([float(goal - mp.fdot(solution, row)) for goal, *row in zip(target, *columns)])
        weights = np.ones(len(target))
        for _ in range(rounds):
            root = np.sqrt(weights)
            correction = np.linalg.lstsq(matrix * root[:, None], residual * root)[0]
            weights *= abs(residual - matrix @ correction) + 1e-300
            weights /= weights.max()
        solution = [old + mpf(float(change)) for old, change in zip(solution, correction / scales)]
    return solution


def fit(row: Fit, width: int) -> tuple[list[float], float]:
    """The coefficients, and the error in units of roundoff. Each is rounded in turn, and the rest are fitted again."""
    low, high = row.interval
    points = [low + (high - low) * (1 - mp.cos(mp.pi * (n + 0.5) / GRID)) / 2 for n in range(GRID)]
    weights = [abs(row.weight(x)) for x in points]
    target = [row.exact(x) * weight for x, weight in zip(points, weights)]
    columns = [[x**degree * weight for x, weight in zip(points, weights)] for degree in range(row.terms[width])]
    coefficients = []
    while columns:
        coefficients.append(float(np.dtype(f"f{width // 8}").type(float(minimax(columns, target)[0]))))
        target = [goal - coefficients[-1] * entry for goal, entry in zip(target, columns.pop(0))]
    return coefficients, float(max(map(abs, target)) * 2 ** PRECISION[width])


def split(number: mpf, sizes: tuple[int, ...]) -> list[float]:
    """Parts that sum to `number`. Rounding down makes all positive, which keeps signed zeros and infinities."""
    parts = []
    for bits in sizes:
        fraction, exponent = mp.frexp(number)
        parts.append(float(mp.ldexp(mp.floor(fraction * 2**bits), exponent - bits)))
        number -= parts[-1]
    return parts


def table(name: str, rows: dict[int, list[float]]) -> str:
    return f"{name}: Table = {{{', '.join(f'{width}: {tuple(row)}' for width, row in rows.items())}}}\n"


def main() -> None:
    lines = [
        '"""Polynomials, constant term first, and constants in parts, by the width of the float.\n',
        'Written by `scripts/fit_coefficients.py`. Errors are relative, in units of roundoff.\n"""\n',
        "Table = dict[int, tuple[float, ...]]\n",
    ]
    for row in FITS:
        fits = {width: fit(row, width) for width in PRECISION}
        errors = " and ".join(f"{error:.2g}" for _, error in fits.values())
        lines += [f"# {row.meaning}, within {errors}.", table(row.name, {w: found[0] for w, found in fits.items()})]
    for name, (number, sizes) in SPLITS.items():
        lines.append(table(name, {width: split(number, sizes[width]) for width in PRECISION}))
    with mp.workprec(1400):
        words = [f"0x{int(mp.ldexp(1 / (2 * mp.pi), 64 * n)) % 2**64:016X}" for n in range(20)]
    lines += ["# The bits of 1 / (2 pi), from its integer part on.", f"INVERSE_TWO_PI = ({', '.join(words)})\n"]
    OUTPUT.write_text("\n".join(lines))
    subprocess.run([sys.executable, "-m", "ruff", "format", OUTPUT], check=True)


if __name__ == "__main__":
    main()
