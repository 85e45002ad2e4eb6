"""Measures this machine's limits, memory bandwidth and peak arithmetic, on all the cores that we may use."""

import importlib.metadata
import platform
import re
import timeit
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from clearwing.runtime.cores import usable_cores

PACKAGES = ("numpy", "llvmlite", "numba", "jax")
BEYOND_CACHES = 256 * 2**20
MATRIX_SIDE = 1536


@dataclass(frozen=True)
class Machine:
    processor: str
    cores: int
    versions: dict[str, str]
    bytes_per_second: float
    flops_per_second: float

    def least_seconds(self, traffic_bytes: float, flops: float) -> float:
        """The roofline: no program is faster than its memory traffic, or than its arithmetic."""
        return max(traffic_bytes / self.bytes_per_second, flops / self.flops_per_second)

    def __str__(self) -> str:
        versions = ", ".join(f"{name} {version}" for name, version in self.versions.items())
        limits = f"{self.bytes_per_second / 1e9:.0f} GB/s, {self.flops_per_second / 1e9:.0f} GFLOP/s in float64"
        return f"{self.cores} cores of {self.processor} ({limits}); {versions}"


def measure_machine() -> Machine:
    cores = usable_cores()
    versions = {"python": platform.python_version()} | {
        name: found.version for name in PACKAGES for found in importlib.metadata.distributions(name=name)
    }
    return Machine(_processor(), cores, versions, _bandwidth(cores), _peak_flops())


def _processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    match = cpuinfo.exists() and re.search(r"model name\s*: (.*)", cpuinfo.read_text())
    return match[1] if match else platform.machine()


def _bandwidth(cores: int) -> float:
    """Bytes read plus bytes written in a second, by one in-place sweep on each core."""
    parts = np.array_split(np.ones(BEYOND_CACHES // 8), cores)
    with ThreadPoolExecutor(cores) as pool:
        sweeps = timeit.repeat(lambda: list(pool.map(np.negative, parts, parts)), number=1, repeat=8)
    return 2 * BEYOND_CACHES / min(sweeps)


def _peak_flops() -> float:
    """The rate of a large matrix product, which BLAS runs at close to the hardware's peak."""
    a, b, out = np.ones((3, MATRIX_SIDE, MATRIX_SIDE))
    return 2 * MATRIX_SIDE**3 / min(timeit.repeat(lambda: np.matmul(a, b, out=out), number=1, repeat=5))
