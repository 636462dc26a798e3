"""The exceptions that carry the runtime's messages."""

import operator
from collections.abc import Iterable, Mapping
from typing import SupportsIndex, TypeVar

from . import _core

T = TypeVar("T")

INVALID_VALUE, OUT_OF_MEMORY, JOB_FAILED = 1, 2, 100


class Error(RuntimeError):
    """The runtime refused a call, or failed at it. `code` is an NVSHMEMX_ERROR_* value."""

    def __init__(self, message: str, code: int = INVALID_VALUE) -> None:
        super().__init__(message)
        self.code = code


class OutOfMemoryError(Error, MemoryError):
    """An allocation failed on every PE alike. The heap still works."""


class PeerError(Error):
    """A Job has failed. `pes` are the PEs that are known to be the cause."""

    def __init__(self, message: str, pes: Iterable[int] = ()) -> None:
        super().__init__(message, JOB_FAILED)
        self.pes = tuple(pes)


def error_for(code: int, message: bytes) -> Error:
    """The exception for the calling thread's last failed call. The binding calls this."""
    if code == JOB_FAILED:
        return PeerError(message.decode(errors="replace"), _core.last_failed_pes())
    kind = OutOfMemoryError if code == OUT_OF_MEMORY else Error
    return kind(message.decode(errors="replace"), code)


def choose(choices: Mapping[str, T], given: str, name: str) -> T:
    """The choice named `given`, in any letter case."""
    try:
        return choices[given.strip().lower()]
    except (KeyError, AttributeError):
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"{name} must be one of {listed}, not {given!r}") from None


def integer(given: SupportsIndex, name: str, least: int = 0, most: int = 2**31 - 1) -> int:
    try:
        value = operator.index(given)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {type(given).__name__}") from None
    if not least <= value <= most:
        raise ValueError(f"{name} must be from {least} to {most}, not {value}")
    return value
