"""What a file or folder of named arrays holds: safetensors, whole or sharded, or .npz."""

from __future__ import annotations

import contextlib
import errno
import glob
import os
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, NamedTuple

from . import _dtypes, _npy, _safetensors
from ._file_places import FileLike, Place, place_to_read
from ._npy import Layout

WHOLE_NAME = "model.safetensors"
INDEX_SUFFIX = ".safetensors.index.json"


@dataclass(frozen=True, slots=True)
class Stored:
    """An array in a file. If it is a `member` of a zip archive, its offset counts within that."""

    path: str
    layout: Layout
    member: str | None = None


@contextlib.contextmanager
def naming_damage(path: str) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
        raise ValueError(f"{path!r} is a zip archive that cannot be read: {error}") from error


def _version_of(path: str) -> tuple[int, int, int]:
    status = os.stat(path)
    return status.st_ino, status.st_size, status.st_mtime_ns


class Catalog(contextlib.ExitStack):
    """`names` are known at once. Only the headers of the arrays that are looked up are read."""

    def __init__(self, path: str) -> None:
        super().__init__()
        self.path, self.end = path, Place(path).size()
        self.names: dict[str, str] = {}  # each with the file or the member that holds it
        self.metadata: dict[str, str] = {}
        self._versions = {path: _version_of(path)}

    def find(self, name: str) -> Stored:
        raise NotImplementedError

    def open_member(self, member: str) -> IO[bytes]:
        raise NotImplementedError

    def require_unchanged(self) -> None:
        """Each tensor is read on its own, so a save meanwhile would give a mix of two files."""
        for path, version in self._versions.items():
            if _version_of(path) != version:
                raise OSError(errno.ESTALE, "The file changed while it was read", path)


class _OneFile(Catalog):
    def __init__(self, place: Place) -> None:
        super().__init__(place.path)
        self._header = _safetensors.read_header(place)
        self.names = dict.fromkeys(self._header.tensors, place.path)
        self.metadata = self._header.metadata

    def find(self, name: str) -> Stored:
        return Stored(self.path, self._header.layout(name))


def _shards_by_name(index: str) -> dict[str, str]:
    if (size := Place(index).size()) > _safetensors.LONGEST_HEADER:
        raise ValueError(f"it has {size} bytes, and {_safetensors.LONGEST_HEADER} is the most")
    with open(index, "rb") as file:
        shards = _safetensors.parse_object(file.read()).get("weight_map")
    if not isinstance(shards, dict):
        raise ValueError("it has no weight_map")
    for name, shard in shards.items():
        is_path = isinstance(shard, str) and shard and "\0" not in shard
        if not is_path or os.path.isabs(shard) or os.pardir in shard.split("/"):
            raise ValueError(f"it puts {name!r} in {shard!r:.200}, which is no file of its folder")
    return {name: os.path.join(os.path.dirname(index), shard) for name, shard in shards.items()}


class _Sharded(Catalog):
    def __init__(self, index: str) -> None:
        super().__init__(index)
        self._headers: dict[str, _safetensors.Header] = {}
        try:
            self.names = _shards_by_name(index)
        except ValueError as error:
            raise ValueError(f"{index!r} is not an index of safetensors files: {error}") from None

    def find(self, name: str) -> Stored:
        shard = self.names[name]
        if shard not in self._headers:
            self._versions[shard] = _version_of(shard)
            self._headers[shard] = _safetensors.read_header(Place(shard))
            self.metadata |= self._headers[shard].metadata
        if name not in self._headers[shard].tensors:
            raise ValueError(f"{self.path!r} puts {name!r} in {shard!r}, which does not hold it")
        return Stored(shard, self._headers[shard].layout(name))


class _Npz(Catalog):
    def __init__(self, path: str) -> None:
        super().__init__(path)
        with naming_damage(path):
            self._archive = self.enter_context(zipfile.ZipFile(path))
        members = self._archive.namelist()
        self.names = {member.removesuffix(".npy"): member for member in members}

    def find(self, name: str) -> Stored:
        member = self.names[name]
        label, entry = f"{member!r} in the zip archive {self.path!r}", self._archive.getinfo(member)
        if entry.flag_bits & 1:
            raise ValueError(f"{label} is encrypted")
        with naming_damage(self.path), self.open_member(member) as file:
            layout = _npy.parse_header(file, label)
        if layout.offset + layout.nbytes > entry.file_size:
            raise ValueError(f"{label} has {entry.file_size} bytes, too few for its shape")
        return Stored(self.path, layout, member)

    def open_member(self, member: str) -> IO[bytes]:
        return self._archive.open(member)


def _main_file_of(folder: str) -> str:
    """In the order that `transformers` looks."""
    for pattern in (WHOLE_NAME, f"*{INDEX_SUFFIX}", "*.safetensors"):
        found = sorted(glob.glob(pattern, root_dir=folder))
        if len(found) > 1:
            lack = "" if found[0].endswith(INDEX_SUFFIX) else " and no index"
            raise ValueError(f"{folder!r} has {', '.join(found[:8])}{lack}; name one of the files")
        if found:
            return os.path.join(folder, found[0])
    raise OSError(errno.EISDIR, "It is a directory with no safetensors file", folder)


def catalog_of(place: Place) -> Catalog | None:
    """None if it can only be a .npy file."""
    if os.path.isdir(place.path):
        place = Place(_main_file_of(place.path))
    place.size()  # a pipe would make open() wait
    with open(place.path, "rb", buffering=0) as file:
        file.seek(place.position)
        start = file.read(9)
    if start.startswith(b"\x93NUMPY"):
        return None
    if _safetensors.is_start(start):
        return _OneFile(place)
    if start.startswith((b"PK\3\4", b"PK\5\6")):
        return _Npz(place.path)
    if place.path.lower().endswith(".json"):
        return _Sharded(place.path)
    return _OneFile(place) if place.path.lower().endswith(".safetensors") else None


class ArrayInfo(NamedTuple):
    shape: tuple[int, ...]
    dtype: str


class FileInfo(NamedTuple):
    arrays: dict[str, ArrayInfo]
    metadata: dict[str, str]


def file_info(file: FileLike) -> FileInfo:
    """What a safetensors file, a folder of them or an .npz file holds. It reads only headers."""
    place = place_to_read(file)
    if (catalog := catalog_of(place)) is None:
        raise ValueError(f"{place.path!r} is neither safetensors nor .npz")
    with catalog:
        layouts = {name: catalog.find(name).layout for name in catalog.names}
    arrays = {name: ArrayInfo(at.shape, _dtypes.name_of(at.code)) for name, at in layouts.items()}
    return FileInfo(arrays, catalog.metadata)
