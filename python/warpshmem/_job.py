"""What this process knows of its jobs, and which of them a call acts on."""

from __future__ import annotations

import contextlib
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal, ParamSpec, TypeVar

from . import _core
from ._errors import Error, integer
from ._held import Held
from ._members import Members, everyone

P = ParamSpec("P")
T = TypeVar("T")

HOST = -1
WORLD = 0
DEFAULT = 0  # the handle of the job of init


@dataclass(eq=False, slots=True)
class Allocation:
    """One allocation of the symmetric heap."""

    start: int
    end: int
    is_freed: bool = False


class JobState:
    def __init__(self, members: Members | None, device: int, handle: int = DEFAULT) -> None:
        """`members` is None for those of the launcher. `device` is the GPU asked for, or -1."""
        self.handle = handle
        self.is_open = True
        self.calls: list[int] = []  # the thread of each that is under way
        self.pe = _core.team_my_pe(WORLD)
        self.n_pes = _core.team_n_pes(WORLD)
        self.device = _core.device()
        self.inits = 1
        self.by_launcher = members is None
        self.members = members or everyone("the launcher's job", self.pe, self.n_pes)
        self.named_device = device if self.device == HOST else self.device
        self.users = 0  # the array libraries that have taken a view or passed an array
        self.held = Held()
        self.lease = _core.Lease()
        self.teams: dict[object, tuple[int, int]] = {}  # our rank in each, and its size
        self.teams_made: Counter[tuple[int, ...]] = Counter()  # from a list of these PEs
        self.heap = _core.Heap(self.device, self.n_pes)
        self.heap_distances = [0]  # from ours to each heap that peer_view has given a view of

    def peer(self, pe: int) -> int:
        if type(pe) is int and 0 <= pe < self.n_pes:
            return pe
        return integer(pe, "pe", most=self.n_pes - 1)


class _Selection(threading.local):
    job: JobState | None = None  # during a method of a created job


running: JobState | None = None  # the default job
selection = _Selection()


def active() -> JobState | None:
    """The job that this thread's calls act on."""
    return selection.job or running


def current() -> JobState:
    job = selection.job or running
    if job is None:
        raise Error("there is no job; call warpshmem.init() first")
    return job


@contextlib.contextmanager
def selecting(handle: int) -> Iterator[None]:
    """For calls of the library alone, on a job that is not open yet or any more."""
    _core.job_select(handle)
    try:
        yield
    finally:
        _core.job_select(selection.job.handle if selection.job else DEFAULT)


def state_of(handle: int) -> JobState:
    """Of a job that has just been created."""
    with selecting(handle):
        return JobState(None, HOST, handle)


def run_on(
    job: JobState, function: Callable[P, T], /, *arguments: P.args, **options: P.kwargs
) -> T:
    """Calls one of the module's functions on a created job."""
    outer, thread = selection.job, threading.get_ident()
    job.calls.append(thread)  # before the check, so that a close either refuses us or waits for us
    try:
        if not job.is_open:
            raise Error("the job has been closed")
        selection.job = job
        _core.job_select(job.handle)
        return function(*arguments, **options)
    finally:
        selection.job = outer
        _core.job_select(outer.handle if outer else DEFAULT)
        job.calls.remove(thread)


def is_initialized() -> bool:
    """Whether this process is between init and finalize."""
    return running is not None


def my_pe() -> int:
    """This process's number in the job, from 0."""
    return current().pe


def n_pes() -> int:
    """The number of processes in the job."""
    return current().n_pes


def backend() -> Literal["cuda", "cpu"]:
    """Where the symmetric arrays are."""
    return "cpu" if current().device == HOST else "cuda"


def device() -> int | None:
    """The ordinal of this PE's GPU; None on the CPU backend."""
    ordinal = current().device
    return None if ordinal == HOST else ordinal


def route(pe: int) -> str:
    """What carries data to `pe`: "self", "p2p", "ibgda" or "proxy"."""
    return _core.route(current().peer(pe))
