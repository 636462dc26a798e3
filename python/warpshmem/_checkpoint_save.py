"""Saves a dict of arrays as safetensors: one file, or a folder of shards with their index."""

from __future__ import annotations

import errno
import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from . import _dtypes, _file_memory, _replacement, _safetensors, _splits
from ._arrays import MOST_BYTES
from ._catalog import INDEX_SUFFIX, WHOLE_NAME
from ._errors import integer
from ._file_pieces import Memory, PieceMover, opened
from ._file_places import FileLike, Writing, place_to_write
from ._file_team import require_equal, together
from ._file_transfer import Options
from ._npy import Layout
from ._progress import Bar
from ._replacement import Replacement
from ._splits import Rows, Rule, Split

_INDEX_NAME = f"model{INDEX_SUFFIX}"
_OUR_NAMES = re.compile(r"model(-\d{5}-of-\d{5})?\.safetensors")

_Held = dict[str, tuple[list[int], int]]  # the shape and the type of each array of one member


class _Tensor(NamedTuple):
    shape: tuple[int, ...]
    code: int
    axis: int | None  # along which the members' arrays are joined
    parts: dict[int, range]  # of that axis, by the rank that writes it

    @property
    def nbytes(self) -> int:
        return Layout(0, self.shape, self.code).nbytes


@dataclass(frozen=True, slots=True)
class _File:
    path: str
    header: bytes
    layouts: dict[str, Layout]

    @property
    def size(self) -> int:
        return len(self.header) + sum(layout.nbytes for layout in self.layouts.values())


def _path_for(file: FileLike, is_sharded: bool) -> tuple[str, bool]:
    """With whether it is a folder."""
    place = place_to_write(file, has_offset=False)
    if place.writing is not Writing.TO_PATH:
        raise TypeError("a dict is saved to a path, and not to an open file or a descriptor")
    path, suffix = place.path, os.path.splitext(place.path)[1].lower()
    if not path:
        raise OSError(errno.ENOENT, os.strerror(errno.ENOENT), path)
    if os.path.isdir(path) or path.endswith("/"):
        return path, True
    if suffix in (".npy", ".npz", ".pt", ".pth"):
        raise ValueError(f"a dict is saved as safetensors, which {path!r} is no name for")
    if is_sharded and suffix == ".safetensors":
        raise ValueError(f"with max_shard_bytes the path names a folder, and not {path!r}")
    return (path, is_sharded) if is_sharded or suffix else (f"{path}.safetensors", False)


def _joined(name: str, held: dict[int, tuple[list[int], int]], rule: Rule) -> _Tensor:
    """With no axis in the rule, every holder is among the parts."""
    shape, code = next(iter(held.values()))
    axis = None if rule is None else _splits.checked_axis(rule, tuple(shape), name)
    parts, end = {}, 0
    for rank, (other, other_code) in held.items():
        is_alike = len(other) == len(shape) and all(
            index == axis or length == shape[index] for index, length in enumerate(other)
        )
        if not is_alike or other_code != code:
            raise ValueError(
                f"{name!r} is {_dtypes.name_of(code)} {shape} at rank {min(held)}, but "
                f"{_dtypes.name_of(other_code)} {other} at {rank}"
            )
        parts[rank] = range(end, end + (0 if axis is None else other[axis]))
        end = parts[rank].stop
    return _Tensor(tuple(end if i == axis else n for i, n in enumerate(shape)), code, axis, parts)


def _tensors(members: list[_Held], split: Split) -> dict[str, _Tensor]:
    """Of a tensor that several members have whole, the one with the least to do is the writer."""
    holders: dict[str, dict[int, tuple[list[int], int]]] = {}
    for rank, member in enumerate(members):
        for name, facts in member.items():
            holders.setdefault(name, {})[rank] = facts
    rules, tensors, loads = _splits.rules_for(split, holders), {}, [0] * len(members)
    for name, held in holders.items():
        if split is None and len(held) > 1:
            raise ValueError(
                f"several PEs have {name!r}; give the axes to join on with split=, or pass "
                "split={} if the PEs have the same values"
            )
        tensors[name] = tensor = _joined(name, held, rules.get(name))
        if tensor.axis is None:
            writer = min(held, key=loads.__getitem__)
            loads[writer] += tensor.nbytes
            tensors[name] = tensor._replace(parts={writer: range(0)})
    return tensors


def _shards(tensors: dict[str, _Tensor], most_bytes: int) -> list[dict[str, _Tensor]]:
    shards: list[dict[str, _Tensor]] = [{}]
    used = 0
    for name, tensor in tensors.items():
        if shards[-1] and used + tensor.nbytes > most_bytes:
            shards.append({})
            used = 0
        shards[-1][name] = tensor
        used += tensor.nbytes
    return shards


def _files(
    path: str, is_folder: bool, shards: list[dict[str, _Tensor]], metadata: dict[str, str]
) -> list[_File]:
    """With the names that `transformers` gives them. The index comes last."""
    count = len(shards)
    names = [f"model-{i + 1:05}-of-{count:05}.safetensors" for i in range(count)]
    names = [WHOLE_NAME] if count == 1 else names
    files = [
        _File(
            os.path.join(path, name) if is_folder else path,
            *_safetensors.make_header({key: at[:2] for key, at in shard.items()}, metadata),
        )
        for name, shard in zip(names, shards, strict=True)
    ]
    if count > 1:
        total = sum(tensor.nbytes for shard in shards for tensor in shard.values())
        places = {key: name for name, shard in zip(names, shards, strict=True) for key in shard}
        index = json.dumps({"metadata": {"total_size": total}, "weight_map": places}, indent=2)
        files.append(_File(os.path.join(path, _INDEX_NAME), f"{index}\n".encode(), {}))
    return files


def _begin(
    path: str, is_folder: bool, files: list[_File], token: str
) -> tuple[list[Replacement], list[str]]:
    """Makes the temporary files. Also gives those of an earlier save that none will replace."""
    old: list[str] = []
    if is_folder:
        os.makedirs(path, exist_ok=True)
        names = [n for n in os.listdir(path) if n == _INDEX_NAME or _OUR_NAMES.fullmatch(n)]
        old = sorted({os.path.join(path, name) for name in names} - {file.path for file in files})
    for other in old:
        _replacement.require_writable(other)
    return [Replacement(file.path, token, file.header, file.size) for file in files], old


def _commit(files: list[_File], replacements: list[Replacement], old: list[str]) -> None:
    # With no index meanwhile, a crash leaves no mix of old and new shards that would load.
    if len(files) > 1 and os.path.exists(index := os.path.realpath(files[-1].path)):
        os.unlink(index)
        _replacement.sync_folder(os.path.dirname(index))
    for replacement in replacements:
        replacement.commit()
    for path in old:
        os.unlink(path)
    if old:
        _replacement.sync_folder(os.path.dirname(old[0]))


def _write_own(
    files: list[_File],
    token: str,
    tensors: dict[str, _Tensor],
    memories: dict[str, Memory],
    options: Options,
    bar: Bar,
) -> None:
    rank = options.team.rank if options.team else 0
    pieces: list[tuple[str, Rows, Memory]] = []
    for file in files:
        temporary = _replacement.temporary_for(file.path, token)
        if not os.path.exists(temporary):
            cause = "This PE does not see the file that rank 0 made; the whole team must share"
            raise OSError(errno.ENOENT, f"{cause} the folder", file.path)
        for name, layout in file.layouts.items():
            _, _, axis, parts = tensors[name]
            if rank in parts and axis is None:
                pieces.append((temporary, Rows(layout.offset, layout.nbytes), memories[name]))
            elif rank in parts and axis is not None:
                pieces.append(
                    (temporary, _splits.sliced(layout, axis, parts[rank])[1], memories[name])
                )
    total = sum(rows.nbytes for _, rows, _ in pieces)
    with PieceMover(writes=True, engine=options.engine_code, bar=bar, total=total) as mover:
        for piece in pieces:
            mover.add(*piece)
        mover.finish()
    for temporary in {piece[0] for piece in pieces}:
        with opened(temporary, os.O_WRONLY) as descriptor:
            _replacement.sync(descriptor)


def save_dict(
    file: FileLike,
    arrays: Mapping[str, Any],
    metadata: Mapping[str, str] | None,
    split: Split,
    max_shard_bytes: int | None,
    options: Options,
) -> None:
    """Rank 0 makes the files, every member writes its part of them, and rank 0 renames them."""
    team, owners = options.team, []
    leads = team is None or team.rank == 0
    held: _Held = {}
    memories: dict[str, Memory] = {}

    def prepare() -> tuple[str, bool, int, dict[str, str]]:
        if split is not None and team is None:
            raise ValueError("split joins the arrays of several PEs, so it needs team=")
        for name, array in arrays.items():
            owner, span = _file_memory.source(array, options.stream, repr(name), converts=True)
            shape = _file_memory.shape_of(owner, span)
            _safetensors.require_storable(name, shape, span.dtype)
            owners.append(owner)
            held[name] = list(shape), span.dtype
            stream = _file_memory.stream_for(owner, span, options.stream)
            memories[name] = Memory(span.address, stream)
        limit = MOST_BYTES if max_shard_bytes is None else max_shard_bytes
        limit = integer(limit, "max_shard_bytes", 1, MOST_BYTES)
        path, is_folder = _path_for(file, max_shard_bytes is not None)
        return path, is_folder, limit, _safetensors.checked_metadata(metadata)

    def share(prepared: tuple[str, bool, int, dict[str, str]]) -> object:
        name = os.path.basename(os.path.realpath(prepared[0]))
        return held, (name, *prepared[1:3], repr(split)), (prepared[3], _replacement.new_token())

    (path, is_folder, limit, texts), told = together(team, prepare, share)
    require_equal([terms for _, terms, _ in told], "the path, max_shard_bytes or split")
    tensors = _tensors([member for member, _, _ in told] or [held], split)
    texts, token = told[0][2] if told else (texts, _replacement.new_token())
    files = _files(path, is_folder, _shards(tensors, limit), texts)

    def write() -> None:
        _write_own(files, token, tensors, memories, options, Bar(path, options.progress))

    try:
        made, _ = together(team, lambda: _begin(path, is_folder, files, token) if leads else None)
        together(team, write)
        together(team, lambda: _commit(files, *made) if made else None)
    except BaseException:
        for one in files:
            _replacement.discard(one.path, token)
        raise
