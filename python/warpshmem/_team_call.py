"""The arrays of one collective or message: their checks, their stream and their lifetime."""

from collections.abc import Callable
from typing import Any

from . import _core
from ._arrays import ArrayLike, read, require_reach
from ._core import Span
from ._job import HOST, current
from ._local import NEEDS_NO_CARE, USES_GPU_MEMORY, USES_PINNED_MEMORY, protect, resolved
from ._streams import Stream, main_of, streams_of
from ._teams import Team, checked


class TeamCall:
    """Pass each array through `dest` or `source`, and then `run` the call."""

    __slots__ = ("_job", "_locals", "_streams", "_team", "_writes_to_host", "rank", "size")

    def __init__(self, team: Team, stream: Stream, *arrays: object) -> None:
        """`arrays` choose the stream."""
        self._job = job = current()
        self.rank, self.size = checked(team)._place()
        self._team = team._handle
        self._streams = streams_of(job, stream, *arrays)
        self._locals: list[tuple[object, int]] = []  # each with the use that `protect` takes
        self._writes_to_host = False

    def dest(self, array: ArrayLike, name: str = "dest") -> Span:
        span = read(array, name)
        if not span.writable:
            raise ValueError(f"{name} is read-only")
        if self._admit(array, span, name) == USES_PINNED_MEMORY:
            self._writes_to_host = True
        return span

    def source(self, array: ArrayLike, name: str = "source") -> Span:
        span = read(array, name, may_be_lazy=True)
        use = self._admit(array, span, name)
        if not span.lazy:
            return span
        values = resolved(self._job, array, span, self._streams)
        if use == USES_PINNED_MEMORY:
            values = values.pin_memory()
        self.keep(values)
        return self.source(values, name)

    def keep(self, memory: object) -> None:
        """Until the call has returned."""
        self._locals.append((memory, NEEDS_NO_CARE))

    def is_read_in_stream_order(self, span: Span) -> bool:
        """Otherwise it is in host memory that no stream of ours can use."""
        return span.device != HOST or (self._job.device != HOST and _core.is_pinned(span))

    def run(self, function: Callable[..., None], *arguments: Any) -> None:  # noqa: ANN401
        """As after a get, the host may read a pinned destination at once. A graph cannot wait."""
        streams = self._streams
        function(self._team, *arguments, streams)
        if self._writes_to_host and not _core.is_captured(main_of(streams)):
            _core.synchronize(streams)
            return
        for array, use in self._locals:
            protect(self._job, array, use, streams)

    def _admit(self, array: ArrayLike, span: Span, name: str) -> int:
        """Checks that the backend can use the array, and gives the care that it needs."""
        job = self._job
        if span.size == 0:
            return NEEDS_NO_CARE
        if span.device == job.device:
            if span.device == HOST or job.heap.find(span) is not None:
                return NEEDS_NO_CARE
            use = USES_GPU_MEMORY
        else:
            require_reach(job, span, name)
            if not _core.is_pinned(span):
                raise ValueError(
                    f"{name} is in host memory that is not pinned, which the GPU cannot use; move "
                    f"it to GPU {job.device}, or pin it"
                )
            use = USES_PINNED_MEMORY
        self._locals.append((array, use))
        return use
