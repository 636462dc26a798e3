"""A file that is written under another name, and then takes the place of the old one.

It keeps the rules of core/storage/replacement.cpp, for a file that many transfers write.
"""

from __future__ import annotations

import contextlib
import errno
import os
import secrets

from ._file_pieces import opened
from ._file_places import Place

_LONGEST_STEM = 100


def temporary_for(path: str, token: str) -> str:
    folder, name = os.path.split(os.path.realpath(path))
    stem = "warpshmem" if len(os.fsencode(name)) > _LONGEST_STEM else name
    return os.path.join(folder, f".{stem}.{token}.tmp")


def new_token() -> str:
    return secrets.token_hex(8)


def discard(path: str, token: str) -> None:
    with contextlib.suppress(OSError):  # it was never made, or another PE has removed it
        os.unlink(temporary_for(path, token))


def sync(descriptor: int) -> None:
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOSYS):  # FUSE may have nothing to sync
            raise


def sync_folder(folder: str) -> None:
    with contextlib.suppress(OSError), opened(folder, os.O_RDONLY) as descriptor:
        os.fsync(descriptor)


def require_writable(path: str) -> None:
    """A rename asks only the folder, and would replace a file that is protected from writes."""
    Place(path).size()
    if not os.access(path, os.W_OK, effective_ids=True):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES), path)


class Replacement:
    """Makes the temporary file. The caller must `discard` it after any failure, also of this."""

    def __init__(self, path: str, token: str, header: bytes, size: int) -> None:
        self._target, self._temporary = os.path.realpath(path), temporary_for(path, token)
        self._old = os.stat(path) if os.path.exists(path) else None
        if self._old:
            require_writable(path)
        try:
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            with open(os.open(self._temporary, flags, 0o600 if self._old else 0o666), "wb") as file:
                file.truncate(size)
                file.write(header)
                file.flush()
                sync(file.fileno())
        except OSError as error:
            raise OSError(error.errno, error.strerror, path) from None

    def commit(self) -> None:
        if self._old:
            self._inherit_rights(self._old)
        os.rename(self._temporary, self._target)
        sync_folder(os.path.dirname(self._target))

    def _inherit_rights(self, old: os.stat_result) -> None:
        """As far as this user and this file system allow."""
        for_group = (old.st_mode & 0o007) << 3  # another group gets only what everybody had
        for owner in (old.st_uid, -1):
            with contextlib.suppress(OSError):
                os.chown(self._temporary, owner, old.st_gid)
                for_group = old.st_mode & 0o070
                break
        with contextlib.suppress(OSError):
            os.chmod(self._temporary, old.st_mode & 0o707 | for_group)
