"""The attributes by which a library finds the namespace and the device of an array."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from clearwing.array.checks import check
from clearwing.array.registry import implements, method
from clearwing.array.trace import Trace, current_trace

VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")


class StandardTrace(Trace):
    """Under such a trace, code runs for real and needs this namespace. Interpreted code gets NumPy, as it expects."""


@implements(method("__array_namespace__"))
def array_namespace(array: Any, /, *, api_version: str | None = None) -> Any:
    check(
        api_version in (None, *VERSIONS),
        ValueError,
        f"Version {api_version!r} of the Array API standard is not supported.",
    )
    return sys.modules[__package__] if isinstance(current_trace(), StandardTrace) else np


@implements(method("device"))
def device(array: Any) -> str:
    return "cpu"


@implements(method("to_device"))
def to_device(array: Any, device: Any, /, *, stream: Any = None) -> Any:
    check(device == "cpu" and stream is None, ValueError, "Unsupported device or stream. Only 'cpu' is accepted.")
    return array
