"""Windows: arrays that the program already has, which peers address by PE and offset."""

from __future__ import annotations

import array as arrays
import contextlib
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import TracebackType
from typing import Concatenate, ParamSpec, TypeVar

from . import _core, _job
from ._arrays import ArrayLike, local, shape_of
from ._core import Span
from ._dtypes import name_of
from ._errors import Error, choose, integer
from ._job import HOST, JobState, current
from ._local import USES_GPU_MEMORY, protect
from ._remote import COMPARISONS, SIGNAL_OPS, Comparison, SignalOp
from ._streams import Stream, refuse_tracing, streams_of

P = ParamSpec("P")
T = TypeVar("T")

Indices = ArrayLike | Sequence[int] | None

_MOST = 2**64 - 1

# Peers may write to these arrays until the library says otherwise, whatever the program drops.
_exposed: dict[JobState, dict[int, object]] = {}


def release_arrays(job: JobState) -> None:
    """For a job that has ended, and its windows with it."""
    _exposed.pop(job, None)


def _on_own_job(
    method: Callable[Concatenate[Window, P], T],
) -> Callable[Concatenate[Window, P], T]:
    @functools.wraps(method)
    def on_job(self: Window, /, *arguments: P.args, **options: P.kwargs) -> T:
        return _job.run_on(self._job, method, self, *arguments, **options)

    return on_job


@dataclass(slots=True)
class _List:
    """A list of pages, as the library takes it."""

    owner: object
    address: int
    count: int
    width: int
    is_on_gpu: bool = False


def _list_of(job: JobState, given: Indices, name: str, width: int) -> _List | None:
    """`width` is that of the integers that a Python sequence becomes."""
    if given is None:
        return None
    if isinstance(given, Sequence):
        try:
            packed = arrays.array("i" if width == 4 else "q", given)
        except (TypeError, OverflowError) as error:
            raise ValueError(f"{name} must hold the numbers of pages: {error}") from None
        return _List(packed, *packed.buffer_info(), width)
    span = local(job, given, name)
    if name_of(span.dtype) not in ("int32", "int64"):
        raise TypeError(f"{name} must be int32 or int64, not {name_of(span.dtype)}")
    return _List(given, span.address, span.size, span.dtype % 256 // 8, span.device != HOST)


def _lists_of(job: JobState, there: Indices, here: Indices) -> tuple[_List | None, _List | None]:
    if isinstance(there, Sequence):
        second = _list_of(job, here, "local_pages", 8)
        first = _list_of(job, there, "window_pages", second.width if second else 8)
    else:
        first = _list_of(job, there, "window_pages", 8)
        second = _list_of(job, here, "local_pages", first.width if first else 8)
    if first and second and first.count != second.count:
        raise ValueError(f"window_pages has {first.count} entries, but local_pages {second.count}")
    if first and second and first.width != second.width:
        raise TypeError("window_pages and local_pages must have the same dtype")
    return first, second


class Window:
    """An array of each PE's, open to puts, gets and signals. `register` makes one.

    Offsets are in bytes. The window keeps its array alive until it is deregistered.
    """

    def __init__(self, job: JobState, handle: int, is_on_host: bool) -> None:
        self._job, self._is_on_host = job, is_on_host
        self.handle = handle  # the warpshmem_window_t, for C code

    def __repr__(self) -> str:
        return f"<warpshmem.Window {self.handle}{'' if self._is_open() else ', deregistered'}>"

    def __enter__(self) -> Window:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        """After an exception the other PEs may never deregister, so it is left to the job's end."""
        if error is None:
            self.deregister()

    def _is_open(self) -> bool:
        return self.handle in _exposed.get(self._job, ())

    def deregister(self) -> None:
        """Wait for all traffic, and close it. It is collective unless the job has failed."""
        if self._is_open():
            _job.run_on(self._job, _core.window_deregister, self.handle)
            _exposed.get(self._job, {}).pop(self.handle, None)

    @_on_own_job
    def nbytes(self, pe: int) -> int:
        """The size of the array that `pe` has registered."""
        return _core.window_size(self.handle, self._job.peer(pe))

    @_on_own_job
    def route(self, pe: int) -> str:
        """What carries data to `pe`: "self", "p2p", "ibgda", "proxy", or "none" if it has none."""
        return _core.window_route(self.handle, self._job.peer(pe))

    def _local(self, puts: bool, array: ArrayLike) -> Span:
        span = local(self._job, array, "source" if puts else "dest")
        if not (puts or span.writable):
            raise ValueError("dest is read-only")
        return span

    def _move(self, puts: bool, array: ArrayLike, pe: int, offset: int, stream: Stream) -> None:
        job, span = self._job, self._local(puts, array)
        start, streams = integer(offset, "offset", most=_MOST), streams_of(job, stream, array)
        outcome = _core.window_move(job.heap, self.handle, puts, start, span, job.peer(pe), streams)
        protect(job, array, outcome, streams)

    @_on_own_job
    def put(self, source: ArrayLike, pe: int, offset: int = 0, *, stream: Stream = None) -> None:
        """Copy `source` into the array of `pe`."""
        self._move(True, source, pe, offset, stream)

    @_on_own_job
    def get(self, dest: ArrayLike, pe: int, offset: int = 0, *, stream: Stream = None) -> None:
        """Fill `dest` from the array of `pe`."""
        self._move(False, dest, pe, offset, stream)

    def _move_pages(
        self,
        puts: bool,
        array: ArrayLike,
        pe: int,
        lists: tuple[_List | None, _List | None],
        offset: int,
        stream: Stream,
    ) -> None:
        job, span = self._job, self._local(puts, array)
        rows = shape_of(array, span, "source" if puts else "dest")[0]
        given = [entry for entry in lists if entry]
        count, width = (given[0].count, given[0].width) if given else (rows, 0)
        if count and not rows:
            raise ValueError(f"{'source' if puts else 'dest'} has no pages")
        there, here = (entry.address if entry else 0 for entry in lists)
        pages = _core.Pages(span.nbytes // max(rows, 1), count, there, here, width)
        on_gpu = [entry.owner for entry in given if entry.is_on_gpu]
        start, peer = integer(offset, "offset", most=_MOST), job.peer(pe)
        streams = streams_of(job, stream, array, *on_gpu)
        outcome = _core.window_move_pages(
            job.heap, self.handle, puts, start, span, pages, peer, streams
        )
        protect(job, array, outcome, streams)
        for indices in on_gpu:
            protect(job, indices, USES_GPU_MEMORY, streams)

    @_on_own_job
    def put_pages(
        self,
        source: ArrayLike,
        pe: int,
        window_pages: Indices,
        local_pages: Indices = None,
        *,
        offset: int = 0,
        stream: Stream = None,
    ) -> None:
        """Copy each `source[local_pages[i]]` to page `window_pages[i]` on `pe`.

        A page is as long as `source[0]`, and the window's pages start at `offset`. The lists are
        sequences, or arrays of int32 or int64 on the host or the GPU. None stands for 0, 1, 2...
        """
        lists = _lists_of(self._job, window_pages, local_pages)
        self._move_pages(True, source, pe, lists, offset, stream)

    @_on_own_job
    def get_pages(
        self,
        dest: ArrayLike,
        pe: int,
        window_pages: Indices,
        local_pages: Indices = None,
        *,
        offset: int = 0,
        stream: Stream = None,
    ) -> None:
        """As `put_pages`, but from the window to `dest`."""
        lists = _lists_of(self._job, window_pages, local_pages)
        self._move_pages(False, dest, pe, lists, offset, stream)

    @_on_own_job
    def signal(
        self, value: int, pe: int, offset: int = 0, *, op: SignalOp = "set", stream: Stream = None
    ) -> None:
        """Set or add to an unsigned 64-bit word on `pe`, after earlier puts to its windows."""
        job, update = self._job, choose(SIGNAL_OPS, op, "op")
        start, bits = integer(offset, "offset", most=_MOST), integer(value, "value", most=_MOST)
        _core.window_signal(self.handle, start, bits, update, job.peer(pe), streams_of(job, stream))

    @_on_own_job
    def wait_until(
        self, comparison: Comparison, value: int, offset: int = 0, *, stream: Stream = None
    ) -> None:
        """Hold the stream until such a word of this PE's compares so with `value`.

        If the array is in host memory, the host itself waits.
        """
        test = choose(COMPARISONS, comparison, "comparison")
        start, bits = integer(offset, "offset", most=_MOST), integer(value, "value", most=_MOST)
        streams = streams_of(self._job, stream)
        if self._is_on_host:
            _core.window_wait_on_host(self.handle, start, test, bits)
        else:
            _core.window_wait(self.handle, start, test, bits, streams)


def _memory_of(job: JobState, array: ArrayLike) -> Span:
    span = local(job, array, "array")
    if not span.writable:
        raise ValueError("array is read-only")
    return span


def register(array: ArrayLike | None) -> Window:
    """Open a contiguous array to the other PEs. All must call it, each with any array or None.

    It first waits for the work on this PE's GPU. If it fails on one PE, it raises on all.
    """
    refuse_tracing()
    job = current()
    try:
        span = None if array is None else _memory_of(job, array)
    except (TypeError, ValueError):
        with contextlib.suppress(Error):  # so that the others do not wait for good
            _core.window_register(0, 1)
        raise
    if array is not None:
        streams_of(job, None, array)  # later signals and waits follow its library's stream
    handle = _core.window_register(*((span.address, span.nbytes) if span else (0, 0)))
    _exposed.setdefault(job, {})[handle] = array
    return Window(job, handle, span is None or span.device == HOST)
