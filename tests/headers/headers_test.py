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
HEADERS = sorted(header.name for header in INCLUDE.glob("*.h"))
# NVSHMEM's other paths, each with a name that a program looks for there.
PATHS = {
    "c_api/nvshmem_api.h": "nvshmem_malloc",
    "c_api/nvshmem_api_constants.h": "NVSHMEM_CMP_EQ",
    "c_api/nvshmem_coll_api.h": "nvshmem_barrier",
    "c_api/nvshmem_types.h": "sizeof(nvshmem_team_t)",
    "c_api/nvshmem_version.h": "NVSHMEM_VENDOR_VERSION",
    "c_api/nvshmemx_api.h": "nvshmemx_init_attr",
    "c_api/nvshmemx_coll_api.h": "nvshmemx_barrier_on_stream",
    "c_api/nvshmemx_collective_launch_apis.h": "nvshmemx_collective_launch",
    "c_api/nvshmemx_status.h": "nvshmemx_status_string",
    "c_api/nvshmemx_uniqueid.h": "sizeof(nvshmemx_uniqueid_t)",
    "device/nvshmem_coll_defines.cuh": "nvshmem_barrier",
    "device/nvshmem_defines.h": "nvshmem_int_p",
    "device/nvshmemx_coll_defines.cuh": "nvshmemx_barrier_on_stream",
    "device/nvshmemx_defines.h": "nvshmemx_signal_op",
    "host/nvshmem_api.h": "nvshmem_malloc",
    "host/nvshmem_coll_api.h": "nvshmem_barrier",
    "host/nvshmemx_api.h": "nvshmemx_init_attr",
    "host/nvshmemx_coll_api.h": "nvshmemx_barrier_on_stream",
    "non_abi/nvshmem_build_options.h": "NVSHMEM_MPI_SUPPORT",
    "non_abi/nvshmem_version.h": "NVSHMEM_VENDOR_VERSION",
}
KERNELS = (HERE / "kernels.cu").read_text()
KERNEL_NAMES = re.findall(r"__global__ void (\w+)", KERNELS)
TMA_KERNELS = (HERE / "tma_kernels.cu").read_text()
WIDE_KERNELS = (HERE / "wide_kernels.cu").read_text()
OTHER_FAMILIES = ("BLOCKING_COPIES", "SIGNALS_AND_STRIDES", "WORDS", "MOVES", "REDUCTIONS")
IMPLIED = (HERE / "implied_includes.cu").read_text()

# Only the tests of the implied includes spend time on them.
QUICK = "-DWARPSHMEM_NO_IMPLIED_INCLUDES"
HOST_WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-Wundef", "-Werror"]
C11 = [CC, QUICK, "-xc", "-std=c11", "-Wstrict-prototypes", *HOST_WARNINGS, "-fsyntax-only"]
CXX17 = [CXX, QUICK, "-xc++", "-std=c++17", *HOST_WARNINGS, "-fsyntax-only"]
CUDA = [
    NVCC,
    QUICK,
    "-x",
    "cu",
    "-std=c++17",
    "-Werror=all-warnings",
    "-Xcompiler=-Wall,-Wextra,-Werror",
]
DECLARATIONS_ONLY = "-DNVSHMEM_DEVICE_DECLARATIONS_ONLY"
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


def with_implied_includes(command: list[str]) -> list[str]:
    return [word for word in command if word != QUICK]


def registers_in(report: str) -> dict[str, int]:
    usage = re.findall(r"entry function '(\w+)'.*?Used (\d+) registers", report, re.DOTALL)
    return {kernel: int(count) for kernel, count in usage}


def using(header: str) -> str:
    """A file that includes only `header`, twice, and calls the host API."""
    return f"#include <{header}>\n" * 2 + "int main(void) { return nvshmem_my_pe(); }\n"


def kernels_in(ptx: str) -> dict[str, str]:
    return dict(re.findall(r"\.entry (\w+)\((.*?)^}", ptx, re.DOTALL | re.MULTILINE))


def assert_only_declares(test: unittest.TestCase, ptx: str) -> None:
    for name in ("nvshmem_int_p", "nvshmemx_putmem_block"):
        test.assertRegex(ptx, rf"\.extern \.func {name}\b")
    test.assertNotIn("warpshmem_module_state", ptx)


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
        self.assertLessEqual({"nvshmem.h", "nvshmemx.h", "nvshmem_host.h"}, set(HEADERS))
        for header in HEADERS:
            with self.subTest(header):
                self.check(using(header))

    def test_each_of_nvshmems_other_paths_stands_alone(self) -> None:
        for path, name in PATHS.items():
            with self.subTest(path):
                compile_text(f"#include <{path}>\nint main(void) {{ (void){name}; }}\n", *C11)

    def test_the_usual_headers_are_implied_unless_a_macro_says_no(self) -> None:
        with_cuda = [f"-isystem{folder}" for folder in CUDA_INCLUDE]
        for compiler in (C11, CXX17):
            compile_text(IMPLIED, *with_implied_includes(compiler), *with_cuda)
        with self.assertRaisesRegex(AssertionError, "EXIT_SUCCESS"):
            compile_text(IMPLIED, *C11)

    def test_no_cuda_header_is_implied_where_none_is_wanted(self) -> None:
        files, _ = compile_text(IMPLIED, CC, "-xc", "-M", "-DWARPSHMEM_NO_CUDA_HEADERS")
        self.assertNotRegex(files, r"/cuda\w*\.h")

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
    def test_kernels_compile_with_rdc_and_the_flags_of_pytorch(self) -> None:
        compile_text(KERNELS, *CUDA, "-arch=compute_90", "-c", "-rdc=true", *NO_HALF_OPERATORS)

    def test_cooperative_groups_and_atomics_are_implied(self) -> None:
        compile_text(IMPLIED, *with_implied_includes(CUDA), "-arch=sm_90", "-ptx")

    def test_declarations_only_leaves_calls_and_state_to_a_library(self) -> None:
        _, files = compile_text(
            KERNELS, *CUDA, "-arch=sm_90", "-ptx", "-rdc=true", DECLARATIONS_ONLY
        )
        assert_only_declares(self, files[".ptx"].decode())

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
        modes = ([], ["-rdc=true"], [HOSTLIB_ONLY], ["-rdc=true", HOSTLIB_ONLY])
        for header, flags in itertools.product(HEADERS, modes):
            with self.subTest(header, flags=flags):
                compile_text(using(header), *CUDA, "-arch=sm_90", "-c", *flags)

    def test_kernels_compile_for_the_debugger(self) -> None:
        for source in (KERNELS, TMA_KERNELS):
            compile_text(source, *CUDA, "-arch=sm_90", "-c", "-G")

    def test_give_smem_compiles_with_rdc(self) -> None:
        compile_text(TMA_KERNELS, *CUDA, "-arch=sm_90", "-c", "-rdc=true")


class NvrtcEveryMode(unittest.TestCase):
    def test_each_header_stands_alone(self) -> None:
        for header in HEADERS:
            with self.subTest(header):
                compile_with_nvrtc(f"#include <{header}>\nstatic_assert(NVSHMEM_CMP_GE == 5);\n")

    def test_declarations_only_leaves_calls_and_state_to_a_library(self) -> None:
        assert_only_declares(self, compile_with_nvrtc(KERNELS, "-rdc=true", DECLARATIONS_ONLY))

    def test_the_integer_types_agree_with_those_of_cuda(self) -> None:
        cccl = [f"-I{folder}/cccl" for folder in CUDA_INCLUDE]  # its place from CUDA 13 on
        for order in itertools.permutations(("nvshmem.h", "cuda/std/cstdint")):
            with self.subTest(order):
                compile_with_nvrtc("".join(f"#include <{header}>\n" for header in order), *cccl)


class Nvrtc(unittest.TestCase):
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


# A fence or an access with these semantics, as the PTX memory model spells them.
RELEASE = r"(fence\.(sc|acq_rel|release)\.sys|membar\.sys|(st|red|atom)\.(release|acq_rel)\.sys)"
ACQUIRE = r"ld\.acquire\.sys"
FLAG_UPDATE = r"(st|red|atom)\.\w+\.sys"


class KernelChecks(unittest.TestCase):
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


class DeviceCode(KernelChecks):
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


class WideBlocks(unittest.TestCase):
    """An SM has 65536 registers, so a block of 1024 threads launches with up to 64 each."""

    def check(self, family: str, *flags: str) -> dict[str, int]:
        report, _ = compile_text(WIDE_KERNELS, *CUDA, "-cubin", "-Xptxas=-v", f"-D{family}", *flags)
        registers = registers_in(report)
        self.assertGreaterEqual(len(registers), 18, report)
        self.assertEqual({kernel: n for kernel, n in registers.items() if n > 64}, {}, flags)
        return registers

    modes: tuple[str, ...] = ("-rdc=false",)

    def test_kernels_that_copy_launch_and_leave_headroom(self) -> None:
        for rdc in self.modes:
            registers = self.check("COPIES", "-arch=sm_90", rdc)
            for kernel in ("block_put_once", "block_get_once"):
                self.assertLessEqual(registers[kernel], 56, kernel)


class WideBlocksOfEveryCall(WideBlocks):
    modes = ("-rdc=false", "-rdc=true")

    def test_kernels_of_each_family_launch(self) -> None:
        for family, rdc in itertools.product(OTHER_FAMILIES, self.modes):
            with self.subTest(family, rdc=rdc):
                self.check(family, "-arch=sm_90", rdc)

    def test_kernels_that_copy_launch_on_every_gpu(self) -> None:
        for architecture in supported_architectures():
            with self.subTest(architecture):
                self.check("COPIES", f"-arch=sm_{architecture}")


class ClangChecks(KernelChecks):
    def clang(self) -> list[str]:
        clang = os.environ["CLANG"]
        if clang.endswith("NOTFOUND"):
            self.skipTest("needs clang++-22")
        toolkit = Path(NVCC).resolve().parents[1]
        return [
            *(clang, QUICK, "-xcuda", "-std=c++17", "-O3", "--cuda-gpu-arch=sm_90"),
            *(f"--cuda-path={toolkit}", "-Wno-unknown-cuda-version", "-Wall", "-Werror"),
            *(f"-isystem{folder}/cccl" for folder in CUDA_INCLUDE),
        ]

    def compile_device_code(self, source: str, *flags: str) -> tuple[str, dict[str, bytes]]:
        """What ptxas reports, and the PTX among the files."""
        only = ("--cuda-device-only", "-S", "-o", "user.ptx")
        _, files = compile_text(source, *self.clang(), *only, *flags)
        with tempfile.TemporaryDirectory() as folder:
            (Path(folder) / "user.ptx").write_bytes(files[".ptx"])
            ptxas = [str(Path(NVCC).resolve().with_name("ptxas")), "-v", "-arch=sm_90", "user.ptx"]
            report = subprocess.check_output(
                ptxas, cwd=folder, text=True, stderr=subprocess.STDOUT, timeout=300
            )
        return report, files


class Clang(ClangChecks):
    def test_kernels_are_lean_and_ordered_at_system_scope(self) -> None:
        report, files = self.compile_device_code(KERNELS, "-Wextra")
        ptx = kernels_in(files[".ptx"].decode())
        for kernel in KERNEL_NAMES:
            with self.subTest(kernel):
                self.assert_lean(kernel, report)
                self.assert_ordered(kernel, ptx[kernel])
        self.assertIn("st.mmio", ptx["int_p"])
        # The library fills the state, so its initial values must not become constants.
        self.assertRegex(ptx["int_p"], r"ld\.const.*warpshmem_module_state")

    def test_a_file_with_the_implied_includes_registers_its_state(self) -> None:
        _, files = compile_text(IMPLIED, *with_implied_includes(self.clang()), "-c", "-o", "user.o")
        for name in (b"warpshmem_module_register", b"__cudaRegisterVar"):
            self.assertIn(name, files[".o"])


class ClangWideBlocks(ClangChecks):
    def test_kernels_of_each_family_launch(self) -> None:
        for family in ("COPIES", *OTHER_FAMILIES):
            with self.subTest(family):
                report, _ = self.compile_device_code(WIDE_KERNELS, f"-D{family}")
                registers = registers_in(report)
                self.assertGreaterEqual(len(registers), 18, report)
                self.assertEqual({kernel: n for kernel, n in registers.items() if n > 64}, {})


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
