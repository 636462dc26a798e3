"""Builds and runs users' programs against a prefix that was moved after it was installed."""

import os
import re
import shlex
import shutil
import subprocess
import unittest
from pathlib import Path

import symbols

BUILD = Path(os.environ["BUILD"])
CC, CMAKE, NVCC = (os.environ[name] for name in ("CC", "CMAKE", "NVCC"))
CONSUMER = Path(__file__).resolve().parent / "consumer"
ROOT = CONSUMER.parents[2]
WORK = BUILD / "tests" / "install" / "work"
PREFIX = WORK / "moved prefix"
LIB = PREFIX / "lib"
FLAGS = [f"-I{PREFIX}/include", f"-L{LIB}"]
CUDA_SOURCES = [CONSUMER / "ring_main.cu", CONSUMER / "ring_send.cu"]
# PTX for the oldest GPU runs on all of them.
CUDA_ARCHITECTURE = "75"


def run(*command: str | Path, seconds: int = 300, **variables: str) -> str:
    environment = {name: value for name, value in os.environ.items() if name != "LD_LIBRARY_PATH"}
    result = subprocess.run(
        command,
        env=environment | variables,
        text=True,
        capture_output=True,
        timeout=seconds,
        check=False,
    )
    if result.returncode != 0:
        raise AssertionError(f"{shlex.join(map(str, command))}\n{result.stdout}{result.stderr}")
    return result.stdout


def needed_libraries(file: Path) -> list[str]:
    return re.findall(r"\(NEEDED\).*\[(.*)\]", run("readelf", "-d", file, LC_ALL="C"))


def build_with_cmake(name: str, package: str, targets: str, *options: str) -> Path:
    folder = WORK / name
    settings = [f"-DCMAKE_PREFIX_PATH={PREFIX}", f"-DPACKAGE={package}", f"-DTARGETS={targets}"]
    run(CMAKE, "-S", CONSUMER, "-B", folder, *settings, *options, CUDACXX=NVCC)
    run(CMAKE, "--build", folder)
    return folder / "ring"


def manual_blocks(page: str, language: str) -> list[str]:
    text = (ROOT / "docs" / page).read_text()
    blocks = re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)
    assert blocks, f"{page} has no {language}"
    return blocks


class ConsumerTest(unittest.TestCase):
    prefix = PREFIX

    def assert_needs_our_soname(self, program: Path) -> None:
        ours = [name for name in needed_libraries(program) if "shmem" in name]
        self.assertRegex(" ".join(ours), r"^libwarpshmem\.so\.[\d.]+$")

    def assert_ring_works(self, program: Path, backend: str, **variables: str) -> None:
        self.assert_needs_our_soname(program)
        launcher = self.prefix / "bin" / "warpshmem-run"
        output = run(launcher, "-n", "3", program, WARPSHMEM_BACKEND=backend, **variables)
        self.assertEqual(sorted(output.splitlines()), ["0 got 2", "1 got 0", "2 got 1"])


class Install(unittest.TestCase):
    def test_the_prefix_installs_and_moves(self) -> None:
        shutil.rmtree(WORK, ignore_errors=True)
        run(CMAKE, "--install", BUILD, "--prefix", WORK / "first", DESTDIR="")
        (WORK / "first").rename(PREFIX)
        self.assertEqual([file for file in PREFIX.rglob("*") if not file.exists()], [])


class Prefix(unittest.TestCase):
    def test_package_files_name_no_folder_of_the_build(self) -> None:
        for file in [*LIB.glob("cmake/*/*"), *LIB.glob("pkgconfig/*")]:
            for folder in (BUILD, ROOT):
                self.assertNotIn(f"{folder}/", file.read_text(), file)

    def test_programs_find_the_installed_library(self) -> None:
        perf = PREFIX / "bin" / "warpshmem-perf"
        self.assertRegex(run("ldd", perf), rf"libwarpshmem\S+ => {re.escape(str(PREFIX))}")
        self.assertIn("--quick", run(perf, "--help"))
        self.assertIn("--metric", run(PREFIX / "bin" / "warpshmem-plot", "--help"))

    def test_pip_puts_each_program_on_the_path(self) -> None:
        scripts = re.findall(r"^(warpshmem-\S+) = ", (ROOT / "pyproject.toml").read_text(), re.M)
        self.assertCountEqual(scripts, [file.name for file in PREFIX.glob("bin/warpshmem-*")])

    @unittest.skipUnless(shutil.which("clang-19"), "no clang-19")
    def test_the_bitcode_is_installed(self) -> None:
        for name in ("libnvshmem_device.bc", "libwarpshmem_torch_triton.bc"):
            self.assertEqual((PREFIX / "lib" / name).read_bytes()[:2], b"BC")

    def test_nothing_can_displace_the_real_nvshmem_at_run_time(self) -> None:
        self.assertEqual(list(LIB.glob("libnvshmem*.so.*")), [])

    def test_the_library_exports_only_the_api(self) -> None:
        table = run("nm", "--dynamic", "--defined-only", LIB / "libwarpshmem.so")
        rows = [line.split() for line in table.splitlines()]
        names = [name for _, kind, name in rows if kind != "A"]  # A is a symbol version
        self.assertTrue(any(name.startswith("nvshmem_init@@WARPSHMEM") for name in names))
        self.assertEqual([n for n in names if not re.match("nvshmemx?_|warpshmem_", n)], [])

    def test_the_exports_are_those_listed(self) -> None:
        listed, exported = symbols.listed(), symbols.exported(LIB / "libwarpshmem.so")
        self.assertEqual(sorted(listed - exported), [], "programs in use may need these")
        self.assertEqual(sorted(exported - listed), [], "build the target update-symbols")

    def test_the_library_needs_no_optional_library(self) -> None:
        needed = needed_libraries(LIB / "libwarpshmem.so")
        self.assertIn("libc.so.6", needed)
        self.assertEqual([n for n in needed if re.match("lib(cuda|pmi|mpi|nv)", n)], [])


class LinkLines(ConsumerTest):
    def check(self, name: str, *flags: str) -> None:
        run(CC, CONSUMER / "ring.c", *flags, "-o", WORK / name)
        self.assert_ring_works(WORK / name, "cpu", LD_LIBRARY_PATH=str(LIB))

    def test_host_and_device_libraries(self) -> None:
        self.check("two", *FLAGS, "-lnvshmem_host", "-lnvshmem_device")

    def test_the_old_single_library(self) -> None:
        self.check("single", *FLAGS, "-lnvshmem")

    def test_libraries_by_file_name(self) -> None:
        archive = "-Wl,--whole-archive,-l:libnvshmem_device.a,--no-whole-archive"
        self.check("by_name", *FLAGS, "-l:libnvshmem_host.so", archive)

    def test_pkg_config(self) -> None:
        query = ["pkg-config", "--cflags", "--libs", "warpshmem"]
        self.check("pkg_config", *shlex.split(run(*query, PKG_CONFIG_PATH=f"{LIB}/pkgconfig")))


class FindPackage(ConsumerTest):
    def test_warpshmem(self) -> None:
        program = build_with_cmake("ours", "warpshmem", "warpshmem::warpshmem")
        self.assert_ring_works(program, "cpu")

    def test_nvshmem_with_each_of_its_targets(self) -> None:
        for target in ("nvshmem_host", "nvshmem_device", "nvshmem"):
            with self.subTest(target):
                program = build_with_cmake("theirs", "NVSHMEM;3.4", f"nvshmem::{target}")
                self.assert_ring_works(program, "cpu")

    def test_a_later_nvshmem_is_not_claimed(self) -> None:
        with self.assertRaisesRegex(AssertionError, r"version: 3\.9\.1"):
            build_with_cmake("later", "NVSHMEM;99", "nvshmem::nvshmem")


class Manual(ConsumerTest):
    def test_the_programs_of_the_reference_run(self) -> None:
        programs = [*manual_blocks("reference.md", "c"), *manual_blocks("jobs.md", "c")]
        for number, code in enumerate(programs):
            source = WORK / f"reference{number}.c"
            source.write_text(code)
            program = source.with_suffix("")
            run(CC, "-Wall", "-Wextra", "-Werror", source, *FLAGS, "-lwarpshmem", "-o", program)
            settings = {"WARPSHMEM_BACKEND": "cpu", "LD_LIBRARY_PATH": str(LIB)}
            run(PREFIX / "bin" / "warpshmem-run", "-n", "3", program, **settings)

    def test_the_program_for_experts_runs(self) -> None:
        source, program = WORK / "experts.cpp", WORK / "experts"
        source.write_text(manual_blocks("moe.md", "cpp")[0])
        libraries = ["-lwarpshmem_moe", "-lwarpshmem"]
        run(os.environ["CXX"], "-std=c++17", source, *FLAGS, *libraries, "-o", program)
        settings = {"WARPSHMEM_BACKEND": "cpu", "LD_LIBRARY_PATH": str(LIB)}
        run(PREFIX / "bin" / "warpshmem-run", "-n", "3", program, **settings)

    def test_the_kernels_for_experts_are_installed_if_built(self) -> None:
        name = "lib/libwarpshmem_moe_cuda.so"
        self.assertEqual((PREFIX / name).exists(), (BUILD / name).exists())

    def test_the_chart_is_drawn(self) -> None:
        (commands,) = manual_blocks("install.md", "sh")
        with_matplotlib = Path(__file__).resolve().parents[2] / ".venv" / "bin"
        path = f"{PREFIX}/bin:{with_matplotlib}:{os.environ['PATH']}"
        settings = {"PATH": path, "WARPSHMEM_BACKEND": "cpu"}
        run("sh", "-ec", f'cd "$0"\n{commands}', WORK, **settings)
        for run_name in ("p2p", "proxy"):
            self.assertIn(f">{run_name}: put/", (WORK / "put.svg").read_text())

    def test_the_cmake_project_builds(self) -> None:
        folder = WORK / "manual"
        shutil.copytree(CONSUMER, folder, dirs_exist_ok=True)
        (folder / "CMakeLists.txt").write_text(manual_blocks("install.md", "cmake")[0])
        run(CMAKE, "-S", folder, "-B", folder / "build", f"-DCMAKE_PREFIX_PATH={PREFIX}")
        run(CMAKE, "--build", folder / "build")
        self.assert_ring_works(folder / "build" / "ring", "cpu")


class Packages(ConsumerTest):
    def pack(self, generator: str, pattern: str) -> Path:
        folder = WORK / generator
        shutil.rmtree(folder, ignore_errors=True)
        cpack = Path(CMAKE).with_name("cpack")
        run(cpack, "--config", BUILD / "CPackConfig.cmake", "-G", generator, "-B", folder)
        shutil.rmtree(folder / "_CPack_Packages")
        (package,) = folder.glob(pattern)
        return package

    def assert_is_a_whole_prefix(self) -> None:
        def contents(prefix: Path) -> set[tuple[Path, bool]]:
            return {(path.relative_to(prefix), path.is_symlink()) for path in prefix.rglob("*")}

        self.assertEqual(contents(self.prefix), contents(PREFIX))
        lib, program = self.prefix / "lib", self.prefix / "ring"
        flags = [f"-I{self.prefix}/include", f"-L{lib}", "-lnvshmem_host", f"-Wl,-rpath,{lib}"]
        run(CC, CONSUMER / "ring.c", *flags, "-o", program)
        self.assert_ring_works(program, "cpu")

    def test_the_tarball(self) -> None:
        tarball = self.pack("TGZ", "warpshmem-*.tar.gz")
        run("tar", "-xf", tarball, "-C", tarball.parent)
        self.prefix = tarball.with_name(tarball.name.removesuffix(".tar.gz"))
        self.assert_is_a_whole_prefix()

    @unittest.skipUnless(shutil.which("dpkg-shlibdeps"), "not a Debian system")
    def test_the_debian_package(self) -> None:
        package = self.pack("DEB", "warpshmem_*.deb")
        needs = run("dpkg-deb", "--field", package, "Depends")
        self.assertIn("libhwloc", needs)
        self.assertNotRegex(needs, "cuda|nvidia|pmix|fabric")
        run("dpkg-deb", "--extract", package, package.parent)
        self.prefix = package.parent / "opt" / "warpshmem"
        self.assert_is_a_whole_prefix()


class CudaBuilds(ConsumerTest):
    def check(self, name: str, *flags: str) -> None:
        run(NVCC, f"-arch=sm_{CUDA_ARCHITECTURE}", *CUDA_SOURCES, *FLAGS, *flags, "-o", WORK / name)
        self.assert_needs_our_soname(WORK / name)

    def test_without_rdc(self) -> None:
        self.check("whole", "-lnvshmem_host", "-lnvshmem_device")

    def test_with_rdc_and_every_library_name(self) -> None:
        self.check("rdc", "-rdc=true", "-lnvshmem_host", "-lnvshmem_device", "-lnvshmem")

    def test_with_the_manuals_makefile_for_nvshmem(self) -> None:
        folder = WORK / "make"
        shutil.copytree(CONSUMER, folder, dirs_exist_ok=True)
        (folder / "Makefile").write_text(manual_blocks("migrating.md", "make")[0])
        settings = [f"NVCC={NVCC}", f"ARCH=sm_{CUDA_ARCHITECTURE}"]
        run("make", "-C", folder, *settings, NVSHMEM_HOME=str(PREFIX))
        self.assert_needs_our_soname(folder / "ring")

    def test_with_cmake_and_separable_compilation(self) -> None:
        targets = "nvshmem::nvshmem_host;nvshmem::nvshmem_device"
        option = f"-DCMAKE_CUDA_ARCHITECTURES={CUDA_ARCHITECTURE}"
        self.assert_needs_our_soname(build_with_cmake("separable", "NVSHMEM", targets, option))


class CudaRuns(ConsumerTest):
    def test_each_build_runs(self) -> None:
        if subprocess.run(
            "nvidia-smi -L", shell=True, capture_output=True, timeout=60, check=False
        ).returncode:
            self.skipTest("no GPU")
        for program in ("whole", "rdc", "make/ring", "separable/ring"):
            with self.subTest(program):
                self.assert_ring_works(WORK / program, "cuda", LD_LIBRARY_PATH=str(LIB))


if __name__ == "__main__":
    unittest.main(verbosity=2)
