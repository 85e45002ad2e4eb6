"""Pins the public interface, which may grow but never change."""

import inspect
import re
import subprocess
import sys
from dataclasses import asdict

import pytest

import clearwing as cw
from clearwing.support.options import Math, from_environment
from clearwing.tools.cli import main

PARAMETERS = {
    "jit": "fn backend math strict cache debug xla_options on_traced on_optimized",
    "options": "settings",
    "cond": "pred if_true if_false operands",
    "while_loop": "test body init",
    "fori_loop": "lo hi body init",
    "trace": "fn",
    "to_jax": "fn",
    "source_maps": "fn passes options",
    "explain": "fn passes options",
    "SourceMapDump": "source_map generated_code pass_name",
    "Pass": "name compile_fn generate_dump",
    "register_pass": "p",
    "all_passes": None,
    "filter_passes": "regex",
    "func": "fn debug cache",
    "kernel": "fn math debug cache",
    "call_kernel": "kernel space args device",
    "call_kernel_async": "kernel space args device depends_on",
    "Range": "extents",
    "NdRange": "global_shape local_shape",
    "LocalAccessor": "shape dtype",
    "PrivateArray": "shape dtype fill_zeros",
    "AtomicRef": "array index",
    "group_barrier": "group",
    "atomic_fence": "memory_order memory_scope",
    "Unsupported": "reason span advice",
    "FallbackWarning": None,
}

COMMANDS = {
    "bench": "--budget --contenders --json --timeout",
    "cache": "--json",
    "devices": "--json",
    "dump": "--output --passes",
    "explain": "--html --json --no-timing --passes",
    "export": "--output",
}

VARIABLES = {
    "THREADS": ("3", 3),
    "MATH": ("fast", Math.FAST),
    "DEBUG": ("1", True),
    "CHECK": ("1", True),
    "DISABLE": ("1", True),
    "CACHE": ("0", False),
    "CACHE_DIR": ("folder", "folder"),
    "CACHE_SIZE": ("5", 5),
}


def test_the_names():
    assert sorted(cw.__all__) == sorted(PARAMETERS)


@pytest.mark.parametrize("name", [name for name in PARAMETERS if PARAMETERS[name]])
def test_the_parameters(name):
    assert " ".join(inspect.signature(getattr(cw, name)).parameters) == PARAMETERS[name]


@pytest.mark.parametrize("command", COMMANDS)
def test_the_options_of_a_command(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    listed = capsys.readouterr().out.partition("options:")[2].partition("example")[0]
    assert set(re.findall(r"--[a-z][a-z-]+", listed)) >= set(COMMANDS[command].split())


def test_the_variables(monkeypatch):
    for name, (text, _) in VARIABLES.items():
        monkeypatch.setenv(f"CLEARWING_{name}", text)
    assert asdict(from_environment()) == {name.lower(): value for name, (_, value) in VARIABLES.items()}


def test_what_a_jitted_function_offers():
    jitted = cw.jit(abs)
    assert jitted.py_func is abs
    assert jitted.cache_info()._asdict() == dict(hits=0, misses=0, compiles=0, disk_hits=0, fallbacks=0, size=0)
    assert jitted.cache_clear() is None


def test_the_kinds_of_error():
    assert issubclass(cw.FallbackWarning, UserWarning)
    assert issubclass(cw.Unsupported, Exception)


def test_importing_and_decorating_leave_the_compiler_unloaded():
    program = "import sys, clearwing; clearwing.jit(abs); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert {"llvmlite", "egglog", "optree", "tempfile", "clearwing.ir", "clearwing.capture"}.isdisjoint(loaded)
