"""Moves many arrays to or from ranges of files, with one progress bar.

Bytes that lie in a file as they do in memory move directly. Others are put together in a file in
host memory, and take the same way from there, whatever kind of memory the array is in.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import mmap
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from . import _core
from ._file_transfer import ENGINES, conclude
from ._progress import Bar
from ._splits import Rows

STAGE_BYTES = 32 * 2**20
_NARROWEST_DIRECT_ROW = 2**20


@dataclass(frozen=True, slots=True)
class Memory:
    """Where an array's bytes start, and the stream whose work comes first."""

    address: int
    stream: int

    def plus(self, nbytes: int) -> Memory:
        return Memory(self.address + nbytes, self.stream)


class PieceMover(contextlib.ExitStack):
    """`total` is the bytes that it will be given. They have all moved only after `finish`."""

    def __init__(self, *, writes: bool, engine: int, bar: Bar, total: int) -> None:
        super().__init__()
        self._writes, self._engine, self._bar = writes, engine, bar
        self._done, self._total = 0, total
        self._direct: list[tuple[bytes, int, int, int, int]] = []
        self.callback(bar.close)

    def add(self, path: str, rows: Rows, memory: Memory) -> None:
        if rows.nbytes == 0:
            return
        if rows.count > 1 and rows.width < _NARROWEST_DIRECT_ROW:
            self._move_staged(path, rows, memory)
            return
        name = os.fsencode(path)
        for row in range(rows.count):
            offset, address = rows.offset + row * rows.stride, memory.address + row * rows.width
            self._direct.append((name, offset, address, rows.width, memory.stream))

    def fill(self, blocks: Iterable[bytes], memory: Memory) -> None:
        """Puts the blocks, of at most STAGE_BYTES each, one after the other into `memory`."""
        for block in blocks:
            self._stage[1][: len(block)] = block
            self._copy_stage(memory, len(block))
            memory = memory.plus(len(block))

    def finish(self) -> None:
        def tell(done: int, _: int) -> None:
            self._bar(self._done + done, self._total)

        if self._direct:
            conclude(_core.move_pieces(self._writes, self._direct, self._engine, tell))

    @functools.cached_property
    def _stage(self) -> tuple[bytes, mmap.mmap, int]:
        """Its path, its mapping, and the address of that."""
        descriptor = os.memfd_create("warpshmem-stage")
        self.callback(os.close, descriptor)
        size = min(STAGE_BYTES, self._total)
        os.ftruncate(descriptor, size)
        mapping = self.enter_context(mmap.mmap(descriptor, size))
        address = ctypes.addressof(ctypes.c_char.from_buffer(mapping))
        return b"/proc/self/fd/%d" % descriptor, mapping, address

    def _copy_stage(self, memory: Memory, nbytes: int) -> None:
        piece = self._stage[0], 0, memory.address, nbytes, memory.stream
        outcome = _core.move_pieces(self._writes, [piece], ENGINES["cached"], lambda *_: None)
        conclude(outcome, reason="the host rearranges the bytes")
        self._done += nbytes
        self._bar(self._done, self._total)

    def _move_staged(self, path: str, rows: Rows, memory: Memory) -> None:
        step = STAGE_BYTES // rows.width
        with opened(path, os.O_WRONLY if self._writes else os.O_RDONLY) as descriptor:
            for first in range(0, rows.count, step):
                count, part = min(step, rows.count - first), memory.plus(first * rows.width)
                if self._writes:
                    self._copy_stage(part, count * rows.width)
                place = rows.offset + first * rows.stride, rows.stride, rows.width, count
                if failure := _core.move_rows(self._writes, descriptor, *place, self._stage[2]):
                    raise OSError(failure, os.strerror(failure), path)
                if not self._writes:
                    self._copy_stage(part, count * rows.width)


@contextlib.contextmanager
def opened(path: str, flags: int, mode: int = 0o666) -> Iterator[int]:
    descriptor = os.open(path, flags, mode)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
