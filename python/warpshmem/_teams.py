"""Teams: the sets of PEs that collectives run over."""

from __future__ import annotations

import functools
import hashlib
import itertools
import sys
from collections.abc import Callable, Iterable
from typing import Any, Concatenate, ParamSpec, SupportsIndex, TypeVar

from . import _core, _job
from ._errors import Error, integer
from ._job import current

P = ParamSpec("P")
T = TypeVar("T")

_INVALID = -1
_serials = itertools.count()


def _on_own_job(method: Callable[Concatenate[Team, P], T]) -> Callable[Concatenate[Team, P], T]:
    @functools.wraps(method)
    def on_own_job(team: Team, /, *arguments: P.args, **options: P.kwargs) -> T:
        if team._job is None:
            return method(team, *arguments, **options)
        return _job.run_on(team._job, method, team, *arguments, **options)

    return on_own_job


class Team:
    """Some of the job's PEs, ranked from 0. Split TEAM_WORLD, or name the members."""

    __slots__ = ("_handle", "_job", "_name", "_serial")

    def __init__(self, handle: int, name: str | None = None) -> None:
        self._handle, self._name = handle, name
        self._job = _job.selection.job  # None for the default job's, and the module's constants
        self._serial = next(_serials)  # unlike the handle, no later team gets it

    @staticmethod
    def from_ranks(pes: Iterable[SupportsIndex]) -> Team | None:
        """The team of these PEs, ranked in this order. Each of them must call this.

        Other PEs need not, and get None at once if they do.
        """
        job = current()
        if not isinstance(pes, Iterable):
            raise TypeError(f"pes must be a list of PEs, not {type(pes).__name__}")
        members = [integer(pe, "each of pes", most=job.n_pes - 1) for pe in pes]
        key = tuple(sorted(set(members)))
        if not members or len(key) != len(members):
            raise ValueError(f"pes must name at least one PE, and none twice, not {members}")
        if job.pe not in members:
            return None
        # The members meet in the order of their numbers, which they share even if their lists
        # differ in order. All of them have made equally many teams of these PEs.
        job.teams_made[key] += 1
        met = _join(f"meeting {job.teams_made[key]}", key)
        orders = _core.share_notes(met.handle, _digest(members))
        is_agreed = orders == _digest(members) * len(members)
        if is_agreed and tuple(members) == key:
            return met
        _core.team_destroy(met.handle)
        del job.teams[met]
        if not is_agreed:
            raise ValueError(
                f"the PEs list {list(key)} in different orders; this one has {members}"
            )
        return _join(f"ordered {job.teams_made[key]}", tuple(members))

    @staticmethod
    def from_group(group: Any) -> Team:  # noqa: ANN401
        """The team with the members and ranks of a torch process group or an mpi4py communicator.

        Each member must call this. It makes one collective call on `group`.
        """
        pe = current().pe
        mpi, distributed = sys.modules.get("mpi4py.MPI"), sys.modules.get("torch.distributed")
        if mpi and isinstance(group, mpi.Intracomm) and group != mpi.COMM_NULL:
            pes = group.allgather(pe)
        elif distributed and isinstance(group, distributed.ProcessGroup):
            pes = [pe] * group.size()
            distributed.all_gather_object(pes, pe, group)
        else:
            raise TypeError(
                "group must be an mpi4py communicator, or a torch process group that this process "
                f"is in, not {type(group).__name__}"
            )
        if len(set(pes)) != len(pes):
            raise ValueError(f"the group's members are the PEs {pes}, so they are of several jobs")
        return checked(Team.from_ranks(pes))

    def __repr__(self) -> str:
        return f"warpshmem.{self._name}" if self._name else f"<warpshmem.Team {self._handle}>"

    @property
    def handle(self) -> int:
        """The nvshmem_team_t, for kernels."""
        self._place()
        return self._handle

    @property
    def rank(self) -> int:
        """This PE's number in the team."""
        return self._place()[0]

    @property
    def size(self) -> int:
        return self._place()[1]

    @_on_own_job
    def translate(self, rank: int, other: Team | None = None) -> int | None:
        """The rank in `other`, by default the world, of our member `rank`; None if it has none."""
        rank = integer(rank, "rank", most=self.size - 1)
        found = _core.team_translate_pe(self.handle, rank, checked(other or TEAM_WORLD).handle)
        return None if found == _INVALID else found

    @_on_own_job
    def split_strided(self, start: int, stride: int, size: int) -> Team | None:
        """The team of our ranks start, start + stride and so on; None on the PEs outside it.

        Every member must call this.
        """
        step = integer(stride, "stride", -(2**31))
        numbers = integer(start, "start"), step, integer(size, "size", 1)
        handle = _core.team_split_strided(self.handle, *numbers)
        return None if handle == _INVALID else enrol_new(handle)

    @_on_own_job
    def split_2d(self, xrange: int) -> tuple[Team, Team]:
        """This PE's row and column in a grid `xrange` wide. Every member must call this."""
        row, column = _core.team_split_2d(self.handle, integer(xrange, "xrange", 1))
        return enrol_new(row), enrol_new(column)

    @_on_own_job
    def destroy(self) -> None:
        """Wait for this PE's GPU, and give the team up. Every member must call this."""
        _core.team_destroy(self.handle)
        del current().teams[self]

    def _place(self) -> tuple[int, int]:
        if self._job is not None and not self._job.is_open:
            raise Error("this team is of a job that has been closed")
        try:
            return (self._job or current()).teams[self]
        except KeyError:
            raise Error("this team has been destroyed, or is of an earlier job") from None


def enrol(team: Team) -> Team:
    current().teams[team] = _core.team_my_pe(team._handle), _core.team_n_pes(team._handle)
    return team


def enrol_new(handle: int) -> Team:
    return enrol(Team(handle))


def _digest(value: object) -> bytes:
    return hashlib.blake2b(repr(value).encode(), digest_size=8).digest()


def _join(occasion: str, pes: tuple[int, ...]) -> Team:
    unique_id = int.from_bytes(_digest((occasion, pes)), "little")
    return enrol_new(_core.team_init(unique_id, len(pes), pes.index(current().pe)))


def checked(team: object) -> Team:
    if not isinstance(team, Team):
        raise TypeError(f"team must be a warpshmem.Team, not {type(team).__name__}")
    if team._job is not _job.selection.job and team._name is None:
        raise Error("this team is of another job")
    return team


TEAM_WORLD = Team(0, "TEAM_WORLD")
TEAM_SHARED = Team(1, "TEAM_SHARED")  # the PEs whose arrays peer_view reaches
TEAM_NODE = Team(2, "TEAM_NODE")
