"""The passes of a kernel, and the loops that they show."""

import json

import numpy as np
import pytest

import clearwing as cw
from benchmarks.kernels import CASES


@cw.kernel
def wave(item, out, x):
    i = item.get_id(0)
    out[i] = np.sqrt(x[i])


def test_ptx_maps_to_the_kernels_lines():
    x = np.ones(8)
    (dump,) = cw.source_maps(wave, passes="ptx")(cw.Range(8), x.copy(), x)
    source_map = json.loads(dump.source_map.to_json())
    lines = dump.generated_code.splitlines()
    at = next(number for number, line in enumerate(lines) if "sqrt.rn.f64" in line)
    assert ".entry cw_wave" in dump.generated_code and source_map["sources"][0].endswith("test_source_maps.py")
    assert source_map["mappings"].split(";")[at]


def test_the_default_pattern_takes_the_passes_that_apply():
    dumps = cw.source_maps(wave)(cw.Range(8), np.ones(8), np.ones(8))
    assert (
        " ".join(dump.pass_name for dump in dumps)
        == "ir:traced ir:optimized ir:loops llvm:original llvm:optimized asm ptx"
    )
    with pytest.raises(cw.Unsupported, match="only a kernel"):
        cw.source_maps(lambda x: x + 1, passes="ptx")(np.ones(8))


@pytest.mark.parametrize("name", [name for name in CASES if name != "histogram"])
def test_work_items_become_lanes_with_no_checks_and_no_gathers(name):
    made = CASES[name].make(np.random.default_rng(0), 256, 64)
    loops, llvm = cw.source_maps(CASES[name].kernel, passes="ir:loops|llvm:original")(made.space, *made.args)
    assert "in lanes(" in loops.generated_code
    assert "raise" not in loops.generated_code and "masked.gather" not in llvm.generated_code
