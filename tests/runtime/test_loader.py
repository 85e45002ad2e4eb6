import subprocess
import sys

import pytest

LINK_AMONG_HOLES = """
import ctypes, mmap, sys
import llvmlite.binding as llvm
import numpy as np
import clearwing as cw

APART, PAGE = 1 << 32, mmap.PAGESIZE
libc = ctypes.CDLL(None)
libc.mmap.restype = ctypes.c_size_t
libc.mmap.argtypes = [ctypes.c_size_t] * 2 + [ctypes.c_int] * 3 + [ctypes.c_size_t]
libc.munmap.argtypes = [ctypes.c_size_t] * 2
link = llvm.JITLibraryBuilder.link

def reserve(size):
    return libc.mmap(0, size, 0, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, 0)

def link_among_holes(*arguments):
    start = reserve(8 * APART)
    for _ in range(30_000):  # Linux hands out the highest hole first: fill those above.
        if reserve(PAGE) < start:
            break
    for hole in range(1, 7):
        libc.munmap(start + hole * APART, PAGE)
    return link(*arguments)

def total(x):
    return np.exp(x * 1.25).sum()

x, options = np.linspace(1, 2, 100), dict(strict=True, cache=False, debug=sys.argv[1] == "True")
cw.jit(lambda x: -x, **options)(x)
llvm.JITLibraryBuilder.link = link_among_holes
np.testing.assert_allclose(cw.jit(total, **options)(x), total(x), rtol=1e-13)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it relies on how Linux places mappings")
@pytest.mark.parametrize("debug", [False, True])
def test_code_links_when_the_free_pages_lie_gigabytes_apart(tmp_path, debug):
    script = tmp_path / "holes.py"
    script.write_text(LINK_AMONG_HOLES)
    run = subprocess.run([sys.executable, script, str(debug)], capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stderr
