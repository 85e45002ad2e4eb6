"""Prints how compile time grows with a program's size: `python -m tests.capture.growth`."""

import tempfile
import time
import warnings
from pathlib import Path

import numpy as np

import clearwing as cw
from tests.capture.test_source import load

# For each kind of program, one of its repeated lines, and how many of them make about 500 nodes.
KINDS = {
    "Statements on arrays": ("x = np.tanh(x * {k}) + x.mean()", 56),
    "Loops over elements": ("for i in range(1, len(x)): x[i] += x[i - 1] * {k}", 56),
    "Branches on numbers": ("if a > {k}: a = a * 0.5 + x[{k} % 100]", 62),
}


def seconds_for(line, count):
    """The CPU time of a first call, and whether it fell back."""
    body = "".join(f"    {line.format(k=k + 2)}\n" for k in range(count))
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        module = load(Path(folder), f"import numpy as np\ndef f(x):\n    a = x[0]\n{body}    return x, a".encode())
        jitted, start = cw.jit(module.f, cache=False), time.process_time()
        jitted(np.linspace(1, 2, 1000))
        return time.process_time() - start, jitted.cache_info().fallbacks > 0


def main():
    seconds_for("x = x + {k}", 1)  # The first compile also loads the compiler.
    for kind, (line, count) in KINDS.items():
        results = (seconds_for(line, count * factor) for factor in (1, 10, 50))
        print(kind, *(f"{seconds:.1f} s{', falls back' * fell}" for seconds, fell in results), sep=" | ")


if __name__ == "__main__":
    main()
