"""Finding NVSHMEM, and building the perftest against it."""

from __future__ import annotations

import importlib.util
import os
import shlex
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks import ROOT, log

OURS, THEIRS = "warpshmem", "NVSHMEM"


def find_nvshmem() -> Path:
    if home := os.environ.get("NVSHMEM_HOME"):
        folders = [home]
    else:
        package = importlib.util.find_spec("nvidia") and importlib.util.find_spec("nvidia.nvshmem")
        folders = list(package.submodule_search_locations or []) if package else []
    for folder in map(Path, folders):
        if (folder / "lib/libnvshmem_host.so.3").exists():
            return folder.resolve()
    raise FileNotFoundError(
        "found no lib/libnvshmem_host.so.3 in NVSHMEM_HOME or the Python package nvidia.nvshmem"
    )


def tool(*command: str | Path, env: dict[str, str] | None = None) -> str:
    """Run a build tool and give its output."""
    done = subprocess.run(command, capture_output=True, text=True, env=env, check=False)
    if done.returncode != 0:
        raise OSError(f"{shlex.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
    return done.stdout + done.stderr


def nvcc(arch: str, *arguments: str | Path) -> str:
    return tool(os.environ.get("CUDACXX", "nvcc"), "-O3", f"-arch={arch}", *arguments)


def nvshmem_libraries(home: Path) -> list[str]:
    return [f"-L{home}/lib", "-l:libnvshmem_host.so.3", "-lnvshmem_device"]


def build_against_nvshmem(program: Path, arch: str) -> None:
    home = find_nvshmem()
    log(f"building {program} against {home}")
    sources = [*ROOT.glob("perftest/*.cu"), *ROOT.glob("perftest/*.cpp")]
    sources.remove(ROOT / "perftest/no_gpu_backend.cpp")
    sources += [ROOT / f"runtime/base/{name}.cpp" for name in ("deadline", "parse", "text")]
    program.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(os.cpu_count()) as pool:

        def compile_one(source: Path) -> str:
            output = f"{scratch}/{source.name}.o"
            standard = "-std=c++17" if source.suffix == ".cu" else "-std=c++20"
            flags = [standard, "-DNDEBUG", "-rdc=true", f"-I{ROOT}", f"-I{home}/include"]
            nvcc(arch, *flags, "-c", source, "-o", output)
            return output

        objects = list(pool.map(compile_one, sources))
        nvcc(arch, "-rdc=true", *objects, *nvshmem_libraries(home), "-Xlinker=-s", "-o", program)
