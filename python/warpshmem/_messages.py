"""Sends and receives, in which only two members of a team take part."""

from collections.abc import Iterable

from . import _core
from ._arrays import ArrayLike
from ._core import Span
from ._dtypes import in_c_terms
from ._errors import integer
from ._streams import Stream
from ._team_call import TeamCall
from ._teams import TEAM_WORLD, Team

Message = tuple[ArrayLike, int]  # with the rank of the other member


def _fields(call: TeamCall, span: Span, rank: int, name: str) -> tuple[int, int, int, int]:
    """Those of a warpshmem_message_t."""
    count, kind = in_c_terms(span.size, span.dtype)
    return span.address, count, kind, integer(rank, name, most=call.size - 1)


def _listed(messages: Iterable[Message], name: str) -> list[Message]:
    if isinstance(messages, Iterable):
        listed = list(messages)
        if all(isinstance(each, (tuple, list)) and len(each) == 2 for each in listed):
            return listed
    raise TypeError(f"{name} must be a list of pairs (array, rank)")


def send(source: ArrayLike, rank: int, team: Team = TEAM_WORLD, *, stream: Stream = None) -> None:
    """Send `source` to the member `rank`. The stream may be held until that receives it."""
    call = TeamCall(team, stream, source)
    call.run(_core.send, *_fields(call, call.source(source), rank, "rank"))


def recv(dest: ArrayLike, rank: int, team: Team = TEAM_WORLD, *, stream: Stream = None) -> None:
    """Receive the next message of the member `rank`, which has the size and type of `dest`."""
    call = TeamCall(team, stream, dest)
    call.run(_core.recv, *_fields(call, call.dest(dest), rank, "rank"))


def send_recv(
    sends: Iterable[Message] = (),
    receives: Iterable[Message] = (),
    team: Team = TEAM_WORLD,
    *,
    stream: Stream = None,
) -> None:
    """A group of sends and receives that make progress together. Each is a pair (array, rank)."""
    sends, receives = _listed(sends, "sends"), _listed(receives, "receives")
    call = TeamCall(team, stream, *(array for array, _ in sends + receives))
    outgoing = [
        _fields(call, call.source(array, f"sends[{i}]"), rank, f"the rank of sends[{i}]")
        for i, (array, rank) in enumerate(sends)
    ]
    incoming = [
        _fields(call, call.dest(array, f"receives[{i}]"), rank, f"the rank of receives[{i}]")
        for i, (array, rank) in enumerate(receives)
    ]
    call.run(_core.send_recv, outgoing, incoming)
