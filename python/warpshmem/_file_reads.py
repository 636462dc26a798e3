"""Fills arrays from files, converting what needs it. The members of a team share the work."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import IO, Any, NamedTuple

from . import _core, _dtypes, _file_memory
from ._catalog import Stored, naming_damage
from ._file_pieces import STAGE_BYTES, Memory, PieceMover
from ._file_team import together
from ._file_transfer import Options
from ._job import current
from ._npy import Layout
from ._progress import Bar
from ._splits import Rows
from ._teams import Team

OpenMember = Callable[[str], IO[bytes]]


class Read(NamedTuple):
    stored: Stored
    rows: Rows | None  # None for all of it, which every member of a team then gets
    array: Any
    name: str  # of the array, for messages


@dataclass(frozen=True, slots=True)
class _Piece:
    """A part of a read."""

    stored: Stored
    rows: Rows
    memory: Memory
    transposes: bool
    reader: int | None = None  # the rank that reads it for all

    @property
    def is_converted(self) -> bool:
        return self.transposes or self.stored.layout.is_swapped or self.stored.member is not None


def _piece_of(read: Read, options: Options) -> _Piece:
    layout = read.stored.layout
    span, transposes = _file_memory.destination_for(read.array, layout.is_fortran, read.name)
    is_shared = options.team is not None and read.rows is None
    if is_shared and span.size != 0 and span.device != current().device:
        raise ValueError(f"a team reads only into memory of its backend, which {read.name} is not")
    memory = Memory(span.address, _file_memory.stream_for(read.array, span, options.stream))
    rows = read.rows or Rows(layout.offset, layout.nbytes)
    return _Piece(read.stored, rows, memory, transposes, 0 if is_shared else None)


def _dealt(pieces: list[_Piece], members: int) -> Iterator[_Piece]:
    """Lines the shared bytes up, and gives each member an equal run of them."""
    total = sum(piece.rows.nbytes for piece in pieces if piece.reader is not None)
    share, before = -(-total // members), 0
    for piece in pieces:
        if piece.reader is None:
            yield piece
            continue
        done, size = 0, piece.rows.nbytes
        while done < size:
            reader, used = divmod(before + done, share)
            nbytes = size if piece.is_converted else min(size - done, share - used)
            rows = Rows(piece.rows.offset + done, nbytes)
            yield _Piece(piece.stored, rows, piece.memory.plus(done), piece.transposes, reader)
            done += nbytes
        before += size


def _exactly(file: IO[bytes], nbytes: int, path: str) -> bytes:
    data = file.read(nbytes)
    if len(data) != nbytes:
        raise ValueError(f"{path!r} ends before its array does")
    return data


def _blocks(file: IO[bytes], path: str, layout: Layout, transposes: bool) -> Iterator[bytes]:
    """The values in this machine's byte order; in row-major order if it `transposes`."""
    numpy = importlib.import_module("numpy")
    native = numpy.dtype(_dtypes.name_of(layout.code))
    dtype = native.newbyteorder() if layout.is_swapped else native
    sizes = (min(STAGE_BYTES, layout.nbytes - at) for at in range(0, layout.nbytes, STAGE_BYTES))
    parts = (numpy.frombuffer(_exactly(file, size, path), dtype) for size in sizes)
    if transposes:
        whole, step = numpy.empty(layout.shape[::-1], dtype), STAGE_BYTES // dtype.itemsize
        for index, part in enumerate(parts):
            whole.reshape(-1)[index * step : (index + 1) * step] = part
        parts = numpy.nditer(whole.T, ["external_loop", "buffered"], order="C", buffersize=step)
    for part in parts:
        yield part.astype(native, copy=False).tobytes()


def _convert(piece: _Piece, mover: PieceMover, open_member: OpenMember | None) -> None:
    path, layout, member = piece.stored.path, piece.stored.layout, piece.stored.member
    with (
        naming_damage(path),
        open_member(member) if open_member and member is not None else open(path, "rb") as file,
    ):
        # A seek within a member would turn the check of its CRC off.
        (file.seek if member is None else file.read)(layout.offset)
        mover.fill(_blocks(file, path, layout, piece.transposes), piece.memory)


def _share(team: Team, pieces: list[_Piece]) -> None:
    streams = list({piece.memory.stream for piece in pieces})
    for stream in streams:
        _core.synchronize(stream)
    kind = _dtypes.C_TYPES[_dtypes.CODES["uint8"]]
    for piece in pieces:
        if piece.reader is not None:
            at, nbytes = piece.memory.address, piece.rows.nbytes
            _core.broadcast(team.handle, at, at, nbytes, kind, piece.reader, streams[0])
    if streams:
        _core.synchronize(streams[0])


def read_all(
    reads: Sequence[Read],
    group: Team | None,
    options: Options,
    path: str,
    open_member: OpenMember | None = None,
    verify: Callable[[], None] = lambda: None,
) -> None:
    """The members of `group` fail together. `verify` runs once this PE has read its part."""
    team = options.team

    def prepare() -> list[_Piece]:
        return [_piece_of(read, options) for read in reads]

    pieces, told = together(group, prepare, lambda all_: [p.transposes for p in all_ if team])
    if any(orders != told[0] for orders in told):
        raise ValueError("the PEs differ in whether their arrays are in Fortran order")
    pieces = list(_dealt(pieces, team.size)) if team else pieces
    own = [p for p in pieces if p.rows.nbytes != 0 and (not team or p.reader in (None, team.rank))]

    def read_own() -> None:
        bar, total = Bar(path, options.progress), sum(piece.rows.nbytes for piece in own)
        with PieceMover(writes=False, engine=options.engine_code, bar=bar, total=total) as mover:
            for piece in own:
                if piece.is_converted:
                    _convert(piece, mover, open_member)
                else:
                    mover.add(piece.stored.path, piece.rows, piece.memory)
            mover.finish()
        verify()

    together(group, read_own)
    if team is not None:
        _share(team, pieces)
