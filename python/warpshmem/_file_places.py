"""The file of a transfer, given as a path or as an open file, and the failures that name it."""

from __future__ import annotations

import contextlib
import enum
import errno
import fcntl
import io
import os
import stat
import sys
from dataclasses import dataclass
from typing import Any, BinaryIO

FileLike = str | bytes | os.PathLike[str] | os.PathLike[bytes] | BinaryIO

_MOST_LINKS = 40
_STDOUT, _STDERR = 1, 2


class Writing(enum.Enum):
    """Where a write goes."""

    TO_PATH = enum.auto()  # to a new file that takes the name, or in place at an offset
    AT_END = enum.auto()
    AT_POSITION = enum.auto()
    OVER_CONTENT = enum.auto()  # in place of all that an open file holds


@dataclass(frozen=True, slots=True)
class Place:
    path: str
    opened: BinaryIO | None = None
    position: int = 0  # of a file that is read
    writing: Writing = Writing.TO_PATH

    def advance_to(self, offset: int) -> None:
        if self.opened is not None:
            self.opened.seek(offset)

    def size(self) -> int:
        status = os.stat(self.path)
        _require_regular(status, self.path)
        return status.st_size


def _require_regular(status: os.stat_result, name: object) -> None:
    if stat.S_ISDIR(status.st_mode):
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR), name)
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.ESPIPE, "It is a pipe, socket or device, and not a file", name)


def _path_of(file: Any) -> str:  # noqa: ANN401
    name = file.name
    try:
        if not isinstance(name, int) and os.path.samestat(os.stat(name), os.fstat(file.fileno())):
            return os.fsdecode(name)
    except OSError:
        pass  # it has no name any more
    return f"/proc/self/fd/{file.fileno()}"


def _checked_path(file: object) -> str | None:
    if not isinstance(file, str | bytes | os.PathLike):
        return None
    path = os.fsdecode(file)
    if "\0" in path:
        raise ValueError(f"the path {path!r} holds a null character")
    return path


def _descriptor_named_by(path: str) -> int | None:
    """That of this process which the path leads through, as /dev/stdout and /dev/fd/3 do."""
    with contextlib.suppress(OSError):  # the links have ended
        for _ in range(_MOST_LINKS):
            (folder, name), text = os.path.split(path), os.readlink(path)
            if os.path.realpath(folder) == os.path.realpath("/proc/self/fd"):
                return int(name)
            path = os.path.join(folder, text)
    return None


def _require_usable(file: Any, *, writes: bool) -> None:  # noqa: ANN401
    # A compressed file has a descriptor too, but its bytes are not those on the disk.
    if not isinstance(getattr(file, "raw", file), io.FileIO):
        raise TypeError(
            f"file must be a path, or a file opened in binary mode, not {type(file).__name__}"
        )
    # The transfer opens the file anew, so the kernel would not hold it to the descriptor's mode.
    access = fcntl.fcntl(file.fileno(), fcntl.F_GETFL) & os.O_ACCMODE
    is_allowed = file.writable() if writes else file.readable()
    if not is_allowed or access == (os.O_RDONLY if writes else os.O_WRONLY):
        raise ValueError(f"{file.name!r} is not open for {'writing' if writes else 'reading'}")
    _require_regular(os.fstat(file.fileno()), file.name)
    file.flush()


def _appends(descriptor: int) -> bool:
    """A file's `mode` does not tell: it is 'wb' for the output that a shell's >> has opened."""
    return bool(fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_APPEND)


def place_to_read(file: Any) -> Place:  # noqa: ANN401
    if (path := _checked_path(file)) is not None:
        return Place(path)
    _require_usable(file, writes=False)
    return Place(_path_of(file), file, file.tell())


def place_to_write(file: Any, *, has_offset: bool) -> Place:  # noqa: ANN401
    if (path := _checked_path(file)) is not None:
        descriptor = _descriptor_named_by(path)
        if descriptor is None or (has_offset and not _appends(descriptor)):
            return Place(path)
        # A new file in its place would be out of the descriptor's reach.
        if descriptor not in (_STDOUT, _STDERR) and not _appends(descriptor):
            return Place(path, writing=Writing.OVER_CONTENT)
        _require_regular(os.fstat(descriptor), path)
        file = io.FileIO(descriptor, "w", closefd=False)
    _require_usable(file, writes=True)
    for printed in (sys.stdout, sys.stderr):  # text that was printed earlier comes first
        with contextlib.suppress(AttributeError, OSError, ValueError):
            if os.path.sameopenfile(printed.fileno(), file.fileno()):
                printed.flush()
    appends = _appends(file.fileno()) or "a" in file.mode
    writing = Writing.AT_END if appends else Writing.AT_POSITION
    return Place(path or _path_of(file), file, writing=writing)


def short_file(path: str, size: int, nbytes: int, offset: int) -> OSError:
    cause = f"The file has {size} bytes, too few for {nbytes} at offset {offset}"
    return OSError(errno.ENODATA, cause, path)
