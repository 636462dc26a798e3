"""The libraries under comparison. A Peer is one that we build a benchmark against."""

from __future__ import annotations

import importlib.util
import os
import shlex
import subprocess
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from .points import MIB, Point
from .results import log

ROOT = Path(__file__).resolve().parents[2]
OURS = "warpshmem"
# What the perftest uses from outside its folder.
SHARED_SOURCES = [f"runtime/base/{name}.cpp" for name in ("deadline", "parse", "text")]
SHARED_SOURCES += ["tools/command_line.cpp"]


def tool(*command: str | Path, env: dict[str, str] | None = None) -> str:
    """Run a build tool and give its output."""
    done = subprocess.run(command, capture_output=True, text=True, env=env, check=False)
    if done.returncode != 0:
        raise OSError(f"{shlex.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
    return done.stdout + done.stderr


def nvcc(arch: str, *arguments: str | Path) -> str:
    return tool(os.environ.get("CUDACXX", "nvcc"), "-O3", f"-arch={arch}", *arguments)


def sources_in(folder: str, but: tuple[str, ...]) -> tuple[Path, ...]:
    sources = [*ROOT.glob(f"{folder}/*.cu"), *ROOT.glob(f"{folder}/*.cpp")]
    return tuple(source for source in sources if source.name not in but)


@dataclass(frozen=True)
class Peer:
    """It is found in NAME_HOME, or else in the Python package nvidia.name."""

    name: str
    version: str
    soname: str
    nvcc_flags: tuple[str, ...]
    benchmark: str  # our program, whose sources are built against it
    sources: tuple[Path, ...]
    lacks: tuple[str, ...] = ()  # how the cases start that its perftest does not have
    stalls: Callable[[Point], bool] = lambda _: False

    @property
    def key(self) -> str:
        """Its name in options and in the JSON."""
        return self.name.lower()

    def home(self) -> Path:
        variable, package = f"{self.name}_HOME", f"nvidia.{self.key}"
        folders = [os.environ.get(variable, "")]
        if not folders[0] and importlib.util.find_spec("nvidia"):
            found = importlib.util.find_spec(package)
            folders = list(found.submodule_search_locations or []) if found else []
        for folder in folders:
            if folder and Path(folder, "lib", self.soname).exists():
                return Path(folder).resolve()
        raise OSError(f"found no lib/{self.soname} in {variable} or the Python package {package}")

    def flags(self) -> list[str]:
        home = self.home()
        return [f"-I{home}/include", f"-L{home}/lib", f"-l:{self.soname}", *self.nvcc_flags]

    def build_perftest(self, program: Path, arch: str) -> None:
        log(f"building {program} against {self.home()}")
        sources = [*self.sources, *(ROOT / name for name in SHARED_SOURCES)]
        program.parent.mkdir(parents=True, exist_ok=True)
        cores = len(os.sched_getaffinity(0))
        with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(cores) as pool:

            def compile_one(source: Path) -> str:
                output = f"{scratch}/{source.name}.o"
                standard = "-std=c++17" if source.suffix == ".cu" else "-std=c++20"
                flags = [standard, "-DNDEBUG", f"-I{ROOT}", *self.flags()]
                nvcc(arch, *flags, "-c", source, "-o", output)
                return output

            objects = pool.map(compile_one, sources)
            nvcc(arch, *objects, *self.flags(), "-Xlinker=-s", "-o", program)


NVSHMEM = Peer(
    name="NVSHMEM",
    version="3.9.1",
    soname="libnvshmem_host.so.3",
    nvcc_flags=("-rdc=true", "-lnvshmem_device"),
    benchmark="warpshmem-perf",
    sources=sources_in("perftest", but=("no_gpu_backend.cpp", "tiles.cu")),
    lacks=("tma-",),
    # On one H100, NVSHMEM 3.4.5 gave no result in 20 s for those of these that were tried.
    stalls=lambda p: p.operation == "reducescatter" and p.size >= (64 if p.pes < 8 else 16) * MIB,
)
NCCL = Peer(
    name="NCCL",
    version="2.32.7",
    soname="libnccl.so.2",
    nvcc_flags=("-ldl",),
    benchmark="warpshmem-collectives",
    sources=(
        *sources_in("perftest/collectives", ("no_gpu.cpp", "with_mpi.cpp", "with_warpshmem.cpp")),
        ROOT / "perftest/rendezvous.cpp",
    ),
)
BUILT_AGAINST = {peer.key: peer for peer in (NVSHMEM, NCCL)}
PEERS = (NVSHMEM,)  # those of `run` and `sweep`
PEER_NAMED = {peer.name: peer for peer in PEERS}
HEADINGS = {"ours": OURS} | {peer.key: peer.name for peer in PEERS}
