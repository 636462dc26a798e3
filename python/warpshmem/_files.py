"""Files straight into and out of symmetric arrays, CuPy arrays and tensors."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from . import _arrays, _dtypes, _file_memory, _npy
from ._arrays import MOST_BYTES, ArrayLike
from ._core import Span
from ._errors import choose, integer
from ._file_places import FileLike, Place, Writing, place_to_read, place_to_write, short_file
from ._file_team import require_equal, together
from ._file_transfer import ENGINES, Transfer
from ._job import current
from ._npy import Layout
from ._progress import Bar, Progress
from ._streams import Stream
from ._teams import TEAM_WORLD, Team, checked


@dataclass(frozen=True, slots=True)
class _Options:
    team: Team | None
    stream: Stream
    engine: str
    progress: Progress

    def __post_init__(self) -> None:
        if self.team is not None:
            checked(self.team)

    def transfer(self, place: Place, owner: object, span: Span) -> Transfer:
        stream = _file_memory.stream_for(owner, span, self.stream)
        engine = choose(ENGINES, self.engine, "engine")
        return Transfer(place, span, stream, engine, Bar(place.path, self.progress), owner)


def _nbytes(layout: Layout) -> int:
    return math.prod(layout.shape) * _dtypes.itemsize(layout.code)


def _require_binary(sep: str) -> None:
    if sep != "":
        raise ValueError(f"sep must be '', not {sep!r}: text files are left to NumPy")


def _needs_fortran_order(place: Place) -> ValueError:
    return ValueError(
        f"{place.path!r} is in Fortran order; pass like=, or a writable array in that order as out="
    )


def _destination(array: Any, place: Place, layout: Layout) -> Span:  # noqa: ANN401
    if not layout.is_fortran:
        return _file_memory.destination(array)
    if not isinstance(array, _arrays.Array):
        with contextlib.suppress(ValueError):
            return _file_memory.destination(_file_memory.transposed(array))
    raise _needs_fortran_order(place)


def _read(
    file: FileLike,
    find_layout: Callable[[Place], Layout],
    out: Any,  # noqa: ANN401
    like: object,
    options: _Options,
) -> Any:  # noqa: ANN401
    """Makes the array if there is none. PEs that allocate it together also fail together."""
    team = options.team
    allocates = out is None and (like is None or isinstance(like, _arrays.Array))
    if allocates and current().n_pes != (team or TEAM_WORLD).size:
        raise ValueError("all PEs must allocate a symmetric array, so a smaller team needs out=")

    def plan() -> tuple[Place, Layout]:
        if out is not None and like is not None:
            raise ValueError("give out or like, but not both")
        if team is not None and out is None and not allocates:
            raise ValueError("a team reads into a symmetric array, so it takes no like")
        place = place_to_read(file)
        layout, size = find_layout(place), place.size()
        if layout.offset + _nbytes(layout) > size:
            raise short_file(place.path, size, _nbytes(layout), layout.offset)
        if layout.is_fortran and allocates:
            raise _needs_fortran_order(place)
        return place, layout

    group = TEAM_WORLD if allocates else team
    (place, layout), sizes = together(group, plan, lambda planned: _nbytes(planned[1]))
    require_equal(sizes, "the bytes to read")
    result = _arrays.empty(layout.shape, _dtypes.name_of(layout.code)) if allocates else out
    if result is None:
        shape = layout.shape[::-1] if layout.is_fortran else layout.shape
        result = _file_memory.new_like(like, shape, layout.code, options.stream)
        result = _file_memory.transposed(result) if layout.is_fortran else result

    def prepare() -> Transfer:
        return options.transfer(place, result, _destination(result, place, layout))

    def read_alone() -> None:
        prepare().read(None, layout.offset, _nbytes(layout))

    try:
        if team is None:
            together(group, read_alone)
        else:
            together(team, prepare)[0].read(team, layout.offset, _nbytes(layout))
    except BaseException:
        if allocates:
            _arrays.free(result)
        raise
    place.advance_to(layout.offset + _nbytes(layout))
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
            code = span.dtype if dtype is None else _file_memory.dtype_code(dtype)
            _require_dtype(span, code, "dtype")
            if wanted > span.size:
                raise ValueError(f"count is {wanted}, but out has {span.size} elements")
            return Layout(start, (span.size if wanted < 0 else wanted,), code)
        code = _file_memory.dtype_code(float if dtype is None else dtype)
        if wanted < 0:
            wanted, rest = divmod(max(place.size() - start, 0), _dtypes.itemsize(code))
            if rest:
                raise ValueError(
                    f"{place.path!r} ends within an element of {_dtypes.name_of(code)}; "
                    f"count={wanted} reads the whole ones"
                )
        return Layout(start, (wanted,), code)

    return _read(file, find_layout, out, like, _Options(team, stream, engine, progress))


def _require_dtype(out: Span, code: int, name: str) -> None:
    if out.dtype != code:
        ours, theirs = _dtypes.name_of(out.dtype), _dtypes.name_of(code)
        raise TypeError(f"out is {ours}, but {name} is {theirs}")


def load(
    file: FileLike,
    *,
    out: ArrayLike | None = None,
    like: object = None,
    team: Team | None = None,
    stream: Stream = None,
    engine: str = "auto",
    progress: Progress = None,
) -> Any:  # noqa: ANN401
    """Read a .npy file. The keywords are those of `fromfile`."""

    def find_layout(place: Place) -> Layout:
        layout = _npy.read_header(place)
        if out is not None:
            span = _destination(out, place, layout)
            _require_dtype(span, layout.code, repr(place.path))
            if (shape := _file_memory.shape_of(out, span)) != layout.shape:
                raise ValueError(f"out has shape {shape}, but {place.path!r} has {layout.shape}")
        return layout

    return _read(file, find_layout, out, like, _Options(team, stream, engine, progress))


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
    options = _Options(team, stream, engine, progress)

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
    array: ArrayLike,
    *,
    team: Team | None = None,
    stream: Stream = None,
    engine: str = "auto",
    progress: Progress = None,
) -> None:
    """Write a .npy file, as a whole or not at all. Like NumPy, it adds .npy to a path without.

    The arrays of a `team` are joined along their first axis, in the order of the ranks.
    """
    options = _Options(team, stream, engine, progress)

    def prepare() -> tuple[Transfer, tuple[int, ...]]:
        owner, span = _file_memory.source(array, stream)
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
