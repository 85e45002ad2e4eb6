import os
import re
from pathlib import Path

import jax
import numpy as np
import pytest

import clearwing as cw
from clearwing.driver import backends
from clearwing.tools.sourcemaps import registry

X = np.arange(64.0)
NAMES = (
    "ir:traced ir:optimized ir:loops numpy llvm:original llvm:optimized asm hlo:stable-hlo hlo:original hlo:optimized"
)


def halve(x):
    return x / 3 + 1


def noisy(x):
    print(x)


@pytest.fixture(autouse=True)
def own_passes_only(monkeypatch):
    passes = dict(registry._registry())
    monkeypatch.setattr(registry, "_registry", lambda: passes)


def names(items):
    return [getattr(item, "name", None) or item.pass_name for item in items]


def test_the_names_and_patterns():
    assert names(cw.all_passes())[:10] == NAMES.split()
    assert names(cw.filter_passes("llvm|.*:traced")) == ["ir:traced", "llvm:original", "llvm:optimized"]
    with pytest.raises(ValueError, match="no pass matches 'spirv': the passes are ir:traced, ir:optimized"):
        cw.source_maps(halve, "spirv")
    with pytest.raises(ValueError, match="not a regular expression"):
        cw.filter_passes("(")
    with pytest.raises(ValueError, match="'asm' already"):
        cw.register_pass(cw.Pass("asm", print, print))


def test_passes_share_one_compile():
    seen = []
    dumps = cw.source_maps(halve, on_traced=seen.append, on_optimized=seen.append)(X)
    assert names(dumps) == NAMES.split() and len(seen) == 2


@pytest.mark.parametrize("fails", [False, True])
def test_a_registered_pass_gets_a_folder_that_is_cleaned_up(fails):
    folders = []

    def compile_fn(work_dir, fn, args, kwargs, **options):
        folders.append(work_dir)
        (work_dir / "dump.txt").write_text(f"{fn.__name__} {args} {kwargs} {options}")
        return work_dir / ("missing" if fails else "dump.txt")

    for name in ("mine:a", "mine:b"):
        cw.register_pass(
            cw.Pass(name, compile_fn, lambda path, **_: cw.SourceMapDump.of_lines("", [(path.read_text(), ())]))
        )
    mapper = cw.source_maps(halve, "mine", math="fast")
    if fails:
        with pytest.raises(FileNotFoundError):
            mapper(1)
    else:
        assert [dump.generated_code for dump in mapper(1, y=2)] == ["halve (1,) {'y': 2} {'math': 'fast'}\n"] * 2
    assert len(folders) == 1 and not folders[0].exists()


def test_the_manuals_pass():
    manual = (Path(__file__).parents[3] / "docs/source-maps.md").read_text(encoding="utf-8")
    (example,) = (code for code in re.findall(r"```python\n(.*?)```", manual, re.DOTALL) if "register_pass" in code)
    assert len([line for line in example.splitlines() if line]) <= 10
    exec(example, {"cw": cw})
    (dump,) = cw.source_maps(halve, "divisions")(X)
    assert dump.lines and all("div" in text and spans[0].function == "halve" for text, spans in dump.lines)


def test_options_apply_to_one_call(tmp_path):
    jitted, before = cw.jit(halve, math="exact"), (dict(os.environ), dict(jax.config.values))
    assert "reassoc" in cw.source_maps(jitted, "llvm:original", math="fast")(X)[0].generated_code
    assert "reassoc" not in cw.source_maps(jitted, "llvm:original")(X)[0].generated_code
    cw.source_maps(jitted, "hlo:optimized", xla_options={"xla_dump_to": str(tmp_path)})(X)
    dumped = set(tmp_path.iterdir())
    with pytest.raises(ValueError, match="xla_no_such_flag"):
        cw.source_maps(jitted, "hlo:optimized", xla_options={"xla_no_such_flag": True})(X)
    cw.source_maps(jitted, "hlo:optimized")(X[:5])
    assert dumped and set(tmp_path.iterdir()) == dumped
    assert (dict(os.environ), dict(jax.config.values)) == before
    with pytest.raises(TypeError, match="unknown option 'maths'"):
        cw.source_maps(halve, maths="fast")(X)


def test_a_missing_extra_is_skipped_unless_named(monkeypatch):
    monkeypatch.setitem(backends.BACKENDS, "xla", backends.Backend("absent", "xla", ("absent_package",)))
    assert names(cw.source_maps(halve)(X)) == NAMES.split()[:7]
    with pytest.raises(ImportError, match=re.escape("pip install 'clearwing[xla]'")):
        cw.source_maps(halve, "hlo:original")(X)


def test_a_pass_that_does_not_apply_is_skipped_unless_named():
    assert names(cw.source_maps(noisy)(X)) == NAMES.split()[:7]
    with pytest.raises(cw.Unsupported, match=r"test_registry\.py:\d+: cannot compile `noisy`"):
        cw.source_maps(noisy, "hlo")(X)


def test_errors_are_those_of_the_call():
    with pytest.raises(ValueError, match="broadcast"):
        cw.source_maps(lambda a, b: a + b)(X, X[:3])
    with pytest.raises(TypeError, match="expected a function"):
        cw.source_maps(3)(X)
