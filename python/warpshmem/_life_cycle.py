"""Starting and ending a job, under whatever launcher."""

from __future__ import annotations

import contextlib
import functools
import importlib
import itertools
import os
import signal
import sys
import threading
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

from . import _core, _job, _kernels, _members
from ._compile import hook
from ._errors import Error, integer
from ._members import Members
from ._teams import TEAM_NODE, TEAM_SHARED, TEAM_WORLD, enrol

_CURRENT_DEVICE = -1
_store_rounds = itertools.count()


def unique_id() -> bytes:
    """Make the id of a new job, for `init`. It admits its holder, so keep it out of logs."""
    return _core.unique_id()


def _join_process_group(group: Any, device: int) -> None:  # noqa: ANN401
    distributed = sys.modules["torch.distributed"]
    rank, size = distributed.get_rank(group), distributed.get_world_size(group)
    if device != _CURRENT_DEVICE and "nccl" in distributed.get_backend(group):
        sys.modules["torch"].cuda.set_device(device)  # where NCCL stages the id
    sent = [unique_id() if rank == 0 else None]
    distributed.broadcast_object_list(sent, distributed.get_global_rank(group, 0), group)
    _core.init_by_id(sent[0] or b"", rank, size, device)


@functools.cache
def _torchrun_store() -> tuple[Any, int, int]:
    """Kept for good, since rank 0 may be its server."""
    try:
        distributed = importlib.import_module("torch.distributed")
    except ImportError as error:
        raise Error(
            "MASTER_ADDR, RANK and WORLD_SIZE say that torchrun started this process, but PyTorch "
            "cannot be imported; unset them, or pass unique_id, rank and size"
        ) from error
    store, rank, size = next(distributed.rendezvous("env://"))
    return store, rank, size


def _join_torchrun(device: int) -> None:
    store, rank, size = _torchrun_store()
    # The store outlives a restart of the workers.
    key = f"warpshmem/{os.environ.get('TORCHELASTIC_RESTART_COUNT', '0')}/{next(_store_rounds)}"
    if rank == 0:
        store.set(key, unique_id())
    _core.init_by_id(store.get(key), rank, size, device)
    if rank == 0:
        store.delete_key(key)


class _Plan(NamedTuple):
    members: Members | None  # None for those of the launcher, who tells them at the join
    join: Callable[[int], None]  # takes the device


def _plan_for_process_group(group: Any) -> _Plan:  # noqa: ANN401
    return _Plan(_members.of_process_group(group), functools.partial(_join_process_group, group))


def _plan_by_environment() -> _Plan:
    """torchrun comes first, since it is often itself started by srun or mpirun."""
    names = os.environ.keys()
    has_store = names >= {"MASTER_ADDR", "MASTER_PORT", "RANK", "WORLD_SIZE"}
    distributed = sys.modules.get("torch.distributed")
    by_torchrun = _Plan(
        _members.of_variables("torchrun's job", "RANK", "WORLD_SIZE"), _join_torchrun
    )
    by_launcher = _Plan(None, _core.init_by_launcher)
    if has_store and "TORCHELASTIC_RUN_ID" in names:
        return by_torchrun
    if names & {"WARPSHMEM_JOB", "PMIX_RANK", "PMI_RANK"}:
        return by_launcher
    if distributed and distributed.is_available() and distributed.is_initialized():
        return _plan_for_process_group(distributed.group.WORLD)
    return by_torchrun if has_store else by_launcher


def _plan_for_group(group: Any) -> _Plan:  # noqa: ANN401
    mpi, distributed = sys.modules.get("mpi4py.MPI"), sys.modules.get("torch.distributed")
    if mpi and isinstance(group, mpi.Comm):
        if group == mpi.COMM_NULL or group.Is_inter():
            raise ValueError("the communicator is COMM_NULL or an intercommunicator")
        join = functools.partial(_core.init_by_mpi, mpi._addressof(group))
        return _Plan(_members.of_communicator(group), join)
    if distributed and isinstance(group, distributed.ProcessGroup):
        return _plan_for_process_group(group)
    raise TypeError(
        "group must be an mpi4py communicator, or a torch process group that this process is "
        f"in, not {type(group).__name__}"
    )


def _plan(group: object, unique_id: bytes | None, rank: int | None, size: int | None) -> _Plan:
    if unique_id is None and rank is None and size is None:
        return _plan_by_environment() if group is None else _plan_for_group(group)
    if unique_id is None or rank is None or size is None or group is not None:
        raise TypeError("unique_id, rank and size go together, and in place of group")
    size = integer(size, "size", 1)
    rank = integer(rank, "rank", most=size - 1)
    given = memoryview(unique_id).tobytes()
    members = Members("the job of a unique id", rank, size, unique_id=given)
    return _Plan(members, functools.partial(_core.init_by_id, given, rank, size))


def _require_same_job(job: _job.Job, members: Members | None, device: int) -> None:
    """It asks no other PE, since they need not be making this call."""
    if members is None and not job.by_launcher:
        members = _members.of_launcher()
    if members is not None and not members.are_those_of(job.members):
        raise Error(
            f"PE {job.pe}: init: this process is already {job.members}, and is now asked to be "
            f"{members}, which is not known to have the same members; call finalize first, or "
            "split TEAM_WORLD into teams"
        )
    if _CURRENT_DEVICE not in (device, job.named_device) and device != job.named_device:
        raise Error(
            f"PE {job.pe}: init: the job runs on GPU {job.named_device}, and is now asked to run "
            f"on GPU {device}; call finalize first"
        )


def _require_place(members: Members | None) -> None:
    """The library only counts an init if C code of this process has started a job."""
    pe, size = _core.team_my_pe(_job.WORLD), _core.team_n_pes(_job.WORLD)
    if members is not None and (members.rank, members.size) != (pe, size):
        raise Error(
            f"PE {pe}: init: nvshmem_init has made this process PE {pe} of {size}, and it is now "
            f"asked to be {members}; call nvshmem_finalize first"
        )


def _ordinal(device: Any) -> int:  # noqa: ANN401
    if device is None:
        return _CURRENT_DEVICE
    if hasattr(device, "__index__") or hasattr(device, "id"):
        return integer(getattr(device, "id", device), "device")  # CuPy's Device has an id
    kind, _, index = str(device).strip().lower().partition(":")
    if kind == "cuda" and (index.isdecimal() or not index):
        return integer(int(index), "device") if index else _CURRENT_DEVICE
    if kind.isdecimal() and not index:
        return integer(int(kind), "device")
    raise ValueError(
        f"device must name a GPU, as 1 and 'cuda:1' do, not {device!r}; "
        "WARPSHMEM_BACKEND=cpu chooses the CPU backend"
    )


def init(
    group: object = None,
    *,
    device: object = None,
    unique_id: bytes | None = None,
    rank: int | None = None,
    size: int | None = None,
) -> None:
    """Join the job. Every PE must call this.

    With no arguments, the job is the one that warpshmem-run, mpirun, srun or torchrun started. It
    can also be a `group` (a torch process group or an mpi4py communicator), or the `size` processes
    that hold one `unique_id`.

    The GPU is `device`, or else the one that this thread has selected, or else the PE's rank on its
    node modulo the number of GPUs. It becomes the thread's current device.

    A further init with the same members and device is only counted, and needs a finalize of its
    own. One with others raises, and leaves the job as it is.
    """
    ordinal, plan = _ordinal(device), _plan(group, unique_id, rank, size)
    if _job.running is not None:
        _require_same_job(_job.running, plan.members, ordinal)
        _job.running.inits += 1
        return
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        _core.end_blocked_calls_on_interrupt(threading.main_thread().ident or 0)

    plan.join(ordinal)
    try:
        _require_place(plan.members)
        _core.finish_init()
    except Error:
        with contextlib.suppress(Error):
            _core.finalize()
        raise
    _job.running = _job.Job(plan.members, ordinal)
    for team in (TEAM_WORLD, TEAM_SHARED, TEAM_NODE):
        enrol(team)
    _kernels.attach_kept()
    hook.install()


def finalize() -> None:
    """Wait for this PE's GPU and for every PE, and leave the job. A normal exit does so too.

    All symmetric arrays end here. Views in other libraries keep their memory and contents until the
    last of them goes.
    """
    job = _job.running
    if job is None:
        return
    job.inits -= 1
    if job.inits == 0:
        _job.running = None
        job.lease.leave_to_views()
        _core.finalize()
        job.held.release_all()


def global_exit(status: int) -> NoReturn:
    """End every PE at once with this exit status. No exit handler runs."""
    status = integer(status, "status", most=255)
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(AttributeError, OSError, ValueError):
            stream.flush()
    _core.global_exit(status)
