"""Launches: bad ones, warm ones, asynchronous ones, and those on arrays that are on a device."""

import ctypes
import threading
from types import SimpleNamespace

import numpy as np
import pytest

import clearwing as cw
from clearwing.runtime.devices import cuda, opencl
from clearwing.runtime.devices.arrays import cuda_array, from_dlpack
from clearwing.tools.cli import main
from tests.kernels.harness import everywhere, has, launch, need, validate


def _scale(item, out, x, factor):
    out[item.get_id(0)] = x[item.get_id(0)] * factor


scale = cw.kernel(_scale)


@cw.kernel
def mark(item, out):
    out[item.get_global_id(0)] = 1


@pytest.fixture
def opencl_device():
    need(has("opencl"), "an OpenCL runtime")
    return opencl.numbered(0)


@everywhere
@pytest.mark.parametrize(
    ("space", "message"),
    [
        (cw.NdRange(10, 4), "does not divide"),
        (cw.NdRange(8, 0), "does not divide"),
        (cw.NdRange(8, (2, 2)), "number of dimensions"),
        (cw.NdRange(1 << 16, 1 << 16), "exceeds"),
    ],
)
def test_a_bad_local_size(space, message, device):
    if device == "cuda" and not has("cuda"):
        pytest.skip("there is no GPU")
    out = np.zeros(1 << 16)
    launch(mark, cw.NdRange(8, 4), np.zeros(8), device=device)
    with pytest.raises(ValueError, match=message):
        cw.call_kernel(mark, space, out, device=device)
    assert not out.any()


def allocates(item, out):
    out[0] = 1
    out[1] = np.zeros(4).sum()


def prints(item, out):
    out[0] = 1
    print(item.get_id(0))


def returns(item, out):
    out[0] = 1
    return out[0]


def waits(item, out):
    out[0] = 1
    cw.group_barrier(item)


def looks_beyond(item, out):
    out[0] = 1
    out[item.get_id(1)] = 1


def sizes_by_data(item, out):
    out[0] = 1
    cw.PrivateArray(int(out[1]), float)


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (allocates, cw.Unsupported, r"test_launch.py:\d+: .*allocates an array(.|\n)*np.zeros\(4\)"),
        (prints, cw.Unsupported, "`print` needs a host call"),
        (returns, cw.Unsupported, "returns a value"),
        (waits, TypeError, "takes `item.get_group"),
        (looks_beyond, IndexError, "no dimension 1"),
        (sizes_by_data, cw.Unsupported, "known only at run time"),
    ],
)
def test_what_a_kernel_cannot_do_shows_before_any_write(function, error, message):
    out = np.zeros(4)
    with pytest.raises(error, match=message):
        cw.call_kernel(cw.kernel(function), cw.Range(4), out)
    assert not out.any()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: cw.call_kernel(scale, cw.Range(4), x, x, 2, device="tpu"), ValueError, "no device 'tpu'"),
        (lambda x: cw.call_kernel(scale, cw.Range(4), x, x, 2, device="opencl:99"), RuntimeError, "no device|OpenCL"),
        (lambda x: cw.call_kernel(scale, cw.Range(4), x, x, 2, device="cuda:99"), RuntimeError, "no device|CUDA"),
        (lambda x: cw.call_kernel(scale, 4, x, x, 2), TypeError, "`Range` or an `NdRange`"),
        (lambda x: cw.call_kernel(_scale, cw.Range(4), x, x, 2), TypeError, "is not a kernel"),
        (lambda x: cw.call_kernel(scale, cw.Range(4), x, x), TypeError, "factor"),
        (lambda x: cw.call_kernel(scale, cw.Range(4), np.broadcast_to(x, 4), x, 2), ValueError, "read-only"),
        (lambda x: cw.call_kernel(scale, cw.Range(4), x, cw.LocalAccessor(4, float), 2), TypeError, "NdRange"),
        (lambda x: scale(x), TypeError, "launch it with"),
        (lambda x: cw.Range(1, 2, 3, 4), ValueError, "one to three"),
        (lambda x: cw.Range(-1), ValueError, "extents"),
        (lambda x: cw.Range(2.5), TypeError, "integers"),
        (lambda x: cw.AtomicRef(x, 0), RuntimeError, "only in a kernel"),
    ],
)
def test_mistakes_in_the_call(call, error, message):
    x = np.ones(4)
    with pytest.raises(error, match=message):
        call(x)
    assert (x == 1).all()


def test_a_device_without_float64(opencl_device, monkeypatch):
    monkeypatch.setattr(opencl_device, "extensions", [])
    kernel, x = cw.kernel(_scale), np.ones(4, np.float32)
    launch(kernel, cw.Range(4), x, x, np.float32(2), device="opencl")
    with pytest.raises(cw.Unsupported, match=r"uses float64, which the OpenCL device .* does not have"):
        launch(kernel, cw.Range(4), x, np.ones(4), 3, device="opencl")
    assert (x == 2).all()


def test_warm_launches_are_native_and_follow_their_arguments():
    kernel = cw.kernel(_scale)
    for n in (0, 1, 5, 300, 301, 70, 100_000, 33):
        x, out = np.arange(n + 3.0), np.zeros(n + 3)
        cw.call_kernel(kernel, cw.Range(n), out, x, n / 2)
        np.testing.assert_array_equal(out, [*x[:n] * (n / 2), 0, 0, 0])
    assert type(kernel.entries["cpu"]) is type(len)
    assert kernel.cache_info().compiles <= 4 and kernel.cache_info().hits >= 3
    with pytest.raises(IndexError, match="index 36 is out of bounds"):
        cw.call_kernel(kernel, cw.Range(37), out, x, 1.0)


def test_a_kernel_loads_from_the_disk_cache(tmp_path):
    with cw.options(cache=True, cache_dir=tmp_path):
        for factor, disk_hits in [(2.0, 0), (3.0, 1)]:
            kernel, x = cw.kernel(_scale), np.ones(4)
            cw.call_kernel(kernel, cw.Range(4), x, x, factor)
            assert kernel.cache_info().disk_hits == disk_hits and (x == factor).all()


@pytest.mark.parametrize("device", ["simulator", "opencl"])
def test_events_wait_for_their_dependencies(device, opencl_device):
    gate, x, y = threading.Event(), np.ones(8), np.zeros(8)
    first = cw.call_kernel_async(scale, cw.Range(8), x, x, 3.0, depends_on=[gate])
    second = cw.call_kernel_async(scale, cw.Range(8), y, x, 2.0, device=device, depends_on=[first])
    assert not first.done() and not second.done() and not y.any()
    gate.set()
    second.wait()
    assert first.done() and (y == 6).all()
    validate(scale, device)


def test_an_error_reaches_the_launches_that_depend_on_it():
    x, y = np.ones(8), np.zeros(8)
    failed = cw.call_kernel_async(scale, cw.Range(9), x, x, 3.0)
    with pytest.raises(IndexError):
        cw.call_kernel_async(scale, cw.Range(8), y, x, 2.0, depends_on=failed).wait()
    assert not y.any()


def test_opencl_copies_back_only_what_is_written_and_device_arrays_not_at_all(opencl_device, monkeypatch):
    import pyopencl.array

    copied = []
    for name in ("upload", "download"):
        method = getattr(opencl.OpenClDevice, name)
        noting = lambda *arguments, name=name, method=method: copied.append(name) or method(*arguments)
        monkeypatch.setattr(opencl.OpenClDevice, name, noting)
    x, out, scale = np.arange(16.0), np.zeros(8), cw.kernel(_scale)
    launch(scale, cw.Range(8), out, x, 2.0, device="opencl")
    assert copied == ["upload", "upload", "download"] and (out == 2 * x[:8]).all()

    copied.clear()
    scale.cache_clear()
    there = pyopencl.array.to_device(opencl_device.queue, x)
    launch(scale, cw.Range(4), there[2:10:2], there[15:11:-1], -1.0, device="opencl")
    x[2:10:2] = -x[15:11:-1]
    assert not copied and (there.get() == x).all()


def test_cuda_arrays_are_read_from_both_protocols():
    x = np.arange(24, dtype=np.float32).reshape(4, 6)[::-1, 1::2]
    offered = type("Offered", (), {"__cuda_array_interface__": x.__array_interface__})()
    for array in (cuda_array(offered), from_dlpack(x.__dlpack__())):
        shown = array.stand_in()
        assert array.buffer == x.ctypes.data
        assert (shown.dtype, shown.shape, shown.strides) == (x.dtype, x.shape, x.strides)
    assert cuda_array(x) is None


def test_what_a_cuda_launch_asks_of_the_driver(monkeypatch):
    """The stand-in for the driver keeps buffers in the host's memory, and runs `scale` on what it is passed."""
    buffers, freed = [], []

    def allocate(size):
        buffers.append(np.empty(size, np.uint8))
        return buffers[-1].ctypes.data

    def run(function, blocks, _, __, threads, *rest):
        parameters = (ctypes.c_void_p * 5).from_address(rest[-2])
        out, out_at, x, x_at = (ctypes.c_int64.from_address(address).value for address in parameters[:4])
        for i in range(8):
            product = (
                ctypes.c_double.from_address(x + 8 * (x_at - i)).value
                * ctypes.c_double.from_address(parameters[4]).value
            )
            ctypes.c_double.from_address(out + 8 * (out_at + i)).value = product
        assert blocks * threads >= 8 and function == b"cw__scale"

    answers = {
        "cuDeviceGetName": lambda *_: b"Mock\0",
        "cuModuleGetFunction": lambda module, name: name,
        "cuMemAlloc": allocate,
        "cuMemFree": freed.append,
        "cuMemcpyHtoD": ctypes.memmove,
        "cuMemcpyDtoH": ctypes.memmove,
        "cuLaunchKernel": run,
    }

    class Driver:
        CUdevice_attribute = CUfunction_attribute = property(lambda self: self)

        def __getattr__(self, name):
            return lambda *arguments: (0, answers.get(name, lambda *_: 1024)(*arguments))

    monkeypatch.setattr(cuda, "_driver", Driver)
    monkeypatch.setattr(cuda, "numbered", cuda.CudaDevice)
    monkeypatch.setattr(cuda, "weakref", SimpleNamespace(finalize=lambda *_: SimpleNamespace()))
    out, x = np.zeros(8), np.arange(8.0)[::-1]
    cw.call_kernel(cw.kernel(_scale), cw.Range(8), out, x, 1.5, device="cuda")
    assert (out == 1.5 * x).all() and len(freed) == len(buffers) == 2


def test_cuda_takes_device_arrays():
    cupy = pytest.importorskip("cupy")
    x = cupy.arange(16.0)
    methods = {name: staticmethod(getattr(x[8:], name)) for name in ("__dlpack__", "__dlpack_device__")}
    launch(scale, cw.Range(4), x[:8:2], type("Packed", (), methods)(), 2.0, device="cuda")
    assert x[:8].tolist() == [16, 1, 18, 3, 20, 5, 22, 7]


def test_the_devices_command(capsys, opencl_device):
    assert main(["devices"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert [line.split()[0] for line in lines[:3]] == ["cpu", "simulator", "opencl:0"]
    assert lines[-1].startswith("cuda") and ("not available" in lines[-1]) != has("cuda")
