"""The C++ half, which is compiled against the installed PyTorch when it is first needed."""

from __future__ import annotations

import functools
import hashlib
import importlib.util
import os
import re
import shlex
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import filelock
import torch

from .._errors import Error
from .._kernels import include_dir, prefix

_MODULE = "warpshmem_torch"
_SOURCES = Path(__file__).parent / "csrc"
_TORCH = Path(torch.__file__).parent
_MOST_COMPILERS = 6  # each takes about 1 GiB of memory
_OLDEST_TORCH = (2, 11)
_NOT_SUPPORTED = 3
_FLAGS = [
    *("-std=c++20", "-O1", "-fPIC", "-fvisibility=hidden", "-DNDEBUG"),
    "-DWARPSHMEM_NO_CUDA_HEADERS",
    f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}",
]


def _cache_folder() -> Path:
    if folder := os.environ.get("TORCH_EXTENSIONS_DIR", "").strip():
        return Path(folder).expanduser() / "warpshmem"
    return (
        Path(os.environ.get("XDG_CACHE_HOME", "").strip() or "~/.cache").expanduser() / "warpshmem"
    )


def _cached_path() -> Path:
    """PyTorch's C++ classes change without notice, so no build serves two versions of it."""
    digest = hashlib.sha256(repr((torch.version.git_version, _FLAGS)).encode())
    headers = Path(include_dir())
    interface = [*headers.glob("warpshmem/api/*.h"), *headers.glob("warpshmem/types/*.h")]
    for path in [*sorted(_SOURCES.glob("*.[ch]*")), *sorted(interface)]:
        digest.update(path.read_bytes())
    name = f"{_MODULE}{sysconfig.get_config_var('EXT_SUFFIX')}"
    return _cache_folder() / f"torch-{torch.__version__}-{digest.hexdigest()[:16]}" / name


def _run_compiler(*arguments: str) -> None:
    compiler = shlex.split(os.environ.get("CXX", "")) or ["c++"]
    needs = (
        "warpshmem.torch compiles an extension at first use, and needs a C++20 compiler (set CXX) "
        "and Python's headers (python3-dev)"
    )
    try:
        result = subprocess.run(
            [*compiler, *arguments], capture_output=True, text=True, check=False
        )
    except OSError as error:
        raise Error(f"{needs}, but cannot run {compiler[0]}: {error}", _NOT_SUPPORTED) from None
    if result.returncode != 0:
        said = result.stderr[-4000:]
        raise Error(f"{needs}. With PyTorch {torch.__version__} it failed:\n{said}", _NOT_SUPPORTED)


def _compile_sources(sources: list[Path], code: Path) -> str:
    """PyTorch's headers take a third of the time of all sources, so these are read as one file."""
    whole = code.with_suffix(".cpp")
    whole.write_text("".join(f'#include "{source.name}"\n' for source in sources))
    _run_compiler(
        *(*_FLAGS, f"-I{_SOURCES}", f"-I{include_dir()}", "-isystem", f"{_TORCH}/include"),
        *("-isystem", sysconfig.get_path("include"), "-c", str(whole), "-o", str(code)),
    )
    return str(code)


def _compile(target: Path) -> None:
    sources = sorted(_SOURCES.glob("*.cpp"))
    parts = min(max(len(os.sched_getaffinity(0)) // 2, 1), _MOST_COMPILERS)
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch, ThreadPoolExecutor() as pool:
        shares = [sources[part::parts] for part in range(parts)]
        paths = [Path(scratch, f"{part}.o") for part in range(parts)]
        objects = list(pool.map(_compile_sources, shares, paths))
        library = Path(scratch, target.name)
        # These libraries are loaded before the extension is, so it needs no path to them.
        _run_compiler(
            *("-shared", *objects),
            *(f"-L{prefix()}/lib", f"-L{_TORCH}/lib", "-lwarpshmem", "-ltorch_cpu", "-lc10"),
            *("-o", str(library)),
        )
        library.replace(target)


def build() -> str:
    """Compile the extension for this PyTorch unless that has been done, and give its path.

    The first use calls it. Call it ahead of time where jobs start without a compiler. Any number of
    processes may call it at once: one compiles, and the others wait.
    """
    version = tuple(map(int, re.findall(r"\d+", torch.__version__)[:2]))
    if version < _OLDEST_TORCH:
        raise Error(f"warpshmem.torch needs PyTorch 2.11 or later, not {torch.__version__}")
    target = _cached_path()
    if target.exists():
        return str(target)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(target.with_name("lock")):
            if not target.exists():
                print(f"warpshmem: compiling {target}, which happens once", file=sys.stderr)
                _compile(target)
    except OSError as error:
        raise Error(
            f"warpshmem.torch cannot keep its extension in {target.parent}: {error}; "
            "set TORCH_EXTENSIONS_DIR to a folder that can be written"
        ) from None
    return str(target)


@functools.cache
def load() -> Any:  # noqa: ANN401
    spec = importlib.util.spec_from_file_location(_MODULE, build())
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
