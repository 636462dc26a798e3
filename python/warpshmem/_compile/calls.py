"""The calls that are custom ops, and how their arguments become those of a schema and back."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import torch

import warpshmem as ws

from .._job import current

# The kinds of parameter. A collective or message takes any memory for its arrays.
READ = "read"
WRITTEN = "written"  # as a whole
UPDATED = "updated"  # read too, or written only in part
ON_ROOT = "on_root"  # written as a whole, but only on the root if the call has one
SENDS, RECEIVES = "sends", "receives"
TABLE = "table"  # a tensor, or a list of integers
# Symmetric memory, at an address that matters.
SYMMETRIC, SYMMETRIC_WRITTEN = "symmetric", "symmetric_written"
INTEGER, NUMBER, FLOAT, TEXT, TEAM = "integer", "number", "float", "text", "team"

# What each kind becomes in a schema. `!` stands for an alias set that is written.
_SCHEMAS = {
    READ: ("Tensor? {}",),
    SYMMETRIC: ("Tensor? {}",),
    **dict.fromkeys((WRITTEN, UPDATED, ON_ROOT, SYMMETRIC_WRITTEN), ("Tensor!? {}",)),
    SENDS: ("Tensor[] {}", "SymInt[] {}_ranks"),
    RECEIVES: ("Tensor![] {}", "SymInt[] {}_ranks"),
    TABLE: ("Tensor? {}", "SymInt[]? {}_list"),
    INTEGER: ("SymInt? {}",),
    NUMBER: ("Scalar {}",),
    FLOAT: ("float {}",),
    TEXT: ("str {}",),
    TEAM: ("SymInt {}",),
}
DESTINATIONS = (WRITTEN, UPDATED, ON_ROOT, RECEIVES)
_ARRAYS = (READ, WRITTEN, UPDATED, ON_ROOT, SYMMETRIC, SYMMETRIC_WRITTEN)

# The kind of a parameter, unless its call gives another.
_USUAL = {
    "dest": WRITTEN,
    "source": READ,
    "weight": READ,
    "residual": UPDATED,
    "sends": SENDS,
    "receives": RECEIVES,
    **dict.fromkeys(("dest_counts", "source_counts", "dest_offsets", "source_offsets"), TABLE),
    "signal": SYMMETRIC_WRITTEN,
    "words": SYMMETRIC,
    **dict.fromkeys(("pe", "rank", "root"), INTEGER),
    **dict.fromkeys(("value", "expected"), NUMBER),
    "eps": FLOAT,
    **dict.fromkeys(("op", "comparison"), TEXT),
    "team": TEAM,
}


class Call(NamedTuple):
    function: Callable[..., Any]
    names: tuple[str, ...]  # of the parameters, but for `stream`
    kinds: tuple[str, ...]
    positional: int  # how many of them may be passed by position
    defaults: dict[str, Any]
    is_collective: bool  # it moves values, so that copies of its arrays would do as well
    returns: bool


def _call(
    function: Callable[..., Any],
    *,
    is_collective: bool = False,
    returns: bool = False,
    **kinds: str,
) -> Call:
    listed = [p for p in inspect.signature(function).parameters.values() if p.name != "stream"]
    return Call(
        function,
        tuple(p.name for p in listed),
        tuple((_USUAL | kinds)[p.name] for p in listed),
        sum(p.kind is not p.KEYWORD_ONLY for p in listed),
        {p.name: p.default for p in listed if p.default is not p.empty},
        is_collective,
        returns,
    )


_PLAIN_COLLECTIVES: tuple[Callable[..., None], ...] = (
    ws.broadcast, ws.fcollect, ws.scatter, ws.alltoall, ws.reduce_scatter, ws.reduce_rmsnorm,
    ws.send, ws.recv, ws.send_recv,
)  # fmt: skip
CALLS = {
    call.function.__name__: call
    for call in (
        *(_call(function, is_collective=True) for function in _PLAIN_COLLECTIVES),
        _call(ws.reduce, is_collective=True, dest=ON_ROOT),
        _call(ws.gather, is_collective=True, dest=ON_ROOT),
        _call(ws.alltoallv, is_collective=True, dest=UPDATED),
        _call(ws.put, dest=SYMMETRIC_WRITTEN),
        _call(ws.put_signal, dest=SYMMETRIC_WRITTEN),
        _call(ws.get, source=SYMMETRIC),
        _call(ws.signal_op),
        _call(ws.wait_until),
        _call(ws.atomic, dest=SYMMETRIC_WRITTEN),
        _call(ws.fetch_atomic, returns=True, dest=SYMMETRIC_WRITTEN),
        _call(ws.compare_swap, returns=True, dest=SYMMETRIC_WRITTEN),
        _call(ws.fetch, returns=True, source=SYMMETRIC),
        _call(ws.test, returns=True),
        _call(ws.barrier),
        _call(ws.sync),
        _call(ws.quiet),
        _call(ws.synchronize),
    )
}


def parameters_of(call: Call, *, mutates: bool) -> str:
    """The part of a schema between the parentheses."""
    parts = [
        form.format(name).replace("!", f"({name}!)" if mutates else "")
        for name, kind in zip(call.names, call.kinds, strict=True)
        for form in _SCHEMAS[kind]
    ]
    return ", ".join(parts)


def slots_of(call: Call, *kinds: str) -> list[tuple[int, str]]:
    """Where the op has its parameters of these kinds."""
    slots, slot = [], 0
    for kind in call.kinds:
        if kind in kinds:
            slots.append((slot, kind))
        slot += len(_SCHEMAS[kind])
    return slots


def _are(values: Iterable[object], kind: type) -> bool:
    return all([isinstance(value, kind) for value in values])  # noqa: C419 (Dynamo traces it)


def encoded(kind: str, value: Any) -> list[Any] | None:  # noqa: ANN401
    """The op's arguments for one of the call's; None if it cannot take it. Dynamo traces this."""
    if kind in _ARRAYS:
        return [value] if value is None or isinstance(value, torch.Tensor) else None
    if kind == TABLE:
        if value is None or isinstance(value, torch.Tensor):
            return [value, None]
        is_list = isinstance(value, (list, tuple, range)) and _are(value, int)
        return [None, list(value)] if is_list else None
    if kind in (SENDS, RECEIVES):
        pairs = list(value)
        arrays, ranks = [array for array, _ in pairs], [rank for _, rank in pairs]
        return [arrays, ranks] if _are(arrays, torch.Tensor) and _are(ranks, int) else None
    if kind == TEAM:
        return [value._serial] if isinstance(value, ws.Team) else None
    if kind == INTEGER:
        return [value] if value is None or isinstance(value, int) else None
    return [value] if isinstance(value, str if kind == TEXT else (int, float)) else None


def _team_of(serial: int) -> ws.Team:
    for team in current().teams:
        if isinstance(team, ws.Team) and team._serial == serial:
            return team
    raise ws.Error("this team has been destroyed, or is of an earlier job")


def run(call: Call, arguments: Sequence[Any]) -> Any:  # noqa: ANN401
    """Makes the call that the op's arguments stand for."""
    given, rest = {}, iter(arguments)
    for name, kind in zip(call.names, call.kinds, strict=True):
        value = next(rest)
        if kind == TEAM:
            value = _team_of(value)
        elif kind == TABLE:
            listed = next(rest)
            value = listed if value is None else value
        elif kind in (SENDS, RECEIVES):
            value = list(zip(value, next(rest), strict=True))
        given[name] = value
    return call.function(**given)
