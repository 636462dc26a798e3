"""Calls that all members of a team make, in the same order. Their arrays are symmetric."""

from collections.abc import Callable
from typing import Literal

from . import _core, _tensors
from ._arrays import ArrayLike, require_alike, require_same_dtype, symmetric
from ._core import Span
from ._dtypes import itemsize, name_of
from ._errors import choose, integer
from ._job import current
from ._streams import Stream, streams_of
from ._teams import TEAM_WORLD, Team, checked

ReduceOp = Literal["sum", "prod", "min", "max", "and", "or", "xor"]
_REDUCE_OPS = {op: op for op in ("sum", "prod", "min", "max", "and", "or", "xor")}


class _Buffers:
    def __init__(self, dest: ArrayLike, source: ArrayLike, stream: Stream) -> None:
        job = current()
        self.to = to = symmetric(job, dest, "dest")
        self.origin = origin = symmetric(job, source, "source", may_be_lazy=True)
        require_same_dtype(to, origin)
        overlaps = max(to.address, origin.address) < min(s.address + s.nbytes for s in (to, origin))
        if overlaps and to.address != origin.address:
            raise ValueError("dest and source overlap, but do not start at the same element")
        self.source, self.streams = source, streams_of(job, stream, dest, source)

    def run(self, function: Callable[..., None], team: Team, number: int) -> None:
        """Peers read the source where it lies, so a lazy one holds its values for that time."""
        to, origin, source, streams = self.to, self.origin, self.source, self.streams
        handle = team.handle
        if not origin.lazy:
            function(handle, to, origin, number, streams)
            return
        _tensors.apply_view(current(), source, origin, streams)
        overwritten = 0
        try:
            function(handle, to, origin, number, streams)
            overwritten = min(to.size, origin.size) if to.address == origin.address else 0
        finally:
            start = origin.address + overwritten * itemsize(origin.dtype)
            rest = Span(start, origin.size - overwritten, origin.dtype, origin.device, True)
            _tensors.apply_view(current(), source, rest, streams)


def _require_slices(whole: Span, whole_name: str, part: Span, part_name: str, team: Team) -> None:
    if whole.size != part.size * team.size:
        raise ValueError(
            f"{whole_name} must have {part.size * team.size} elements, the {part.size} of "
            f"{part_name} for each of {team.size} PEs, not {whole.size}"
        )


def _reduce(kind: str, op: str, team: Team, buffers: _Buffers) -> None:
    op, to = choose(_REDUCE_OPS, op, "op"), buffers.to
    function = getattr(_core, f"{kind}_{op}_{name_of(to.dtype)}", None)
    if function is None:
        raise TypeError(f"there is no reduction {op!r} of {name_of(to.dtype)}")
    buffers.run(function, team, to.size)


def barrier(team: Team = TEAM_WORLD, *, stream: Stream = None) -> None:
    """Hold the stream until all members are here, and their earlier puts have arrived."""
    _core.barrier(checked(team).handle, streams_of(current(), stream))


def sync(team: Team = TEAM_WORLD, *, stream: Stream = None) -> None:
    """Hold the stream until all members are here. It completes no put."""
    _core.sync(checked(team).handle, streams_of(current(), stream))


def broadcast(
    dest: ArrayLike, source: ArrayLike, root: int, team: Team = TEAM_WORLD, *, stream: Stream = None
) -> None:
    """Copy `source` of the member with rank `root` to `dest` of every member."""
    buffers = _Buffers(dest, source, stream)
    require_alike(buffers.to, buffers.origin)
    root = integer(root, "root", most=checked(team).size - 1)
    buffers.run(_core.broadcast, team, root)


def fcollect(
    dest: ArrayLike, source: ArrayLike, team: Team = TEAM_WORLD, *, stream: Stream = None
) -> None:
    """All-gather: fill `dest` with the `source` of every member, in order of rank."""
    buffers = _Buffers(dest, source, stream)
    _require_slices(buffers.to, "dest", buffers.origin, "source", checked(team))
    buffers.run(_core.fcollect, team, buffers.origin.nbytes)


def alltoall(
    dest: ArrayLike, source: ArrayLike, team: Team = TEAM_WORLD, *, stream: Stream = None
) -> None:
    """Slice j of member i's `source` becomes slice i of member j's `dest`."""
    buffers = _Buffers(dest, source, stream)
    require_alike(buffers.to, buffers.origin)
    if buffers.to.size % checked(team).size != 0:
        raise ValueError(f"{buffers.to.size} elements do not divide among {team.size} PEs")
    buffers.run(_core.alltoall, team, buffers.to.nbytes // team.size)


def reduce(
    dest: ArrayLike,
    source: ArrayLike,
    op: ReduceOp = "sum",
    team: Team = TEAM_WORLD,
    *,
    stream: Stream = None,
) -> None:
    """All-reduce: every member's `dest` gets the same bits. It may be `source`."""
    buffers = _Buffers(dest, source, stream)
    require_alike(buffers.to, buffers.origin)
    _reduce("reduce", op, checked(team), buffers)


def reduce_scatter(
    dest: ArrayLike,
    source: ArrayLike,
    op: ReduceOp = "sum",
    team: Team = TEAM_WORLD,
    *,
    stream: Stream = None,
) -> None:
    """Member i's `dest` gets the reduction of slice i of every member's `source`."""
    buffers = _Buffers(dest, source, stream)
    _require_slices(buffers.origin, "source", buffers.to, "dest", checked(team))
    _reduce("reduce_scatter", op, team, buffers)
