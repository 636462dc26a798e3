"""What this process knows of its job."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import Literal

from . import _core
from ._errors import Error, integer
from ._held import Held
from ._members import Members, everyone

HOST = -1
WORLD = 0


@dataclass(eq=False, slots=True)
class Allocation:
    """One allocation of the symmetric heap."""

    start: int
    end: int
    is_freed: bool = False


class Job:
    def __init__(self, members: Members | None, device: int) -> None:
        """`members` is None for those of the launcher. `device` is the GPU asked for, or -1."""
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


running: Job | None = None


def current() -> Job:
    if running is None:
        raise Error("there is no job; call warpshmem.init() first")
    return running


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
