"""Random formulas agree with NumPy. Their inputs are small whole numbers, so every order gives the same bits."""

import random

import numpy as np
import pytest

import clearwing as cw
from tests.oracle import check
from tests.rewrite.work import BACKEND

MATRICES = [
    "{M} @ {M}", "{M} @ {M}", "{M} @ {M}", "{M}.T", "{M}[::-1]", "np.outer({V}, {V})", "np.diag({V})", "-{M}",
    "{S} * {M}", "{M} * {M}", "{M} * {V}", "{M} + {M}", "eye - {M}", "{M} + {S} * eye", "{M} @ eye", "{M} + {S}",
    "np.einsum('ij,kj,kl->li', {M}, {M}, {M})", "np.broadcast_to({V}, a.shape)", "np.roll({M}, 1, 0)", "{M} @ ones",
]  # fmt: skip
VECTORS = ["{M} @ {V}", "{V} @ {M}", "np.diag({M})", "{M}.sum(0)", "{M}.sum(1)", "{M}[2]", "{M}[:, -1]", "{V} * {S}"]
SCALARS = ["np.trace({M})", "{M}.sum()", "{V} @ {V}", "{M}[1, 3]", "{M}[1:4, ::2].sum()", "np.trace({M}, 1)"]
FORMS = {"M": MATRICES, "V": VECTORS, "S": SCALARS}


def formula(rng, kind, depth, names):
    if depth == 0 or rng.random() < 0.15:
        return rng.choice(names[kind])
    first, *rest = rng.choice(FORMS[kind]).split("{")
    return "(" + first + "".join(formula(rng, part[0], rng.randrange(depth), names) + part[2:] for part in rest) + ")"


def program(seed):
    rng = random.Random(seed)
    names = {"M": ["a", "b"], "V": ["u", "v"], "S": ["2", "u[0]"]}
    lines = ["eye, ones = np.eye(len(a), dtype=a.dtype), np.ones_like(a)"]
    for name in ("p", "q"):
        lines.append(f"{name} = {formula(rng, 'M', 2, names)}")
        names["M"] += [name] * 2
    lines.append("return " + ", ".join(formula(rng, rng.choice("MVVS"), 3, names) for _ in range(2)))
    return "import numpy as np\ndef function(a, b, u, v):\n" + "".join(f"    {line}\n" for line in lines)


def run_program(seed, folder):
    path = folder / f"formula_{seed}.py"
    path.write_text(program(seed))
    exec(compile(path.read_text(), str(path), "exec"), namespace := {})
    dtype, math = [("f8", "default"), ("i8", "default"), ("f8", "fast")][seed % 3]
    jitted, rng = cw.jit(namespace["function"], backend=BACKEND, strict=True, math=math), np.random.default_rng(seed)
    for size in (9, 11)[: 1 + (seed % 4 == 0)]:
        check(
            jitted, *rng.integers(-2, 3, (2, size, size)).astype(dtype), *rng.integers(-2, 3, (2, size)).astype(dtype)
        )
    return jitted


@pytest.mark.parametrize("first", range(0, 48, 12))
def test_random_formulas(first, tmp_path):
    functions = [run_program(seed, tmp_path) for seed in range(first, first + 12)]
    assert any(function.dispatcher.variants[0].compilation.rewrites for function in functions)
