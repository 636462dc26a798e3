"""What Triton's compiler and loader must do for a kernel that calls warpshmem.

The hooks leave every other kernel as it is, its key in Triton's cache included.
"""

import functools
import hashlib
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from triton import knobs
from triton.backends.nvidia.compiler import CUDABackend
from triton.compiler import CompiledKernel

from . import _core, _kernels
from ._errors import Error

_LIBRARY_KEY, _TORCH_KEY = "warpshmem", "libnvshmem_device"
_TORCH_WRAPPERS = "torch.distributed._symmetric_memory._nvshmem_triton"

Stage = Callable[[Any, dict[str, Any]], Any]

_attached: set[int] = set()


def bitcode(name: str = "libnvshmem_device.bc") -> str:
    path = Path(_kernels.prefix(), "lib", name)
    if not path.is_file():
        raise Error(
            f"Triton kernels need {path}, which this build left out since it found no clang-19; "
            "install clang-19, and then build warpshmem again",
            _kernels.NOT_SUPPORTED,
        )
    return str(path)


def digest() -> str:
    """Of all that decides a call's code, and that Triton's cache would not know of."""
    sources = ("_kernel_calls.py", "_triton_backend.py", "_triton_calls.py")
    whole = hashlib.sha256()
    for path in (Path(bitcode()), *map(Path(__file__).with_name, sources)):
        whole.update(path.read_bytes())
    return whole.hexdigest()[:16]


def link(options: Any) -> None:  # noqa: ANN401
    """Adds our library to the compilation that has these options, and is under way."""
    if options.backend_name != "cuda":
        raise Error("warpshmem's calls need an NVIDIA GPU", _kernels.NOT_SUPPORTED)
    libraries = dict(options.extern_libs)
    if libraries.get(_TORCH_KEY, bitcode()) != bitcode() and _LIBRARY_KEY not in libraries:
        raise Error(
            f"this kernel links {libraries[_TORCH_KEY]}, so it cannot call warpshmem too; pass no "
            "such extern_libs, and do not set torch's symmetric memory backend to NVSHMEM"
        )
    # Only the compilation's own stages hold the frozen object.
    object.__setattr__(
        options, "extern_libs", tuple((libraries | {_LIBRARY_KEY: bitcode()}).items())
    )


def _torch_is_on_nvidias() -> bool:
    memory = sys.modules["torch.distributed._symmetric_memory"]
    return bool(memory.get_backend("cuda") == "NVSHMEM")


def _is_from_torch_wrappers(libraries: Mapping[str, str]) -> bool:
    """Whether requires_nvshmem named the library."""
    wrappers = sys.modules.get(_TORCH_WRAPPERS)
    if wrappers is None or _TORCH_KEY not in libraries:
        return False
    return bool(libraries[_TORCH_KEY] == wrappers.NvshmemLibFinder.found_device_lib_path)


@functools.cache
def _hide_our_modules_from_torch() -> None:
    """Torch hands each of its kernels to NVIDIA's library, by a name that it looks up each time."""
    c10d = sys.modules["torch"]._C._distributed_c10d
    theirs: Any = getattr(c10d, "_nvshmemx_cumodule_init", None)  # absent without NVSHMEM

    def cumodule_init(module: int) -> None:
        if _torch_is_on_nvidias() and module not in _attached:
            theirs(module)

    c10d._nvshmemx_cumodule_init = cumodule_init


def _with_our_libraries(parse_options: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(parse_options)
    def parse(backend: Any, options: Mapping[str, Any]) -> Any:  # noqa: ANN401
        libraries = dict(options.get("extern_libs") or ())
        if _is_from_torch_wrappers(libraries) and not _torch_is_on_nvidias():
            _hide_our_modules_from_torch()
            # They are linked in this order.
            libraries[_TORCH_KEY] = bitcode("libwarpshmem_torch_triton.bc")
            libraries[_LIBRARY_KEY] = bitcode()
            options = {**options, "extern_libs": libraries}
        return parse_options(backend, options)

    return parse


def _checked(make_llir: Stage, options: Any) -> Stage:  # noqa: ANN401
    """Our calls elect the block's first thread, and wait for all of its threads."""

    def stage(module: Any, metadata: dict[str, Any]) -> Any:  # noqa: ANN401
        code = make_llir(module, metadata)
        if _LIBRARY_KEY in dict(options.extern_libs):
            if options.num_ctas != 1:
                raise Error(
                    "a kernel that calls warpshmem needs num_ctas=1, for one block to a program"
                )
            if metadata["num_warps"] != options.num_warps:
                raise Error(
                    "a kernel that calls warpshmem cannot be warp-specialised, since a call waits "
                    "for every warp; pass warp_specialize=False"
                )
        return code

    return stage


def _with_our_checks(add_stages: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(add_stages)
    def add(backend: Any, stages: dict[str, Stage], options: Any, *rest: Any) -> None:  # noqa: ANN401
        add_stages(backend, stages, options, *rest)
        stages["llir"] = _checked(stages["llir"], options)

    return add


def _with_attaching(init_handles: Callable[[Any], None]) -> Callable[[Any], None]:
    """Triton's hooks for loading are given no code, and could not keep a kernel from its launch."""

    @functools.wraps(init_handles)
    def load(kernel: Any) -> None:  # noqa: ANN401
        is_loaded = kernel.module is not None
        # A state with a mangled name matches too, and attaching then gives the error.
        if is_loaded or _kernels.STATE_NAME.encode() not in kernel.kernel:
            init_handles(kernel)
            return
        try:
            _kernels.job_gpu()
            init_handles(kernel)
            _kernels.keep_attached(kernel.module, _core.attach_module)
        except Error as error:
            kernel.module = kernel._run = None  # so that the next launch comes here again
            raise Error(
                f"the Triton kernel {kernel.name} cannot run: {error}", error.code
            ) from None
        _attached.add(kernel.module)

    return load


def _before_unload(module: int, *_: object) -> None:
    _kernels.forget(module)
    _attached.discard(module)


@functools.cache
def install() -> None:
    CUDABackend.parse_options = _with_our_libraries(CUDABackend.parse_options)
    CUDABackend.add_stages = _with_our_checks(CUDABackend.add_stages)
    CompiledKernel._init_handles = _with_attaching(CompiledKernel._init_handles)
    if hasattr(knobs.runtime, "kernel_unload_hook"):  # Triton 3.6 unloads no kernel
        knobs.runtime.kernel_unload_hook.add(_before_unload)
