"""PyTorch's tensors whose memory does not simply hold their values.

A lazy tensor is a view, such as `conj()` gives, that stands for the conjugates or the negatives of
what its memory holds.
"""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Iterator
from typing import Any

from . import _core
from ._core import Span
from ._dtypes import AS_INTEGERS
from ._job import HOST, JobState
from ._streams import LEGACY, TORCH, Streams, current_of, includes, main_of


def read(tensor: Any) -> Span:  # noqa: ANN401
    if tensor.is_nested or tensor.layout != sys.modules["torch"].strided:
        layout = "nested" if tensor.is_nested else tensor.layout
        raise BufferError(f"its layout is {layout}; pass a dense tensor")
    torch, integer = sys.modules["torch"], AS_INTEGERS.get(str(tensor.dtype).removeprefix("torch."))
    try:
        plain = (
            tensor.view(getattr(torch, integer)) if integer and not tensor.is_quantized else tensor
        )
        # Unlike __dlpack__, this touches no stream, and takes a tensor that requires a gradient.
        span = _core.read_capsule(torch.utils.dlpack.to_dlpack(plain))
    except RuntimeError as error:
        raise BufferError(str(error)) from error
    if span.size != 0 and span.address == tensor.storage_offset() * tensor.element_size():
        raise BufferError(
            f"this {type(tensor).__name__} has no memory of its own; pass a plain tensor that "
            "holds the values"
        )
    span.lazy = bool(tensor.is_conj() or tensor.is_neg())
    return span


@functools.cache
def pooled_stream(handle: int, device: int) -> Any:  # noqa: ANN401
    """The current stream, which has this handle, if it is one that PyTorch never destroys."""
    stream = sys.modules["torch"].cuda.current_stream(device)
    return None if stream.stream_id == handle else stream  # an external one has its handle for id


@contextlib.contextmanager
def in_order_with(streams: Streams, device: int) -> Iterator[None]:
    """PyTorch's operations on `device` take their place on the streams of a call."""
    cuda = sys.modules["torch"].cuda
    if device == HOST:
        _core.synchronize(streams)  # which may be writing to pinned memory
        yield
    elif isinstance(streams, tuple):  # one of the two is PyTorch's
        _core.join_streams(streams)
        yield
        _core.join_streams(streams)
    elif includes(streams, current_of(TORCH, device)):
        yield
    else:
        handle = main_of(streams)
        is_default = handle <= LEGACY
        with cuda.stream(
            cuda.default_stream(device) if is_default else cuda.ExternalStream(handle, device)
        ):
            yield


def packed(tensor: Any) -> Any:  # noqa: ANN401
    """The values in row-major order, copied only if need be."""
    return tensor.detach().contiguous().resolve_conj().resolve_neg()


def apply_view(job: JobState, lazy: Any, span: Span, streams: Streams) -> None:  # noqa: ANN401
    """Does to the memory of `span` what `lazy` stands for."""
    if span.size == 0:
        return
    memory = sys.modules["torch"].from_dlpack(job.lease.legacy_capsule(span, (span.size,)))
    with in_order_with(streams, span.device):
        if lazy.is_conj():
            memory.conj_physical_()
        if lazy.is_neg():
            memory.neg_()
