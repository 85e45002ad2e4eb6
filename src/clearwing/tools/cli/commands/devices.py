"""List the devices that kernels can run on, and say how to get the others.

The first column is what `call_kernel` takes as `device`.

example:
  clearwing devices
"""

from __future__ import annotations

import argparse
import importlib

_NUMBERED = ("opencl", "cuda")


def configure(parser: argparse.ArgumentParser) -> None:
    """It has no options."""


def run(options: argparse.Namespace) -> int:
    devices = importlib.import_module("clearwing.kernels.devices")  # It imports the compiler, as no other command need.
    missing = importlib.import_module("clearwing.runtime.devices").NoDevice
    for kind in devices.KINDS:
        try:
            lines = devices.module_of(kind).describe()
        except missing as error:
            print(f"{kind:<11}not available: {error}")
            continue
        for number, line in enumerate(lines):
            print(f"{f'{kind}:{number}' if kind in _NUMBERED else kind:<11}{line}")
    return 0
