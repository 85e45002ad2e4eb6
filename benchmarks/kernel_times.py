"""Time the seven kernels on each device, beside the same kernels in OpenCL C or CUDA C.

examples:
  python -m benchmarks.kernel_times            # cpu and opencl, beside OpenCL C on the same OpenCL device
  python -m benchmarks.kernel_times --cuda     # cuda, beside CUDA C; needs CuPy
"""

import argparse
import math
import re
import statistics
import time
import warnings

import numpy as np

import clearwing as cw
from benchmarks.kernels import BINS, CASES, OPENCL_C, TILE
from clearwing.runtime.devices import opencl

GROUP = 256
SOURCE = f"#define TILE {TILE}\n#define BINS {BINS}\n{OPENCL_C}"
AS_CUDA = """
#define kernel extern "C" __global__
#define global
#define uchar unsigned char
#define atomic_add atomicAdd
#define barrier(flags) __syncthreads()
#define get_local_id(d) ((long)(d ? threadIdx.y : threadIdx.x))
#define get_local_size(d) ((long)(d ? blockDim.y : blockDim.x))
#define get_group_id(d) ((long)(d ? blockIdx.y : blockIdx.x))
#define get_global_id(d) (get_group_id(d) * get_local_size(d) + get_local_id(d))
#define get_global_size(d) ((long)gridDim.x * blockDim.x)
"""


def geometry(space):
    """The global and local sizes, fastest dimension first."""
    if isinstance(space, cw.Range):
        return space.shape[::-1], None
    return space.global_shape[::-1], space.local_shape[::-1]


def is_local(argument):
    return isinstance(argument, cw.LocalAccessor)


def on_opencl(name, launch, size):
    """For each contender, what runs the kernel and what fetches its output. Arrays stay on the device."""
    import pyopencl as cl
    import pyopencl.array

    queue, kernel = opencl.numbered(0).queue, CASES[name].kernel
    with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
        reference = cl.Kernel(cl.Program(queue.context, SOURCE).build(cache_dir=False), name)
    own = [launch.args[0].copy(), *launch.args[1:]]
    ours, theirs = ([a if is_local(a) else cl.array.to_device(queue, a) for a in launch.args] for _ in range(2))
    buffers = [cl.LocalMemory(math.prod(a.shape) * a.dtype.itemsize) if is_local(a) else a.data for a in theirs]
    return {
        "OpenCL C": (lambda: reference(queue, *geometry(launch.space), *buffers, np.int64(size)).wait(), theirs[0].get),
        "cpu": (lambda: cw.call_kernel(kernel, launch.space, *own), own[0].copy),
        "opencl": (lambda: cw.call_kernel(kernel, launch.space, *ours, device="opencl"), ours[0].get),
    }


def on_cuda(name, launch, size):
    import cupy

    def with_shared_arrays(header):
        shared = "".join(
            f"__shared__ {kind} {array}[{GROUP}];" for kind, array in re.findall(r"local (\w+) \*(\w+)", header[0])
        )
        return re.sub(r"local \w+ \*\w+,\s*", "", header[0]) + shared

    source = re.sub(r"kernel void [^{]*\{", with_shared_arrays, SOURCE).replace("\nfloat ", "\n__device__ float ")
    reference = cupy.RawKernel(AS_CUDA + source, name)
    ours, theirs = ([a if is_local(a) else cupy.asarray(a) for a in launch.args] for _ in range(2))
    whole, block = geometry(launch.space)
    block = block or (GROUP, 1)[: len(whole)]
    grid = tuple(extent // part for extent, part in zip(whole, block))

    def run_reference():
        reference(grid, block, (*(a for a in theirs if not is_local(a)), np.int64(size)))
        cupy.cuda.Device().synchronize()

    return {
        "CUDA C": (run_reference, theirs[0].get),
        "cuda": (lambda: cw.call_kernel(CASES[name].kernel, launch.space, *ours, device="cuda"), ours[0].get),
    }


def best_time(run, budget):
    """The pause lets the threads of the last contender's pool stop spinning."""
    time.sleep(budget / 4)
    times, end = [], time.perf_counter() + budget
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return min(times)


def measure(name, size, contenders_for, budget):
    launch = CASES[name].make(np.random.default_rng(0), size, GROUP)
    contenders, expected = contenders_for(name, launch, size), launch.expected()
    for label, (run, output) in contenders.items():
        run()
        np.testing.assert_allclose(output(), expected, rtol=1e-3, atol=1e-4, err_msg=f"{name} on {label}")
    return {label: best_time(run, budget) for label, (run, _) in contenders.items()}


def overheads(device):
    """The seconds that a small kernel takes to compile, with the compiler loaded, and to launch on host arrays."""
    x, space, kernel = np.ones(64, np.float32), cw.Range(64), cw.kernel(CASES["vector_add"].kernel.py_func, cache=False)
    start = time.perf_counter()
    cw.call_kernel(kernel, space, x.copy(), x, x, device=device)
    compiling, out = time.perf_counter() - start, x.copy()
    return compiling, best_time(lambda: cw.call_kernel(kernel, space, out, x, x, device=device), 0.1)


def main(argv=None):
    summary, _, examples = __doc__.partition("\n\n")
    parser = argparse.ArgumentParser(
        "python -m benchmarks.kernel_times",
        description=summary,
        epilog=examples,
        formatter_class=argparse.RawTextHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="KERNEL", help=", ".join(CASES))
    parser.add_argument("--cuda", action="store_true", help="use the GPU, with larger sizes")
    parser.add_argument("--budget", type=float, default=0.3, help="seconds of timing for each figure")
    options = parser.parse_args(argv)
    if unknown := set(options.names) - CASES.keys():
        parser.error(f"no such kernel: {', '.join(unknown)}")
    sizes = {name: CASES[name].sizes[1 + options.cuda] for name in options.names or CASES}
    rows = {
        name: measure(name, size, on_cuda if options.cuda else on_opencl, options.budget)
        for name, size in sizes.items()
    }
    reference, *devices = next(iter(rows.values()))
    print(f"| Kernel | Size | {reference}, ms |", *(f"`{device}`, ms | Ratio |" for device in devices))
    print("| --- |" + " ---: |" * (2 + 2 * len(devices)))
    for name, row in rows.items():
        cells = (f"{row[device] * 1e3:.2f} | {row[device] / row[reference]:.2f} |" for device in devices)
        print(f"| `{name}` | {sizes[name]:,} | {row[reference] * 1e3:.2f} |", *cells)
    means = (statistics.geometric_mean(row[device] / row[reference] for row in rows.values()) for device in devices)
    print("| Geometric mean | | |", *(f"| {mean:.2f} |" for mean in means), end="\n\n")
    for device in devices:
        compiling, launching = overheads(device)
        print(f"{device}: a small kernel compiles in {compiling:.2f} s and launches in {launching * 1e6:.1f} µs")


if __name__ == "__main__":
    main()
