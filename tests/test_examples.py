"""The examples run as they are written: those in `examples/`, and those of the README and the manual."""

import re
import shlex
import shutil
import subprocess
import sys
from itertools import dropwhile
from pathlib import Path

import pytest

from clearwing.tools.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
COMMANDS = re.findall(r"^clearwing ([^#\n]+)", "".join(page.read_text() for page in PAGES), re.MULTILINE)


def program_of(page):
    """A page's Python blocks in order. Any before the first that imports Clearwing are fragments."""
    blocks = re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
    return "\n\n".join(dropwhile(lambda block: "import clearwing" not in block, blocks))


def run(script, folder):
    finished = subprocess.run([sys.executable, script], cwd=folder, capture_output=True, text=True, check=False)
    assert finished.returncode == 0, finished.stderr
    assert "FallbackWarning" not in finished.stderr
    return finished.stdout


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_an_example_program(script, tmp_path):
    run(script, tmp_path)


@pytest.mark.parametrize("page", list(filter(program_of, PAGES)), ids=lambda path: path.name)
def test_the_examples_of_a_page(page, tmp_path):
    (tmp_path / "page.py").write_text(program_of(page))
    printed = run("page.py", tmp_path)
    for output in re.findall(r"It prints:\n\n```\w*\n(.*?)```", page.read_text(), re.DOTALL):
        assert output in printed


@pytest.mark.parametrize("command", [command for command in COMMANDS if not command.startswith("bench")])
def test_a_command_of_a_page(command, tmp_path, monkeypatch):
    """`bench` takes a process for each contender, and `.ci/try-wheel` runs it."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    assert main(shlex.split(command)) == 0
