"""Compiles a function, checks it against NumPy, and gives what the scheduler made of it."""

import numpy as np

from clearwing.backends.llvm.target import assembly, host_target
from clearwing.loops import statements as st
from clearwing.loops.printer import format_program
from tests.oracle import check


def random(*shape, dtype=float):
    return (np.random.default_rng(len(shape) + sum(shape)).random(shape) * 9 + 1).astype(dtype)


class Scheduled:
    def __init__(self, function, *args, **options):
        self.jitted = check(function, *args, cache=False, backend="native", **options)
        self.compilation = next(iter(self.jitted.dispatcher.variants)).compilation
        self.program = self.compilation.product("schedule")

    def __repr__(self):
        return format_program(self.program)

    def all(self, kind):
        return [statement for statement in self.program.body.walk() if isinstance(statement, kind)]

    @property
    def parallel_loops(self):
        return [loop for loop in self.all(st.For) if loop.parallel]

    @property
    def heap_sizes(self):
        return [statement.array.typical_size for statement in self.all(st.Allocate)]

    @property
    def assembly(self):
        return assembly(self.compilation.product("emit").text, host_target())
