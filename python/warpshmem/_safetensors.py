"""The header of a safetensors file: a length of 8 bytes, and then that much JSON.

The `safetensors` package does not tell where a tensor's bytes lie, so it cannot serve here.
"""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from . import _dtypes
from ._arrays import MOST_BYTES
from ._file_places import Place
from ._npy import Layout

LONGEST_HEADER = 100_000_000  # as in the `safetensors` package
_MOST_AXES = 64  # as in NumPy
_METADATA = "__metadata__"

_NAMES = {
    "BOOL": "bool",
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "BF16": "bfloat16",
    "C64": "complex64",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2": "float8_e5m2",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
    "F4": "float4_e2m1fn_x2",
}
_CODES = {tag: _dtypes.CODES[name] for tag, name in _NAMES.items()}
_TAGS = {code: tag for tag, code in _CODES.items()}
_BITS = {tag: code % 256 for tag, code in _CODES.items()} | {"F4": 4, "F6_E2M3": 6, "F6_E3M2": 6}


@dataclass(frozen=True, slots=True)
class Header:
    path: str
    tensors: dict[str, tuple[str, tuple[int, ...], int]]  # the tag, the shape and the offset
    metadata: dict[str, str]
    end: int

    def layout(self, name: str) -> Layout:
        """A file may hold tensors that no array can, which matters only if one is asked for."""
        tag, shape, offset = self.tensors[name]
        if tag not in _CODES or (tag == "F4" and shape[-1] % 2 != 0):
            raise TypeError(
                f"{name!r} in {self.path!r} is {tag} of shape {shape}, whose rows no dtype packs; "
                "leave it out with keys="
            )
        return Layout(offset, (*shape[:-1], shape[-1] // 2) if tag == "F4" else shape, _CODES[tag])


def is_start(start: bytes) -> bool:
    """Whether a file with these first 9 bytes is one."""
    return start[4:9] == b"\0\0\0\0{"


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if key in fields:
            raise ValueError(f"it has the key {key[:200]!r} twice")
        fields[key] = value
    return fields


def parse_object(text: str | bytes) -> dict[str, Any]:
    """JSON that must be an object. Every fault is a ValueError."""
    try:
        parsed = json.loads(text, object_pairs_hook=_without_duplicates)
    except RecursionError:
        raise ValueError("its JSON is nested too deeply") from None
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise ValueError(f"its JSON is malformed: {error}") from None
    if not isinstance(parsed, dict):
        raise ValueError("its JSON is not an object")
    return parsed


def _are_lengths(values: object) -> bool:
    return isinstance(values, list) and all(type(n) is int and 0 <= n <= MOST_BYTES for n in values)


def _are_texts(metadata: object) -> bool:
    return isinstance(metadata, Mapping) and all(
        isinstance(text, str) for pair in metadata.items() for text in pair
    )


def _checked_range(name: str, fields: object) -> tuple[int, int]:
    if not isinstance(fields, dict) or not fields.keys() >= {"dtype", "shape", "data_offsets"}:
        raise ValueError(f"{name!r} lacks a dtype, a shape or data_offsets")
    tag, shape, offsets = fields["dtype"], fields["shape"], fields["data_offsets"]
    if not isinstance(tag, str) or tag not in _BITS:
        raise ValueError(f"{name!r} has the dtype {tag!r:.40}, and not one of {', '.join(_BITS)}")
    # An axis of length 0 hides the others from the check against the offsets.
    is_shape = _are_lengths(shape) and len(shape) <= _MOST_AXES
    if not is_shape or math.prod(filter(None, shape)) * _BITS[tag] > 8 * MOST_BYTES:
        raise ValueError(f"{name!r} has the shape {shape!r:.200}")
    if not _are_lengths(offsets) or len(offsets) != 2:
        raise ValueError(f"{name!r} has the data_offsets {offsets!r:.200}")
    if math.prod(shape) * _BITS[tag] != 8 * (offsets[1] - offsets[0]):
        raise ValueError(f"{name!r} is {tag} of shape {shape}, which does not fill {offsets}")
    return offsets[0], offsets[1]


def _parse(path: str, text: bytes, start: int, size: int) -> Header:
    """`start` is where the data begins."""
    fields = parse_object(text.decode())
    metadata = fields.pop(_METADATA, None)
    if metadata is not None and not _are_texts(metadata):
        raise ValueError(f"its {_METADATA} is not a map of strings to strings")
    tensors, end = {}, 0
    for (first, last), name in sorted((_checked_range(*item), item[0]) for item in fields.items()):
        if first != end:
            raise ValueError(f"{name!r} starts at {first}, but the data before it ends at {end}")
        tensors[name] = fields[name]["dtype"], tuple(fields[name]["shape"]), start + first
        end = last
    if start + end != size:
        cause = "; it was cut short" if start + end > size else ""
        raise ValueError(f"it has {size} bytes, but its header describes {start + end}{cause}")
    return Header(path, tensors, metadata or {}, size)


def read_header(place: Place) -> Header:
    size = place.size()
    with open(place.path, "rb") as file:
        file.seek(place.position)
        prefix = file.read(8)
        length = int.from_bytes(prefix, "little")
        start = place.position + 8 + length
        try:
            if prefix == b"version ":
                raise ValueError("it is a pointer of Git LFS; fetch the data with `git lfs pull`")
            if length > LONGEST_HEADER:
                raise ValueError(
                    f"its header claims {length} bytes, and {LONGEST_HEADER} is the most"
                )
            if start > size:
                raise ValueError(f"it has {size} bytes, and so ends within its header")
            return _parse(place.path, file.read(length), start, size)
        except ValueError as error:
            raise ValueError(f"{place.path!r} is not a safetensors file: {error}") from None


def require_storable(name: object, shape: tuple[int, ...], code: int) -> None:
    if not isinstance(name, str):
        raise TypeError(f"the name of a tensor must be a string, not {name!r}")
    if name == _METADATA:
        raise ValueError(f"safetensors reserves the name {_METADATA}; pass metadata=")
    if code not in _TAGS:
        raise TypeError(f"safetensors has no type for {_dtypes.name_of(code)}, which {name!r} is")
    if _TAGS[code] == "F4" and not shape:
        raise ValueError(f"{name!r} packs two values in an element, so it needs an axis")


def checked_metadata(metadata: Mapping[str, str] | None) -> dict[str, str]:
    if metadata is not None and not _are_texts(metadata):
        raise TypeError("metadata must be a dict from strings to strings")
    return dict(metadata or {})


def make_header(
    tensors: Mapping[str, tuple[tuple[int, ...], int]], metadata: dict[str, str]
) -> tuple[bytes, dict[str, Layout]]:
    """From each tensor's shape and type. Wider types come first, which keeps all aligned."""
    fields: dict[str, object] = {_METADATA: metadata} if metadata else {}
    places, end = {}, 0
    for name in sorted(tensors, key=lambda name: -_dtypes.itemsize(tensors[name][1])):
        shape, code = tensors[name]
        places[name], end = end, end + Layout(0, shape, code).nbytes
        stated = (*shape[:-1], 2 * shape[-1]) if _TAGS[code] == "F4" else shape
        fields[name] = {"dtype": _TAGS[code], "shape": stated, "data_offsets": (places[name], end)}
    text = json.dumps(fields, ensure_ascii=False, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    if len(text) > LONGEST_HEADER:
        raise ValueError(f"the header needs {len(text)} bytes, and {LONGEST_HEADER} is the most")
    layouts = {name: Layout(8 + len(text) + places[name], *tensors[name]) for name in places}
    return len(text).to_bytes(8, "little") + text, layouts
