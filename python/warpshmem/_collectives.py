"""Calls that all members of a team make, in the same order, with equal counts.

Their arrays may be symmetric or not. A buffer that only the root uses may be None elsewhere.
"""

from typing import Literal

from . import _core
from ._arrays import ArrayLike, require_alike, require_same_dtype, shape_of
from ._core import Span
from ._dtypes import C_TYPES, CODES, INT, UINT, in_c_terms, name_of
from ._errors import choose, integer
from ._job import current
from ._streams import Stream, streams_of
from ._team_call import TeamCall
from ._teams import TEAM_WORLD, Team, checked

ReduceOp = Literal["sum", "prod", "min", "max", "avg", "and", "or", "xor"]

_INTEGERS = {code for code in C_TYPES if code // 256 in (INT, UINT)}
_FLOATS = {code for name, code in CODES.items() if "float" in name and code in C_TYPES}
_BITS = _INTEGERS | {CODES["bool"]}
# The value of each warpshmem_op_t, and the types that have it.
_REDUCE_OPS = {
    "sum": (3, set(C_TYPES)),
    "prod": (4, _BITS | _FLOATS),
    "min": (5, _BITS | _FLOATS),
    "max": (6, _BITS | _FLOATS),
    "avg": (7, set(C_TYPES) - {CODES["bool"]}),
    "and": (1, _BITS),
    "or": (0, _BITS),
    "xor": (2, _BITS),
}
_NORMALIZED = ("float16", "bfloat16", "float32")


def _reduction(op: str, dtype: int) -> tuple[int, int]:
    """The warpshmem_type_t and the warpshmem_op_t."""
    code, dtypes = choose(_REDUCE_OPS, op, "op")
    if dtype not in dtypes:
        raise TypeError(f"there is no reduction {op!r} of {name_of(dtype)}")
    return C_TYPES[dtype], code


def _overlap(one: Span, other: Span) -> bool:
    distance = other.address - one.address
    return -other.nbytes < distance < one.nbytes


def _require_equal(to: Span, origin: Span) -> None:
    require_alike(to, origin)
    if to.address != origin.address and _overlap(to, origin):
        raise ValueError("dest and source overlap, but do not start at the same element")


def _require_slices(call: TeamCall, to: Span, origin: Span, *, gathers: bool) -> None:
    """One buffer has a slice for each member that is as large as the other buffer."""
    require_same_dtype(to, origin)
    whole, part = (to, origin) if gathers else (origin, to)
    whole_name, part_name = ("dest", "source") if gathers else ("source", "dest")
    if whole.size != part.size * call.size:
        raise ValueError(
            f"{whole_name} must have {part.size * call.size} elements, the {part.size} of "
            f"{part_name} for each of {call.size} PEs, not {whole.size}"
        )
    if part.address - whole.address not in (0, call.rank * part.nbytes) and _overlap(whole, part):
        raise ValueError(
            f"dest and source overlap, but {part_name} is neither the first slice of {whole_name} "
            "nor this member's own"
        )


def _with_root(
    team: Team, root: int, stream: Stream, array: object, of_root: object, name: str
) -> tuple[TeamCall, int]:
    """For a call whose argument `name`, which is `of_root`, only the root needs."""
    call = TeamCall(team, stream, array, array if of_root is None else of_root)
    root = integer(root, "root", most=call.size - 1)
    if of_root is None and root == call.rank:
        raise TypeError(f"{name} must be an array on the root, not None")
    return call, root


def barrier(team: Team = TEAM_WORLD, *, stream: Stream = None) -> None:
    """Hold the stream until all members are here, and their earlier puts have arrived."""
    _core.barrier(checked(team).handle, streams_of(current(), stream))


def sync(team: Team = TEAM_WORLD, *, stream: Stream = None) -> None:
    """Hold the stream until all members are here. It completes no put."""
    _core.team_sync(checked(team).handle, streams_of(current(), stream))


def broadcast(
    dest: ArrayLike,
    source: ArrayLike | None,
    root: int,
    team: Team = TEAM_WORLD,
    *,
    stream: Stream = None,
) -> None:
    """Copy `source` of the member with rank `root` to `dest` of every member."""
    call, root = _with_root(team, root, stream, dest, source, "source")
    to, address = call.dest(dest), 0
    if source is not None:
        origin = call.source(source)
        _require_equal(to, origin)
        address = origin.address
    call.run(_core.broadcast, to.address, address, *in_c_terms(to.size, to.dtype), root)


def fcollect(
    dest: ArrayLike, source: ArrayLike, team: Team = TEAM_WORLD, *, stream: Stream = None
) -> None:
    """All-gather: fill `dest` with the `source` of every member, in order of rank.

    `source` may be this member's own slice of `dest`, or the first.
    """
    call = TeamCall(team, stream, dest, source)
    to, origin = call.dest(dest), call.source(source)
    _require_slices(call, to, origin, gathers=True)
    call.run(_core.allgather, to.address, origin.address, *in_c_terms(origin.size, to.dtype))


def gather(
    dest: ArrayLike | None,
    source: ArrayLike,
    root: int,
    team: Team = TEAM_WORLD,
    *,
    stream: Stream = None,
) -> None:
    """As `fcollect`, but only the member with rank `root` gets the result."""
    call, root = _with_root(team, root, stream, source, dest, "dest")
    origin, address = call.source(source), 0
    if dest is not None:
        to = call.dest(dest)
        _require_slices(call, to, origin, gathers=True)
        address = to.address
    call.run(_core.gather, address, origin.address, *in_c_terms(origin.size, origin.dtype), root)


def scatter(
    dest: ArrayLike,
    source: ArrayLike | None,
    root: int,
    team: Team = TEAM_WORLD,
    *,
    stream: Stream = None,
) -> None:
    """Member i's `dest` gets slice i of `source` of the member with rank `root`."""
    call, root = _with_root(team, root, stream, dest, source, "source")
    to, address = call.dest(dest), 0
    if source is not None:
        origin = call.source(source)
        _require_slices(call, to, origin, gathers=False)
        address = origin.address
    call.run(_core.scatter, to.address, address, *in_c_terms(to.size, to.dtype), root)


def alltoall(
    dest: ArrayLike, source: ArrayLike, team: Team = TEAM_WORLD, *, stream: Stream = None
) -> None:
    """Slice j of member i's `source` becomes slice i of member j's `dest`."""
    call = TeamCall(team, stream, dest, source)
    to, origin = call.dest(dest), call.source(source)
    _require_equal(to, origin)
    count, rest = divmod(to.size, call.size)
    if rest != 0:
        raise ValueError(f"{to.size} elements do not divide among {call.size} PEs")
    call.run(_core.alltoall, to.address, origin.address, *in_c_terms(count, to.dtype))


def reduce(
    dest: ArrayLike | None,
    source: ArrayLike,
    op: ReduceOp = "sum",
    team: Team = TEAM_WORLD,
    *,
    root: int | None = None,
    stream: Stream = None,
) -> None:
    """All-reduce: every member's `dest` gets the same bits. It may be `source`.

    With `root`, only the member of that rank gets the result.
    """
    if root is not None:
        call, root = _with_root(team, root, stream, source, dest, "dest")
    elif dest is None:
        raise TypeError("dest may be None only in a reduce with a root")
    else:
        call = TeamCall(team, stream, dest, source)
    origin, address = call.source(source), 0
    if dest is not None:
        to = call.dest(dest)
        _require_equal(to, origin)
        address = to.address
    kind, code = _reduction(op, origin.dtype)
    if root is None:
        call.run(_core.allreduce, address, origin.address, origin.size, kind, code)
    else:
        call.run(_core.reduce, address, origin.address, origin.size, kind, code, root)


def reduce_scatter(
    dest: ArrayLike,
    source: ArrayLike,
    op: ReduceOp = "sum",
    team: Team = TEAM_WORLD,
    *,
    stream: Stream = None,
) -> None:
    """Member i's `dest` gets the reduction of slice i of every member's `source`.

    `dest` may be this member's own slice of `source`, or the first.
    """
    call = TeamCall(team, stream, dest, source)
    to, origin = call.dest(dest), call.source(source)
    _require_slices(call, to, origin, gathers=False)
    call.run(_core.reduce_scatter, to.address, origin.address, to.size, *_reduction(op, to.dtype))


def reduce_rmsnorm(
    dest: ArrayLike,
    residual: ArrayLike,
    source: ArrayLike,
    weight: ArrayLike,
    eps: float,
    team: Team = TEAM_WORLD,
    *,
    stream: Stream = None,
) -> None:
    """Add the sum of every member's `source` to `residual`, and normalize that into `dest`.

    Along the last axis, dest = residual / sqrt(mean(residual ** 2) + eps) * weight. `dest` may be
    `source`.
    """
    call = TeamCall(team, stream, dest, residual, source, weight)
    to, origin = call.dest(dest), call.source(source)
    total, scale = call.dest(residual, "residual"), call.source(weight, "weight")
    _require_equal(to, origin)
    require_alike(total, origin, "residual")
    require_same_dtype(scale, origin, "weight")
    if name_of(to.dtype) not in _NORMALIZED:
        raise TypeError(f"source must be one of {', '.join(_NORMALIZED)}, not {name_of(to.dtype)}")
    length = shape_of(source, origin, "source")[-1]
    if scale.size != length:
        raise ValueError(
            f"weight must have {length} elements, as the last axis of source has, not {scale.size}"
        )
    if not hasattr(eps, "__float__"):
        raise TypeError(f"eps must be a number, not {type(eps).__name__}")
    if not eps >= 0:
        raise ValueError(f"eps must be 0 or more, not {eps}")
    addresses = to.address, total.address, origin.address, scale.address
    rows = to.size // max(length, 1)
    call.run(_core.allreduce_rmsnorm, *addresses, rows, length, C_TYPES[to.dtype], float(eps))
