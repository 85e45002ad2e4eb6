"""How much of each stage is mapped, over all the benchmark programs."""

import re

import numpy as np
import pytest

import clearwing as cw
from benchmarks.workloads import WORKLOADS

COMPUTES = {
    "ir:traced": r"\s+(?!return)\S",
    "ir:optimized": r"\s+(?!return)\S",
    "ir:loops": r"\s+(?!return|release|\w+: \w+\[)\S",
    "numpy": r'\s+(?!"""|else:|pass|return [\w, ]+$|[\w, ]+ = [\w, ]+$)\S',
    "hlo:stable-hlo": r'.*"stablehlo\.(?!return|constant)',
    # What is left declares stack slots, or takes the arguments from the frame.
    "llvm:original": r"\s+(?!store|call void @llvm\.lifetime|(%\w+ = )?(alloca|load|getelementptr))\S",
}
HLO_INSTRUCTION = r"\s+(ROOT )?%\S+ = (?!.* (parameter|tuple)\()"


def innermost_loops(lines):
    """The instructions between a label and a jump back to it, with no other such loop among them."""
    labels = {text[:-1]: number for number, (text, _) in enumerate(lines) if re.fullmatch(r"\.?LBB\w+:", text)}
    jumps = ((labels.get((text.split() or [""])[-1], end), end) for end, (text, _) in enumerate(lines))
    loops = [(start, end) for start, end in jumps if start < end]
    inner = [a for a in loops if not any(a != b and a[0] <= b[0] and b[1] <= a[1] for b in loops)]
    return [line for start, end in inner for line in lines[start : end + 1] if re.match(r"\s+[a-z]", line.text)]


def mapped_share(lines):
    return sum(bool(line.spans) for line in lines) / len(lines) if lines else 1


@pytest.mark.parametrize("name", WORKLOADS)
def test_every_stage_is_mapped(name):
    function, make_args = WORKLOADS[name]
    arguments = make_args(np.random.default_rng(0), scale=1e-3)
    lines = {dump.pass_name: dump.lines for dump in cw.source_maps(function)(*arguments)}
    main = [line.text.partition("(")[0] for line in lines["numpy"]].index(f"def {function.__name__}")
    lines["numpy"] = lines["numpy"][main:]
    for stage, pattern in COMPUTES.items():
        assert [text for text, spans in lines[stage] if re.match(pattern, text) and not spans] == [], stage
    assert mapped_share([line for line in lines["hlo:optimized"] if re.match(HLO_INSTRUCTION, line.text)]) >= 0.95
    assert mapped_share(innermost_loops(lines["asm"])) >= 0.95
