"""Files straight into and out of symmetric arrays, CuPy arrays and tensors."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from . import _arrays, _dtypes, _file_memory, _npy
from ._arrays import MOST_BYTES, ArrayLike
from ._catalog import Catalog, Stored, catalog_of
from ._checkpoint_load import Keys, load_dict
from ._checkpoint_save import save_dict
from ._errors import integer
from ._file_places import FileLike, Place, Writing, place_to_read, place_to_write, short_file
from ._file_reads import Read, read_all
from ._file_team import require_equal, together
from ._file_transfer import Options, Transfer
from ._job import current
from ._npy import Layout
from ._progress import Progress
from ._splits import Split
from ._streams import Stream
from ._teams import TEAM_WORLD, Team


def _require_binary(sep: str) -> None:
    if sep != "":
        raise ValueError(f"sep must be '', not {sep!r}: text files are left to NumPy")


def _group_for(out: object, like: object, team: Team | None) -> Team | None:
    """The PEs that fail together: those that allocate together, or else the team."""
    if not _file_memory.allocates(out, like):
        return team
    if current().n_pes != (team or TEAM_WORLD).size:
        raise ValueError("all PEs must allocate a symmetric array, so a smaller team needs out=")
    return TEAM_WORLD


def _place_for(file: FileLike, out: object, like: object) -> Place:
    if out is not None and like is not None:
        raise ValueError("give out or like, but not both")
    return place_to_read(file)


def _read(
    file: FileLike,
    find_layout: Callable[[Place], Layout],
    out: Any,  # noqa: ANN401
    like: object,
    options: Options,
) -> Any:  # noqa: ANN401
    """Makes the array if there is none."""
    team, allocates = options.team, _file_memory.allocates(out, like)
    group = _group_for(out, like, team)

    def plan() -> tuple[Place, Layout, bool]:
        place = _place_for(file, out, like)
        if team is not None and out is None and not allocates:
            raise ValueError("a team reads into a symmetric array, so it takes no like")
        layout, size = find_layout(place), place.size()
        if layout.offset + layout.nbytes > size:
            raise short_file(place.path, size, layout.nbytes, layout.offset)
        transposes = layout.is_fortran and allocates
        if out is not None:
            transposes = _file_memory.destination_for(out, layout.is_fortran, "out")[1]
        return place, layout, transposes or layout.is_swapped

    (place, layout, converts), told = together(
        group, plan, lambda planned: (planned[1].nbytes, planned[2])
    )
    require_equal([nbytes for nbytes, _ in told], "the bytes to read")
    if team is not None:
        require_equal([other for _, other in told], "whether their arrays need converting")
    result = _arrays.empty(layout.shape, _dtypes.name_of(layout.code)) if allocates else out
    if result is None:
        kind = layout.shape, layout.code, layout.is_fortran
        result = _file_memory.new_like(like, *kind, options.stream)

    def prepare() -> Transfer:
        span, _ = _file_memory.destination_for(result, layout.is_fortran, "out")
        return options.transfer(place, result, span)

    def read_converted(together_with: Team | None) -> None:
        reads = [Read(Stored(place.path, layout), None, result, "out")]
        read_all(reads, together_with, options, place.path)

    def read_alone() -> None:
        if converts:
            read_converted(None)
        else:
            prepare().read(None, layout.offset, layout.nbytes)

    try:
        if team is None:
            together(group, read_alone)
        elif converts:
            read_converted(team)
        else:
            together(team, prepare)[0].read(team, layout.offset, layout.nbytes)
    except BaseException:
        if allocates:
            _arrays.free(result)
        raise
    place.advance_to(layout.offset + layout.nbytes)
    return result


def fromfile(
    file: FileLike,
    dtype: object = None,
    count: int = -1,
    sep: str = "",
    offset: int = 0,
    *,
    out: ArrayLike | None = None,
    like: object = None,
    team: Team | None = None,
    stream: Stream = None,
    engine: str = "auto",
    progress: Progress = None,
) -> Any:  # noqa: ANN401
    """Read `count` elements from byte `offset` on, as `numpy.fromfile` does.

    The result is `out`, or a new array of the library `like`, or else a new symmetric array, for
    which every PE must call. `dtype` defaults to that of `out`, or to float64. A `count` of -1
    fills `out`, or takes the rest of the file. The members of a `team` each read a slice, and
    share it.
    """

    def find_layout(place: Place) -> Layout:
        _require_binary(sep)
        start = place.position + integer(offset, "offset", most=MOST_BYTES)
        wanted = integer(count, "count", -1, MOST_BYTES)
        if out is not None:
            span = _file_memory.destination(out)
            code, swaps = (span.dtype, False) if dtype is None else _file_memory.stored_dtype(dtype)
            _file_memory.require_dtype(span, code, "out", "dtype")
            if wanted > span.size:
                raise ValueError(f"count is {wanted}, but out has {span.size} elements")
            return Layout(start, (span.size if wanted < 0 else wanted,), code, is_swapped=swaps)
        code, swaps = _file_memory.stored_dtype(float if dtype is None else dtype)
        if wanted < 0:
            wanted, rest = divmod(max(place.size() - start, 0), _dtypes.itemsize(code))
            if rest:
                raise ValueError(
                    f"{place.path!r} ends within an element of {_dtypes.name_of(code)}; "
                    f"count={wanted} reads the whole ones"
                )
        return Layout(start, (wanted,), code, is_swapped=swaps)

    return _read(file, find_layout, out, like, Options(team, stream, engine, progress))


def load(
    file: FileLike,
    *,
    keys: Keys = None,
    split: Split = None,
    out: ArrayLike | Mapping[str, ArrayLike] | None = None,
    like: object = None,
    team: Team | None = None,
    stream: Stream = None,
    engine: str = "auto",
    progress: Progress = None,
) -> Any:  # noqa: ANN401
    """Read a .npy file as an array, or safetensors or an .npz file as a dict of arrays.

    Safetensors are one file, an index of shards, or the folder of either. `keys` chooses arrays, as
    names or as a function of a name. `split` maps names or glob patterns to the axis along which
    each rank takes its slice, or to a pair (axis, slice). For a dict, `out` is a dict too. The
    other keywords are those of `fromfile`.
    """
    options = Options(team, stream, engine, progress)
    group = _group_for(out, like, team)

    def look(cleanup: contextlib.ExitStack) -> tuple[Place, Catalog | None]:
        place = _place_for(file, out, like)
        if (catalog := catalog_of(place)) is not None:
            return place, cleanup.enter_context(catalog)
        if keys is not None or split is not None:
            raise ValueError(f"{place.path!r} holds no named arrays, so it takes no keys or split")
        return place, None

    def find_layout(place: Place) -> Layout:
        layout = _npy.read_header(place)
        if out is not None:
            kind = layout.shape, layout.code, layout.is_fortran
            _file_memory.require_fit(out, *kind, "out", repr(place.path))
        return layout

    with contextlib.ExitStack() as cleanup:
        (place, catalog), kinds = together(
            group, lambda: look(cleanup), lambda found: "a dict" if found[1] else "an array"
        )
        require_equal(kinds, "what their files hold")
        if catalog is None:
            return _read(file, find_layout, out, like, options)
        arrays = load_dict(catalog, keys, split, out, like, group, options)
    place.advance_to(catalog.end)
    return arrays


def _manner(place: Place) -> str:
    """The members of a team must agree on it, since each has steps of its own."""
    return place.writing.name.lower().replace("_", " ")


def tofile(
    array: ArrayLike,
    file: FileLike,
    sep: str = "",
    *,
    offset: int | None = None,
    count: int = -1,
    team: Team | None = None,
    stream: Stream = None,
    engine: str = "auto",
    progress: Progress = None,
) -> None:
    """Write the first `count` elements in row-major order, as `numpy.ndarray.tofile` does.

    A path's file is replaced as a whole, or not at all. With a byte `offset`, or an open file, the
    write is in place, and a file that is open for appending is appended to. The members of a `team`
    write their arrays one after the other.
    """
    options = Options(team, stream, engine, progress)

    def prepare() -> tuple[Transfer, int | None, int]:
        _require_binary(sep)
        owner, span = _file_memory.source(array, stream)
        wanted = integer(count, "count", -1, span.size)
        nbytes = span.nbytes if wanted < 0 else wanted * _dtypes.itemsize(span.dtype)
        start = None if offset is None else integer(offset, "offset", 0, MOST_BYTES)
        place = place_to_write(file, has_offset=start is not None)
        if start and place.writing is Writing.AT_END:
            raise ValueError(
                f"{place.path!r} is open for appending, so it takes no offset; open it with 'r+b'"
            )
        return options.transfer(place, owner, span), start, nbytes

    (transfer, start, nbytes), told = together(
        team, prepare, lambda prepared: (_manner(prepared[0].place), prepared[2])
    )
    require_equal([manner for manner, _ in told], "how they write")
    transfer.write(team, start, nbytes, sum(size for _, size in told) if told else nbytes)


def save(
    file: FileLike,
    array: ArrayLike | Mapping[str, ArrayLike],
    *,
    metadata: Mapping[str, str] | None = None,
    split: Split = None,
    max_shard_bytes: int | None = None,
    team: Team | None = None,
    stream: Stream = None,
    engine: str = "auto",
    progress: Progress = None,
) -> None:
    """Write an array as a .npy file, or a dict of arrays as safetensors, as a whole or not at all.

    Like NumPy, it adds .npy to a path without. The arrays of a `team` are joined along their first
    axis, in the order of the ranks.

    For a dict, `split` maps names or glob patterns to the axis along which the team's arrays are
    joined. With `max_shard_bytes`, `file` is a folder, which gets shards and their index.
    """
    options = Options(team, stream, engine, progress)
    _, kinds = together(team, lambda: "a dict" if isinstance(array, Mapping) else "an array", str)
    require_equal(kinds, "what they save")
    if isinstance(array, Mapping):
        save_dict(file, array, metadata, split, max_shard_bytes, options)
        return

    def prepare() -> tuple[Transfer, tuple[int, ...]]:
        if metadata is not None or split is not None or max_shard_bytes is not None:
            raise ValueError("metadata, split and max_shard_bytes are for a dict of arrays")
        owner, span = _file_memory.source(array, stream, converts=True)
        place, shape = place_to_write(file, has_offset=False), _file_memory.shape_of(owner, span)
        if place.writing is Writing.TO_PATH and not place.path.endswith(".npy"):
            place = replace(place, path=place.path + ".npy")
        if team is not None and not shape:
            raise ValueError("the arrays of a team need an axis to be joined on")
        return options.transfer(place, owner, span), shape

    def share(prepared: tuple[Transfer, tuple[int, ...]]) -> object:
        transfer, shape = prepared
        return _manner(transfer.place), _dtypes.name_of(transfer.span.dtype), *shape

    (transfer, shape), shards = together(team, prepare, share)
    if shards:
        require_equal([shard[0] for shard in shards], "how they write")
        require_equal([[name, *rest] for _, name, _, *rest in shards], "dtype or later axes")
        shape = (sum(shard[2] for shard in shards), *shape[1:])
    span = transfer.span
    total = math.prod(shape) * _dtypes.itemsize(span.dtype)
    transfer.write(team, None, span.nbytes, total, _npy.make_header(shape, span.dtype))
