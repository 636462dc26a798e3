"""The job that process groups share: the first one starts it, and the last one ends it."""

from __future__ import annotations

import atexit
import functools
import os
import sys
import traceback
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from .. import _job, _life_cycle
from .._errors import Error
from . import _extension

_holds_init = False  # one init of the running job is the groups'
_started: tuple[_job.JobState, frozenset[int]] | None = None  # by us, with its global ranks
_outlived: _job.JobState | None = None  # the last job whose failure is an exception


def device_type() -> str:
    """That of a job that starts now. It does not start CUDA, so the process may still fork."""
    if _job.running is not None:
        return _job.backend()
    choice = os.environ.get("WARPSHMEM_BACKEND", "").strip().strip("\"'").strip().lower()
    if choice in ("cpu", "cuda"):
        return choice
    return "cuda" if torch.cuda.device_count() else "cpu"


@functools.cache
def extension() -> Any:  # noqa: ANN401
    module = _extension.load()
    module.set_shutdown_hooks(_show_exception, _leave)
    module.set_interrupt(_interrupt)
    atexit.register(module.prepare_exit)
    return module


def start(store: Any, ranks: Sequence[int], rank: int, timeout: timedelta, device: Any) -> None:  # noqa: ANN401
    """Start a job of the global `ranks`, of which this process is number `rank`."""
    global _started  # noqa: PLW0603

    extension().forget_failure()

    def init(unique_id: bytes) -> None:
        _life_cycle.init(device=device, unique_id=unique_id, rank=rank, size=len(ranks))

    extension().share_unique_id(store, rank, len(ranks), timeout, init)
    _started = _job.current(), frozenset(ranks)


def _start_to_outlive(init: Callable[[], None]) -> None:
    global _outlived  # noqa: PLW0603
    extension().start_job_to_outlive(init)
    _outlived = _job.running


def forget_earlier_failure() -> None:
    if _job.running is not _outlived:
        extension().forget_failure()


def join(store: Any, ranks: Sequence[int], rank: int, timeout: timedelta, device: Any) -> None:  # noqa: ANN401
    """Make sure of a job that has all the ranks of a new group, and lasts as long as any group."""
    global _holds_init  # noqa: PLW0603
    if _job.running is None:
        _start_to_outlive(lambda: start(store, ranks, rank, timeout, device))
    else:
        _require_members(_job.running, ranks, device)
        forget_earlier_failure()
        _job.running.inits += not _holds_init
    _holds_init = True


def join_launchers_job() -> None:
    """The same for the job of mpirun, srun or warpshmem-run, before the first group."""
    global _holds_init  # noqa: PLW0603
    if _job.running is None:
        _start_to_outlive(_life_cycle.init)
    elif not _holds_init:
        _life_cycle.init()
    _holds_init = True


def _require_members(job: _job.JobState, ranks: Sequence[int], device: Any) -> None:  # noqa: ANN401
    members = _started[1] if _started and _started[0] is job else job.members.ranks
    if outside := set(ranks) - set(members or range(job.n_pes)):
        raise Error(
            f"PE {job.pe}: the new group has rank {min(outside)}, which is not among the "
            f"{job.n_pes} PEs of the running job; call warpshmem.init() on all ranks before the "
            "first warpshmem group is made"
        )
    if device is not None and job.device not in (_job.HOST, device.index):
        raise Error(
            f"PE {job.pe}: the group is asked to run on {device}, but the job runs on GPU "
            f"{job.device}; call torch.cuda.set_device before it starts"
        )


def _show_exception() -> None:
    """A group that is destroyed in a `finally` waits for ranks that may never come."""
    error = sys.exc_info()[1]
    if isinstance(error, Exception) and not getattr(error, "_is_shown_by_warpshmem", False):
        error._is_shown_by_warpshmem = True  # type: ignore[attr-defined]
        said = "".join(traceback.format_exception(error))
        print(
            f"warpshmem: PE {_job.my_pe()} destroys a process group, which waits for its other "
            f"ranks, while it handles this exception:\n{said}",
            end="",
            file=sys.stderr,
            flush=True,
        )


def _has_package_calls_on_gpu() -> bool:
    return _outlived is not None and _outlived.device != _job.HOST and _outlived.users != 0


def _interrupt() -> None:
    """A call on a GPU returns before its work is done, so it cannot report what happens later."""
    module = extension()
    if not module.has_job_failed():
        return
    if isinstance(sys.exc_info()[1], dist.DistBackendError):  # as from autograd's thread
        module.acknowledge_failure()
    if _job.running is _outlived:
        module.await_failure()  # so that the package's later calls raise it themselves
    module.interrupt_if_results_are_undefined(_has_package_calls_on_gpu())


def _leave() -> None:
    global _holds_init  # noqa: PLW0603
    try:
        _interrupt()
    finally:
        _holds_init = False
        _life_cycle.finalize()
        if _job.running is None:
            extension().close_arena()
