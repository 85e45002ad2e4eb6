"""A jitted function and the disk cache. A fresh `jit` of a freshly loaded module stands for a second process."""

import runpy
import subprocess
import sys
import traceback

import numpy as np
import pytest

import clearwing as cw
from tests.oracle import check

X = np.arange(6.0)
PROGRAM = """\
import numpy as np

def helper(x):
    return x * 2

def function(x, at):
    print("at", at.max())
    return np.sort(np.unique(helper(x))[at])
"""


@pytest.fixture
def folder(tmp_path):
    with cw.options(cache=True, cache_dir=tmp_path / "cache"):
        yield tmp_path


def load(folder, name, text, **options):
    (folder / name).write_text(text)
    return cw.jit(runpy.run_path(str(folder / name))["function"], strict=True, **options)


def stages(jitted):
    return [stage.name for stage in jitted.dispatcher.variants[0].compilation.stages]


def test_an_unrelated_edit_is_a_hit_with_the_new_lines(folder):
    first = check(load(folder, "first.py", PROGRAM), X, np.array([3, 1]))
    second = check(load(folder, "second.py", "\n\n" + PROGRAM.replace("helper", "renamed")), X, np.array([3, 1]))
    assert (first.cache_info()[2:4], second.cache_info()[2:4]) == ((1, 0), (0, 1))
    assert stages(second) == ["capture", "disk cache", "load"]
    with pytest.raises(IndexError) as caught, cw.options(check=True):
        second(X, np.array([3, 7]))
    place = traceback.extract_tb(caught.tb)[-1]
    assert (place.filename, place.lineno) == (str(folder / "second.py"), 10)
    assert not any(b"first.py" in entry.read_bytes() for entry in folder.glob("cache/*/*"))


@pytest.mark.parametrize(("old", "new"), [("x * 2", "x * 3"), ('"at"', '"index"'), ("np.sort", "np.flip")])
def test_an_edit_is_never_stale(folder, old, new):
    check(load(folder, "first.py", PROGRAM), X, np.array([3, 1, 2]))
    check(load(folder, "second.py", PROGRAM.replace(old, new)), X, np.array([3, 1, 2]))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("rng.normal(1, 2)", "rng.uniform(1, 2)"),
        ("np.random.gamma(1, 2)", "np.random.uniform(1, 2)"),
        ("np.linalg.inv(square)", "np.linalg.cholesky(square)"),
        ("SCALE * x", "(SCALE + 1) * x"),
    ],
)
def test_what_compiles_to_other_code_has_another_entry(folder, old, new):
    start = "import numpy as np\nSCALE = 2\ndef function(x, square, rng):\n    return "
    for name, result in (("first.py", old), ("second.py", new)):
        check(load(folder, name, start + result), X, np.eye(3) + 1, np.random.default_rng(0))


def test_run_time_sizes_survive_the_disk(folder):
    for _ in range(2):
        jitted = load(folder, "first.py", PROGRAM)
        for size in (4, 5, 6):
            check(jitted, X[:size], np.arange(size - 1))
    assert jitted.cache_info()[2:4] == (0, 2)


@pytest.mark.parametrize("options", [{"math": "fast"}, {"cache": False}, {"debug": True}])
def test_other_options_do_not_hit(folder, options):
    check(lambda x: x + 1, X)
    assert check(lambda x: x + 1, X, **options).cache_info().disk_hits == 0


def test_a_damaged_entry_is_a_miss(folder):
    check(lambda x: x + 1, X)
    for entry in folder.glob("cache/*/*"):
        entry.write_bytes(entry.read_bytes()[:-9])
    assert [check(lambda x: x + 1, X).cache_info().disk_hits for _ in range(2)] == [0, 1]


def test_a_second_process_hits(folder, monkeypatch):
    monkeypatch.setenv("CLEARWING_CACHE", "1")
    monkeypatch.setenv("CLEARWING_CACHE_DIR", str(folder / "cache"))
    ending = (
        "import clearwing as cw\nf = cw.jit(function)\nprint(f(np.arange(6.0), np.arange(2)), f.cache_info().disk_hits)"
    )
    (folder / "script.py").write_text(PROGRAM + ending)
    printed = [subprocess.check_output([sys.executable, folder / "script.py"], text=True) for _ in range(2)]
    assert printed == ["at 1\n[0. 2.] 0\n", "at 1\n[0. 2.] 1\n"]
