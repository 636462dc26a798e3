"""Triton's real compiler and launch path, on a driver that has no GPU and runs nothing."""

import gc
import importlib
import itertools
import re
import runpy
import subprocess
import types
from pathlib import Path

import ptx
import pytest
import triton
import triton.language as tl
import triton_kernels as kernels
from jobs import ROOT
from triton.backends.compiler import GPUTarget
from triton.compiler import CompilationError
from triton.language import core
from triton.runtime.jit import MockTensor

import warpshmem as ws
import warpshmem.triton as wt
from warpshmem import _core, _job, _kernels, _triton_backend

F16, F32, F64 = (MockTensor(dtype) for dtype in (tl.float16, tl.float32, tl.float64))
I8, I32, I64 = (MockTensor(dtype) for dtype in (tl.int8, tl.int32, tl.int64))
HANDLES = itertools.count(100, 2)


class Driver:
    """It numbers its devices by their architectures, since Triton keeps a target for each."""

    def __init__(self):
        self.arch, self.utils = 90, self
        self.launched, self.attached = [], []

    def get_current_device(self):
        return self.arch

    def get_current_stream(self, device):
        return 0

    def get_current_target(self):
        return GPUTarget("cuda", self.arch, 32)

    def get_device_properties(self, device):
        return {"max_shared_mem": 227 << 10}

    def load_binary(self, *arguments):
        module = next(HANDLES)
        return module, module + 1, 0, 0, 1024

    def unload_module(self, module):
        pass

    def launcher_cls(self, source, metadata):
        return lambda x, y, z, stream, function, *rest: self.launched.append(function - 1)


@pytest.fixture(scope="session", autouse=True)
def empty_cache(tmp_path_factory):
    triton.knobs.cache.dir = str(tmp_path_factory.mktemp("triton"))


@pytest.fixture(autouse=True)
def gpu(monkeypatch):
    driver = Driver()
    triton.runtime.driver.set_active(driver)
    monkeypatch.setattr(_job, "running", types.SimpleNamespace(device=0))
    monkeypatch.setattr(_core, "attach_module", driver.attached.append)
    monkeypatch.setattr(_kernels, "_kept", {})
    return driver


@pytest.fixture
def add():
    """Not yet loaded, though it may be in the cache on disk."""
    return triton.jit(kernels.add.fn)


def refusal(kernel, *arguments, **options):
    with pytest.raises((CompilationError, ws.Error)) as caught:
        kernel[(1,)](*arguments, **options)
    error = caught.value
    while error.__cause__ is not None:
        error = error.__cause__
    return str(error)


def check_whole(kernel, tmp_path):
    """The library can find the state, and all calls have been inlined."""
    (tmp_path / "kernel.cubin").write_bytes(kernel.asm["cubin"])
    symbols = subprocess.check_output(["readelf", "-sW", tmp_path / "kernel.cubin"], text=True)
    assert re.search(r"OBJECT +GLOBAL .* warpshmem_module_state$", symbols, re.MULTILINE)
    assert re.search(r"ld\.const.*warpshmem_module_state", kernel.asm["ptx"])
    assert ".func" not in kernel.asm["ptx"]


def test_a_put_needs_no_set_up_and_keeps_every_route(gpu, tmp_path):
    kernel = kernels.put[(1,)](F32, F32, 1000, 2)
    assert gpu.attached == gpu.launched == [kernel.module]
    check_whole(kernel, tmp_path)
    assert "st.mmio.relaxed.sys" in kernel.asm["ptx"]
    assert not re.search(r"(fence|membar)\S*\.(gpu|gl|cta)\b", kernel.asm["ptx"])


def test_a_scalar_add_is_made_by_one_thread(add, tmp_path):
    kernel = add[(1,)](I32, 2)
    check_whole(kernel, tmp_path)
    assert re.search(r"(atom|red)\.\S*sys\S*add", kernel.asm["ptx"])
    assert "12345" in kernel.asm["ptx"]
    assert not ptx.run_by_later_threads(kernel.asm["ptx"], ptx.UPDATE)
    assert len(ptx.run_by_later_threads(kernel.asm["ptx"], r"^bar(rier)?\.(cta\.)?sync")) == 2


@core.extern
def c_add(address, value, pe, _semantic=None):
    entry = {(tl.int64, tl.int32, tl.int32): ("nvshmem_int_atomic_add", tl.int32)}
    return core.extern_elementwise("", "", [address, value, pe], entry, False, _semantic=_semantic)


@triton.jit
def add_by_c_name(counter, pe):
    c_add(counter.to(tl.int64), 1, pe)


def test_a_c_name_keeps_its_meaning_for_each_thread(gpu, tmp_path):
    library = {"libnvshmem_device": f"{ws.prefix()}/lib/libnvshmem_device.bc"}
    kernel = add_by_c_name[(1,)](I32, 2, extern_libs=library)
    check_whole(kernel, tmp_path)
    assert ptx.run_by_later_threads(kernel.asm["ptx"], ptx.UPDATE)
    assert gpu.attached == [kernel.module]


def test_a_result_reaches_all_threads_without_shared_memory():
    code = kernels.take_tickets[(1,)](I64, I64, 1 << 40, 128).asm["ptx"]
    assert not ptx.run_by_later_threads(code, ptx.UPDATE)
    assert ptx.run_by_later_threads(code, r"bar\S*\.red\.popc")
    assert not re.search(r"^\s*\.shared", code, re.MULTILINE)


def plain(word):
    tl.store(word, 1)


def test_other_kernels_are_left_alone(gpu, monkeypatch):
    monkeypatch.setattr(_job, "running", None)
    kernel = triton.jit(plain)[(1,)](I32)
    assert (gpu.attached, gpu.launched) == ([], [kernel.module])
    assert [name for name, _ in kernel.metadata.extern_libs] == ["libdevice"]


def test_a_launch_without_a_job_is_refused_until_there_is_one(gpu, add, monkeypatch):
    job = _job.running
    monkeypatch.setattr(_job, "running", None)
    for _ in range(2):
        assert "call warpshmem.init() first" in refusal(add, I32, 2)
    monkeypatch.setattr(_job, "running", types.SimpleNamespace(device=_job.HOST))
    assert "the CPU backend runs no device code" in refusal(add, I32, 2)
    monkeypatch.setattr(_job, "running", job)
    kernel = add[(1,)](I32, 2)
    assert gpu.attached == gpu.launched == [kernel.module]


def test_a_kernel_whose_state_is_not_found_never_runs(gpu, add, monkeypatch):
    def fail(module):
        raise ws.Error("no such variable")

    monkeypatch.setattr(_core, "attach_module", fail)
    for _ in range(2):
        assert refusal(add, I32, 2) == "the Triton kernel add cannot run: no such variable"
    assert gpu.launched == []
    assert [triton.jit(plain)[(1,)](I32).module] == gpu.launched


@pytest.mark.parametrize(("device", "times"), [(_job.HOST, 1), (0, 2)])
def test_a_later_job_on_the_same_gpu_gets_the_loaded_kernels(gpu, add, monkeypatch, device, times):
    kernel = add[(1,)](I32, 2)
    monkeypatch.setattr(_job, "running", None)
    monkeypatch.setattr(_core, "device", lambda: device)
    ws.init()
    ws.finalize()
    assert gpu.attached == [kernel.module] * times


@pytest.mark.skipif(triton.__version__.startswith("3.6."), reason="Triton 3.6 unloads no kernel")
def test_an_unloaded_kernel_is_not_given_to_a_later_job(gpu, add):
    module = add[(1,)](I32, 2).module
    add.device_caches.clear()
    gc.collect()
    _kernels.attach_kept()
    assert gpu.attached == [module]


def test_another_library_changes_the_key_in_the_cache(monkeypatch):
    def key():
        return triton.jit(wt.put.fn).cache_key

    before = key()
    monkeypatch.setattr(wt, "_DIGEST", tl.constexpr("another"))
    assert key() != before


def test_a_build_without_the_bitcode_says_why(monkeypatch, tmp_path):
    monkeypatch.setattr(_kernels, "prefix", lambda: str(tmp_path))
    with pytest.raises(ws.Error, match=r"libnvshmem_device\.bc, which .* found no clang-19"):
        _triton_backend.digest()


@triton.jit
def add_to_many(counters):
    wt.atomic_add(counters + tl.arange(0, 8), 1, 0)


@triton.jit
def specialised(a, b, product, counter, depth):
    left = tl.make_tensor_descriptor(a, [128, depth], [depth, 1], [128, 64])
    right = tl.make_tensor_descriptor(b, [depth, 128], [128, 1], [64, 128])
    total = tl.zeros([128, 128], tl.float32)
    for k in tl.range(0, depth, 64, warp_specialize=True):
        total = tl.dot(left.load([0, k]), right.load([k, 0]), total)
    tl.store(product + tl.arange(0, 128)[:, None] * 128 + tl.arange(0, 128)[None, :], total)
    wt.atomic_add(counter, 1, 0)


def test_mistakes_are_named_when_the_kernel_compiles(add):
    assert "takes scalars, not a block" in refusal(add_to_many, I32)
    assert "dest holds float32, but source holds int32" in refusal(kernels.put, F32, I32, 8, 0)
    assert "dest must hold one of int32," in refusal(add, I8, 0)
    assert "pe must be an integer, not fp32" in refusal(add, I32, 0.5)
    assert "needs num_ctas=1" in refusal(kernels.take_tickets, I32, I32, 1, 256, num_ctas=2)
    theirs = {"libnvshmem_device": __file__}
    assert "so it cannot call warpshmem too" in refusal(add, I32, 0, extern_libs=theirs)


def test_warp_specialisation_is_refused(gpu):
    gpu.arch = 100
    assert "cannot be warp-specialised" in refusal(specialised, F16, F16, F32, I32, 256)


@pytest.fixture
def torch_kernels(monkeypatch):
    """PyTorch defines its wrappers only where it sees a GPU."""
    pytest.importorskip("torch")
    monkeypatch.setattr("torch.utils._triton.has_triton", lambda: True)
    return importlib.import_module("torch_kernels")


def test_torchs_wrappers_run_on_us_and_add_once(gpu, torch_kernels, tmp_path):
    kernel = torch_kernels.add_to_signal[(1,)](I64, 2)
    assert gpu.attached == gpu.launched == [kernel.module]
    check_whole(kernel, tmp_path)
    assert re.search(ptx.UPDATE, kernel.asm["ptx"])
    assert not ptx.run_by_later_threads(kernel.asm["ptx"], ptx.UPDATE)


def test_torchs_wrappers_stay_with_nvidia_on_its_backend(torch_kernels, monkeypatch):
    theirs = torch_kernels.add_to_signal.extern_libs
    backend = triton.compiler.make_backend(GPUTarget("cuda", 90, 32))

    def first_library():
        return Path(backend.parse_options({"extern_libs": theirs}).extern_libs[0][1])

    assert first_library().name == "libwarpshmem_torch_triton.bc"
    monkeypatch.setattr("torch.distributed._symmetric_memory.get_backend", lambda _: "NVSHMEM")
    assert first_library() == Path(theirs["libnvshmem_device"])


def test_signals_waits_and_a_reduction_compile(tmp_path):
    check_whole(kernels.ring[(1,)](I32, I32, I64, I64, 10, 1024), tmp_path)
    check_whole(kernels.reductions[(1,)](F16, F16, F16, 100, "sum"), tmp_path)


@pytest.mark.full
@pytest.mark.parametrize("arch", [80, 90, 100])
def test_every_call_compiles(gpu, arch, tmp_path):
    gpu.arch = arch
    for kernel, *arguments in (
        (kernels.transfers, I8, I8, I64, 1000),
        (kernels.scalars, F64, F64, 0.1),
        (kernels.scalars, MockTensor(tl.bfloat16), MockTensor(tl.bfloat16), -1.5),
        (kernels.atomics, I32, I32),
        (kernels.store_through_pointer, I32, I32, 256),
        (kernels.moves, F32, F32, F32, F32, 100, 0),
        (kernels.multiply_and_count, F32, F16, F16, I32, I32, 64),
    ):
        check_whole(kernel[(1,)](*arguments), tmp_path)


@pytest.mark.full
def test_the_examples_and_the_benchmark_compile(tmp_path):
    """Their programs need a GPU, so only the imports and the kernel are taken."""
    manual = re.search(r"```python\n(.*?)```", (ROOT / "docs/triton.md").read_text(), re.DOTALL)[1]
    example = (ROOT / "examples/python/triton_put_signal.py").read_text()
    for number, program in enumerate((manual, example)):
        (tmp_path / f"{number}.py").write_text(program.partition("ws.init()")[0])
        shift = runpy.run_path(str(tmp_path / f"{number}.py"))["shift"]
        check_whole(shift[(1,)](I64, I64, I64, 256), tmp_path)
    benchmark = runpy.run_path(str(ROOT / "perftest/triton_put.py"))["in_triton"]
    check_whole(benchmark[(1,)](F32, F32, 1 << 18, 1, 50, num_warps=32), tmp_path)


@pytest.mark.full
def test_a_double_constant_keeps_all_its_bits():
    code = kernels.scalars[(1,)](F64, F64, 0.1).asm["ptx"]
    assert str(0x3FB999999999999A) in code


@pytest.mark.full
def test_all_of_torchs_wrappers_compile(torch_kernels, tmp_path):
    check_whole(torch_kernels.exchange[(1,)](I32, I32, I64, I32, 1000), tmp_path)
    check_whole(torch_kernels.collectives[(1,)](F32, F32, F32, F32, 100, 0, 0), tmp_path)
