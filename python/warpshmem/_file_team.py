"""Steps that each PE takes alone before a collective transfer, and that fail on all or on none."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any, TypeVar

from . import _core
from ._errors import Error
from ._teams import Team

T = TypeVar("T")

_LONGEST_NOTE = 4096
_KINDS: dict[str, Callable[[str], Exception]] = {"TypeError": TypeError, "ValueError": ValueError}


def _share(team: Team, value: object) -> list[Any]:
    note = json.dumps(value).encode()
    lengths = _core.share_notes(team.handle, b"%15d " % len(note))
    longest = max(map(int, lengths.split()))
    notes = [b""] * team.size
    for start in range(0, longest, _LONGEST_NOTE):
        width = min(_LONGEST_NOTE, longest - start)
        parts = _core.share_notes(team.handle, note[start : start + width].ljust(width))
        notes = [old + parts[rank * width : (rank + 1) * width] for rank, old in enumerate(notes)]
    return [json.loads(note) for note in notes]


def together(
    team: Team | None, step: Callable[[], T], share: Callable[[T], object] = lambda result: None
) -> tuple[T, list[Any]]:
    """The result of `step`, and what `share` makes of it on each member, by way of JSON."""
    if team is None:
        return step(), []
    try:
        result = step()
        note = {"shared": share(result)}
    except BaseException as error:  # Ctrl-C too, after which a program may go on
        os_error = error.errno if isinstance(error, OSError) else None
        cause = str(error) or type(error).__name__
        _share(team, {"kind": type(error).__name__, "errno": os_error, "cause": cause})
        raise
    notes = _share(team, note)
    for rank, other in enumerate(notes):
        if "cause" in other:
            message = f"PE {team.translate(rank)} failed: {other['cause']}"
            if other["errno"]:
                raise OSError(other["errno"], message)
            raise _KINDS.get(other["kind"], Error)(message)
    return result, [other["shared"] for other in notes]


def require_equal(told: list[Any], what: str) -> None:
    for rank, other in enumerate(told):
        if other != told[0]:
            raise ValueError(f"the PEs differ in {what}: {told[0]} at rank 0, {other} at {rank}")
