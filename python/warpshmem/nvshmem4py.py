"""Runs NVIDIA's nvshmem4py on warpshmem.

Import this module before `nvshmem`, or start an unchanged program with

    python -m warpshmem.nvshmem4py PROGRAM [ARGUMENT...]

PyTorch's own NVSHMEM is left alone: its calls ask for NVIDIA's symbol version, which ours lack.
"""

import argparse
import ctypes
import functools
import importlib.util
import os
import runpy
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from . import __version__
from ._kernels import include_dir, prefix

_REMEDY = (
    "import warpshmem.nvshmem4py first, or start the program with python -m warpshmem.nvshmem4py"
)


def _address(library: ctypes.CDLL) -> int | None:
    return ctypes.cast(library.nvshmem_my_pe, ctypes.c_void_p).value


def _lend_names() -> None:
    """nvshmem4py looks for each call among the global symbols, where the first library wins."""
    soname = f"libwarpshmem.so.{__version__.partition('.')[0]}"
    process, ours = ctypes.CDLL(None), ctypes.CDLL(str(Path(prefix(), "lib", soname)))
    if hasattr(process, "nvshmem_my_pe") and _address(process) != _address(ours):
        raise ImportError(f"NVIDIA's NVSHMEM has been loaded for all libraries to use; {_REMEDY}")
    ctypes.CDLL(ours._name, ctypes.RTLD_GLOBAL)


def _with_our_headers(find: Callable[[str], Any], ours: object) -> Callable[[str], Any]:
    @functools.wraps(find)
    def find_headers(libname: str) -> Any:  # noqa: ANN401
        return ours if libname == "nvshmem" else find(libname)

    return find_headers


def _lend_headers() -> None:
    """Its kernels compile against the headers that cuda.pathfinder finds, or link the bitcode in
    the lib folder beside them. No setting puts a folder ahead of NVIDIA's wheel."""
    finder: Any = importlib.import_module("cuda.pathfinder")
    finder.find_nvidia_header_directory = _with_our_headers(
        finder.find_nvidia_header_directory, include_dir()
    )
    os.environ["NVSHMEM_HOME"] = prefix()  # which its MLIR flavour of Numba tries first


def _take_over() -> None:
    if importlib.util.find_spec("nvshmem") is None:
        raise ImportError("nvshmem4py is not installed; run pip install nvshmem4py-cu13")
    if "nvshmem.core" in sys.modules:
        raise ImportError(f"nvshmem.core has already been imported; {_REMEDY}")
    _lend_names()
    _lend_headers()


def _main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m warpshmem.nvshmem4py",
        description="Runs a program that uses NVIDIA's nvshmem4py on warpshmem.",
    )
    parser.add_argument("-m", action="store_true", help="PROGRAM is a module, as for python -m")
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="PROGRAM [ARGUMENT...]")
    given = parser.parse_args()
    if not given.command:
        parser.error("name the program to run")
    program = given.command[0]
    if not given.m and not Path(program).exists():
        parser.error(f"there is no file {program}")
    importlib.import_module("warpshmem.nvshmem4py")  # so that the program may import it too
    sys.argv = given.command
    if given.m:
        runpy.run_module(program, run_name="__main__", alter_sys=True)
        return
    if not getattr(sys.flags, "safe_path", False):
        sys.path[0] = str(Path(program).resolve().parent)
    runpy.run_path(program, run_name="__main__")


if __name__ == "__main__":
    _main()
else:
    _take_over()
