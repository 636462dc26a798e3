"""The ways to install that build the library anew, and the headers under CUDA 12.

They need the package indexes, and run outside the checkout. The builds are the cheapest there are.
"""

import os
import shutil
import sys
import tempfile
import unittest
from pathlib import Path

from install_test import CC, CMAKE, CONSUMER, ROOT, ConsumerTest, manual_blocks, run

CHEAP = ["-DWARPSHMEM_CUDA=OFF", "-DWARPSHMEM_WERROR=ON", "-DCMAKE_CXX_FLAGS_DEBUG=-O0"]
if shutil.which("ccache"):
    CHEAP.append("-DCMAKE_CXX_COMPILER_LAUNCHER=ccache")
SECONDS = 1500

PYTHON_RING = """
import warpshmem as ws
ws.init()
me, inbox = ws.my_pe(), ws.zeros(1, "int32")
ws.atomic(inbox, "set", me, (me + 1) % ws.n_pes())
ws.barrier()
print(me, "got", ws.fetch(inbox, me))
"""


class Outside(ConsumerTest):
    def setUp(self) -> None:
        self.work = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.work)
        self.addCleanup(os.chdir, Path.cwd())
        os.chdir(self.work)
        self.source = self.work / "source"

    def make_repository(self) -> str:
        """Gives the URL of the checkout as it is now, committed or not."""
        names = run("git", "-C", ROOT, "ls-files", "-zco", "--exclude-standard").split("\0")
        for name in names:
            if (ROOT / name).is_file():
                (self.source / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(ROOT / name, self.source / name)
        git = ["git", "-C", self.source, "-c", "user.name=test", "-c", "user.email=test@invalid"]
        run(*git, "init", "--initial-branch=main")
        run(*git, "add", ".")
        run(*git, "-c", "commit.gpgsign=false", "commit", "-m", "Copy the checkout")
        return self.source.as_uri()


class FetchContent(Outside):
    def test_the_manuals_project(self) -> None:
        project, build = self.work / "project", self.work / "build"
        shutil.copytree(CONSUMER, project)
        (project / "CMakeLists.txt").write_text(manual_blocks("install.md", "cmake")[1])
        options = [*CHEAP, "-DCMAKE_BUILD_TYPE=Debug", "-DCMAKE_UNITY_BUILD=ON"]
        run(
            CMAKE, "-S", project, "-B", build, f"-DWARPSHMEM_URL={self.make_repository()}", *options
        )
        run(CMAKE, "--build", build, "--target", "ring", "warpshmem-run", seconds=SECONDS)
        shutil.rmtree(self.source)
        shutil.rmtree(build / "_deps" / "warpshmem-src")
        self.prefix = build / "_deps" / "warpshmem-build"
        self.assert_ring_works(build / "ring", "cpu")


class Pip(Outside):
    def setUp(self) -> None:
        super().setUp()
        run(sys.executable, "-m", "venv", "venv")
        self.bin = self.work / "venv" / "bin"

    def pip(self, *arguments: str | Path) -> None:
        """With the same relative paths each time, so that ccache knows the files."""
        scratch = self.work / "scratch"
        scratch.mkdir(exist_ok=True)
        settings = {"TMPDIR": str(scratch), "CCACHE_BASEDIR": str(self.work)}
        settings |= {"SKBUILD_BUILD_DIR": "build", "SKBUILD_CMAKE_BUILD_TYPE": "Debug"}
        settings |= {"CMAKE_ARGS": " ".join(CHEAP), "PIP_NO_CACHE_DIR": "1"}
        run(self.bin / "pip", *arguments, seconds=SECONDS, **settings)

    def assert_gives_everything(self) -> None:
        for folder in (self.source, self.work / "scratch"):
            shutil.rmtree(folder)
        python, launcher = self.bin / "python", self.bin / "warpshmem-run"
        output = run(launcher, "-n", "3", python, "-c", PYTHON_RING, WARPSHMEM_BACKEND="cpu")
        self.assertEqual(sorted(output.splitlines()), ["0 got 2", "1 got 0", "2 got 1"])

        self.prefix = Path(run(python, "-m", "warpshmem").strip())
        self.assertTrue({"py.typed", "_core.pyi"} <= {file.name for file in self.prefix.iterdir()})
        for program in self.prefix.glob("bin/warpshmem-*"):
            self.assertIn(program.name, run(self.bin / program.name, "--help"))
        libraries = [file for file in self.prefix.glob("lib/*.so*") if file.stat().st_size > 4096]
        self.assertEqual([file.name for file in libraries], ["libwarpshmem.so.0"])

        lib, ring = self.prefix / "lib", self.work / "ring"
        flags = [f"-I{self.prefix}/include", f"-L{lib}", "-lnvshmem_host", "-lnvshmem_device"]
        run(CC, CONSUMER / "ring.c", *flags, f"-Wl,-rpath,{lib}", "-o", ring)
        self.assert_ring_works(ring, "cpu")
        for package, target in (
            ("NVSHMEM", "nvshmem::nvshmem"),
            ("warpshmem", "warpshmem::warpshmem"),
        ):
            options = [f"-DCMAKE_PREFIX_PATH={self.prefix}", f"-DPACKAGE={package}"]
            run(CMAKE, "-S", CONSUMER, "-B", package, *options, f"-DTARGETS={target}")
            run(CMAKE, "--build", package)
            self.assert_ring_works(self.work / package / "ring", "cpu")


class Wheel(Pip):
    def test_a_built_wheel_installs(self) -> None:
        self.make_repository()
        self.pip("wheel", self.source, "--wheel-dir", "dist")
        self.pip("install", "--no-index", *self.work.glob("dist/*.whl"))  # ours, and tqdm's
        self.assert_gives_everything()


class PipFromGit(Pip):
    def test_a_git_url_installs(self) -> None:
        self.pip("install", f"git+{self.make_repository()}")
        self.assert_gives_everything()


class NvccOffThePath(Outside):
    def test_cuda_home_is_enough(self) -> None:
        if not (nvcc := shutil.which("nvcc")):
            self.skipTest("no nvcc")
        path = [folder for folder in os.get_exec_path() if not shutil.which("nvcc", path=folder)]
        settings = {"PATH": ":".join(path), "CUDA_HOME": str(Path(nvcc).resolve().parents[1])}
        if not shutil.which("c++", path=settings["PATH"]):
            self.skipTest("nvcc is beside the host's compiler")
        self.assertIn("CUDA backend ON", run(CMAKE, "-S", ROOT, "-B", "build", **settings))


class Cuda12(Outside):
    """The toolkit is CUDA12_HOME, or else conda-forge's oldest that takes today's compilers."""

    def test_the_headers_compile_under_nvcc_and_nvrtc(self) -> None:
        home = Path(os.environ.get("CUDA12_HOME", self.work / "cuda"))
        if "CUDA12_HOME" not in os.environ:
            if not shutil.which("micromamba"):
                self.skipTest("needs CUDA12_HOME or micromamba")
            gcc = int(run(os.environ["CXX"], "-dumpversion").split(".")[0])
            packages = [f"cuda-version={'12.0' if gcc <= 12 else '12.9'}", "cuda-nvcc-impl"]
            packages += ["cuda-cudart-dev", "cuda-nvrtc"]
            run("micromamba", "create", "-qyp", home, "-c", "conda-forge", *packages, seconds=900)
        nvcc = home / "bin" / "nvcc"
        self.assertIn("release 12.", run(nvcc, "--version"))
        (target,) = home.glob("targets/*")
        settings = {"NVCC": str(nvcc), "NVRTC": f"{target}/lib/libnvrtc.so.12"}
        settings |= {"CUDA_INCLUDE": f"{target}/include", "LD_LIBRARY_PATH": f"{target}/lib"}
        settings |= {"NVCC_APPEND_FLAGS": ""}
        tests = ROOT / "tests" / "headers" / "headers_test.py"
        run(sys.executable, tests, "Nvcc", "Nvrtc", seconds=SECONDS, **settings)


if __name__ == "__main__":
    unittest.main(verbosity=2)
