"""List the devices that kernels can run on, and say how to get the others.

The first column is what `call_kernel` takes as `device`.

example:
  clearwing devices
"""

from __future__ import annotations

import argparse
import importlib
from collections.abc import Iterator
from typing import NamedTuple

from clearwing.tools.cli.arguments import add_json, print_json

_NUMBERED = ("opencl", "cuda")


class Device(NamedTuple):
    """The `description` of one that is not available says how to get it."""

    name: str
    available: bool
    description: str


def configure(parser: argparse.ArgumentParser) -> None:
    add_json(parser)


def run(options: argparse.Namespace) -> int:
    if options.json:
        print_json([device._asdict() for device in _devices()])
        return 0
    for name, available, description in _devices():
        print(f"{name:<11}{'' if available else 'not available: '}{description}")
    return 0


def _devices() -> Iterator[Device]:
    devices = importlib.import_module("clearwing.kernels.devices")  # It imports the compiler.
    missing = importlib.import_module("clearwing.runtime.devices").NoDevice
    for kind in devices.KINDS:
        try:
            for number, line in enumerate(devices.module_of(kind).describe()):
                yield Device(f"{kind}:{number}" if kind in _NUMBERED else kind, True, line)
        except missing as error:
            yield Device(kind, False, str(error))
