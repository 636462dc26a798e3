"""Jobs beside the default one, which report a failure and do not end the process."""

from __future__ import annotations

import contextlib
import functools
import math
import threading
import time
from collections.abc import Callable
from types import TracebackType
from typing import Any, Concatenate, ParamSpec, TypeVar

from . import _alltoallv, _arrays, _collectives, _core, _files, _job, _messages, _remote, _teams
from ._errors import Error
from ._joining import ordinal_of, plan_for, watch_interrupts
from ._teams import TEAM_NODE, TEAM_SHARED, TEAM_WORLD, Team
from ._windows import register, release_arrays

P = ParamSpec("P")
T = TypeVar("T")


def _method(function: Callable[P, T]) -> Callable[Concatenate[Job, P], T]:
    @functools.wraps(function)
    def method(self: Job, /, *arguments: P.args, **options: P.kwargs) -> T:
        return _job.run_on(self._state, function, *arguments, **options)

    del method.__wrapped__  # or its signature would lose the first parameter to `self`
    return method


def _seconds(timeout: float | None) -> float:
    if timeout is None:
        return 0.0
    if not (math.isfinite(timeout) and timeout > 0):
        raise ValueError(f"timeout must be a positive number of seconds or None, not {timeout}")
    return float(timeout)


class _Creator:
    """The Starter of a Job."""

    def __init__(self, device: int, timeout: float) -> None:
        self.device, self.timeout, self.handle = device, timeout, 0

    def by_launcher(self) -> None:
        self.handle = _core.job_by_launcher(self.device, self.timeout)

    def by_id(self, unique_id: bytes, rank: int, size: int) -> None:
        self.handle = _core.job_by_id(unique_id, rank, size, self.device, self.timeout)

    def by_mpi(self, communicator: Any) -> None:  # noqa: ANN401
        rank = communicator.Get_rank()
        unique_id = communicator.bcast(_core.unique_id() if rank == 0 else None)
        self.by_id(unique_id, rank, communicator.Get_size())


class Job:
    """A job with its own heap, teams and routes. It has the module's calls as methods.

    The arguments choose its PEs as those of `init` do, and each of them must make this call. A
    process may be in any number of jobs, and needs no `init`.

    When a PE dies, or a call lasts longer than `timeout` seconds, the job fails: its calls raise
    PeerError on every PE, and `shrink` gives the survivors a new one.
    """

    def __init__(
        self,
        group: object = None,
        *,
        device: object = None,
        unique_id: bytes | None = None,
        rank: int | None = None,
        size: int | None = None,
        timeout: float | None = None,
    ) -> None:
        creator = _Creator(ordinal_of(device), _seconds(timeout))
        plan = plan_for(group, unique_id, rank, size)
        watch_interrupts()
        plan.join(creator)
        self._adopt(creator.handle)

    def _adopt(self, handle: int) -> None:
        self._state = _job.state_of(handle)
        self._closing = threading.Lock()
        for team in (TEAM_WORLD, TEAM_SHARED, TEAM_NODE):
            _job.run_on(self._state, _teams.enrol, team)
        # The same teams, whose own methods act on this job.
        self.team_world, self.team_shared, self.team_node = (
            _job.run_on(self._state, _teams.enrol_new, team._handle)
            for team in (TEAM_WORLD, TEAM_SHARED, TEAM_NODE)
        )
        pes = tuple(_core.job_parent_pe(handle, pe) for pe in range(self._state.n_pes))
        # The number that each PE had in the job that was shrunk.
        self.parent_pes: tuple[int, ...] | None = None if pes[0] < 0 else pes

    def __repr__(self) -> str:
        state = self._state
        return (
            f"<warpshmem.Job, PE {state.pe} of {state.n_pes}{'' if state.is_open else ', closed'}>"
        )

    def __enter__(self) -> Job:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        """After an exception the other PEs may never close, so they get a PeerError."""
        if error is not None:
            self.abort()
        self.close()

    @property
    def handle(self) -> int:
        """The warpshmem_job_t, for C code."""
        return self._state.handle

    def my_pe(self) -> int:
        """This process's number in the job, from 0."""
        return self._state.pe

    def n_pes(self) -> int:
        """The number of processes in the job."""
        return self._state.n_pes

    def check(self) -> None:
        """Raise PeerError if the job has failed. Call it after a framework's wait for a stream."""
        _core.job_status(self.handle)

    def abort(self) -> None:
        """Fail the job on every PE, which ends all their waits. Any thread may call this."""
        with contextlib.suppress(Error):  # it is closed, so nothing waits
            _core.job_abort(self.handle)

    def shrink(self, timeout: float | None = None) -> Job:
        """Abort this job, and give a new one of the PEs that call this, in their old order.

        It waits `timeout` seconds at most for PEs that may be alive: by default the job's timeout,
        or else WARPSHMEM_TIMEOUT. It raises PeerError on a PE that has been left out, and on the
        smaller side of a partition. This job keeps its arrays until it is closed.
        """
        handle = _core.job_shrink(self.handle, _seconds(timeout))
        shrunk = object.__new__(type(self))
        shrunk._adopt(handle)
        return shrunk

    def close(self) -> None:
        """Wait for this PE's GPU, and for every PE unless the job has failed, and release it.

        Views of its arrays keep their memory until the last of them goes. If other threads are in
        calls on the job, it is aborted first.
        """
        state = self._state
        if threading.get_ident() in state.calls:
            raise Error("a signal handler or a callback cannot close the job whose call it is in")
        with self._closing:
            if not state.is_open:
                return
            state.is_open = False
            if state.calls:
                self.abort()
            while state.calls:
                time.sleep(0.001)
            with _job.selecting(state.handle):
                state.lease.leave_to_views()
            _core.job_close(state.handle)
            state.held.release_all()
            release_arrays(state)

    backend = _method(_job.backend)
    device = _method(_job.device)
    route = _method(_job.route)

    empty = _method(_arrays.empty)
    zeros = _method(_arrays.zeros)
    free = _method(_arrays.free)
    peer_view = _method(_arrays.peer_view)
    register = _method(register)

    put = _method(_remote.put)
    get = _method(_remote.get)
    put_signal = _method(_remote.put_signal)
    signal_op = _method(_remote.signal_op)
    wait_until = _method(_remote.wait_until)
    test = _method(_remote.test)
    atomic = _method(_remote.atomic)
    fetch_atomic = _method(_remote.fetch_atomic)
    fetch = _method(_remote.fetch)
    compare_swap = _method(_remote.compare_swap)
    quiet = _method(_remote.quiet)
    synchronize = _method(_remote.synchronize)

    team_from_ranks = _method(Team.from_ranks)
    team_from_group = _method(Team.from_group)
    barrier = _method(_collectives.barrier)
    sync = _method(_collectives.sync)
    broadcast = _method(_collectives.broadcast)
    fcollect = _method(_collectives.fcollect)
    gather = _method(_collectives.gather)
    scatter = _method(_collectives.scatter)
    alltoall = _method(_collectives.alltoall)
    alltoallv = _method(_alltoallv.alltoallv)
    reduce = _method(_collectives.reduce)
    reduce_scatter = _method(_collectives.reduce_scatter)
    reduce_rmsnorm = _method(_collectives.reduce_rmsnorm)
    send = _method(_messages.send)
    recv = _method(_messages.recv)
    send_recv = _method(_messages.send_recv)

    load = _method(_files.load)
    save = _method(_files.save)
    fromfile = _method(_files.fromfile)
    tofile = _method(_files.tofile)
