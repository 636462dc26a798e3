"""Device code that is compiled from Python, and the files that it builds against."""

import functools
import hashlib
import importlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from . import _core
from ._errors import Error, integer
from ._job import HOST, current

NOT_SUPPORTED = 3
STATE_NAME = "warpshmem_module_state"
_CUDA_ERROR_NOT_FOUND = 500

# The code that compilers keep loaded from job to job: its handle, its GPU, and what attaches it.
_kept: dict[int, tuple[int, Callable[[int], None]]] = {}


def prefix() -> str:
    """The folder with bin, include and lib. It serves as NVSHMEM_HOME and CMAKE_PREFIX_PATH."""
    return str(Path(__file__).absolute().parent)


def include_dir() -> str:
    """The folder of nvshmem.h."""
    return f"{prefix()}/include"


def link_flags() -> list[str]:
    """What links an extension module to the library that this package uses."""
    return [f"-L{prefix()}/lib", "-lwarpshmem", f"-Wl,-rpath,{prefix()}/lib"]


@functools.cache
def _headers_digest() -> str:
    digest = hashlib.sha256()
    for header in sorted(Path(include_dir()).rglob("*.h")):
        digest.update(header.read_bytes())
    return digest.hexdigest()[:16]


def attach_module(handle: int) -> None:
    """Ready a CUmodule that was compiled with nvshmem.h, given its address, for the current job.

    It raises Error for a module that holds no state of warpshmem's.
    """
    current()
    _core.attach_module(integer(handle, "handle", most=2**64 - 1))


def job_gpu() -> int:
    """The GPU of the current job, which must have one."""
    device = current().device
    if device == HOST:
        raise Error("the CPU backend runs no device code", NOT_SUPPORTED)
    return device


def keep_attached(handle: int, attach: Callable[[int], None]) -> None:
    """Ready a CUmodule or a CUlibrary for this job, and for later ones on the same GPU."""
    device = job_gpu()
    attach(handle)
    _kept[handle] = device, attach


def forget(handle: int) -> None:
    """Call this before such code is unloaded."""
    _kept.pop(handle, None)


def attach_kept() -> None:
    """Init calls this, since the state in that code points into the last job."""
    for handle, (device, attach) in list(_kept.items()):
        if device == current().device and handle in _kept:
            attach(handle)


def raw_module(code: str, options: Iterable[str] = (), **arguments: Any) -> Any:  # noqa: ANN401
    """Compile `code`, which may include nvshmem.h, to a cupy.RawModule for the current job.

    The other arguments are RawModule's.
    """
    device = job_gpu()
    cupy = importlib.import_module("cupy")
    flags = options.split() if isinstance(options, str) else list(options)
    if not any(flag.lstrip("-").startswith("std") for flag in flags):
        flags.append("--std=c++17")
    # CuPy's cache on disk knows the options, but not what the code includes.
    flags += [f"-I{include_dir()}", f"-DWARPSHMEM_HEADERS_DIGEST={_headers_digest()}"]
    module = cupy.RawModule(code=code, options=tuple(flags), **arguments)
    with cupy.cuda.Device(device):
        handle = module.module.ptr
        if _has_state(cupy, module):
            attach_module(handle)
    return module


def _has_state(cupy: Any, module: Any) -> bool:  # noqa: ANN401
    """CuPy's compilers keep the state's name, so code without it does not include nvshmem.h."""
    try:
        module.get_global(STATE_NAME)
    except cupy.cuda.driver.CUDADriverError as error:
        if error.status != _CUDA_ERROR_NOT_FOUND:
            raise
        return False
    return True
