"""Compiles the public headers in each way that users do, and inspects the device code."""

import ctypes
import itertools
import os
import re
import shlex
import subprocess
import tempfile
import unittest
from pathlib import Path

CC, CXX, NVCC, NVRTC, VERSION = (os.environ[n] for n in ("CC", "CXX", "NVCC", "NVRTC", "VERSION"))
CUDA_INCLUDE = [folder for folder in os.environ["CUDA_INCLUDE"].split(":") if folder]
HERE = Path(__file__).resolve().parent
INCLUDE = HERE.parents[1] / "device" / "include"
HEADERS = sorted(str(h.relative_to(INCLUDE)) for p in ("*.h", "host/*.h") for h in INCLUDE.glob(p))
KERNELS = (HERE / "kernels.cu").read_text()
KERNEL_NAMES = re.findall(r"__global__ void (\w+)", KERNELS)
TMA_KERNELS = (HERE / "tma_kernels.cu").read_text()

HOST_WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-Wundef", "-Werror"]
C11 = [CC, "-xc", "-std=c11", "-Wstrict-prototypes", *HOST_WARNINGS, "-fsyntax-only"]
CXX17 = [CXX, "-xc++", "-std=c++17", *HOST_WARNINGS, "-fsyntax-only"]
CUDA = [NVCC, "-x", "cu", "-std=c++17", "-Werror=all-warnings", "-Xcompiler=-Wall,-Wextra,-Werror"]
HOSTLIB_ONLY = "-DNVSHMEM_HOSTLIB_ONLY"
# What PyTorch passes to its extensions.
NO_HALF_OPERATORS = [
    f"-D__CUDA_NO_{name}__"
    for name in ("HALF_OPERATORS", "HALF_CONVERSIONS", "BFLOAT16_CONVERSIONS", "HALF2_OPERATORS")
]


def compile_text(source: str, *command: str) -> tuple[str, dict[str, bytes]]:
    """The compiler's messages, and the files that it wrote by suffix."""
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "user.txt").write_text(source)
        result = subprocess.run(
            [*command, f"-I{INCLUDE}", "user.txt"],
            cwd=folder,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=300,
            check=False,
        )
        if result.returncode != 0:
            raise AssertionError(f"{shlex.join(command)}\n{result.stdout}")
        return result.stdout, {file.suffix: file.read_bytes() for file in Path(folder).iterdir()}


def compile_with_nvrtc(source: str, *flags: str) -> str:
    """The PTX. A warning is a failure."""
    nvrtc = ctypes.CDLL(NVRTC)
    program = ctypes.c_void_p()

    def fetch(what: str) -> str:
        size = ctypes.c_size_t()
        getattr(nvrtc, f"nvrtcGet{what}Size")(program, ctypes.byref(size))
        text = ctypes.create_string_buffer(size.value + 1)
        getattr(nvrtc, f"nvrtcGet{what}")(program, text)
        return text.value.decode()

    if not any(flag.startswith("-arch") for flag in flags):
        flags += ("-arch=compute_75",)  # CUDA 13's default; that of 12 is older than we support
    options = [flag.encode() for flag in (*flags, *(f"-I{i}" for i in (INCLUDE, *CUDA_INCLUDE)))]
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"user.cu", 0, None, None)
    status = nvrtc.nvrtcCompileProgram(
        program, len(options), (ctypes.c_char_p * len(options))(*options)
    )
    if status != 0 or fetch("ProgramLog"):
        raise AssertionError(f"NVRTC {flags} gave {status}\n{fetch('ProgramLog')}")
    return fetch("PTX")


def using(header: str) -> str:
    """A file that includes only `header`, twice, and calls the host API."""
    return f"#include <{header}>\n" * 2 + "int main(void) { return nvshmem_my_pe(); }\n"


def kernels_in(ptx: str) -> dict[str, str]:
    return dict(re.findall(r"\.entry (\w+)\((.*?)^}", ptx, re.DOTALL | re.MULTILINE))


def supported_architectures() -> list[int]:
    known = subprocess.check_output([NVCC, "--list-gpu-arch"], text=True, timeout=60)
    return sorted({a for a in map(int, re.findall(r"\d+", known)) if 75 <= a <= 120})


class HostCompilers(unittest.TestCase):
    def check(self, source: str) -> None:
        with_cuda = [f"-isystem{folder}" for folder in CUDA_INCLUDE]
        for compiler, flags in itertools.product((C11, CXX17), ([], with_cuda)):
            with self.subTest(compiler=compiler[2], flags=flags):
                compile_text(source, *compiler, *flags)

    def test_each_header_stands_alone(self) -> None:
        self.assertLessEqual({"nvshmem.h", "nvshmemx.h", "host/nvshmemx_api.h"}, set(HEADERS))
        for header in HEADERS:
            with self.subTest(header):
                self.check(using(header))

    def test_hostlib_only_keeps_the_host_api(self) -> None:
        self.check("#define NVSHMEM_HOSTLIB_ONLY\n" + using("nvshmem.h"))

    def test_constants_and_layouts_are_those_of_nvshmem(self) -> None:
        self.check((HERE / "layout.c").read_text())

    def test_the_version_is_that_of_the_build(self) -> None:
        macros, _ = compile_text(using("nvshmem.h"), CC, "-xc", "-E", "-dM")
        major, minor, patch = map(int, VERSION.split("."))
        self.assertIn(f'#define WARPSHMEM_VERSION_STRING "{VERSION}"\n', macros)
        self.assertIn(f"#define WARPSHMEM_VERSION {major * 10000 + minor * 100 + patch}\n", macros)


class Nvcc(unittest.TestCase):
    def test_each_header_stands_alone(self) -> None:
        for header in HEADERS:
            with self.subTest(header):
                compile_text(using(header), *CUDA, "-arch=sm_90", "-c")

    def test_kernels_compile_with_rdc_and_the_flags_of_pytorch(self) -> None:
        compile_text(KERNELS, *CUDA, "-arch=compute_90", "-c", "-rdc=true", *NO_HALF_OPERATORS)

    def test_hostlib_only_leaves_no_device_state(self) -> None:
        _, files = compile_text(using("nvshmem.h"), *CUDA, "-arch=sm_90", "-c", HOSTLIB_ONLY)
        self.assertIn(b"nvshmem_my_pe", files[".o"])
        self.assertNotIn(b"warpshmem_module", files[".o"])

    def test_hostlib_only_refuses_a_device_call(self) -> None:
        source = "#include <nvshmem.h>\n__global__ void kernel() { nvshmem_quiet(); }\n"
        with self.assertRaisesRegex(AssertionError, "calling a __host__ function"):
            compile_text(source, *CUDA, "-arch=sm_90", "-ptx", HOSTLIB_ONLY)


class NvccEveryMode(unittest.TestCase):
    def test_each_header_stands_alone(self) -> None:
        modes = (["-rdc=true"], [HOSTLIB_ONLY], ["-rdc=true", HOSTLIB_ONLY])
        for header, flags in itertools.product(HEADERS, modes):
            with self.subTest(header, flags=flags):
                compile_text(using(header), *CUDA, "-arch=sm_90", "-c", *flags)

    def test_kernels_compile_for_the_debugger(self) -> None:
        for source in (KERNELS, TMA_KERNELS):
            compile_text(source, *CUDA, "-arch=sm_90", "-c", "-G")

    def test_give_smem_compiles_with_rdc(self) -> None:
        compile_text(TMA_KERNELS, *CUDA, "-arch=sm_90", "-c", "-rdc=true")


class Nvrtc(unittest.TestCase):
    def test_each_header_stands_alone(self) -> None:
        for header in HEADERS:
            with self.subTest(header):
                compile_with_nvrtc(f"#include <{header}>\nstatic_assert(NVSHMEM_CMP_GE == 5);\n")

    def test_thread_warp_block_and_collective_calls_compile(self) -> None:
        for rdc in ("-rdc=false", "-rdc=true"):
            with self.subTest(rdc):
                ptx = compile_with_nvrtc(KERNELS, "-arch=compute_90", "-std=c++17", rdc)
                self.assertCountEqual(kernels_in(ptx), KERNEL_NAMES)
                # nvshmemx_cumodule_init looks for this name.
                self.assertRegex(ptx, r"\.const .* warpshmem_module_state\[")

    def test_the_manuals_kernel_reaches_the_tma(self) -> None:
        page = (HERE.parents[1] / "docs/api.md").read_text(encoding="utf-8")
        (kernel,) = re.findall(r"```cpp\n(.*?)```", page, re.DOTALL)
        self.assertIn("cp.async.bulk", compile_with_nvrtc(kernel, "-arch=compute_90"))

    def test_the_integer_types_agree_with_those_of_cuda(self) -> None:
        cccl = [f"-I{folder}/cccl" for folder in CUDA_INCLUDE]  # its place from CUDA 13 on
        for order in itertools.permutations(("nvshmem.h", "cuda/std/cstdint")):
            with self.subTest(order):
                compile_with_nvrtc("".join(f"#include <{header}>\n" for header in order), *cccl)


# A fence or an access with these semantics, as the PTX memory model spells them.
RELEASE = r"(fence\.(sc|acq_rel|release)\.sys|membar\.sys|(st|red|atom)\.(release|acq_rel)\.sys)"
ACQUIRE = r"ld\.acquire\.sys"
FLAG_UPDATE = r"(st|red|atom)\.\w+\.sys"


class DeviceCode(unittest.TestCase):
    def architectures(self) -> list[int]:
        return [90]

    def test_kernels_are_lean_and_ordered_at_system_scope(self) -> None:
        for architecture in self.architectures():
            flags = [f"-arch=sm_{architecture}", "-cubin", "-keep", "-Xptxas=-v"]
            report, files = compile_text(KERNELS, *CUDA, *flags)
            ptx = kernels_in(files[".ptx"].decode())
            for kernel in KERNEL_NAMES:
                with self.subTest(kernel, architecture=architecture):
                    self.assert_lean(kernel, report)
                    self.assert_ordered(kernel, ptx[kernel])
            self.assertNotRegex(report, "bytes smem")

    def test_given_smem_reaches_the_tma_where_there_is_one(self) -> None:
        fence = r"fence\.proxy\.async"
        copy = rf"(?s){fence}.*cp\.async\.bulk\.global.*wait_group 0.*{fence}"
        for architecture in self.architectures():
            flags = [f"-arch=sm_{architecture}", "-cubin", "-keep", "-Xptxas=-v"]
            report, files = compile_text(TMA_KERNELS, *CUDA, *flags)
            kernels = kernels_in(files[".ptx"].decode())
            self.assertEqual(len(kernels), TMA_KERNELS.count("__global__"))
            for kernel, ptx in kernels.items():
                with self.subTest(kernel, architecture=architecture):
                    self.assert_lean(kernel, report)
                    self.assertEqual(bool(re.search(copy, ptx)), architecture >= 90)

    def assert_lean(self, kernel: str, report: str) -> None:
        usage = re.search(
            rf"properties for {kernel}\n\s*(\d+) bytes stack.*?Used (\d+) registers",
            report,
            re.DOTALL,
        )
        assert usage, report
        self.assertEqual(int(usage[1]), 0, "bytes of stack")
        # An SM has 65536 registers, so a block of 1024 threads launches with up to 64 each.
        self.assertLessEqual(int(usage[2]), 32 if kernel == "int_p" else 64, "registers")

    def assert_ordered(self, kernel: str, ptx: str) -> None:
        def expect(pattern: str) -> None:
            self.assertTrue(re.search(pattern, ptx, re.DOTALL), f"no {pattern}")

        if kernel in ("fence", "quiet"):
            expect(RELEASE)
        if "put_signal" in kernel or "barrier" in kernel:
            expect(f"{RELEASE}.*{FLAG_UPDATE}")
        if "wait" in kernel or "barrier" in kernel:
            expect(ACQUIRE)
        self.assertEqual(re.findall(r"\b(?:fence|ld|st|atom|red)\.\w+\.(?:gpu|cta)\b", ptx), [])
        self.assertEqual(re.findall(r"\bcall\b.*", ptx), [], "calls that were not inlined")


class WideBlocks(unittest.TestCase):
    """An SM has 65536 registers, so a block of 1024 threads launches with up to 64 each."""

    def check(self, family: str, *flags: str) -> dict[str, int]:
        source = (HERE / "wide_kernels.cu").read_text()
        report, _ = compile_text(source, *CUDA, "-cubin", "-Xptxas=-v", f"-D{family}", *flags)
        usage = re.findall(r"entry function '(\w+)'.*?Used (\d+) registers", report, re.DOTALL)
        registers = {kernel: int(count) for kernel, count in usage}
        self.assertGreaterEqual(len(registers), 18, report)
        self.assertEqual({kernel: n for kernel, n in registers.items() if n > 64}, {}, flags)
        return registers

    def test_kernels_that_copy_launch_and_leave_headroom(self) -> None:
        for rdc in ("-rdc=false", "-rdc=true"):
            registers = self.check("COPIES", "-arch=sm_90", rdc)
            for kernel in ("block_put_once", "block_get_once"):
                self.assertLessEqual(registers[kernel], 56, kernel)


class WideBlocksOfEveryCall(WideBlocks):
    def test_kernels_of_each_family_launch(self) -> None:
        families = ("BLOCKING_COPIES", "SIGNALS_AND_STRIDES", "WORDS", "MOVES", "REDUCTIONS")
        for family, rdc in itertools.product(families, ("-rdc=false", "-rdc=true")):
            with self.subTest(family, rdc=rdc):
                self.check(family, "-arch=sm_90", rdc)

    def test_kernels_that_copy_launch_on_every_gpu(self) -> None:
        for architecture in supported_architectures():
            with self.subTest(architecture):
                self.check("COPIES", f"-arch=sm_{architecture}")


class DeepEpAdapter(unittest.TestCase):
    def test_it_takes_deepeps_arguments_and_releases_before_an_add(self) -> None:
        source = (HERE / "deepep_calls.cu").read_text()
        _, files = compile_text(source, *CUDA, "-arch=sm_90", "-ptx", "-rdc=true")
        self.assertRegex(kernels_in(files[".ptx"].decode())["send"], f"(?s){RELEASE}.*add")


class DeviceCodeOnEveryGpu(DeviceCode):
    def architectures(self) -> list[int]:
        return supported_architectures()


if __name__ == "__main__":
    unittest.main(verbosity=2)
