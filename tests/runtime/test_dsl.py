import ctypes

import pytest

from clearwing.backends.llvm.target import compile_object, host_target
from clearwing.runtime import dsl, loader
from clearwing.runtime.dsl import I8, I32, I64, Array, Struct, Variable, function, otherwise, when


def test_loops_branches_and_calls():
    @function(I64, I64)
    def successor(number):
        result = Variable(0)
        with when(number % 2 == 0):
            result.set(number // 2)
        with otherwise():
            result.set(3 * number + 1)
        return result

    @function(I64, I64)
    def collatz_steps(start):
        number = Variable(start)
        for step in dsl.count(1000):
            with when(number == 1):
                dsl.return_(step)
            number.set(successor(number))
        return -1

    library = loader.load(compile_object(dsl.assemble(collatz_steps), host_target()), ["collatz_steps"])
    steps = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(library["collatz_steps"])
    assert [steps(1), steps(27), steps(0)] == [0, 111, -1]


def test_structs_are_laid_out_as_in_c():
    ours = Struct(flag=I8, number=I32, items=Array(I64, 2), last=I8)
    assert ([ours.offset(name) for name in ours.fields], ours.size) == ([0, 4, 8, 24], 32)


@pytest.mark.parametrize("mistake", [lambda wide, narrow: wide + narrow, lambda wide, narrow: wide if wide > 0 else 0])
def test_mistakes_are_found_while_writing(mistake):
    with pytest.raises(TypeError):
        dsl.assemble(dsl.Function("wrong", I64, (I64, I32), mistake))
