"""Arrays outside the symmetric heap, which a stream may use after the call has returned."""

from typing import Any

from . import _tensors
from ._core import Span
from ._job import HOST, JobState
from ._streams import NEITHER, OWNERS, TORCH, Streams, current_of, includes, main_of

# What has become of a call and its local array, as in binding/transfers.cpp.
NOT_MADE, NEEDS_NO_CARE, USES_GPU_MEMORY, USES_PINNED_MEMORY = range(4)


def protect(job: JobState, array: Any, outcome: int, streams: Streams) -> None:  # noqa: ANN401
    """Keeps the memory of a local array from being reused before the stream is through with it.

    On its library's current stream, that library's allocator sees to it.
    """
    if outcome == NEEDS_NO_CARE:
        return
    owner = OWNERS[type(array)]
    if outcome == USES_GPU_MEMORY and owner != NEITHER:
        own = current_of(owner, job.device)
        if includes(streams, own):
            if owner != TORCH or own == 0:
                return
            # The tensor may have been allocated on another stream.
            if (pooled := _tensors.pooled_stream(own, job.device)) is not None:
                array.record_stream(pooled)
                return
    job.held.add(array, main_of(streams))


def resolved(job: JobState, lazy: object, span: Span, streams: Streams) -> Any:  # noqa: ANN401
    """A copy that holds the values of a lazy tensor, made in the order of `streams`."""
    with _tensors.in_order_with(streams, span.device):
        values = _tensors.packed(lazy)
    if span.device != HOST:
        protect(job, lazy, USES_GPU_MEMORY, streams)
    return values
