"""A file transfer whose arguments have been checked, and the ways in which it reaches its place."""

from __future__ import annotations

import os
import threading
from dataclasses import dataclass
from typing import BinaryIO, NamedTuple

from . import _core, _file_memory
from ._core import Span
from ._errors import choose, error_for
from ._file_places import Place, Writing
from ._file_team import require_equal, together
from ._progress import Bar, Progress
from ._streams import Stream
from ._teams import Team, checked

_READ, _WRITE, _SAVE, _APPEND = range(4)
ENGINES = {"auto": 0, "cached": 1, "uncached": 2, "cufile": 3}
_last = threading.local()


class FileReport(NamedTuple):
    engine: str
    reason: str


def last_file_report() -> FileReport | None:
    """Which engine this thread's last file transfer took, and why."""
    return getattr(_last, "report", None)


def conclude(outcome: tuple[int, int, bytes, int, bytes], reason: str = "") -> None:
    """Notes the report of a transfer, and raises its failure."""
    code, os_error, message, engine, its_reason = outcome
    _last.report = FileReport(list(ENGINES)[engine], reason or its_reason.decode(errors="replace"))
    if code != 0:
        cause = message.partition(b": ")[2]
        raise (
            OSError(os_error, cause.decode(errors="replace"))
            if os_error
            else error_for(code, cause)
        )


@dataclass(frozen=True, slots=True)
class Transfer:
    place: Place
    span: Span
    stream: int
    engine: int
    bar: Bar
    owner: object  # of the span's memory

    def read(self, team: Team | None, offset: int, nbytes: int) -> None:
        self._run(_READ, team, offset, nbytes)

    def write(
        self, team: Team | None, offset: int | None, nbytes: int, total: int, header: bytes = b""
    ) -> None:
        """The header, and `nbytes` of this PE's. Those of all members make `total`."""
        writing, file = self.place.writing, self.place.opened
        if file is not None and writing is Writing.AT_END:
            self._run(_APPEND, team, 0, nbytes, header)
            file.seek(0, os.SEEK_END)
        elif file is not None:
            self._write_at_position(file, team, offset or 0, nbytes, total, header)
        elif writing is Writing.OVER_CONTENT:
            self._write_in_place(team, 0, nbytes, header)
            together(team, lambda: os.truncate(self.place.path, len(header) + total))
        elif offset is None:
            self._run(_SAVE, team, 0, nbytes, header)
        else:
            self._write_in_place(team, offset, nbytes, header)

    def _write_at_position(
        self, file: BinaryIO, team: Team | None, gap: int, nbytes: int, total: int, header: bytes
    ) -> None:
        """Processes may share the position, as they do under a shell's >. One relative seek is
        atomic, so it takes the range from them before anything is written."""
        step, leads = gap + len(header) + total, team is None or team.rank == 0
        if team is not None:
            _, starts = together(team, file.tell, lambda position: position + gap)
            require_equal(starts, "where the write starts")
        end, ends = together(team, lambda: file.seek(step * leads, os.SEEK_CUR), int)
        end = ends[0] if ends else end
        try:
            # A shared position has moved already. No member gets past the write before this.
            if file.tell() < end and not leads:
                file.seek(end)
            self._write_in_place(team, end - step + gap, nbytes, header)
        except BaseException:
            if file.tell() == end:
                file.seek(end - step)
            raise

    def _write_in_place(self, team: Team | None, offset: int, nbytes: int, header: bytes) -> None:
        """The header comes last, so that what a failure leaves does not load."""

        def write_header() -> None:
            if team is None or team.rank == 0:
                with open(os.open(self.place.path, os.O_WRONLY), "wb") as file:
                    file.seek(offset)
                    file.write(header)

        self._run(_WRITE, team, offset + len(header), nbytes)
        if header:
            together(team, write_header)

    def _run(
        self, kind: int, team: Team | None, offset: int, nbytes: int, header: bytes = b""
    ) -> None:
        handle, path = None if team is None else team.handle, os.fsencode(self.place.path)
        memory = self.span, nbytes, self.stream
        try:
            outcome = _core.move_file(
                kind, handle, path, offset, *memory, self.engine, header, self.bar
            )
        finally:
            self.bar.close()
        conclude(outcome)


@dataclass(frozen=True, slots=True)
class Options:
    """The keywords that every file call has."""

    team: Team | None
    stream: Stream
    engine: str
    progress: Progress

    def __post_init__(self) -> None:
        if self.team is not None:
            checked(self.team)

    @property
    def engine_code(self) -> int:
        return choose(ENGINES, self.engine, "engine")

    def transfer(self, place: Place, owner: object, span: Span) -> Transfer:
        stream = _file_memory.stream_for(owner, span, self.stream)
        return Transfer(
            place, span, stream, self.engine_code, Bar(place.path, self.progress), owner
        )
