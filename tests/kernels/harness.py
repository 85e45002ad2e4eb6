"""Launches kernels on each device, and has every SPIR-V and PTX module checked by its makers' own tool."""

import functools
import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

import clearwing as cw
from clearwing.backends.llvm.device.ptx import Ptx, compile_ptx
from clearwing.capture.boundary import History
from clearwing.driver.pipeline import Compilation
from clearwing.kernels.devices import module_of
from clearwing.kernels.devices.compiled import capture_launch
from clearwing.kernels.devices.offload import emit_for
from clearwing.runtime.devices import NoDevice


def need(present, what):
    """What `make test` installs may be missing on a developer's machine, but not in CI."""
    if not present:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{what} is not installed")
    return present


@functools.cache
def has(kind):
    try:
        return bool(module_of(kind).describe())
    except NoDevice:
        return False


@functools.cache
def _tool(name):
    nvidia = importlib.util.find_spec("nvidia")
    wheels = [
        str(path) for root in (nvidia.submodule_search_locations if nvidia else ()) for path in Path(root).glob("*/bin")
    ]
    return shutil.which(name, path=os.pathsep.join([str(Path(sys.executable).parent), *wheels, os.environ["PATH"]]))


def _accepts(tool, code, *options):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "module").write_bytes(code)
        command = [need(_tool(tool), tool), *options, "module"]
        finished = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout + finished.stderr


def validate(kernel, device):
    for variant in kernel.launcher(device).variants if device in ("opencl", "cuda") else ():
        if device == "opencl":
            _accepts("spirv-val", variant.runner.code)
        else:
            _accepts("ptxas", variant.runner.code, "-arch=sm_90")


def ptx_of(kernel, space, *args):
    """The PTX of a launch, which needs no GPU."""
    compilation = Compilation(kernel.settings, kernel.settings.options())
    capture_launch(compilation, kernel, (space, *args), "cuda", History())
    text = compile_ptx(emit_for(Ptx(), compilation).text)
    _accepts("ptxas", text.encode(), "-arch=sm_90")
    return text


def launch(kernel, space, *args, device):
    """Without a GPU, a test for CUDA ends once `ptxas` has accepted the code."""
    if device == "cuda" and not has("cuda"):
        ptx_of(kernel, space, *args)
        pytest.skip("ptxas accepts the kernel, and there is no GPU to run it on")
    if device == "opencl":
        need(has("opencl"), "an OpenCL runtime")
    try:
        cw.call_kernel(kernel, space, *args, device=device)
    finally:
        validate(kernel, device)


def assert_like_the_simulator(kernel, space, *args, device):
    copies = [argument.copy() if isinstance(argument, np.ndarray) else argument for argument in args]
    launch(kernel, space, *args, device=device)
    cw.call_kernel(kernel, space, *copies, device="simulator")
    for found, expected in zip(args, copies):
        if isinstance(found, np.ndarray):
            np.testing.assert_array_equal(found, expected, strict=True)


compiled = pytest.mark.parametrize("device", ["cpu", "opencl", "cuda"])
everywhere = pytest.mark.parametrize("device", ["cpu", "simulator", "opencl", "cuda"])
