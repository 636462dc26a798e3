"""Symmetric arrays, and the reading and checking of any library's arrays as arguments."""

from __future__ import annotations

import functools
import importlib
import math
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol, SupportsIndex

from . import _core, _dtypes, _job, _tensors
from ._core import Span
from ._errors import Error, integer
from ._job import HOST, Allocation, JobState, current
from ._streams import CUPY, LEGACY, OWNERS, TORCH, add_users, current_streams, main_of

_DLPACK_CPU, _DLPACK_CUDA, _DLPACK_MANAGED = 1, 2, 13
MOST_BYTES = 2**63 - 1

Shape = SupportsIndex | Iterable[SupportsIndex]


class ArrayLike(Protocol):
    """An Array, or an array of PyTorch, CuPy, NumPy or any library with DLPack."""

    @property
    def __dlpack__(self) -> Callable[..., Any]: ...


class Array:
    """Memory of the symmetric heap, with a shape and a type.

    `torch.from_dlpack`, `cupy.from_dlpack` and `numpy.from_dlpack` give views of it, and every call
    takes those views, and contiguous parts of them, in its place. Dropping it frees nothing.
    """

    __slots__ = ("_allocation", "_job", "_shape", "_span")

    def __init__(
        self, job: JobState, allocation: Allocation, span: Span, shape: tuple[int, ...]
    ) -> None:
        self._job, self._allocation, self._span, self._shape = job, allocation, span, shape

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def dtype(self) -> str:
        return _dtypes.name_of(self._span.dtype)

    @property
    def size(self) -> int:
        return self._span.size

    @property
    def nbytes(self) -> int:
        return self._span.nbytes

    @property
    def address(self) -> int:
        """For kernels that take a raw pointer."""
        return self._live_span().address

    def __repr__(self) -> str:
        state = "freed" if self._job.is_open else "finalized"
        place = _place(self._span.device) if self._is_live() else state
        return f"<warpshmem.Array {self.shape} {self.dtype}, {place}>"

    def __dlpack_device__(self) -> tuple[int, int]:
        device = self._span.device
        return (_DLPACK_CPU, 0) if device == HOST else (_DLPACK_CUDA, device)

    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        """An array has no stream of its own, so `stream` is not made to wait."""
        span = self._live_span()
        if copy or (dl_device is not None and tuple(dl_device) != self.__dlpack_device__()):
            raise BufferError("a warpshmem.Array gives only views; take one, and copy that")
        # DLPack does not name the consumer. PyTorch asks from Python, and both pass a stream.
        asker = sys._getframe().f_back
        by_torch = asker is not None and asker.f_globals.get("__name__") == "torch.utils.dlpack"
        add_users(self._job, TORCH if by_torch else TORCH | CUPY if stream is None else CUPY)
        if max_version is None or max_version[0] < 1:
            return self._job.lease.legacy_capsule(span, self._shape)
        return self._job.lease.capsule(span, self._shape)

    def __array__(self, dtype: object = None, copy: bool | None = None) -> Any:  # noqa: ANN401
        if self._span.device != HOST:
            raise TypeError("this array is on a GPU; use torch.from_dlpack or cupy.from_dlpack")
        view = importlib.import_module("numpy").from_dlpack(self)
        return view.astype(view.dtype if dtype is None else dtype, copy=bool(copy))

    def tofile(self, file: object, *arguments: object, **options: object) -> None:
        """As `warpshmem.tofile`."""
        importlib.import_module("warpshmem").tofile(self, file, *arguments, **options)

    def _is_live(self) -> bool:
        return self._job.is_open and not self._allocation.is_freed

    def _live_span(self) -> Span:
        if not self._job.is_open:
            end = "finalized" if self._job.handle == _job.DEFAULT else "closed"
            raise Error(f"this array belongs to a job that has been {end}")
        if self._allocation.is_freed:
            raise Error("this array has been freed")
        return self._span


def _place(device: int) -> str:
    return "in host memory" if device == HOST else f"on GPU {device}"


# Reading. DLPack's Python protocol costs PyTorch and CuPy more than the put that it serves.


def _read_by_dlpack(array: Any) -> Span:  # noqa: ANN401
    if OWNERS[type(array)] == TORCH:
        return _tensors.read(array)
    if not getattr(getattr(array, "dtype", None), "isnative", True):
        raise BufferError("its byte order is not this machine's")
    masks = sys.modules.get("numpy.ma")
    if masks and isinstance(array, masks.MaskedArray) and masks.is_masked(array):
        raise BufferError("some of its elements are masked; pass its filled() or its data")
    (kind, ordinal), stream = array.__dlpack_device__(), None
    if kind in (_DLPACK_CUDA, _DLPACK_MANAGED):
        users = job.users if (job := _job.active()) else 0
        stream = main_of(current_streams(ordinal, OWNERS[type(array)], users)) or LEGACY
    try:
        capsule = array.__dlpack__(stream=stream, max_version=(1, 0), copy=False)
    except TypeError:
        capsule = array.__dlpack__(stream=stream)
    return _core.read_capsule(capsule)


def _read_numpy(array: Any) -> Span:  # noqa: ANN401
    return _core.read_capsule(array.__dlpack__(max_version=(1, 0)))


def _reader_for(kind: type, name: str) -> object:
    if not hasattr(kind, "__dlpack__"):
        raise TypeError(
            f"{name} must be an array of warpshmem, PyTorch, CuPy, NumPy or another library with "
            f"DLPack, not {kind.__name__}"
        )
    if table := getattr(kind, "__dlpack_c_exchange_api__", None):
        return _core.TensorReader(table) if OWNERS[kind] == TORCH else table
    cupy, numpy = sys.modules.get("cupy"), sys.modules.get("numpy")
    if cupy and kind is cupy.ndarray and hasattr(kind, "_c_contiguous"):
        codes = {cupy.dtype(known): _dtypes.CODES[known] for known in _dtypes.IN_NUMPY}
        return functools.partial(_core.read_cupy, codes)
    # NumPy has DLPack 1 from 2.1 on.
    if numpy and kind is numpy.ndarray and not numpy.__version__.startswith(("1.", "2.0.")):
        return _read_numpy
    return _read_by_dlpack


_core.readers[Array] = Array._live_span


def describe(array: ArrayLike, name: str) -> Span:
    if type(array) not in _core.readers:
        _core.readers[type(array)] = _reader_for(type(array), name)
    try:
        return _core.read_if_known(array) or _read_by_dlpack(array)
    except BufferError as error:
        raise TypeError(f"{name} cannot be used: {error}") from error


def _require_plain(span: Span, name: str, *, may_be_lazy: bool) -> None:
    if span.lazy and not may_be_lazy:
        raise TypeError(
            f"{name} is a lazily conjugated or negated view, which can only be a source; pass the "
            "tensor that it views"
        )
    if not span.contiguous:
        raise ValueError(f"{name} is not contiguous in row-major order")


def read(array: ArrayLike, name: str, *, may_be_lazy: bool = False) -> Span:
    span = describe(array, name)
    if span.lazy or not span.contiguous:
        _require_plain(span, name, may_be_lazy=may_be_lazy)
    return span


def local(job: JobState, array: ArrayLike, name: str, *, may_be_lazy: bool = False) -> Span:
    """An argument that only this PE touches. A lazy one will be copied, so any strides do."""
    span = describe(array, name)
    if not (span.lazy and may_be_lazy):
        _require_plain(span, name, may_be_lazy=False)
    require_reach(job, span, name)
    return span


def require_reach(job: JobState, span: Span, name: str) -> None:
    if span.device != job.device and span.device != HOST:
        raise ValueError(
            f"{name} is {_place(span.device)}, but this PE's heap is {_place(job.device)}"
        )


def shape_of(array: ArrayLike, span: Span, name: str) -> Sequence[int]:
    """For a call that works along an axis."""
    shape: Sequence[int] = getattr(array, "shape", (span.size,))
    if len(shape) == 0:
        raise ValueError(f"{name} must have at least one axis")
    return shape


def _not_symmetric(name: str) -> ValueError:
    return ValueError(
        f"{name} is not symmetric: it must lie in this PE's copy of an array from "
        + (
            "this job's empty or zeros"
            if _job.selection.job
            else "warpshmem.empty or warpshmem.zeros"
        )
        + " that has not been freed"
    )


def symmetric(job: JobState, array: ArrayLike, name: str, *, may_be_lazy: bool = False) -> Span:
    """An argument that stands for the same place on every PE. Empty arrays have no address."""
    span = read(array, name, may_be_lazy=may_be_lazy)
    if job.heap.find(span) is None and span.size != 0:
        raise _not_symmetric(name)
    return span


def require_same_dtype(dest: Span, source: Span, name: str = "dest") -> None:
    if dest.dtype != source.dtype:
        ours, theirs = _dtypes.name_of(dest.dtype), _dtypes.name_of(source.dtype)
        raise TypeError(f"{name} is {ours}, but source is {theirs}")


def require_alike(dest: Span, source: Span, name: str = "dest") -> None:
    if dest.dtype != source.dtype or dest.size != source.size:
        require_same_dtype(dest, source, name)
        raise ValueError(f"{name} has {dest.size} elements, but source has {source.size}")


# Allocation


def _lengths(shape: Any) -> tuple[int, ...]:  # noqa: ANN401
    is_sequence = isinstance(shape, Iterable) and getattr(shape, "ndim", 1) != 0
    lengths = shape if is_sequence else (shape,)
    return tuple(integer(length, "each length in shape", most=MOST_BYTES) for length in lengths)


def allocate(shape: Shape, dtype: object, *, zeroed: bool = False, room: int = 0) -> Array:
    """If the PEs' arrays differ in size, `room` is the bytes of the largest."""
    job, lengths, code = current(), _lengths(shape), _dtypes.code_of(dtype)
    size = math.prod(lengths)
    if math.prod(filter(None, lengths)) * _dtypes.itemsize(code) > MOST_BYTES:
        raise ValueError(f"an array of shape {lengths} is larger than any memory")
    nbytes = size * _dtypes.itemsize(code)
    # The runtime would skip the allgather for 0 bytes, and so miss that PEs disagree.
    start = _core.allocate(max(nbytes, room, 1), zeroed)
    allocation = Allocation(start, start + nbytes)
    job.heap.add(allocation.start, allocation.end, allocation)
    return Array(job, allocation, Span(start, size, code, job.device, True), lengths)


def empty(shape: Shape, dtype: object = "float32") -> Array:
    """Allocate a symmetric array. Every PE must call this, for the same number of bytes."""
    return allocate(shape, dtype)


def zeros(shape: Shape, dtype: object = "float32") -> Array:
    """As `empty`. When it returns, every PE's copy is zero."""
    return allocate(shape, dtype, zeroed=True)


def _locate(job: JobState, array: ArrayLike) -> tuple[Span, Allocation]:
    span = read(array, "array")
    allocation = job.heap.find(span)
    if allocation is None:
        raise _not_symmetric("array")
    return span, allocation


def free(array: ArrayLike) -> None:
    """Free a symmetric array, given itself or a view of all of it. Every PE must call this.

    It first waits for all work on this PE's GPU. Views stay safe to touch, but their memory goes to
    later arrays.
    """
    job = current()
    span, allocation = _locate(job, array)
    if (span.address, span.address + span.nbytes) != (allocation.start, allocation.end):
        raise ValueError("array is only a part of a symmetric array; pass the whole")
    _core.free(allocation.start)
    allocation.is_freed = True
    job.heap.remove(allocation.start)


def peer_view(array: ArrayLike, pe: int) -> Array | None:
    """The copy of `array` on `pe`, for plain loads and stores; None if a network lies between."""
    job = current()
    span, allocation = _locate(job, array)
    address = _core.peer_address(span.address, job.peer(pe))
    if address == 0:
        return None
    if address - span.address not in job.heap_distances:
        job.heap_distances.append(address - span.address)
    shape = _lengths(getattr(array, "shape", span.size))
    if math.prod(shape) != span.size:
        shape = (span.size,)
    return Array(job, allocation, Span(address, span.size, span.dtype, job.device, True), shape)
