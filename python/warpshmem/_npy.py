"""The header of a .npy file. NumPy reads and writes it."""

from __future__ import annotations

import importlib
import io
import math
from dataclasses import dataclass
from typing import IO

from . import _dtypes
from ._arrays import MOST_BYTES
from ._file_memory import stored_dtype
from ._file_places import Place

# NumPy refuses a longer one too, but only after it has read it.
_LONGEST_HEADER = 10_000


@dataclass(frozen=True, slots=True)
class Layout:
    """Of an array in a file."""

    offset: int
    shape: tuple[int, ...]
    code: int
    is_fortran: bool = False
    is_swapped: bool = False  # its byte order is not this machine's

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * _dtypes.itemsize(self.code)


def _header_of(file: IO[bytes], version: tuple[int, int]) -> io.BytesIO:
    """With its length in front, as NumPy's parser wants it."""
    prefix = file.read(2 if version == (1, 0) else 4)
    length = int.from_bytes(prefix, "little")
    if length > _LONGEST_HEADER:
        raise ValueError(f"its header claims {length} bytes, and {_LONGEST_HEADER} is the most")
    return io.BytesIO(prefix + file.read(length))


def parse_header(file: IO[bytes], label: str) -> Layout:
    """From the file's position on. `label` names the file in messages."""
    npy = importlib.import_module("numpy.lib.format")
    readers = {(1, 0): npy.read_array_header_1_0, (2, 0): npy.read_array_header_2_0}
    readers[3, 0] = readers[2, 0]  # they differ only in the encoding of field names
    try:
        version = npy.read_magic(file)
        if version not in readers:
            raise ValueError(f"its format version is {version}")
        shape, is_fortran, dtype = readers[version](_header_of(file, version))
        # An axis of length 0 hides the others from the check against the file's size.
        largest = math.prod(filter(None, shape)) * dtype.itemsize
        if min(shape, default=0) < 0 or largest > MOST_BYTES:
            raise ValueError(f"its shape is {shape}")
    except OSError:
        raise
    except Exception as error:  # NumPy's parser lets several kinds through
        raise ValueError(f"{label} is not a .npy file: {error}") from error
    try:
        code, is_swapped = stored_dtype(dtype)
    except TypeError as error:
        raise TypeError(f"{label} cannot be loaded: {error}") from None
    # With one axis longer than 1, the two orders are the same.
    is_fortran = is_fortran and 0 not in shape and sum(length > 1 for length in shape) > 1
    return Layout(file.tell(), tuple(map(int, shape)), code, is_fortran, is_swapped)


def read_header(place: Place) -> Layout:
    place.size()  # a pipe would make open() wait
    with open(place.path, "rb", buffering=0) as file:
        file.seek(place.position)
        return parse_header(file, repr(place.path))


def make_header(shape: tuple[int, ...], code: int) -> bytes:
    name = _dtypes.name_of(code)
    if name not in _dtypes.IN_NUMPY:
        raise TypeError(f".npy has no type for {name}; use tofile, or view the array as integers")
    numpy, header = importlib.import_module("numpy"), io.BytesIO()
    fields = {"descr": numpy.dtype(name).str, "fortran_order": False, "shape": shape}
    numpy.lib.format.write_array_header_1_0(header, fields)
    return header.getvalue()
