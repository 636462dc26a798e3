"""The arrays at the other end of a file transfer: new ones, and any library's as plain bytes."""

from __future__ import annotations

import importlib
import math
import sys
from types import ModuleType
from typing import Any

from . import _arrays, _core, _dtypes, _job, _streams, _tensors
from ._arrays import MOST_BYTES
from ._core import Span
from ._errors import integer
from ._job import HOST
from ._streams import OWNERS, TORCH, Stream

_CLASSES = {"torch": "Tensor", "cupy": "ndarray", "numpy": "ndarray"}


def stored_dtype(dtype: object) -> tuple[int, bool]:
    """The type, and whether its bytes are swapped. Takes NumPy's spellings too, such as ">f4"."""
    try:
        return _dtypes.code_of(dtype), False
    except TypeError as unknown:
        try:
            resolved = importlib.import_module("numpy").dtype(dtype)
        except (ImportError, TypeError):
            raise unknown from None
    return _dtypes.code_of(resolved.newbyteorder("=")), not resolved.isnative


def allocates(out: object, like: object) -> bool:
    """Whether a read with these arguments makes symmetric arrays."""
    return out is None and (like is None or isinstance(like, _arrays.Array))


def _is_tensor(array: object) -> bool:
    return OWNERS[type(array)] == TORCH


def _library_of(like: object) -> ModuleType:
    for name, kind in _CLASSES.items():
        module = sys.modules.get(name)
        if module and (like is module or isinstance(like, getattr(module, kind))):
            return module
    raise TypeError(f"like must be cupy, torch, numpy or one of their arrays, not {like!r}")


def _allocate_like(like: Any, shape: tuple[int, ...], code: int) -> Any:  # noqa: ANN401
    library, name = _library_of(like), _dtypes.name_of(code)
    if library.__name__ == "torch":
        default = "cuda" if like is library and library.cuda.is_available() else "cpu"
        device = default if like is library else like.device
        return library.empty(shape, dtype=getattr(library, name), device=device)
    if name not in _dtypes.IN_NUMPY:
        raise TypeError(f"{library.__name__} has no {name}; pass like=torch")
    if library.__name__ == "cupy" and like is not library:
        with like.device:
            return library.empty(shape, name)
    return library.empty(shape, name)


def new_like(
    like: object, shape: tuple[int, ...], code: int, is_fortran: bool, stream: Stream
) -> Any:  # noqa: ANN401
    """On the device of `like`. For the modules cupy and torch that is the current GPU."""
    array = _allocate_like(like, shape[::-1] if is_fortran else shape, code)
    # An allocator hands out memory that work on its current stream may still be using.
    if stream is not None and (device := _arrays.describe(array, "like").device) != HOST:
        cuda = _library_of(like).cuda
        (cuda.current_stream if _is_tensor(array) else cuda.get_current_stream)(
            device
        ).synchronize()
    return _transposed(array) if is_fortran else array


def _transposed(array: Any) -> Any:  # noqa: ANN401
    """A view with the axes reversed."""
    return array.permute(*range(array.ndim - 1, -1, -1)) if _is_tensor(array) else array.T


def shape_of(array: object, span: Span) -> tuple[int, ...]:
    shape = tuple(integer(n, "a length", most=MOST_BYTES) for n in getattr(array, "shape", ()))
    return shape if math.prod(shape) == span.size else (span.size,)


def destination(out: Any, name: str = "out") -> Span:  # noqa: ANN401
    span = _arrays.read(out, name)
    if not span.writable:
        raise ValueError(f"{name} is read-only")
    return span


def destination_for(out: Any, is_fortran: bool, name: str) -> tuple[Span, bool]:  # noqa: ANN401
    """For an array that is stored in Fortran order or not. Tells if it must be transposed."""
    if is_fortran and not _arrays.describe(out, name).contiguous:
        return destination(_transposed(out), name), False
    return destination(out, name), is_fortran


def require_dtype(out: Span, code: int, name: str, origin: str) -> None:
    if out.dtype != code:
        ours, theirs = _dtypes.name_of(out.dtype), _dtypes.name_of(code)
        raise TypeError(f"{name} is {ours}, but {origin} is {theirs}")


def require_fit(
    out: object, shape: tuple[int, ...], code: int, is_fortran: bool, name: str, origin: str
) -> None:
    span, _ = destination_for(out, is_fortran, name)
    require_dtype(span, code, name, origin)
    if (own := shape_of(out, span)) != shape:
        raise ValueError(f"{name} has shape {own}, but {origin} gives {shape}")


def _packed_tensor(tensor: Any, stream: Stream, name: str) -> Any:  # noqa: ANN401
    span = _arrays.describe(tensor, name)
    if span.contiguous and not span.lazy:
        return tensor
    if span.device == HOST and not _core.is_pinned(span):
        return _tensors.packed(tensor)
    device = _device_behind(span)
    with _tensors.in_order_with(stream_for(tensor, span, stream), device):
        if span.device == HOST and device != HOST:  # the stream may be filling it
            sys.modules["torch"].cuda.current_stream(device).synchronize()
        return _tensors.packed(tensor)


def source(
    array: Any,  # noqa: ANN401
    stream: Stream,
    name: str = "array",
    *,
    converts: bool = False,
) -> tuple[Any, Span]:
    """The values in row-major order. The span is valid while the first result lives.

    If it `converts`, an array in the other byte order is copied too.
    """
    if not getattr(getattr(array, "dtype", None), "isnative", True):
        if not converts:
            raise TypeError(
                f"the byte order of {array.dtype.str} is not this machine's; convert the data with "
                "NumPy's astype(dtype.newbyteorder('='))"
            )
        array = array.astype(array.dtype.newbyteorder("="), order="C")
    if _is_tensor(array):
        packed = _packed_tensor(array, stream, name)
        return packed, _arrays.read(packed, name)
    is_packed = getattr(getattr(array, "flags", None), "c_contiguous", True)
    packed = array if is_packed else array.copy(order="C")
    span = _arrays.read(packed, name)
    # The copy runs on the library's current stream.
    if not is_packed and stream is not None and span.device != HOST:
        raise ValueError(f"{name} is not contiguous in row-major order, so it takes no stream")
    return packed, span


def _device_behind(span: Span) -> int:
    """The GPU whose streams may be at work on the memory, or HOST."""
    job, torch, cupy = _job.active(), sys.modules.get("torch"), sys.modules.get("cupy")
    if span.device != HOST:
        return span.device
    if job is not None and job.device != HOST:
        return job.device
    if not _core.is_pinned(span):
        return HOST
    if torch and torch.cuda.is_initialized():
        return int(torch.cuda.current_device())
    return int(cupy.cuda.runtime.getDevice()) if cupy else HOST


def stream_for(array: object, span: Span, stream: Stream) -> int:
    """The stream whose work a transfer of the array follows."""
    if stream is not None:
        return _streams.handle_of(stream)
    job, device = _job.active(), _device_behind(span)
    if device == HOST:
        return 0
    if job is not None and job.device == device:
        streams = _streams.streams_of(job, None, array)
        if isinstance(streams, tuple):
            _core.join_streams(streams)
        return _streams.main_of(streams)
    streams = _streams.current_streams(device, OWNERS[type(array)], 0)
    if isinstance(streams, tuple):
        raise ValueError("PyTorch and CuPy have different current streams; choose with stream=")
    return streams
