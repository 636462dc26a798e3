"""Starting and ending the default job."""

from __future__ import annotations

import contextlib
import sys
from typing import Any, NoReturn

from . import _core, _job, _kernels, _members
from ._compile import hook
from ._errors import Error, integer
from ._joining import CURRENT_DEVICE, ordinal_of, plan_for, watch_interrupts
from ._members import Members
from ._teams import TEAM_NODE, TEAM_SHARED, TEAM_WORLD, enrol
from ._windows import release_arrays


def unique_id() -> bytes:
    """Make the id of a new job, for `init` or `Job`. It admits its holder, so do not log it."""
    return _core.unique_id()


class _Initializer:
    """The Starter of the default job."""

    def __init__(self, device: int) -> None:
        self.device = device

    def by_launcher(self) -> None:
        _core.init_by_launcher(self.device)

    def by_id(self, unique_id: bytes, rank: int, size: int) -> None:
        _core.init_by_id(unique_id, rank, size, self.device)

    def by_mpi(self, communicator: Any) -> None:  # noqa: ANN401
        _core.init_by_mpi(sys.modules["mpi4py.MPI"]._addressof(communicator), self.device)


def _require_same_job(job: _job.JobState, members: Members | None, device: int) -> None:
    """It asks no other PE, since they need not be making this call."""
    if members is None and not job.by_launcher:
        members = _members.of_launcher()
    if members is not None and not members.are_those_of(job.members):
        raise Error(
            f"PE {job.pe}: init: this process is already {job.members}, and is now asked to be "
            f"{members}, which is not known to have the same members; call finalize first, or "
            "split TEAM_WORLD into teams"
        )
    if CURRENT_DEVICE not in (device, job.named_device) and device != job.named_device:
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
    ordinal, plan = ordinal_of(device), plan_for(group, unique_id, rank, size)
    if _job.running is not None:
        _require_same_job(_job.running, plan.members, ordinal)
        _job.running.inits += 1
        return
    watch_interrupts()
    plan.join(_Initializer(ordinal))
    try:
        _require_place(plan.members)
        _core.finish_init()
    except Error:
        with contextlib.suppress(Error):
            _core.finalize()
        raise
    _job.running = _job.JobState(plan.members, ordinal)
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
        _job.running, job.is_open = None, False
        job.lease.leave_to_views()
        _core.finalize()
        job.held.release_all()
        release_arrays(job)


def global_exit(status: int) -> NoReturn:
    """End every PE at once with this exit status. No exit handler runs."""
    status = integer(status, "status", most=255)
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(AttributeError, OSError, ValueError):
            stream.flush()
    _core.global_exit(status)
