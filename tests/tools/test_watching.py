"""The commands `explain`, `dump` and `cache`."""

import json
from pathlib import Path

import numpy as np
import pytest

import clearwing as cw
from clearwing.driver.jit import WATCHERS
from clearwing.tools.cli import main

SCRIPT = """
import sys
import numpy as np
import clearwing as cw

@cw.jit
def advance(x, rng):
    x += rng.random(len(x))

@cw.jit
def unused(x):
    return x

rng = np.random.default_rng(0)
for size in (3, 700, 5):
    x = np.zeros(size)
    advance(x, rng)
assert (x == np.random.default_rng(0).random(708)[-5:]).all()
print("from the script", cw.jit(lambda x: x / 3)(x).size, cw.jit(lambda x: x - 1)(x).size)
if sys.argv[1:]:
    raise RuntimeError(sys.argv[1])
"""


@pytest.fixture(autouse=True)
def script(tmp_path, monkeypatch):
    (tmp_path / "model.py").write_text(SCRIPT)
    monkeypatch.chdir(tmp_path)
    yield
    assert not WATCHERS


def test_explain_reports_on_the_largest_call_of_each_function(capsys):
    assert main(["explain", "model.py", "--html", "pages", "--passes", "ir"]) == 0
    out, err = capsys.readouterr()
    assert err == "from the script 5 5\n"
    assert out.startswith("advance(x: float64[700], rng: Generator)") and "unused" not in out
    assert out.count("<lambda>(x: float64[5])") == 2 and "It was compiled again, since" in out
    assert sorted(path.name for path in Path("pages").iterdir()) == ["advance.html", "lambda-2.html", "lambda.html"]


def test_a_script_that_fails_is_still_explained(capsys):
    assert main(["explain", "model.py", "--no-timing", "--", "oops"]) == 1
    out, err = capsys.readouterr()
    assert "RuntimeError: oops" in err and "clearwing/tools" not in err and out.count("not measured") == 3


def test_explain_gives_json_and_fails_for_a_fallback(capsys):
    Path("model.py").write_text(f"{SCRIPT}\ncw.jit(lambda x: eval('x'))(x)")
    with pytest.warns(cw.FallbackWarning):
        assert main(["explain", "model.py", "--json"]) == 1
    advance, _, _, refused = json.loads(capsys.readouterr().out)
    assert (
        advance["fallback"] is None and advance["seconds"] > 0 and "model.py:23: cannot compile" in refused["fallback"]
    )
    assert sum(line["share"] for line in advance["lines"]) == pytest.approx(1, abs=0.1)
    assert any("host call: random" in line["remarks"] for line in advance["lines"])


def test_dump_writes_code_and_maps(capsys):
    assert main(["dump", "model.py", "--passes", "numpy|llvm:o|asm"]) == 0
    written = [path for path in capsys.readouterr().out.split() if "/lambda/" in path]
    assert written == [
        f"dumps/lambda/{name}" for name in ("numpy.py", "llvm-original.ll", "llvm-optimized.ll", "asm.s")
    ]
    assert "x / 3" in Path(written[0]).read_text()
    data = json.loads(Path(f"{written[-1]}.map").read_text())
    assert (data["file"], data["sourcesContent"]) == ("asm.s", [SCRIPT])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["explain", "absent.py"], "no such script: absent.py"),
        (["dump", "empty.py"], "calls no jitted function"),
        (["dump", "empty.py", "--passes", "nothing"], "the passes are ir:traced"),
    ],
)
def test_mistakes_get_one_line(words, message, capsys):
    Path("empty.py").touch()
    assert main(words) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_nothing_can_be_explained_while_compiling_is_off(monkeypatch, capsys):
    monkeypatch.setenv("CLEARWING_DISABLE", "1")
    assert main(["explain", "model.py"]) == 2
    assert "CLEARWING_DISABLE is set" in capsys.readouterr().err


def test_cache_shows_and_clears(tmp_path, capsys):
    with cw.options(cache=True, cache_dir=tmp_path / "cache"):
        cw.jit(lambda x: x + 1, strict=True)(np.ones(3))
        count = len(list((tmp_path / "cache/code").iterdir()))
        assert main(["cache"]) == 0 and f"entries: {count}\n" in capsys.readouterr().out and count
        assert main(["cache", "--json"]) == 0 and json.loads(capsys.readouterr().out)["entries"] == count
        assert main(["cache", "clear"]) == 0 and f"removed: {count}\nentries: 0\n" in capsys.readouterr().out
    assert not list((tmp_path / "cache/code").iterdir())
