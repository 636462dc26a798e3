"""The CUDA stream that a call runs on. No framework is imported here: we ask those that are.

A call whose arrays all belong to PyTorch, or all to CuPy, runs on that library's current stream.
Any other call is on the current stream of each library that it may concern. If those differ, it
runs on one, and the other comes before it and goes on after it.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any, Protocol

from . import _core
from ._errors import Error, integer
from ._job import HOST, JobState


class HasStreamProtocol(Protocol):
    def __cuda_stream__(self) -> tuple[int, int]: ...


class HasStreamHandle(Protocol):
    @property
    def cuda_stream(self) -> int: ...


Stream = int | HasStreamProtocol | HasStreamHandle | None
# A handle, or that of the stream to run on and that of the one to join it with.
Streams = int | tuple[int, int]

# Sets of owners are sums of these.
TORCH, CUPY, NEITHER = 1, 2, 4
LEGACY, PER_THREAD = 1, 2  # the handles of the default streams, beside 0


class _Owners(dict[type, int]):
    def __missing__(self, kind: type) -> int:
        torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
        owner = NEITHER
        if torch and issubclass(kind, torch.Tensor):
            owner = TORCH
        elif cupy and issubclass(kind, cupy.ndarray):
            owner = CUPY
        self[kind] = owner
        return owner


OWNERS = _Owners()  # by the type of an array


@functools.cache
def _torch_getter() -> Callable[[int], int]:
    torch = sys.modules["torch"]
    if torch.version.cuda is None:
        return lambda device: 0
    # The public call makes a Stream object, which takes longer than a whole put.
    fast: Callable[[int], int] | None = getattr(torch._C, "_cuda_getCurrentRawStream", None)
    return fast or (lambda device: torch.cuda.current_stream(device).cuda_stream)


def current_of(owner: int, device: int) -> int:
    """The current stream of TORCH or CUPY."""
    if owner == TORCH:
        return _torch_getter()(device)
    handle: int = sys.modules["cupy"].cuda.get_current_stream(device).ptr
    return handle


def current_streams(device: int, owners: int, users: int) -> Streams:
    """For a call on arrays of `owners`, in a job whose memory the libraries `users` work on."""
    modules = sys.modules
    torch, cupy = modules.get("torch"), modules.get("cupy")
    of_torch = _torch_getter()(device) if torch else 0
    if not cupy:
        return of_torch
    of_cupy: int = cupy.cuda.get_current_stream(device).ptr
    if not torch or of_cupy == of_torch:
        return of_cupy

    own, other = (of_cupy, of_torch) if owners == CUPY else (of_torch, of_cupy)
    if owners in (TORCH, CUPY):
        # What a program calls during a capture is meant for the graph.
        yields = other > LEGACY and _core.is_captured(other) and not _core.is_captured(own)
        return other if yields else own

    # A library that is only imported must not tie the other's streams to the default one.
    if of_torch <= PER_THREAD and not users & TORCH:
        return of_cupy
    if of_cupy <= PER_THREAD and not users & CUPY:
        return of_torch
    main, other = max(of_torch, of_cupy), min(of_torch, of_cupy)
    if _core.is_captured(main) != (is_other_captured := _core.is_captured(other)):
        return other if is_other_captured else main
    return main, other


def add_users(job: JobState, users: int) -> None:
    """For libraries that take a view. Earlier calls have left out the stream of a new one."""
    if users & ~job.users:
        job.users |= users
        if job.device != HOST and isinstance(
            pair := current_streams(job.device, 0, job.users), tuple
        ):
            _core.join_streams(pair)


def main_of(streams: Streams) -> int:
    return streams if isinstance(streams, int) else streams[0]


def includes(streams: Streams, handle: int) -> bool:
    return handle == streams if isinstance(streams, int) else handle in streams


def handle_of(stream: Any) -> int:  # noqa: ANN401
    if type(stream) is not int:
        if hasattr(stream, "cuda_stream"):
            return int(stream.cuda_stream)
        if hasattr(stream, "__cuda_stream__"):
            return int(stream.__cuda_stream__()[1])
        if type(stream).__module__.startswith("cupy.") and hasattr(stream, "ptr"):
            return int(stream.ptr)  # before CuPy 14
    return integer(stream, "stream, unless it is a stream object,", most=2**64 - 1)


def refuse_tracing() -> None:
    """A tracer of PyTorch would make the call once, now, and leave it out of its graph."""
    torch = sys.modules.get("torch")
    if torch and torch._C._len_torch_dispatch_stack():
        keys = torch._C._TorchDispatchModeKey
        if any(torch._C._get_dispatch_mode(key) for key in (keys.FAKE, keys.PROXY)):
            raise Error(
                "only torch.compile can trace a warpshmem call, after `import warpshmem.torch`; "
                "torch.export, make_fx and allow_in_graph would leave it out"
            )


def streams_of(job: JobState, stream: Stream, *arrays: object) -> Streams:
    """For a call with these arrays, whose argument is `stream`."""
    refuse_tracing()
    owners = 0
    for array in arrays:
        owners |= OWNERS[type(array)]
    job.users |= owners
    if job.held.by_stream:
        job.held.release_finished()
    if stream is not None:
        return handle_of(stream)
    return 0 if job.device == HOST else current_streams(job.device, owners, job.users)
