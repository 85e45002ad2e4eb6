import json
import pkgutil

import pytest

from clearwing.tools.cli import commands, main

SCRIPT = """
import sys
import numpy as np

def scale(x, factor):
    x *= factor
    return x + 1

def broken(x):
    return x[99]

print("the script's own output")
scale(np.arange(float(sys.argv[1])), 2.0)
broken(np.zeros(3))
"""


@pytest.fixture(autouse=True)
def script(tmp_path, monkeypatch):
    (tmp_path / "model.py").write_text(SCRIPT)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("command", [[], *([entry.name] for entry in pkgutil.iter_modules(commands.__path__))])
def test_help_shows_an_example(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([*command, "--help"])
    assert " ".join(["  clearwing", *command]) in capsys.readouterr().out.partition("example")[2]


def test_version(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out.startswith("clearwing ")


@pytest.mark.parametrize("words", [[], ["nonsense"], ["bench"], ["bench", "model.py:scale", "--budget", "-1"]])
def test_a_malformed_command_exits_with_2(words):
    with pytest.raises(SystemExit, match="2"):
        main(words)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["model.py"], "expected script.py:function"),
        (["absent.py:f"], "no such script"),
        (["model.py:scale", "--contenders", "fortran"], "choose from numpy, clearwing"),
        (["model.py:scale"], "model.py:13: IndexError"),
    ],
)
def test_a_mistake_gets_one_line(words, message, capsys):
    assert main(["bench", *words]) == 2
    errors = capsys.readouterr().err
    assert message in errors.splitlines()[-1]
    assert "Traceback" not in errors


def test_a_bad_variable_gets_one_line(monkeypatch, capsys):
    monkeypatch.setenv("CLEARWING_MATH", "quick")
    assert main(["cache"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "CLEARWING_MATH='quick' is not allowed: it must be 'exact', 'default' or 'fast'" in line


def test_devices_as_json(capsys):
    assert main(["devices", "--json"]) == 0
    cpu, simulator, *others = json.loads(capsys.readouterr().out)
    assert (cpu["name"], cpu["available"], simulator["name"]) == ("cpu", True, "simulator")
    assert {device["name"].partition(":")[0] for device in others} == {"opencl", "cuda"}


def test_bench_takes_its_arguments_from_the_script(capsys):
    assert main(["bench", "model.py:scale", "--contenders", "clearwing", "--json", "--", "101"]) == 0
    figures = json.loads(capsys.readouterr().out)
    assert {name: each["status"] for name, each in figures.items()} == {"numpy": "right", "clearwing": "right"}
    assert figures["clearwing"]["traffic_bytes"] == 3 * 101 * 8


def test_bench_fails_when_it_could_not_measure(capsys):
    assert main(["bench", "model.py:scale", "--contenders", "numpy", "--timeout", "0.001", "--", "5"]) == 1
    assert "timed out" in capsys.readouterr().out
