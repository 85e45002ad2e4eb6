"""The assembler writes IR that LLVM accepts and that means what its methods say."""

import ctypes

import llvmlite.binding as llvm
import numpy as np
import pytest

from clearwing.backends.llvm.assembler import POINTER, Module, constant, constant_vector
from clearwing.backends.llvm.elementwise import emit_primitive
from clearwing.backends.llvm.target import Target, assembly, compile_object, host_target, optimized_ir
from clearwing.ir.elementwise import PRIMITIVES
from clearwing.ir.types import FLOAT64, INT64
from clearwing.support.errors import InvalidIR
from tests.backends.llvm.harness import call


def alternating_sum():
    """The sum of `table[i] * lanes`, with odd entries negated, over `range(n)`."""
    module = Module(host_target())
    f = module.define("alternate", FLOAT64, [INT64])
    table, total = module.data(np.array([1.0, 10.0, 100.0]).tobytes()), f.alloca(FLOAT64, 2)
    f.store(total, constant(0, FLOAT64, 2))
    with f.counted_loop(constant(0), f.parameters[0]) as index:
        entry = f.splat(f.load(f.offset(table, index, FLOAT64), FLOAT64), 2)
        odd = f.compare("ne", f.binary("and", index, constant(1)), constant(0))
        [weights] = f.choose(
            odd, lambda: [constant_vector([-1, -2], FLOAT64)], lambda: [constant_vector([1, 2], FLOAT64)]
        )
        f.store(total, f.intrinsic("fma", entry, weights, f.load(total, FLOAT64, 2)))
    f.ret(f.extract(f.load(total, FLOAT64, 2), 1))
    return module


@pytest.mark.parametrize(("count", "expected"), [(0, 0), (3, 182)])
def test_loops_branches_data_and_lanes(count, expected):
    assert call(alternating_sum(), "alternate", ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_int64), count) == expected


def test_stack_slots_become_registers():
    text = str(alternating_sum())
    assert "alloca" in text
    assert "alloca" not in optimized_ir(text, host_target())


def test_constants_wrap_and_round():
    assert constant(-1, np.dtype("u1")).constant == 255
    assert constant(255, np.dtype("i1")).constant == -1
    assert constant(0.1, np.dtype("f2")).constant == float(np.float16(0.1))


def test_instructions_carry_the_current_location():
    f = Module(host_target()).define("located", INT64, [INT64])
    f.location = "!7"
    f.ret(f.binary("add", f.parameters[0], constant(1)))
    assert str(f).count(", !dbg !7") == 2


@pytest.mark.parametrize("body", ["nonsense", "%a = add i64 %a, 1\nret void"])
def test_a_malformed_module_is_an_exception(body):
    with pytest.raises(InvalidIR):
        compile_object(f"define void @bad() {{\n{body}\n}}", host_target())


def test_real_math_compiles_for_a_gpu_with_no_library():
    module = Module(Target("nvptx64-nvidia-cuda", "sm_90"))
    for name, row in PRIMITIVES.items():
        if "f" in row.kinds and row.cost >= 20:
            f = module.define(f"test_{name}", FLOAT64, [FLOAT64] * row.arity)
            f.ret(emit_primitive(f, name, f.parameters))
    ptx = assembly(str(module), module.target)
    assert "fma.rn.f64" in ptx
    assert ".extern" not in ptx


def test_a_slot_may_be_filled_from_its_end():
    module, number = Module(host_target()), np.dtype("i4")
    f = module.define("f", None, [POINTER, POINTER])
    (first, second), slot = f.parameters, f.alloca(number, count=8, align=32)
    f.store(f.offset(slot, 4, number), f.load(first, number, 4))
    f.store(slot, f.load(second, number, 4))
    f.store(first, f.load(slot, number, 8))
    f.ret()
    llvm.parse_assembly(optimized_ir(str(module), host_target())).verify()
