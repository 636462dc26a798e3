"""The array library of a call, which checks its arguments and allocates its results."""

from __future__ import annotations

import sys
from typing import Any

from .. import _arrays, _dtypes
from .._job import HOST, JobState
from .._streams import CUPY, OWNERS, TORCH

Array = Any  # of PyTorch, CuPy or NumPy
FP8 = "float8_e4m3fn"
# NumPy and CuPy lack these types, so their arrays hold the bits.
_BITS = {"bfloat16": "uint16", FP8: "uint8"}


class Library:
    def __init__(self, job: JobState, example: object, name: str) -> None:
        self._job, self._owner = job, OWNERS[type(example)]
        numpy = sys.modules.get("numpy")
        if self._owner not in (TORCH, CUPY) and not (numpy and isinstance(example, numpy.ndarray)):
            raise TypeError(
                f"{name} must be an array of PyTorch, CuPy or NumPy, not {type(example).__name__}"
            )

    def empty(self, shape: tuple[int, ...], dtype: str) -> Array:
        device = self._job.device
        if self._owner == TORCH:
            torch = sys.modules["torch"]
            place = "cpu" if device == HOST else device
            return torch.empty(shape, dtype=getattr(torch, dtype), device=place)
        if self._owner == CUPY:
            with sys.modules["cupy"].cuda.Device(device):
                return sys.modules["cupy"].empty(shape, _BITS.get(dtype, dtype))
        return sys.modules["numpy"].empty(shape, _BITS.get(dtype, dtype))

    def address(self, array: Array, name: str, shape: tuple[int, ...], *dtypes: str) -> int:
        """Of an argument, which must have this shape and one of these types; 0 for None."""
        if array is None:
            return 0
        span = _arrays.local(self._job, array, name)
        if span.device != self._job.device:
            raise ValueError(f"{name} is in host memory; move it to GPU {self._job.device}")
        if OWNERS[type(array)] != TORCH:
            dtypes = tuple(_BITS.get(dtype, dtype) for dtype in dtypes)
        if (given := _dtypes.name_of(span.dtype)) not in dtypes:
            raise TypeError(f"{name} is {given}, but must be {' or '.join(dtypes)}")
        if tuple(array.shape) != shape:
            raise ValueError(f"{name} has the shape {tuple(array.shape)}, but must have {shape}")
        if name == "out" and not span.writable:
            raise ValueError("out is read-only")
        return span.address


def address_of(result: Array) -> int:
    """Of an array that `Library.empty` has made; 0 for None."""
    return 0 if result is None else _arrays.describe(result, "a result").address
